"""The instructions that sum products of narrow numbers into 32-bit lanes. A target lists those that it has.

Each takes the running totals, one group of the left factor, and that group of the right factor for each lane.
"""

from collections.abc import Callable
from dataclasses import dataclass

from aotc.compiler.kernels import instructions
from aotc.compiler.kernels.instructions import as_integers, binary, emit, integer_type, like, widened, with_lanes
from aotc.ir.mlir import ir
from aotc.support.dtypes import BF16, F16, F32, HALVES, I8, I16, I32, U8, Array, DType, integer_range
from aotc.targets.target import Target


@dataclass(frozen=True)
class DotProduct:
    group: int
    """How many products one lane sums in one step."""
    left_types: tuple[DType, ...]
    step: Callable[[ir.Value, ir.Value, ir.Value, DType], ir.Value]
    right_type: DType = I8
    cost: int = 1
    """In instructions."""
    temporaries: int = 0
    """The vector registers that a step needs besides its operands."""
    largest_pair: int | None = None
    """The step is exact only if no two neighbouring weights sum to more than this, either way."""
    narrowest: int = 4
    """The fewest lanes that the step takes. It takes any larger power of two, up to the target's vectors."""
    has_scalar_totals: bool = False
    """Whether a step reduces whole vectors into one general register. It then takes only one lane."""
    largest_tile: tuple[int, int] | None = None
    """The rows and vectors that fit, if the totals compete for registers with addresses, or with hoisted operands."""
    finish: Callable[[ir.Value], ir.Value] | None = None
    """Gives the sums, if steps keep them in a form of their own. That starts as zero, and holds `most_steps`."""
    most_steps: int = 0
    splits_groups: bool = False
    """Whether a vector of weights holds the first half of each lane's group, and then all the second halves."""
    pairs_rows: bool = False
    """Whether a step takes the groups of two rows and of two lanes, and its totals are their 2 x 2 sums."""

    @property
    def total_type(self) -> DType:
        return F32 if self.right_type in HALVES else I32

    def is_exact_for(self, weights: Array | None) -> bool:
        """None stands for weights that only the run knows."""
        if self.largest_pair is None:
            return True
        limits = integer_range(self.right_type) if weights is None else (weights.min(), weights.max())
        return 2 * max(abs(int(each)) for each in limits) <= self.largest_pair

    def lanes_for(self, count: int) -> int:
        return max(self.narrowest, 1 << (count - 1).bit_length())

    @property
    def rate(self) -> float:
        """Products for each lane and instruction."""
        return self.group / self.cost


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


def x86_intrinsic(name: str, result: ir.Type, *operands: ir.Value) -> ir.Value:
    bits = result.shape[0] * result.element_type.width
    intrinsics = {
        "pmaddwd": {128: "sse2.pmadd.wd", 256: "avx2.pmadd.wd", 512: "avx512.pmaddw.d.512"},
        "pmaddubsw": {128: "ssse3.pmadd.ub.sw.128", 256: "avx2.pmadd.ub.sw", 512: "avx512.pmaddubs.w.512"},
        "vpdpwssd": {bits: f"avx512.vpdpwssd.{bits}"},
        "vpdpbusd": {bits: f"avx512.vpdpbusd.{bits}"},
    }
    regular = {128: f"sse2.{name}.128", 256: f"avx2.{name}", 512: f"avx512.{name}.512"}
    return intrinsic(f"x86.{intrinsics.get(name, regular)[bits]}", result, *operands)


def _vpdpbusd(totals: ir.Value, left: ir.Value, right: ir.Value, _: DType) -> ir.Value:
    return x86_intrinsic("vpdpbusd", totals.type, totals, repeated(left, totals.type.shape[0]), right)


def _pmaddubsw(totals: ir.Value, left: ir.Value, right: ir.Value, _: DType) -> ir.Value:
    return _pmaddubsw_by_lanes(totals, repeated(left, totals.type.shape[0]), right)


def _pmaddubsw_doubled(totals: ir.Value, left: ir.Value, right: ir.Value, _: DType) -> ir.Value:
    """Exact only for the weights that `aotc.compiler.kernels.doubled` gives it."""
    lanes = totals.type.shape[0]
    first, second = (
        byte_pairs(
            repeated(instructions.shuffle(left, left, range(n, n + 4)), lanes),
            instructions.shuffle(right, right, range(n * lanes, (n + 4) * lanes)),
        )
        for n in (0, 4)
    )
    return binary("addi", totals, _add_words(binary("addi", first, second)))


