"""Depthwise filters of bytes on dot products, and the packs that narrow their results, equal exact integers."""

import dataclasses

import numpy as np
import pytest

import aotc
from aotc.compiler.kernels.dot_products import COLUMN_PRODUCTS
from aotc.compiler.schedule.schedules import DottedDepthwise
from aotc.ir import graph, quantization
from aotc.support.dtypes import I8, I32, U8
from aotc.targets.catalog import TARGETS
from tests.support import integers, loops
from tests.support.emulation import run_on
from tests.support.integers import extremes
from tests.support.onnx_models import parse
from tests.support.sweeps import Sweep, generators_run, schedules_used
from tests.support.targets import under_test

HERE = [name for name in integers.native_targets() if {*COLUMN_PRODUCTS} & {*TARGETS[name].dot_products}]
NAMES = [name for name in under_test([*HERE, "aarch64-dotprod"]) if {*COLUMN_PRODUCTS} & {*TARGETS[name].dot_products}]

# Channels, the image, the window, strides, dilations and pads.
FILTERS = [
    (8, (9, 48), (3, 3), (1, 1), (1, 1), (1, 1)),
    (64, (25, 5), (3, 3), (1, 1), (1, 1), (1, 1)),
    (144, (7, 7), (3, 3), (1, 1), (1, 1), (1, 1)),
    (96, (11, 23), (3, 3), (2, 2), (1, 1), (1, 1)),
    (17, (8, 13), (5, 5), (1, 2), (1, 1), (2, 2)),
    (5, (9, 4), (3, 2), (1, 1), (2, 1), (0, 0)),
    (33, (9, 19), (7, 3), (2, 1), (1, 3), (4, 5)),
    (192, (5, 9), (3, 3), (1, 1), (1, 1), (1, 1)),
    (128, (6, 21), (5, 3), (1, 2), (1, 1), (0, 12)),
    (3, (5, 90), (3, 3), (1, 1), (1, 1), (2, 20)),
]


# The small cache cuts every row into blocks, of which some lie wholly in the padding.
@pytest.mark.parametrize(("is_free", "cache"), [(False, 32 << 10), (True, 32 << 10), (False, 256), (True, 8 << 10)])
@pytest.mark.parametrize("name", NAMES)
def test_filters(name, is_free, cache, monkeypatch):
    monkeypatch.setitem(TARGETS, name, dataclasses.replace(TARGETS[name], l1_bytes=cache))
    sweep, rng = Sweep(TARGETS[name], name, is_free=is_free), np.random.default_rng(0)
    sweep.values = lambda *shape, dtype: extremes(rng, dtype, *shape)
    for channels, (height, width), window, strides, dilations, pads in FILTERS:
        dtype = rng.choice([I8, U8])
        image = sweep.input(sweep.dim(1, least=1), sweep.dim(1, least=height), width, channels, dtype=dtype)
        x = sweep.add("Transpose", lambda x: x.transpose(0, 3, 1, 2), image, perm=[0, 3, 1, 2])

        def meaning(x, w, zero_point, placement=(channels, strides, dilations, pads)):
            return integers.convolved(x, w, int(zero_point), *placement).astype(I32)

        weights, zero_point = extremes(rng, I8, channels, 1, *window), extremes(rng, dtype, 1)[0]
        weights = weights.clip(-64, 64) if "pmaddubsw" in TARGETS[name].dot_products else weights
        placement = {"group": channels, "strides": strides, "dilations": dilations, "pads": pads * 2}
        y = sweep.add("ConvInteger", meaning, x, weights, zero_point, **placement)
        sweep.add("Transpose", lambda x: x.transpose(0, 2, 3, 1), y, perm=[0, 2, 3, 1])
    sweep.check("dotted_depthwise")


@pytest.mark.parametrize("largest", [64, 65, -65])
def test_weights_that_could_saturate_take_no_columns(largest):
    graph = "g (uint8[1,32,9,9] x) => (y) { t = ConvInteger <group = 32> (x, w)  y = Transpose <perm = [0,2,3,1]> (t) }"
    x, w = np.full((1, 32, 9, 9), 255, U8), np.full((32, 1, 3, 3), largest, I8)
    with generators_run() as modules:
        bundle = aotc.compile(parse(graph, {"w": w}), "x86_64-v3")
    np.testing.assert_array_equal(run_on("x86_64-v3", bundle, {"x": x})["y"], np.full((1, 7, 7, 32), 9 * 255 * largest))
    assert ("dotted_depthwise" in modules) == (largest == 64)


