"""Small depthwise filters of integers on a microcontroller, unrolled whole, with no test in any loop.

A row of the input that is padding is read from a row of the padding's value. Tiles on the left and right borders have
their own code, in which the padding is a constant.
"""

import itertools
from collections.abc import Sequence

from aotc.compiler import structure
from aotc.compiler.kernels import general, instructions
from aotc.compiler.kernels.assembly import pinned
from aotc.compiler.kernels.emitter import Emitter
from aotc.compiler.kernels.function import KernelFunction, matched
from aotc.compiler.kernels.memory import Buffer
from aotc.compiler.kernels.scopes import Values
from aotc.compiler.kernels.tile import Point, emit_tile
from aotc.compiler.schedule.filters import Filter, as_filter
from aotc.compiler.schedule.schedules import Depthwise
from aotc.ir import scalar
from aotc.ir.algebra import symbolic
from aotc.ir.algebra.symbolic import Dim, Shape
from aotc.ir.body import Body
from aotc.ir.scalar import Expr


def generate(kernel: KernelFunction, body: Body, result: Buffer, schedule: Depthwise) -> None:
    _Generator(kernel, body, result, schedule).generate()


def row_or_padding(emitter: Emitter, found: Filter, line: Point, padding: Buffer) -> tuple[Buffer, Dim]:
    """The buffer that one row of taps reads, and where its span starts."""
    load, start = found.image.load, symbolic.fresh_index(symbolic.MAX_SIZE)
    is_inside = emitter.value(scalar.substitute(scalar.conjunction(found.row_guards), line))
    source = Buffer(load.dtype, instructions.select(is_inside, load.detail.value, padding.value))
    corner = emitter.word(symbolic.substitute(load.dims[0] - found.offset_in_row, line))
    emitter.bind(start, instructions.select(is_inside, corner, emitter.word(0)))
    return source, start


def fill_padding(emitter: Emitter, found: Filter, padding: Buffer) -> None:
    """The row for `row_or_padding`."""
    width = emitter.target.vector_bytes
    general.for_vectors(emitter, found.span, width, lambda at: emitter.store(padding, at, found.image.fill))


class _Generator:
    def __init__(self, kernel: KernelFunction, body: Body, result: Buffer, schedule: Depthwise) -> None:
        self._kernel, self._emitter, self._body, self._result = kernel, kernel.emitter, body, result
        self._filter, self._windows = matched(as_filter(body), schedule), schedule.windows
        *self._outer, self._along, self._channel = body.indices
        self._tap, self._span = self._filter.reduction.indices[-1], self._filter.span
        self._padding = kernel.scratch(self._filter.image.load.dtype, self._span if self._filter.row_guards else 0)

    def generate(self) -> None:
        cycles = structure.work(self._body) / structure.points(self._outer)
        self._kernel.share_points([index.extent for index in self._outer], cycles, self._row)

    def _row(self, position: Shape) -> None:
        emitter, fixed = self._emitter, dict(zip(self._outer, position, strict=True))
        lines = [fixed | line for line in self._filter.lines]
        insides = [scalar.substitute(scalar.conjunction(self._filter.row_guards), line) for line in lines]
        emitter.when(~scalar.conjunction(insides), lambda: fill_padding(emitter, self._filter, self._padding))
        terms = list(map(self._term, lines))
        width = self._kernel.target.lanes(self._filter.reduction.dtype)
        general.for_vectors(emitter, self._channel.extent, width, lambda at: self._tiles(fixed, at, terms))

    def _term(self, line: Point) -> tuple[Expr, Expr]:
        """The term for one row of taps: where no window passes the row's ends, and where some may."""
        source, start = row_or_padding(self._emitter, self._filter, line, self._padding)
        image, load, guards = self._filter.image, source[start + self._filter.offset_in_row], self._filter.column_guards
        padded = scalar.branch(scalar.conjunction(guards), load, image.fill) if guards else load
        inner, border = (scalar.replace(self._filter.reduction.args[0], {image.padded: x}) for x in (load, padded))
        return scalar.substitute(inner, line), scalar.substitute(border, line)

    def _tiles(self, fixed: Point, channels: Dim, terms: Sequence[tuple[Expr, Expr]]) -> None:
        count = structure.points([self._along])
        size = -(-count // -(-count // self._windows))
        guard = scalar.conjunction(self._filter.column_guards)

        def is_inner(first: int) -> bool:
            corners = itertools.product((first, first + size - 1), (0, self._tap.extent - 1))
            holds = (scalar.substitute(guard, {self._along: at, self._tap: tap}) for at, tap in corners)
            return first + size <= count and all(each.is_constant(True) for each in holds)

        def tile(first: Dim, windows: int, rows: Sequence[Expr]) -> None:
            points = [{**fixed, self._along: first + n, self._channel: channels} for n in range(windows)]
            reduction = self._filter.reduction
            with self._emitter.scopes.nested():
                emit_tile(
                    self._emitter, self._body, self._result, reduction, points, lambda t: self._sum(points, rows, t)
                )

        inner_terms, border_terms = zip(*terms, strict=True)
        inner = [first for first in range(0, count, size) if is_inner(first)]
        self._emitter.each(len(inner), lambda number: tile(inner[0] + number * size, size, inner_terms))
        for first in sorted(set(range(0, count, size)).difference(inner)):
            tile(first, min(size, count - first), border_terms)

    def _sum(self, points: Sequence[Point], rows: Sequence[Expr], initial: Values) -> Values:
        """Goes along each row of the image, so that an element meets all its windows while it is in a register."""
        totals, lanes = list(initial), self._kernel.target.lanes(self._filter.reduction.dtype)

        def place_in_row(pair: tuple[int, int]) -> int:
            return symbolic.bounds(
                symbolic.substitute(self._filter.offset_in_row, {self._along: pair[0], self._tap: pair[1]})
            )[0]

        pairs = sorted(itertools.product(range(len(points)), range(structure.points([self._tap]))), key=place_in_row)
        for term, (window, tap) in itertools.product(rows, pairs):
            product = scalar.substitute(term, {**points[window], self._tap: tap})
            total = self._emitter.accumulate("add", totals[window], product)
            # LLVM would otherwise finish one window at a time, and spill what they share.
            totals[window] = pinned(total) if (instructions.width_of(total) or 1) == lanes else total
        return totals
