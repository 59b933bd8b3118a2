"""Writing files so that a failure loses nothing, and the user's cache."""

import atexit
import contextlib
import functools
import os
import secrets
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, TypeAlias

from aotc.errors import Error

StrPath: TypeAlias = str | os.PathLike[str]


@contextlib.contextmanager
def atomic_writer(path: StrPath) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is whole. Of several writers, the last one wins."""
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            with open(path, "wb") as stream:  # A pipe or a device must be written to, never replaced.
                yield stream
        else:
            with _replacement(Path(os.path.realpath(path))) as stream:
                yield stream
    except OSError as error:
        raise Error(f"cannot write {os.fspath(path)}: {error.strerror or error}") from error


@contextlib.contextmanager
def _replacement(path: Path) -> Iterator[BinaryIO]:
    partial = path.with_name(f".aotc-{secrets.token_hex(8)}.partial")
    try:
        with partial.open("xb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        with contextlib.suppress(FileNotFoundError):
            shutil.copymode(path, partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_atomically(path: StrPath, data: bytes | memoryview) -> None:
    with atomic_writer(path) as stream:
        stream.write(data)


def make_directory(directory: Path) -> None:
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise Error(f"cannot make the directory {directory}: {error.strerror}") from error


def cache_directory() -> Path:
    """The user's cache, or a private directory that lasts as long as the process if that cannot be written."""
    try:
        directory = _preferred_cache()
        directory.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory).close()
    except (OSError, RuntimeError):  # RuntimeError: the user has no home
        return _temporary_cache()
    return directory.absolute()


def _preferred_cache() -> Path:
    if chosen := os.environ.get("AOTC_CACHE_DIR"):
        return Path(chosen)
    if base := os.environ.get("XDG_CACHE_HOME"):
        return Path(base, "aotc")
    return Path.home() / ("Library/Caches" if sys.platform == "darwin" else ".cache") / "aotc"


@functools.cache
def _temporary_cache() -> Path:
    try:
        directory = Path(tempfile.mkdtemp(prefix="aotc-"))
    except OSError as error:
        raise Error(f"no cache directory can be written ({error}); set AOTC_CACHE_DIR to one") from error
    owner = os.getpid()

    @atexit.register
    def remove() -> None:
        if os.getpid() == owner:  # A forked child must leave it to its parent.
            shutil.rmtree(directory, ignore_errors=True)

    return directory
