"""Unrolls a convolution with few features, such as an image filter, with its constant weights as literals.

    before:  w = constant([-1, 0, 2])
             y[i] = sum(k: w[k] * x[i + k])
    after:   y[i] = muladd(x[i + 2], 2, x[i] * -1)

Its lanes run along the image's rows. Zero weights are left out, and a separable filter becomes a pass along each row,
shared by the outputs below one another, and a pass down.

Rows that lie a multiple of a page apart compete for one set of the cache, which holds too few of them for a tile. The
pass along the rows is then a map of its own, whose rows are a line longer.
"""

import dataclasses
import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np

from aotc.compiler import structure
from aotc.compiler.kernels.memory import LINE_BYTES
from aotc.compiler.passes import rewriting
from aotc.compiler.schedule import schedules
from aotc.ir import graph, operations, scalar
from aotc.ir.algebra import indexing, symbolic
from aotc.ir.algebra.symbolic import Index
from aotc.ir.body import Body, read_body
from aotc.ir.evaluation import evaluate_body
from aotc.ir.knowledge import constant_array
from aotc.ir.program import Program
from aotc.ir.scalar import Expr
from aotc.support import dtypes
from aotc.support.dtypes import Array
from aotc.targets.target import Target

_MOST_FEATURES = 3
"""From four on, `choose_layouts` puts the features along the lanes instead."""
_MOST_WEIGHTS = 256
"""Each weight becomes an instruction, so this bounds code size and compile time."""
_MOST_TERMS = 400
"""In the code of one unrolled tile."""
_LONGEST_CHAIN = 32
"""Of multiply-adds that each wait for the last. The emitter also recurses through a chain."""
_MOST_ROWS = 8
"""In one tile. More rows share more loads and row sums, but take more registers and code."""
_CROWDED_ROWS = 4
"""The same, where rows compete for the cache."""
_PAGE_BYTES = 4096
_SHORTEST_ROW = 8
"""Along a shorter row, lanes would idle."""
_SEPARABLE_TOLERANCE = 2e-7
"""Relative to each weight: about what rounding a separable filter to float32 leaves."""


def unroll_filters(program: Program, target: Target) -> None:
    for op in program.walk(operations.HAS_BODY):
        body = read_body(op)
        with rewriting.before(op):
            if not body.state and (unrolled := _unrolled(body, target)):
                operations.replace(op, schedules.assign(rewriting.like(op, unrolled[0]), unrolled[1]))


