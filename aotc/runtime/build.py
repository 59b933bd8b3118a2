"""Builds the C runtime into a shared library, and its header into a cffi module, once for each version of them."""

import contextlib
import hashlib
import io
import platform
import re
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import _cffi_backend  # type: ignore[import-not-found, import-untyped, unused-ignore]

from aotc import toolchain
from aotc.errors import Error
from aotc.files import cache_directory, write_atomically

_FLAGS = ("-std=c11", "-O2", "-g0", "-fPIC", "-fno-sanitize=undefined", "-mcpu=baseline")


def source_directory() -> Path:
    """runtime_c is inside the package in a wheel, and beside it in a checkout."""
    package = Path(__file__).parents[1]
    return package / "runtime_c" if (package / "runtime_c").is_dir() else package.parent / "runtime_c"


def core_sources() -> list[Path]:
    """The files that need no operating system."""
    root = source_directory() / "src"
    return [*sorted(root.glob("*.c")), root / "drivers/cpu.c"]


def c_sources() -> list[Path]:
    """The files that make the runtime on a POSIX system."""
    root = source_directory() / "src"
    return [*core_sources(), root / "drivers/cpu_pool.c", *sorted(root.glob("platforms/posix*.c"))]


def built_runtime() -> tuple[Path, Path]:
    """The library and its cffi module. Each file appears whole, so processes may race to build them."""
    if sys.platform == "win32":
        raise Error("aotc runs models on Linux and macOS; on Windows, use WSL")
    stem = cache_directory() / f"runtime-{_fingerprint()}"
    library, bindings = stem.with_suffix(".so"), stem.with_suffix(".py")
    with contextlib.ExitStack() as stack:
        for path, build in ((library, _build_library), (bindings, _build_bindings)):
            if not path.exists():
                work = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=stem.parent)))
                write_atomically(path, build(work).read_bytes())
    return library, bindings


def _binding() -> Path:
    return source_directory() / "python/binding.c"


def _headers() -> list[Path]:
    return [source_directory() / "include/aotc.h", _binding().with_suffix(".h")]


def _fingerprint() -> str:
    machine = sys.platform, platform.machine(), platform.libc_ver(), _cffi_backend.__version__
    digest = hashlib.sha256(repr(machine).encode())
    root = source_directory()
    for path in [Path(__file__), *_headers(), _binding(), *sorted((root / "src").rglob("*.[ch]"))]:
        digest.update(path.read_bytes())
    return digest.hexdigest()[:20]


def _build_library(work: Path) -> Path:
    def compile_one(source: Path) -> Path:
        result = work / f"{source.stem}.o"
        toolchain.cc(*_FLAGS, "-I", source_directory() / "include", "-c", source, "-o", result)
        return result

    with ThreadPoolExecutor() as pool:
        objects = list(pool.map(compile_one, [*c_sources(), _binding()]))
    return link_shared(objects, work / "libaotc.so")


def link_shared(objects: list[Path], library: Path) -> Path:
    if sys.platform == "darwin":
        toolchain.cc("-shared", *objects, "-o", library)
    else:  # The process already has a C library; `zig cc` would spend seconds building stubs of one.
        toolchain.ld("-shared", "-Bsymbolic", *objects, "-o", library)
    return library


def _build_bindings(work: Path) -> Path:
    import cffi  # Parsing C is slow, and only this first use needs it.

    header = "".join(path.read_text() for path in _headers())
    header = re.sub(r"#ifdef __cplusplus.*?#endif", "", header, flags=re.DOTALL)
    ffi = cffi.FFI()
    ffi.cdef(re.sub(r"^#(?!define \w+ \d).*", "", header, flags=re.MULTILINE))
    ffi.set_source("aotc_bindings", None)
    with contextlib.redirect_stdout(io.StringIO()):  # cffi announces the file.
        ffi.emit_python_code(str(work / "bindings.py"))
    return work / "bindings.py"