@pytest.mark.parametrize(
    ("side", "channels", "stride", "block"),
    [(14, 64, 1, (2, 3, 64)), (14, 576, 1, (2, 3, 192)), (56, 144, 1, (2, 5, 144)), (112, 96, 2, (1, 5, 96))],
)
def test_columns_fit_the_first_cache_and_serve_two_rows(side, channels, stride, block):
    graph = f"""g (uint8[1,{side},{side},{channels}] image) => (y) {{
        x = Transpose <perm = [0,3,1,2]> (image)
        filtered = ConvInteger <pads = [1,1,1,1], strides = [{stride},{stride}], group = {channels}> (x, w)
        y = Transpose <perm = [0,2,3,1]> (filtered)
    }}"""
    with schedules_used() as used:
        aotc.compile(parse(graph, {"w": extremes(np.random.default_rng(0), I8, channels, 1, 3, 3)}), "x86_64-v4-vnni")
    assert [(each.rows, each.tiles, each.channels) for each in used if isinstance(each, DottedDepthwise)] == [block]


@pytest.mark.parametrize(("name", "pattern"), [("x86_64-v4-vnni", "vpdpbusd"), ("aarch64-dotprod", "sdot")])
def test_a_window_of_three_by_three_takes_three_multiplications(name, pattern):
    graph = """g (int8[1,24,24,64] image) => (y) {
        x = Transpose <perm = [0,3,1,2]> (image)
        filtered = ConvInteger <pads = [1,1,1,1], group = 64> (x, w)
        y = Transpose <perm = [0,2,3,1]> (filtered)
    }"""
    with generators_run() as modules:
        text = loops.assembly(parse(graph, {"w": extremes(np.random.default_rng(0), I8, 64, 1, 3, 3)}), name)
    assert "dotted_depthwise" in modules
    assert loops.count(loops.instructions(text), pattern) == 3 * 4 * 4


@pytest.mark.parametrize("rounding", ["even", "double"])
@pytest.mark.parametrize("name", integers.native_targets())
def test_packs_saturate(name, rounding):
    rng = np.random.default_rng(0)
    cases = [(8, I8, None), (40, U8, None), (64, I8, (-20, 90)), (77, U8, (3, 250))]
    x, weights = extremes(rng, U8, 19, 32), [extremes(rng, I8, 32, columns) for columns, *_ in cases]
    multipliers = [2 ** rng.uniform(-13, -1.1, columns) for columns, *_ in cases]
    if rounding == "even":  # Ties, and results beyond 32 bits.
        multipliers[2][:2], weights[2][:, 0] = (0.5, 2**20), np.arange(32) == 0

    def build(x):
        for w, multiplier, (_, dtype, clamp) in zip(weights, multipliers, cases, strict=True):
            yield quantization.requantize(integers.product(x, w), multiplier, 7, dtype, rounding=rounding, clamp=clamp)

    for got, w, multiplier, (_, *range_) in zip(
        integers.run_built(build, [x], name), weights, multipliers, cases, strict=True
    ):
        scaled = integers.scaled(x.astype(int) @ w.astype(int), multiplier, rounding)
        np.testing.assert_array_equal(got, integers.saturated(scaled + 7, *range_))


def test_results_that_lie_apart_are_not_stored_as_a_pack():
    rng = np.random.default_rng(0)
    x, weights = extremes(rng, U8, 8, 32), [extremes(rng, I8, 32, 64) for _ in range(2)]

    def build(x):
        halves = (quantization.requantize(integers.product(x, w), 0.001, 0, I8, rounding="double") for w in weights)
        return [graph.concat([graph.view(each, [8, 64, 1]) for each in halves], 2)]

    expected = np.stack([integers.scaled(x.astype(int) @ w.astype(int), 0.001, "double") for w in weights], 2)
    np.testing.assert_array_equal(integers.run_built(build, [x])[0], integers.saturated(expected, I8))
