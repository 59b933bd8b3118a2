"""Runs clang and lld from the ziglang package, so that no system compiler is needed."""

import functools
import importlib.util
import os
import subprocess
from pathlib import Path

from aotc.errors import Error
from aotc.files import StrPath, cache_directory

# clang takes search paths and options from these, and zig a C library; a build must not depend on the user's shell.
_IGNORED_VARIABLES = ("CPATH", "C_INCLUDE_PATH", "CCC_OVERRIDE_OPTIONS", "LIBRARY_PATH", "ZIG_LIBC", "ZIG_LIB_DIR")
_CACHE_VARIABLES = ("ZIG_GLOBAL_CACHE_DIR", "ZIG_LOCAL_CACHE_DIR")


class ToolchainError(Error):
    """The compiler or the linker is missing, or failed."""


def cc(*arguments: StrPath, cwd: StrPath | None = None) -> str:
    """Runs clang and returns what it printed."""
    return _run_zig("cc", arguments, cwd)


def assemble(*arguments: StrPath, cwd: Path) -> str:
    """As `cc`, but apart from zig's cache, which does not see what `.incbin` includes and would keep a copy of it."""
    return _run_zig("cc", ("-c", *arguments), cwd, cache=cwd / "zig-cache")


def ld(*arguments: StrPath, cwd: StrPath | None = None) -> str:
    """Runs the ELF linker and returns what it printed."""
    return _run_zig("ld.lld", arguments, cwd)


def ar(*arguments: StrPath, cwd: StrPath | None = None) -> str:
    """Runs the archiver and returns what it printed."""
    return _run_zig("ar", arguments, cwd)


def build_zig_object(*arguments: StrPath, cwd: StrPath | None = None) -> str:
    """Compiles a source file in the Zig language."""
    return _run_zig("build-obj", arguments, cwd)


def library_directory() -> Path:
    """The sources of the support libraries that come with zig."""
    return _zig_path().with_name("lib")


@functools.cache
def _zig_path() -> Path:
    spec = importlib.util.find_spec("ziglang")
    if spec is None or spec.origin is None:
        raise ToolchainError("the ziglang package, which holds aotc's compiler, is missing; reinstall aotc with pip")
    return Path(spec.origin).with_name("zig.exe" if os.name == "nt" else "zig")


def _environment(private_cache: Path | None) -> dict[str, str]:
    environment = {name: value for name, value in os.environ.items() if name not in _IGNORED_VARIABLES}
    if private_cache:
        return environment | dict.fromkeys(_CACHE_VARIABLES, str(private_cache.absolute()))
    return dict.fromkeys(_CACHE_VARIABLES, str(cache_directory() / "zig")) | environment


def _run_zig(tool: str, arguments: tuple[StrPath, ...], cwd: StrPath | None, cache: Path | None = None) -> str:
    try:
        result = subprocess.run(
            [_zig_path(), tool, *arguments],
            cwd=cwd,
            env=_environment(cache),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
    except OSError as error:
        raise ToolchainError(f"cannot start the compiler ({error}); try reinstalling the ziglang package") from error
    if result.returncode != 0:
        how = f"was killed by signal {-result.returncode}" if result.returncode < 0 else "failed"
        raise ToolchainError(f"zig {tool} {how}:\n{result.stderr.strip()[:4000]}")
    return result.stdout
