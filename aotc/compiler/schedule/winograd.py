"""Winograd's minimal filtering F(m, 3): `m` outputs of a 3-tap filter from `m + 2` products.

The filter and the data are read as polynomials and multiplied at `m + 1` points and at infinity. The points come in
pairs of opposite sign, which share the even and the odd half of each sum.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import polynomial

from aotc.ir import scalar
from aotc.ir.scalar import Expr
from aotc.support.dtypes import Array

TAPS = 3


@dataclass(frozen=True)
class Algorithm:
    positive_points: tuple[float, ...]
    scale: int = 1
    """The transformed filters, and so the outputs, are so many times too large. That makes the filters whole."""
    weight_at_infinity: int = 1
    """A factor that the outputs take over from the last element of the filter, to keep that small."""

    @property
    def size(self) -> int:
        """`m`."""
        return 2 * len(self.positive_points)

    @property
    def span(self) -> int:
        return self.size + TAPS - 1

    @property
    def _points(self) -> list[float]:
        return [0.0, *(sign * point for point in self.positive_points for sign in (1, -1))]

    def filter_matrix(self) -> Array:
        points, scale = self._points, self.scale
        rows = [[scale * p**tap / math.prod(p - q for q in points if q != p) for tap in range(TAPS)] for p in points]
        return np.array([*rows, np.eye(TAPS)[-1] * scale / self.weight_at_infinity])

    def transform_inputs(self, values: Sequence[Expr]) -> list[Expr]:
        """`m + 2` inputs, ready to be multiplied by the transformed filter."""
        results = []
        for skipped in (*self._points, None):
            coefficients = polynomial.polyfromroots([point for point in self._points if point != skipped]).round(12)
            halves = [_normalized(coefficients[parity::2], values[parity::2]) for parity in (0, 1)]
            results.append(_weighted_sum([half for half in halves if half is not None]))
        return results

    def transform_outputs(self, products: Sequence[Expr]) -> list[Expr]:
        """`m` outputs, from the `m + 2` products."""
        at_zero, *paired, at_infinity = products
        results = []
        for power in range(self.size):
            pairs = zip(self.positive_points, paired[::2], paired[1::2], strict=True)
            terms = [(point**power, plus - minus if power % 2 else plus + minus) for point, plus, minus in pairs]
            ends = [(1.0, at_zero)] * (power == 0) + [(self.weight_at_infinity, at_infinity)] * (power == self.size - 1)
            results.append(_weighted_sum(ends + terms))
        return results

    @property
    def _scale_bits(self) -> int:
        """The twos in the scale of an output that is transformed on both axes."""
        return (self.scale**2 & -(self.scale**2)).bit_length() - 1

    @property
    def output_limit(self) -> int:
        """`unscaled` is exact for outputs of a smaller magnitude, however often their sums wrapped around."""
        return 1 << (31 - self._scale_bits)

    def unscaled(self, output: Expr) -> Expr:
        """An odd factor has an inverse modulo 2**32, so only the scale's twos cost any bits."""
        inverse = pow(self.scale**2 >> self._scale_bits, -1, 2**32)
        return output * ((inverse + 2**31) % 2**32 - 2**31) >> self._scale_bits


FOR_FLOATS = (Algorithm((1,)), Algorithm((math.sqrt(0.5), math.sqrt(2))))
"""For `m` = 4, these points have a third of the rounding error of the usual 1 and 2."""
FOR_BYTES = (Algorithm((1,), 2), Algorithm((1, 2), 24, 4))
"""On both axes, inputs grow at most 100 times and filters 144 times, so both fit 16 bits."""


def _normalized(coefficients: Array, values: Sequence[Expr]) -> tuple[float, Expr] | None:
    """A weighted sum as a factor, and a sum that the point of the opposite sign has too."""
    terms = [(float(weight), value) for weight, value in zip(coefficients, values, strict=False) if weight]
    if not terms:
        return None
    factor = terms[-1][0]
    return factor, _weighted_sum([(weight / factor, value) for weight, value in terms])


def _weighted_sum(terms: Sequence[tuple[float, Expr]]) -> Expr:
    (weight, first), *others = sorted(terms, key=lambda term: term[0] != 1)
    total = first if weight == 1 else first * weight
    for weight, value in others:
        total = total + value if weight == 1 else scalar.apply("muladd", value, weight, total)
    return total
