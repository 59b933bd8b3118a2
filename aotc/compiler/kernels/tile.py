"""A register tile: several points of a body whose reductions run side by side, and then their epilogues."""

from collections.abc import Callable, Mapping, Sequence

from aotc.compiler.kernels.emitter import Emitter
from aotc.compiler.kernels.integers import lane_count
from aotc.compiler.kernels.memory import Buffer
from aotc.compiler.kernels.scopes import Values
from aotc.ir import scalar, symbolic
from aotc.ir.body import Body
from aotc.ir.scalar import Expr
from aotc.ir.symbolic import Dim, Index

Point = Mapping[Index, Dim]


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
    widths = [lane_count(frozenset().union(*map(symbolic.free, point.values()))) for point in points]
    totals = accumulate([emitter.identity(reduction, width) for width in widths])
    # The total stands in the epilogue as a load from nowhere, so that the term is not rebuilt for each point.
    nowhere = Buffer(result.value, reduction.dtype)
    epilogue = body.rewritten(scalar.Rewriter(rule={reduction: nowhere[body.indices[-1]]}.get))
    for point, total in zip(points, totals, strict=True):
        at = scalar.Rewriter(point)
        stand_in = at(nowhere[body.indices[-1]])
        finished = epilogue.rewritten(at)
        with emitter.scopes.nested():
            emitter.bind(stand_in, total)
            emitter.store(result, finished.position[0], finished.value, finished.condition)
