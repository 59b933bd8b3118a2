"""Turns a concatenation into one store for each part.

    before:  y = concat(a, b)
    after:   e = empty([8])
             t = update(e, [i] = a[i])
             y = update(t, [i + 3] = b[i])

Here `a` has 3 elements and `b` has 5. Fusion then computes each part directly in its slice of the result.

A few long columns become one map instead, which interleaves whole vectors of them and writes each cache line once.
"""

import itertools
from collections.abc import Iterator, Sequence

from aotc.compiler import structure
from aotc.compiler.passes import rewriting
from aotc.compiler.passes.fusion import views
from aotc.ir import dialects, graph, operations, scalar
from aotc.ir.algebra import indexing, symbolic
from aotc.ir.algebra.symbolic import Dim, Shape
from aotc.ir.body import Body, point
from aotc.ir.mlir import ir
from aotc.ir.program import Program
from aotc.ir.scalar import Expr
from aotc.ir.tensor import Tensor

_MOST_COLUMNS = 4
"""As many as the interleaving generator takes."""
_SHORTEST_COLUMN = 64


def place_concats(program: Program, *, interleaves: bool = False) -> None:
    for op in program.walk():
        if isinstance(op, dialects.Concat) and not _is_inner(op):
            result, axis, parts = operations.result(op), operations.attribute(op, "axis"), list(_parts(op))
            join = _interleaved if interleaves and _are_columns(parts, axis) else _stored_in_turn
            with rewriting.before(op):
                whole = join(parts, axis, result.shape)
            operations.replace(op, whole)


def _are_columns(parts: Sequence[Tensor], axis: int) -> bool:
    is_long = structure.estimate(parts[0].size) >= _SHORTEST_COLUMN
    return is_long and len(parts) <= _MOST_COLUMNS and all(set(part.shape[axis:]) == {1} for part in parts)


def _interleaved(parts: Sequence[Tensor], axis: int, shape: Shape) -> Tensor:
    def element(*at: Dim) -> Expr:
        return scalar.pick(at[axis], [part[*at[:axis], 0, *at[axis + 1 :]] for part in parts])

    return graph.compute(shape, element)


def _stored_in_turn(parts: Sequence[Tensor], axis: int, shape: Shape) -> Tensor:
    whole = graph.empty(shape, parts[0].dtype)
    start: Dim = 0
    for part in parts:
        whole = graph.update_from_body(whole, _placed(part, axis, start))
        start += part.shape[axis]
    return whole


def _is_inner(op: ir.OpView) -> bool:
    """Whether `op` only feeds a longer concatenation along the same axis."""
    users = list(itertools.islice(operations.readers(operations.result(op)), 2))
    if len(users) != 1:  # Two uses in one user count, or repeated doubling would give countless parts.
        return False
    (user,) = users
    is_near = isinstance(user, dialects.Concat) and user.operation.block == op.operation.block
    return is_near and operations.attribute(user, "axis") == operations.attribute(op, "axis")


def _parts(op: ir.OpView) -> Iterator[Tensor]:
    pending = operations.operands(op)[::-1]
    while pending:
        part = pending.pop()
        if isinstance(part.producer, dialects.Concat):
            pending += operations.operands(part.producer)[::-1]
        else:
            yield part


def _placed(part: Tensor, axis: int, start: Dim) -> Body:
    indices = symbolic.fresh_indices(part.shape)
    position = indexing.shifted(point(indices), axis, start)
    return views.read_through_views(Body(indices, part[point(indices)], position, scalar.conjunction([])))[0]
