"""Attention with an online softmax: a block of queries meets the keys a chunk at a time.

Scores are kept transposed, with the queries along the lanes. So the softmax needs no reduction across lanes, and keys
and values are read where they lie, without packing.
"""

from collections.abc import Callable, Sequence

from aotc.compiler import structure
from aotc.compiler.attention import as_attention, product_of
from aotc.compiler.kernels import contraction, general, instructions
from aotc.compiler.kernels.function import KernelFunction, matched
from aotc.compiler.kernels.lockstep import in_lockstep
from aotc.compiler.kernels.memory import LINE_BYTES, Buffer
from aotc.compiler.kernels.scopes import Values
from aotc.compiler.kernels.tile import vectors_from
from aotc.compiler.numerics.exponential import softmax_weight
from aotc.compiler.schedule.loops import choose_loops
from aotc.compiler.schedule.schedules import General, OnlineSoftmax, Tiled
from aotc.compiler.structure import Contraction, estimate
from aotc.ir import scalar
from aotc.ir.algebra import symbolic
from aotc.ir.algebra.symbolic import Dim, Index, Shape
from aotc.ir.body import Body
from aotc.ir.scalar import Expr
from aotc.support.dtypes import F32

LOWEST = -3.4028234663852886e38
"""Where the running maximum starts: from minus infinity, a chunk that is all masked would give NaN."""
_VECTORS_TOGETHER = 4
"""Each step of a maximum waits about so many cycles for the last."""


def generate(kernel: KernelFunction, body: Body, result: Buffer, schedule: OnlineSoftmax) -> None:
    _Generator(kernel, body, result, schedule).generate()


