"""Gathers and scatters."""

import numpy as np
import pytest

import aotc
from tests.support.onnx_cases import Cases, single
from tests.support.onnx_models import assert_same, check, compiled, fold, normal, run_onnxruntime, run_reference


def test_constant_indices_into_a_free_axis():
    cases = Cases()
    for indices in (0, -1, [0, 2], [2, 1, 0], [-1, -3], [-1, 0, 1], [2, 0, 1], [[0, 1], [1, 2]], np.zeros(0, np.int32)):
        cases.add("Gather", "x", indices, axis=1)
    inputs = [{"x": normal(2, 3)}, {"x": normal(2, 8)}]
    model = cases.model(inputs[0], {"x": [2, "n"]})
    check(model, *inputs, references=[run_onnxruntime])
    with pytest.raises(aotc.Error, match="out of range"):
        compiled(model)({"x": normal(2, 2)})


def test_a_constant_index_out_of_range_is_refused():
    cases = Cases()
    cases.add("Gather", "x", [0, -4])
    with pytest.raises(aotc.Error, match="index -4 is out of range"):
        aotc.compile(cases.model({"x": normal(3)}))


@pytest.mark.parametrize(
    ("op_type", "shape", "updates"),
    [
        ("Gather", [1], []),
        ("GatherElements", [1, 1], []),
        ("GatherND", [1, 1], []),
        ("ScatterElements", [1, 1], [normal(1, 1)]),
        ("ScatterND", [1, 1], [normal(1, 20)]),
    ],
)
def test_an_index_out_of_range_fails_the_run(op_type, shape, updates):
    x = normal(3, 20)
    model, named = single(op_type, x, np.full(shape, 0), *updates)
    session = compiled(model)
    for index in (3, -4, 2**32, 2**63 - 1, -(2**63)):
        with pytest.raises(aotc.Error, match="out of range"):
            session(named(x, np.full(shape, index), *updates))
    for index in (-3, 2):
        inputs = named(x, np.full(shape, index), *updates)
        assert_same(session(inputs), run_onnxruntime(model, inputs))


def test_scatters_combine_repeated_indices():
    cases = Cases()
    for reduction in ("add", "mul", "min", "max"):
        cases.add("ScatterElements", "x", "elements", "updates", reduction=reduction)
        cases.add("ScatterND", "x", "rows", "updates", reduction=reduction)
    rng = np.random.default_rng(0)
    inputs = [
        {
            "x": normal(size, 3),
            "elements": rng.integers(-size, size, (count, 3)),
            "rows": rng.integers(-size, size, (count, 1)),
            "updates": normal(count, 3, seed=1),
        }
        for size, count in ((2, 9), (5, 1), (4, 0))
    ]
    shapes = {"x": ["n", 3], "elements": ["m", 3], "rows": ["m", 1], "updates": ["m", 3]}
    check(cases.model(inputs[0], shapes), *inputs)


def test_a_tensor_scattered_into_itself_is_read_as_it_was():
    cases, inputs = Cases(), {"x": np.array([1, 2, 3, 0])}
    cases.add("ScatterElements", "x", "x", "x")
    cases.add("ScatterElements", "x", "x", cases.add("Neg", "x"), reduction="add")
    check(cases.model(inputs), inputs)


def test_an_integer_mean_rounds_down():
    cases, inputs = Cases(29), {"x": np.array([-128, 127, -1], np.int8)}
    name = cases.add("ScatterElements", "x", [0, 1, 1, 2], np.array([-127, 127, 126, 0], np.int8), reduction="mean")
    assert_same(fold(cases.model(inputs), inputs), {name: np.array([-128, 126, -1], np.int8)})


def test_a_write_past_the_end_of_a_cache_fails_the_run():
    cache, update = normal(2, 4, 3), normal(2, 2, 3)
    model, named = single("TensorScatter", cache, update, [0, 0], opset=24)
    session = compiled(model)
    assert_same(session(named(cache, update, [2, 0])), run_reference(model, named(cache, update, [2, 0])))
    for starts in ([3, 0], [0, -1]):
        with pytest.raises(aotc.Error, match="out of range"):
            session(named(cache, update, starts))


def test_a_scatter_into_nothing_is_refused():
    model, _ = single("ScatterND", normal(0, 3), [[0]], normal(1, 3))
    with pytest.raises(aotc.Error, match="out of range"):
        aotc.compile(model)
