"""The primitive scalar functions as `arith` and `math` operations, on scalars or on vectors alike."""

import contextlib
from collections.abc import Hashable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any

from aotc.ir import operations
from aotc.ir.mlir import ir
from aotc.support import dtypes
from aotc.support.dtypes import BOOL, F16, F32, F64, DType
from aotc.targets.target import Target

BLOCK_BYTES = 16
"""The instructions that zip or pack two vectors do so within each block of this size."""

_constants: ContextVar[tuple[ir.Block, dict[Hashable, ir.Value]]] = ContextVar("constants")
_FLOAT = {
    **{name: f"arith.{name}f" for name in ("add", "sub", "mul", "div", "neg")},
    **{name: f"math.{name}" for name in ("sqrt", "floor", "ceil")},
    "abs": "math.absf",
    "round": "math.roundeven",
}
_INTEGER = {name: f"arith.{name}i" for name in ("add", "sub", "mul", "and", "or", "xor")}
_INTEGER_PREDICATES = {
    name: code for code, name in enumerate(["eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"])
}
_FLOAT_PREDICATES = {"equal": 1, "less": 4, "less_equal": 5, "unequal": 13, "unordered": 14}


def emit(name: str, result: ir.Type, *operands: ir.Value, **attributes: Any) -> ir.Value:
    return operations.create(name, [result], operands, **attributes).results[0]


def integer_type(bits: int) -> ir.Type:
    return ir.IntegerType.get_signless(bits)


def register_type(dtype: DType) -> ir.Type:
    """A type with no arithmetic of its own is carried as its bits."""
    if dtype in (F32, F64):
        return ir.F32Type.get() if dtype == F32 else ir.F64Type.get()
    return integer_type(1 if dtype == BOOL else 8 * dtype.itemsize)


def half_type(dtype: DType) -> ir.Type:
    """Of a 16-bit float, for the few instructions that do not take it as its bits."""
    return ir.F16Type.get() if dtype == F16 else ir.BF16Type.get()


def memory_type(dtype: DType) -> ir.Type:
    return integer_type(8) if dtype == BOOL else register_type(dtype)


def width_of(value: ir.Value) -> int | None:
    """The lanes of a vector, or None for a scalar."""
    kind = value.type
    return kind.get_dim_size(0) if isinstance(kind, ir.VectorType) else None


def widened(element: ir.Type, width: int | None) -> ir.Type:
    return element if width is None else ir.VectorType.get([width], element)


def element_of(value: ir.Value) -> ir.Type:
    return value.type if width_of(value) is None else value.type.element_type


def splat(value: ir.Value, width: int | None) -> ir.Value:
    return value if width is None or width_of(value) else emit("vector.broadcast", widened(value.type, width), value)


def shuffle(first: ir.Value, second: ir.Value, places: Sequence[int]) -> ir.Value:
    """Lanes of two vectors, counted through both. The lane for a place of -1 may hold anything."""
    result = widened(element_of(first), len(places))
    return emit("vector.shuffle", result, first, second, mask=ir.DenseI64ArrayAttr.get(list(places)))


def concatenated(first: ir.Value, second: ir.Value) -> ir.Value:
    (low,), (high,) = first.type.shape, second.type.shape
    both = max(low, high)
    return shuffle(with_lanes(first, both), with_lanes(second, both), [*range(low), *range(both, both + high)])


def as_integers(vector: ir.Value, size: int) -> ir.Value:
    """The same bits, as integers of `size` bytes."""
    count = vector.type.shape[0] * vector.type.element_type.width // (8 * size)
    return emit("llvm.bitcast", widened(integer_type(8 * size), count), vector)


def from_lanes(values: Sequence[ir.Value]) -> ir.Value:
    """A vector of these scalars. One lane is a scalar."""
    first = values[0]
    return first if len(values) == 1 else emit("vector.from_elements", widened(first.type, len(values)), *values)


def with_lanes(value: ir.Value, lanes: int) -> ir.Value:
    """`value`, cut or lengthened. One lane is a scalar."""
    own = width_of(value)
    if own is None or own == lanes:
        return splat(value, lanes if lanes > 1 else None)
    if lanes == 1:
        return emit("vector.extract", element_of(value), value, static_position=ir.DenseI64ArrayAttr.get([0]))
    return shuffle(value, value, [place if place < own else -1 for place in range(lanes)])


