"""Chooses what a tile does in pauses of its sum: the epilogue of the tile before, or fetching for its own."""

import dataclasses
import math

from aotc.compiler import structure
from aotc.compiler.kernels.dot_products import DOT_PRODUCTS
from aotc.compiler.kernels.long_sums import LONGEST_PRODUCT
from aotc.compiler.kernels.saturating_packs import VECTORS_IN_A_PACK
from aotc.compiler.schedule.schedules import Tile, Tiled
from aotc.compiler.structure import Contraction
from aotc.ir import scalar
from aotc.ir.algebra import symbolic
from aotc.ir.body import Body
from aotc.support.dtypes import I32
from aotc.targets.target import Target

_DEEPEST_DEFERRING = 1024
"""Beside a longer sum, an epilogue is too short to matter."""
_STEPS_BETWEEN_PAUSES, _LONG_EPILOGUE = 4, 16
"""With fewer steps, hiding a shorter epilogue gains less than its totals' trip through memory costs."""
_STEPS_BETWEEN_FETCHES = 8


def with_pauses(tiled: Tiled, body: Body, product: Contraction, target: Target) -> Tiled:
    steps = _steps_to_cut(product, tiled.tile)
    if rows := _deferred_rows(body, product, tiled.tile, steps, target):
        return dataclasses.replace(tiled, deferred_rows=rows)
    sizes = (structure.certain_size(x.detail.shape) * x.dtype.itemsize for x in structure.residuals(body, product))
    has_time = target.prefetch_distance > 0 and steps >= _STEPS_BETWEEN_FETCHES * tiled.tile.rows
    return dataclasses.replace(tiled, fetches_residuals=has_time and any(n > target.l2_bytes // 4 for n in sizes))


def _steps_to_cut(product: Contraction, tile: Tile) -> int:
    """Those of the sum's outermost loop. None may be cut if the sum has blocks or runs of its own."""
    dot, indices = DOT_PRODUCTS.get(tile.dot_product), product.reduction.indices
    if (dot and (dot.finish or len(indices) == 1)) or structure.padded_run(product):
        return 0
    is_known = isinstance(product.depth, int) and product.depth <= LONGEST_PRODUCT
    return structure.points(indices[:1]) if is_known else 0


def _deferred_rows(body: Body, product: Contraction, tile: Tile, steps: int, target: Target) -> int:
    """The rows that make up whole packs. Float epilogues need the multipliers themselves, and gain nothing."""
    dot = DOT_PRODUCTS.get(tile.dot_product)
    if not target.costs.has_spare_units or dot is None or dot.total_type != I32 or dot.cost > 1:
        return 0
    rows = VECTORS_IN_A_PACK // math.gcd(VECTORS_IN_A_PACK, -(-tile.columns // target.lanes(I32)))
    pauses, rest = divmod(tile.rows, rows)
    epilogue = scalar.cost(body.value) - scalar.cost(product.reduction)
    has_steps = steps >= pauses * (_STEPS_BETWEEN_PAUSES if epilogue < _LONG_EPILOGUE else 1)
    is_worth_it = epilogue and has_steps and symbolic.proves(product.depth, _DEEPEST_DEFERRING)
    return rows if is_worth_it and pauses > 1 and not rest else 0
