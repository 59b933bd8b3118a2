"""Rewrites a float program by the decisions, in the forms that an imported quantized model has.

before:  y = matmul(x, w) + b
after:   q = quantize(x * constant(1 / steps), scale=1)
         y = matmul(dequantize(q), dequantize(constant(integers), scales)) + constant(b + correction)
"""

import contextlib
from collections.abc import Mapping, Sequence

import numpy as np

from aotc.compiler.passes import rewriting
from aotc.compiler.passes.matching import either_order, has_one_user, number
from aotc.compiler.passes.quantize.quantized import is_move
from aotc.compiler.passes.simplify.remove_dead_code import remove_dead_code
from aotc.ir import dialects, graph, operations, quantization, scalar
from aotc.ir.algebra.symbolic import Dim
from aotc.ir.knowledge import constant_array
from aotc.ir.mlir import ir
from aotc.ir.program import Program
from aotc.ir.quantized_definitions import round_to_even
from aotc.ir.scalar import Expr
from aotc.ir.tensor import Tensor
from aotc.quantizer import integers
from aotc.quantizer.formats import BLOCK, Format
from aotc.quantizer.layers import Layer, values_of
from aotc.quantizer.plan import Decision
from aotc.quantizer.ranges import STEPS, Grid
from aotc.quantizer.rounding import Rounded
from aotc.support import dtypes
from aotc.support.dtypes import F16, F32, I32, U8, Array, DType

MIDDLE_NIBBLE = 8
_SMALLEST_STEP = 2.0**-120


def rewrite_sites(
    program: Program,
    decisions: Sequence[Decision],
    weights: Mapping[Layer, Rounded],
    byte_type: DType,
    *,
    whole_biases: bool,
) -> None:
    """`byte_type` is that of activations. With `whole_biases`, each bias is a whole number of its sum's steps."""
    values, ops = values_of(program), list(program.walk())
    plans = [(each, values[each.site.source], [ops[layer.place] for layer in each.site.layers]) for each in decisions]
    # Later sites first, and nothing is erased, so that every earlier tensor and operation stays as it was found.
    for decision, tensor, products in reversed(plans):
        with after(tensor):
            _Site(decision, tensor, byte_type, whole_biases).rewrite(products, weights)


def hoist_biases(program: Program) -> None:
    """A convolution with channels last is followed by a transpose and then its bias, which goes first from here on."""

    def hoisted(op: ir.OpView) -> Tensor | None:
        for moved, bias in either_order(total := operations.result(op), "add"):
            is_transposed = isinstance(moved.producer, dialects.Transpose) and has_one_user(moved)
            if is_transposed and constant_array(bias) is not None and moved.shape == total.shape:
                with rewriting.before(op):
                    early = graph.elementwise(
                        "add", operations.operands(moved.producer)[0], _untransposed(bias, moved.producer)
                    )
                    return rewriting.with_operands(moved.producer, total.dtype, early)
        return None

    rewriting.replace_each(program.walk(dialects.Binary), hoisted)
    remove_dead_code(program)


def _untransposed(constant: Tensor, transpose: ir.OpView) -> Tensor:
    """A constant that broadcasts to the result of a transpose, as it does to the operand."""
    order, array = np.argsort(operations.attribute(transpose, "permutation")), constant_array(constant)
    assert array is not None
    return graph.constant(array.reshape((1,) * (len(order) - array.ndim) + array.shape).transpose(order))


def after(tensor: Tensor) -> contextlib.ExitStack:
    """Build just after a tensor's definition, in its name."""
    stack, op = contextlib.ExitStack(), tensor.producer
    stack.enter_context(ir.InsertionPoint.after(op) if op else ir.InsertionPoint.at_block_begin(tensor.value.owner))
    stack.enter_context(op.location if op else ir.Location.unknown())
    return stack


def along(values: Array, axis: int | None, rank: int) -> Tensor:
    """One value for each channel, or one for all, shaped to broadcast."""
    is_uniform = axis is None or (values == values[0]).all()
    return graph.constant(values[0] if is_uniform else values.reshape(-1, *[1] * (rank - 1 - (axis or 0))), F32)


