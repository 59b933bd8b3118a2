"""Two steps of `pmaddubsw` whose 16-bit sums are added before they are widened, which saves a multiplication in four.

That is exact unless a lane's four weights of one sign sum to more than 128, as few of a trained layer's do. A panel
starts with a flag for each step, and a step that does not fit widens its halves apart.
"""

from collections.abc import Sequence

from aotc.compiler.kernels.assembly import keep_loads_below
from aotc.compiler.kernels.dot_products import DOT_PRODUCTS
from aotc.compiler.kernels.dotted import Dotted
from aotc.compiler.kernels.instructions import concatenated
from aotc.compiler.kernels.integers import lane_of, new_lane
from aotc.compiler.kernels.memory import Access
from aotc.compiler.kernels.scopes import Values
from aotc.compiler.kernels.tile import Point
from aotc.ir import scalar
from aotc.ir.algebra import indexing, symbolic
from aotc.ir.algebra.symbolic import Dim
from aotc.ir.mlir import ir
from aotc.ir.scalar import Expr
from aotc.support.dtypes import U8

HALF = 4
"""The bytes of a group that one instruction takes."""
_ALIGNMENT = 32
_MOST_TOTALS_BESIDE_WEIGHTS = 7
"""With more, the last vector of weights has no register."""


def flag_bytes(steps: int) -> int:
    return -(-steps // _ALIGNMENT) * _ALIGNMENT


class Doubled(Dotted):
    def _step(self, at: Point, sums: Values, factors: Sequence[tuple[Expr, Expr]], rows: int) -> Values:
        member, lane = self._contraction.reduction.indices[-1], new_lane(HALF)
        halves = [scalar.Rewriter({**at, member: first + lane}) for first in (0, HALF)]
        unheld = factors[-1][1] if len(sums) > _MOST_TOTALS_BESIDE_WEIGHTS else None

        def operands(total: ir.Value, left: Expr, right: Expr) -> tuple[Values, Values]:
            groups = [self._group(half(left), HALF) for half in halves]
            first, count = self._start(right, at), total.type.shape[0] * HALF
            second, memory = first + HALF * self._tile.columns, right.args[0].detail
            if right is unheld:
                last = Access(memory, self._emitter.word(second), count).load_again()
            else:
                last = self._held(memory, second, count)
            return groups, [self._held(memory, first, count), last]

        def together(total: ir.Value, pair: tuple[Expr, Expr]) -> ir.Value:
            groups, weights = operands(total, *pair)
            return self._dot.step(total, concatenated(*groups), concatenated(*weights), U8)

        def apart(total: ir.Value, pair: tuple[Expr, Expr]) -> ir.Value:
            for group, weights in zip(*operands(total, *pair), strict=True):
                total = DOT_PRODUCTS["pmaddubsw"].step(total, group, weights, U8)
            return total

        def all_apart() -> Values:
            keep_loads_below()
            return list(map(apart, sums, factors))

        fits = self._fits(factors[0][1], at)
        return self._emitter.choose(fits, lambda: list(map(together, sums, factors)), all_apart, sums)

    def _start(self, right: Expr, at: Point) -> Dim:
        """Of one vector's weights."""
        (weights,) = scalar.substitute(right, {**at, self._contraction.reduction.indices[-1]: 0}).args
        return symbolic.substitute(weights.dims[0], {lane_of(weights.free): 0})

    def _fits(self, right: Expr, at: Point) -> Expr:
        """`right` is the panel's first vector."""
        number = indexing.linearize([at[index] for index in self._steps], [index.extent for index in self._steps])
        first_step = self._start(right, at) - number * self._dot.group * self._tile.columns
        flag: Expr = right.args[0].detail[first_step - flag_bytes(self._step_count()) + number]
        return flag > 0
