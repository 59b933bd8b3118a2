"""Narrows four vectors of 32-bit numbers into one of bytes, in four instructions that also clamp.

Left to itself, LLVM clamps and narrows each vector apart, which takes three times as many on x86.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from aotc.compiler.kernels import instructions
from aotc.compiler.kernels.dot_products import intrinsic, x86_intrinsic
from aotc.compiler.kernels.instructions import BLOCK_BYTES, as_integers, emit, integer_type, like, number, widened
from aotc.ir import scalar
from aotc.ir.mlir import ir
from aotc.ir.quantized_definitions import as_rounded
from aotc.ir.scalar import Expr
from aotc.support import dtypes
from aotc.support.dtypes import F32, I8, I32, U8, DType

VECTORS_IN_A_PACK = 4
PACKED_WIDTHS = (4, 8, 16)
_CURRENT_ROUNDING_MODE = 4


@dataclass(frozen=True)
class Saturation:
    """`clamp(wide + offset, low, high)` as a byte that holds every such value. A float32 is first rounded to even."""

    wide: Expr
    low: int
    high: int
    dtype: DType
    offset: int = 0


def as_saturation(value: Expr) -> Saturation | None:
    if value.op != "cast" or value.dtype not in (I8, U8) or (clamped := value.args[0]).dtype != I32:
        return None
    if rounded := as_rounded(value):
        # The conversion gives the lowest integer for whatever is out of its range, so only the top needs a limit.
        limited = scalar.apply("min", rounded.steps, rounded.high - rounded.zero_point)
        return Saturation(limited, rounded.low, dtypes.integer_range(value.dtype)[1], value.dtype, rounded.zero_point)
    offset = 0
    if clamped.op == "add" and clamped.args[1].op == "constant" and abs(int(clamped.args[1].value)) < 2**8:
        clamped, offset = clamped.args[0], int(clamped.args[1].value)
    if clamped.op != "min" or clamped.args[0].op != "max":
        return None
    (wide, bottom), top = clamped.args[0].args, clamped.args[1]
    if not bottom.op == top.op == "constant":
        return None
    (least, most), low, high = dtypes.integer_range(value.dtype), int(bottom.value) + offset, int(top.value) + offset
    return Saturation(wide, low, high, value.dtype, offset) if least <= low <= high <= most else None


def packed(vectors: Sequence[ir.Value], saturation: Saturation) -> ir.Value:
    """The bytes of each vector, one after another."""
    lanes, sign = vectors[0].type.shape[0], "s" if saturation.dtype == I8 else "u"
    vectors = list(map(_rounded, vectors)) if saturation.wide.dtype == F32 else vectors
    shorts = [x86_intrinsic("packssdw", widened(integer_type(16), 2 * lanes), *vectors[n : n + 2]) for n in (0, 2)]
    shorts = [emit("llvm.intr.sadd.sat", each.type, each, like(saturation.offset, each)) for each in shorts]
    words = as_integers(x86_intrinsic(f"pack{sign}swb", widened(integer_type(8), 4 * lanes), *shorts), 4)
    # Each block holds one word of each vector.
    places = [block * VECTORS_IN_A_PACK + n for n in range(len(vectors)) for block in range(4 * lanes // BLOCK_BYTES)]
    result = as_integers(instructions.shuffle(words, words, places), 1)
    for function, limit in (("max", saturation.low), ("min", saturation.high)):
        result = instructions.binary(f"{function}{sign}i", result, like(limit, result))
    return result


def _rounded(floats: ir.Value) -> ir.Value:
    lanes = floats.type.shape[0]
    result = widened(integer_type(32), lanes)
    if lanes < 16:
        return intrinsic("x86.sse2.cvtps2dq" if lanes == 4 else "x86.avx.cvt.ps2dq.256", result, floats)
    unused, every_lane = number(0, integer_type(32), lanes), number(-1, integer_type(16))
    mode = number(_CURRENT_ROUNDING_MODE, integer_type(32))
    return intrinsic("x86.avx512.mask.cvtps2dq.512", result, floats, unused, every_lane, mode)
