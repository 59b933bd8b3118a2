"""Recognises a small depthwise filter of integers, over rows of a fixed length, in a flat body, and schedules it."""

import itertools
import math
from dataclasses import dataclass
from typing import NamedTuple

from aotc.compiler import structure
from aotc.compiler.kernels.dot_products import COLUMN_PRODUCTS, DOT_PRODUCTS
from aotc.compiler.kernels.memory import LINE_BYTES
from aotc.compiler.schedule.schedules import DottedDepthwise
from aotc.compiler.structure import Operand
from aotc.ir import scalar
from aotc.ir.algebra import indexing, symbolic
from aotc.ir.algebra.symbolic import Dim, Index
from aotc.ir.body import Body
from aotc.ir.scalar import Expr
from aotc.support import dtypes
from aotc.targets.target import Target

_MOST_TAPS = 25
"""Each is unrolled in every window of every tile."""
ROWS_IN_A_GROUP = 4
"""The bytes that a dot product sums in each lane."""
_FEWEST_ROWS = 3
"""With fewer, interleaving costs more than it saves."""
_MOST_WINDOWS, _MOST_VECTORS = 8, 4
"""Four vectors of totals narrow into one of bytes."""
_SHARE_OF_TOTALS = 5 / 8
"""Of the registers. The rest hold the weights and the columns that neighbouring windows share."""


@dataclass(frozen=True)
class Filter:
    reduction: Expr
    image: Operand
    offset_in_row: Dim
    """The part of the image's offset that moves with the window, the tap along the row, and the channel."""
    row_guards: list[Expr]
    """They hold for a whole row of the image or for none of it."""
    column_guards: list[Expr]

    @property
    def span(self) -> int:
        """The elements that one row of windows reaches over, with their padding."""
        return symbolic.bounds(self.offset_in_row)[1] + 1

    @property
    def lines(self) -> list[dict[Index, Dim]]:
        """The taps of each of a window's rows, but for the one along the row."""
        indices = self.reduction.indices[:-1]
        places = itertools.product(*(range(structure.points([each])) for each in indices))
        return [dict(zip(indices, place, strict=True)) for place in places]


class ByteFilter(NamedTuple):
    """A filter of bytes, in which the image's rows and the weights' rows each lie in one piece."""

    filter: Filter
    weights: Expr
    inside: range
    """The part of the span that is not padding."""


def as_filter(body: Body) -> Filter | None:
    reduction = structure.window_reduction(body)
    if reduction is None or reduction.dtype != dtypes.I32:
        return None
    along, channel, tap = *body.indices[-2:], reduction.indices[-1]
    sizes = symbolic.fixed([each.extent for each in (along, channel, *reduction.indices)])
    if sizes is None or not all(sizes) or structure.points(reduction.indices) > _MOST_TAPS:
        return None
    pair = structure.factors(reduction) or ()
    images = [structure.as_operand(factor) for factor in pair if along in factor.free]
    if len(images) != 1 or (image := images[0]) is None or symbolic.is_opaque(image.load.dims[0]):
        return None
    strides = {index: image.stride(index) for index in (along, tap, channel)}
    rows = [guard for guard in image.guards if guard.free.isdisjoint(strides)]
    columns = [guard for guard in image.guards if guard not in rows]
    steps = [*strides.values(), *(indexing.stride_of(g.dims[0], index) for g in columns for index in (along, tap))]
    if not all(isinstance(each, int) and each >= 0 for each in steps) or any(g.free - {along, tap} for g in columns):
        return None
    return Filter(
        reduction, image, symbolic.total(index * (step or 0) for index, step in strides.items()), rows, columns
    )


def as_byte_filter(body: Body) -> ByteFilter | None:
    if (found := as_filter(body)) is None:
        return None
    channel, tap = body.indices[-1], found.reduction.indices[-1]
    others = [x for x in structure.factors(found.reduction) or () if x is not found.image.padded.cast(dtypes.I32)]
    weights = others[0].args[0] if len(others) == 1 and others[0].op == "cast" else None
    if weights is None or weights.op != "load" or not weights.free <= {channel, *found.reduction.indices}:
        return None
    channels, operand = structure.points([channel]), Operand(weights, weights)
    if [found.image.stride(channel), operand.stride(channel), operand.stride(tap)] != [1, 1, channels]:
        return None
    start, stop = 0, found.span
    for position, extent in (guard.dims for guard in found.column_guards):
        first = position * channels - (found.offset_in_row - channel)
        if not isinstance(first, int) or not isinstance(extent, int):
            return None
        start, stop = max(start, -first), min(stop, extent * channels - first)
    return ByteFilter(found, weights, range(start, stop)) if start < stop else None


def choose_dotted_depthwise(body: Body, target: Target) -> DottedDepthwise | None:
    name = next((each for each in target.dot_products if each in COLUMN_PRODUCTS), None)
    if name is None or (parts := as_byte_filter(body)) is None:
        return None
    (found, weights, _), dot = parts, DOT_PRODUCTS[name]
    if found.image.load.dtype not in dot.left_types or weights.dtype != dot.right_type:
        return None
    if not dot.is_exact_for(weights.detail.array):
        return None
    windows, channels, taps = (structure.points([each]) for each in (*body.indices[-2:], found.reduction.indices[-1]))
    rows = len(found.lines)
    is_dense = found.span <= windows * taps * channels
    if rows < _FEWEST_ROWS or not is_dense or found.span > target.l2_bytes // 4:
        return None
    vectors = min(_MOST_VECTORS, -(-channels // target.lanes(dtypes.I32)))
    most = min(_MOST_WINDOWS, int(target.vector_registers * _SHARE_OF_TOTALS) // vectors)
    # Tiles that divide the row need no code for a shorter last one.
    size = next((n for n in range(most, most // 2, -1) if windows % n == 0), -(-windows // -(-windows // most)))
    columns_bytes = found.span * (rows + -rows % ROWS_IN_A_GROUP)
    share = min(1, target.l1_bytes // 2 / columns_bytes)
    block = _channels_in_a_block(body, found, share)
    tiles = -(-windows // size)
    blocks = math.ceil(block / channels / share)
    return DottedDepthwise(size, vectors, name, 1 + _shares_columns(body, found), -(-tiles // blocks), block)


def _channels_in_a_block(body: Body, found: Filter, share: float) -> int:
    """Whole cache lines, and at most this `share` of all if they allow it. Blocks of channels have no overlap."""
    channels = structure.points(body.indices[-1:])
    strides = (found.image.stride(each) for each in (body.indices[-2], found.reduction.indices[-1]))
    is_in_pixels = all(isinstance(stride, int) and stride % channels == 0 for stride in strides)
    lengths = [n for n in range(LINE_BYTES, channels, LINE_BYTES) if channels % n == 0 and is_in_pixels] + [channels]
    return max((n for n in lengths if n <= share * channels), default=lengths[0])


def _shares_columns(body: Body, found: Filter) -> bool:
    """Whether the columns have room for the one more row of the image that the next row of results reads."""
    rows, taps = body.indices[-3:-2], found.reduction.indices[:-1]
    has_room = len(found.lines) % ROWS_IN_A_GROUP != 0
    if not has_room or not len(rows) == len(taps) == 1:
        return False
    dims = [dim for node in scalar.walk(found.image.padded) for dim in node.dims]
    strides = [[indexing.stride_of(dim, index) for dim in dims] for index in (*rows, *taps)]
    return None not in strides[0] and strides[0] == strides[1]