class _Generator:
    def __init__(self, kernel: KernelFunction, body: Body, result: Buffer, schedule: OnlineSoftmax) -> None:
        self._kernel, self._emitter, self._body, self._result = kernel, kernel.emitter, body, result
        self._attention = attention = matched(as_attention(body), schedule)
        self._schedule, self._width = schedule, kernel.target.lanes(F32)
        (self._depth,), self._stride, self._chunk = attention.product.indices, schedule.queries, schedule.keys
        self._features = estimate(attention.feature.extent)
        self._queries = kernel.scratch(F32, estimate(self._depth.extent) * self._stride)
        self._scores = kernel.scratch(F32, self._chunk * self._stride)
        self._sums = kernel.scratch(F32, self._stride * self._features)
        self._peaks, self._totals, self._decays = (kernel.scratch(F32, self._stride) for _ in range(3))

    def generate(self) -> None:
        attention = self._attention
        extent = attention.query.extent
        whole, rest = extent // self._stride, extent % self._stride

        def run(position: Shape) -> None:
            *batch, block = position
            fixed = dict(zip(attention.batch, batch, strict=True))
            with self._kernel.on_one_thread():
                is_whole = scalar.within(block, whole)
                self._emitter.when(is_whole, lambda: self._block(fixed, block * self._stride, self._stride))
                self._emitter.when(
                    ~is_whole & scalar.within(0, rest), lambda: self._block(fixed, whole * self._stride, rest)
                )

        products = estimate(attention.key.extent) * (estimate(self._depth.extent) + self._features) * self._stride
        shape = (*(index.extent for index in attention.batch), symbolic.ceildiv(extent, self._stride))
        self._kernel.share_points(shape, products / self._width, run)

    def _block(self, fixed: dict[Index, Dim], first: Dim, count: Dim) -> None:
        attention, emitter = self._attention, self._emitter
        for_scores, for_sums = self._schedule.whole if count == self._stride else self._schedule.rest
        query, depth, feature = symbolic.fresh_index(count), self._depth, attention.feature
        at = scalar.Rewriter({**fixed, attention.query: first + query})
        self._fill(self._queries, (depth, query), depth * self._stride + query, at(attention.queries))
        self._fill(self._peaks, (query,), query, scalar.constant(LOWEST, F32))
        self._fill(self._totals, (query,), query, scalar.constant(0, F32))
        place = query * self._features + feature
        self._fill(self._sums, (query, feature), place, scalar.constant(0, F32))

        lowest, end = map(emitter.size, attention.visible_keys(fixed, attention.query, (first, first + count)))

        def chunk(number: Dim) -> None:
            start = lowest + number * self._chunk
            key = symbolic.fresh_index(emitter.size(symbolic.minimum(end - start, self._chunk)))
            moved = scalar.Rewriter({**fixed, attention.query: first + query, attention.key: start + key})
            weight = key * self._stride + query
            scores = product_of(depth, moved(attention.keys), self._queries[depth * self._stride + query], key, query)
            score = scalar.replace(moved(attention.score), {moved(attention.product): scores.reduction})
            self._multiply(scores, self._scores, weight, score, for_scores)
            self._weigh(
                count, key.extent, lambda at: self._prefetch({**fixed, attention.key: start + self._chunk + at})
            )
            sums = product_of(key, self._scores[weight], moved(attention.values), query, feature)
            decayed = scalar.apply("muladd", self._sums[place], self._decays[query], sums.reduction)
            self._multiply(sums, self._sums, place, decayed, for_sums)

        emitter.each(symbolic.ceildiv(end - lowest, self._chunk), chunk)
        finished = {attention.weighted: self._sums[place], attention.total: self._totals[query]}
        last = self._body.rewritten(scalar.Rewriter(rule=finished.get)).rewritten(at, (query, feature))
        general.generate(self._kernel, last, self._result, General())

    def _fill(self, buffer: Buffer, indices: tuple[Index, ...], offset: Dim, value: Expr) -> None:
        body = Body(indices, value, (offset,), scalar.conjunction([]))
        self._kernel.generate(body, buffer, choose_loops(body, self._kernel.target))

    def _multiply(self, product: Contraction, buffer: Buffer, offset: Dim, value: Expr, schedule: Tiled) -> None:
        body = Body((*product.rows, product.column), value, (offset,), scalar.conjunction([]))
        contraction.generate_tiles(self._kernel, body, buffer, product, schedule)

    def _weigh(self, queries: Dim, keys: Dim, prefetch: Callable[[Dim], None]) -> None:
        emitter, width = self._emitter, self._width
        if not isinstance(queries, int):
            general.for_vectors(emitter, queries, width, lambda lanes: self._exponentiate([lanes], keys, prefetch))
            return
        length = _VECTORS_TOGETHER * width

        def group(start: Dim, count: int) -> None:
            self._exponentiate(vectors_from(emitter, start, count, width), keys, prefetch)

        emitter.each(queries // length, lambda number: group(number * length, length))
        if rest := queries % length:
            group(queries - rest, rest)

    def _exponentiate(self, vectors: Sequence[Dim], keys: Dim, prefetch: Callable[[Dim], None]) -> None:
        """Turn scores into weights, and work out by how much the earlier chunks' weights shrink."""
        emitter = self._emitter

        def highest(key: Dim, peaks: Values) -> Values:
            # A NaN is passed over here, and comes out in its weight.
            scores = (emitter.value(self._scores[key * self._stride + lanes]) for lanes in vectors)
            return [instructions.bound("max", *pair) for pair in zip(peaks, scores, strict=True)]

        def add(key: Dim, totals: Values) -> Values:
            prefetch(key)
            places = [key * self._stride + lanes for lanes in vectors]
            weights = [softmax_weight(self._scores[at] - peak) for at, peak in zip(places, peaks, strict=True)]
            in_lockstep(emitter, weights)
            for place, weight in zip(places, weights, strict=True):
                emitter.store(self._scores, place, weight)
            return [emitter.accumulate("add", *pair) for pair in zip(totals, weights, strict=True)]

        def over_keys(step: Callable[[Dim, Values], Values], starts: Sequence[Expr]) -> list[Expr]:
            results = emitter.loop(keys, step, list(map(emitter.value, starts)))
            return [emitter.stand_in(value, F32, lanes) for value, lanes in zip(results, vectors, strict=True)]

        with emitter.scopes.nested():
            old = [self._peaks[lanes] for lanes in vectors]
            peaks = over_keys(highest, old)
            decays = [softmax_weight(before - now) for before, now in zip(old, peaks, strict=True)]
            totals = over_keys(add, [self._totals[at] * decay for at, decay in zip(vectors, decays, strict=True)])
            for buffer, values in ((self._decays, decays), (self._peaks, peaks), (self._totals, totals)):
                for lanes, value in zip(vectors, values, strict=True):
                    emitter.store(buffer, lanes, value)

    def _prefetch(self, point: dict[Index, Dim]) -> None:
        """One key and its value. A head's rows lie far apart, where hardware prefetchers do not follow."""
        attention = self._attention
        for factor, along in ((attention.keys, self._depth), (attention.values, attention.feature)):
            row = structure.as_operand(factor) if self._kernel.target.prefetch_distance else None
            if row and row.stride(along) == 1 and not symbolic.is_opaque(row.load.dims[0]):
                start = symbolic.substitute(row.load.dims[0], {**point, along: 0})
                for line in range(0, estimate(along.extent), LINE_BYTES // row.load.dtype.itemsize):
                    self._emitter.access(row.load.detail, start + line, None).prefetch()