@contextlib.contextmanager
def constants_in(entry: ir.Block) -> Iterator[None]:
    """Within, each number is emitted once, at the start of `entry`. A quarter of all operations would be repeats."""
    token = _constants.set((entry, {}))
    try:
        yield
    finally:
        _constants.reset(token)


def number(value: float, element: ir.Type, width: int | None = None) -> ir.Value:
    entry, known = _constants.get()
    key = repr(value), element, width  # The two zeros are equal, but not the same.
    if key not in known:
        with ir.InsertionPoint.at_block_begin(entry):
            known[key] = _new_number(value, element, width)
    return known[key]


def _new_number(value: float, element: ir.Type, width: int | None) -> ir.Value:
    if isinstance(element, ir.FloatType):
        attribute = ir.FloatAttr.get(element, value)
    else:
        half = 2 ** (getattr(element, "width", 64) - 1)
        attribute = ir.IntegerAttr.get(element, (int(value) + half) % (2 * half) - half)
    return splat(emit("arith.constant", element, value=attribute), width)


def like(value: float, model: ir.Value) -> ir.Value:
    return number(value, element_of(model), width_of(model))


def binary(name: str, left: ir.Value, right: ir.Value) -> ir.Value:
    return emit(f"arith.{name}", left.type, left, right)


def compare(predicate: str, left: ir.Value, right: ir.Value) -> ir.Value:
    """A comparison by the name of an integer predicate, or of one of `_FLOAT_PREDICATES`."""
    name, codes = ("cmpf", _FLOAT_PREDICATES) if predicate in _FLOAT_PREDICATES else ("cmpi", _INTEGER_PREDICATES)
    return emit(f"arith.{name}", widened(integer_type(1), width_of(left)), left, right, predicate=codes[predicate])


def select(condition: ir.Value, chosen: ir.Value, otherwise: ir.Value) -> ir.Value:
    return emit("arith.select", chosen.type, condition, chosen, otherwise)


def negate(condition: ir.Value) -> ir.Value:
    return binary("xori", condition, like(-1, condition))


def resize(value: ir.Value, bits: int, *, signed: bool = True) -> ir.Value:
    """An integer in another width."""
    own = element_of(value).width
    name = "trunci" if bits < own else "extsi" if signed else "extui"
    return value if own == bits else emit(f"arith.{name}", widened(integer_type(bits), width_of(value)), value)


def convert(value: ir.Value, source: DType, dtype: DType, target: Target) -> ir.Value:
    result = widened(register_type(dtype), width_of(value))
    if dtype == BOOL:
        return compare("unequal" if dtypes.is_float(source) else "ne", value, like(0, value))
    if source == F16:
        return emit("arith.extf", result, emit("arith.bitcast", widened(half_type(F16), width_of(value)), value))
    if dtype in dtypes.HALVES:
        return emit("arith.bitcast", result, emit("arith.truncf", widened(half_type(dtype), width_of(value)), value))
    if dtypes.is_float(source) and dtypes.is_float(dtype):
        return emit("arith.extf" if dtype == F64 else "arith.truncf", result, value)
    if dtypes.is_float(dtype):
        wide = resize(value, 32, signed=dtypes.is_signed(source)) if source.itemsize < 4 else value
        return emit("arith.uitofp" if source in (dtypes.U32, dtypes.U64) else "arith.sitofp", result, wide)
    if dtypes.is_float(source):
        wide_type = widened(integer_type(64 if dtype in (dtypes.U32, dtypes.I64, dtypes.U64) else 32), width_of(value))
        if target.truncates_vectors or width_of(value) is None:
            whole = emit("arith.fptoui" if dtype == dtypes.U64 else "arith.fptosi", wide_type, value)
        else:
            whole = _truncate_by_rounding(value, wide_type, signed=dtype != dtypes.U64)
        # Out of range, the result would be poison, and a bounds check on it could be optimised away.
        value = emit("llvm.freeze", wide_type, whole)
    return resize(value, 8 * dtype.itemsize, signed=dtypes.is_signed(source))


def nearest_integer(value: ir.Value) -> ir.Value:
    """A float32 rounded to even, as an int32. Out of range it is any number, as in `convert`."""
    result = widened(integer_type(32), width_of(value))
    return emit("llvm.freeze", result, emit("llvm.intr.lrint", result, value))


