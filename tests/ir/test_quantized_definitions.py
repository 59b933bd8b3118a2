"""Requantization and quantized addition are exact in each rounding mode."""

import numpy as np
import pytest

from aotc.compiler.passes.quantize import shorten_additions
from aotc.ir import graph, quantization, quantized_definitions
from aotc.ir.program import Program
from aotc.ir.quantization import Encoding
from aotc.support.dtypes import I8, I32, U8
from tests.support import integers

MODES = ["even", "single", "double"]


@pytest.mark.parametrize("rounding", MODES)
def test_requantize(rounding):
    rng = np.random.default_rng(0)
    special = [0, 1, 0.5, 0.25, 0.125, 2**-10, 0.75, 0.3, 1 - 2**-40, 3.7, 1000, 2**-31, 2**-40]
    per_channel = np.array([*special, *2 ** rng.uniform(-26, 0, 22)])
    sums = np.rint(rng.integers(-600, 600, (200, 35)) / 2 / np.clip(per_channel, 2**-22, 1)).astype(I32)
    sums[:2], sums[2:40] = [[-(2**31)], [2**31 - 1]], np.arange(-19, 19)[:, None]
    cases = [(per_channel, -3, I8, None), (per_channel[13:14], 128, U8, (128, 200)), (0.125, 7, I8, None)]
    got = integers.run_built(
        lambda x: [quantization.requantize(x, *case[:3], rounding=rounding, clamp=case[3]) for case in cases], [sums]
    )
    for actual, (multiplier, zero_point, dtype, clamp) in zip(got, cases, strict=True):
        expected = integers.saturated(integers.scaled(sums, multiplier, rounding) + zero_point, dtype, clamp)
        np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("rounding", MODES[1:])
@pytest.mark.parametrize("zero_point", [-128, 0, 100])
def test_pruned_and_faint_channels_keep_the_short_rescaling(rounding, zero_point, monkeypatch):
    rng = np.random.default_rng(0)
    x, weights = integers.extremes(rng, I8, 300, 64), integers.extremes(rng, I8, 64, 40)
    multipliers = np.concatenate([2 ** rng.uniform(-36, -22, 16), 2 ** rng.uniform(-27.9, -6, 24)])
    bias = np.rint(rng.uniform(-1, 1, 40) * np.minimum(2**27, 100 / multipliers)).astype(I32)
    weights[:, :16], bias[:16] = 0, rng.choice([-(2**30), 2**30, 2**31 - 1], 16)

    def build(x):
        sums = graph.elementwise("add", integers.product(x, weights), graph.constant(bias))
        return [quantization.requantize(sums, multipliers, zero_point, I8, rounding=rounding)]

    sizes, general = [], quantized_definitions._rescale
    monkeypatch.setattr(
        quantized_definitions, "_rescale", lambda *xs: sizes.append(xs[2].result.type.shape) or general(*xs)
    )
    (got,) = integers.run_built(build, [x])
    expected = integers.scaled(x.astype(int) @ weights.astype(int) + bias, multipliers, rounding) + zero_point
    np.testing.assert_array_equal(got, integers.saturated(expected, I8))
    assert [300, 40] not in sizes


@pytest.mark.parametrize("rounding", MODES)
def test_add(rounding):
    left, right = np.arange(-128, 128, dtype=I8)[:, None], np.arange(-128, 128, 5, dtype=I8)
    # The float mode may fuse its multiplications and additions, so its scales are ones that need no rounding.
    scales = (0.375, 0.15625, 0.5) if rounding == "even" else (0.0391, 0.0172, 0.0457)
    cases = [tuple(map(Encoding, np.multiply(scales, (1, sign, 1)), (-128, 4, 7))) for sign in (1, -1)]
    got = integers.run_built(
        lambda a, b: [quantization.add(a, b, case, I8, rounding=rounding) for case in cases], [left, right]
    )
    for actual, (a, b, y) in zip(got, cases, strict=True):
        real = (left.astype(int) - a.zero_point) * a.scale + (right.astype(int) - b.zero_point) * b.scale
        even = np.rint(real / y.scale) + y.zero_point
        expected = even if rounding == "even" else integers.added(left, right, (a, b, y), rounding)
        np.testing.assert_array_equal(actual, integers.saturated(expected, I8))


@pytest.mark.parametrize("rounding", MODES[1:])
@pytest.mark.parametrize("is_shortened", [True, False])
def test_add_on_every_pair_of_bytes(rounding, is_shortened, monkeypatch):
    formulas, search = [], shorten_additions._exact_formula
    monkeypatch.setattr(
        shorten_additions, "_exact_formula", lambda op: is_shortened and (formulas.append(search(op)) or formulas[-1])
    )
    rng, left, right = np.random.default_rng(0), np.arange(-128, 128, dtype=I8)[:, None], np.arange(256, dtype=U8)
    scales = [(0.5, 0.25, 1), (1, -1, 1), (900, 0.01, 0.02), *rng.uniform(0.01, 0.06, (4, 3))]
    cases = [tuple(map(Encoding, each, rng.integers([-128, 0, -128], 128).tolist())) for each in scales]
    got = integers.run_built(
        lambda a, b: [quantization.add(a, b, case, I8, rounding=rounding, clamp=(-100, 127)) for case in cases],
        [left, right],
    )
    for actual, case in zip(got, cases, strict=True):
        expected = integers.saturated(integers.added(left, right, case, rounding), I8, (-100, 127))
        np.testing.assert_array_equal(actual, expected)
    assert any(formulas) == is_shortened


def test_add_when_the_budget_for_folding_is_spent():
    x, encodings = np.arange(-128, 128, dtype=I8), (Encoding(0.5, 3), Encoding(0.25, -7), Encoding(1, 1))

    def build(a, b):
        Program.current().budget.spend(2**40)
        return [quantization.add(a, b, encodings, I8, rounding="double")]

    (actual,) = integers.run_built(build, [x, x])
    np.testing.assert_array_equal(actual, integers.saturated(integers.added(x, x, encodings, "double"), I8))
