"""Linear quantization, and products of quantized tensors."""

from aotc.importer.onnx.node import Node
from aotc.importer.onnx.operators.casts import FLOAT8
from aotc.importer.onnx.operators.convolution import convolve
from aotc.importer.onnx.operators.linear import matrix_product
from aotc.importer.onnx.table import operator
from aotc.importer.tensors import add_bias, along, widen
from aotc.ir import dialects, graph, operations, quantization, scalar, sizes
from aotc.ir.algebra import symbolic
from aotc.ir.algebra.symbolic import Dim
from aotc.ir.graph import elementwise
from aotc.ir.scalar import Expr
from aotc.ir.tensor import Tensor
from aotc.support import dtypes
from aotc.support.dtypes import F32, I32, U8, U32, DType
from aotc.support.errors import ModelError

_LONG_ROW = 256
"""Long enough to hide the reduction across lanes that ends it."""


def _per_axis(parameter: Tensor, axis: int, x: Tensor) -> Tensor:
    """A scale or zero point for all of `x` or for each place on an axis, shaped to broadcast against it."""
    if parameter.size == 1:
        return graph.reshape(parameter, [])
    if parameter.rank != 1:
        return parameter
    if isinstance(parameter.size, int):
        return along(parameter, axis, x)
    return along(graph.broadcast_to(parameter, sizes.broadcast(parameter.shape, [x.shape[axis]])), axis, x)


def _blocks(node: Node, x: Tensor) -> list[int]:
    block = node.attribute("block_size", 0)
    return [block if block > 0 and axis == node.axis(x.rank, 1) else 1 for axis in range(x.rank)]


def _by_block(node: Node, parameter: Tensor, x: Tensor) -> Tensor:
    """A scale or zero point at the granularity that the node's attributes give, with axes to match those of `x`."""
    block = node.attribute("block_size", 0)
    if parameter.size == 1:
        return graph.reshape(parameter, [])
    axis = node.axis(x.rank, 1)
    if block < 0 or parameter.rank != (x.rank if block else 1):
        raise ModelError(f"parameters of {parameter} do not fit {x} with a block size of {block}")
    if not block:
        return _per_axis(parameter, axis, x)
    for place, (own, size) in enumerate(zip(parameter.shape, x.shape, strict=True)):
        blocks = symbolic.ceildiv(size, block) if place == axis else size
        sizes.require_equal(own, blocks, f"the numbers of parameters and of blocks on axis {place}")
    return parameter