def redirect(uses: Sequence[tuple[ir.OpView, int]], new: Tensor) -> None:
    for op, place in uses:
        operations.set_operand(op, place, new)


def uses_of(tensor: Tensor) -> list[tuple[ir.OpView, int]]:
    return [(use.owner, use.operand_number) for use in tensor.value.uses]


def quantized(
    x: Tensor, grid: Grid, axis: int | None, dtype: DType, *, is_private: bool = False
) -> tuple[Tensor, Tensor]:
    """The bytes, and the real values that they stand for. If `is_private`, nothing else will read `x`."""
    steps, shifts = along(grid.steps, axis, x.rank), along(grid.shifts, axis, x.rank)
    zero_point = graph.constant(grid.zero_point + dtypes.integer_range(dtype)[0], dtype)
    if axis is None:
        codes = quantization.quantize(x, steps, zero_point, dtype)
    else:
        factors = along(1 / grid.steps, axis, x.rank)
        if grid.shifts.any():
            counted = graph.elementwise(
                "add", graph.elementwise("mul", x, factors), along(-grid.shifts / grid.steps, axis, x.rank)
            )
        else:
            counted = _scaled(x, factors) if is_private else graph.elementwise("mul", x, factors)
        codes = quantization.quantize(counted, graph.constant(1, F32), zero_point, dtype)
    real = quantization.dequantize(codes, steps, zero_point)
    return codes, graph.elementwise("add", real, shifts) if grid.shifts.any() else real


def _scaled(x: Tensor, factors: Tensor) -> Tensor:
    """Positive factors go before a ReLU, a max pool or a transpose, and so come to join a product's own scales."""
    op = x.producer
    for source, other in either_order(x, "max"):
        if number(other) == 0 and source.shape == x.shape and has_one_user(source):
            return graph.elementwise("max", _scaled(source, factors), other)
    if is_move(op) and not isinstance(op, dialects.Reshape) and has_one_user(source := operations.operands(op)[0]):
        if isinstance(op, dialects.Transpose):
            factors = _untransposed(factors, op)
        if isinstance(op, dialects.Transpose) or (set(factors.shape[1:]) <= {1} and factors.rank in (0, x.rank - 1)):
            return rewriting.with_operands(op, F32, _scaled(source, factors))
    return graph.elementwise("mul", x, factors)


