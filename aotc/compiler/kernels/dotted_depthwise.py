"""Depthwise filters of bytes on dot products. Each lane's group is a column of its window: four rows of one channel.

The rows under a block of results are first interleaved into scratch memory, with their padding, as the filter's rows
were before. So a 3x3 window takes three instructions and no widening, and the borders need no code of their own. Its
fourth row serves the next row of results, whose filter is one place lower in the group.
"""

from collections.abc import Sequence

from aotc.compiler import structure
from aotc.compiler.kernels import general
from aotc.compiler.kernels.columns import Row, interleave
from aotc.compiler.kernels.depthwise import fill_padding, row_or_padding
from aotc.compiler.kernels.dot_products import COLUMN_PRODUCTS
from aotc.compiler.kernels.function import KernelFunction, matched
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
        self._tap = self._filter.reduction.indices[-1]
        self._windows, self._taps, self._channels = (
            structure.points([each]) for each in (self._along, self._tap, self._channel)
        )
        self._block_windows = min(schedule.tiles * schedule.windows, self._windows)
        self._block_span = self._place(self._block_windows - 1, self._taps - 1) + self._channels
        self._margin = kernel.target.vector_bytes  # On both sides, for the vectors that reach past a block.
        words = structure.estimate(self._in_columns(self._block_span)) + 2 * self._margin
        groups = range(0, len(self._filter.lines), ROWS_IN_A_GROUP)
        self._columns = [kernel.scratch(I32, words) for _ in groups]
        self._filter_columns = [kernel.scratch(I32, schedule.rows * self._taps * self._channels) for _ in groups]
        self._padding = kernel.scratch(self._filter.image.load.dtype, self._filter.span * bool(self._filter.row_guards))

    def generate(self) -> None:
        if self._filter.row_guards:
            fill_padding(self._emitter, self._filter, self._padding)
        self._interleave_filters()
        bands = [index.extent for index in self._outer]
        bands[-1:] = [symbolic.ceildiv(height, self._schedule.rows) for height in bands[-1:]]
        cycles = structure.work(self._body) / structure.points(self._outer) / self._lanes / ROWS_IN_A_GROUP
        self._kernel.share_points(bands, cycles * self._schedule.rows, self._band)

    def _place(self, window: Dim, tap: int) -> Dim:
        """Of a pixel, in a row of the image with its padding."""
        return symbolic.substitute(self._filter.offset_in_row, {self._along: window, self._tap: tap, self._channel: 0})

    def _in_columns(self, distance: Dim) -> Dim:
        """Between two pixels, where each has only one block's channels."""
        return distance // (self._channels // self._schedule.channels)

    def _interleave_filters(self) -> None:
        corner, length = {self._tap: 0, self._channel: 0}, self._taps * self._channels
        starts = (symbolic.substitute(self._weights.dims[0], line | corner) for line in self._filter.lines)
        rows: list[Row] = [(self._weights.detail, start) for start in starts]
        for depth in range(self._schedule.rows):
            lowered = [*[None] * depth, *rows, *[None] * (-(depth + len(rows)) % ROWS_IN_A_GROUP)]
            interleave(self._emitter, lowered, range(length), (0, length), self._filter_columns, depth * length)

    def _band(self, position: Shape) -> None:
        """The rows of results that share their columns. The last band may have only one."""
        emitter, schedule, lines = self._emitter, self._schedule, self._filter.lines
        top = bottom = dict(zip(self._outer, position, strict=True))
        height: Dim = 1
        if schedule.rows > 1:
            down, first = self._outer[-1], position[-1] * schedule.rows
            height = symbolic.minimum(down.extent - first, schedule.rows)
            top, bottom = top | {down: first}, top | {down: first + height - 1}
        taps = [top | line for line in lines] + [bottom | lines[-1]] * (schedule.rows - 1)
        rows = [row_or_padding(emitter, self._filter, each, self._padding) for each in taps]
        rows += rows[-1:] * (-len(rows) % ROWS_IN_A_GROUP)  # Their weights are zero.
        blocks = symbolic.fresh_indices([-(-self._windows // self._block_windows), self._channels // schedule.channels])

        def block(at: Point, _: Values) -> None:
            corner = at[blocks[0]] * self._block_windows, at[blocks[1]] * schedule.channels

            def row(depth: Dim) -> None:
                self._row(top | {down: top[down] + depth for down in self._outer[-1:]}, depth, *corner)

            self._fill_columns(rows, *corner)
            emitter.each(schedule.rows, row, (0, height))

        emitter.nest(blocks, block)

    def _fill_columns(self, rows: Sequence[Row], first_window: Dim, first_channel: Dim) -> None:
        emitter, inside, channels = self._emitter, self._inside, self._schedule.channels
        origin = self._place(first_window, 0)
        end = symbolic.minimum(origin + self._block_span, self._filter.span)
        start = symbolic.minimum(symbolic.maximum(origin, inside.start), end)
        stop = symbolic.maximum(symbolic.minimum(end, inside.stop), start)

        def run(pixel: Dim, length: Dim) -> None:
            first, column = pixel + first_channel, self._margin + self._in_columns(pixel - origin)
            interleave(emitter, rows, inside, (first, length), self._columns, column - first)

        if channels == self._channels:
            run(start, stop - start)
        else:
            emitter.each((stop - start) // self._channels, lambda n: run(start + n * self._channels, channels))
        for left, right in ((origin, start), (stop, end)) if self._filter.column_guards else ():
            self._pad(self._margin + self._in_columns(left - origin), self._in_columns(right - left))

    def _pad(self, start: Dim, length: Dim) -> None:
        word = scalar.constant(int.from_bytes(self._filter.image.fill.detail * ROWS_IN_A_GROUP, signed=True), I32)

        def one_vector(at: Dim) -> None:
            for columns in self._columns:
                self._emitter.store(columns, start + at, word)

        general.for_vectors(self._emitter, length, self._lanes, one_vector)

    def _row(self, fixed: Point, depth: Dim, first_window: Dim, first_channel: Dim) -> None:
        """One block's part of the row of results that is `depth` below the top of its band."""
        emitter, size, width = self._emitter, self._schedule.windows, self._schedule.vectors * self._lanes
        whole_widths, last_channels = divmod(self._schedule.channels, width)
        filters = depth * self._taps * self._channels + first_channel

        def tile(window: Dim, windows: int, channel: Dim, channels: int) -> None:
            vectors = vectors_from(emitter, channel, channels, self._lanes)
            places = [(window + n, each) for n in range(windows) for each in vectors]
            points = [{**fixed, self._along: first_window + x, self._channel: first_channel + c} for x, c in places]

            def sums(initial: Values) -> Values:
                totals = dict(zip(places, initial, strict=True))
                # A vector's windows follow one another, so that only its own weights take registers.
                for place in sorted(places, key=lambda place: vectors.index(place[1])):
                    totals[place] = self._sum(totals[place], *place, filters)
                return list(totals.values())

            with emitter.scopes.nested():
                emit_tile(emitter, self._body, self._result, self._filter.reduction, points, sums)

        def across_channels(window: Dim, windows: int) -> None:
            emitter.each(whole_widths, lambda number: tile(window, windows, number * width, width))
            if last_channels:
                tile(window, windows, whole_widths * width, last_channels)

        count = symbolic.minimum(self._windows - first_window, self._block_windows)
        emitter.each(self._block_windows // size, lambda n: across_channels(n * size, size), (0, count // size))
        if rest := self._windows % size:
            emitter.when(scalar.within(0, count % size), lambda: across_channels(count - rest, rest))

    def _sum(self, total: ir.Value, window: Dim, channel: Dim, filters: Dim) -> ir.Value:
        step, value = COLUMN_PRODUCTS[self._schedule.dot_product], self._emitter.value
        for columns, weights in zip(self._columns, self._filter_columns, strict=True):
            for tap in range(self._taps):
                left = columns[self._margin + self._in_columns(self._place(window, tap)) + channel]
                total = step(total, value(left), value(weights[filters + tap * self._channels + channel]))
        return total
