"""Chooses the register tile and the cache blocks of a contraction, from a cost model on the target's record."""

import dataclasses

from aotc.compiler.kernels.dot_products import DOT_PRODUCTS, DOUBLED
from aotc.compiler.kernels.saturating_packs import VECTORS_IN_A_PACK
from aotc.compiler.schedule.choices import DEFAULTS, Choices, key_of
from aotc.compiler.schedule.doubled_weights import is_worth_doubling
from aotc.compiler.schedule.schedules import Tile, Tiled
from aotc.compiler.structure import (
    Contraction,
    as_operand,
    certain_size,
    element_bytes,
    estimate,
    padded_run,
    points,
    split_guard,
)
from aotc.ir import scalar
from aotc.ir.algebra import symbolic
from aotc.ir.algebra.symbolic import Index
from aotc.ir.body import Body
from aotc.ir.evaluation import evaluate_body
from aotc.support.dtypes import I32
from aotc.targets.target import Target

_MOST_VECTORS = 8
"""A wider tile has too few rows to share its loads."""
_SHARED_ROWS = 120
"""A multiple of the usual heights of a tile."""
_CANDIDATES = 6
"""For the tuner."""
_EVICTION_COST = 0.05
"""The share that each vector of width adds, once a panel no longer stays in the cache from one tile to the next."""
_SPLIT_PACK_STEPS = 1.5
"""What it costs, in steps of the sum, that a pack of results is stored in pieces, since it spans rows."""
_MOST_OVERLAPPED, _EXPOSED_STEPS = 16, 2
"""The epilogue of so many vectors runs beside the next tile's sums. A longer one costs about these steps more."""
_WORK_WORTH_A_CHOICE = 24
"""In multiply-adds for each row and tap."""
_ZEROS_WORTH_SKIPPING = 0.04
"""About half of them fill a whole tile, and the test costs about 1%."""


