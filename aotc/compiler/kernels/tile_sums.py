"""The loops of the sums in one register tile of a product, with its padding and its prefetching."""

import functools
import operator
from collections.abc import Sequence

from aotc.compiler import structure
from aotc.compiler.kernels import general, instructions
from aotc.compiler.kernels.assembly import unrelated
from aotc.compiler.kernels.function import KernelFunction
from aotc.compiler.kernels.integers import first_lane, new_lane
from aotc.compiler.kernels.long_sums import LONGEST_PRODUCT, Step, reduction_loops
from aotc.compiler.kernels.memory import LINE_BYTES, Buffer
from aotc.compiler.kernels.panels import Panels, Turn
from aotc.compiler.kernels.pauses import Pauses, Waiting
from aotc.compiler.kernels.scopes import Values
from aotc.compiler.kernels.tile import Point, emit_epilogue, starting_totals
from aotc.compiler.schedule.schedules import Tiled
from aotc.compiler.structure import Contraction, Operand, estimate
from aotc.ir import scalar
from aotc.ir.algebra import indexing, symbolic
from aotc.ir.algebra.symbolic import Dim, Index
from aotc.ir.body import Body
from aotc.ir.scalar import Expr


class TileSums(Panels):
    def __init__(
        self, kernel: KernelFunction, body: Body, result: Buffer, contraction: Contraction, schedule: Tiled
    ) -> None:
        super().__init__(kernel, body, result, contraction, schedule.tile, schedule.block)
        self._prefetches, self._ahead = schedule.prefetch, schedule.ahead
        indices = contraction.reduction.indices
        self._steps = indices[:-1] if self._dot else indices
        self._right = scalar.substitute(contraction.right, dict.fromkeys(indices[len(self._steps) :], 0))
        self._run = structure.padded_run(contraction)
        self._skips_padding = schedule.skips_padding
        self._padding = self._fill_padding() if self._run else None
        self._residuals = structure.residuals(body, contraction) if schedule.fetches_residuals else []
        self._deferred_rows, tile = schedule.deferred_rows, schedule.tile
        totals = tile.rows * -(-tile.columns // self._width) * self._width if schedule.deferred_rows else 0
        self._waiting = kernel.scratch(contraction.reduction.dtype, totals)

    def _step_count(self) -> int:
        return structure.points(self._steps)

    def _row_at(self, row: Dim) -> Dim:
        return self._emitter.name(row, self._row.extent) if self._run else row

    def _right_factor(self, *, is_whole: bool) -> Expr:
        """For a tile of full height, or a shorter one."""
        return self._right

    def _fill_padding(self) -> Buffer:
        """A run of the padding's value, for rows to read where their window leaves the input."""
        operand, length = structure.as_operand(self._contraction.left), structure.points(self._run)
        assert operand is not None
        padding, width = self._kernel.scratch(operand.fill.dtype, length), self._width
        general.for_vectors(self._emitter, length, width, lambda at: self._emitter.store(padding, at, operand.fill))
        return padding

    def _whole_tiles(self, fixed: Point, vectors: Sequence[Dim], tiles: tuple[Dim, Dim], first_tile: Dim) -> None:
        if self._deferred_rows:
            self._deferring_tiles(fixed, vectors, tiles, first_tile)
        else:
            super()._whole_tiles(fixed, vectors, tiles, first_tile)

    def _pauses(self, fixed: Point, first_row: Dim, vectors: Sequence[Dim]) -> Pauses | None:
        """A burst of requests for a whole tile's residuals would mostly be dropped."""

        def fetch(row: Dim) -> None:
            corner = {**fixed, self._row: first_row + row, self._contraction.column: first_lane(vectors[0])}
            for load in self._residuals:
                start = symbolic.substitute(load.dims[0], corner)
                for line in range(0, len(vectors) * self._width, LINE_BYTES // load.dtype.itemsize):
                    self._emitter.access(load.detail, start + line, None).prefetch()

        return Pauses(self._tile.rows, fetch) if self._residuals else None

    def _deferring_tiles(self, fixed: Point, vectors: Sequence[Dim], tiles: tuple[Dim, Dim], first_tile: Dim) -> None:
        emitter, height, rows = self._emitter, self._tile.rows, self._deferred_rows
        waiting, reduction = Waiting(emitter, self._waiting, vectors), self._contraction.reduction
        count = self._row.extent // height

        def finish_before(number: Dim, part: Dim) -> None:
            def finish() -> None:
                points = self._points(fixed, emitter.name(number - 1, count) * height + part * rows, rows, vectors)
                results = list(zip(points, waiting.load(part * rows, rows), strict=True))
                emit_epilogue(emitter, self._body, self._result, reduction, results)

            emitter.when(scalar.within(0, symbolic.less(tiles[0], number)), finish)

        def run(number: Dim) -> None:
            points = self._points(fixed, number * height, height, vectors)
            turn = Turn(number - first_tile, Pauses(height // rows, functools.partial(finish_before, number)))
            waiting.store(self._totals(points, starting_totals(emitter, self._body, reduction, points), turn))

        emitter.each(count, run, tiles)
        emitter.each(height // rows, functools.partial(finish_before, tiles[1]))

    def _totals(self, points: Sequence[Point], initial: Values, turn: Turn) -> Values:
        emitter, contraction = self._emitter, self._contraction
        taps = contraction.reduction.indices[: -len(self._run)] if self._run else ()
        rows = dict.fromkeys(point[self._row] for point in points)
        is_whole = len(rows) == self._tile.rows
        factor = self._right_factor(is_whole=is_whole)
        ahead = self._ahead if not is_whole or self._block_tiles == 1 else 0

        def run(tap: dict[Index, Dim], totals: Values) -> Values:
            lefts = {row: self._left({**points[0], **tap, self._row: row}) for row in rows}
            pairs = [(lefts[point[self._row]], scalar.substitute(factor, {**point, **tap})) for point in points]

            def step(at: dict[Index, Dim], sums: Values) -> Values:
                self._prefetch({**points[0], **tap, **at}, turn.number, ahead)
                return self._step({**tap, **at}, sums, pairs, len(rows))

            def steps() -> Values:
                if turn.pauses:
                    return turn.pauses.sum(emitter, self._steps, step, totals, emitter.target.most_unrolled_steps)
                return self._loops(self._steps[len(taps) :], step, totals, is_inner=True)

            return emitter.when(
                self._meets_input([{**points[0], **tap, self._row: row} for row in rows]), steps, totals
            )

        return self._loops(taps, run, initial, is_inner=False)

    def _loops(self, indices: Sequence[Index], step: Step, initial: Values, *, is_inner: bool) -> Values:
        """Over the steps of one run, or else over the taps, each of which has a run."""
        loops = functools.partial(reduction_loops, self._emitter, self._contraction.reduction, longest=LONGEST_PRODUCT)
        if is_inner:
            return loops(indices, step, initial, unroll=self._kernel.target.most_unrolled_steps)
        return loops(indices, step, initial, terms=structure.points(self._run))

    def _step(self, at: Point, sums: Values, factors: Sequence[tuple[Expr, Expr]], rows: int) -> Values:
        moved = scalar.Rewriter({**at, **self._group_lanes()})
        return self._add(sums, [(moved(left), scalar.substitute(right, at)) for left, right in factors], rows)

    def _add(self, sums: Values, factors: Sequence[tuple[Expr, Expr]], rows: int) -> Values:
        """One step for the whole tile, row by row."""
        return [
            self._emitter.accumulate("add", x, left * right) for x, (left, right) in zip(sums, factors, strict=True)
        ]

    def _meets_input(self, rows: Sequence[Point]) -> Expr:
        """False where a tap adds nothing, since every row of the tile is in padding of zeros."""
        operand = structure.as_operand(self._contraction.left)
        if operand is None or not self._skips_padding:
            return scalar.conjunction([])
        return functools.reduce(operator.or_, (scalar.substitute(scalar.conjunction(operand.guards), x) for x in rows))

    def _group_lanes(self) -> Point:
        return {self._contraction.reduction.indices[-1]: new_lane(self._dot.group)} if self._dot else {}

    def _left(self, point: Point) -> Expr:
        """The left factor of one row at one tap. Padding is chosen here, so that the innermost loop has no test."""
        left, emitter = self._contraction.left, self._emitter
        operand = structure.as_operand(left)
        if operand is not None and self._has_free_pitch(operand):
            corner = symbolic.substitute(
                operand.load.dims[0], {**point, **dict.fromkeys(self._contraction.reduction.indices, 0)}
            )
            start = symbolic.fresh_index(symbolic.MAX_SIZE**2)
            emitter.bind(start, unrelated(emitter.word(corner)))
            offset = start + symbolic.substitute(operand.load.dims[0], point) - corner
            return scalar.substitute(scalar.replace(left, {operand.load: operand.load.detail[offset]}), point)
        if operand is None or self._padding is None:
            return scalar.substitute(left, point)
        load, at = operand.load, scalar.Rewriter({**point, **dict.fromkeys(self._run, 0)})
        is_inside = emitter.value(at(scalar.conjunction(operand.guards)))
        source = Buffer(load.dtype, instructions.select(is_inside, load.detail.value, self._padding.value))
        start = symbolic.fresh_index(symbolic.MAX_SIZE**2)
        emitter.bind(start, instructions.select(is_inside, emitter.word(at.dim(load.dims[0])), emitter.word(0)))
        offset = start + indexing.linearize(self._run, [index.extent for index in self._run])
        return scalar.replace(left, {operand.padded: source[offset]})

    def _has_free_pitch(self, left: Operand) -> bool:
        """Whether only the run knows how far apart the rows are. LLVM would work out their addresses at each step."""
        target, is_plain = self._kernel.target, not left.guards and not symbolic.is_opaque(left.load.dims[0])
        has_registers = not target.is_bare_metal and not target.is_web
        return has_registers and is_plain and isinstance(left.stride(self._row), symbolic.Sym)

    def _prefetch(self, point: Point, turn: Dim, ahead: int) -> None:
        """While the tiles of a block run down one panel, they take turns to fetch the next from memory.

        A tile that may be the only one fetches its own panel `ahead` instead.
        """
        contraction, operand = self._contraction, structure.as_operand(self._right)
        if operand is None or not self._steps:
            return
        (offset,), buffer, vector = operand.load.dims, operand.load.detail, point[contraction.column]
        corner = {**point, contraction.column: first_lane(vector)}
        step_length = self._tile.columns * (self._dot.group if self._dot else 1)
        self._emitter.prefetch(buffer, symbolic.substitute(offset, corner), step_length, ahead)
        extents = [index.extent for index in self._steps]
        steps, tiles = symbolic.product(extents), estimate(self._block_tiles)
        takes_turns = self._prefetches and tiles > 1 and not ahead
        if takes_turns and isinstance(steps, int) and operand.stride(self._steps[-1]) == step_length:
            panel = symbolic.substitute(offset, corner | dict.fromkeys(self._steps, 0))
            step = indexing.linearize([point[index] for index in self._steps], extents)
            share = -(-step_length // tiles)
            start = panel + (turn * steps + step) * share
            self._emitter.prefetch(buffer, start, share, steps * step_length * buffer.dtype.itemsize)
