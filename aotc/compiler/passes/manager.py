"""Runs passes, times and verifies them, and dumps the program between phases."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from aotc.compiler.observer import Observer
from aotc.ir import verifier
from aotc.ir.program import Program
from aotc.support.errors import InternalError

Pass: TypeAlias = Callable[[Program], None]


@dataclass(frozen=True)
class Phase:
    name: str
    passes: Sequence[Pass]
    leaves: Collection[type] = verifier.NAMED
    """The operations that the program may hold afterwards."""


class PassManager:
    def __init__(self, program: Program, observer: Observer | None = None) -> None:
        self._program, self._observer = program, observer or Observer()
        self._dumps = 0
        self._allowed: Collection[type] = verifier.NAMED
        self._verifies = verifier.is_wanted(self._observer.wants_dumps)
        self._seconds: defaultdict[str, float] = defaultdict(float)
        self._verify(self._allowed, "after importing")
        self._dump("import")

    def run(self, phase: Phase) -> None:
        self._observer.phase(phase.name)
        for place, each in enumerate(phase.passes, 1):
            start = time.perf_counter()
            each(self._program)
            self._program.trim_caches()
            self._seconds[f"{phase.name}: {_name(each)}"] += time.perf_counter() - start
            is_last = place == len(phase.passes)
            self._verify(phase.leaves if is_last else {*self._allowed, *phase.leaves}, f"after {_name(each)}")
        self._dump(phase.name)
        self._allowed = phase.leaves

    def _verify(self, allowed: Collection[type], moment: str) -> None:
        try:
            if self._verifies:
                verifier.verify(self._program, allowed)
        except InternalError as error:
            raise InternalError(f"{moment}, {error.args[0]}") from None

    def _dump(self, name: str) -> None:
        if self._observer.wants_dumps:
            self._observer.dump(f"{self._dumps}-{name}.mlir", str(self._program))
            self._observer.dump("times.txt", "".join(f"{x:8.3f} s  {what}\n" for what, x in self._seconds.items()))
        self._dumps += 1


def _name(function: Pass) -> str:
    return getattr(function, "func", function).__name__
