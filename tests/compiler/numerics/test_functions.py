"""Each expanded function keeps to the error bound in docs/numerics.md, whether or not `muladd` is fused."""

from functools import partial

import numpy as np
import pytest

from aotc.compiler.numerics.expansion import expand
from aotc.compiler.numerics.exponential import softmax_weight
from aotc.ir import functions, scalar
from aotc.support import dtypes
from aotc.support.dtypes import F32, F64, I32
from tests.support import numerics
from tests.support.numerics import ULPS, assert_same, error_in_ulps, exact, run_expanded, samples

floats = pytest.mark.parametrize("dtype", [F32, F64], ids=str)
either_way = pytest.mark.parametrize("fused", [False, True])


def run(function, *arrays, fused=False):
    return run_expanded(partial(scalar.apply, function), *arrays, fused=fused)


def every_pair(values):
    return [each.ravel() for each in np.meshgrid(values, values)]


@floats
@either_way
@pytest.mark.parametrize("function", ULPS)
def test_relative_error(function, dtype, fused):
    x = samples(dtype)
    assert error_in_ulps(run(function, x, fused=fused), exact(function, x)) <= ULPS[function]


@floats
@either_way
@pytest.mark.parametrize("function", ["gelu", "gelu_tanh"])
def test_absolute_error_of_gelu(function, dtype, fused):
    x = samples(dtype)
    x = x[np.isfinite(x) & (np.abs(x) > 4 * np.finfo(dtype).smallest_normal)]
    error = np.abs(run(function, x, fused=fused) - exact(function, x)) / np.abs(x)
    assert error.max() <= {F32: 6e-7, F64: 5e-16}[dtype]
    limits = run(function, np.array([np.inf, np.nan, 0, -np.inf], dtype), fused=fused)
    np.testing.assert_allclose(limits, [np.inf, np.nan, 0, 0], atol=2e-7)


@either_way
@pytest.mark.parametrize(("function", "bound"), [("gelu", 3e-4), ("gelu_tanh", 1e-5)])
def test_relative_error_in_the_tail_of_gelu(function, bound, fused):
    x = np.linspace(-6, -0.01, 2000, dtype=F32)
    np.testing.assert_allclose(run(function, x, fused=fused), exact(function, x), rtol=bound)


@floats
@either_way
@pytest.mark.parametrize("function", ["tanh", "erf"])
def test_saturation_is_exact(function, dtype, fused):
    x = np.array([20, 1e30, np.inf, -20, -np.inf], dtype)
    assert_same(run(function, x, fused=fused), np.sign(x))
    assert np.nanmax(np.abs(run(function, samples(dtype), fused=fused))) == 1


@floats
@pytest.mark.parametrize(("function", "x", "y"), [("exp", 0, 1), ("sigmoid", 0, 0.5), ("cos", 0, 1), ("cosh", 0, 1)])
def test_exact_points(function, x, y, dtype):
    assert run(function, np.array([x], dtype)) == y


def test_the_float64_nearest_to_a_quarter_turn():
    x = np.array([6381956970095103 * 2.0**797])
    assert error_in_ulps(run("cos", x), exact("cos", x)) <= ULPS["cos"]


@floats
@either_way
def test_power(dtype, fused):
    rng = np.random.default_rng(1)
    base = samples(dtype)
    with np.errstate(all="ignore"):
        exponent = numerics.flush(
            (rng.uniform(-1.1, 1.1, base.size) * np.log(np.finfo(dtype).max) / np.log(abs(base))).astype(dtype)
        )
        whole = np.rint(exponent)
    for operands in [(base, exponent), (base, whole), every_pair(numerics.special_values(dtype))]:
        assert error_in_ulps(run("pow", *operands, fused=fused), exact("pow", *operands)) <= 1


@floats
def test_powers_that_fit_are_exact(dtype):
    pairs = [(a, b) for a in range(-40, 41) for b in range(54) if abs(a**b) <= 2 ** np.finfo(dtype).nmant]
    assert_same(run("pow", *np.array(pairs, dtype).T), np.array([a**b for a, b in pairs], dtype))


