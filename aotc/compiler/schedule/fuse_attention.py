"""Fuses scores, their softmax and its product with the values into one map, so that no score matrix is stored.

    before:  s[i, j] = sum(d: q[i, d] * k[j, d])
             p = softmax(s)
             y[i, f] = sum(j: p[i, j] * v[j, f])
    after:   y[i, f] = sum(j: e(i, j) * v[j, f]) / sum(j: e(i, j))

`e(i, j)` stands for `exp(s[i, j] - max(n: s[i, n]))`, with the scores inlined.
"""

import dataclasses

import numpy as np

from aotc.compiler import structure
from aotc.compiler.attention import as_attention, is_term_of, shifted_score
from aotc.compiler.passes import rewriting
from aotc.compiler.passes.fusion.tables import is_table
from aotc.compiler.schedule import schedules
from aotc.compiler.schedule.attention_tiles import schedule_attention
from aotc.compiler.structure import Operand
from aotc.ir import dialects, graph, operations, scalar
from aotc.ir.algebra import symbolic
from aotc.ir.algebra.symbolic import Call
from aotc.ir.body import Body, point, read_body
from aotc.ir.knowledge import constant_array
from aotc.ir.mlir import ir
from aotc.ir.program import Program
from aotc.ir.scalar import Expr
from aotc.ir.tensor import Tensor
from aotc.support import dtypes
from aotc.targets.target import Target


def fuse_attention(program: Program, target: Target) -> None:
    for op in program.walk() if target.lanes(dtypes.F32) > 1 or target.is_source else ():
        fused = _fused(op) if isinstance(op, dialects.Map) else None
        body = _with_groups(fused[0]) if fused else None
        if fused and body and (schedule := schedule_attention(body, target)):
            with rewriting.before(op, *fused[1:]):
                if not isinstance(schedule, schedules.FewQueries):
                    body = _with_masks_transposed(body)
                result = schedules.assign(graph.from_body(body), schedule)
                operations.replace(op, graph.view(result, operations.result(op).shape))


def _with_groups(body: Body) -> Body:
    """Heads that share their keys and values get one index for the group, and one within it."""
    attention = as_attention(body)
    assert attention is not None
    loads = scalar.find("load", attention.keys, attention.values)
    for atom in (atom for load in loads for dim in load.dims for atom in symbolic.atoms(dim)):
        if isinstance(atom, Call) and atom.function == "//" and atom.left in body.indices[:-1]:
            axis = body.indices.index(atom.left)
            if isinstance(atom.right, int) and body.domain[axis] % atom.right == 0:
                group, member = symbolic.fresh_indices((body.domain[axis] // atom.right, atom.right))
                value = scalar.substitute(body.value, {atom.left: point([group])[0] * atom.right + member})
                return Body.of_map((*body.indices[:axis], group, member, *body.indices[axis + 1 :]), value)
    return body


def _fused(op: ir.OpView) -> tuple[Body, ir.OpView, ir.OpView] | None:
    body = read_body(op)
    contraction = structure.as_contraction(body)
    if contraction is None or contraction.left.op != "load" or len(contraction.reduction.indices) != 1:
        return None
    softmax = rewriting.private_map(contraction.left.detail, op)
    if softmax is None or contraction.reduction.dtype != dtypes.F32:
        return None
    rows = read_body(softmax)
    tensors = list({load.detail for load in scalar.find("load", *scalar.find("reduce", rows.value))})
    scores = rewriting.private_map(tensors[0], softmax) if len(tensors) == 1 else None
    if scores is None:
        return None
    weights = rewriting.inline(Body.of_map((), contraction.left), contraction.left.detail, rows)
    mean = _weighted_mean(rewriting.inline(weights, tensors[0], _shortened(read_body(scores))).value, contraction)
    if mean is None:
        return None
    fused = dataclasses.replace(body, value=scalar.replace(body.value, {contraction.reduction: mean}))
    return (fused, scores, softmax) if as_attention(fused) else None


def _shortened(scores: Body) -> Body:
    """Without a mask that is all zeros, as exporters leave one, and with the scale on the queries, which are fewer."""

    def rule(node: Expr) -> Expr | None:
        if node.op == "add" and is_table(node.args[1]) and not np.any(constant_array(node.args[1].detail)):
            return node.args[0]
        is_scaled = node.op == "mul" and node.args[1].op == "constant" and 0 < abs(float(node.args[1].value)) <= 1
        if not is_scaled or node.args[0].op != "reduce" or (pair := structure.factors(node.args[0])) is None:
            return None
        query, key = sorted(pair, key=lambda each: scores.indices[-1] in each.free)
        return scalar.reduce_over("add", node.args[0].indices, query * node.args[1] * key)

    return dataclasses.replace(scores, value=scalar.rewrite(scores.value, rule))


def _with_masks_transposed(body: Body) -> Body:
    """The kernel has queries along the lanes, so a mask or a bias that all heads share is stored with them last."""
    attention = as_attention(body)
    assert attention is not None
    orders: dict[Tensor, list[int]] = {}
    for load in set(scalar.find("load", attention.score)).difference(scalar.find("load", attention.product)):
        tensor, axes = (
            load.detail,
            [axis for axis, dim in enumerate(load.dims) if attention.query in symbolic.free(dim)],
        )
        is_shared = any(index not in load.free for index in attention.batch) or constant_array(tensor) is not None
        if len(axes) == 1 and is_shared and Operand(load, load).stride(attention.query) != 1:
            orders[tensor] = sorted(range(tensor.rank), key=axes.__contains__)
    for tensor in rewriting.loaded_tensors(body):
        if tensor in orders:
            indices, order = symbolic.fresh_indices(tensor.shape), orders[tensor]
            copy = graph.from_body(Body.of_map([indices[axis] for axis in order], tensor[indices]))
            body = rewriting.inline(body, tensor, Body.of_map(indices, copy[[indices[axis] for axis in order]]))
    return body


def _weighted_mean(probability: Expr, contraction: structure.Contraction) -> Expr | None:
    """The contraction with the softmax's division moved after it."""
    (key,) = contraction.reduction.indices
    if probability.op == "select" and probability.args[1].is_constant(0) and key not in probability.args[0].free:
        # ONNX's guard for a query whose keys are all masked.
        inner = _weighted_mean(probability.args[2], contraction)
        return None if inner is None else scalar.select(probability.args[0], 0, inner)
    guarded = _zeroed_if_nan(probability)
    plain = probability if guarded is None else guarded
    if plain.op != "mul" or (inverse := plain.args[1]).op != "div" or not inverse.args[0].is_constant(1):
        return None
    weight, total = plain.args[0], inverse.args[1]
    if shifted_score(weight, key) is None or total.op != "reduce" or not is_term_of(total, weight, key):
        return None
    mean = scalar.reduce_over("add", (key,), weight * contraction.right) * inverse
    # A softmax is NaN for all its keys or for none. Over no keys at all, the product is zero too.
    if guarded is not None:
        return scalar.select(total > 0, mean, 0)
    return scalar.select(scalar.within(0, key.extent), mean, 0)


def _zeroed_if_nan(value: Expr) -> Expr | None:
    """`x`, if `value` is `0 if isnan(x) else x`: PyTorch's guard for a query whose keys are all masked."""
    if value.op == "select" and value.args[1].is_constant(0) and value.args[0] is ~value.args[2].equal(value.args[2]):
        return value.args[2]
    return None
