"""The loops of a reduction. A long float32 sum runs in blocks, so that its error does not grow with its length.

Each block is summed as a short sum would be, and then added to the total. What that addition rounds away is where the
next block starts: this is Kahan's summation, at the cost of a few instructions a block.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeAlias

from aotc.compiler.kernels.instructions import binary, compare, emit, like, select
from aotc.compiler.kernels.scopes import Values
from aotc.ir import scalar
from aotc.ir.algebra import symbolic
from aotc.ir.algebra.symbolic import Dim, Index
from aotc.ir.mlir import ir
from aotc.ir.scalar import Expr
from aotc.support.dtypes import F32

if TYPE_CHECKING:
    from aotc.compiler.kernels.emitter import Emitter

_LONGEST_SUM = 2048
"""The most terms that one accumulator takes in a row. Equal terms are the worst case, and drift by about 3e-5."""
LONGEST_PRODUCT = 4608
"""The same in a register tile, which has no registers to spare for totals. It admits 3x3 filters of 512 channels."""
_BLOCKS_IN_LONGEST = 4
"""Once a sum is in blocks anyway, shorter ones cost under 1% more."""

Step: TypeAlias = Callable[[dict[Index, Dim], Values], Values]


def may_drift(emitter: Emitter, reduction: Expr, length: Dim, longest: int = _LONGEST_SUM) -> bool:
    return reduction.detail == "add" and reduction.dtype == F32 and not emitter.is_at_most(length, longest)


def is_short_sum(length: Dim, longest: int = _LONGEST_SUM) -> Expr:
    """What the run tests, where a sum may drift."""
    return scalar.within(length, longest + 1)


def reduction_loops(
    emitter: Emitter,
    reduction: Expr,
    indices: Sequence[Index],
    step: Step,
    initial: Values,
    *,
    terms: Dim = 1,
    unroll: int = 1,
    longest: int = _LONGEST_SUM,
) -> Values:
    """As `Emitter.nest`, where each `step` adds `terms` of the reduction's terms to each total."""

    def plain() -> Values:
        return emitter.nest(indices, step, initial, unroll)

    def add(carried: Values, run: Callable[[Values], Values]) -> Values:
        totals, errors = zip(*map(add_with_error, carried[: len(initial)], run(carried[len(initial) :])), strict=True)
        return [*totals, *errors]

    def blocked() -> Values:
        start = [*initial, *(like(0, each) for each in initial)]
        return in_blocks(emitter, indices, step, start, terms, longest // _BLOCKS_IN_LONGEST, add)[: len(initial)]

    def short() -> Values:
        # Adding zero gives the results registers of their own. LLVM may spill those that they share with `blocked`.
        return [binary("addf", each, like(0, each)) for each in plain()]

    length = symbolic.product(index.extent for index in indices) * terms
    if not indices or not may_drift(emitter, reduction, length, longest):
        return plain()
    # A free length has both forms, so that a short sum pays only for this test.
    return emitter.choose(is_short_sum(length, longest), short, blocked, initial)


def in_blocks(
    emitter: Emitter,
    indices: Sequence[Index],
    step: Step,
    initial: Values,
    terms: Dim,
    block: int,
    add: Callable[[Values, Callable[[Values], Values]], Values],
) -> Values:
    """A block is a span of one index, with all of those after it.

    `add` takes what is carried from block to block, and a function that sums the block from given starts.
    """
    *outer, cut = indices or [symbolic.fresh_index(1)]
    inner: list[Index] = []
    while outer and emitter.is_at_most(terms * cut.extent, block):
        terms, inner, cut = terms * cut.extent, [cut, *inner], outer.pop()
    span = symbolic.maximum(block // symbolic.maximum(terms, 1), 1)
    number = symbolic.fresh_index(symbolic.ceildiv(cut.extent, span))

    def add_block(point: dict[Index, Dim], carried: Values) -> Values:
        fixed, start = {index: point[index] for index in outer}, point[number] * span

        def run(at: Dim, sums: Values) -> Values:
            return emitter.nest(inner, lambda rest, each: step({**fixed, cut: at, **rest}, each), sums)

        stop = symbolic.minimum(start + span, cut.extent)
        return add(carried, lambda starts: emitter.loop(cut.extent, run, starts, (start, stop)))

    return emitter.nest([*outer, number], add_block, initial)


def add_with_error(total: ir.Value, term: ir.Value) -> tuple[ir.Value, ir.Value]:
    """The rounded sum, and what it lacks. An infinite sum lacks nothing, or it would turn into NaN."""
    rounded = binary("addf", total, term)
    error = binary("subf", term, binary("subf", rounded, total))
    is_finite = compare("less", emit("math.absf", error.type, error), like(float("inf"), error))
    return rounded, select(is_finite, error, like(0, error))