def choose_blocking(contraction: Contraction, tile: Tile, target: Target, *, unpacks: int = 0) -> Tiled:
    """A block's left factor stays in the first-level cache if the right one is small, and else in the second."""
    right_bytes = estimate(contraction.depth) * points((*contraction.batch, contraction.column))
    is_right_cached = right_bytes * element_bytes(contraction.right) <= target.l2_bytes // 4 and not unpacks
    # Windows overlap, so a row of a convolution brings in little more than one tap's worth of new data.
    run = padded_run(contraction)
    row_bytes = (points(run) if run else estimate(contraction.depth)) * element_bytes(contraction.left)
    budget = (target.l1_bytes if is_right_cached else target.l2_bytes) // 2
    may_be_one_tile = certain_size(index.extent for index in contraction.rows) <= tile.rows
    ahead = _distance_ahead(contraction, tile, target) if may_be_one_tile and not is_right_cached else 0
    skips = bool(run) and not target.is_bare_metal and _share_of_zeros(contraction) >= _ZEROS_WORTH_SKIPPING
    return Tiled(tile, max(1, budget // (row_bytes * tile.rows)), not is_right_cached, ahead, unpacks, skips)


def _distance_ahead(contraction: Contraction, tile: Tile, target: Target) -> int:
    """Where each step reads a plane of its own, the planes share the bytes that may be in flight."""
    right, step = as_operand(contraction.right), contraction.reduction.indices[-1]
    stride, distance = right and right.stride(step), target.prefetch_distance
    if not isinstance(stride, int) or stride * element_bytes(contraction.right) <= distance:
        return distance
    next_tile = tile.columns * element_bytes(contraction.right)
    return min(distance, max(distance // points([step]), next_tile))


def _share_of_zeros(contraction: Contraction) -> float:
    """Of the terms, those that padding makes zero. It grows as the image shrinks, or the filter is dilated."""
    guards, _, outside = split_guard(contraction.reduction)
    inside = 1.0
    for guard in guards if outside.is_constant(0) else ():
        indices = [var for var in guard.free if isinstance(var, Index) and isinstance(var.extent, int)]
        if len(indices) == len(guard.free) and not scalar.find("load", guard):
            inside *= evaluate_body(Body.of_map(indices, guard), {}).mean()
    return 1 - inside


def pads_as_it_reads(contraction: Contraction, tile: Tile, target: Target) -> bool:
    """Whether the kernel should choose between memory and padding at each tap, rather than read a padded copy."""
    run = padded_run(contraction)
    steps = points(run) // (DOT_PRODUCTS[tile.dot_product].group if tile.dot_product else 1)
    vectors = -(-tile.columns // target.lanes(contraction.reduction.dtype))
    return bool(run) and (target.is_bare_metal or steps * vectors >= _WORK_WORTH_A_CHOICE)


def _shares_address(contraction: Contraction, tile: Tile, target: Target) -> bool:
    """Whether the tile's rows always lie at fixed distances from one another, and so need only one register."""
    left = as_operand(contraction.left)
    if left is None or target.is_bare_metal or pads_as_it_reads(contraction, tile, target):
        return False
    last = contraction.rows[-1]
    return isinstance(left.stride(last), int) and isinstance(last.extent, int) and last.extent % tile.rows == 0


def choose_tile(
    contraction: Contraction,
    target: Target,
    dot_product: str = "",
    choices: Choices = DEFAULTS,
    *,
    totals: int = 1,
    is_shared: bool = False,
) -> Tile:
    """`totals` counts the registers that each vector of results takes.

    Weights that products share must have one packing, so their width is that for many rows, whatever these are.
    """
    lanes, costs = target.lanes(contraction.reduction.dtype), target.costs
    row_count, column_count = points(contraction.rows), estimate(contraction.column.extent)
    column_bytes = estimate(contraction.depth) * element_bytes(contraction.right)
    dot = DOT_PRODUCTS.get(dot_product)
    registers = target.registers(contraction.reduction.dtype)
    spare = registers - (not target.has_scalar_factors) - (dot.temporaries if dot else not target.has_fma)
    most_rows, most_vectors = (dot and dot.largest_tile) or (2 * target.most_tile_rows, _MOST_VECTORS)
    multiplies = (dot.cost if dot else 1) / costs.multiplies_a_cycle

    width = 0
    if is_shared:
        many = dataclasses.replace(contraction, rows=(symbolic.fresh_index(_SHARED_ROWS),))
        width = -(-choose_tile(many, target, dot_product, totals=totals).columns // lanes)

    def computed(rows: int) -> int:
        return rows + rows % 2 if dot and dot.pairs_rows else rows

    def step(rows: int, vectors: int) -> float:
        """The cycles of one step of the sum."""
        if not rows or not vectors:
            return 0
        rows = computed(rows)
        streaming = vectors * target.vector_bytes / costs.l2_bytes_a_cycle
        limit = max(
            rows * vectors * multiplies, (rows + vectors) / costs.loads_a_cycle, costs.multiply_latency, streaming
        )
        return limit + costs.load_pressure * (rows + 2 * vectors)

    def cycles(shape: tuple[int, int]) -> float:
        rows, vectors = shape
        row_tiles = ((rows, row_count // rows), (row_count % rows, 1))
        panels = ((vectors, column_count // (vectors * lanes)), (-(-(column_count % (vectors * lanes)) // lanes), 1))
        total = sum(step(r, v) * across * down for r, down in row_tiles for v, across in panels)
        is_evicted = row_count > rows and vectors * lanes * column_bytes > target.l2_bytes // 2
        if dot and dot.total_type == I32 and totals == 1 and target.has_saturating_packs:
            splits_packs = vectors % VECTORS_IN_A_PACK != 0 and vectors * lanes < column_count
            extra = _SPLIT_PACK_STEPS * splits_packs + _EXPOSED_STEPS * (rows * vectors > _MOST_OVERLAPPED)
            total *= 1 + extra * dot.group / estimate(contraction.depth)
        return total * (1 + _EVICTION_COST * vectors if is_evicted else 1)

    def fits(rows: int, vectors: int) -> bool:
        return (totals * computed(rows) + (rows > 1 or totals > 1)) * vectors <= spare and (
            rows <= target.most_tile_rows
            or _shares_address(contraction, Tile(rows, vectors * lanes, dot_product), target)
        )

    shapes = (
        (rows, vectors)
        for vectors in range(1, min(most_vectors, -(-column_count // lanes)) + 1)
        for rows in range(1, min(most_rows, row_count) + 1)
        if fits(rows, vectors)
    )
    fitting = [(rows, vectors) for rows, vectors in sorted(shapes, key=cycles) if vectors == (width or vectors)]
    ranked = {f"{r}x{v * lanes}": Tile(r, v * lanes, dot_product) for r, v in fitting[:_CANDIDATES] or [(1, 1)]}
    if not is_shared and is_worth_doubling(contraction, dot_product, target):
        doubled = choose_tile(contraction, target, DOUBLED)
        ranked = {f"{doubled.rows}x{doubled.columns} doubled": doubled, **ranked}
    tile = choices.pick(f"tile {dot_product or contraction.reduction.dtype} {key_of(contraction)}", ranked)
    # A dot product loads whole vectors, so its panels keep their padding.
    is_narrow = isinstance(contraction.column.extent, int) and column_count < tile.columns and not dot
    return dataclasses.replace(tile, columns=column_count) if is_narrow else tile
