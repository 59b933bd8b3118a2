"""Recognizes an int32 sum of bytes together with the bias and the scale that make bytes of it again."""

import numpy as np

from aotc.compiler.passes.matching import arguments, either_order, number
from aotc.hal.ethos_u import limits
from aotc.hal.ethos_u.layers import Convolution, Image, Layer, OutputStage, Rescale, Step, View, WindowAxis, Windows
from aotc.hal.ethos_u.limits import Declined, as_int8, fixed_shape, require
from aotc.hal.ethos_u.windows import windows_of
from aotc.ir import dialects, operations
from aotc.ir.knowledge import constant_array
from aotc.ir.mlir import ir
from aotc.ir.program import Program
from aotc.ir.quantization import Encoding
from aotc.ir.tensor import Tensor
from aotc.support.dtypes import F64, I8, I32, I64, U8, Array

_ABOVE_ONE = 1 + 2**-28
"""Raises a reciprocal by just enough that ties round away from zero, and nothing else changes."""


def unshare_widenings(program: Program) -> None:
    """Gives each user of `cast(bytes) - zero_point` a copy of its own, which a layer can then take along."""
    for op in reversed(list(program.walk(dialects.Elementwise))):
        result = operations.result(op)
        wide = addend[0] if (addend := _constant_addend(result)) else result
        if wide.dtype == I32 and any(each.dtype in (I8, U8) for each in arguments(wide, "cast")):
            for user, place in [(use.owner, use.operand_number) for use in result.value.uses][1:]:
                operations.set_operand(user, place, Tensor(op.operation.clone(ir.InsertionPoint(op)).results[0]))


def output_of(op: ir.OpView) -> OutputStage:
    """The NPU has no floats: where those would round ties to even, it rounds them up."""
    result = operations.result(op)
    values = (as_int8(operations.attribute(op, name), result) for name in ("zero_point", "low", "high"))
    zero_point, low, high = values
    require(low <= high, "its limits are crossed")
    return OutputStage(zero_point, low, high, operations.attribute(op, "rounding") == "double")


class SumMatcher:
    """Walks from a result back to the bytes that it is made of. `ops` has what it passed, even after it declines."""

    def __init__(self, op: ir.OpView) -> None:
        self.ops = [op]

    def requantized(self) -> Layer:
        op = self.ops[0]
        sums, multiplier = operations.operands(op)
        output, multipliers = output_of(op), constant_array(multiplier)
        assert multipliers is not None
        return self._layer(sums, multipliers, output)

    def averaged(self) -> Layer:
        """For a narrowing cast of a mean that is worked out in integers."""
        result = operations.result(self.ops[0])
        matched = _as_rounded_quotient(operations.operands(self.ops[0])[0])
        if matched is None:
            raise Declined("it works on int32, and the NPU on 8-bit integers")
        sums, count, parts = matched
        for tensor in parts:
            self._take(tensor)
        output = OutputStage(as_int8(0, result), -128, 127, rounds_twice=False)
        layer = self._layer(sums, _ABOVE_ONE / count.astype(F64), output)
        require(_is_mean(layer[0], result), "its quotient could overflow")
        return layer

    def _take(self, tensor: Tensor) -> ir.OpView:
        op = tensor.producer
        require(op is not None and set(operations.users(tensor)) <= set(self.ops), "its int32 sums have another use")
        self.ops.insert(0, op)
        return op

    def _layer(self, sums: Tensor, multipliers: Array, output: OutputStage) -> Layer:
        result = operations.result(self.ops[-1])
        require(sums.shape == result.shape, "its scales have more elements than its sums")
        shape = fixed_shape(sums)
        bias, multipliers = np.zeros(shape, I64), np.broadcast_to(multipliers, shape)
        views = [View(sums, result)]
        while True:
            op = self._take(sums)
            if isinstance(op, dialects.Transpose | dialects.Reshape):
                view = view_of(op)
                bias, multipliers = _undo(view, bias), _undo(view, multipliers)
            elif addend := _constant_addend(sums):
                view, bias = View(addend[0], sums), bias + addend[1]
            else:
                return self._sum(op, bias, multipliers, output), *views
            views.insert(0, view)
            sums = view.source

    def _sum(self, op: ir.OpView, bias: Array, multipliers: Array, output: OutputStage) -> Step:
        limits.check_multipliers(multipliers)
        result, source = operations.result(op), next(iter(operations.operands(op)), None)
        is_sum = isinstance(op, dialects.Pool | dialects.Reduce) and operations.attribute(op, "reduction") == "add"
        is_product = isinstance(op, dialects.Conv | dialects.MatMul)
        if source is None or not (is_sum or is_product or arguments(result, "cast")):
            raise Declined("it scales something other than a sum of 8-bit integers")
        if is_product:
            limits.offset(source)
            windows, zero_point = windows_of(op, source), operations.attribute(op, "zero_point")
            filters, is_depthwise = _filters(op, windows)
        elif is_sum:
            source, zero_point = self._centred(source)
            windows, is_depthwise = windows_of(op, source), True
            filters = np.ones((windows.source.shape[3], *(axis.taps for axis in windows.axes), 1), I8)
            if not zero_point and (hidden := _zero_point_in(bias, windows)) is not None:
                zero_point, bias = hidden, np.zeros_like(bias)
        else:
            require(np.ptp(bias) == np.ptp(multipliers) == 0, "it rescales each channel in its own way")
            limits.check_elementwise(result)
            encoding = Encoding(float(multipliers.flat[0]), as_int8(-int(bias.flat[0]), source))
            return Rescale(source, result, encoding, output)
        multipliers, bias = (_by_feature(each, windows.result) for each in (multipliers, bias))
        require(np.abs(bias).max() < 2**31, "its bias does not fit int32")
        zero_point = as_int8(zero_point, source)
        return Convolution(windows, filters, is_depthwise, zero_point, bias.astype(I32), multipliers, output)

    def _centred(self, tensor: Tensor) -> tuple[Tensor, int]:
        """The bytes and the zero point of `cast(bytes) - zero_point`, in which both steps may be missing."""
        zero_point = 0
        if (addend := _constant_addend(tensor)) and addend[1].size == 1:
            self._take(tensor)
            tensor, zero_point = addend[0], -int(addend[1].item())
        if tensor.dtype == I32 and (narrow := arguments(tensor, "cast")):
            self._take(tensor)
            tensor = narrow[0]
        limits.offset(tensor)
        return tensor, zero_point


