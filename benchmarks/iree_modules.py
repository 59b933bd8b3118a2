"""Compiles models with IREE. That is slow, so each module, or the reason why there is none, is kept by its model."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import time
from importlib.metadata import version
from pathlib import Path

import onnx

from benchmarks.errors import NoResult
from benchmarks.models import Model

STACK_BYTES = 1 << 20  # Its layer norms overrun its default limit, and would not compile.

_PATIENCE_MINUTES = 4
_FLAGS = (
    *("--iree-hal-target-device=local", "--iree-hal-local-target-device-backends=llvm-cpu"),
    *("--iree-llvmcpu-target-cpu=host", "--iree-opt-level=O2", "--iree-opt-data-tiling"),
    f"--iree-llvmcpu-stack-allocation-limit={STACK_BYTES // 2}",
)


def prepare(model: Model) -> Path:
    module = model.path.with_name(f"{model.name}.iree-{version('iree-base-compiler')}.vmfb")
    failure = module.with_suffix(".failed")
    if failure.exists():
        raise NoResult(failure.read_text().partition("\n")[0])
    if not module.exists():
        print(f"Compiling {model.name} with IREE", file=sys.stderr)
        try:
            _build(model, module)
        except NoResult as error:
            failure.write_text("\n".join(error.args))
            raise NoResult(error.args[0]) from None
    return module


def _build(model: Model, module: Path) -> None:
    deadline = time.monotonic() + 60 * _PATIENCE_MINUTES
    with tempfile.TemporaryDirectory(dir=module.parent) as work:
        pinned, imported, draft = (Path(work, f"model.{suffix}") for suffix in ("onnx", "mlir", "vmfb"))
        onnx.save(_pinned(model), pinned)
        _run("iree-import-onnx", deadline, pinned, "--opset-version=17", "-o", imported)
        _run("iree-compile", deadline, imported, *_FLAGS, "-o", draft)
        draft.replace(module)


def _pinned(model: Model) -> onnx.ModelProto:
    proto = onnx.load(model.path)
    for each in proto.graph.input:
        for dim, size in zip(each.type.tensor_type.shape.dim, model.shapes.get(each.name, []), strict=False):
            dim.dim_value = size
    return proto


def _run(tool: str, deadline: float, *arguments: str | Path) -> None:
    """The tools are scripts that start other programs, so only a signal to the whole group stops one."""
    command = [Path(sys.executable).with_name(tool), *arguments]
    with subprocess.Popen(command, stderr=subprocess.PIPE, errors="replace", process_group=0) as process:
        try:
            _, diagnostics = process.communicate(timeout=deadline - time.monotonic())
        except subprocess.TimeoutExpired:
            raise NoResult(f"not compiled within {_PATIENCE_MINUTES} minutes") from None
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    if process.returncode:
        raise NoResult(f"`{tool}` fails", diagnostics[:10_000])
