"""Operators whose results have sizes that depend on the data."""

import numpy as np
import pytest

import aotc
from tests.support.onnx_cases import Cases, single
from tests.support.onnx_models import assert_same, check, compiled, normal, run_onnxruntime, run_reference


def digits(*shape):
    return np.random.default_rng(shape).integers(0, 3, shape).astype(np.float32)


def test_non_zero_and_compress_on_free_dimensions():
    cases = Cases()
    cases.add("NonZero", "x")
    cases.add("Compress", "x", "mask", axis=0)
    cases.add("Compress", "x", "mask")
    arrays = (digits(9, 4), np.zeros((2, 3), np.float32), np.ones((1, 1), np.float32), digits(0, 2))
    inputs = [{"x": x, "mask": x[:, 0] > 0} for x in arrays]
    check(cases.model(inputs[0], {"x": ["n", "m"], "mask": ["k"]}), *inputs)


def test_a_condition_that_selects_past_the_end_fails_the_run():
    model, named = single("Compress", normal(2), [True, False, True])
    with pytest.raises(aotc.Error, match="out of range"):
        compiled(model)(named(normal(2), [True, False, True]))


def test_top_k_with_ties_and_a_count_from_the_run():
    x = digits(7, 3)
    model, named = single("TopK", x, [1], axis=0, outputs=2)
    session = compiled(model)
    for k in (0, 1, 4, 7):
        assert_same(session(named(x, [k])), run_onnxruntime(model, named(x, [k])))
    for k in (-1, 8):
        with pytest.raises(aotc.Error):
            session(named(x, [k]))


@pytest.mark.parametrize("is_sorted", [0, 1])
def test_unique_on_free_dimensions(is_sorted):
    cases = Cases()
    cases.add("Unique", "x", sorted=is_sorted, outputs=4)
    cases.add("Unique", "x", sorted=is_sorted, axis=0, outputs=4)
    inputs = [{"x": digits(*shape)} for shape in ((40, 3), (1, 1), (5, 1), (0, 2))]
    check(cases.model(inputs[0], {"x": ["n", "m"]}), *inputs, references=[run_reference])


@pytest.mark.parametrize("is_centered", [0, 1])
def test_suppression_of_many_boxes(is_centered):
    cases = Cases()
    cases.add("NonMaxSuppression", "boxes", "scores", "most", np.float32(0.3), "floor", center_point_box=is_centered)
    rng = np.random.default_rng(0)
    inputs = [
        {
            "boxes": rng.random((2, count, 4), np.float32),
            "scores": rng.random((2, 3, count), np.float32),
            "most": np.array([most]),
            "floor": np.array([floor], np.float32),
        }
        for count, most, floor in ((3000, 2**31, 0.5), (50, 4, 0), (50, 0, 0), (50, 9, 2), (0, 5, 0))
    ]
    model = cases.model(inputs[0], {"boxes": [2, "n", 4], "scores": [2, 3, "n"]})
    check(model, *inputs, references=[run_onnxruntime])
