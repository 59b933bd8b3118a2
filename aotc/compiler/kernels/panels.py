"""The loops around a product's register tiles.

A panel is one tile's width of the right factor. Each work item runs one panel down some tiles of one block of rows,
and the blocks are sized so that their left factor stays in the cache from one panel to the next.
"""

import abc
from collections.abc import Sequence
from typing import NamedTuple

from aotc.compiler.kernels.dot_products import DOT_PRODUCTS
from aotc.compiler.kernels.function import KernelFunction
from aotc.compiler.kernels.memory import Buffer
from aotc.compiler.kernels.pauses import Pauses
from aotc.compiler.kernels.scopes import Values
from aotc.compiler.kernels.tile import Point, emit_tile, vectors_from
from aotc.compiler.schedule.schedules import Tile
from aotc.compiler.structure import Contraction, estimate
from aotc.ir import scalar
from aotc.ir.algebra import symbolic
from aotc.ir.algebra.symbolic import Dim, Shape
from aotc.ir.body import Body


class Turn(NamedTuple):
    """`number` counts the tiles of this block that have run down the panel before."""

    number: Dim
    pauses: Pauses | None = None


class Panels(abc.ABC):
    """For a contraction whose rows are one index at most."""

    def __init__(
        self, kernel: KernelFunction, body: Body, result: Buffer, contraction: Contraction, tile: Tile, block: int
    ) -> None:
        self._kernel, self._emitter, self._body, self._result = kernel, kernel.emitter, body, result
        self._contraction, self._tile, self._dot = contraction, tile, DOT_PRODUCTS.get(tile.dot_product)
        self._row = contraction.rows[0] if contraction.rows else symbolic.fresh_index(1)
        self._width = kernel.target.lanes(contraction.reduction.dtype)
        self._block_tiles = self._tiles_in_a_block(block)

    @abc.abstractmethod
    def _step_count(self) -> int:
        """The multiplications that one vector of results takes."""

    @abc.abstractmethod
    def _totals(self, points: Sequence[Point], initial: Values, turn: Turn) -> Values:
        """One tile's sums."""

    def _row_at(self, row: Dim) -> Dim:
        return row

    def _pauses(self, fixed: Point, first_row: Dim, vectors: Sequence[Dim]) -> Pauses | None:
        """What the sum of a whole tile does besides."""
        return None

    def generate(self) -> None:
        contraction, tile = self._contraction, self._tile
        blocks = symbolic.ceildiv(symbolic.ceildiv(self._row.extent, tile.rows), self._block_tiles)
        panels = symbolic.ceildiv(contraction.column.extent, tile.columns)
        cycles = self._step_count() * tile.rows * max(1, tile.columns // self._width) / 2
        self._share((*(index.extent for index in contraction.batch), blocks, panels), cycles)

    def _share(self, panels: Shape, tile_cycles: float) -> None:
        self._kernel.share((*panels, self._block_tiles), tile_cycles, self._panel)

    def _share_whole_panels(self, panels: Shape, tile_cycles: float) -> None:
        """For a generator that prepares a panel, once for all the tiles of a block."""
        cycles = tile_cycles * estimate(self._block_tiles)
        self._kernel.share_points(panels, cycles, lambda position: self._panel(position, (0, self._block_tiles)))

    def _tiles_in_a_block(self, most: int) -> Dim:
        """Blocks of equal length, where the rows are known."""
        tiles = symbolic.maximum(symbolic.ceildiv(self._row.extent, self._tile.rows), 1)
        return -(-tiles // -(-tiles // most)) if isinstance(tiles, int) else symbolic.minimum(tiles, most)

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

        def last_tile() -> None:
            turn = Turn(whole - first_tile)
            if isinstance(rest, int):
                self._one_tile(self._points(fixed, whole * height, rest, vectors), turn)
            else:
                rows = (whole * height, extent)
                emitter.each(extent, lambda row: self._one_tile(self._points(fixed, row, 1, vectors), turn), rows)

        self._whole_tiles(fixed, vectors, (tiles[0], symbolic.minimum(tiles[1], whole)), first_tile)
        emitter.when(scalar.within(whole - tiles[0], tiles[1] - tiles[0]) & scalar.within(0, rest), last_tile)

    def _whole_tiles(self, fixed: Point, vectors: Sequence[Dim], tiles: tuple[Dim, Dim], first_tile: Dim) -> None:
        height = self._tile.rows

        def run(number: Dim) -> None:
            turn = Turn(number - first_tile, self._pauses(fixed, number * height, vectors))
            self._one_tile(self._points(fixed, number * height, height, vectors), turn)

        self._emitter.each(self._row.extent // height, run, tiles)

    def _points(self, fixed: Point, first_row: Dim, rows: int, vectors: Sequence[Dim]) -> list[Point]:
        named = [self._row_at(first_row + row) for row in range(rows)]
        return [{**fixed, self._row: row, self._contraction.column: vector} for row in named for vector in vectors]

    def _one_tile(self, points: Sequence[Point], turn: Turn) -> None:
        reduction, sums = self._contraction.reduction, lambda initial: self._totals(points, initial, turn)
        emit_tile(self._emitter, self._body, self._result, reduction, points, sums)
