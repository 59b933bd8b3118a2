"""Small float models to quantize, and how far a quantized one is from them."""

import numpy as np

import aotc
from tests.support.onnx_models import normal, parse


def samples(shape, count=24, seed=100):
    return [normal(*shape, seed=seed + number) for number in range(count)]


IMAGE, TOKENS = (1, 3, 16, 16), (1, 40, 64)


def convolutions(unevenness=0):
    """With `unevenness`, the channels between two layers differ by that many powers of two, as after a batch norm."""
    gains = 2 ** np.linspace(0, unevenness, 16, dtype=np.float32)
    weights = {
        "first": normal(16, 3, 3, 3, scale=0.2) * gains[:, None, None, None],
        "bias": normal(16, scale=0.3) * gains,
        "second": normal(16, 16, 3, 3, scale=0.1) / gains[:, None, None],
        "depthwise": normal(16, 1, 3, 3, scale=0.3),
        "head": normal(16, 10),
        "offset": normal(10),
    }
    graph = """g (float[1,3,16,16] x) => (y) {
        a = Conv <pads = [1,1,1,1]> (x, first, bias)  b = Relu (a)
        c = Conv <pads = [1,1,1,1], strides = [2,2]> (b, second)  d = HardSwish (c)
        e = Conv <pads = [1,1,1,1], group = 16> (d, depthwise)  f = Add (e, d)
        h = MaxPool <kernel_shape = [2,2], strides = [2,2]> (f)  i = GlobalAveragePool (h)  j = Flatten (i)
        y = Gemm (j, head, offset)
    }"""
    return parse(graph, weights)


def feed_forward(length="40"):
    weights = {
        "gain": normal(64) ** 3,
        "shift": normal(64, seed=1),
        "up": normal(64, 160, scale=0.1),
        "bias": normal(160),
        "down": normal(160, 64, scale=0.1),
    }
    graph = f"""g (float[1,{length},64] x) => (y) {{
        a = LayerNormalization (x, gain, shift)  b = MatMul (a, up)  c = Add (b, bias)  d = Gelu (c)
        e = MatMul (d, down)  y = Add (e, x)
    }}"""
    return parse(graph, weights)


def answers(bundle, inputs):
    session = aotc.load(bundle, threads=1)
    return np.concatenate([session.run({session.inputs[0].name: each})["y"].ravel() for each in inputs])


def distance(got, want):
    return float(np.linalg.norm(got - want) / np.linalg.norm(want))


def loss(model, inputs, **options):
    return distance(answers(aotc.compile(model, **options), inputs), answers(aotc.compile(model), inputs))
