"""The CPU's backend: builds the device program's kernels into one executable."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from pathlib import Path

from aotc.compiler.kernels.generate import EntryPoint
from aotc.compiler.observer import Observer
from aotc.compiler.passes.manager import Phase
from aotc.compiler.phases import kernel_phases
from aotc.compiler.schedule import schedules
from aotc.compiler.schedule.choices import Choices
from aotc.hal.backend import DeviceCode
from aotc.hal.cpu import native, webassembly
from aotc.hal.cpu.workers import Batch, Workers
from aotc.ir import attributes, dialects, operations, verifier
from aotc.ir.algebra import symbolic
from aotc.ir.algebra.parsing import parse_dim
from aotc.ir.mlir import ir
from aotc.ir.program import Program
from aotc.packaging.contents import Executable
from aotc.support import zig
from aotc.support.cpus import available_cpus
from aotc.support.files import scratch_directory
from aotc.targets.target import Target

_OPERATIONS_FOR_A_WORKER = 200
"""The passes over a smaller program end before another process has started."""
_MOST_WORKERS = 7
"""Few programs have more batches."""
_LIGHTEST_BATCH, _HEAVIEST_BATCH = 4, 24
"""In plain loops. Starting clang takes about as long as the lightest, so kernels share one run of it."""
_UNROLLED_WEIGHT = 4
_UNROLLED = (
    schedules.Tiled,
    schedules.Blockwise,
    schedules.FewQueries,
    schedules.Windowed,
    schedules.Stencil,
    schedules.Transposing,
    schedules.Patches,
    schedules.Depthwise,
    schedules.DottedDepthwise,
)


class CpuBackend:
    def __init__(self, program: Program, target: Target, observer: Observer, choices: Choices) -> None:
        self._target, self._observer, self._choices = target, observer, choices
        self._toolchain = webassembly if target.is_web else native
        self._code = DeviceCode()
        # They start now, so that they are ready by the end of the passes. This process and clang each need a core.
        wanted = len(program.block.operations) // _OPERATIONS_FOR_A_WORKER
        self._workers = Workers(min(wanted, available_cpus() - 2, _MOST_WORKERS))

    def phases(self) -> Sequence[Phase]:
        return [
            *kernel_phases(self._target, self._choices),
            Phase("kernels", (self._build_kernels,), verifier.OUTLINED),
        ]

    def code(self) -> DeviceCode:
        return self._code

    def close(self) -> None:
        self._workers.close()

    def _build_kernels(self, program: Program) -> None:
        """Batches are generated here and in the workers, while clang compiles the earlier ones."""
        functions = {operations.attribute(each, "sym_name"): each for each in program.device.body}
        if not functions:
            return
        if self._observer.wants_dumps:
            self._observer.dump("device.mlir", program.device_text())
        with scratch_directory() as folder, zig.job_pool() as pool:
            jobs: dict[int, tuple[Batch, Future[Path]]] = {}

            def compile_batch(number: int, batch: Batch) -> None:
                source = folder / f"kernels{number}.ll"
                source.write_text(batch.llvm_ir)
                jobs[number] = batch, pool.submit(self._toolchain.compile_object, source, self._target)

            batches = list(_batches(functions))
            self._workers.generate(program, batches, self._target, self._observer.wants_dumps, compile_batch)
            entries: dict[str, EntryPoint] = {}
            objects = []
            for number, (batch, job) in sorted(jobs.items()):
                objects.append(job.result())
                entries |= batch.entries
                self._observer.progress(len(entries), len(functions))
                self._dump(batch, folder / f"kernels{number}.ll")
            executable = Executable("cpu", *self._toolchain.link_image(objects, list(entries), self._target, folder))
            scratch_bytes = max(each.scratch_bytes for each in entries.values())
            self._code = DeviceCode([(executable, list(entries))], scratch_bytes, native.largest_frame(objects))
        set_work_items(program, functions, entries)

    def _dump(self, batch: Batch, source: Path) -> None:
        if self._observer.wants_dumps:
            self._observer.dump(f"{source.stem}.mlir", batch.mlir)
            self._observer.dump(source.name, batch.llvm_ir)
            self._observer.dump(f"{source.stem}.s", self._toolchain.compile_assembly(source, self._target))


def set_work_items(program: Program, functions: Mapping[str, ir.OpView], entries: Mapping[str, EntryPoint]) -> None:
    """Tells each dispatch into how many items its kernel deals the work."""
    for op in program.walk():
        if isinstance(op, dialects.Dispatch) and (name := operations.attribute(op, "kernel")) in entries:
            symbols = operations.dims_attribute(functions[name], "symbols")
            values = dict(zip(symbols, operations.dims_attribute(op, "scalars"), strict=True))
            op.attributes["items"] = attributes.encode(symbolic.substitute(parse_dim(entries[name].items), values))


def _batches(functions: dict[str, ir.OpView]) -> Iterator[list[str]]:
    """They depend on the program alone, so that the image is the same whoever generates them.

    The first and the last are light, since a core idles while the first is generated and the last is compiled.
    """
    weights = {
        name: _weight(schedules.of(each.regions[0].blocks[0].operations[-2])) for name, each in functions.items()
    }
    batch, weight, done, left = [], 0, 0, sum(weights.values())
    for name in sorted(weights, key=weights.__getitem__, reverse=True):
        batch.append(name)
        weight, left = weight + weights[name], left - weights[name]
        if weight >= min(max(min(2 * done, left // 2), _LIGHTEST_BATCH), _HEAVIEST_BATCH) or not left:
            yield batch
            batch, weight, done = [], 0, done + weight


def _weight(schedule: schedules.Schedule | None) -> int:
    if isinstance(schedule, schedules.Pipeline | schedules.Stream):
        return sum(_weight(stage.schedule) for stage in schedule.stages)
    if isinstance(schedule, schedules.Versioned):
        return _weight(schedule.short) + _weight(schedule.long)
    if isinstance(schedule, schedules.OnlineSoftmax):
        return sum(map(_weight, (*schedule.whole, *schedule.rest)))
    return _UNROLLED_WEIGHT if isinstance(schedule, _UNROLLED) else 1
