"""The discrete Fourier transform, as a mixed-radix FFT with one map for each stage."""

import math

from aotc.ir import graph, scalar, sizes
from aotc.ir.algebra import symbolic
from aotc.ir.algebra.symbolic import Dim
from aotc.ir.scalar import Expr
from aotc.ir.tensor import Tensor
from aotc.support import dtypes
from aotc.support.dtypes import F64


def transform(x: Tensor, length: Dim, *, inverse: bool, onesided: bool) -> Tensor:
    """The transform along axis 1 of `[outer, samples, inner, parts]`, where the parts are real and imaginary."""
    outer, _, inner, parts = x.shape
    sizes.require(symbolic.less(0, parts) * symbolic.less(parts, 3), "the last axis must be 1 or 2 long, not ", parts)
    dtype, is_real = dtypes.arithmetic_type(x.dtype), inverse and onesided
    step = (math.tau if inverse else -math.tau) / scalar.coerce(length, F64)

    def root(side: Dim, at: Dim) -> Expr:
        sin, cos = (scalar.apply(each, step * at) for each in ("sin", "cos"))
        return scalar.pick(side, [-sin, cos, sin]).cast(dtype)

    roots = graph.compute([3, length], root)

    def sample(part: Dim, _: Dim, place: Dim, row: Dim, column: Dim) -> Expr:
        if not is_real:
            return x.padded([row, place, column, part]).cast(dtype)
        # The upper half of a real signal's spectrum is the lower half's mirror image, conjugated.
        value = x.padded([row, symbolic.minimum(place, length - place), column, part]).cast(dtype)
        return scalar.select(scalar.within(2 * place, length + 1) | scalar.within(part, 1), value, -value)

    sides = 1 if parts == 1 and not is_real else 2
    signals = graph.compute([sides, 1, length, outer, inner], sample)
    for radix in _radices(length):
        signals = _split(signals, radix, roots)
    signals = _split(signals, signals.shape[2], roots)

    def element(row: Dim, place: Dim, column: Dim, part: Dim) -> Expr:
        value = signals[part, place, 0, row, column]
        if parts == 1:  # A real signal's lowest and highest frequencies are real, whatever the stages have rounded.
            is_extreme = scalar.within(place, 1) | scalar.within(2 * place - length, 1)
            value = scalar.select(is_extreme & ~scalar.within(part, 1), 0, value)
        return (value / length if inverse else value).cast(x.dtype)

    places = length // 2 + 1 if onesided and not inverse else length
    return graph.compute([outer, places, inner, 1 if is_real else 2], element)


def _radices(length: Dim) -> list[Dim]:
    """Factors of the length, but for the last, which may be a large prime. Of a free length, the run works them out."""
    radices: list[Dim] = []
    if isinstance(length, int):
        for radix in (8, 4, *range(2, 32)):
            while length % radix == 0 and length > radix:
                radices.append(radix)
                length //= radix
        return radices
    for _ in range(2):
        power = sum((2**bit * symbolic.equal(length % 2 ** (bit + 1), 0) for bit in range(4)), start=1)
        radices.append(sizes.as_size(power, "a factor of the transform's length"))  # At most 16.
        length //= radices[-1]
    return radices


def _split(signals: Tensor, radix: Dim, roots: Tensor) -> Tensor:
    """One stage of a decimation in frequency: each signal becomes `radix` shorter ones.

    The spectrum of `signals[:, r]` is the frequencies `r::count` of the whole. Sums are taken in float64.
    `roots` holds minus the sines, the cosines and the sines, so that a complex product is a sum over `side`.
    Real signals have only one side.
    """
    sides, count, samples, *batch = signals.shape
    shorter = 1 if samples == radix else sizes.as_size(samples // radix, "a part of the transform")

    def element(part: Dim, turn: Dim, signal: Dim, place: Dim, *rest: Dim) -> Expr:
        def term(member: Dim, side: Dim) -> Expr:
            sample = member * shorter + place
            root = roots[part - side + 1, turn * sample * count % roots.shape[1]]
            return root.cast(F64) * signals[side, signal, sample, *rest].cast(F64)

        return scalar.reduce("add", [radix, sides], term).cast(signals.dtype)

    return graph.reshape(
        graph.compute([2, radix, count, shorter, *batch], element), [2, radix * count, shorter, *batch]
    )
