"""Does at compile time all the work of quantized operations that does not depend on their inputs.

A product is left with plain 8-bit operands, and its zero point moves into its bias. A requantization is left with the
multipliers and shifts that its instructions take.
"""

import numpy as np

from aotc.compiler.graph import rewriting
from aotc.compiler.graph.matching import either_order, has_one_user
from aotc.compiler.targets import Target
from aotc.dtypes import I64
from aotc.ir import attributes, dialects, graph, operations, scalar
from aotc.ir.body import Body
from aotc.ir.definitions import definition
from aotc.ir.knowledge import Knowledge, constant_array
from aotc.ir.mlir import ir
from aotc.ir.program import Program
from aotc.ir.quantization import weight_sums
from aotc.ir.scalar import Expr
from aotc.ir.tensor import Tensor


def lower_quantization(program: Program, target: Target) -> None:
    for op in program.walk():
        rounds = isinstance(op, dialects.Requantize | dialects.QuantizedAdd)
        if rounds and not target.has_fpu and operations.attribute(op, "rounding") == "even":
            op.attributes["rounding"] = attributes.encode("single")
        with rewriting.before(op):
            lowered = _lowered(op)
        if lowered is not None:
            operations.replace(op, lowered)


def _lowered(op: ir.OpView) -> Tensor | None:
    match op:
        case dialects.Conv() | dialects.MatMul() if operations.attribute(op, "zero_point"):
            return _without_zero_point(op)
        case dialects.Binary() if np.issubdtype(operations.result(op).dtype, np.integer):
            return _with_one_bias(operations.result(op))
        case dialects.Requantize():
            return _with_precomputed_multipliers(op)
    return None


def _without_zero_point(op: ir.OpView) -> Tensor:
    """`(x - z) * w` sums to the sum of `x * w`, less `z` times the sum of `w`."""
    result, (source, weights) = operations.result(op), operations.operands(op)
    plain = rewriting.with_operands(op, result.dtype, source, weights, zero_point=0)
    correction = graph.elementwise("mul", weight_sums(op), -operations.attribute(op, "zero_point"))
    return graph.elementwise("add", plain, _folded(correction))


def _folded(tensor: Tensor) -> Tensor:
    array = Knowledge().array(tensor)
    return tensor if array is None else graph.constant(array)


def _with_one_bias(total: Tensor) -> Tensor | None:
    for inner, second in either_order(total, "add"):
        for sums, first in either_order(inner, "add") if has_one_user(inner) else ():
            if constant_array(first) is not None and constant_array(second) is not None:
                return graph.elementwise("add", sums, _folded(graph.elementwise("add", first, second)))
    return None


def _with_precomputed_multipliers(op: ir.OpView) -> Tensor:
    body, sums = definition(op), operations.operands(op)[0]
    assert body is not None

    def precomputed(node: Expr) -> Expr:
        if any(load.detail == sums for load in scalar.find("load", node)) or node.dtype == I64:
            # A widening stays in the kernel, where it lets LLVM choose a 32-bit multiplication.
            return scalar.rebuild(node, [done(arg) for arg in node.args], node.dims)
        return _tabulated(node, body)

    known: dict[Expr, Expr] = {}

    def done(node: Expr) -> Expr:
        if node not in known:
            known[node] = precomputed(node)
        return known[node]

    return graph.from_body(Body.of_map(body.indices, done(body.value)))


def _tabulated(value: Expr, body: Body) -> Expr:
    """A function of constants, as one number or as a load from a table."""
    if value.op == "constant":
        return value
    indices = [index for index in body.indices if index in value.free]
    table = graph.from_body(Body.of_map(indices, value))
    array = Knowledge().array(table)
    if array is None:
        return table[indices]
    return scalar.constant(array.flat[0], value.dtype) if np.unique(array).size == 1 else graph.constant(array)[indices]