@floats
@pytest.mark.parametrize("exponent", [0, 1, 2, 3, 4, 5, -1, 0.5, -0.5, np.inf, np.nan])
def test_constant_exponent(dtype, exponent):
    x = samples(dtype, 200)
    actual = run_expanded(lambda base: scalar.apply("pow", base, exponent), x)
    assert error_in_ulps(actual, exact("pow", x, np.full_like(x, exponent))) <= 3


@pytest.mark.parametrize("dtype", [*dtypes.SIGNED[:4], *dtypes.UNSIGNED[:4]], ids=str)
def test_integer_power_wraps_around(dtype):
    low, high = dtypes.integer_range(dtype)
    base, exponent = every_pair(np.array([low, high, *range(max(low, -4), 9), 63, 64, 127], dtype))
    pairs = zip(base.tolist(), exponent.tolist(), strict=True)
    powers = [pow(a, abs(b), 2**64) if b >= 0 or abs(a) == 1 else 0 for a, b in pairs]
    expected = np.array(powers, np.uint64).astype(dtype)
    assert_same(run("pow", base, exponent), expected)
    assert_same(functions.evaluate("pow", dtype, base, exponent), expected)
    assert_same(run_expanded(lambda x: scalar.apply("pow", x, 13), base), base**13)


@floats
def test_remainder_is_exact(dtype):
    x = samples(dtype)
    for operands in [(x, np.random.default_rng(2).permutation(x)), (x, np.roll(x, 1)), every_pair(x[:200])]:
        with np.errstate(invalid="ignore"):
            assert_same(run("rem", *operands), numerics.flush(np.fmod(*operands)))


def test_functions_of_integers_are_computed_in_float64():
    x = np.arange(-5, 20, dtype=I32)
    assert_same(run("exp", x), np.exp(x).astype(I32))


@pytest.mark.parametrize(
    ("function", "most"),
    {"exp": 13, "sigmoid": 14, "tanh": 15, "gelu": 18, "gelu_tanh": 18, "erf": 17, "log": 22}.items(),
)
def test_float32_epilogues_stay_short(function, most):
    expanded = expand(scalar.apply(function, numerics.placeholder("x", F32)))
    assert sum(node.op not in ("constant", "load", "bitcast") for node in scalar.walk(expanded)) <= most


def test_primitives_are_left_alone():
    x, n, half = (numerics.placeholder("x", dtype) for dtype in (F32, I32, dtypes.F16))
    for primitive in (x, x + x, x.cast(I32), scalar.apply("rem", n, n), scalar.select(x < 0, half, 1)):
        assert expand(primitive) is None


@floats
@either_way
def test_atan2(dtype, fused):
    special = np.array([0, -0.0, 1, -1, np.inf, -np.inf, np.nan], dtype)
    y, x = every_pair(np.concatenate([special, np.random.default_rng(0).standard_normal(100).astype(dtype)]))
    result, expected = run("atan2", y, x, fused=fused), np.arctan2(y.astype(np.longdouble), x)
    assert error_in_ulps(result, expected) <= 4
    assert np.array_equal(np.signbit(result[expected == 0]), np.signbit(y[expected == 0]))


@either_way
def test_a_softmax_weight_errs_no_more_than_rounding_its_score_does(fused):
    x = -np.concatenate([np.linspace(0, 87, 200_001), np.logspace(-30, 0, 1000)]).astype(F32)
    error = np.abs(run_expanded(softmax_weight, x, fused=fused) / np.exp(x.astype(F64)) - 1)
    assert np.all(error <= np.finfo(F32).eps * (2 + (0.03 if fused else 0.6) * -x))
    ends = np.array([0, -89, -3e38, -np.inf, np.nan], F32)
    np.testing.assert_array_equal(run_expanded(softmax_weight, ends, fused=fused), [1, 0, 0, 0, np.nan])
