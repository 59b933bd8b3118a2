"""Softmax, the norms and other rows that share reductions, against NumPy."""

import functools

import numpy as np


def softmax(x, axis):
    powers = np.exp(x - x.max(axis, keepdims=True, initial=-np.inf))
    return powers / powers.sum(axis, keepdims=True)


def layer_norm(x, scale, shift):
    axes = tuple(range(-scale.ndim, 0))
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5) * scale + shift


def test_rows(sweep):
    for axis in (-1, 1):
        x = sweep.input(sweep.dim(2), sweep.dim(), sweep.dim())
        sweep.add("Softmax", functools.partial(softmax, axis=axis), x, axis=axis)

    x = sweep.input(sweep.dim(), sweep.dim(4 * sweep.lanes), dtype=np.float64)
    sweep.add("LogSoftmax", lambda x: np.log(softmax(x, -1)), x)

    for row in ([sweep.size(4 * sweep.lanes) + 1], [3, sweep.size()]):
        x = sweep.input(sweep.dim(), *row)
        sweep.add("LayerNormalization", layer_norm, x, sweep.values(*row), sweep.values(*row), axis=1)

    x = sweep.input(sweep.dim(), sweep.dim(), dtype=np.int32)
    totals = sweep.add("ReduceSum", lambda x, _: x.sum(1, np.int32, keepdims=True), x, [1])
    sweep.add("Sub", np.subtract, x, totals)
    sweep.check("rowwise")
