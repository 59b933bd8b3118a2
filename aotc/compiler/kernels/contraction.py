"""Matrix products and convolutions: rows of the left factor, broadcast against vectors of the right one.

A panel is one tile's width of the right factor. Each work item runs one panel down some tiles of one block of rows,
and the blocks are sized so that their left factor stays in the cache from one panel to the next.
"""

from collections.abc import Sequence

from aotc.compiler import structure
from aotc.compiler.kernels import flat, general, instructions
from aotc.compiler.kernels.function import KernelFunction
from aotc.compiler.kernels.integers import lane_of
from aotc.compiler.kernels.memory import Buffer
from aotc.compiler.kernels.scopes import Values
from aotc.compiler.kernels.tile import Point, emit_tile, vectors_from
from aotc.compiler.structure import Contraction, estimate
from aotc.compiler.tiles import Tile
from aotc.ir import scalar, symbolic
from aotc.ir.body import Body
from aotc.ir.scalar import Expr
from aotc.ir.symbolic import Dim, Index, Shape

_LINE_BYTES = 64
_MOST_UNROLLED = 4


def generate(kernel: KernelFunction, body: Body, result: Buffer, tile: Tile) -> None:
    contraction = structure.as_contraction(body)
    assert contraction is not None
    if len(contraction.rows) > 1:
        body, _ = flat.merge(body, contraction.rows)
    _Generator(kernel, body, result, tile).generate()


