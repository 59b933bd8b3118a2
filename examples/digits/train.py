"""Trains the classifier with NumPy alone and writes digits.onnx beside this file. It takes about half a minute."""

from pathlib import Path

import numpy as np
import onnx
from drawing import SIDE, Floats, Labels, samples
from numpy.lib.stride_tricks import sliding_window_view

TRAINING_SEED = 0
IMAGES, EPOCHS, BATCH = 12_000, 4, 50
LEARNING_RATE, MOMENTUM = 0.03, 0.9

GRAPH = f"""
<ir_version: 8, opset_import: ["" : 17]>
digits (float[batch, 1, {SIDE}, {SIDE}] image) => (float[batch, 10] probabilities) {{
    [conv1] c1 = Conv <pads = [1, 1, 1, 1]> (image, weights1, bias1)
    [relu1] r1 = Relu (c1)
    [pool1] p1 = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (r1)
    [conv2] c2 = Conv <pads = [1, 1, 1, 1]> (p1, weights2, bias2)
    [relu2] r2 = Relu (c2)
    [pool2] p2 = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (r2)
    [flatten] features = Flatten (p2)
    [dense] scores = Gemm <transB = 1> (features, weights3, bias3)
    [softmax] probabilities = Softmax (scores)
}}
"""


class Layer:
    """Weights of shape [outputs, ...] and a bias, which each backward pass moves by one step of momentum descent."""

    def __init__(self, random: np.random.Generator, *shape: int) -> None:
        self.weights = (random.standard_normal(shape) * np.sqrt(2 / np.prod(shape[1:]))).astype(np.float32)
        self.bias = np.zeros(shape[0], np.float32)
        self._velocities = np.zeros_like(self.weights), np.zeros_like(self.bias)

    def forward(self, x: Floats) -> Floats:
        raise NotImplementedError

    def backward(self, gradient: Floats, rate: float) -> Floats:
        """Takes the loss's gradient at the last output, and returns it at the input."""
        raise NotImplementedError

    def _descend(self, rate: float, *gradients: Floats) -> None:
        for values, velocity, gradient in zip((self.weights, self.bias), self._velocities, gradients, strict=True):
            velocity[...] = MOMENTUM * velocity + gradient
            values -= rate * velocity


class ConvolutionBlock(Layer):
    """A 3x3 convolution, a ReLU and a 2x2 maximum."""

    def forward(self, x: Floats) -> Floats:
        self._windows = _windows(x)
        y = np.einsum("nchwij,ocij->nohw", self._windows, self.weights, optimize=True) + self.bias[:, None, None]
        pooled: Floats = np.max([y[..., i::2, j::2] for i in (0, 1) for j in (0, 1)], axis=0).clip(0)
        self._is_maximum = y == _doubled(pooled)
        return pooled

    def backward(self, gradient: Floats, rate: float) -> Floats:
        dy = _doubled(gradient) * self._is_maximum
        dx: Floats = np.einsum("nohwij,ocij->nchw", _windows(dy), self.weights[..., ::-1, ::-1], optimize=True)
        self._descend(rate, np.einsum("nchwij,nohw->ocij", self._windows, dy, optimize=True), dy.sum((0, 2, 3)))
        return dx


class Dense(Layer):
    def forward(self, x: Floats) -> Floats:
        self._x = x
        return np.asarray(x.reshape(len(x), -1) @ self.weights.T + self.bias)

    def backward(self, gradient: Floats, rate: float) -> Floats:
        dx: Floats = (gradient @ self.weights).reshape(self._x.shape)
        self._descend(rate, gradient.T @ self._x.reshape(len(dx), -1), gradient.sum(0))
        return dx


def _windows(x: Floats) -> Floats:
    return sliding_window_view(np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), axis=(2, 3))


def _doubled(x: Floats) -> Floats:
    return x.repeat(2, axis=2).repeat(2, axis=3)


def train_batch(layers: list[Layer], x: Floats, labels: Labels, rate: float) -> int:
    """One step against the cross-entropy. Returns how many images were classified rightly before it."""
    for layer in layers:
        x = layer.forward(x)
    odds = np.exp(x - x.max(1, keepdims=True))
    gradient = (odds / odds.sum(1, keepdims=True) - np.eye(10, dtype=np.float32)[labels]) / len(labels)
    for layer in reversed(layers):
        gradient = layer.backward(gradient, rate)
    return int((x.argmax(1) == labels).sum())


def train() -> list[Layer]:
    random = np.random.default_rng(TRAINING_SEED)
    layers = [
        ConvolutionBlock(random, 16, 1, 3, 3),
        ConvolutionBlock(random, 32, 16, 3, 3),
        Dense(random, 10, 32 * (SIDE // 4) ** 2),
    ]
    images, labels = samples(IMAGES, TRAINING_SEED)
    for epoch in range(EPOCHS):
        batches = random.permutation(IMAGES).reshape(-1, BATCH)
        right = sum(train_batch(layers, images[each], labels[each], LEARNING_RATE / 2**epoch) for each in batches)
        print(f"epoch {epoch + 1}: {right / IMAGES:.1%} right")
    return layers


def export(layers: list[Layer], path: Path) -> None:
    model = onnx.parser.parse_model(GRAPH)
    for number, layer in enumerate(layers, 1):
        model.graph.initializer.append(onnx.numpy_helper.from_array(layer.weights, f"weights{number}"))
        model.graph.initializer.append(onnx.numpy_helper.from_array(layer.bias, f"bias{number}"))
    onnx.checker.check_model(model, full_check=True)
    onnx.save(model, path)


if __name__ == "__main__":
    export(train(), Path(__file__).with_name("digits.onnx"))
