"""The instructions that sum products of 8-bit integers into 32-bit lanes. A target lists those that it has.

Each takes the running totals, one group of the left factor, and that group of the right factor for each lane.
"""

from collections.abc import Callable
from dataclasses import dataclass

from aotc.compiler.kernels import instructions
from aotc.compiler.kernels.instructions import binary, emit, integer_type, widened
from aotc.dtypes import I8, U8, DType
from aotc.ir.mlir import ir


@dataclass(frozen=True)
class DotProduct:
    group: int
    """How many products one lane sums in one step."""
    left_types: tuple[DType, ...]
    step: Callable[[ir.Value, ir.Value, ir.Value, DType], ir.Value]
    cost: int = 1
    """In instructions."""
    temporaries: int = 0
    """The vector registers that a step needs besides its operands."""
    largest_pair: int | None = None
    """The step is exact only if no two neighbouring weights sum to more than this, either way."""
    narrowest: int = 4
    """The fewest lanes that the step takes. It takes any larger power of two, up to the target's vectors."""


def intrinsic(name: str, result: ir.Type, *operands: ir.Value) -> ir.Value:
    segments = {"operandSegmentSizes": [len(operands), 0], "op_bundle_sizes": []}
    sizes = {key: ir.DenseI32ArrayAttr.get(value) for key, value in segments.items()}
    return emit("llvm.call_intrinsic", result, *operands, intrin=f"llvm.{name}", **sizes)


def repeated(group: ir.Value, lanes: int) -> ir.Value:
    """A vector of small integers, once for each lane."""
    count, element = group.type.shape[0], group.type.element_type
    word = integer_type(count * element.width)
    return emit(
        "llvm.bitcast", widened(element, count * lanes), instructions.splat(emit("llvm.bitcast", word, group), lanes)
    )


def _x86(name: str, result: ir.Type, *operands: ir.Value) -> ir.Value:
    bits = result.shape[0] * result.element_type.width
    spellings = {
        "pmaddwd": {128: "sse2.pmadd.wd", 256: "avx2.pmadd.wd", 512: "avx512.pmaddw.d.512"},
        "pmaddubsw": {128: "ssse3.pmadd.ub.sw.128", 256: "avx2.pmadd.ub.sw", 512: "avx512.pmaddubs.w.512"},
        "vpdpbusd": {bits: f"avx512.vpdpbusd.{bits}"},
    }
    return intrinsic(f"x86.{spellings[name][bits]}", result, *operands)


def _vpdpbusd(totals: ir.Value, left: ir.Value, right: ir.Value, _: DType) -> ir.Value:
    return _x86("vpdpbusd", totals.type, totals, repeated(left, totals.type.shape[0]), right)


def _pmaddubsw(totals: ir.Value, left: ir.Value, right: ir.Value, _: DType) -> ir.Value:
    lanes = totals.type.shape[0]
    pairs = _x86("pmaddubsw", widened(integer_type(16), 2 * lanes), repeated(left, lanes), right)
    return binary("addi", totals, _x86("pmaddwd", totals.type, pairs, instructions.like(1, pairs)))


def _pmaddwd(totals: ir.Value, left: ir.Value, right: ir.Value, left_type: DType) -> ir.Value:
    wide = instructions.resize(repeated(left, totals.type.shape[0]), 16, signed=left_type == I8)
    return binary("addi", totals, _x86("pmaddwd", totals.type, wide, instructions.resize(right, 16)))


DOT_PRODUCTS = {
    "vpdpbusd": DotProduct(4, (U8,), _vpdpbusd),
    # The sum of each pair saturates at 16 bits, and 255 * 128 is the most that fits.
    "pmaddubsw": DotProduct(4, (U8,), _pmaddubsw, cost=3, temporaries=2, largest_pair=128),
    "pmaddwd": DotProduct(2, (U8, I8), _pmaddwd, cost=2, temporaries=1),
}
