"""Gives 8-bit activations the signedness that the target's dot product takes.

Flipping the top bit moves each value by 128, and the sum by 128 times that of the weights, which is folded. The flip is
a map of its own, which is then fused into whatever computes the activations.
"""

import dataclasses

from aotc import dtypes
from aotc.compiler import structure
from aotc.compiler.graph import rewriting
from aotc.compiler.integer_products import byte_operand, choose_dot_product
from aotc.compiler.kernels.dot_products import DOT_PRODUCTS
from aotc.compiler.structure import Contraction, Operand
from aotc.compiler.targets import Target
from aotc.ir import dialects, graph, operations, scalar
from aotc.ir.body import Body, read_body
from aotc.ir.program import Program
from aotc.ir.scalar import Expr
from aotc.ir.tensor import Tensor


def match_signedness(program: Program, target: Target) -> None:
    flipped: dict[Tensor, Tensor] = {}
    for op in program.walk():
        if not isinstance(op, dialects.Map):
            continue
        body = original = read_body(op)
        with rewriting.before(op):
            contraction = structure.as_contraction(body)
            left = _mismatched_operand(contraction, target) if contraction else None
            if contraction and left:
                source = left.load.detail
                if source not in flipped or flipped[source].value.owner.operation.block != op.operation.block:
                    flipped[source] = graph.compute(source.shape, lambda *at, tensor=source: _flip(tensor[at]))
                body = _on_flipped(body, contraction, left, flipped[source])
            elif not scalar.find("reduce", body.value):
                body = _read_back(body, flipped, op.operation.block)
            if body != original:
                operations.replace(op, graph.from_body(body))


def _flip(byte: Expr) -> Expr:
    return (byte.bitcast(dtypes.U8) ^ 0x80).bitcast(dtypes.U8 if byte.dtype == dtypes.I8 else dtypes.I8)


def _mismatched_operand(contraction: Contraction, target: Target) -> Operand | None:
    name, left = choose_dot_product(contraction, target), byte_operand(contraction.left)
    return left if name and left and left.load.dtype not in DOT_PRODUCTS[name].left_types else None


def _on_flipped(body: Body, contraction: Contraction, left: Operand, flipped: Tensor) -> Body:
    load, reduced = flipped[left.load.dims], contraction.reduction.indices
    padded = scalar.branch(scalar.conjunction(left.guards), load, _flip(left.fill)) if left.guards else load
    total = scalar.reduce_over("add", reduced, padded.cast(dtypes.I32) * contraction.right)
    features = [index for index in body.indices if index in contraction.right.free]
    shift = -128 if left.load.dtype == dtypes.I8 else 128
    correction = graph.from_body(Body.of_map(features, scalar.reduce_over("add", reduced, contraction.right) * shift))
    value = scalar.replace(body.value, {contraction.reduction: total + correction[features]})
    return dataclasses.replace(body, value=value)


def _read_back(body: Body, flipped: dict[Tensor, Tensor], block: object) -> Body:
    """Other users, such as a residual addition, read the flipped tensor too, so that only one is ever stored."""

    def rule(node: Expr) -> Expr | None:
        other = flipped.get(node.detail) if node.op == "load" else None
        return _flip(other[node.dims]) if other and other.value.owner.operation.block == block else None

    return body.rewritten(scalar.Rewriter(rule=rule))
