"""The exponential, and the hyperbolic functions that are made of it."""

import math

from aotc.compiler.numerics import coefficients
from aotc.compiler.numerics.floats import (
    LAYOUTS,
    absolute,
    bits,
    muladd,
    odd_ratio,
    polynomial,
    unless_tiny,
    with_sign_of,
)
from aotc.ir.scalar import Expr, apply, clamp, select
from aotc.support.dtypes import F32, F64

LN2 = math.log(2)
LN2_PARTS = {F32: (0.693145751953125, 1.4286068203094173e-06), F64: (0.6931471803691238, 1.9082149292705877e-10)}
"""Two numbers whose sum is ln 2. The first is so short that its product with any exponent is exact, fused or not."""

_EXP = {F32: coefficients.EXP_32, F64: coefficients.EXP_64}
_EXPM1 = {F32: coefficients.EXPM1_32, F64: coefficients.EXPM1_64}


def split_exponent(x: Expr, halvings: int, sign: int = 1) -> tuple[Expr, Expr, Expr]:
    """`x` limited to where `exp(sign * x)` matters, the nearest integer `n` to `sign * x / ln 2`, and a power of two.

    The power is `2^(n - halvings)`, or zero below the normal numbers. With one halving it stays finite until the
    exponential has overflowed.
    """
    layout = LAYOUTS[x.dtype]
    low, high = (halvings - layout.bias) * LN2, (halvings + layout.bias + 0.25) * LN2
    return _split(clamp(x, *sorted((sign * low, sign * high))), halvings, sign)


def _split(x: Expr, halvings: int, sign: int) -> tuple[Expr, Expr, Expr]:
    layout = LAYOUTS[x.dtype]
    # Adding this rounds to an integer, and leaves the biased exponent in the lowest bits.
    rounder = 1.5 / layout.epsilon + layout.bias - halvings
    rounded = muladd(x, sign / LN2, rounder)
    return x, rounded - rounder, (bits(rounded) << layout.mantissa_bits).bitcast(x.dtype)


def _reduce(x: Expr, halvings: int, sign: int = 1) -> tuple[Expr, Expr]:
    """A small `r` and a power of two, with `exp(sign * x) = exp(sign * r) * power * 2^halvings`."""
    x, n, power = split_exponent(x, halvings, sign)
    for part in LN2_PARTS[x.dtype]:
        x = muladd(n, -sign * part, x)
    return x, power


def exp_factors(x: Expr, *, sign: int = 1, halvings: int = 0) -> tuple[Expr, Expr]:
    """Two factors of `exp(sign * x) / 2^halvings`. The sign and the scale cost no instructions."""
    r, power = _reduce(x, halvings + 1, sign)
    return polynomial(r, [2 * sign**place * each for place, each in enumerate((1, *_EXP[x.dtype]))]), power


def exp(x: Expr, halvings: int = 0) -> Expr:
    return apply("mul", *exp_factors(x, halvings=halvings))


def softmax_weight(x: Expr) -> Expr:
    """`exp` of a float32 that is not positive, for a sum whose largest term is 1.

    It needs no upper limit, and ln 2 in one part errs by no more than rounding `x` did.
    """
    x, n, power = _split(apply("max", x, -LAYOUTS[F32].bias * LN2), 0, 1)
    return polynomial(muladd(n, -LN2, x), (1, *_EXP[F32])) * power


def expm1(x: Expr) -> Expr:
    r, power = _reduce(x, 1)
    near_zero = muladd(r * r, polynomial(r, _EXPM1[x.dtype]), r)
    return unless_tiny(x, 2 * muladd(power, near_zero, power - 0.5))


def sinh(x: Expr) -> Expr:
    size = absolute(x)
    grown = expm1(size)
    return with_sign_of(x, select(size < 40, 0.5 * (grown + grown / (grown + 1)), exp(size, halvings=1)))


def cosh(x: Expr) -> Expr:
    half = exp(absolute(x), halvings=1)
    return half + 0.25 / half


def tanh(x: Expr) -> Expr:
    if x.dtype == F32:
        # Past its interval the ratio rises above one, so the outer limit makes it saturate exactly.
        return clamp(odd_ratio(clamp(x, -11, 11), coefficients.TANH_32, coefficients.TANH_32_DENOMINATOR), -1, 1)
    grown = expm1(2 * apply("min", absolute(x), 20))
    return with_sign_of(x, grown / (grown + 2))
