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


def generate(kernel: KernelFunction, body: Body, result: Buffer, schedule: Columnwise) -> None:
    emitter, body = kernel.emitter, merge_where_free(body)
    reduction = matched(structure.column_reduction(body), schedule)
    (step,), (*leading, columns), dtype = reduction.indices, body.domain, reduction.dtype
    width, is_long = kernel.target.lanes(dtype), may_drift(emitter, reduction, step.extent)
    totals = kernel.scratch(dtype, schedule.columns)
    # A long sum starts each group of rows from what the last addition to the total rounded away.
    starts = kernel.scratch(dtype, schedule.columns) if is_long else totals

    def block(position: Shape) -> None:
        *outer, number = position
        first = number * schedule.columns
        count = symbolic.minimum(columns - first, schedule.columns)

        def each_vector(run: Callable[[Dim], None]) -> None:
            general.for_vectors(emitter, emitter.size(count), width, run)

        def reduction_at(at: Dim) -> scalar.Expr:
            return scalar.substitute(reduction, dict(zip(body.indices, (*outer, first + at), strict=True)))

        def clear(at: Dim) -> None:
            for each in dict.fromkeys((totals, starts)):
                emitter.store(each, at, scalar.constant(functions.identity(reduction.detail, dtype), dtype))

        def add(top: Dim, rows: int, *, compensates: bool = is_long) -> None:
            def one_vector(at: Dim) -> None:
                total, (term,) = (
                    emitter.value(emitter.read(starts if compensates else totals, at)),
                    reduction_at(at).args,
                )
                for row in range(rows):
                    total = emitter.accumulate(reduction.detail, total, scalar.substitute(term, {step: top + row}))
                if compensates:
                    total, error = add_with_error(emitter.value(emitter.read(totals, at)), total)
                    emitter.store(starts, at, emitter.stand_in(error, dtype, at))
                emitter.store(totals, at, emitter.stand_in(total, dtype, at))

            # LLVM cannot hoist a load past the stores to the totals.
            for shared, row in itertools.product(
                structure.invariants(reduction.args[0], body.indices[-1:]), range(rows)
            ):
                emitter.value(
                    scalar.substitute(shared, {**dict(zip(body.indices, outer, strict=False)), step: top + row})
                )
            each_vector(one_vector)

        def add_groups(*, compensates: bool) -> None:
            emitter.each(groups, lambda group: add(group * rows, rows, compensates=compensates))

        def finish(at: Dim) -> None:
            emitter.bind(reduction_at(at), emitter.value(emitter.read(totals, at)))
            general.store(emitter, body, result, (*outer, first + at))

        groups, rows = step.extent // schedule.rows, schedule.rows
        each_vector(clear)
        is_short = is_short_sum(step.extent) if is_long else scalar.conjunction([])
        emitter.choose(is_short, lambda: add_groups(compensates=False), lambda: add_groups(compensates=True))
        emitter.each(step.extent, lambda row: add(row, 1), (groups * rows, step.extent))
        each_vector(finish)

    cycles = structure.points([step]) * min(structure.estimate(columns), schedule.columns) / width
    kernel.share_points((*leading, symbolic.ceildiv(columns, schedule.columns)), cycles, block)
