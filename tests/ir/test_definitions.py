"""The definition of each named operation, folded on constants, agrees with NumPy."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

from aotc.ir import graph
from aotc.ir.definitions import definition
from aotc.ir.knowledge import Knowledge
from aotc.ir.program import Program

PLACEMENT = {"windows": (4, 4), "strides": (2, 1), "dilations": (1, 2), "pads": (1, 0)}


def fold(build, *arrays):
    with Program() as program, program.define({}):
        return Knowledge().array(build(*map(graph.constant, arrays)))


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape)


def windows(x, fill):
    """The 3 by 2 windows of `PLACEMENT`, on the last two axes."""
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (0, 0)], constant_values=fill)
    return sliding_window_view(padded, (3, 3), (2, 3))[:, :, ::2, :, :, ::2]


def test_elementwise_broadcasts():
    a, b = normal(2, 1, 4), normal(3, 1)
    assert_array_equal(fold(lambda a, b: graph.elementwise("sub", a, b), a, b), a - b)


def test_integer_division_truncates_and_leaves_a_zero_divisor_to_the_run():
    a, b = np.array([7, -7, 7, -7]), np.array([2, 2, -2, -2])
    assert_array_equal(fold(lambda a, b: graph.elementwise("div", a, b), a, b), [3, -3, -3, 3])
    assert_array_equal(fold(lambda a, b: graph.elementwise("rem", a, b), a, b), [1, -1, 1, -1])
    assert fold(lambda a, b: graph.elementwise("div", a, b), a, 0 * b) is None


@pytest.mark.parametrize("axes", [(0,), (1,), (0, 2), (0, 1, 2, 3)], ids=str)
@pytest.mark.parametrize(("reduction", "reference"), [("add", np.sum), ("mul", np.prod), ("max", np.max)])
def test_reduce(reduction, reference, axes):
    x = normal(2, 1, 5, 3)
    assert_allclose(fold(lambda x: graph.reduce(reduction, x, axes), x), reference(x, axes, keepdims=True))


def test_reducing_nothing_gives_the_identity():
    assert_array_equal(fold(lambda x: graph.reduce("max", x, [1]), np.zeros((2, 0))), [[-np.inf]] * 2)


@pytest.mark.parametrize("axes", [(1,), (1, 2)], ids=str)
def test_softmax_and_layer_norm(axes):
    x = normal(2, 3, 5)
    assert_allclose(fold(lambda x: graph.softmax(x, axes), x), np.exp(x) / np.exp(x).sum(axes, keepdims=True))
    expected = (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-3)
    assert_allclose(fold(lambda x: graph.layer_norm(x, axes, 1e-3), x), expected)


def test_matmul_broadcasts_its_stacks():
    a, b = normal(2, 1, 3, 4), normal(5, 4, 2)
    assert_allclose(fold(graph.matmul, a, b), a @ b)


@pytest.mark.parametrize("groups", [1, 2, 4])
def test_conv(groups):
    x, weights = normal(2, 4, 7, 6), normal(8, 4 // groups, 3, 2)
    parts = zip(np.split(windows(x, 0), groups, 1), np.split(weights, groups), strict=True)
    expected = np.concatenate([np.einsum("nchwij,fcij->nfhw", *part) for part in parts], 1)
    assert_allclose(fold(lambda x, w: graph.conv(x, w, groups=groups, **PLACEMENT), x, weights), expected)


@pytest.mark.parametrize(("reduction", "reference", "fill"), [("add", np.sum, 0), ("max", np.max, -np.inf)])
def test_pool(reduction, reference, fill):
    x = normal(2, 3, 7, 6)
    pooled = fold(lambda x: graph.pool(reduction, x, window=(3, 2), **PLACEMENT), x)
    assert_allclose(pooled, reference(windows(x, fill), (4, 5)))


@pytest.mark.parametrize(
    ("build", "reference"),
    [
        (lambda x: graph.reshape(x, (4, 1, 6)), lambda x: x.reshape(4, 1, 6)),
        (lambda x: graph.transpose(x, (2, 0, 1)), lambda x: x.transpose(2, 0, 1)),
        (lambda x: graph.concat([x, x, x], 1), lambda x: np.concatenate([x, x, x], 1)),
    ],
    ids=["reshape", "transpose", "concat"],
)
def test_data_movement_as_a_map(build, reference):
    x = normal(2, 3, 4)
    assert_array_equal(fold(lambda x: graph.from_body(definition(build(x).producer)), x), reference(x))
