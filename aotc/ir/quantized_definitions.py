"""What the operations on quantized tensors mean, in the forms that take the fewest vector instructions."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from aotc.ir import dialects, scalar
from aotc.ir.algebra import indexing, symbolic
from aotc.ir.algebra.symbolic import Dim, Shape
from aotc.ir.mlir import ir
from aotc.ir.operations import attribute, operands
from aotc.ir.program import Program
from aotc.ir.scalar import Expr, clamp
from aotc.ir.tensor import Tensor
from aotc.support import dtypes
from aotc.support.dtypes import F32, F64, I32, I64

_ROUNDER = 1.5 * 2**23
"""Adding this to a small float32 rounds it to an integer, and leaves that integer in the low bits of the sum."""
_SMALL_VALUE = 2**28
_LARGEST_ORDINARY = 0.49
_ADDITION_BITS = {1: 20, 2: 15}
"""The bits of fraction in which TFLite adds integers of each size in bytes."""


def round_to_even(steps: Expr, zero_point: Expr, low: int, high: int) -> Expr:
    """An int32 whose low 16 bits are `round(steps) + zero_point`, clamped."""
    clamped = clamp(steps, (low - zero_point).cast(F32), (high - zero_point).cast(F32))
    # The odd part of the zero point is added afterwards: before, it would turn ties the other way.
    return (clamped + ((zero_point & -2).cast(F32) + _ROUNDER)).bitcast(I32) + (zero_point & 1)


class Rounded(NamedTuple):
    """The arguments of `round_to_even`, and its float32 before that is read as an integer."""

    steps: Expr
    zero_point: int
    low: int
    high: int
    shifted: Expr


def as_rounded(integer: Expr) -> Rounded | None:
    """If `integer` is what `round_to_even` gave, narrowed to a type that holds it."""
    word = integer.args[0] if integer.op == "cast" and dtypes.is_integer(integer.dtype) else integer
    if word.op != "add" or word.args[0].op != "bitcast" or word.args[1].op != "constant":
        return None
    (shifted,), odd = word.args[0].args, int(word.args[1].value)
    if shifted.op != "add" or shifted.args[0].op != "min" or shifted.args[0].args[0].op != "max":
        return None
    (above, top), offset = shifted.args[0].args, shifted.args[1]
    steps, bottom = above.args
    if any(each.op != "constant" or not np.isfinite(each.value) for each in (top, bottom, offset)):
        return None
    zero_point = int(float(offset.value) - _ROUNDER) + odd
    low, high = (int(each.value) + zero_point for each in (bottom, top))
    least, most = dtypes.integer_range(integer.dtype)
    fits = integer.dtype.itemsize <= 2 and least <= low <= high <= most
    is_match = fits and word is round_to_even(steps, scalar.constant(zero_point, I32), low, high)
    return Rounded(steps, zero_point, low, high, shifted) if is_match else None


def rounded_as_float(integer: Expr) -> Expr | None:
    """The value of such an integer, as a float32 that has not been through it."""
    rounded = as_rounded(integer)
    return None if rounded is None else rounded.shifted - (_ROUNDER - rounded.zero_point % 2)


@dataclass(frozen=True)
class _FixedPoint:
    """A real multiplier as `mantissa / 2**shift`, with a mantissa of 31 bits, as TFLite and TOSA have it."""

    mantissa: Expr
    shift: Expr

    @staticmethod
    def nearest(positive: Expr) -> "_FixedPoint":
        bits = positive.bitcast(I64) + 2**21
        return _FixedPoint((((bits & (2**52 - 1)) | 2**52) >> 22).cast(I32), 1053 - (bits >> 52).cast(I32))

    def halves(self, value: Expr, rounding: str) -> Expr:
        """The product in units of one half, such that adding one and halving gives the rounded product.

        Nothing is 64 bits wide but a product whose high half is taken, and every ISA has an instruction for that.
        """
        dropped = 31 if rounding == "double" else 32
        # A large multiplier needs room below the point. A value that then would overflow saturates in any case.
        left = clamp(dropped + 1 - self.shift, 0, 30)
        most = scalar.constant(2**31 - 1, I32) >> left
        value = clamp(value, ~most, most) << left
        if rounding == "double":
            # Twice the mantissa wraps around by 2**32, which adding the value makes up for.
            doubled, rounds_twice = self.mantissa << 1, -left.equal(0).cast(I32)
            high = _high_half(value, doubled) + value - ((value * doubled >> 31) & rounds_twice)
            high += (high >> 31) & rounds_twice  # The second rounding takes ties away from zero.
        else:
            high = _high_half(value, self.mantissa)
        return high >> clamp(self.shift - dropped - 1, 0, 31)

    def times_small(self, value: Expr, rounding: str, *, offset: int = 0, is_nonnegative: bool = False) -> Expr:
        """The rounded product plus `offset`, in half the instructions, for an ordinary multiplier and a small value.

        Two spare bits put the first rounding's bit into the high half, and then both roundings are one addition.
        """
        places = self.shift - 30
        total = _high_half(value << 2, self.mantissa)
        if rounding == "double" and not is_nonnegative:
            total += (value >> 31) << 1  # The second rounding takes ties away from zero.
        half = (scalar.constant(2 * offset + 1, I32) << (places - 1)) + int(rounding == "double")
        return (total + half) >> places


def _is_ordinary(multipliers: npt.ArrayLike, largest_result: int = 1) -> bool:
    """Whether `times_small` takes these multipliers, and the values that give results up to this size are small."""
    array = np.asarray(multipliers)
    return bool(np.all((array <= _LARGEST_ORDINARY) & (array * _SMALL_VALUE >= largest_result)))


def _high_half(left: Expr, right: Expr) -> Expr:
    return (left.cast(I64) * right.cast(I64) >> 32).cast(I32)


def _result_encoding(op: ir.OpView) -> tuple[int, int, int]:
    return attribute(op, "zero_point"), attribute(op, "low"), attribute(op, "high")


def _rescale(value: Expr, multiplier: Expr, op: ir.OpView) -> Expr:
    """An int32 times a float64, with the rounding, the zero point and the range of `op`."""
    rounding = attribute(op, "rounding")
    zero_point, low, high = _result_encoding(op)
    if rounding == "even":
        return round_to_even(value.cast(F32) * multiplier.cast(F32), scalar.constant(zero_point, I32), low, high)
    sign = 1 - 2 * (multiplier < 0).cast(I32)
    halves = _FixedPoint.nearest(scalar.apply("abs", multiplier)).halves(value * sign, rounding)
    return (clamp(halves, 2 * (low - zero_point), 2 * (high - zero_point)) + (2 * zero_point + 1)) >> 1


def _elements(position: Shape, tensors: tuple[Tensor, ...]) -> list[Expr]:
    return [each[indexing.broadcast_position(position, each.shape)] for each in tensors]


def _quantize(op: ir.OpView, result: Tensor, position: Shape, *inputs: Tensor) -> Expr:
    x, scale, zero_point = _elements(position, inputs)
    return round_to_even((x / scale).cast(F32), zero_point.cast(I32), *dtypes.integer_range(result.dtype))


def _dequantize(op: ir.OpView, result: Tensor, position: Shape, *inputs: Tensor) -> Expr:
    block = tuple(at // size for at, size in zip(position, attribute(op, "blocks"), strict=True))
    x, scale, zero_point = *_elements(position, inputs[:1]), *_elements(block, inputs[1:])
    wide = dtypes.arithmetic_type(scale.dtype)
    return (x.cast(wide) - zero_point.cast(wide)) * scale.cast(wide)


def _requantize(op: ir.OpView, result: Tensor, position: Shape, *inputs: Tensor) -> Expr:
    sums, multiplier = _elements(position, inputs)
    rounding, multipliers = attribute(op, "rounding"), Program.current().array_of(inputs[1])
    zero_point, low, high = _result_encoding(op)
    if rounding == "even" or multipliers is None:
        return _rescale(sums, multiplier, op)
    is_small = _largest_sum(inputs[0]) <= _SMALL_VALUE
    # Sums that may be larger are clamped, which must change no result.
    span = 1 if is_small else max(abs(low), abs(high)) + abs(zero_point) + 1
    if not _is_ordinary(multipliers, span):
        return _rescale(sums, multiplier, op)
    sums = sums if is_small else clamp(sums, -_SMALL_VALUE, _SMALL_VALUE)
    offset = zero_point if _is_ordinary(multipliers, abs(zero_point) + 1) else 0
    scaled = _FixedPoint.nearest(multiplier).times_small(
        sums, rounding, offset=offset, is_nonnegative=low >= zero_point
    )
    return clamp(scaled if offset == zero_point else scaled + zero_point, low, high)


def _largest_sum(sums: Tensor) -> float:
    """A bound on the magnitude of integers that come from a product and its biases."""
    op = sums.producer
    if (array := Program.current().array_of(sums)) is not None:
        return int(np.abs(array.astype(I64)).max(initial=0))
    if isinstance(op, dialects.Transpose | dialects.Reshape):
        return _largest_sum(operands(op)[0])
    if isinstance(op, dialects.Binary) and attribute(op, "function") == "add":
        is_biased = any(isinstance(each.producer, dialects.Constant) for each in operands(op))
        return sum(map(_largest_sum, operands(op))) if is_biased else math.inf
    if isinstance(op, dialects.Conv | dialects.MatMul) and all(each.dtype.itemsize == 1 for each in operands(op)):
        source, weights = operands(op)
        depth = source.shape[-1] if isinstance(op, dialects.MatMul) else symbolic.product(weights.shape[1:])
        return depth * (255 + abs(attribute(op, "zero_point"))) * 255 if isinstance(depth, int) else math.inf
    return math.inf


def _add(op: ir.OpView, result: Tensor, position: Shape, *inputs: Tensor) -> Expr:
    scales, scale, rounding = (attribute(op, name) for name in ("input_scales", "scale", "rounding"))
    terms = list(zip(_elements(position, inputs), scales, attribute(op, "input_zero_points"), strict=True))
    if rounding == "even":
        steps = scalar.constant(-sum(own / scale * zero_point for _, own, zero_point in terms), F32)
        for x, own, _ in reversed(terms):
            steps = scalar.apply("muladd", x.cast(F32), own / scale, steps)
        zero_point = scalar.constant(attribute(op, "zero_point"), I32)
        return round_to_even(steps, zero_point, attribute(op, "low"), attribute(op, "high"))
    bits, common = _ADDITION_BITS[result.dtype.itemsize], 2 * max(map(abs, scales))
    is_small = result.dtype.itemsize == 1

    def aligned(x: Expr, own: float, zero_point: int) -> Expr:
        multiplier = _FixedPoint.nearest(scalar.constant(abs(own) / common, F64))
        # One of the two multipliers is always a half, which is only a shorter shift.
        if 2 * abs(own) == common:
            value = (x.cast(I32) - zero_point) << (bits - 1)
        elif is_small and _is_ordinary(abs(own) / common):
            value = multiplier.times_small((x.cast(I32) - zero_point) << bits, rounding)
        else:
            value = (multiplier.halves((x.cast(I32) - zero_point) << bits, rounding) + 1) >> 1
        return -value if own < 0 else value

    total, back = aligned(*terms[0]) + aligned(*terms[1]), common / (2**bits * scale)
    if not is_small or not _is_ordinary(back):
        return _rescale(total, scalar.constant(back, F64), op)
    offset, low, high = _result_encoding(op)
    fixed = _FixedPoint.nearest(scalar.constant(back, F64))
    return clamp(fixed.times_small(total, rounding, is_nonnegative=low >= offset) + offset, low, high)


def _block_matmul(
    op: ir.OpView, result: Tensor, position: Shape, x: Tensor, weights: Tensor, *by_block: Tensor
) -> Expr:
    *row, column = position

    def term(k: Dim) -> Expr:
        scale, zero_point = _elements((k // attribute(op, "block"), column), by_block)
        return x[*row, k] * ((weights[k, column].cast(F32) - zero_point.cast(F32)) * scale)

    return scalar.reduce("add", weights.shape[:1], term)


ELEMENTS: dict[Any, Callable[..., Expr]] = {
    dialects.Quantize: _quantize,
    dialects.Dequantize: _dequantize,
    dialects.Requantize: _requantize,
    dialects.QuantizedAdd: _add,
    dialects.BlockMatMul: _block_matmul,
}
