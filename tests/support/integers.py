"""Compiles hand-built integer programs, and has exact NumPy models of their arithmetic."""

import math

import numpy as np

import aotc
from aotc.compiler.observer import Observer
from aotc.hal.lowering import compile_program
from aotc.ir import dialects, graph
from aotc.ir.program import Program
from aotc.packaging.writer import write_bundle
from aotc.runtime import runs_here
from aotc.support.dtypes import I32
from aotc.targets.catalog import TARGETS


def native_targets():
    return [name for name, target in TARGETS.items() if runs_here(target)]


def run_built(build, inputs, target=None):
    """Run the program that `build` makes of tensors like `inputs`. It returns a list of tensors."""
    program = Program()
    types = {f"x{place}": (each.shape, each.dtype) for place, each in enumerate(inputs)}
    with program, program.define(types) as outputs:
        outputs.update((f"y{place}", each) for place, each in enumerate(build(*program.inputs.values())))
    bundle = write_bundle(compile_program(program, TARGETS[target or native_targets()[-1]], Observer()))
    return list(aotc.load(bundle, threads=1).run(dict(zip(types, inputs, strict=True))).values())


def product(x, weights):
    """The exact product of a tensor of bytes and a matrix of them."""
    return graph.build(dialects.MatMul, (x.shape[0], weights.shape[1]), I32, x, graph.constant(weights), zero_point=0)


def extremes(rng, dtype, *shape):
    """Random integers, of which half lie at the ends of the type's range."""
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    values = np.where(rng.random(shape) < 0.5, rng.choice([low, high], shape), rng.integers(low, high + 1, shape))
    return values.astype(dtype)


def _fixed_point(value, real, rounding):
    fraction, exponent = math.frexp(real)
    mantissa = math.floor(fraction * 2**31 + 0.5)
    if mantissa == 2**31:
        mantissa, exponent = 2**30, exponent + 1
    if rounding == "single":
        return (value * mantissa + 2 ** (30 - exponent)) >> (31 - exponent)
    high = ((value << max(exponent, 0)) * mantissa + 2**30) >> 31
    right = max(-exponent, 0)
    return ((abs(high) + (1 << right) // 2) >> right) * (-1 if high < 0 else 1)


def scaled(values, multiplier, rounding):
    """`round(values * multiplier)`, with Python's unbounded integers for the fixed-point modes."""
    if rounding == "even":
        return np.rint(values.astype(np.float32) * np.float32(multiplier)).astype(np.int64)
    return np.vectorize(lambda v, m: _fixed_point(int(v), float(m), rounding), [np.int64])(values, multiplier)


def saturated(values, dtype, clamp=None):
    return np.clip(values, *(clamp or (np.iinfo(dtype).min, np.iinfo(dtype).max))).astype(dtype)


def added(left, right, encodings, rounding):
    """TFLite's recipe for a fixed-point sum, before the clamp."""
    *inputs, output = encodings
    common = 2 * max(abs(each.scale) for each in inputs)
    total = sum(
        scaled((x.astype(np.int64) - each.zero_point) << 20, abs(each.scale) / common, rounding)
        * (-1 if each.scale < 0 else 1)
        for x, each in zip((left, right), inputs, strict=True)
    )
    return scaled(total, common / (2**20 * output.scale), rounding) + output.zero_point


def windows(x, window, strides, dilations, pads, fill):
    """The windows of `[n, c, h, w]`, as `[n, c, rows, columns, *window]`. `pads` is on both sides."""
    padded = np.pad(x.astype(np.int64), [(0, 0), (0, 0), *((pad, pad) for pad in pads)], constant_values=fill)
    spans = [(taps - 1) * gap + 1 for taps, gap in zip(window, dilations, strict=True)]
    every = np.lib.stride_tricks.sliding_window_view(padded, spans, (2, 3))
    return every[:, :, :: strides[0], :: strides[1], :: dilations[0], :: dilations[1]]


def convolved(x, w, zero_point, groups, strides, dilations, pads):
    taps = windows(x.astype(np.int64) - zero_point, w.shape[2:], strides, dilations, pads, 0)
    taps = taps.reshape(len(x), groups, -1, *taps.shape[2:])
    sums = np.einsum("ngchwij,gmcij->ngmhw", taps, w.astype(np.int64).reshape(groups, -1, *w.shape[1:]))
    return sums.reshape(len(x), len(w), *sums.shape[3:])
