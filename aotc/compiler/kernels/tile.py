"""A register tile: several points of a body whose reductions run side by side, and then their epilogues."""

from collections.abc import Callable, Mapping, Sequence

from aotc.compiler.kernels.emitter import Emitter
from aotc.compiler.kernels.integers import lane_count
from aotc.compiler.kernels.memory import Buffer
from aotc.compiler.kernels.scopes import Values
from aotc.ir import scalar, symbolic
from aotc.ir.body import Body
from aotc.ir.mlir import ir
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
    # A column's points follow one another, so that they share what the epilogue loads for it while it is in registers.
    columns: dict[Dim, list[tuple[Point, ir.Value]]] = {}
    for point, total in zip(points, totals, strict=True):
        columns.setdefault(point[body.indices[-1]], []).append((point, total))
    hole = Expr("total", reduction.dtype, dims=body.indices)
    epilogue = body.rewritten(scalar.Rewriter(rule={reduction: hole}.get))
    for column in columns.values():
        with emitter.scopes.nested():
            for point, total in column:
                at = scalar.Rewriter(point)
                emitter.bind(at(hole), total)
                finished = epilogue.rewritten(at)
                emitter.store(result, finished.position[0], finished.value, finished.condition)