class _Generator:
    def __init__(self, kernel: KernelFunction, body: Body, result: Buffer, tile: Tile) -> None:
        contraction = structure.as_contraction(body)
        assert contraction is not None
        self._kernel, self._emitter, self._body, self._result, self._tile = kernel, kernel.emitter, body, result, tile
        self._contraction: Contraction = contraction
        self._row = contraction.rows[0] if contraction.rows else symbolic.fresh_index(1)
        self._width = kernel.target.lanes(contraction.reduction.dtype)
        self._padded = structure.redirectable_operand(contraction)
        self._padding = self._fill_padding() if self._padded else None
        self._block_tiles = self._tiles_in_a_block()

    def generate(self) -> None:
        contraction, tile = self._contraction, self._tile
        blocks = symbolic.ceildiv(symbolic.ceildiv(self._row.extent, tile.rows), self._block_tiles)
        panels = symbolic.ceildiv(contraction.column.extent, tile.columns)
        cycles = estimate(contraction.depth) * tile.rows * max(1, tile.columns // self._width) / 2
        shape = (*(index.extent for index in contraction.batch), blocks, panels, self._block_tiles)
        self._kernel.share(shape, cycles, self._panel)

    def _tiles_in_a_block(self) -> int:
        contraction, target = self._contraction, self._kernel.target
        depth = estimate(contraction.depth)
        right_bytes = depth * estimate(contraction.column.extent) * self._item_bytes(contraction.right)
        # Windows overlap, so a row of a convolution brings in little more than one tap's worth of new data.
        row_bytes = estimate(contraction.reduction.indices[-1].extent) * self._item_bytes(contraction.left)
        budget = target.l1_bytes // 2 if right_bytes <= target.l2_bytes // 4 else target.l2_bytes // 2
        most = max(1, budget // (row_bytes * self._tile.rows))
        tiles = symbolic.ceildiv(self._row.extent, self._tile.rows)
        return -(-tiles // -(-tiles // most)) if isinstance(tiles, int) else most

    @staticmethod
    def _item_bytes(factor: Expr) -> int:
        return max((load.dtype.itemsize for load in scalar.find("load", factor)), default=1)

    def _fill_padding(self) -> Buffer:
        """A run of the padding's value, for rows to read where their window leaves the input."""
        assert self._padded is not None
        fill, length = self._padded.fill, estimate(self._contraction.reduction.indices[-1].extent)
        padding = self._kernel.scratch(fill.dtype, length)
        general.for_vectors(self._emitter, length, self._width, lambda at: self._emitter.store(padding, at, fill))
        return padding

    def _panel(self, position: Shape, span: tuple[Dim, Dim]) -> None:
        emitter, tile, columns = self._emitter, self._tile, self._contraction.column.extent
        *batch, block, panel = position
        fixed = dict(zip(self._contraction.batch, batch, strict=True))
        whole, rest = columns // tile.columns, columns % tile.columns
        first_tile = block * self._block_tiles
        tiles = (first_tile + span[0], first_tile + span[1])

        def run(start: Dim, count: Dim) -> None:
            self._rows(fixed, vectors_from(emitter, start, count, self._width), tiles, first_tile)

        def last_panel() -> None:
            if isinstance(rest, int):
                run(whole * tile.columns, rest)
            else:
                vectors = symbolic.ceildiv(rest, self._width)
                start = whole * tile.columns
                emitter.each(
                    tile.columns // self._width,
                    lambda at: run(start + at * self._width, rest - at * self._width),
                    span=(0, vectors),
                )

        is_whole = scalar.within(panel, whole)
        emitter.when(is_whole, lambda: run(panel * tile.columns, tile.columns))
        emitter.when(~is_whole & scalar.within(0, rest), last_panel)

    def _rows(self, fixed: Point, vectors: Sequence[Dim], tiles: tuple[Dim, Dim], first_tile: Dim) -> None:
        emitter, height, extent = self._emitter, self._tile.rows, self._row.extent
        whole, rest = extent // height, extent % height

        def run(number: Dim, rows: Sequence[Dim]) -> None:
            named = [emitter.name(row, extent) if self._padded else row for row in rows]
            column = self._contraction.column
            points = [{**fixed, self._row: row, column: vector} for row in named for vector in vectors]
            reduction = self._contraction.reduction
            turn = number - first_tile
            emit_tile(emitter, self._body, self._result, reduction, points, lambda sums: self._sum(points, sums, turn))

        def last_tile() -> None:
            if isinstance(rest, int):
                run(whole, [whole * height + row for row in range(rest)])
            else:
                emitter.each(extent, lambda row: run(whole, [row]), span=(whole * height, extent))

        emitter.each(
            whole,
            lambda number: run(number, [number * height + row for row in range(height)]),
            span=(tiles[0], symbolic.minimum(tiles[1], whole)),
        )
        emitter.when(scalar.within(whole - tiles[0], tiles[1] - tiles[0]) & scalar.within(0, rest), last_tile)

    def _sum(self, points: Sequence[Point], initial: Values, turn: Dim) -> Values:
        """`turn` counts the tiles of this block that have run down the panel before."""
        emitter, contraction = self._emitter, self._contraction
        *outer, inner = contraction.reduction.indices

        def run(taps: dict[Index, Dim], totals: Values) -> Values:
            lefts = {row: self._left({**points[0], **taps, self._row: row}) for row in (p[self._row] for p in points)}
            rights = [scalar.substitute(contraction.right, {**point, **taps}) for point in points]

            def step(at: Dim, sums: Values) -> Values:
                moved = scalar.Rewriter({inner: at})
                self._prefetch({**points[0], **taps, inner: at}, turn)
                return [
                    emitter.accumulate("add", total, moved(lefts[point[self._row]]) * moved(right))
                    for point, right, total in zip(points, rights, sums, strict=True)
                ]

            if not isinstance(inner.extent, int) or inner.extent > _MOST_UNROLLED:
                return emitter.loop(inner.extent, step, totals)
            for at in range(inner.extent):
                totals = step(at, totals)
            return totals

        return emitter.nest(outer, run, initial)

    def _left(self, point: Point) -> Expr:
        """The left factor of one row at one tap. Padding is chosen here, so that the innermost loop has no test."""
        left, emitter = self._contraction.left, self._emitter
        if self._padded is None or self._padding is None:
            return scalar.substitute(left, point)
        inner, load = self._contraction.reduction.indices[-1], self._padded.load
        at = scalar.Rewriter({**point, inner: 0})
        is_inside = emitter.value(at(self._padded.padded.args[0]))
        source = Buffer(instructions.select(is_inside, load.detail.value, self._padding.value), load.dtype)
        start = symbolic.fresh_index(symbolic.MAX_SIZE**2)
        emitter.bind(start, instructions.select(is_inside, emitter.word(at.dim(load.dims[0])), emitter.word(0)))
        return scalar.replace(left, {self._padded.padded: source[start + inner]})

    def _prefetch(self, point: Point, turn: Dim) -> None:
        """While the tiles of a block run down one panel, they take turns to fetch the next from memory."""
        contraction, columns = self._contraction, self._tile.columns
        operand = structure.as_operand(contraction.right)
        depth, inner = contraction.depth, contraction.reduction.indices[-1]
        tiles = min(self._block_tiles, estimate(symbolic.ceildiv(self._row.extent, self._tile.rows)))
        if operand is None or operand.stride(inner) != columns or not isinstance(depth, int) or tiles < 2:
            return
        buffer, item_bytes = operand.load.detail, operand.load.dtype.itemsize
        if depth * estimate(contraction.column.extent) * item_bytes <= self._kernel.target.l2_bytes // 4:
            return
        vector = point[contraction.column]
        first = {**point, contraction.column: symbolic.substitute(vector, {lane_of(symbolic.free(vector)): 0})}
        here = symbolic.substitute(operand.load.dims[0], first)
        panel = symbolic.substitute(operand.load.dims[0], first | dict.fromkeys(contraction.reduction.indices, 0))
        share = -(-columns // tiles)
        ahead = panel + depth * columns + (turn * depth + (here - panel) // columns) * share
        for line in range(0, share, _LINE_BYTES // item_bytes):
            self._emitter.access(buffer, ahead + line, None).prefetch()
