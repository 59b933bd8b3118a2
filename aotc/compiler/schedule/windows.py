"""Chooses the tile of a depthwise convolution or a pooling, and the blocks that it runs through."""

import dataclasses

from aotc.compiler import structure
from aotc.compiler.kernels.memory import LINE_BYTES
from aotc.compiler.schedule.schedules import Windowed
from aotc.compiler.structure import Operand, estimate
from aotc.ir import scalar
from aotc.ir.algebra import symbolic
from aotc.ir.body import Body
from aotc.ir.scalar import Expr
from aotc.targets.target import Target

_MOST_WINDOWS = 8
"""Enough sums to hide the latency of a multiply-add."""
_SHORTEST_LOAD = 8
"""In bytes."""
_OPERAND_REGISTERS = 6
"""For a row of weights, and the inputs that neighbouring windows share."""
_TALLEST_BAND = 8
"""Bands are what threads share, with their blocks of channels."""
_SHARE_OF_CACHE = 0.75


def choose_windows(body: Body, window: Expr, target: Target) -> Windowed:
    totals, lanes = target.registers(window.dtype) - _OPERAND_REGISTERS, target.lanes(window.dtype)
    # Bytes for one vector of totals may be too few to fill a load, or the instruction that widens them.
    is_short = 1 < lanes < _SHORTEST_LOAD and structure.element_bytes(window) == 1
    tile = Windowed(min(_MOST_WINDOWS, totals), 2 if is_short and totals >= 2 * _MOST_WINDOWS else 1)
    return tile if target.is_bare_metal or not _rows_overlap(body, window) else _in_bands(tile, body, window, target)


def _rows_overlap(body: Body, window: Expr) -> bool:
    """Whether the windows of one row of results read some of what those of the next do."""
    if len(body.indices) < 3 or len(window.indices) < 2:
        return False
    down, tap = body.indices[-3], window.indices[-2]
    images = (Operand(load, load) for load in scalar.find("load", window) if {down, tap} <= load.free)
    for image in images:
        row, each = image.stride(down), image.stride(tap)
        if row is not None and each is not None and estimate(row) < estimate(each * tap.extent):
            return True
    return False


def _in_bands(tile: Windowed, body: Body, window: Expr, target: Target) -> Windowed:
    """Unless whole rows of the image stay in the first-level cache as it is."""
    *_, height, width, channels = body.domain
    size, budget = structure.element_bytes(window), _SHARE_OF_CACHE * target.l1_bytes
    column_bytes = (structure.points(window.indices[:-1]) + 1) * size  # With that of the result.
    if height == 0 or estimate(width * channels) * column_bytes <= budget:
        return tile
    granule = max(LINE_BYTES // size, target.lanes(window.dtype) * tile.vectors)
    most = max(1, int(budget / (column_bytes * (tile.windows + estimate(window.indices[-1].extent) - 1) * granule)))
    # An even count of bands lets two threads keep the rows that they had in the layer before.
    band = -(-height // (2 * -(-height // (2 * _TALLEST_BAND)))) if isinstance(height, int) else _TALLEST_BAND // 2
    granules = estimate(symbolic.ceildiv(channels, granule))
    return dataclasses.replace(tile, band=band, channels=granule * -(-granules // -(-granules // most)))
