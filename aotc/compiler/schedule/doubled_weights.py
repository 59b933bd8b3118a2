"""Decides which products take two steps of `pmaddubsw` at once, and packs their weights.

See `aotc.compiler.kernels.doubled`, which reads them.
"""

import numpy as np

from aotc.compiler import structure
from aotc.compiler.kernels.dot_products import DOT_PRODUCTS, DOUBLED
from aotc.compiler.kernels.doubled import HALF, flag_bytes
from aotc.compiler.structure import Contraction
from aotc.ir import graph
from aotc.ir.algebra import indexing, symbolic
from aotc.ir.body import read_body
from aotc.ir.evaluation import evaluate_body
from aotc.ir.knowledge import constant_array
from aotc.ir.scalar import Expr
from aotc.support.dtypes import I8, I16, Array
from aotc.targets.target import Target

_WIDEST_DOUBLED = 32
"""In bytes. QEMU has no AVX-512, so wider steps could not be tested on most machines."""
_SHORTEST_DOUBLED, _FEWEST_ROWS = 32, 8
_LARGEST_MEAN_WEIGHT = 20
"""In magnitude. With larger ones, too few steps fit."""
_LARGEST_SUM = 128
"""255 times this fits 16 bits."""


def is_worth_doubling(contraction: Contraction, dot_product: str, target: Target) -> bool:
    if dot_product != "pmaddubsw" or target.vector_bytes > _WIDEST_DOUBLED:
        return False
    (weights,), depth = contraction.right.args, structure.points(contraction.reduction.indices[-1:])
    is_long = depth % DOT_PRODUCTS[DOUBLED].group == 0 and depth >= _SHORTEST_DOUBLED
    if not is_long or structure.points(contraction.rows) < _FEWEST_ROWS or not _is_known(weights):
        return False
    array = constant_array(weights.detail)
    return array is not None and bool(np.abs(array).mean() <= _LARGEST_MEAN_WEIGHT)


def _is_known(load: Expr) -> bool:
    """Whether it reads the same elements in every run."""
    has_fixed_indices = all(isinstance(each, symbolic.Index) and isinstance(each.extent, int) for each in load.free)
    return has_fixed_indices and not any(map(symbolic.is_opaque, load.dims))


def with_flags(packed: Expr, weights: Expr, taps: int) -> Expr:
    """From `[..., panel, taps..., step, column, member]` to panels that start with whether each step fits.

    Each step then holds the first half of every column's group, and then the second halves.
    """
    array = evaluate_body(read_body(packed.detail.producer), {weights.detail: constant_array(weights.detail)})
    outer, (*steps, column, member) = packed.dims[: -taps - 3], packed.dims[-taps - 3 :]
    panels, (*counts, width, group) = array.shape[: len(outer)], array.shape[len(outer) :]
    halves = np.ascontiguousarray(array.reshape(*panels, -1, width, 2, HALF).swapaxes(-2, -3))
    fits = _fit(halves)
    flags = np.zeros((*panels, flag_bytes(fits.shape[-1])), I8)
    flags[..., : fits.shape[-1]] = fits
    table = graph.constant(np.concatenate([flags, halves.reshape(*panels, -1)], -1))
    place = indexing.linearize([*steps, member // HALF, column, member % HALF], [*counts, group // HALF, width, HALF])
    return table[*outer, flags.shape[-1] + place]


def _fit(halves: Array) -> Array:
    """For each step, whether all its 16-bit sums do. One takes two neighbouring weights of each half."""
    pairs = halves.reshape(*halves.shape[:-2], -1, 2)
    terms = [pairs[..., half, :, place].astype(I16) for half in (0, 1) for place in (0, 1)]
    # The larger of the positive terms' sum and the negative ones' is half of this.
    twice = sum(map(np.abs, terms)) + np.abs(sum(terms))
    return np.asarray(twice.max(-1) <= 2 * _LARGEST_SUM)
