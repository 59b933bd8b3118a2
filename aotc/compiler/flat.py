"""Bodies on flat buffers, where the shapes of tensors no longer stand between loops."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from aotc.compiler import structure
from aotc.ir import scalar
from aotc.ir.algebra import indexing, symbolic
from aotc.ir.algebra.symbolic import Call, Dim, Index, Shape
from aotc.ir.body import Body, point
from aotc.ir.knowledge import constant_array
from aotc.ir.scalar import Expr
from aotc.ir.tensor import Tensor
from aotc.support.dtypes import Array, DType

_LONG_ROW = 64
"""Enough to fill a vector of any type."""


@dataclasses.dataclass(frozen=True, eq=False)
class FlatTensor:
    """Memory with one axis. Indexing it gives the scalar expression that loads an element."""

    dtype: DType
    array: Array | None = dataclasses.field(default=None, kw_only=True)
    """The constant that it stands in for, if any."""

    shape = (0,)
    """No offset depends on the size."""

    def __getitem__(self, offset: Dim) -> Expr:
        return Expr("load", self.dtype, (), (offset,), self)


def flatten(body: Body, shape: Shape, buffers: Mapping[Any, FlatTensor] | None = None) -> Body:
    """`body` with one offset for each position, no index of extent 1, and the loops of its reductions merged.

    Without `buffers`, it reads stand-ins.
    """
    memory = buffers or {load.detail: _stand_in(load) for load in scalar.find("load", *body.roots)}

    def rule(node: Expr) -> Expr | None:
        if node.op == "load":
            return memory[node.detail][structure.offset_of(node)]
        if node.op == "reduce":
            term = merge_where_free(Body(node.indices, node.args[0], (0,), scalar.conjunction([])))
            return scalar.reduce_over(node.detail, term.indices, term.value)
        return None

    flat = body.rewritten(scalar.Rewriter(rule=rule), structure.live_indices(body))
    return dataclasses.replace(flat, position=(indexing.linearize(flat.position, shape),))


def _stand_in(load: Expr) -> FlatTensor:
    return FlatTensor(load.dtype, array=constant_array(load.detail) if isinstance(load.detail, Tensor) else None)


def merge(body: Body, group: Sequence[Index]) -> tuple[Body, Index]:
    """`body` with one index, in the place of the last of `group`, that runs over them all."""
    merged = symbolic.fresh_index(symbolic.product(index.extent for index in group))
    values = dict(zip(group, indexing.delinearize(merged, [index.extent for index in group]), strict=True))

    def recombine(node: Expr) -> Expr | None:
        return node.detail[indexing.recombine(node.dims[0])] if node.op == "load" else None

    indices = [merged if index is group[-1] else index for index in body.indices if index not in group[:-1]]
    body = body.rewritten(scalar.Rewriter(values, recombine), indices)
    return dataclasses.replace(body, position=(indexing.recombine(body.position[0]),)), merged


def merge_where_free(body: Body, *, guards_too: bool = False) -> Body:
    """Merge neighbouring loops wherever that takes no division.

    With `guards_too`, a guard on the outer loop does not stand in the way, and then differs from lane to lane.
    """
    for place in reversed(range(len(body.indices) - 1)):
        candidate, merged = merge(body, body.indices[place : place + 2])
        if guards_too and merged is candidate.indices[-1] and not symbolic.proves(_LONG_ROW, body.domain[-1]):
            candidate = candidate.rewritten(scalar.Rewriter(rule=_undivided_guard))
        if not _calls(candidate, merged):
            body = candidate
    return body


def _undivided_guard(node: Expr) -> Expr | None:
    """`x // d + k` lies within `n` where `x + k * d` lies within `n * d`."""
    offset = symbolic.terms(node.dims[0]).get((), 0) if node.op == "within" else 0
    call = node.dims[0] - offset if node.op == "within" else None
    if not isinstance(call, Call) or call.function != "//" or not isinstance(call.right, int):
        return None
    return scalar.within(call.left + offset * call.right, node.dims[1] * call.right)


def _calls(body: Body, index: Index) -> list[Call]:
    dims: list[Dim] = [*body.position, *(dim for node in scalar.walk(*body.roots) for dim in node.dims)]
    return [atom for dim in dims for atom in symbolic.atoms(dim) if isinstance(atom, Call) and index in atom.free]


def split(body: Body, index: Index, length: Dim, count: Dim) -> Body:
    """`body` with `index` as `count` runs of `length` points, each of the two with an index of its own."""
    parts = symbolic.fresh_indices((count, length))
    outer, inner = point(parts)
    indices = [part for each in body.indices for part in (parts if each is index else (each,)) if part.extent != 1]
    return body.rewritten(scalar.Rewriter({index: outer * length + inner}), indices)


def split_where_divided(body: Body) -> Body:
    """Split the last loop into runs, if its index is divided by their length."""
    for last in body.indices[-1:]:
        for length in (call.right for call in _calls(body, last) if call.function in ("//", "%")):
            count = None if symbolic.varies(length) else symbolic.exact_quotient(last.extent, length)
            if count is not None and count != 1:
                return split(body, last, length, count)
    return body