def view_of(op: ir.OpView) -> View:
    permutation = operations.attribute(op, "permutation") if isinstance(op, dialects.Transpose) else None
    return View(operations.operands(op)[0], operations.result(op), permutation)


def _undo(view: View, array: Array) -> Array:
    if view.permutation is None:
        return array.reshape(fixed_shape(view.source))
    return array.transpose(np.argsort(view.permutation))


def _constant_addend(total: Tensor) -> tuple[Tensor, Array] | None:
    is_difference = bool(arguments(total, "sub"))
    for source, other in [arguments(total, "sub")] if is_difference else either_order(total, "add"):
        if total.dtype == I32 and source.shape == total.shape and (array := constant_array(other)) is not None:
            return source, array.astype(I64) * (-1 if is_difference else 1)
    return None


def _as_rounded_quotient(quotient: Tensor) -> tuple[Tensor, Array, list[Tensor]] | None:
    """The sums, the count and the tensors on the way, of `(sums + (sums < 0 ? -half : half)) / count`."""
    division = arguments(quotient, "div")
    if not division or (count := constant_array(division[1])) is None:
        return None
    for sums, nudge in either_order(division[0], "add"):
        sign, *halves = arguments(nudge, "select") or [nudge]
        compared = arguments(sign, "less")
        if compared[:1] == [sums] and number(compared[1]) == 0 and _are_halves(halves, count):
            return sums, count, [quotient, division[0], nudge, sign]
    return None


def _are_halves(halves: list[Tensor], count: Array) -> bool:
    arrays = [array for each in halves if (array := constant_array(each)) is not None]
    return len(arrays) == 2 and bool(np.all((count > 0) & (-arrays[0] == count // 2) & (arrays[1] == count // 2)))


def _is_mean(step: Step, result: Tensor) -> bool:
    """A cast wraps where the NPU saturates, but a mean of elements of the result's type does neither."""
    if not isinstance(step, Convolution) or step.windows.source.tensor.dtype != result.dtype:
        return False
    is_plain_sum = np.all(step.filters == 1) and not step.bias.any() and step.zero_point == step.output.zero_point
    return bool(is_plain_sum and np.all(step.multipliers <= _ABOVE_ONE / step.filters[0].size))


def _filters(op: ir.OpView, windows: Windows) -> tuple[Array, bool]:
    """The weights as `Convolution` has them, and whether they are depthwise."""
    weights = constant_array(operations.operands(op)[1])
    if weights is None:
        raise Declined("its weights are not constant")
    features, channels = windows.result.shape[3], windows.source.shape[3]
    if isinstance(op, dialects.MatMul):
        require(weights.size == channels * features, "it has a stack of weight matrices")
        filters, groups = weights.reshape(channels, 1, 1, features).T, 1
    else:
        require(operations.attribute(op, "fill") == operations.attribute(op, "zero_point"), "it pads with no real zero")
        groups = operations.attribute(op, "groups")
        require(groups == 1 or groups == channels == features, "it is grouped, but not with one filter a channel")
        filters = np.moveaxis(weights, 1, -1).reshape(features, *(axis.taps for axis in windows.axes), -1)
    limits.check_filters(filters)
    return filters, groups > 1


def _taps_inside(axis: WindowAxis) -> Array:
    places = np.add.outer(np.arange(axis.count) * axis.stride, np.arange(axis.taps) * axis.dilation) - axis.before
    return np.asarray(((places >= 0) & (places < axis.size)).sum(1))


def _zero_point_in(bias: Array, windows: Windows) -> int | None:
    """The zero point, if `bias` takes one away for each element of a window, as it must beside padding."""
    counts = np.outer(*map(_taps_inside, windows.axes))[..., None]
    offsets = -_as_image(bias, windows.result)
    zero_point = int(offsets.flat[0] // max(counts.flat[0], 1))
    fits = -128 <= zero_point + limits.offset(windows.source.tensor) <= 127
    return zero_point if fits and np.all(offsets == zero_point * counts) else None


def _as_image(array: Array, image: Image) -> Array:
    return array.transpose(image.order).reshape(image.shape)


def _by_feature(array: Array, image: Image) -> Array:
    pixels = _as_image(array, image)
    require(np.all(pixels == pixels[0, 0, 0]), "its scale or bias varies over the image, as in a padded average")
    return np.array(pixels[0, 0, 0])
