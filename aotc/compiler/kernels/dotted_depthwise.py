"""Depthwise filters of bytes on dot products. Each lane's group is a column of its window: four rows of one channel.

The rows under one row of results are first interleaved into scratch memory, with their padding, as the filter's rows
were before. So a 3x3 window takes three instructions and no widening, and the borders need no code of their own.
"""

import functools
import itertools
from collections.abc import Sequence

from aotc.compiler import structure
from aotc.compiler.kernels import general, instructions
from aotc.compiler.kernels.depthwise import row_or_padding
from aotc.compiler.kernels.dot_products import COLUMN_PRODUCTS
from aotc.compiler.kernels.function import KernelFunction, matched
from aotc.compiler.kernels.instructions import BLOCK_BYTES, as_integers, with_lanes
from aotc.compiler.kernels.integers import new_lane
from aotc.compiler.kernels.memory import Buffer
from aotc.compiler.kernels.scopes import Values
from aotc.compiler.kernels.tile import Point, emit_tile, vectors_from
from aotc.compiler.schedule.filters import ROWS_IN_A_GROUP, as_byte_filter
from aotc.compiler.schedule.schedules import DottedDepthwise
from aotc.ir import scalar
from aotc.ir.algebra import symbolic
from aotc.ir.algebra.symbolic import Dim, Shape
from aotc.ir.body import Body
from aotc.ir.mlir import ir
from aotc.support.dtypes import I32


def generate(kernel: KernelFunction, body: Body, result: Buffer, schedule: DottedDepthwise) -> None:
    _Generator(kernel, body, result, schedule).generate()


