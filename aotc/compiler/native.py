"""Drives clang and lld: from LLVM IR to one flat image that runs at any address."""

import struct
from collections.abc import Sequence
from pathlib import Path

from aotc import toolchain
from aotc.compiler.targets import Target

# The generators have already vectorised and unrolled what is worth it.
_FLAGS = ("-O2", "-fPIC", "-g0", "-fno-vectorize", "-fno-slp-vectorize", "-fno-unroll-loops", "-Wno-override-module")

_LINKER_SCRIPT = """SECTIONS {{
  . = 0;
  .image : {{ {entries} *(.rodata .rodata.*) *(.text .text.*) }}
  /DISCARD/ : {{ *(.eh_frame .ARM.exidx* .comment .note.*) }}
}}"""


def compile_object(source: Path, target: Target) -> Path:
    return _compile(source, target, "-c", ".o")


def compile_assembly(source: Path, target: Target) -> str:
    return _compile(source, target, "-S", ".s").read_text()


def _compile(source: Path, target: Target, mode: str, suffix: str) -> Path:
    output = source.with_suffix(suffix)
    machine = ("-target", target.triple, f"-mcpu={target.cpu}")
    toolchain.cc(*_FLAGS, *machine, mode, source.name, "-o", output.name, cwd=source.parent)
    return output


def link_image(objects: Sequence[Path], kernels: Sequence[str], folder: Path) -> tuple[bytes, tuple[int, ...]]:
    """The image, and the offset of each kernel in it. The linker itself writes those at the image's start."""
    (folder / "image.ld").write_text(_LINKER_SCRIPT.format(entries=" ".join(f"LONG({name})" for name in kernels)))
    options = ("-static", "--no-undefined", "-e", "0", "-T", "image.ld", "--oformat", "binary")
    toolchain.ld(*options, *objects, "-o", "image.bin", cwd=folder)
    image = (folder / "image.bin").read_bytes()
    return image, struct.unpack_from(f"<{len(kernels)}I", image)
