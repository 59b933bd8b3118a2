"""Builders between real numbers and their quantized forms. Scales and zero points broadcast against the data."""

import ml_dtypes

from aotc import dtypes
from aotc.dtypes import DType
from aotc.ir import graph
from aotc.ir.tensor import Tensor


def saturate(x: Tensor, dtype: DType) -> Tensor:
    """Cast floats to the nearest finite value of `dtype`. Integers that `x` cannot hold exactly are not reached."""
    if dtypes.is_float(dtype):
        high = float(ml_dtypes.finfo(dtype).max)
        low = -high
    else:
        x = graph.elementwise("round", x)
        low, high = dtypes.integer_range(dtype)
        step = 2 ** max(0, int(high).bit_length() - ml_dtypes.finfo(x.dtype).nmant - 1)
        high -= high % step
    return graph.cast(graph.elementwise("min", graph.elementwise("max", x, low), high), dtype)


def round_to(x: Tensor, zero_point: Tensor | None, dtype: DType) -> Tensor:
    """Floats that count steps from `zero_point`, as `dtype`. A tie goes to the even count."""
    if zero_point is not None:
        steps = x if dtypes.is_float(dtype) else graph.elementwise("round", x)
        x = graph.elementwise("add", steps, graph.cast(zero_point, x.dtype))
    return saturate(x, dtype)


def quantize(x: Tensor, scale: Tensor, zero_point: Tensor | None, dtype: DType) -> Tensor:
    """`x / scale + zero_point`, rounded and saturated. The division is done in the type that `x` and `scale` share."""
    quotient = graph.elementwise("div", x, scale)
    return round_to(graph.cast(quotient, dtypes.arithmetic_type(x.dtype)), zero_point, dtype)


def dequantize(x: Tensor, scale: Tensor, zero_point: Tensor | None) -> Tensor:
    """`(x - zero_point) * scale`, in the type of `scale`."""
    wide = dtypes.arithmetic_type(scale.dtype)
    steps = graph.cast(x, wide)
    if zero_point is not None:
        steps = graph.elementwise("sub", steps, graph.cast(zero_point, wide))
    return graph.cast(graph.elementwise("mul", steps, graph.cast(scale, wide)), scale.dtype)
