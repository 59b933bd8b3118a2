"""The generators that only some models reach, against NumPy and between guard pages."""

import dataclasses
import functools

import numpy as np
import pytest

from aotc.compiler.schedule import use_winograd, winograd
from aotc.support.dtypes import I8, I32, U8
from aotc.targets.catalog import TARGETS
from tests.compiler.kernels.test_rowwise import softmax
from tests.compiler.kernels.test_window import channels_last
from tests.support.sweeps import NATIVE, convolve
from tests.support.targets import under_test

pytestmark = pytest.mark.parametrize(
    "target", under_test(NATIVE[-1:], [*NATIVE, "aarch64", "armv7", "riscv64-v256"]), indirect=True
)


def add_convolution(sweep, x, weights, op_type="Conv", group=1, pad=1):
    window = {"kernel_shape": weights.shape[2:], "strides": [1, 1], "dilations": [1, 1], "pads": [pad] * 4}

    def meaning(x, weights):
        wide = x.dtype if op_type == "Conv" else I32
        return convolve(x.astype(wide), weights.astype(wide), group, **window)

    return sweep.add(op_type, meaning, x, weights, group=group, **window)


@pytest.mark.parametrize("algorithm", winograd.FOR_FLOATS, ids=lambda each: each.size)
def test_winograd_transforms(sweep, algorithm, monkeypatch):
    monkeypatch.setattr(use_winograd, "_ranked", lambda *_: {"the only choice": algorithm})
    channels, features, tile = sweep.size() + 4, sweep.size() + 4, algorithm.size
    x = channels_last(sweep, channels, [sweep.dim(tile, least=2), sweep.dim(tile, least=2)])
    add_convolution(sweep, x, sweep.values(features, channels, 3, 3) / 32)
    sweep.check("stencil")


@pytest.mark.parametrize("algorithm", winograd.FOR_BYTES, ids=lambda each: each.size)
def test_winograd_transforms_of_bytes(sweep, algorithm, monkeypatch):
    monkeypatch.setattr(use_winograd, "_ranked", lambda *_: {"the only choice": algorithm})
    channels, features, tile = sweep.size(2 * sweep.lanes) + 4, sweep.size() + 4, algorithm.size
    image = sweep.input(1, sweep.dim(tile, least=2), sweep.dim(tile, least=2), channels, dtype=U8)
    x = sweep.add("Transpose", lambda x: x.transpose(0, 3, 1, 2), image, perm=[0, 3, 1, 2])
    add_convolution(sweep, x, sweep.values(features, channels, 3, 3, dtype=I8), "ConvInteger")
    sweep.check("stencil")


def test_image_filters(sweep):
    for channels, features, taps in [(1, 1, 5), (3, 2, 3)]:
        x = sweep.input(1, channels, sweep.dim(least=3), sweep.dim(least=9))
        add_convolution(sweep, x, sweep.values(features, channels, taps, taps))
    sweep.check("stencil")


def test_attention(sweep):
    queries, keys, depth = sweep.dim(least=9), sweep.dim(least=9), sweep.size() + 2
    scores = sweep.add("MatMul", np.matmul, sweep.input(2, queries, depth), sweep.input(2, depth, keys))
    masked = sweep.add("Add", np.add, scores, sweep.input(queries, keys))
    weights = sweep.add("Softmax", functools.partial(softmax, axis=-1), masked)
    sweep.add("MatMul", np.matmul, weights, sweep.input(2, keys, sweep.size() + 2))
    sweep.check("attention")


def test_pipelines(sweep, monkeypatch):
    monkeypatch.setitem(TARGETS, sweep.target.name, dataclasses.replace(sweep.target, l2_bytes=128 << 10))
    wide = 32 + sweep.random.choice([1, 3, 5])
    x = sweep.input(sweep.dim(1, least=1), 5, sweep.random.choice([83, 97]), sweep.random.choice([11, 13]))
    x = add_convolution(sweep, x, sweep.values(wide, 5, 1, 1), pad=0)
    x = add_convolution(sweep, sweep.add("Abs", np.abs, x), sweep.values(wide, 1, 3, 3), group=wide)
    add_convolution(sweep, sweep.add("Abs", np.abs, x), sweep.values(7, wide, 1, 1), pad=0)
    sweep.check("pipeline")


def test_transposes(sweep):
    for dtype in (np.float32, np.int16):
        least = sweep.target.lanes(np.dtype(dtype)) + 1
        sweep.add("Transpose", np.transpose, sweep.input(sweep.dim(least=least), sweep.dim(least=least), dtype=dtype))
        planes = sweep.input(sweep.dim(1), sweep.random.choice([2, 3, 4]), least + sweep.size(), dtype=dtype)
        sweep.add("Transpose", lambda x: x.mT, planes, perm=[0, 2, 1])
    sweep.check("transposing.generate", "transposing.generate_interleaving")


def test_integer_products(sweep):
    for dtype in (I8, U8):
        depth = sweep.size(4)
        x, weights = sweep.input(sweep.dim(4), depth, dtype=dtype), sweep.values(depth, sweep.size(), dtype=I8)
        sweep.add("MatMulInteger", lambda x, weights: x.astype(I32) @ weights.astype(I32), x, weights)
    channels = sweep.size() + 1
    for group, features in [(1, sweep.size() + 3), (channels, channels)]:
        x = sweep.input(1, channels, sweep.dim(2, least=1), sweep.dim(4, least=1), dtype=U8)
        add_convolution(sweep, x, sweep.values(features, channels // group, 3, 3, dtype=I8), "ConvInteger", group)
    sweep.check("contraction")
