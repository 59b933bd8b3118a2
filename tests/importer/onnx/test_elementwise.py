"""Elementwise operators and activations."""

import itertools

import numpy as np
import pytest
from onnx.helper import make_node

import aotc
from aotc.importer.onnx.model import import_onnx
from aotc.ir import operations
from tests.support.onnx_models import (
    assert_same,
    check,
    compiled,
    fold,
    from_nodes,
    normal,
    parse,
    run,
    run_onnxruntime,
)

ACTIVATIONS = ["Relu", "LeakyRelu", "ThresholdedRelu", "Elu", "Celu", "Selu", "HardSigmoid", "HardSwish", "Softplus",
               "Softsign", "Mish", "Gelu", "Shrink", "Sigmoid", "Sign"]  # fmt: skip


def test_activations_over_a_wide_range():
    inputs = {"x": np.float32([-200, -20, -3, -1, -1e-4, 0, 1e-4, 0.5, 1, 3, 20, 200])}
    model = from_nodes([make_node(name, ["x"], [name]) for name in ACTIVATIONS], inputs, shapes={"x": ["n"]})
    check(model, inputs, {"x": normal(0)}, {"x": normal(37)}, references=[run_onnxruntime])


def test_broadcasting_that_is_decided_at_run_time():
    model = parse("""g (float[a,b] x, float[c] y) => (sum, chosen, rest) {
        sum = Sum (x, y, x)  more = Greater (x, y)  chosen = Where (more, y, x)  rest = Mod <fmod=1> (x, y) }""")
    sizes = [(2, 3, 3), (2, 1, 4), (2, 5, 1), (0, 1, 3), (2, 1, 0)]
    check(model, *({"x": normal(a, b), "y": normal(c)} for a, b, c in sizes))


def test_integer_powers_are_exact():
    pairs = [(3, 39), (-2, 63), (7, 0), (0, 0), (1, -5), (-1, -5), (-1, 2**40), (2, -1), (0, 64)]
    x, y = np.array(pairs).T
    model = parse("g (int64[n] x, int64[n] y) => (p, q) { p = Pow (x, y)  f = Cast <to=11> (y)  q = Pow (x, f) }")
    expected = np.array([3**39, -(2**63), 1, 1, 1, -1, 1, 0, 0])
    assert_same(run(model, {"x": x, "y": y}), {"p": expected, "q": expected})


def test_a_square_is_one_multiplication():
    with import_onnx(parse("g (float[4] x) => (y) { y = Pow (x, two) }", {"two": np.float32(2)})) as program:
        square = program.outputs["y"].producer
        assert operations.attribute(square, "function") == "mul"
        assert operations.operands(square) == [program.inputs["x"]] * 2


@pytest.mark.parametrize("exponent", [0, 1, 3, 4, 5, -2, 0.5, [[2]]])
def test_constant_exponents(exponent):
    model, x = parse("g (float[5] x) => (y) { y = Pow (x, e) }", {"e": np.float32(exponent)}), abs(normal(5))
    assert_same(fold(model, {"x": x}), {"y": x ** np.float32(exponent)})


@pytest.mark.parametrize("dtype", [np.int8, np.int64, np.float16, np.float64])
def test_mod_with_every_pair_of_signs(dtype):
    a, b = np.array(list(itertools.product([-7, -6, 0, 6, 7], [-3, -1, 3])), dtype).T
    nodes = [make_node("Mod", ["a", "b"], ["floored"]), make_node("Mod", ["a", "b"], ["truncated"], fmod=1)]
    inputs = {"a": a, "b": b}
    assert_same(fold(from_nodes(nodes, inputs, opset=28), inputs), {"floored": a % b, "truncated": np.fmod(a, b)})


def test_integer_division_by_zero_fails_the_run():
    session = compiled(parse("g (int32[2] a, int32[2] b, int32[2] c) => (q, r) { q = Div (a, b)  r = Mod (a, c) }"))
    a, fine, zero = np.int32([-7, -(2**31)]), np.int32([2, -1]), np.int32([1, 0])
    for b, c in [(zero, fine), (fine, zero)]:
        with pytest.raises(aotc.Error, match="by zero"):
            session({"a": a, "b": b, "c": c})
    assert_same(session({"a": a, "b": fine, "c": fine}), {"q": np.int32([-3, -(2**31)]), "r": np.int32([1, 0])})


def test_clip_takes_attributes_before_opset_11():
    model = parse("g (float[9] x) => (y, z) { y = Clip <min=-0.5, max=0.25> (x)  z = Clip <max=0.0> (x) }", opset=7)
    assert_same(fold(model, {"x": normal(9)}), run_onnxruntime(model, {"x": normal(9)}))


def test_every_form_of_constant():
    model = parse("""g () => (a, b, c, d) { a = Constant <value_int=3> ()  b = Constant <value_ints=[1,2]> ()
        c = Constant <value_float=0.5> ()  d = Constant <value_floats=[1.5]> () }""")
    assert_same(fold(model), run_onnxruntime(model))
