"""Unrolls a convolution with few features, such as an image filter, with its constant weights as literals.

    before:  w = constant([-1, 0, 2])
             y[i] = sum(k: w[k] * x[i + k])
    after:   y[i] = muladd(x[i + 2], 2, x[i] * -1)

Its lanes run along the image's rows. Zero weights are left out, and a separable filter becomes a pass along each row,
shared by the outputs below one another, and a pass down.
"""

import dataclasses
import itertools
from collections.abc import Callable, Sequence

import numpy as np

from aotc.compiler import structure
from aotc.compiler.passes import rewriting
from aotc.compiler.schedule import schedules
from aotc.ir import operations, scalar
from aotc.ir.algebra import symbolic
from aotc.ir.body import Body, read_body
from aotc.ir.evaluation import evaluate_body
from aotc.ir.knowledge import constant_array
from aotc.ir.program import Program
from aotc.ir.scalar import Expr
from aotc.support import dtypes
from aotc.support.dtypes import Array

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
_SHORTEST_ROW = 8
"""Along a shorter row, lanes would idle."""
_SEPARABLE_TOLERANCE = 2e-7
"""Relative to each weight: about what rounding a separable filter to float32 leaves."""


def unroll_filters(program: Program) -> None:
    for op in program.walk(operations.HAS_BODY):
        body = read_body(op)
        if not body.state and (unrolled := _unrolled(body)):
            with rewriting.before(op):
                operations.replace(op, schedules.assign(rewriting.like(op, unrolled[0]), unrolled[1]))


def _unrolled(body: Body) -> tuple[Body, schedules.Stencil] | None:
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
    value = scalar.replace(body.value, {contraction.reduction: scalar.pick(features[0] if features else 0, sums)})
    rows = max(1, min(_MOST_ROWS, _MOST_TERMS // len(scalar.find("muladd", *sums) or [0])))
    down = next((index for index in reversed(live[:-1]) if index not in features), None)
    unroll = [
        len(sums) if index in features else min(rows, structure.estimate(index.extent)) if index is down else 1
        for index in live
    ]
    return dataclasses.replace(body, value=value), schedules.Stencil(tuple(unroll))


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
