"""Two steps of `pmaddubsw` whose 16-bit sums are added before they are widened, which saves a multiplication in four.

That is exact unless a lane's four weights of one sign sum to more than 128, as few of a trained layer's do. So a panel
is checked before its tiles run, and a step that fails widens its halves apart.
"""

import functools
from collections.abc import Sequence

from aotc.compiler.kernels.dot_products import DOT_PRODUCTS, byte_pairs
from aotc.compiler.kernels.dotted import Dotted
from aotc.compiler.kernels.function import KernelFunction
from aotc.compiler.kernels.instructions import binary, compare, concatenated, emit, integer_type, like
from aotc.compiler.kernels.integers import lane_count, lane_of, new_lane
from aotc.compiler.kernels.memory import Access, Buffer
from aotc.compiler.kernels.scopes import Values
from aotc.compiler.kernels.tile import Point
from aotc.compiler.schedule.schedules import Tiled
from aotc.compiler.structure import Contraction
from aotc.ir import scalar
from aotc.ir.algebra import indexing, symbolic
from aotc.ir.algebra.symbolic import Dim, Shape
from aotc.ir.body import Body
from aotc.ir.mlir import ir
from aotc.ir.scalar import Expr
from aotc.support.dtypes import BOOL, U8

_HALF = 4
"""The bytes of a group that one instruction takes."""
_LARGEST_SUM = 128
"""255 times this fits 16 bits."""


class Doubled(Dotted):
    def __init__(
        self, kernel: KernelFunction, body: Body, result: Buffer, contraction: Contraction, schedule: Tiled
    ) -> None:
        super().__init__(kernel, body, result, contraction, schedule)
        self._fits = kernel.scratch(BOOL, self._step_count())

    def _share(self, panels: Shape, tile_cycles: float) -> None:
        self._share_whole_panels(panels, tile_cycles)

    def _rows(self, fixed: Point, vectors: Sequence[Dim], tiles: tuple[Dim, Dim], first_tile: Dim) -> None:
        def check(step: Point, _: Values) -> None:
            points = ({**fixed, **step, self._contraction.column: vector} for vector in vectors)
            lanes = (self._dot.lanes_for(lane_count(symbolic.free(vector)) or 1) for vector in vectors)
            halves = map(self._halves, (scalar.substitute(self._right, point) for point in points), lanes)
            fits = functools.reduce(functools.partial(binary, "andi"), (_fits(*each) for each in halves))
            Access(self._fits, self._emitter.word(self._number(step))).store(fits)

        with self._emitter.scopes.nested():
            self._emitter.nest(self._steps, check)
        super()._rows(fixed, vectors, tiles, first_tile)

    def _number(self, step: Point) -> Dim:
        return indexing.linearize([step[index] for index in self._steps], [index.extent for index in self._steps])

    def _halves(self, right: Expr, lanes: int) -> Values:
        (weights,), known = right.args, self._emitter.scopes.known
        start = symbolic.substitute(weights.dims[0], {lane_of(weights.free): 0})
        starts = start, start + _HALF * self._tile.columns
        for each in starts:
            if ("weights", each) not in known:
                known["weights", each] = Access(weights.detail, self._emitter.word(each), lanes * _HALF).load()
        return [known["weights", each] for each in starts]

    def _step(self, at: Point, sums: Values, factors: Sequence[tuple[Expr, Expr]], rows: int) -> Values:
        member, lane = self._contraction.reduction.indices[-1], new_lane(_HALF)
        halves = [scalar.Rewriter({**at, member: first + lane}) for first in (0, _HALF)]

        def operands(total: ir.Value, left: Expr, right: Expr) -> tuple[Values, Values]:
            groups = [self._group(half(left), _HALF) for half in halves]
            return groups, self._halves(scalar.substitute(right, at), total.type.shape[0])

        def together(total: ir.Value, pair: tuple[Expr, Expr]) -> ir.Value:
            groups, weights = operands(total, *pair)
            return self._dot.step(total, concatenated(*groups), concatenated(*weights), U8)

        def apart(total: ir.Value, pair: tuple[Expr, Expr]) -> ir.Value:
            for group, weights in zip(*operands(total, *pair), strict=True):
                total = DOT_PRODUCTS["pmaddubsw"].step(total, group, weights, U8)
            return total

        fits = self._fits[self._number(at)]
        return self._emitter.choose(
            fits, lambda: list(map(together, sums, factors)), lambda: list(map(apart, sums, factors)), sums
        )


def _fits(first: ir.Value, second: ir.Value) -> ir.Value:
    """Of weights within 64 either way, so that two sum within a byte."""
    above, below = (
        binary("addi", *(binary(name, x, like(0, x)) for x in (first, second))) for name in ("maxsi", "minsi")
    )
    ones = like(1, first)
    highest, lowest = byte_pairs(above, ones), byte_pairs(ones, below)
    largest = binary("maxsi", highest, binary("subi", like(0, lowest), lowest))
    overflows = compare("sgt", largest, like(_LARGEST_SUM, largest))
    bits = emit("llvm.bitcast", integer_type(overflows.type.shape[0]), overflows)
    return compare("eq", bits, like(0, bits))
