"""A register tile: several points of a body whose reductions run side by side, and then their epilogues."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence

from aotc.compiler.kernels.emitter import Emitter
from aotc.compiler.kernels.instructions import concatenated, shuffle, width_of
from aotc.compiler.kernels.integers import first_lane, lane_count, new_lane
from aotc.compiler.kernels.lockstep import MOST_IN_LOCKSTEP, gains_by_lockstep, in_lockstep
from aotc.compiler.kernels.memory import Access, Buffer
from aotc.compiler.kernels.saturating_packs import PACKED_WIDTHS, VECTORS_IN_A_PACK, as_saturation, packed
from aotc.compiler.kernels.scopes import Values
from aotc.ir import functions, scalar
from aotc.ir.algebra import indexing, symbolic
from aotc.ir.algebra.symbolic import Dim, Index
from aotc.ir.body import Body
from aotc.ir.mlir import ir
from aotc.ir.scalar import Expr
from aotc.support import dtypes

Point = Mapping[Index, Dim]
Results = Sequence[tuple[Point, ir.Value]]
"""Points, each with its total."""


def vectors_from(emitter: Emitter, start: Dim, count: Dim, width: int) -> list[Dim]:
    """The lanes of the vectors that cover `count` places. A count that only the run knows takes one vector."""
    if not isinstance(count, int):
        return [start + emitter.lanes(width, count)]
    return [start + first + emitter.lanes(width, count - first) for first in range(0, count, width)]


def emit_tile(
    emitter: Emitter,
    body: Body,
    result: Buffer,
    reduction: Expr,
    points: Sequence[Point],
    accumulate: Callable[[Values], Values],
) -> None:
    """`accumulate` takes the starting totals of the points, and gives their final ones."""
    totals = accumulate(starting_totals(emitter, body, reduction, points))
    emit_epilogue(emitter, body, result, reduction, list(zip(points, totals, strict=True)))


def starting_totals(emitter: Emitter, body: Body, reduction: Expr, points: Sequence[Point]) -> Values:
    widths = [lane_count(frozenset().union(*map(symbolic.free, point.values()))) for point in points]
    _, bias = _biased(body, reduction)
    return [emitter.vector(scalar.substitute(bias, point), n) for point, n in zip(points, widths, strict=True)]


def emit_epilogue(emitter: Emitter, body: Body, result: Buffer, reduction: Expr, results: Results) -> None:
    """Finishes and stores totals that began as `starting_totals`."""
    biased, _ = _biased(body, reduction)
    results = _joined(emitter, results, body.indices[-1]) if _narrows(emitter, result) else results
    hole = Expr("total", reduction.dtype, dims=body.indices)
    epilogue = body.rewritten(scalar.Rewriter(rule={biased: hole}.get))
    rest = _store_in_packs(emitter, epilogue, hole, result, results)
    for point in _finished(emitter, epilogue, hole, rest):
        emitter.store(result, point.position[0], point.value, point.condition)


def _finished(emitter: Emitter, epilogue: Body, hole: Expr, results: Results) -> Iterator[Body]:
    """The epilogue at each point, with its total bound.

    A column's points follow one another, so that they share what the epilogue loads for it while it is in registers.
    """
    columns: dict[Dim, list[tuple[Point, ir.Value]]] = {}
    for point, total in results:
        columns.setdefault(point[epilogue.indices[-1]], []).append((point, total))

    def bound(point: Point, total: ir.Value) -> Body:
        at = scalar.Rewriter(point)
        emitter.bind(at(hole), total)
        return epilogue.rewritten(at)

    is_costly = epilogue.condition.is_constant(True) and gains_by_lockstep(emitter, epilogue.value)
    for column in columns.values():
        count = -(-len(column) // -(-len(column) // MOST_IN_LOCKSTEP)) if is_costly else 1
        with emitter.scopes.nested():
            for first in range(0, len(column), count):
                bodies = list(itertools.starmap(bound, column[first : first + count]))
                in_lockstep(emitter, [each.value for each in bodies])
                yield from bodies


def _store_in_packs(emitter: Emitter, epilogue: Body, hole: Expr, result: Buffer, results: Results) -> Results:
    """Stores as many of the results as make up packs of bytes, and gives the others."""
    saturation = as_saturation(epilogue.value) if emitter.target.has_saturating_packs else None
    last, (position,), width = epilogue.indices[-1], epilogue.position, width_of(results[0][1])
    if saturation is None or width not in PACKED_WIDTHS or width > emitter.target.lanes(dtypes.I32):
        return results
    if (
        not epilogue.condition.is_constant(True)
        or symbolic.is_opaque(position)
        or indexing.stride_of(position, last) != 1
    ):
        return results
    whole = [each for each in results if width_of(each[1]) == width and not emitter.is_masked(each[0][last])]
    whole = whole[: len(whole) - len(whole) % VECTORS_IN_A_PACK]
    wide = dataclasses.replace(epilogue, value=saturation.wide)
    values = {x.position[0]: emitter.vector(x.value, width) for x in _finished(emitter, wide, hole, whole)}
    offsets = [scalar.Rewriter(point).dim(position) for point, _ in whole]
    for first in range(0, len(whole), VECTORS_IN_A_PACK):
        pack = offsets[first : first + VECTORS_IN_A_PACK]
        _store_pack(emitter, result, [first_lane(each) for each in pack], packed([values[x] for x in pack], saturation))
    return [each for each in results if not any(each is stored for stored in whole)]


def _store_pack(emitter: Emitter, result: Buffer, starts: Sequence[Dim], pack: ir.Value) -> None:
    """Each part goes to its start, and all at once if they follow one another."""
    width = pack.type.shape[0] // len(starts)
    if all(start - starts[0] == n * width for n, start in enumerate(starts)):
        starts, width = starts[:1], width * len(starts)
    for n, start in enumerate(starts):
        Access(result, emitter.word(start), width).store(shuffle(pack, pack, range(n * width, (n + 1) * width)))


def _narrows(emitter: Emitter, result: Buffer) -> bool:
    """Whether a row's vectors are better narrowed together: one instruction packs two, and one store takes them all."""
    return result.dtype.itemsize == 1 and emitter.target.packs_vectors