def _truncate_by_rounding(value: ir.Value, result: ir.Type, *, signed: bool) -> ir.Value:
    """Floats as integers, by way of whole floats, which convert alike in any rounding mode."""
    if not signed:  # That conversion is signed, and 2**64 less has the same bits.
        value = select(compare("less", value, like(2.0**63, value)), value, binary("subf", value, like(2.0**64, value)))
    magnitude = emit("math.floor", value.type, emit("math.absf", value.type, value))
    return emit("llvm.intr.lrint", result, emit("math.copysign", value.type, magnitude, value))


def bitcast(value: ir.Value, source: DType, dtype: DType) -> ir.Value:
    if source == BOOL:
        value = resize(value, 8, signed=False)
    if dtype == BOOL:
        return compare("ne", value, like(0, value))
    result = widened(register_type(dtype), width_of(value))
    return value if result == value.type else emit("arith.bitcast", result, value)


def apply(function: str, dtype: DType, operands: Sequence[ir.Value], target: Target) -> ir.Value:
    """A function of operands of `dtype`."""
    if function == "select":
        return select(*operands)
    if dtypes.is_float(dtype):
        return _apply_float(function, operands, target)
    return _apply_integer(function, operands, signed=dtypes.is_signed(dtype))


def bound(function: str, value: ir.Value, limit: ir.Value) -> ir.Value:
    """The float minimum or maximum with a `limit` that is not NaN, in the form that is one instruction on x86."""
    return select(compare("less", *((value, limit) if function == "max" else (limit, value))), limit, value)


def _apply_float(function: str, operands: Sequence[ir.Value], target: Target) -> ir.Value:
    first = operands[0]
    is_single = element_of(first).width == 32
    if function in _FLOAT:
        return emit(_FLOAT[function], first.type, *operands)
    if function in _FLOAT_PREDICATES:
        return compare(function, *operands)
    if function == "muladd":
        if target.has_fma and (target.has_float64 or is_single):
            return emit("math.fma", first.type, *operands)
        return binary("addf", binary("mulf", first, operands[1]), operands[2])
    if target.has_nan_minmax and (target.has_64_bit_lanes or is_single):
        return binary(f"{function}imumf", *operands)
    is_nan, extreme = compare("unordered", operands[1], operands[1]), bound(function, *operands)
    if width_of(first) is None:
        return select(is_nan, operands[1], extreme)
    # A second select would be merged with the first, and the result no longer be one instruction. All ones is a NaN.
    ones = resize(is_nan, element_of(first).width)
    return emit("arith.bitcast", first.type, binary("ori", emit("arith.bitcast", ones.type, extreme), ones))


def _apply_integer(function: str, operands: Sequence[ir.Value], *, signed: bool) -> ir.Value:
    first, sign = operands[0], "s" if signed else "u"
    match function:
        case "muladd":
            return binary("addi", binary("muli", first, operands[1]), operands[2])
        case "neg":
            return binary("subi", like(0, first), first)
        case "not":
            return negate(first)
        case "abs":
            return binary("maxsi", first, binary("subi", like(0, first), first)) if signed else first
        case "floor" | "ceil" | "round":
            return first
        case "min" | "max":
            return binary(f"{function}{sign}i", *operands)
        case "less" | "less_equal" | "equal":
            return compare({"less": f"{sign}lt", "less_equal": f"{sign}le", "equal": "eq"}[function], *operands)
        case "div" | "rem":
            return divide(function, *operands, signed=signed)
        case "shl" | "shr":
            return _shift(function, *operands, signed=signed)
    return emit(_INTEGER[function], first.type, *operands)


def divide(function: str, dividend: ir.Value, divisor: ir.Value, *, signed: bool) -> ir.Value:
    """`div` or `rem` that never traps: not on zero, and not on the lowest integer over -1."""
    zero, one = like(0, divisor), like(1, divisor)
    traps = compare("ule", binary("addi", divisor, one), one) if signed else compare("eq", divisor, zero)
    result = binary(f"{function}{'s' if signed else 'u'}i", dividend, select(traps, one, divisor))
    return select(traps, binary("muli", dividend, divisor), result) if function == "div" else result


def _shift(function: str, value: ir.Value, count: ir.Value, *, signed: bool) -> ir.Value:
    most = like(element_of(value).width - 1, count)
    limited = binary("minui", count, most)
    if function == "shr" and signed:
        return binary("shrsi", value, limited)
    shifted = binary("shli" if function == "shl" else "shrui", value, limited)
    return select(compare("ule", count, most), shifted, like(0, value))