def _spread(node: Node, parameter: Tensor, x: Tensor) -> Tensor:
    """The same, shaped to broadcast against `x`."""
    parameter = _by_block(node, parameter, x)
    if not parameter.rank or not node.attribute("block_size", 0):
        return parameter
    blocks = _blocks(node, x)
    return graph.compute(x.shape, lambda *at: parameter[[each // size for each, size in zip(at, blocks, strict=True)]])


@operator("QuantizeLinear")
def quantize_linear(node: Node, x: Tensor, scale: Tensor, zero_point: Tensor | None = None) -> Tensor:
    dtype = node.dtype("output_dtype", U8) if zero_point is None else zero_point.dtype
    # By default not the scale's type: a half-precision quotient can land on a tie, and then on the wrong integer.
    precision = node.dtype("precision", F32)
    x, scale = graph.rounded(x, precision), _spread(node, graph.rounded(scale, precision), x)
    if dtype in FLOAT8:  # Their zero point is always zero.
        if not node.attribute("saturate", 1):
            return graph.cast(elementwise("div", x, scale), dtype)
        zero_point = None
    return quantization.quantize(x, scale, None if zero_point is None else _spread(node, zero_point, x), dtype)


@operator("DequantizeLinear")
def dequantize_linear(node: Node, x: Tensor, scale: Tensor, zero_point: Tensor | None = None) -> Tensor:
    dtype = node.dtype("output_dtype", scale.dtype)
    has_blocks = dtypes.is_integer(x.dtype) and scale.size != 1
    shaped = _by_block if has_blocks else _spread
    scale, zero_point = (
        shaped(node, scale if dtype == scale.dtype else widen(scale), x),
        zero_point and shaped(node, zero_point, x),
    )
    return graph.cast(quantization.dequantize(x, scale, zero_point, _blocks(node, x) if has_blocks else ()), dtype)


def _largest_bits(x: Tensor) -> list[Tensor]:
    """Floats' bits as unsigned and as signed integers, or just the largest of each long row, found in one pass.

    Integer comparisons are quicker, and find the same: as signed bits the highest float is the largest, and as unsigned
    bits the lowest is, if any is negative.
    """
    while isinstance(x.producer, dialects.Transpose | dialects.Reshape):
        x = operations.operands(x.producer)[0]
    lengths = (symbolic.product(x.shape[axis:]) for axis in reversed(range(1, x.rank)))
    length = next((each for each in lengths if isinstance(each, int) and each >= _LONG_ROW), None)
    if length is None:
        return [graph.cast(x, dtype, "bitcast") for dtype in (U32, I32)]
    rows = graph.view(x, (x.size // length, length))

    def largest(row: Dim, dtype: DType) -> Expr:
        return scalar.reduce("max", [length], lambda at: rows[row, at].bitcast(dtype)).bitcast(U32)

    both = graph.compute((rows.shape[0], 2), lambda row, at: scalar.pick(at, [largest(row, U32), largest(row, I32)]))
    unsigned = graph.compute(rows.shape[:1], lambda row: both[row, 0])
    return [unsigned, graph.compute(rows.shape[:1], lambda row: both[row, 1].bitcast(I32))]


def _furthest_from_zero(bits: Tensor, function: str) -> Tensor:
    largest = graph.reshape(graph.reduce("max", bits, range(bits.rank)), [])
    return elementwise(function, graph.cast(largest, F32, "bitcast"), 0)


@operator("DynamicQuantizeLinear")
def dynamic_quantize_linear(node: Node, x: Tensor) -> list[Tensor]:
    low, high = map(_furthest_from_zero, _largest_bits(x), ("min", "max"))
    width = elementwise("sub", high, low)
    scale = elementwise("select", elementwise("equal", width, 0), 1, elementwise("div", width, 255))
    zero_point = quantization.quantize(elementwise("neg", low), scale, None, U8)
    return [quantization.quantize(x, scale, zero_point, U8), scale, zero_point]


def _centred(x: Tensor, zero_point: Tensor | None, axis: int) -> Tensor:
    return quantization.centred(x, zero_point and _per_axis(zero_point, axis, x))


def centred_matrices(
    a: Tensor, b: Tensor, a_zero_point: Tensor | None, b_zero_point: Tensor | None
) -> tuple[Tensor, Tensor]:
    return _centred(a, a_zero_point, max(a.rank - 2, 0)), _centred(b, b_zero_point, b.rank - 1)


@operator("MatMulInteger")
def matmul_integer(
    node: Node, a: Tensor, b: Tensor, a_zero_point: Tensor | None = None, b_zero_point: Tensor | None = None
) -> Tensor:
    return matrix_product(*centred_matrices(a, b, a_zero_point, b_zero_point), I32)


@operator("ConvInteger")
def conv_integer(
    node: Node, x: Tensor, w: Tensor, x_zero_point: Tensor | None = None, w_zero_point: Tensor | None = None
) -> Tensor:
    return convolve(node, _centred(x, x_zero_point, 1), _centred(w, w_zero_point, 0), I32)


def real(x: Tensor, scale: Tensor, zero_point: Tensor | None, axis: int = 0) -> Tensor:
    """An operand of a QLinear operator, dequantized.

    These operators are imported as the real ones between their conversions, which the passes then make integer again.
    """
    zero_point = None if zero_point is None or dtypes.is_float(x.dtype) else _per_axis(zero_point, axis, x)
    return quantization.dequantize(x, _per_axis(widen(scale), axis, x), zero_point)


def _quantized(y: Tensor, scale: Tensor, zero_point: Tensor, axis: int) -> Tensor:
    return quantization.quantize(y, _per_axis(widen(scale), axis, y), _per_axis(zero_point, axis, y), zero_point.dtype)


@operator("QLinearMatMul")
def qlinear_matmul(
    node: Node,
    a: Tensor,
    a_scale: Tensor,
    a_zero_point: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero_point: Tensor,
    y_scale: Tensor,
    y_zero_point: Tensor,
) -> Tensor:
    y = matrix_product(real(a, a_scale, a_zero_point, max(a.rank - 2, 0)), real(b, b_scale, b_zero_point, b.rank - 1))
    return _quantized(y, y_scale, y_zero_point, max(y.rank - 2, 0))


@operator("QLinearConv")
def qlinear_conv(
    node: Node,
    x: Tensor,
    x_scale: Tensor,
    x_zero_point: Tensor,
    w: Tensor,
    w_scale: Tensor,
    w_zero_point: Tensor,
    y_scale: Tensor,
    y_zero_point: Tensor,
    bias: Tensor | None = None,
) -> Tensor:
    y = convolve(node, real(x, x_scale, x_zero_point, 1), real(w, w_scale, w_zero_point))
    bias = bias and real(bias, elementwise("mul", graph.reshape(x_scale, []), w_scale), None)
    return _quantized(add_bias(y, bias), y_scale, y_zero_point, 1)
