"""Convolutions and their transposes, in every padding mode."""

import itertools

import numpy as np
import pytest
from onnx.helper import make_node

from aotc.support.errors import ModelError
from tests.support.onnx_models import (
    assert_same,
    check,
    fold,
    from_nodes,
    normal,
    parse,
    run_onnxruntime,
    run_reference,
)

PADDINGS = [{"pads": [2, 0, 1, 1]}, *({"auto_pad": mode} for mode in ("VALID", "SAME_UPPER", "SAME_LOWER"))]


def sweep(op_type, variants, w):
    inputs = {"x": normal(2, 4, 7, 6), "w": w, "b": normal(6)}
    nodes = [make_node(op_type, inputs, [f"y{place}"], **each) for place, each in enumerate(variants)]
    return from_nodes(nodes, inputs), inputs


@pytest.mark.parametrize("padding", PADDINGS)
def test_conv(padding):
    variants = [{"strides": strides, "group": 2, **padding} for strides in ([1, 1], [2, 3], [4, 1])]
    model, inputs = sweep("Conv", variants, normal(6, 2, 3, 2))
    for reference in (run_onnxruntime, run_reference):
        assert_same(fold(model, inputs), reference(model, inputs))


@pytest.mark.parametrize("padding", [*PADDINGS, {"output_shape": [8, 7]}])
@pytest.mark.parametrize("groups", [1, 2])
def test_conv_transpose(padding, groups):
    steps = itertools.product(([1, 1], [2, 3], [3, 2]), ([1, 1], [2, 3]))
    variants = [{"strides": s, "dilations": d, "group": groups, **padding} for s, d in steps]
    model, inputs = sweep("ConvTranspose", variants, normal(4, 6 // groups, 3, 4))
    assert_same(fold(model, inputs), run_onnxruntime(model, inputs))
    if groups == 1 and "output_shape" not in padding:  # ONNX's own cannot do the rest.
        assert_same(fold(model, inputs), run_reference(model, inputs))


def test_conv_transpose_from_many_channels_to_few():
    graph = """g (float[1,48,9,21] x) => (y) {
        y = ConvTranspose <strides = [2,2], pads = [1,1,1,1], output_padding = [1,1]> (x, w)
    }"""
    check(parse(graph, {"w": normal(48, 3, 3, 3)}), {"x": normal(1, 48, 9, 21)}, atol=1e-4)


def test_an_infinity_stays_in_its_window():
    steps = itertools.product(([2, 2], [4, 1], [3, 6]), ([1, 1], [2, 3], [3, 4]))
    model, inputs = sweep("ConvTranspose", [{"strides": s, "dilations": d} for s, d in steps], normal(4, 6, 3, 4))
    inputs["x"][0, 1, 2, 3], inputs["x"][1, 0, 0, 5] = np.inf, np.nan
    assert_same(fold(model, inputs), run_onnxruntime(model, inputs))


def test_a_transposed_filter_of_free_size():
    model = parse("g (float[1,2,t] x, float[2,3,k] w) => (y) { y = ConvTranspose <strides=[3]> (x, w) }")
    cases = [{"x": normal(1, 2, 5), "w": normal(2, 3, k)} for k in (1, 3, 4, 8)]
    for inputs in cases:
        inputs["x"][0, 0, 2] = np.inf
    check(model, *cases, references=[run_onnxruntime])


def test_free_sizes():
    model = parse(
        """g (float[n,2,t] x) => (a, b, c) {
            a = Conv <auto_pad="SAME_LOWER", strides=[2]> (x, w)
            b = ConvTranspose <strides=[3], pads=[1,2], output_padding=[1]> (x, w)
            c = ConvTranspose <strides=[2], auto_pad="SAME_UPPER"> (x, w) }""",
        {"w": normal(2, 2, 5)},
    )
    check(model, *({"x": normal(n, 2, t)} for n, t in [(1, 1), (2, 8), (1, 19)]))


@pytest.mark.parametrize("attributes", [{"strides": [0, 1]}, {"pads": [1]}, {"group": 3}, {"auto_pad": "SAME"}])
def test_attributes_that_do_not_fit_are_refused(attributes):
    with pytest.raises(ModelError):
        fold(*sweep("Conv", [attributes], normal(6, 4, 3, 3)))
