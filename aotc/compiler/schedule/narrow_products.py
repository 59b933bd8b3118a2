"""Chooses the dot-product instruction for a contraction of narrow numbers."""

from aotc.compiler import structure
from aotc.compiler.kernels.dot_products import DOT_PRODUCTS
from aotc.compiler.structure import Contraction, Operand
from aotc.ir.algebra import indexing
from aotc.ir.knowledge import constant_array
from aotc.ir.scalar import Expr
from aotc.support import dtypes
from aotc.support.dtypes import DType
from aotc.targets.target import Target

_LARGEST_PADDED_GROUP = 4
"""Filling up longer groups with zeros would take more memory and time than the instruction saves."""


def byte_operand(factor: Expr) -> Operand | None:
    """The operand, if `factor` is an 8-bit integer that is only widened."""
    operand = structure.as_operand(factor)
    is_byte = operand is not None and operand.load.dtype in (dtypes.I8, dtypes.U8)
    return operand if operand and is_byte and factor is operand.padded.cast(dtypes.I32) else None


def choose_dot_product(contraction: Contraction, target: Target) -> str | None:
    """The first of the target's instructions that suits these operands, and is exact for them if they are integers."""
    left, right = structure.as_operand(contraction.left), structure.as_operand(contraction.right)
    inner, dtype = contraction.reduction.indices[-1], contraction.reduction.dtype
    if left is None or right is None or right.guards or contraction.right.op != "cast":
        return None
    if contraction.left is not left.padded.cast(dtype) or not can_group(contraction, left):
        return None
    (weights,) = contraction.right.args
    array = constant_array(weights.detail) if weights.op == "load" else None
    for name in (*target.dot_products, *(target.reduced_products if target.is_reduced else ())):
        dot = DOT_PRODUCTS[name]
        is_typed = left.load.dtype in dot.left_types and (weights.dtype, dtype) == (dot.right_type, dot.total_type)
        is_filled = dot.group <= _LARGEST_PADDED_GROUP or inner.extent % dot.group == 0
        has_rows = not dot.pairs_rows or bool(contraction.rows)
        if is_typed and is_filled and has_rows and dot.is_exact_for(array):
            return name
    return None


def can_group(contraction: Contraction, left: Operand) -> bool:
    """Whether the innermost index of the sum can be cut into the groups of a dot product."""
    inner = contraction.reduction.indices[-1]
    strides = [stride for dim in left.load.dims if (stride := indexing.stride_of(dim, inner)) != 0]
    return strides == [1] and isinstance(inner.extent * contraction.column.extent, int)


def choose_block_dot_product(weights: DType, largest: int, target: Target) -> str:
    """The same for signed bytes times the weights of a block product. Nibbles suit either signedness."""
    for name in target.dot_products:
        dot = DOT_PRODUCTS[name]
        is_exact = (dot.right_type == weights or largest < 128) and 2 * largest <= (dot.largest_pair or 2 * largest)
        if is_exact and dtypes.I8 in dot.left_types and dot.largest_tile is None and not dot.pairs_rows:
            return name
    return ""
