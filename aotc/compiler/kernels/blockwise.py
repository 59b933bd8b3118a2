"""Block-quantised products. A tile sums each block in integers, and then adds it, scaled, to its float totals.

Weights are unpacked in registers, once for all the rows of the tile, so one packing serves a single row and many.
"""

from collections.abc import Sequence

from aotc.compiler import flat, structure
from aotc.compiler.block_products import BlockProduct, as_block_product
from aotc.compiler.kernels import instructions
from aotc.compiler.kernels.function import KernelFunction, matched
from aotc.compiler.kernels.integers import lane_of, new_lane
from aotc.compiler.kernels.memory import Buffer
from aotc.compiler.kernels.panels import Panels, Turn
from aotc.compiler.kernels.scopes import Values
from aotc.compiler.kernels.tile import Point
from aotc.compiler.schedule.schedules import Blockwise
from aotc.ir import scalar
from aotc.ir.algebra import indexing, symbolic
from aotc.ir.algebra.symbolic import Dim, Index
from aotc.ir.body import Body
from aotc.ir.mlir import ir
from aotc.ir.scalar import Expr

_UNROLLED_PRODUCTS = 32
"""The usual block. It is also the most that a dot product with a `finish` holds."""
_UNROLLED_WITHOUT_DOT = 2
"""The nibbles of one byte."""


def generate(kernel: KernelFunction, body: Body, result: Buffer, schedule: Blockwise) -> None:
    rows = matched(as_block_product(body), schedule).whole.rows
    if len(rows) > 1:
        body, _ = flat.merge(body, rows)
    _Generator(kernel, body, result, matched(as_block_product(body), schedule), schedule).generate()


class _Generator(Panels):
    def __init__(
        self, kernel: KernelFunction, body: Body, result: Buffer, product: BlockProduct, schedule: Blockwise
    ) -> None:
        super().__init__(kernel, body, result, product.whole, schedule.tile, schedule.block)
        self._ahead, self._group = schedule.ahead, self._dot.group if self._dot else 1
        (self._k,), term = product.within.indices, product.whole.reduction.args[0]
        self._size = structure.estimate(self._k.extent)
        # Each block's total starts from what would be added to it, the correction for the zero point.
        users = [node for node in scalar.walk(term) if node.op == "add" and node.args[0] is product.within]
        (corrected,) = matched(users, schedule)
        self._start = corrected.args[1]
        self._hole = Expr("total", corrected.dtype, dims=(*body.indices, *product.whole.reduction.indices))
        self._scaled = scalar.replace(term, {corrected: self._hole})

    def _step_count(self) -> int:
        return structure.estimate(self._contraction.depth) * self._size // self._group

    def _totals(self, points: Sequence[Point], initial: Values, turn: Turn) -> Values:
        emitter = self._emitter
        length = min(self._size, _UNROLLED_PRODUCTS if self._dot else _UNROLLED_WITHOUT_DOT)

        def block(at: dict[Index, Dim], totals: Values) -> Values:
            places = [scalar.Rewriter({**point, **at}) for point in points]
            starts = [
                emitter.vector(place(self._start), instructions.width_of(total))
                for place, total in zip(places, totals, strict=True)
            ]
            self._prefetch({**points[0], **at})
            tile = [{**point, **at} for point in points]
            sums = emitter.loop(
                self._size // length, lambda n, so_far: self._add(tile, n * length, length, so_far), starts
            )
            for place, total in zip(places, sums, strict=True):
                emitter.bind(place(self._hole), total)
            return [emitter.accumulate("add", x, place(self._scaled)) for place, x in zip(places, totals, strict=True)]

        return emitter.nest(self._contraction.reduction.indices, block, initial)

    def _add(self, points: Sequence[Point], first: Dim, count: int, initial: Values) -> Values:
        """Add `count` products to each of the totals."""
        emitter, dot, product = self._emitter, self._dot, self._contraction
        sums = list(initial)
        if dot is None:
            for k in range(count):
                terms = (
                    scalar.substitute(product.left * product.right, {**each, self._k: first + k}) for each in points
                )
                sums = [emitter.accumulate("add", *each) for each in zip(sums, terms, strict=True)]
            return sums
        widths = [instructions.width_of(each) or 1 for each in initial]
        sums = [instructions.with_lanes(x, dot.lanes_for(n)) for x, n in zip(sums, widths, strict=True)]
        sums = [instructions.like(0, each) for each in sums] if dot.finish else sums
        members, bytes_of = new_lane(dot.group), {n: new_lane(n * dot.group) for n in {x.type.shape[0] for x in sums}}
        for k in range(0, count, dot.group):
            for place, point in enumerate(points):
                left = scalar.substitute(product.left.args[0], {**point, self._k: first + k + members})
                right = self._weights(point, first + k, bytes_of[sums[place].type.shape[0]])
                sums[place] = dot.step(sums[place], emitter.value(left), right, left.dtype)
        sums = [
            instructions.with_lanes(dot.finish(x) if dot.finish else x, n) for x, n in zip(sums, widths, strict=True)
        ]
        return [instructions.binary("addi", *pair) for pair in zip(sums, initial, strict=True)] if dot.finish else sums

    def _weights(self, point: Point, first: Dim, byte: Dim) -> ir.Value:
        """One group for each lane, unpacked. Panels are padded, so they are read whole."""
        column = self._contraction.column
        corner = symbolic.substitute(point[column], {lane_of(symbolic.free(point[column])): 0})
        at = {**point, column: corner + byte // self._group, self._k: first + byte % self._group}

        def contiguous(node: Expr) -> Expr | None:
            return node.detail[indexing.recombine(node.dims[0])] if node.op == "load" else None

        return self._emitter.value(scalar.Rewriter(at, contiguous)(self._contraction.right.args[0]))

    def _prefetch(self, point: Point) -> None:
        """Hardware prefetchers stop at the end of each page."""
        (load,), column = scalar.find("load", self._contraction.right), self._contraction.column
        corner = {**point, column: symbolic.substitute(point[column], {lane_of(symbolic.free(point[column])): 0})}
        first, last = (symbolic.substitute(load.dims[0], {**corner, self._k: k}) for k in (0, self._size - 1))
        length = structure.estimate(last - first) - self._group + 1 + self._tile.columns * self._group
        self._emitter.prefetch(load.detail, first, length, self._ahead)
