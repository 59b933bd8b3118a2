"""Gives each channel whose weights are all zero an ordinary bias and multiplier, with the same constant result.

    before:  y = requantize(conv(x, w) + [7, 1000000000], multiplier=[0.01, 3e-9])
    after:   y = requantize(conv(x, w) + [7, 12], multiplier=[0.01, 0.25])

Converters give such a channel the smallest scale at which its bias fits 32 bits. One of them would put the whole layer
on the general rescaling, which takes twice the instructions.
"""

import numpy as np

from aotc.compiler.passes import rewriting
from aotc.compiler.passes.matching import either_order
from aotc.compiler.passes.quantize.quantized import is_integer_product
from aotc.ir import dialects, graph, operations
from aotc.ir.knowledge import array_nearby, constant_array
from aotc.ir.mlir import ir
from aotc.ir.program import Program
from aotc.ir.tensor import Tensor
from aotc.support.dtypes import I32, Array

_STEP = 4
"""The sum that stands for one step of the result. Its reciprocal is exact in every rounding mode."""


def settle_pruned_channels(program: Program) -> None:
    rewriting.replace_each(program.walk(dialects.Requantize), _settled)


def _settled(op: ir.OpView) -> Tensor | None:
    (total, multiplier), result = operations.operands(op), operations.result(op)
    multipliers = constant_array(multiplier)
    if multipliers is None or multiplier.shape != result.shape[-1:] or operations.attribute(op, "rounding") == "even":
        return None
    for sums, bias in either_order(total, "add"):
        biases, is_pruned = constant_array(bias), _pruned_channels(sums)
        if biases is None or is_pruned is None or not is_pruned.any():
            continue
        if not biases.shape == is_pruned.shape == multipliers.shape:
            continue
        alone = graph.build(dialects.Requantize, bias.shape, result.dtype, bias, multiplier, **operations.settings(op))
        if (constants := array_nearby(alone)) is not None:
            steps = constants.astype(I32) - operations.attribute(op, "zero_point")
            total = graph.elementwise("add", sums, graph.constant(np.where(is_pruned, _STEP * steps, biases)))
            multiplier = graph.constant(np.where(is_pruned, 1 / _STEP, multipliers))
            return rewriting.with_operands(op, result.dtype, total, multiplier)
    return None


def _pruned_channels(sums: Tensor) -> Array | None:
    """For each place on the last axis of a product, whether all its weights are zero."""
    op, axis = sums.producer, sums.rank - 1
    if isinstance(op, dialects.Transpose):
        op, axis = operations.operands(op)[0].producer, operations.attribute(op, "permutation")[-1]
    weights = constant_array(operations.operands(op)[1]) if is_integer_product(op) else None
    is_conv = isinstance(op, dialects.Conv)
    if weights is None or not weights.size or axis != (1 if is_conv else sums.rank - 1):
        return None
    return np.array([not channel.any() for channel in np.moveaxis(weights, 0 if is_conv else -1, 0)])
