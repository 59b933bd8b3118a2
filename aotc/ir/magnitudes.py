"""Bounds on the values of scalar expressions, from their types and their constants."""

import math

import numpy as np

from aotc.ir import scalar
from aotc.ir.algebra import symbolic
from aotc.ir.knowledge import constant_array
from aotc.ir.scalar import Expr
from aotc.support import dtypes

_LARGEST_FLOATS = {dtype: float(np.finfo(dtype).max) for dtype in (dtypes.F32, dtypes.F64)}
_SMALLEST_DIVISOR = float(np.finfo(dtypes.F32).smallest_normal)
"""A denormal may be flushed to zero."""


def magnitude(root: Expr) -> float:
    """No value is further from zero, but for rounding errors. It is infinite if a value may be infinite or NaN."""
    bounds: dict[Expr, float] = {}
    for node in scalar.walk(root):
        bounds[node] = _within_type(node, _from_operands(node, [bounds[each] for each in node.args]))
    return bounds[root]


def _within_type(node: Expr, bound: float) -> float:
    if not dtypes.is_integer(node.dtype):
        return bound if bound <= _LARGEST_FLOATS.get(node.dtype, 0) else math.inf
    # What may wrap around may be any value of its type. An unsigned result may, through a negative operand.
    least, most = dtypes.integer_range(node.dtype)
    return bound if bound <= most and (least < 0 or not node.args) else max(-least, most)


def _from_operands(node: Expr, operands: list[float]) -> float:
    match node.op:
        case "constant":
            return abs(float(node.value))
        case "load" if (array := constant_array(node.detail)) is not None and array.size:
            return float(np.max(np.abs([float(array.min()), float(array.max())])))
        case "cast":
            return operands[0]
        case "add" | "sub":
            return sum(operands)
        case "mul":
            return math.prod(operands)
        case "div" if node.args[1].op == "constant" and _SMALLEST_DIVISOR <= operands[1] < math.inf:
            return operands[0] / operands[1]
        case "muladd":
            return operands[0] * operands[1] + operands[2]
        case "min" | "max":
            return max(operands)
        case "branch" | "select":
            return max(operands[1:])
        case "reduce" if node.detail == "add":
            return operands[0] * math.prod(symbolic.bounds(index.extent)[1] for index in node.indices)
    return math.inf
