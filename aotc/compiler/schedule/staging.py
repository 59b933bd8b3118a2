"""Copies an operand into the order, and with the padding, that its reader wants.

    before:  y[p, f] = sum(r, c: x[c, p + r] * w[r, c, f])
    after:   t[p, c] = x[c, p]
             y[p, f] = sum(r, c: t[p + r, c] * w[r, c, f])

The pass does so for an image that reaches a convolution channels-first, such as a model's input.
"""

import dataclasses

from aotc.compiler import structure
from aotc.compiler.passes import rewriting
from aotc.compiler.structure import Operand
from aotc.ir import graph, operations, scalar
from aotc.ir.algebra import indexing, symbolic
from aotc.ir.algebra.symbolic import Dim, Index, Shape
from aotc.ir.body import Body, read_body
from aotc.ir.knowledge import constant_array
from aotc.ir.program import Program
from aotc.ir.scalar import Expr

_WIDEST_EVENED = 4
"""Wider padding on every side would cost more than a shared copy saves."""


def stage_images(program: Program) -> None:
    for op in program.walk(operations.HAS_BODY):
        body = read_body(op)
        product = None if body.state else structure.as_contraction(body)
        image = product and structure.as_operand(product.left)
        if not product or not image or constant_array(image.load.detail) is not None:
            continue
        (*taps, channel), load = product.reduction.indices, image.load
        is_shared = any(tap in symbolic.free(dim) and dim is not tap for tap in taps for dim in load.dims)
        if is_shared and structure.is_long_run(channel) and channel in load.dims and image.stride(channel) != 1:
            with rewriting.before(op):
                value = scalar.replace(body.value, {load: staged(Operand(load, load), channel)})
                operations.replace(op, rewriting.like(op, dataclasses.replace(body, value=value)))


def staged(operand: Operand, fastest: Index | None, *, is_even: bool = False) -> Expr:
    """The operand, from a copy of its tensor that holds the padding and has the axis of `fastest` last.

    If `is_even`, every padded side is as wide as the widest, so that filters of like sizes share one copy.
    """
    source, position = operand.load.detail, operand.load.dims
    spans: list[tuple[Dim, Dim]] = [(0, extent) for extent in source.shape]
    remaining = []
    for guard in operand.guards:
        axes = [axis for axis, pair in enumerate(zip(position, source.shape, strict=True)) if pair == guard.dims]
        span = _span(guard.dims[0]) if len(axes) == 1 else None
        if span is None:
            remaining.append(guard)
        else:
            spans[axes[0]] = span
    spans = _evened(spans, source.shape) if is_even else spans
    order = sorted(range(source.rank), key=lambda axis: fastest in symbolic.free(position[axis]))
    indices = symbolic.fresh_indices(size for _, size in spans)
    original = [index + start for index, (start, _) in zip(indices, spans, strict=True)]
    value = source.padded(original, operand.fill) if operand.guards else source[original]
    copy = graph.from_body(Body.of_map([indices[axis] for axis in order], value))
    load = copy[[position[axis] - spans[axis][0] for axis in order]]
    return scalar.branch(scalar.conjunction(remaining), load, operand.fill) if remaining else load


def _evened(spans: list[tuple[Dim, Dim]], shape: Shape) -> list[tuple[Dim, Dim]]:
    pairs = list(zip(spans, shape, strict=True))
    sides = symbolic.fixed([side for (start, size), extent in pairs for side in (-start, start + size - extent)])
    if sides is None or not 0 <= min(sides) <= max(sides) <= _WIDEST_EVENED:
        return spans
    return [span if span == (0, extent) else (-max(sides), extent + 2 * max(sides)) for span, extent in pairs]


def _span(position: Dim) -> tuple[Dim, Dim] | None:
    """The first place that `position` takes, and how many places it reaches over."""
    indices = [var for var in symbolic.free(position) if isinstance(var, Index)]
    strides = [indexing.stride_of(position, index) for index in indices]
    if symbolic.is_opaque(position) or not all(isinstance(stride, int) and stride > 0 for stride in strides):
        return None
    first = symbolic.substitute(position, dict.fromkeys(indices, 0))
    last = symbolic.substitute(position, {index: index.extent - 1 for index in indices})
    return first, symbolic.maximum(last - first + 1, 0)
