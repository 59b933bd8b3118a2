"""The way from an imported program to one variant of a bundle."""

from aotc.compiler.observer import Observer
from aotc.compiler.passes import device_phases, run_passes
from aotc.compiler.targets import Target
from aotc.hal.bufferize import bufferize
from aotc.hal.cpu import build_kernels, set_work_items
from aotc.hal.planning import plan_memory
from aotc.ir.program import Program
from aotc.packaging import program as packaged
from aotc.vm.encoding import encode


def compile_program(program: Program, target: Target, observer: Observer) -> packaged.Program:
    """This uses `program` up."""
    dumps = 0

    def dump(name: str, subject: object) -> None:
        nonlocal dumps
        if observer.wants_dumps:
            observer.dump(f"{dumps}-{name}.mlir", str(subject))
        dumps += 1

    with program:
        dump("import", program)
        for name, passes in device_phases(target).items():
            observer.phase(name)
            run_passes(program, passes)
            dump(name, program)
        dump("device", program.device)
        observer.phase("kernels")
        code = build_kernels(program.device, target, observer)
        set_work_items(program, code)
        observer.phase("plan")
        run_passes(program, (bufferize, plan_memory))
        dump("plan", program)
        host = encode(program, {name: entry for entry, name in enumerate(code.launches)})
    variant = packaged.Variant(
        target=target.name,
        architecture=target.architecture,
        features=target.features,
        bytecode=host.bytecode,
        arena_bytes=host.arena_bytes,
        scratch_bytes=max((launch.scratch_bytes for launch in code.launches.values()), default=0),
        executables=(code.executable,) if code.executable else (),
        dispatches=host.dispatches,
        weights=host.weights,
    )
    return packaged.Program(host.inputs, host.outputs, (variant,))
