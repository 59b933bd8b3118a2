"""Schedules a product whose tile is chosen. One of two variables with free sizes has a version for each kind of run."""

import dataclasses

from aotc.compiler import structure
from aotc.compiler.schedule.choices import Choices, key_of
from aotc.compiler.schedule.loops import COLUMNWISE, SHARING_ROWS, is_far
from aotc.compiler.schedule.pauses import with_pauses
from aotc.compiler.schedule.schedules import General, Schedule, Tile, Tiled, Versioned
from aotc.compiler.schedule.tiles import choose_blocking
from aotc.compiler.structure import Contraction, element_bytes, estimate
from aotc.ir.algebra import symbolic
from aotc.ir.body import Body
from aotc.ir.knowledge import constant_array
from aotc.support.dtypes import F32
from aotc.targets.target import Target

_TILES_WORTH_UNPACKING = 3
"""Fewer tiles of rows lose more to the trip through scratch memory than they save."""


def schedule_product(body: Body, tile: Tile, target: Target, choices: Choices) -> Schedule:
    product, live = structure.as_contraction(body), structure.live_indices(body)
    assert product is not None
    plain, steps = choose_blocking(product, tile, target), _unpacked_steps(product, tile, target)
    if steps and not structure.is_blend(product.right):
        steps = choices.pick(f"unpack {key_of(product)}", {"panels": steps, "in registers": 0})
    tiled = _parted_by_rows(choose_blocking(product, tile, target, unpacks=steps), body, product, target)
    tiled = _with_chosen_block(tiled, product, target, choices)
    schedule: Schedule = with_pauses(tiled, body, product, target)
    if steps and not symbolic.proves(product.depth, steps):
        schedule = Versioned((-1,), steps + 1, schedule, plain)
    if strides_down_rows(product, target):
        rows = [index.extent for index in product.rows]
        if symbolic.fixed(rows) is None and structure.certain_size(rows) < tile.rows:
            schedule = Versioned(tuple(map(live.index, product.rows)), tile.rows, COLUMNWISE, schedule)
        if not isinstance(product.column.extent, int):
            one_column = General(across=True, rows=SHARING_ROWS if product.rows else 1)
            schedule = Versioned((len(live) - 1,), 2, one_column, schedule, drops_last=True)
    return schedule


def _parted_by_rows(tiled: Tiled, body: Body, product: Contraction, target: Target) -> Tiled:
    """Threads share a single block by its columns. Where the weights are the lesser part, each should keep its rows."""
    rows = symbolic.product(index.extent for index in product.rows)
    if target.is_bare_metal or product.batch or tiled.unpacks or not isinstance(rows, int):
        return tiled
    depth, columns = estimate(product.depth), estimate(product.column.extent)
    row_bytes = depth * element_bytes(product.left) + columns * body.value.dtype.itemsize
    tiles = -(-rows // tiled.tile.rows)
    is_cut = 1 < tiles <= tiled.block and rows * row_bytes >= depth * columns * element_bytes(product.right)
    return dataclasses.replace(tiled, block=-(-tiles // 2)) if is_cut else tiled


def _with_chosen_block(tiled: Tiled, product: Contraction, target: Target, choices: Choices) -> Tiled:
    """The cost model knows the caches' sizes, but not what else is in them."""
    tiles = -(-structure.points(product.rows) // tiled.tile.rows)
    own = min(tiled.block, tiles)
    others = {f"{n} tiles": n for n in (min(4 * own, tiles), max(own // 4, 1), tiles) if n != own}
    if target.is_bare_metal or not others:
        return tiled
    block = choices.pick(
        f"block {tiled.tile.rows}x{tiled.tile.columns} {key_of(product)}", {"default": tiled.block, **others}
    )
    return dataclasses.replace(tiled, block=block)


def strides_down_rows(product: Contraction, target: Target) -> bool:
    """Whether a tile would stride down a variable right factor that lies in long rows, and not in panels."""
    left, right = structure.as_operand(product.left), structure.as_operand(product.right)
    if target.is_bare_metal or target.lanes(product.reduction.dtype) == 1 or left is None or right is None:
        return False
    *taps, step = product.reduction.indices
    is_plain = not (taps or left.guards or right.guards) and right.stride(product.column) == 1
    is_variable = constant_array(right.load.detail) is None and not _is_packed(right)
    return is_plain and is_variable and is_far(right.stride(step), right.load)


def _is_packed(operand: structure.Operand) -> bool:
    producer = operand.load.detail.producer
    return producer is not None and "packed" in producer.attributes


def _unpacked_steps(product: Contraction, tile: Tile, target: Target) -> int:
    """The depth of a panel in scratch memory, for a right factor that is converted, or whose rows lie far apart."""
    if target.is_bare_metal or tile.dot_product:  # A dot product takes its factors as they are stored.
        return 0
    is_converted = product.right.op not in ("load", "branch") and isinstance(product.column.extent, int)
    has_many_rows = tile.rows > 1 and structure.points(product.rows) >= _TILES_WORTH_UNPACKING * tile.rows
    if product.reduction.dtype != F32 or not (has_many_rows or structure.is_blend(product.right)):
        return 0
    most = target.l2_bytes // (tile.columns * F32.itemsize)
    if isinstance(product.depth, int):
        return product.depth if product.depth <= most and (is_converted or strides_down_rows(product, target)) else 0
    return min(most // 2, symbolic.bounds(product.depth)[1]) if strides_down_rows(product, target) else 0