def _unrolled(body: Body, target: Target) -> tuple[Body, schedules.Stencil] | None:
    contraction = structure.as_contraction(body)
    if contraction is None or contraction.reduction.dtype != dtypes.F32:
        return None
    weights, image, taps = contraction.left, structure.as_operand(contraction.right), contraction.reduction.indices
    array = constant_array(weights.detail) if weights.op == "load" else None
    if array is None or image is None or image.stride(contraction.column) != 1:
        return None
    live = structure.live_indices(body)
    features = [index for index in live if index in weights.free]
    extents = symbolic.fixed([index.extent for index in (*features, *taps)])
    if extents is None or np.prod(extents) > _MOST_WEIGHTS or structure.points(features) > _MOST_FEATURES:
        return None
    if len(features) > 1 or structure.estimate(contraction.column.extent) < _SHORTEST_ROW:
        return None
    if (
        image.guards
        and scalar.conjunction(image.guards).free.isdisjoint(taps)
        and structure.points(taps) > _LONGEST_CHAIN
    ):
        return None  # It only mixes many planes. No load is shared, and each would need a mask.
    filters = evaluate_body(Body.of_map((*features, *taps), weights), {weights.detail: array})

    def pixel(tap: Sequence[int]) -> Expr:
        return scalar.substitute(contraction.right, dict(zip(taps, tap, strict=True)))

    sums = [_filtered(each, pixel) for each in (filters if features else [filters])]
    total = scalar.pick(features[0] if features else 0, sums)
    rows, vectors = max(1, min(_MOST_ROWS, _MOST_TERMS // len(scalar.find("muladd", *sums) or [0]))), 1
    down = next((index for index in reversed(live[:-1]) if index not in features), None)
    height, room = structure.points(taps[-2:-1]), _rows_in_cache(image, down, target)
    if down is not None and height > 1 and rows + height - 1 > room:
        if _CROWDED_ROWS + height - 1 < room:
            rows = min(rows, _CROWDED_ROWS)
        elif not features and (stored := _through_row_sums(contraction, down, filters)) is not None:
            total, rows = stored, _CROWDED_ROWS
        elif 2 * target.vector_bytes == LINE_BYTES:
            vectors = 2  # Each line is then used up before the rows below evict it.
    unroll = [
        len(sums) if index in features else min(rows, structure.estimate(index.extent)) if index is down else 1
        for index in live
    ]
    value = scalar.replace(body.value, {contraction.reduction: total})
    return dataclasses.replace(body, value=value), schedules.Stencil(tuple(unroll), vectors)


def _rows_in_cache(image: structure.Operand, down: Index | None, target: Target) -> float:
    """Of how many rows the first-level cache can hold the same column."""
    pitch = None if down is None or target.is_bare_metal else image.stride(down)
    if not isinstance(pitch, int):
        return math.inf
    return target.l1_bytes // max(LINE_BYTES, math.gcd(pitch * image.load.dtype.itemsize, _PAGE_BYTES))


def _through_row_sums(contraction: structure.Contraction, down: Index, weights: Array) -> Expr | None:
    """The sum of a separable filter, from a new map of its sums along the rows."""
    pixel, column = contraction.right, contraction.column
    factors = _separated(weights.astype(np.float64)) if weights.ndim == 2 else None
    if factors is None or symbolic.fixed([down.extent, column.extent]) is None:
        return None
    (upright, across), (row_tap, tap) = factors, contraction.reduction.indices
    dims = [dim for node in scalar.walk(pixel) for dim in node.dims]
    strides = [[indexing.stride_of(dim, index) for dim in dims] for index in (down, row_tap)]
    if None in strides[0] or strides[0] != strides[1]:
        return None
    planes = [index for index in contraction.batch if index in pixel.free and index is not down]
    row, place = symbolic.fresh_indices([down.extent + len(upright) - 1, column.extent + LINE_BYTES // 4])
    pixels = [scalar.substitute(pixel, {down: row, row_tap: 0, column: place, tap: n}) for n in range(len(across))]
    along = scalar.branch(scalar.within(place, column.extent), _weighted_sum(across, pixels), 0)
    row_sums = graph.from_body(Body.of_map((*planes, row, place), along))
    schedules.assign(row_sums, schedules.Stencil((1,) * (len(planes) + 2)))
    return _weighted_sum(upright, [row_sums[*planes, down + n, column] for n in range(len(upright))])


def _filtered(weights: Array, pixel: Callable[[Sequence[int]], Expr]) -> Expr:
    flat = weights.reshape(len(weights), -1).astype(np.float64)
    others = list(itertools.product(*map(range, weights.shape[1:])))
    factors = _separated(flat) if weights.ndim > 1 else None
    if factors is None:
        return _weighted_sum(flat.ravel(), [pixel(tap) for tap in np.ndindex(weights.shape)])
    down, across = factors
    return _weighted_sum(down, [_weighted_sum(across, [pixel((y, *x)) for x in others]) for y in range(len(down))])


def _separated(matrix: Array) -> tuple[Array, Array] | None:
    """A column and a row whose product is `matrix`."""
    row, column = np.unravel_index(np.abs(matrix).argmax(), matrix.shape)
    if not np.isfinite(matrix).all() or not matrix[row, column]:
        return None
    down, across = matrix[:, column] / matrix[row, column], matrix[row]
    return (down, across) if np.allclose(np.outer(down, across), matrix, _SEPARABLE_TOLERANCE, 0) else None


def _weighted_sum(weights: Array, values: Sequence[Expr]) -> Expr:
    if len(values) > _LONGEST_CHAIN:
        half = len(values) // 2
        return _weighted_sum(weights[:half], values[:half]) + _weighted_sum(weights[half:], values[half:])
    total = None
    for weight, value in zip(weights.tolist(), values, strict=True):
        if weight:
            total = value * weight if total is None else scalar.apply("muladd", value, weight, total)
    return scalar.constant(0, dtypes.F32) if total is None else total
