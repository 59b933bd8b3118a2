"""Runs clang and lld from the ziglang package, so that no system compiler is needed.

LLVM takes each `%` in an output's path, even in its directories, for a place to put a random letter. So give every
tool its output's directory as `cwd`: paths inside that are passed as relative ones.
"""

import contextlib
import functools
import importlib.util
import os
import re
import shlex
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from aotc.support.cache import cache_directory
from aotc.support.cpus import available_cpus
from aotc.support.errors import Error
from aotc.support.files import StrPath, scratch_directory

# clang takes search paths and options from these, and zig a C library; a build must not depend on the user's shell.
_IGNORED_VARIABLES = ("CPATH", "C_INCLUDE_PATH", "CCC_OVERRIDE_OPTIONS", "LIBRARY_PATH", "ZIG_LIBC", "ZIG_LIB_DIR")
_CACHE_VARIABLES = ("ZIG_GLOBAL_CACHE_DIR", "ZIG_LOCAL_CACHE_DIR")


class ToolchainError(Error):
    """The compiler or the linker is missing, or failed."""


@contextlib.contextmanager
def job_pool() -> Iterator[ThreadPoolExecutor]:
    """Runs tools side by side. After an error or an interrupt, those that have not started never do."""
    pool = ThreadPoolExecutor(available_cpus())
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def cc(*arguments: StrPath, cwd: StrPath | None = None, linker_flags: Sequence[str] = ()) -> str:
    """Runs clang and returns what it printed. `linker_flags` are for the ELF linker."""
    cache = cache_directory() / "zig"  # To link, zig builds a C library, which is worth keeping.
    if "-c" in arguments or "-S" in arguments or "%" in str(cache):
        return _run_zig("cc", arguments, cwd, linker_flags)
    try:
        return _run_with_cache("cc", arguments, cwd, cache, linker_flags)
    except ToolchainError as error:
        raise ToolchainError(f"{error}\nIf a file in {cache} is at fault, delete that directory.") from error


def compile_ir(flags: tuple[str, ...], source: Path, output: Path, *frontend_flags: str) -> None:
    """As `cc`, for a file of LLVM IR and an output beside it.

    zig and clang's driver take longer to start than a small file takes to compile, so they are asked only once.
    """
    arguments = (*_frontend_flags(flags), *frontend_flags, "-o", output.name, "-x", "ir", source.name)
    _run_tool("-cc1", arguments, source.parent, source.parent)


@functools.cache
def _frontend_flags(flags: tuple[str, ...]) -> list[str]:
    """What the driver gives clang's front end, short of the files' names."""
    with scratch_directory() as folder:
        (folder / "empty.ll").touch()
        printed = _run_tool("cc", ("-###", *flags, "empty.ll", "-o", "empty"), folder, folder).stderr
    words = shlex.split(printed.partition('"-cc1"')[2].splitlines()[0])
    return words[: words.index("-o")]


def ld(*arguments: StrPath, cwd: StrPath | None = None) -> str:
    """Runs the ELF linker and returns what it printed."""
    return _run_zig("ld.lld", arguments, cwd)


def lld_link(*arguments: StrPath, cwd: StrPath | None = None) -> str:
    """Runs the COFF linker and returns what it printed."""
    return _run_zig("lld-link", arguments, cwd)


def wasm_ld(*arguments: StrPath, cwd: StrPath | None = None) -> str:
    """Runs the WebAssembly linker and returns what it printed."""
    return _run_zig("wasm-ld", arguments, cwd)


def dlltool(*arguments: StrPath, cwd: StrPath | None = None) -> str:
    """Makes the import library of a Windows DLL."""
    return _run_zig("dlltool", arguments, cwd)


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


def _run_zig(tool: str, arguments: tuple[StrPath, ...], cwd: StrPath | None, linker_flags: Sequence[str] = ()) -> str:
    """zig would keep a copy of every object for ever, and trust it, so its cache lasts for one run."""
    with tempfile.TemporaryDirectory(prefix="aotc-", dir=cwd) as cache:
        return _run_with_cache(tool, arguments, cwd, Path(cache).absolute(), linker_flags)


def _run_with_cache(
    tool: str, arguments: tuple[StrPath, ...], cwd: StrPath | None, cache: Path, linker_flags: Sequence[str] = ()
) -> str:
    result = _run_tool(tool, arguments, cwd, cache, shows_link=bool(linker_flags))
    if linker_flags:  # `zig cc` passes on only the few flags that it knows, so its link is done again with these.
        paths = [form for each in (cache, *arguments) for form in (each, _shortened(each, cwd))]
        ld(*_linker_arguments(result.stderr, paths), *linker_flags, cwd=cwd)
    return result.stdout


def _run_tool(
    tool: str, arguments: tuple[StrPath, ...], cwd: StrPath | None, cache: Path, *, shows_link: bool = False
) -> subprocess.CompletedProcess[str]:
    environment = {name: value for name, value in os.environ.items() if name not in _IGNORED_VARIABLES}
    environment |= {"ZIG_VERBOSE_LINK": "1"} if shows_link else {}
    try:
        result = subprocess.run(
            [_zig_path(), tool, *(_shortened(each, cwd) for each in arguments)],
            cwd=cwd,
            env=environment | dict.fromkeys(_CACHE_VARIABLES, str(cache)),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
    except OSError as error:
        raise ToolchainError(f"cannot start the compiler ({error}); try reinstalling the ziglang package") from error
    if result.returncode != 0:
        raise ToolchainError(f"zig {tool} {_ending(result.returncode)}\n{result.stderr[:4000]}".strip())
    return result


def _linker_arguments(printed: str, paths: Sequence[StrPath]) -> list[str]:
    """Those of the last link that zig printed. It quotes nothing, so a space ends one unless it is within `paths`."""
    unbroken = sorted((re.escape(str(each)) for each in paths if " " in str(each)), key=len, reverse=True)
    command = re.findall(r"^ld\.lld (.*)", printed, re.MULTILINE)[-1]
    return re.findall(f"(?:{'|'.join([*unbroken, '[^ ]'])})+", command)


def _shortened(argument: StrPath, cwd: StrPath | None) -> StrPath:
    is_inside = cwd is not None and isinstance(argument, Path) and argument.is_relative_to(cwd)
    return os.path.relpath(argument, cwd) if is_inside else argument


def _ending(status: int) -> str:
    if status > 0:
        return "failed:"
    return f"was killed ({signal.strsignal(-status)}); check that there is free memory and disk space"
