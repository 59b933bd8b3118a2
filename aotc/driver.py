"""Takes a model through its front end and the compiler, for the Python API and the command line alike."""

from collections.abc import Mapping, Sequence

from aotc.compiler.observer import Observer
from aotc.compiler.targets import find_target
from aotc.errors import Error
from aotc.importer.front_ends import Model, import_model
from aotc.packaging.bundle import Bundle
from aotc.pipeline import compile_program
from aotc.runtime import cpu_has, host_architecture


def compile_model(
    model: Model,
    target: str = "host",
    *,
    shapes: Mapping[str, Sequence[int]] | None = None,
    bounds: Mapping[str, int] | None = None,
    outputs: Sequence[str] | None = None,
    observer: Observer | None = None,
) -> Bundle:
    """`aotc.compile`, with an observer that hears of each phase."""
    _check_arguments(target, shapes=shapes, bounds=bounds)
    observer = observer or Observer()
    found = find_target(target, host_architecture(), cpu_has)
    observer.phase("import")
    program = import_model(model, shapes=shapes, bounds=bounds, outputs=outputs)
    return compile_program(program, found, observer)


def _check_arguments(target: object, **tables: object) -> None:
    if not isinstance(target, str):
        raise Error(f"target must be a name such as 'host', not {target!r}")
    for name, table in tables.items():
        if table is not None and not isinstance(table, Mapping):
            raise Error(f"{name} must be a dict whose keys are names, not {table!r}")
