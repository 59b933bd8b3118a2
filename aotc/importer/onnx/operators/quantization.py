"""Linear quantization, and products of quantized tensors."""

from aotc import dtypes
from aotc.dtypes import F32, I16, I32, U8
from aotc.errors import ModelError
from aotc.importer.onnx.node import Node, dtype_of
from aotc.importer.onnx.operators.casts import FLOAT8
from aotc.importer.onnx.operators.convolution import convolve
from aotc.importer.onnx.operators.linear import matrix_product
from aotc.importer.onnx.table import operator
from aotc.importer.onnx.tensors import add_bias, along, widen
from aotc.ir import graph, quantization, sizes, symbolic
from aotc.ir.graph import elementwise
from aotc.ir.tensor import Tensor


def _per_axis(parameter: Tensor, axis: int, x: Tensor) -> Tensor:
    """A scale or zero point for all of `x` or for each place on an axis, shaped to broadcast against it."""
    if parameter.size == 1:
        return graph.reshape(parameter, [])
    if parameter.rank != 1:
        return parameter
    if isinstance(parameter.size, int):
        return along(parameter, axis, x)
    return along(graph.broadcast_to(parameter, sizes.broadcast(parameter.shape, [x.shape[axis]])), axis, x)


def _spread(node: Node, parameter: Tensor, x: Tensor) -> Tensor:
    """A scale or zero point at the granularity that the node's attributes give, shaped to broadcast against `x`."""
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
    return graph.compute(x.shape, lambda *at: parameter[*at[:axis], at[axis] // block, *at[axis + 1 :]])


def _type_attribute(node: Node, name: str, default: dtypes.DType) -> dtypes.DType:
    element_type = node.attribute(name, 0)
    return dtype_of(element_type) if element_type else default


@operator("QuantizeLinear")
def quantize_linear(node: Node, x: Tensor, scale: Tensor, zero_point: Tensor | None = None) -> Tensor:
    dtype = _type_attribute(node, "output_dtype", U8) if zero_point is None else zero_point.dtype
    # By default not the scale's type: a half-precision quotient can land on a tie, and then on the wrong integer.
    precision = _type_attribute(node, "precision", F32)
    x, scale = graph.cast(x, precision), _spread(node, graph.cast(scale, precision), x)
    if dtype in FLOAT8:  # Their zero point is always zero.
        if not node.attribute("saturate", 1):
            return graph.cast(elementwise("div", x, scale), dtype)
        zero_point = None
    return quantization.quantize(x, scale, None if zero_point is None else _spread(node, zero_point, x), dtype)


@operator("DequantizeLinear")
def dequantize_linear(node: Node, x: Tensor, scale: Tensor, zero_point: Tensor | None = None) -> Tensor:
    dtype = _type_attribute(node, "output_dtype", scale.dtype)
    scale = _spread(node, scale if dtype == scale.dtype else widen(scale), x)
    y = quantization.dequantize(x, scale, None if zero_point is None else _spread(node, zero_point, x))
    return graph.cast(y, dtype)


@operator("DynamicQuantizeLinear")
def dynamic_quantize_linear(node: Node, x: Tensor) -> list[Tensor]:
    low, high = (elementwise(f, graph.reshape(graph.reduce(f, x, range(x.rank)), []), 0) for f in ("min", "max"))
    width = elementwise("sub", high, low)
    scale = elementwise("select", elementwise("equal", width, 0), 1, elementwise("div", width, 255))
    zero_point = quantization.quantize(elementwise("neg", low), scale, None, U8)
    return [quantization.quantize(x, scale, zero_point, U8), scale, zero_point]


def _centred(node: Node, x: Tensor, zero_point: Tensor | None, axis: int) -> Tensor:
    """`x` less its zero point, in a type that holds the difference."""
    if dtypes.is_float(x.dtype):
        return widen(x)
    known = None if zero_point is None else node.array(zero_point)
    if zero_point is None or (known is not None and not known.any()):
        return x
    return elementwise("sub", graph.cast(x, I16), graph.cast(_per_axis(zero_point, axis, x), I16))


def _sum_type(*operands: Tensor) -> dtypes.DType:
    return F32 if any(dtypes.is_float(each.dtype) for each in operands) else I32


def _requantize(sums: Tensor, scales: tuple[Tensor, Tensor], y_scale: Tensor, y_zero_point: Tensor) -> Tensor:
    y_scale, y_zero_point = (_per_axis(each, max(sums.rank - 2, 0), sums) for each in (y_scale, y_zero_point))
    multiplier = elementwise("div", elementwise("mul", *map(widen, scales)), widen(y_scale))
    steps = elementwise("mul", graph.cast(sums, F32), multiplier)
    return quantization.round_to(steps, y_zero_point, y_zero_point.dtype)


@operator("MatMulInteger")
def matmul_integer(
    node: Node, a: Tensor, b: Tensor, a_zero_point: Tensor | None = None, b_zero_point: Tensor | None = None
) -> Tensor:
    left, right = _centred(node, a, a_zero_point, max(a.rank - 2, 0)), _centred(node, b, b_zero_point, b.rank - 1)
    return matrix_product(left, right, _sum_type(a, b))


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
    sums = matmul_integer(node, a, b, a_zero_point, b_zero_point)
    scales = _per_axis(a_scale, sums.rank - min(b.rank, 2), sums), _per_axis(b_scale, sums.rank - 1, sums)
    return _requantize(sums, scales, y_scale, y_zero_point)


@operator("ConvInteger")
def conv_integer(
    node: Node, x: Tensor, w: Tensor, x_zero_point: Tensor | None = None, w_zero_point: Tensor | None = None
) -> Tensor:
    return convolve(node, _centred(node, x, x_zero_point, 1), _centred(node, w, w_zero_point, 0), I32)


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
    sums = add_bias(conv_integer(node, x, w, x_zero_point, w_zero_point), bias)
    return _requantize(sums, (graph.reshape(x_scale, []), _per_axis(w_scale, 1, sums)), y_scale, y_zero_point)
