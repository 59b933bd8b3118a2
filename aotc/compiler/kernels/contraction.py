"""Matrix products and convolutions: rows of the left factor, broadcast against vectors of the right one."""

from collections.abc import Sequence

from aotc.compiler import flat, structure
from aotc.compiler.kernels.dot_products import DOT_PRODUCTS, DOUBLED
from aotc.compiler.kernels.dotted import Dotted, PairedRows, ScalarTotals
from aotc.compiler.kernels.doubled import Doubled
from aotc.compiler.kernels.function import KernelFunction, matched
from aotc.compiler.kernels.memory import Buffer
from aotc.compiler.kernels.scopes import Values
from aotc.compiler.kernels.tile import Point
from aotc.compiler.kernels.tile_sums import TileSums
from aotc.compiler.schedule.schedules import Tiled
from aotc.compiler.structure import Contraction
from aotc.ir import scalar
from aotc.ir.algebra import indexing
from aotc.ir.algebra.symbolic import Dim, Index, Shape
from aotc.ir.body import Body
from aotc.ir.scalar import Expr


def generate(kernel: KernelFunction, body: Body, result: Buffer, schedule: Tiled) -> None:
    rows = matched(structure.as_contraction(body), schedule).rows
    if len(rows) > 1:
        body, _ = flat.merge(body, rows)
    generate_tiles(kernel, body, result, matched(structure.as_contraction(body), schedule), schedule)


def generate_tiles(kernel: KernelFunction, body: Body, result: Buffer, product: Contraction, schedule: Tiled) -> None:
    """For a contraction whose rows are one index at most."""
    dot, kind = DOT_PRODUCTS.get(schedule.tile.dot_product), _Unpacking if schedule.unpacks else TileSums
    if schedule.tile.dot_product == DOUBLED:
        kind = Doubled
    elif dot:
        kind = ScalarTotals if dot.has_scalar_totals else PairedRows if dot.pairs_rows else Dotted
    kind(kernel, body, result, product, schedule).generate()


class _Unpacking(TileSums):
    """The rows that are left over convert as they read, so a run with a single row never writes a panel.

    That is unless each weight is made of many, which would cost more than the row's own products.
    """

    def __init__(
        self, kernel: KernelFunction, body: Body, result: Buffer, contraction: Contraction, schedule: Tiled
    ) -> None:
        super().__init__(kernel, body, result, contraction, schedule)
        width = schedule.tile.columns
        step = indexing.linearize(self._steps, [index.extent for index in self._steps])
        self._unpacked = kernel.scratch(self._right.dtype, schedule.unpacks * width)
        self._is_dear = structure.is_blend(self._right)
        self._place = step * width + contraction.column % width

    def _share(self, panels: Shape, tile_cycles: float) -> None:
        self._share_whole_panels(panels, tile_cycles)

    def _rows(self, fixed: Point, vectors: Sequence[Dim], tiles: tuple[Dim, Dim], first_tile: Dim) -> None:
        def unpack(step: dict[Index, Dim], _: Values) -> None:
            for vector in vectors:
                at = scalar.Rewriter({**fixed, **step, self._contraction.column: vector})
                self._emitter.store(self._unpacked, at.dim(self._place), at(self._right))

        def unpack_panel() -> None:
            for shared in structure.invariants(self._right, (*self._steps, self._contraction.column)):
                self._emitter.value(scalar.substitute(shared, fixed))
            self._emitter.nest(self._steps, unpack)

        with self._emitter.scopes.nested():
            self._emitter.when(
                scalar.within(first_tile, self._row.extent // self._tile.rows) | self._is_dear, unpack_panel
            )
        super()._rows(fixed, vectors, tiles, first_tile)

    def _right_factor(self, *, is_whole: bool) -> Expr:
        return self._unpacked[self._place] if is_whole or self._is_dear else self._right
