"""The routines that LLVM calls where a CPU lacks an instruction, such as soft float and 64-bit division."""

import importlib.metadata
import tempfile
from pathlib import Path

from aotc import toolchain
from aotc.compiler.targets import Target
from aotc.files import cache_directory, write_atomically

# With a section for each routine, an image takes only those that it calls.
_FLAGS = ("-OReleaseSmall", "-fPIC", "-ffunction-sections", "-fdata-sections", "-fno-builtin", "-fno-unwind-tables")


def support_library(target: Target) -> Path:
    """zig's compiler-rt as one object, which is built into the user's cache at its first use."""
    version = importlib.metadata.version("ziglang")
    library = cache_directory() / f"compiler-rt-{version}-{target.triple}-{target.cpu}.o"
    if not library.exists():
        with tempfile.TemporaryDirectory(prefix="aotc-") as folder:
            source = toolchain.library_directory() / "compiler_rt.zig"
            machine = ("-target", target.triple, "-mcpu", target.cpu)
            toolchain.build_zig_object(source, *_FLAGS, *machine, "-fstrip", "-femit-bin=library.o", cwd=folder)
            write_atomically(library, Path(folder, "library.o").read_bytes())
    return library
