"""Narrows four vectors of 32-bit integers into one of bytes, in four instructions that also clamp.

Left to itself, LLVM clamps and narrows each vector apart, which takes three times as many on x86.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from aotc.compiler.kernels import instructions
from aotc.compiler.kernels.dot_products import x86_intrinsic
from aotc.compiler.kernels.instructions import BLOCK_BYTES, as_integers, integer_type, widened
from aotc.ir.mlir import ir
from aotc.ir.scalar import Expr
from aotc.support import dtypes
from aotc.support.dtypes import I8, I32, U8, DType

VECTORS_IN_A_PACK = 4
PACKED_WIDTHS = (4, 8, 16)


@dataclass(frozen=True)
class Saturation:
    """`clamp(wide, low, high)` as a byte that holds every such value."""

    wide: Expr
    low: int
    high: int
    dtype: DType


def as_saturation(value: Expr) -> Saturation | None:
    if value.op != "cast" or value.dtype not in (I8, U8) or (clamped := value.args[0]).dtype != I32:
        return None
    if clamped.op != "min" or clamped.args[0].op != "max":
        return None
    (wide, low), high = clamped.args[0].args, clamped.args[1]
    least, most = dtypes.integer_range(value.dtype)
    fits = low.op == high.op == "constant" and least <= int(low.value) <= int(high.value) <= most
    return Saturation(wide, int(low.value), int(high.value), value.dtype) if fits else None


def packed(vectors: Sequence[ir.Value], saturation: Saturation) -> list[ir.Value]:
    """The bytes of each vector. They are parts of one, so LLVM merges their stores where they are adjacent."""
    lanes, sign = vectors[0].type.shape[0], "s" if saturation.dtype == I8 else "u"
    shorts = [x86_intrinsic("packssdw", widened(integer_type(16), 2 * lanes), *vectors[n : n + 2]) for n in (0, 2)]
    words = as_integers(x86_intrinsic(f"pack{sign}swb", widened(integer_type(8), 4 * lanes), *shorts), 4)
    # Each block holds one word of each vector.
    places = [block * VECTORS_IN_A_PACK + n for n in range(len(vectors)) for block in range(4 * lanes // BLOCK_BYTES)]
    result = as_integers(instructions.shuffle(words, words, places), 1)
    for function, limit in (("max", saturation.low), ("min", saturation.high)):
        result = instructions.binary(f"{function}{sign}i", result, instructions.like(limit, result))
    return [instructions.shuffle(result, result, range(n * lanes, (n + 1) * lanes)) for n in range(len(vectors))]