class _Generator:
    def __init__(self, kernel: KernelFunction, body: Body, result: Buffer, schedule: DottedDepthwise) -> None:
        self._kernel, self._emitter, self._body, self._result = kernel, kernel.emitter, body, result
        self._schedule, self._lanes = schedule, kernel.target.lanes(I32)
        self._filter, self._weights, self._inside = matched(as_byte_filter(body), schedule)
        *self._outer, self._along, self._channel = body.indices
        self._tap, lines = self._filter.reduction.indices[-1], self._filter.lines
        self._groups = [lines[first : first + ROWS_IN_A_GROUP] for first in range(0, len(lines), ROWS_IN_A_GROUP)]
        self._filter_span = structure.points((self._tap, self._channel))
        self._columns = [kernel.scratch(I32, self._filter.span) for _ in self._groups]
        self._filter_columns = [kernel.scratch(I32, self._filter_span) for _ in self._groups]
        self._padding = kernel.scratch(self._filter.image.load.dtype, self._filter.span * bool(self._filter.row_guards))

    def generate(self) -> None:
        self._fill_padding()
        first = {self._tap: 0, self._channel: 0}
        for group, columns in zip(self._groups, self._filter_columns, strict=True):
            rows = [(self._weights.detail, symbolic.substitute(self._weights.dims[0], x | first)) for x in group]
            self._interleave(rows, range(self._filter_span), columns, clears_rest=True)
        cycles = structure.work(self._body) / structure.points(self._outer) / self._lanes / ROWS_IN_A_GROUP
        self._kernel.share_points([index.extent for index in self._outer], cycles, self._row)

    def _fill_padding(self) -> None:
        emitter, image, span = self._emitter, self._filter.image, self._filter.span
        if self._filter.row_guards:
            width = self._kernel.target.vector_bytes
            general.for_vectors(emitter, span, width, lambda at: emitter.store(self._padding, at, image.fill))

        def fill(columns: Buffer, start: int, stop: int) -> None:
            word = scalar.constant(int.from_bytes(image.fill.detail * ROWS_IN_A_GROUP, signed=True), I32)
            general.for_vectors(emitter, stop - start, self._lanes, lambda at: emitter.store(columns, start + at, word))

        for columns in self._columns if self._filter.column_guards else ():
            fill(columns, 0, self._inside.start)
            fill(columns, self._inside.stop, span)

    def _interleave(
        self, rows: Sequence[tuple[Buffer, Dim]], places: range, columns: Buffer, *, clears_rest: bool
    ) -> None:
        """Each of `rows` is a buffer, and where the row starts. The last vector overlaps the one before it."""
        emitter, whole = self._emitter, self._kernel.target.vector_bytes
        width = min(whole, len(places))

        def one_vector(number: Dim) -> None:
            at, lane = places.start + symbolic.minimum(number * width, len(places) - width), new_lane(width)
            vectors = [_for_zips(with_lanes(emitter.value(row[start + at + lane]), whole)) for row, start in rows]
            vectors += [instructions.like(0, vectors[0]) if clears_rest else vectors[-1]] * (
                ROWS_IN_A_GROUP - len(rows)
            )
            emitter.store(columns, at + lane, emitter.stand_in(with_lanes(_columns(vectors), width), I32, lane))

        emitter.each(-(-len(places) // width), one_vector)

    def _row(self, position: Shape) -> None:
        emitter, fixed = self._emitter, dict(zip(self._outer, position, strict=True))
        for group, columns in zip(self._groups, self._columns, strict=True):
            rows = [row_or_padding(emitter, self._filter, fixed | line, self._padding) for line in group]
            self._interleave(rows, self._inside, columns, clears_rest=False)
        windows, width = self._schedule.windows, self._schedule.vectors * self._lanes
        tiles, rest = divmod(structure.points([self._along]), windows)
        blocks, last_channels = divmod(structure.points([self._channel]), width)

        def across_channels(first: Dim, count: int) -> None:
            emitter.each(blocks, lambda block: self._tile(fixed, first, count, block * width, width))
            if last_channels:
                self._tile(fixed, first, count, blocks * width, last_channels)

        emitter.each(tiles, lambda number: across_channels(number * windows, windows))
        if rest:
            across_channels(tiles * windows, rest)

    def _tile(self, fixed: Point, first: Dim, windows: int, first_channel: Dim, channels: int) -> None:
        vectors = vectors_from(self._emitter, first_channel, channels, self._lanes)
        points = [{**fixed, self._along: first + n, self._channel: each} for n in range(windows) for each in vectors]
        with self._emitter.scopes.nested():
            sums = functools.partial(self._sum, points)
            emit_tile(self._emitter, self._body, self._result, self._filter.reduction, points, sums)

    def _sum(self, points: Sequence[Point], initial: Values) -> Values:
        step, totals = COLUMN_PRODUCTS[self._schedule.dot_product], list(initial)
        taps, channels = (structure.points([index]) for index in (self._tap, self._channel))
        for place, point in enumerate(points):
            for (columns, weights), tap in itertools.product(
                zip(self._columns, self._filter_columns, strict=True), range(taps)
            ):
                left = columns[symbolic.substitute(self._filter.offset_in_row, {**point, self._tap: tap})]
                right = weights[tap * channels + point[self._channel]]
                totals[place] = step(totals[place], self._emitter.value(left), self._emitter.value(right))
        return totals


def _for_zips(row: ir.Value) -> ir.Value:
    """Deals a row's 32-bit words out to the blocks in turn, so that `_columns` comes out in order."""
    words, blocks = as_integers(row, 4), row.type.shape[0] // BLOCK_BYTES
    places = [place for block in range(blocks) for place in range(block, 4 * blocks, blocks)]
    return instructions.shuffle(words, words, places) if blocks > 1 else words


def _zips(first: ir.Value, second: ir.Value, size: int) -> list[ir.Value]:
    """Elements of `size` bytes from the two in turn: those in the low half of each block, and those in the high."""
    first, second = as_integers(first, size), as_integers(second, size)
    count, block = first.type.shape[0], BLOCK_BYTES // size
    low = [start + n // 2 + n % 2 * count for start in range(0, count, block) for n in range(block)]
    return [instructions.shuffle(first, second, [place + half for place in low]) for half in (0, block // 2)]


def _columns(rows: Values) -> ir.Value:
    """One word for each place in four rows of bytes."""
    pairs = zip(_zips(rows[0], rows[1], 1), _zips(rows[2], rows[3], 1), strict=True)
    return functools.reduce(instructions.concatenated, [as_integers(x, 4) for each in pairs for x in _zips(*each, 2)])