def _joined(emitter: Emitter, results: Results, last: Index) -> Results:
    """The vectors of each row, which follow one another, as one."""
    if any(emitter.is_masked(point[last]) or width_of(total) is None for point, total in results):
        return results
    joined, lanes = [], functools.cache(new_lane)
    for _, group in itertools.groupby(results, lambda each: [at for index, at in each[0].items() if index is not last]):
        points, totals = zip(*group, strict=True)
        total = functools.reduce(concatenated, totals)
        joined.append(({**points[0], last: first_lane(points[0][last]) + lanes(width_of(total))}, total))
    return joined


def _biased(body: Body, reduction: Expr) -> tuple[Expr, Expr]:
    """What the totals end as, and what they start from. An integer sum starts from its bias, which saves adding it."""
    users = [node for node in scalar.walk(*body.roots) if reduction in node.args]
    if reduction.detail == "add" and dtypes.is_integer(reduction.dtype) and [each.op for each in users] == ["add"]:
        bias = users[0].args[users[0].args[0] is reduction]
        is_table = bias.op == "load" and not any(map(symbolic.is_opaque, bias.dims))
        if (is_table or bias.op == "constant") and _is_unguarded(users[0], body):
            return users[0], bias
    return reduction, scalar.constant(functions.identity(reduction.detail, reduction.dtype), reduction.dtype)


def _is_unguarded(node: Expr, body: Body) -> bool:
    branches = scalar.find("branch", *body.roots)
    return body.condition.is_constant(True) and not any(node in scalar.walk(each) for each in branches)
