"""Drives clang and lld: from LLVM IR to one flat image that runs at any address."""

import struct
from collections.abc import Sequence
from pathlib import Path

from aotc.hal.cpu.support_library import link_with_support
from aotc.support import zig
from aotc.targets.target import Target

# The generators have already vectorised and unrolled what is worth it.
_FLAGS = ("-O2", "-fPIC", "-g0", "-fno-vectorize", "-fno-slp-vectorize", "-fno-unroll-loops", "-Wno-override-module")
_C_FLAGS = (
    *("-std=c99", "-O2", "-fPIC", "-g0", "-fno-sanitize=undefined", "-fno-stack-protector", "-fno-jump-tables"),
    *("-fbuiltin", "-fno-math-errno", "-fno-builtin-memset", "-fno-builtin-memcpy", "-fno-builtin-memmove"),
    *("-mno-red-zone", "-fstack-clash-protection"),  # for Windows
)
_HEADERS = Path(__file__).with_name("include")

_LINKER_FLAGS = ("-static", "--no-undefined", "--gc-sections", "--pic-veneer", "-e", "0", "--oformat", "binary")
_LINKER_SCRIPT = """SECTIONS {{
  . = 0;
  .image : {{ {entries} *(.rodata .rodata.* .srodata .srodata.*) *(.text .text.*) }}
  .data : {{ *(.data .data.* .sdata .sdata.* .bss .bss.* .sbss .sbss.* .got .got.*) }}
  /DISCARD/ : {{ *(.eh_frame .ARM.exidx* .ARM.extab* .comment .note.*) }}
}}
ASSERT(SIZEOF(.data) == 0, "kernels must have no writable data and hold no addresses")"""


def compile_object(source: Path, target: Target) -> Path:
    return _compile(source, target, "-c", ".o")


def compile_c(source: Path, target: Target) -> Path:
    """Printed kernels. A square root must be an instruction, and no loop may turn into a call of the C library."""
    return _compile_c(source, target, ".o", "-c")


def lower_c(source: Path, target: Target, *flags: str) -> Path:
    """The same, as far as the optimised LLVM IR that `compile_object` takes."""
    return _compile_c(source, target, ".ll", "-S", "-emit-llvm", *flags)


def _compile_c(source: Path, target: Target, suffix: str, *flags: str) -> Path:
    """Of the C library, a custom operator sees only what the support routines hold."""
    output = source.with_suffix(suffix)
    machine = ("-target", target.triple, f"-mcpu={target.cpu}")
    headers = ("-nostdinc", "-I", _HEADERS, "-isystem", zig.library_directory() / "include")
    zig.cc(*_C_FLAGS, *machine, *headers, *flags, source.name, "-o", output.name, cwd=source.parent)
    return output


def frames(objects: Sequence[Path]) -> list[int] | None:
    """The stack that each function of these objects takes, or None if some function's is not fixed."""
    rows = [line.split("\t") for each in objects for line in each.with_suffix(".su").read_text("utf-8").splitlines()]
    return [int(size) for *_, size, _ in rows] if all(kind == "static" for *_, kind in rows) else None


def largest_frame(objects: Sequence[Path]) -> int | None:
    return max(frames(objects) or (), default=None)


def compile_assembly(source: Path, target: Target) -> str:
    return _compile(source, target, "-S", ".s").read_text("utf-8")


def _compile(source: Path, target: Target, mode: str, suffix: str) -> Path:
    output = source.with_suffix(suffix)
    machine = ("-target", target.triple, f"-mcpu={target.cpu}")
    options = (word for option in target.llvm_options for word in ("-mllvm", option))
    frames = ("-stack-usage-file", source.with_suffix(".su").name)
    zig.compile_ir((*_FLAGS, *machine, *options, mode), source, output, *frames)
    return output


def link_image(
    objects: Sequence[Path], kernels: Sequence[str], target: Target, folder: Path
) -> tuple[bytes, tuple[int, ...]]:
    """The image, and the offset of each kernel in it. The linker itself writes those at the image's start."""
    (folder / "image.ld").write_text(_LINKER_SCRIPT.format(entries=" ".join(f"LONG({name})" for name in kernels)))
    flags = (*_LINKER_FLAGS, *target.linker_flags)
    link_with_support(zig.ld, (*flags, "-T", "image.ld", "-o", "image.bin", *objects), target, folder)
    image = (folder / "image.bin").read_bytes()
    return image, struct.unpack_from(f"<{len(kernels)}I", image)
