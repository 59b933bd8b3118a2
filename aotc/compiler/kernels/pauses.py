"""Other work within a tile's sum, such as the epilogue of the tile before, a few rows at a time.

A sum keeps only the multipliers busy, and an epilogue mostly the other vector units. A whole tile's epilogue is too
long for the core to look past, so in program order the two would take turns. The totals wait in scratch memory.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from aotc.compiler import structure
from aotc.compiler.kernels.emitter import Emitter
from aotc.compiler.kernels.integers import lane_count
from aotc.compiler.kernels.long_sums import Step
from aotc.compiler.kernels.memory import Access, Buffer
from aotc.compiler.kernels.scopes import Values
from aotc.ir.algebra import symbolic
from aotc.ir.algebra.symbolic import Dim, Index


@dataclass(frozen=True)
class Pauses:
    """Other `work` for a sum to do, in `count` even pauses. It is given the number of the pause."""

    count: int
    work: Callable[[Dim], None]

    def sum(self, emitter: Emitter, indices: Sequence[Index], step: Step, initial: Values, unroll: int) -> Values:
        """As `Emitter.nest`. The pauses cut the first index, whose extent must be a number."""
        first, *others = indices
        share, rest = divmod(structure.points([first]), self.count)

        def steps(start: Dim, count: Dim, totals: Values) -> Values:
            part = symbolic.fresh_index(count)

            def moved(at: dict[Index, Dim], sums: Values) -> Values:
                return step({first: start + at[part], **{index: at[index] for index in others}}, sums)

            return emitter.nest([part, *others], moved, totals, unroll)

        def from_pause(number: Dim, totals: Values) -> Values:
            self.work(number)  # After the steps, LLVM would move their products past it, and spill their factors.
            return steps(number * share, share, totals)

        return steps(first.extent - rest, rest, emitter.loop(self.count, from_pause, initial))


class Waiting:
    """The totals of one tile, row after row."""

    def __init__(self, emitter: Emitter, memory: Buffer, vectors: Sequence[Dim]) -> None:
        self._emitter, self._memory = emitter, memory
        self._widths = [lane_count(symbolic.free(each)) for each in vectors]

    def store(self, totals: Values) -> None:
        for place, total in enumerate(totals):
            self._access(*divmod(place, len(self._widths))).store(total)

    def load(self, first: Dim, rows: int) -> Values:
        return [self._access(first + row, n).load() for row in range(rows) for n in range(len(self._widths))]

    def _access(self, row: Dim, vector: int) -> Access:
        start = (row * len(self._widths) + vector) * self._emitter.target.lanes(self._memory.dtype)
        return Access(self._memory, self._emitter.word(start), self._widths[vector])
