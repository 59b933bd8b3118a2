"""The general route: any body, with its last index along the lanes."""

import functools
from collections.abc import Callable

from aotc.compiler import structure
from aotc.compiler.flat import merge_where_free, split_where_divided
from aotc.compiler.interior import find_interior
from aotc.compiler.kernels.emitter import Emitter
from aotc.compiler.kernels.function import KernelFunction, matched
from aotc.compiler.kernels.integers import first_lane
from aotc.compiler.kernels.memory import Buffer
from aotc.compiler.schedule.schedules import General, Ordered
from aotc.ir import scalar
from aotc.ir.algebra import symbolic
from aotc.ir.algebra.symbolic import Dim, Index, Shape
from aotc.ir.body import Body

_SHORT_ROW = 8
"""In vectors. Such rows are dealt out in runs, since finding each by division would cost more than computing it."""


def generate(kernel: KernelFunction, body: Body, result: Buffer, schedule: General) -> None:
    emitter, body = kernel.emitter, merge_where_free(body, guards_too=schedule.merges_guards)
    body = split_where_divided(body) if schedule.splits else body
    cycles = structure.work(body) / structure.points(body.indices)
    if not body.indices or schedule.across:
        cycles /= kernel.target.lanes(body.value.dtype)
        if schedule.rows > 1:
            _generate_rows_together(kernel, body, result, schedule, cycles)
        else:
            kernel.share_points(body.domain, cycles, lambda at: store(emitter, body, result, at))
        return
    *leading, last = body.domain
    width = kernel.target.lanes(body.value.dtype) * schedule.vectors

    inner = matched(find_interior(body), schedule) if schedule.peels else None
    sampled = matched(structure.sampled_rows(body), schedule) if schedule.prefetch else []

    def one_vector(position: Shape, at: Dim) -> None:
        for load, start, length in sampled:
            row = symbolic.substitute(start, dict(zip(body.indices, position, strict=False)))
            share = -(-length * width // structure.estimate(last))
            emitter.prefetch(load.detail, row + first_lane(at) // width * share, share, length * load.dtype.itemsize)
        store(emitter, body, result, (*position, at))

    def run(position: Shape, span: tuple[Dim, Dim] | None) -> None:
        # LLVM cannot hoist a load past the stores, which may alias it for all that it knows.
        in_row = scalar.Rewriter(dict(zip(body.indices, position, strict=False)))
        is_hoisted = width > 1 and body.condition.is_constant(True)
        for shared in structure.invariants(body.value, body.indices[-1:]) if is_hoisted else ():
            emitter.value(in_row(shared))
        if inner is None:
            for_vectors(emitter, last, width, lambda at: one_vector(position, at), span)
            return
        first, end = (0, last) if span is None else (each * width for each in span)

        def part(code: Body, start: Dim, stop: Dim) -> None:
            start, stop = symbolic.maximum(start, first), symbolic.minimum(stop, end)
            count = emitter.size(symbolic.maximum(stop - start, 0))
            for_vectors(emitter, count, width, lambda at: store(emitter, code, result, (*position, start + at)))

        part(body, 0, inner.start)
        part(inner.body, inner.start, inner.stop)
        part(body, inner.stop, last)

    vectors = symbolic.ceildiv(last, width)
    if leading and symbolic.proves(vectors, _SHORT_ROW):

        def whole_row(position: Shape) -> None:
            emitter.when(scalar.within(0, last), lambda: run(position, None))

        kernel.share_points(leading, cycles * structure.estimate(vectors), whole_row)
    else:
        kernel.share((*leading, vectors), cycles, run)


def _generate_rows_together(
    kernel: KernelFunction, body: Body, result: Buffer, schedule: General, cycles: float
) -> None:
    """The last tile reduces its last row again where it is short, and does not store that."""
    emitter, (reduction,) = kernel.emitter, matched(structure.outer_reductions(body.value), schedule)
    *leading, last = body.domain

    def tile(position: Shape) -> None:
        *outer, number = position
        rows = [number * schedule.rows + n for n in range(schedule.rows)]
        points = [(*outer, emitter.name(symbolic.minimum(row, last - 1), last)) for row in rows]
        reductions = [scalar.substitute(reduction, dict(zip(body.indices, each, strict=True))) for each in points]
        for each, total in zip(reductions, emitter.reduce_rows_across(reductions), strict=True):
            emitter.bind(each, total)
        for row, point in zip(rows, points, strict=True):
            emitter.when(scalar.within(row, last), functools.partial(store, emitter, body, result, point))

    kernel.share_points((*leading, symbolic.ceildiv(last, schedule.rows)), cycles * schedule.rows, tile)


def generate_ordered(kernel: KernelFunction, body: Body, result: Buffer, schedule: Ordered) -> None:
    emitter, width = kernel.emitter, kernel.target.lanes(body.value.dtype)

    def run(at: dict[Index, Dim], _: object) -> None:
        if schedule.in_vectors:
            for_vectors(
                emitter, body.domain[-1], width, lambda lanes: store(emitter, body, result, (*at.values(), lanes))
            )
        else:
            store(emitter, body, result, tuple(at.values()))

    def everything(_: Shape) -> None:
        emitter.nest(body.indices[:-1] if schedule.in_vectors else body.indices, run)

    kernel.share_points((), 1, everything)


def store(emitter: Emitter, body: Body, result: Buffer, position: Shape) -> None:
    """Compute and store one point of `body`, or one vector of points."""
    point = body.rewritten(scalar.Rewriter(dict(zip(body.indices, position, strict=True))))
    emitter.store(result, point.position[0], point.value, point.condition)


def for_vectors(
    emitter: Emitter, extent: Dim, width: int, run: Callable[[Dim], None], span: tuple[Dim, Dim] | None = None
) -> None:
    """Cover `range(extent)` with whole vectors and one shorter one. A `span` counts vectors."""
    whole, rest = extent // width, extent % width
    start, stop = span or (0, whole + 1)
    emitter.each(
        whole, lambda at: run(at * width + emitter.lanes(width, width)), (start, symbolic.minimum(stop, whole))
    )
    has_tail = scalar.within(whole, stop) & scalar.within(0, rest)
    emitter.when(has_tail, lambda: run(whole * width + emitter.lanes(width, rest)))
