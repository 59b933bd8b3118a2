"""Depthwise convolution and pooling against NumPy."""

import dataclasses
import functools

import numpy as np
import pytest

import aotc
from aotc.compiler.schedule.pack_operands import pack_operands
from aotc.compiler.schedule.schedules import Windowed
from aotc.support.dtypes import I8, U8
from aotc.targets.catalog import TARGETS
from tests.support import integers, passes
from tests.support.sweeps import convolve, random_window, schedules_used, windows


def channels_last(sweep, channels, sizes):
    """An image that lies in memory as the generator reads it."""
    order = [0, len(sizes) + 1, *range(1, len(sizes) + 1)]
    return sweep.add("Transpose", lambda x: x.transpose(order), sweep.input(2, *sizes, channels), perm=order)


def largest(x, **window):
    return np.max([met for _, met in windows(x, -np.inf, **window)], 0)


def average(x, **window):
    return np.nanmean([met for _, met in windows(x, np.nan, **window)], 0)


def test_depthwise_convolutions(sweep):
    for rank, is_channels_last in [(2, True), (sweep.random.randint(1, 2), False)]:
        # Up to three channels are filtered along the rows instead.
        (window, sizes), channels = random_window(sweep, rank), sweep.size() + (3 if is_channels_last else 1)
        x = channels_last(sweep, channels, sizes) if is_channels_last else sweep.input(1, channels, *sizes)
        meaning = functools.partial(convolve, group=channels, **window)
        y = sweep.add("Conv", meaning, x, sweep.values(channels, 1, *window["kernel_shape"]), group=channels, **window)
        sweep.add("Abs", np.abs, y)
    sweep.check("window")


def test_pooling(sweep):
    for op_type, meaning in [("MaxPool", largest), ("AveragePool", average)]:
        window, sizes = random_window(sweep, 2, dilations=[1])
        for x in (channels_last(sweep, sweep.dim(), sizes), sweep.input(1, 3, *sizes)):
            sweep.add(op_type, functools.partial(meaning, **window), x, **window)
    sweep.check("window")


def test_bands_of_rows(sweep, monkeypatch):
    """The small cache holds no whole row, and only some of the channels."""
    monkeypatch.setitem(TARGETS, sweep.target.name, dataclasses.replace(sweep.target, l1_bytes=4 << 10))
    for strides, taps in [([1, 1], [3, 3]), ([2, 2], [3, 3]), ([1, 2], [5, 2])]:
        window = {"kernel_shape": taps, "strides": strides, "dilations": [1, 1], "pads": [1] * 4}
        channels = 32 + sweep.size()
        x = channels_last(sweep, channels, [sweep.dim(8, least=13), sweep.dim(8, least=17)])
        meaning = functools.partial(convolve, group=channels, **window)
        y = sweep.add("Conv", meaning, x, sweep.values(channels, 1, *taps), group=channels, **window)
        for each in (y, sweep.add("MaxPool", functools.partial(largest, **window), x, **window)):
            sweep.add("Transpose", lambda x: x.transpose(0, 2, 3, 1), each, perm=[0, 2, 3, 1])
    with schedules_used() as used:
        sweep.check()
    has_bands = any(isinstance(each, Windowed) and each.band > 1 for each in used)
    assert has_bands == (not sweep.target.is_bare_metal)


def test_large_windows_on_planes(sweep):
    for op_type, meaning in [("MaxPool", largest), ("AveragePool", average)]:
        taps, strides = sweep.random.choices((3, 5, 9, 13), k=2), sweep.random.choices((1, 1, 2), k=2)
        window = {"kernel_shape": taps, "strides": strides, "dilations": [1, 1], "pads": [n // 2 for n in taps * 2]}
        x = sweep.input(1, sweep.random.choice([1, 3]), sweep.dim(6, least=1), sweep.dim(2 * sweep.lanes, least=1))
        sweep.add(op_type, functools.partial(meaning, **window), x, **window)
    sweep.check()


@pytest.mark.parametrize("image", ["13,14", "h,w"])
@pytest.mark.parametrize(("taps", "stride", "is_padded"), [(11, 1, False), (13, 1, True), (31, 2, True)])
def test_a_long_filter_reads_a_padded_copy(taps, stride, is_padded, image):
    rng, pad = np.random.default_rng(0), taps // 2
    x, w = integers.extremes(rng, U8, 1, 19, 13, 14), integers.extremes(rng, I8, 19, 1, taps, taps)
    graph = f"""(uint8[1,19,{image}] x) => (y) {{
        y = ConvInteger <group = 19, pads = {[pad] * 4}, strides = {[stride] * 2}> (x, w, zero) }}"""
    weights = {"w": w, "zero": np.array(7, U8)}
    assert ("map(branch)" in passes.around(pack_operands, graph, **weights)[1].ops) == is_padded
    got = aotc.load(aotc.compile(passes.model(graph, **weights))).run({"x": x})["y"]
    np.testing.assert_array_equal(got, integers.convolved(x, w, 7, 19, (stride,) * 2, (1, 1), (pad,) * 2))
