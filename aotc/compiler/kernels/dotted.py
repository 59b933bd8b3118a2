"""The sums of a tile on dot products: by lanes, into scalars, or by pairs of rows."""

from collections.abc import Callable, Sequence

from aotc.compiler import structure
from aotc.compiler.kernels import instructions
from aotc.compiler.kernels.dot_products import DotProduct
from aotc.compiler.kernels.integers import each_lane, lane_of
from aotc.compiler.kernels.long_sums import Step, in_blocks
from aotc.compiler.kernels.memory import Access, Buffer
from aotc.compiler.kernels.panels import Turn
from aotc.compiler.kernels.scopes import Values
from aotc.compiler.kernels.tile import Point
from aotc.compiler.kernels.tile_sums import TileSums
from aotc.ir.algebra import symbolic
from aotc.ir.algebra.symbolic import Dim, Index
from aotc.ir.mlir import ir
from aotc.ir.scalar import Expr


class Dotted(TileSums):
    """The innermost index of the sum is one group of a dot product."""

    _dot: DotProduct

    def _totals(self, points: Sequence[Point], initial: Values, turn: Turn) -> Values:
        """Panels are padded, so a short vector of totals is as wide as the instruction while it is summed."""
        widths = [instructions.width_of(each) or 1 for each in initial]
        whole = [instructions.with_lanes(x, self._dot.lanes_for(n)) for x, n in zip(initial, widths, strict=True)]
        return list(map(instructions.with_lanes, self._whole_totals(points, whole, turn), widths))

    def _whole_totals(self, points: Sequence[Point], initial: Values, turn: Turn) -> Values:
        return super()._totals(points, initial, turn)

    def _loops(self, indices: Sequence[Index], step: Step, initial: Values, *, is_inner: bool) -> Values:
        """Totals in a form of their own are finished after some of a long run's steps, or after some short runs."""
        dot, emitter, run_steps = self._dot, self._emitter, structure.points(self._run) // self._dot.group
        if (finish := dot.finish) is None:
            return super()._loops(indices, step, initial, is_inner=is_inner)
        if is_inner == (0 < run_steps <= dot.most_steps):
            return emitter.nest(indices, step, initial)

        def add(totals: Values, run: Callable[[Values], Values]) -> Values:
            sums = map(finish, run([instructions.like(0, each) for each in totals]))
            return [
                instructions.apply("add", dot.total_type, x, emitter.target) for x in zip(totals, sums, strict=True)
            ]

        return in_blocks(emitter, indices, step, initial, 1 if is_inner else run_steps, dot.most_steps, add)

    def _add(self, sums: Values, factors: Sequence[tuple[Expr, Expr]], rows: int) -> Values:
        return [
            self._dot.step(total, self._group(left), self._weights(right, total), self._contraction.left.args[0].dtype)
            for total, (left, right) in zip(sums, factors, strict=True)
        ]

    def _group(self, left: Expr, length: int = 0) -> ir.Value:
        # A row that lies wholly in padding has become a constant.
        (narrow,) = left.args or (left.cast(self._contraction.left.args[0].dtype),)
        return self._emitter.vector(narrow, length or self._dot.group)

    def _weights(self, right: Expr, total: ir.Value) -> ir.Value:
        (weights,) = right.args
        start = symbolic.substitute(weights.dims[0], {lane_of(weights.free): 0})
        return self._held(weights.detail, start, (instructions.width_of(total) or 1) * self._dot.group)

    def _held(self, weights: Buffer, start: Dim, count: int) -> ir.Value:
        """Loaded once for all the rows of the tile."""
        known = self._emitter.scopes.known
        if ("weights", start) not in known:
            known["weights", start] = Access(weights, self._emitter.word(start), count).load()
        return known["weights", start]


class ScalarTotals(Dotted):
    """Each lane has a scalar total until the sum is complete."""

    def _totals(self, points: Sequence[Point], initial: Values, turn: Turn) -> Values:
        column, zero = self._contraction.column, self._emitter.identity(self._contraction.reduction, None)
        singles = [{**point, column: place} for point in points for place in each_lane(point[column])]
        totals = iter(self._whole_totals(singles, [zero] * len(singles), turn))
        sums = (instructions.from_lanes([next(totals) for _ in range(instructions.width_of(v) or 1)]) for v in initial)
        return [instructions.binary("addi", *pair) for pair in zip(sums, initial, strict=True)]


class PairedRows(Dotted):
    """While they are summed, two rows of four totals are held as two 2 x 2 matrices. An odd row is its own pair."""

    def _whole_totals(self, points: Sequence[Point], initial: Values, turn: Turn) -> Values:
        rows = len({point[self._row] for point in points})
        vectors = len(points) // rows
        last = slice(len(points) - rows % 2 * vectors, None)
        totals = super()._whole_totals([*points, *points[last]], _zipped([*initial, *initial[last]], vectors), turn)
        return _zipped(totals, vectors)[: len(points)]

    def _add(self, sums: Values, factors: Sequence[tuple[Expr, Expr]], rows: int) -> Values:
        dot, vectors, totals = self._dot, len(sums) // (rows + rows % 2), list(sums)
        length = 2 * dot.group
        for upper, lower in _pairs(len(sums), vectors):
            left = instructions.concatenated(self._group(factors[upper][0]), self._group(factors[lower][0]))
            right = self._weights(factors[upper][1], sums[upper])
            for place, first in ((upper, 0), (lower, length)):
                half = instructions.shuffle(right, right, range(first, first + length))
                totals[place] = dot.step(sums[place], left, half, dot.right_type)
        return totals


def _pairs(count: int, vectors: int) -> list[tuple[int, int]]:
    """The places in a tile of each vector of an even row, and of the one below it."""
    return [(place, place + vectors) for place in range(count) if place // vectors % 2 == 0]


def _zipped(totals: Values, vectors: int) -> list[ir.Value]:
    """Swaps the upper half of each even row's vector with the lower half of the next row's. It is its own inverse."""
    zipped = list(totals)
    for upper, lower in _pairs(len(totals), vectors):
        for place, lanes in ((upper, (0, 1, 4, 5)), (lower, (2, 3, 6, 7))):
            zipped[place] = instructions.shuffle(totals[upper], totals[lower], lanes)
    return zipped