def _pmaddubsw_by_lanes(totals: ir.Value, left: ir.Value, right: ir.Value) -> ir.Value:
    return binary("addi", totals, _add_words(byte_pairs(left, right)))


def byte_pairs(unsigned: ir.Value, signed: ir.Value) -> ir.Value:
    """The sums of neighbouring products, saturated to 16 bits."""
    return x86_intrinsic("pmaddubsw", widened(integer_type(16), signed.type.shape[0] // 2), unsigned, signed)


def _vpdpbusd_reversed(totals: ir.Value, left: ir.Value, right: ir.Value, _: DType) -> ir.Value:
    return x86_intrinsic("vpdpbusd", totals.type, totals, right, repeated(left, totals.type.shape[0]))


def _pmaddubsw_reversed(totals: ir.Value, left: ir.Value, right: ir.Value, _: DType) -> ir.Value:
    """Each lane keeps two 16-bit sums."""
    pairs = byte_pairs(right, repeated(left, totals.type.shape[0]))
    return emit("llvm.bitcast", totals.type, _in_order(binary("addi", as_integers(totals, 2), pairs)))


def _in_order(total: ir.Value) -> ir.Value:
    """LLVM would regroup the unrolled sums total by total, and spill the operands that the totals share."""
    fixed = ir.UnitAttr.get()
    return emit("llvm.inline_asm", total.type, total, asm_string="", constraints="=v,0", has_side_effects=fixed)


def _add_words(sums: ir.Value) -> ir.Value:
    """The two 16-bit sums in each 32 bits, as one."""
    words = as_integers(sums, 2)
    return x86_intrinsic("pmaddwd", widened(integer_type(32), words.type.shape[0] // 2), words, like(1, words))


def _pmaddwd(totals: ir.Value, left: ir.Value, right: ir.Value, left_type: DType) -> ir.Value:
    wide = instructions.resize(repeated(left, totals.type.shape[0]), 16, signed=left_type == I8)
    return binary("addi", totals, x86_intrinsic("pmaddwd", totals.type, wide, instructions.resize(right, 16)))


def _vpdpwssd(totals: ir.Value, left: ir.Value, right: ir.Value, _: DType) -> ir.Value:
    return x86_intrinsic("vpdpwssd", totals.type, totals, repeated(left, totals.type.shape[0]), right)


def _dot_i16x8(totals: ir.Value, left: ir.Value, right: ir.Value, left_type: DType) -> ir.Value:
    wide = instructions.resize(repeated(left, totals.type.shape[0]), 16, signed=left_type == I8)
    return binary("addi", totals, intrinsic("wasm.dot", totals.type, wide, instructions.resize(right, 16)))


def _sdot(totals: ir.Value, left: ir.Value, right: ir.Value, _: DType) -> ir.Value:
    """In the form that names a lane. Given the intrinsic, LLVM spends a vector operation on broadcasting each group."""
    group, text = emit("llvm.bitcast", ir.F32Type.get(), left), "sdot $0.4s, $2.16b, $3.4b[0]"
    return emit("llvm.inline_asm", totals.type, totals, right, group, asm_string=text, constraints="=w,0,w,w")


def _short_products(left: ir.Value, right: ir.Value, lanes: int) -> ir.Value:
    return binary("muli", instructions.resize(repeated(left, lanes), 16), instructions.resize(right, 16))


def _smull(totals: ir.Value, left: ir.Value, right: ir.Value, _: DType) -> ir.Value:
    products = _short_products(left, right, totals.type.shape[0])
    return binary("addi", totals, intrinsic("aarch64.neon.saddlp", totals.type, products))


def _smlal(totals: ir.Value, left: ir.Value, right: ir.Value, _: DType) -> ir.Value:
    """Two products share a 16-bit lane before they are widened."""
    low, high = (
        _short_products(
            instructions.shuffle(left, left, (n, n + 1)), instructions.shuffle(right, right, range(4 * n, 4 * n + 8)), 4
        )
        for n in (0, 2)
    )
    return binary("addi", totals, intrinsic("aarch64.neon.saddlp", totals.type, binary("addi", low, high)))


def _vmull(totals: ir.Value, left: ir.Value, right: ir.Value, _: DType) -> ir.Value:
    return intrinsic("arm.neon.vpadals", totals.type, totals, _short_products(left, right, totals.type.shape[0]))


def _vmladav(total: ir.Value, left: ir.Value, right: ir.Value, left_type: DType) -> ir.Value:
    bits = 128 // left.type.shape[0]
    factors = instructions.resize(left, bits, signed=left_type == I8), instructions.resize(right, bits)
    off = like(0, total)  # The flags are: unsigned, subtract, exchange.
    return intrinsic("arm.mve.vmldava", total.type, off, off, off, total, *factors)


def halves(group: ir.Value, dtype: DType) -> list[ir.Value]:
    """Bytes 0 and 2 as two 16-bit integers, and then bytes 1 and 3."""
    word = emit("llvm.bitcast", integer_type(32), group)
    rotated = intrinsic("fshr", word.type, word, word, like(8, word))
    return [intrinsic("arm.sxtb16" if dtype == I8 else "arm.uxtb16", word.type, each) for each in (word, rotated)]


def _smlad(total: ir.Value, left: ir.Value, right: ir.Value, left_type: DType) -> ir.Value:
    for factors in zip(halves(left, left_type), halves(right, I8), strict=True):
        total = intrinsic("arm.smlad", total.type, *factors, total)
    return total


def _smmla(totals: ir.Value, left: ir.Value, right: ir.Value, _: DType) -> ir.Value:
    return intrinsic("aarch64.neon.smmla", totals.type, totals, left, right)


def _as_floats(bits: ir.Value, dtype: DType) -> ir.Value:
    count = bits.type.shape[0] * bits.type.element_type.width // 16
    return emit("llvm.bitcast", widened(instructions.half_type(dtype), count), bits)


def _vdpbf16ps(totals: ir.Value, left: ir.Value, right: ir.Value, _: DType) -> ir.Value:
    lanes = totals.type.shape[0]
    factors = (_as_floats(each, BF16) for each in (right, repeated(left, lanes)))
    return intrinsic(f"x86.avx512bf16.dpbf16ps.{32 * lanes}", totals.type, totals, *factors)


def _bfdot(totals: ir.Value, left: ir.Value, right: ir.Value, _: DType) -> ir.Value:
    return intrinsic(
        "aarch64.neon.bfdot", totals.type, totals, *(_as_floats(x, BF16) for x in (right, repeated(left, 4)))
    )


def _bfmmla(totals: ir.Value, left: ir.Value, right: ir.Value, _: DType) -> ir.Value:
    return intrinsic("aarch64.neon.bfmmla", totals.type, totals, _as_floats(left, BF16), _as_floats(right, BF16))


def _fma_f16(totals: ir.Value, left: ir.Value, right: ir.Value, _: DType) -> ir.Value:
    """Each lane keeps two float16 sums."""
    operands = [_as_floats(each, F16) for each in (repeated(left, totals.type.shape[0]), right, totals)]
    return emit("llvm.bitcast", totals.type, emit("math.fma", operands[0].type, *operands))


def _add_halves(totals: ir.Value) -> ir.Value:
    halves, places = _as_floats(totals, F16), range(2 * totals.type.shape[0])
    even, odd = (emit("arith.extf", totals.type, instructions.shuffle(halves, halves, places[n::2])) for n in (0, 1))
    return binary("addf", even, odd)


DOUBLED = "pmaddubsw.doubled"
"""Two steps of `pmaddubsw`, with a generator of their own. No target lists it: it is a choice of tile."""
DOT_PRODUCTS = {
    "vpdpbusd": DotProduct(4, (U8,), _vpdpbusd),
    # The sum of each pair saturates at 16 bits, and 255 * 128 is the most that fits.
    "pmaddubsw": DotProduct(4, (U8,), _pmaddubsw, cost=3, temporaries=2, largest_pair=128),
    DOUBLED: DotProduct(8, (U8,), _pmaddubsw_doubled, cost=5, temporaries=5, largest_pair=128, largest_tile=(4, 2)),
    "vpdpbusd.reversed": DotProduct(4, (I8,), _vpdpbusd_reversed, U8),
    # Eight steps of 127 * 32 fit 16 bits.
    "pmaddubsw.reversed": DotProduct(
        4, (I8,), _pmaddubsw_reversed, U8, cost=2, temporaries=1, largest_pair=32, finish=_add_words, most_steps=8
    ),
    "pmaddwd": DotProduct(2, (U8, I8, I16), _pmaddwd, cost=2, temporaries=1),
    "pmaddwd.words": DotProduct(2, (I16,), _pmaddwd, I16, cost=2, temporaries=1),
    "vpdpwssd": DotProduct(2, (I16,), _vpdpwssd, I16),
    "smmla": DotProduct(8, (I8,), _smmla, temporaries=8, pairs_rows=True),
    "sdot": DotProduct(4, (I8,), _sdot),
    "dot_i16x8": DotProduct(2, (U8, I8), _dot_i16x8, cost=2, temporaries=1),
    "dot_i16x8.words": DotProduct(2, (I16,), _dot_i16x8, I16, cost=2, temporaries=1),
    # 2 * 128 * 127 fits 16 bits.
    "smlal": DotProduct(4, (I8,), _smlal, cost=3, largest_tile=(4, 3), largest_pair=254, splits_groups=True),
    "smull": DotProduct(2, (I8,), _smull, cost=2, temporaries=6),
    "vmull": DotProduct(2, (I8,), _vmull, cost=2, temporaries=5),
    # Helium's totals must be in even-numbered registers, of which there are seven.
    "vmladav.s8": DotProduct(16, (I8,), _vmladav, narrowest=1, has_scalar_totals=True, largest_tile=(1, 1)),
    "vmladav.s16": DotProduct(8, (I8, U8), _vmladav, narrowest=1, has_scalar_totals=True, largest_tile=(1, 1)),
    "smlad": DotProduct(4, (I8, U8), _smlad, cost=2, narrowest=1, largest_tile=(1, 4)),
    "vdpbf16ps": DotProduct(2, (BF16,), _vdpbf16ps, BF16),
    "bfmmla": DotProduct(4, (BF16,), _bfmmla, BF16, temporaries=8, pairs_rows=True),
    "bfdot": DotProduct(2, (BF16,), _bfdot, BF16),
    # A float16 sum of 64 terms loses less than rounding its factors to bfloat16 would.
    "fma.f16": DotProduct(
        2, (F16,), _fma_f16, F16, temporaries=1, largest_tile=(6, 8), finish=_add_halves, most_steps=64
    ),
}


def reduced_type(target: Target) -> DType:
    return DOT_PRODUCTS[target.reduced_products[0]].right_type


LaneProduct = Callable[[ir.Value, ir.Value, ir.Value], ir.Value]
"""Adds to each lane of the totals the dot product of that lane's 32 bits in the two factors."""


def _by_lanes(itemsize: int, step: LaneProduct) -> LaneProduct:
    """For any number of lanes, where `step` takes whole registers, and factors of `itemsize` bytes."""

    def padded_step(totals: ir.Value, left: ir.Value, right: ir.Value) -> ir.Value:
        own = instructions.width_of(totals) or 1
        lanes = max(4, 1 << (own - 1).bit_length())
        factors = (as_integers(with_lanes(each, lanes), itemsize) for each in (left, right))
        return with_lanes(step(with_lanes(totals, lanes), *factors), own)

    return padded_step


WORD_PRODUCTS = {
    "pmaddwd": _by_lanes(2, lambda totals, *pair: binary("addi", totals, x86_intrinsic("pmaddwd", totals.type, *pair))),
    "vpdpwssd": _by_lanes(2, lambda totals, *pair: x86_intrinsic("vpdpwssd", totals.type, totals, *pair)),
    "dot_i16x8": _by_lanes(2, lambda totals, *pair: binary("addi", totals, intrinsic("wasm.dot", totals.type, *pair))),
}
"""They multiply widened bytes: if the high word of one factor is zero, the dot product of two words is the product."""
COLUMN_PRODUCTS = {
    "vpdpbusd": _by_lanes(1, lambda totals, *pair: x86_intrinsic("vpdpbusd", totals.type, totals, *pair)),
    "pmaddubsw": _by_lanes(1, _pmaddubsw_by_lanes),
    "sdot": _by_lanes(1, lambda totals, *pair: intrinsic("aarch64.neon.sdot", totals.type, totals, *pair)),
}
"""The dot products of bytes in which each lane has its own group of the left factor too."""
