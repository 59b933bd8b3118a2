"""Generates batches of kernels on several cores. Generators are Python, so that takes several processes."""

import contextlib
import os
import pickle
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import IO, Any

from aotc.compiler.kernels.generate import EntryPoint, generate_kernel
from aotc.hal.cpu.llvm import to_llvm_ir
from aotc.ir import operations, verifier
from aotc.ir.mlir import ir
from aotc.ir.program import Program
from aotc.targets.target import Target


@dataclass(frozen=True)
class Batch:
    entries: dict[str, EntryPoint]
    llvm_ir: str
    mlir: str
    """Only for a dump."""


def generate_batch(device: ir.Module, names: Sequence[str], target: Target, wants_dumps: bool) -> Batch:
    module, entries = ir.Module.create(), {}
    for function in device.body:
        if (name := operations.attribute(function, "sym_name")) in names:
            with ir.InsertionPoint(module.body):
                entries[name] = generate_kernel(function, target)
            Program.current().forget_bodies()
    if verifier.is_wanted(wants_dumps):
        module.operation.verify()
    text = str(module) if wants_dumps else ""
    return Batch(entries, to_llvm_ir(module, target), text)


class Workers:
    """Processes that lend a hand. The caller never waits for one to start, and redoes the batch of one that fails."""

    def __init__(self, count: int) -> None:
        command = [sys.executable, "-P", "-c", f"import {__name__}; {__name__}.serve()"]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "OPENBLAS_NUM_THREADS": "1"}
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        self._processes: list[subprocess.Popen[bytes]] = []
        with contextlib.suppress(OSError):
            self._processes += (subprocess.Popen(command, env=environment, **pipes) for _ in range(count))

    def generate(
        self,
        program: Program,
        batches: Sequence[Sequence[str]],
        target: Target,
        wants_dumps: bool,
        deliver: Callable[[int, Batch], None],
    ) -> None:
        """`deliver` is called once for each batch, with its number, on any thread."""
        waiting, text = deque(enumerate(batches)), program.device_text() if self._processes else ""
        busy = [threading.Lock() for _ in self._processes]

        def lend(process: subprocess.Popen[bytes], is_busy: threading.Lock) -> None:
            assert process.stdin and process.stdout
            with contextlib.suppress(EOFError, OSError, pickle.UnpicklingError):
                _send(process.stdin, (text, target, wants_dumps))
                pickle.load(process.stdout)
                with is_busy:
                    for task in _drained(waiting):
                        try:
                            _send(process.stdin, task[1])
                            deliver(task[0], pickle.load(process.stdout))
                        except BaseException:
                            waiting.append(task)
                            raise

        def work() -> None:
            for number, names in _drained(waiting):
                deliver(number, generate_batch(program.device, names, target, wants_dumps))

        with ThreadPoolExecutor(len(busy) or 1) as threads:
            try:
                threads.map(lend, self._processes, busy)
                work()
                for each in busy:
                    with each:
                        work()
            finally:
                waiting.clear()
                for process in self._processes:
                    process.kill()

    def close(self) -> None:
        for process in self._processes:
            with contextlib.suppress(OSError), process:
                process.kill()


def _drained(tasks: deque[tuple[int, Sequence[str]]]) -> Iterator[tuple[int, Sequence[str]]]:
    with contextlib.suppress(IndexError):
        yield from iter(tasks.popleft, None)


def _send(stream: IO[bytes], message: object) -> None:
    pickle.dump(message, stream)
    stream.flush()


def serve() -> None:
    """A worker is told the device program, says that it is ready, and then answers each batch."""
    text, target, wants_dumps = pickle.load(sys.stdin.buffer)
    with Program(text) as program:
        _send(sys.stdout.buffer, None)
        while True:
            _send(sys.stdout.buffer, generate_batch(program.module, pickle.load(sys.stdin.buffer), target, wants_dumps))
