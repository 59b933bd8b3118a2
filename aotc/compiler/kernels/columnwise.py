"""Reductions along an outer axis. Rows are read along their length, and the totals wait in the first-level cache.

With its totals in registers, a kernel would walk down the columns, and use one line of each page that it touches.
"""

import itertools
from collections.abc import Callable

from aotc.compiler import structure
from aotc.compiler.flat import merge_where_free
from aotc.compiler.kernels import general
from aotc.compiler.kernels.function import KernelFunction, matched
from aotc.compiler.kernels.long_sums import add_with_error, is_short_sum, may_drift
from aotc.compiler.kernels.memory import Buffer
from aotc.compiler.schedule.schedules import Columnwise
from aotc.ir import functions, scalar
from aotc.ir.algebra import symbolic
from aotc.ir.algebra.symbolic import Dim, Shape
from aotc.ir.body import Body
from aotc.ir.scalar import Expr


def generate(kernel: KernelFunction, body: Body, result: Buffer, schedule: Columnwise) -> None:
    _Generator(kernel, merge_where_free(body), result, schedule).generate()


class _Generator:
    def __init__(self, kernel: KernelFunction, body: Body, result: Buffer, schedule: Columnwise) -> None:
        self._kernel, self._emitter, self._body, self._result = kernel, kernel.emitter, body, result
        self._schedule, self._reduction = schedule, matched(structure.column_reduction(body), schedule)
        (self._step,), dtype = self._reduction.indices, self._reduction.dtype
        self._width = kernel.target.lanes(dtype)
        self._is_long = may_drift(kernel.emitter, self._reduction, self._step.extent)
        self._totals = kernel.scratch(dtype, schedule.columns)
        # A long sum starts each group of rows from what the last addition to the total rounded away.
        self._starts = kernel.scratch(dtype, schedule.columns) if self._is_long else self._totals

    def generate(self) -> None:
        (*leading, columns), most = self._body.domain, self._schedule.columns
        cycles = structure.points([self._step]) * min(structure.estimate(columns), most) / self._width
        self._kernel.share_points((*leading, symbolic.ceildiv(columns, most)), cycles, self._block)

    def _block(self, position: Shape) -> None:
        emitter, length, rows = self._emitter, self._step.extent, self._schedule.rows
        corner, groups = (*position[:-1], position[-1] * self._schedule.columns), length // rows

        def clear(at: Dim) -> None:
            identity = functions.identity(self._reduction.detail, self._reduction.dtype)
            for each in dict.fromkeys((self._totals, self._starts)):
                emitter.store(each, at, scalar.constant(identity, self._reduction.dtype))

        def add_groups(*, compensates: bool) -> None:
            emitter.each(groups, lambda group: self._add(corner, group * rows, rows, compensates=compensates))

        def finish(at: Dim) -> None:
            emitter.bind(self._reduction_at(corner, at), emitter.value(emitter.read(self._totals, at)))
            general.store(emitter, self._body, self._result, (*corner[:-1], corner[-1] + at))

        self._each_vector(corner, clear)
        is_short = is_short_sum(length) if self._is_long else scalar.conjunction([])
        emitter.choose(is_short, lambda: add_groups(compensates=False), lambda: add_groups(compensates=True))
        emitter.each(length, lambda row: self._add(corner, row, 1, compensates=self._is_long), (groups * rows, length))
        self._each_vector(corner, finish)

    def _each_vector(self, corner: Shape, run: Callable[[Dim], None]) -> None:
        count = symbolic.minimum(self._body.domain[-1] - corner[-1], self._schedule.columns)
        general.for_vectors(self._emitter, self._emitter.size(count), self._width, run)

    def _reduction_at(self, corner: Shape, column: Dim) -> Expr:
        position = (*corner[:-1], corner[-1] + column)
        return scalar.substitute(self._reduction, dict(zip(self._body.indices, position, strict=True)))

    def _add(self, corner: Shape, top: Dim, rows: int, *, compensates: bool) -> None:
        emitter, kind, dtype = self._emitter, self._reduction.detail, self._reduction.dtype
        steps = [{self._step: top + row} for row in range(rows)]

        def one_vector(at: Dim) -> None:
            total = emitter.value(emitter.read(self._starts if compensates else self._totals, at))
            (term,) = self._reduction_at(corner, at).args
            for step in steps:
                total = emitter.accumulate(kind, total, scalar.substitute(term, step))
            if compensates:
                total, error = add_with_error(emitter.value(emitter.read(self._totals, at)), total)
                emitter.store(self._starts, at, emitter.stand_in(error, dtype, at))
            emitter.store(self._totals, at, emitter.stand_in(total, dtype, at))

        # LLVM cannot hoist a load past the stores to the totals.
        *outer, column = self._body.indices
        for shared, step in itertools.product(structure.invariants(self._reduction.args[0], [column]), steps):
            emitter.value(scalar.substitute(shared, dict(zip(outer, corner, strict=False)) | step))
        self._each_vector(corner, one_vector)
