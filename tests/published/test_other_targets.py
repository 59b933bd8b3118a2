"""Whole models on the Linux targets under QEMU, against ONNX Runtime."""

import numpy as np
import onnx
import pytest
from huggingface_hub import hf_hub_download
from onnxruntime import quantization

import aotc
from tests.support.emulation import emulated, require_qemu
from tests.support.onnx_cases import Cases
from tests.support.onnx_models import assert_same, normal, run, run_onnxruntime

ON_LINUX = pytest.mark.parametrize("name", ["aarch64", "armv7", "riscv64-v256"])
IMAGE = {"x": normal(1, 3, 96, 96)}
# Each stage's expansion, features, blocks and first stride.
STAGES = [(1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1)]


def run_emulated(model, name, inputs):
    require_qemu(name)
    bundle = aotc.compile(model, name, shapes={key: each.shape for key, each in inputs.items()})
    return emulated(bundle, name).run(inputs)


@pytest.fixture(scope="module")
def mobilenet():
    """MobileNetV2, with random weights that keep the signal's variance."""
    cases, rng = Cases(), np.random.default_rng(0)

    def conv(x, channels, features, size=1, stride=1, group=1, is_linear=False):
        shape = (features, channels // group, size, size)
        weights = rng.normal(0, np.sqrt((1 if is_linear else 2) / np.prod(shape[1:])), shape).astype(np.float32)
        bias = rng.normal(0, 0.1, features).astype(np.float32)
        y = cases.add("Conv", x, weights, bias, group=group, strides=[stride] * 2, pads=[size // 2] * 4)
        return y if is_linear else cases.add("Clip", y, np.float32(0), np.float32(6))

    x, channels = conv("x", 3, 32, 3, 2), 32
    for expansion, features, blocks, first_stride in STAGES:
        for block in range(blocks):
            wide = channels * expansion
            y = conv(x, channels, wide) if expansion > 1 else x
            y = conv(conv(y, wide, wide, 3, 1 if block else first_stride, wide), wide, features, is_linear=True)
            x, channels = cases.add("Add", x, y) if block else y, features
    conv(cases.add("GlobalAveragePool", conv(x, channels, 1280)), 1280, 1000, is_linear=True)
    model = cases.model(IMAGE)
    del model.graph.output[:-1]
    return onnx.shape_inference.infer_shapes(model)


@pytest.fixture(scope="module")
def quantized_mobilenet(mobilenet, tmp_path_factory):
    """The model's path, and its answer on this machine."""

    class Samples(quantization.CalibrationDataReader):
        remaining = iter([IMAGE])

        def get_next(self):
            return next(self.remaining, None)

    folder = tmp_path_factory.mktemp("mobilenet")
    onnx.save(mobilenet, folder / "float.onnx")
    quantization.quantize_static(folder / "float.onnx", folder / "int8.onnx", Samples(), per_channel=True)
    return folder / "int8.onnx", run(folder / "int8.onnx", IMAGE)


@ON_LINUX
def test_mobilenet(mobilenet, name):
    assert_same(run_emulated(mobilenet, name, IMAGE), run_onnxruntime(mobilenet, IMAGE), atol=2e-4)


@pytest.mark.parametrize("name", ["aarch64", "aarch64-dotprod", "armv7", "riscv64-v256"])
def test_quantized_mobilenet(quantized_mobilenet, name):
    """The reference computes in floats between the quantizations, so single steps of difference spread through it."""
    path, native = quantized_mobilenet
    actual = run_emulated(path, name, IMAGE)
    assert_same(actual, native, rtol=0, atol=0)
    (got,), (want,) = actual.values(), run_onnxruntime(path, IMAGE).values()
    assert np.linalg.norm(got - want) < 0.05 * np.linalg.norm(want)


@ON_LINUX
def test_minilm(name):
    ids = np.random.default_rng(0).integers(1000, 30000, (1, 17))
    inputs = {"input_ids": ids, "attention_mask": (np.arange(17) < 15)[None] * 1, "token_type_ids": 0 * ids}
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    assert_same(run_emulated(path, name, inputs), run_onnxruntime(path, inputs), atol=1e-4)
