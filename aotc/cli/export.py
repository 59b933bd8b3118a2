"""`aotc export`: a bundle as a program, a static library or C."""

import contextlib
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import click
from rich.console import Console

from aotc.cli import options
from aotc.cli.display import say, size_text
from aotc.compiler.targets import find_targets
from aotc.errors import Error
from aotc.export.c.program import write_c
from aotc.export.linked import write_exe, write_lib
from aotc.export.model import Model
from aotc.export.spelling import BANNER, default_prefix
from aotc.files import atomic_writer, make_directory
from aotc.packaging.reader import open_bundle, read_program
from aotc.runtime import cpu_has, host_architecture

_WRITERS = {"exe": write_exe, "lib": write_lib, "c": write_c}


@click.command()
@click.argument("bundle", type=options.PATH)
@click.option(
    "--format",
    "kind",
    type=click.Choice(list(_WRITERS)),
    required=True,
    help="exe: a standalone Linux program. lib: a static library with the runtime. c: C with no VM and no heap.",
)
@click.option("-o", "--output", type=options.PATH, required=True, metavar="DIR", help="Write the files here.")
@click.option("--name", metavar="PREFIX", help="The prefix of files and C names. The default is the bundle's name.")
@click.option(
    "--target",
    "targets",
    metavar="NAME",
    multiple=True,
    help="Keep only this variant of the bundle. Repeat it for several.",
)
def export(bundle: Path, kind: str, output: Path, name: str | None, targets: Sequence[str]) -> None:
    """Turn a bundle into a program, a static library or C."""
    program = read_program(open_bundle(bundle), verify_weights=True)
    wanted = find_targets(targets, host_architecture(), cpu_has) if targets else []
    model = Model(program, default_prefix(bundle.stem) if name is None else name, wanted)
    with tempfile.TemporaryDirectory(prefix="aotc-") as folder:
        with _waiting(kind):
            files = _WRITERS[kind](model, Path(folder))
        _install(files, output, bundle)
        for file in files:
            say(f"Wrote {output / file.name} ({size_text(file.stat().st_size)})")


def _waiting(kind: str) -> contextlib.AbstractContextManager[object]:
    if kind != "exe" or not sys.stderr.isatty():
        return contextlib.nullcontext()
    return Console(stderr=True).status("Linking. The first program for an architecture builds its C library, slowly.")


def _install(files: Sequence[Path], directory: Path, bundle: Path) -> None:
    """No file takes its place before all are written."""
    make_directory(directory)
    for file in files:
        options.check_destination(directory / file.name, [bundle])
        if _is_generated(file) and (directory / file.name).is_file() and not _is_generated(directory / file.name):
            raise Error(f"will not overwrite {directory / file.name}, which aotc did not write; give another --name")
    with contextlib.ExitStack() as stack:
        for file in files:
            stream = stack.enter_context(atomic_writer(directory / file.name))
            with file.open("rb") as source:
                shutil.copyfileobj(source, stream)
            stream.flush()
    for file in files:
        shutil.copymode(file, directory / file.name)


def _is_generated(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(BANNER)) == BANNER.encode()