class _Site:
    def __init__(self, decision: Decision, tensor: Tensor, byte_type: DType, whole_biases: bool) -> None:
        self._decision, self._tensor, self._byte_type, self._whole_biases = decision, tensor, byte_type, whole_biases
        self._codes: Tensor | None = None

    def rewrite(self, products: Sequence[ir.OpView], weights: Mapping[Layer, Rounded]) -> None:
        decision, site = self._decision, self._decision.site
        others = [use for use in uses_of(self._tensor) if use[0] not in products or use[1]]
        if decision.format is Format.STATIC and decision.grid is not None:
            shares = not decision.keeps_float and (site.axis is None or site.has_other_users)
            is_private = not others or shares
            self._codes, real = quantized(
                self._tensor, decision.grid, site.axis, self._byte_type, is_private=is_private
            )
            redirect(others if shares else [], real)
        for layer, op in zip(site.layers, products, strict=True):
            with rewriting.before(op):
                self._rewrite_layer(layer, op, weights.get(layer))

    def _rewrite_layer(self, layer: Layer, op: ir.OpView, rounded: Rounded | None) -> None:
        decision, (x, constant), result = self._decision, operations.operands(op), operations.result(op)
        format = decision.format_of(layer)
        if rounded is None:
            if format is Format.FLOAT16_WEIGHTS and (narrow := as_float16(constant)):
                op.operands[1] = narrow.value
            return
        if format is Format.INT4_WEIGHTS:
            codes, steps = nibbles_of(rounded)
            zero_point = graph.constant(MIDDLE_NIBBLE, dtypes.U4)
            product = quantization.block_matmul(x, graph.constant(codes.T), graph.constant(steps.T), zero_point, BLOCK)
            operations.replace_uses(result, product)
            return
        axis, steps = 1 if layer.window else result.rank - 1, rounded.steps.ravel()
        codes = rounded.integers.reshape(len(steps), -1, *layer.window.taps) if layer.window else rounded.integers[0].T
        bias = _take_bias(result, axis) + decision.correction(layer, rounded)
        if format is Format.STATIC:
            product, unit = self._static(op, graph.constant(codes), steps)
            bias = np.rint(bias / unit) * unit if self._whole_biases else bias
        elif format is Format.DYNAMIC:
            product = self._dynamic(x, codes, steps)
        else:
            sums = rewriting.with_operands(op, F32, x, graph.constant(codes))
            product = graph.elementwise("mul", sums, along(steps, axis, result.rank))
        operations.replace_uses(result, graph.elementwise("add", product, along(bias, axis, result.rank)))

    def _static(self, op: ir.OpView, codes: Tensor, steps: Array) -> tuple[Tensor, Array]:
        """The product, and the real value of one step of its sums."""
        grid, x = self._decision.grid, operations.operands(op)[0]
        assert grid is not None and self._codes is not None
        step, zero_point = grid.steps.max(), grid.zero_point + dtypes.integer_range(self._byte_type)[0]
        moved = self._codes if self._decision.site.axis is not None else integers.moved_alike(x, self._codes)
        left = quantization.dequantize(moved, graph.constant(step), graph.constant(zero_point, self._byte_type))
        right = quantization.dequantize(
            codes, along(steps, 0 if isinstance(op, dialects.Conv) else 1, codes.rank), None
        )
        return rewriting.with_operands(op, F32, left, right), step * steps

    def _dynamic(self, x: Tensor, codes: Array, steps: Array) -> Tensor:
        """Each row's own range is spread over the bytes."""
        scales, shifts = self._decision.input_scales(Format.DYNAMIC)
        last = x.rank - 1
        if len(scales) > 1:
            x = graph.elementwise(
                "add",
                graph.elementwise("mul", x, along(1 / scales, last, x.rank)),
                along(-shifts / scales, last, x.rank),
            )
        lows, highs = (graph.reduce(each, x, [last]) for each in ("min", "max"))
        row_steps = graph.elementwise(
            "max", graph.elementwise("mul", graph.elementwise("sub", highs, lows), 1 / STEPS), _SMALLEST_STEP
        )
        lowest = int(dtypes.integer_range(self._byte_type)[0])

        def code(*at: Dim) -> Expr:
            counted = (x[at] - lows[at]) * (1 / row_steps[at])
            return round_to_even(counted, scalar.constant(lowest, I32), lowest, lowest + STEPS).cast(self._byte_type)

        sums = graph.cast(graph.matmul(graph.compute(x.shape, code), graph.constant(codes), I32), F32)
        offsets = graph.elementwise("muladd", row_steps, -lowest, lows)
        by_column = graph.elementwise("mul", offsets, graph.constant(codes.sum(0, np.int64), F32))
        return graph.elementwise("mul", graph.elementwise("muladd", sums, row_steps, by_column), graph.constant(steps))


def _take_bias(result: Tensor, axis: int) -> Array:
    """Removes the bias that is added to a product, and gives it."""
    if not has_one_user(result) or not operations.is_pure(user := operations.users(result)[0]):
        return np.zeros(1, F32)
    total = operations.result(user)
    for _, other in either_order(total, "add"):
        array = constant_array(other)
        if array is not None and total.shape == result.shape:
            shape = (1,) * (result.rank - array.ndim) + array.shape
            if shape[axis] == array.size:
                operations.replace_uses(total, result)
                return array.ravel()
    return np.zeros(1, F32)


def nibbles_of(rounded: Rounded) -> tuple[Array, Array]:
    """As `[feature, term]` and `[feature, block]`."""
    return (rounded.integers[0] + MIDDLE_NIBBLE).astype(U8).view(dtypes.U4), rounded.steps[0]


def as_float16(constant: Tensor) -> Tensor | None:
    """Weights that are rounded to float16, as a 16-bit model has them. None if some would overflow."""
    array = constant_array(constant)
    if array is None or array.dtype != F32 or np.abs(array).max() > np.finfo(F16).max:
        return None
    return graph.cast(graph.constant(array, F16), F32)
