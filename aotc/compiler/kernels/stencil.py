"""A body that is unrolled over a small tile of points, so that they share their loads and their common sums.

A tile that lies wholly inside its tensors runs a copy of the code that tests nothing.
"""

import itertools
from collections.abc import Sequence

from aotc.compiler import structure
from aotc.compiler.kernels import general
from aotc.compiler.kernels.emitter import Emitter
from aotc.compiler.kernels.function import KernelFunction, matched
from aotc.compiler.kernels.integers import lane_of
from aotc.compiler.kernels.memory import Buffer
from aotc.compiler.schedule.schedules import Stencil
from aotc.ir import scalar
from aotc.ir.algebra import indexing, symbolic
from aotc.ir.algebra.symbolic import Dim, Shape
from aotc.ir.body import Body, point
from aotc.ir.scalar import Expr
from aotc.support.dtypes import BOOL


def generate(kernel: KernelFunction, body: Body, result: Buffer, schedule: Stencil) -> None:
    emitter, width = kernel.emitter, kernel.target.lanes(body.value.dtype) * schedule.vectors
    *leading, last = body.indices
    factors = matched(schedule.unroll if len(schedule.unroll) == len(body.indices) else None, schedule)[:-1]
    members = symbolic.fresh_indices(factors)
    counts = [symbolic.ceildiv(index.extent, factor) for index, factor in zip(leading, factors, strict=True)]

    def run(tile: Shape, vector: Dim) -> None:
        places = [at * factor + member for at, factor, member in zip(tile, factors, point(members), strict=True)]
        moved = body.rewritten(scalar.Rewriter(dict(zip(body.indices, (*places, vector), strict=True))), members)
        is_inside = scalar.inside(places, [index.extent for index in leading])
        _emit_tile(emitter, Body(members, moved.value, moved.position, is_inside), moved.condition, result)

    def run_span(tile: Shape, span: tuple[Dim, Dim]) -> None:
        general.for_vectors(emitter, last.extent, width, lambda vector: run(tile, vector), span)

    cycles = scalar.cost(body.value) / 2 + structure.points(members)
    kernel.share((*counts, symbolic.ceildiv(last.extent, width)), cycles, run_span)


def _emit_tile(emitter: Emitter, tile: Body, condition: Expr, result: Buffer) -> None:
    """`tile.condition` says which points exist, and `condition` which of those are stored."""
    corners = itertools.product(*(range(structure.estimate(member.extent)) for member in tile.indices))
    rewriters = [scalar.Rewriter(dict(zip(tile.indices, corner, strict=True))) for corner in corners]
    points = [(tile.rewritten(at), at(condition)) for at in rewriters]
    conditions = [each.condition for each, _ in points]
    conditions += [node.args[0] for node in scalar.find("branch", *(each.value for each, _ in points))]
    guards = [guard for each in conditions for guard in scalar.conjuncts(each) if _is_even(guard)]

    def emit(at: scalar.Rewriter) -> None:
        for shared in structure.invariants(tile.value, tile.indices):
            emitter.value(at(shared))
        for each, is_stored in points:
            emitter.when(
                at(each.condition),
                lambda p=each, c=is_stored: emitter.store(result, at.dim(p.position[0]), at(p.value), at(c)),  # type: ignore[misc]
            )

    assumed = scalar.Rewriter(rule=dict.fromkeys(guards, scalar.constant(True, BOOL)).get)
    emitter.choose(_all_hold(guards), lambda: emit(assumed), lambda: emit(scalar.Rewriter()))


def _is_even(guard: Expr) -> bool:
    """Whether a guard is a bounds test that holds in all lanes if it holds in the first and the last."""
    if guard.op != "within" or any(map(symbolic.is_opaque, guard.dims)):
        return False
    lane = lane_of(guard.free)
    return lane is None or (
        lane not in symbolic.free(guard.dims[1]) and indexing.stride_of(guard.dims[0], lane) is not None
    )


def _all_hold(guards: Sequence[Expr]) -> Expr:
    """Of the tests that differ only by a constant, the lowest and the highest decide."""
    offsets: dict[tuple[Dim, Dim], list[int]] = {}
    for guard in guards:
        (position, extent), lane = guard.dims, lane_of(guard.free)
        for end in (0,) if lane is None else (0, lane.extent - 1):
            place = symbolic.substitute(position, {lane: end})
            offset = symbolic.terms(place).get((), 0)
            offsets.setdefault((place - offset, extent), []).append(offset)
    tests = (
        scalar.within(base + pick(each), extent) for (base, extent), each in offsets.items() for pick in (min, max)
    )
    return scalar.conjunction(list(dict.fromkeys(tests)))
