"""Reductions, running reductions and the positions of extremes."""

import itertools

import numpy as np
import pytest

import aotc
from tests.support.onnx_cases import Cases, single
from tests.support.onnx_models import assert_same, check, compiled, fold, normal, run, run_onnxruntime, run_reference

KINDS = ("Sum", "Prod", "Min", "Max", "Mean", "SumSquare", "L1", "L2", "LogSum", "LogSumExp")


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_axes_as_attributes_in_old_opsets(dtype):
    cases, inputs = Cases(11), {"x": (1 + abs(normal(2, 3, 2))).astype(dtype)}
    for kind, axes, keepdims in itertools.product(KINDS[:8], ({}, {"axes": [1]}, {"axes": [-1, 0]}), (0, 1)):
        cases.add(f"Reduce{kind}", "x", keepdims=keepdims, **axes)
    assert_same(fold(cases.model(inputs), inputs), run_onnxruntime(cases.model(inputs), inputs))


def test_free_dimensions():
    cases = Cases()
    for kind in KINDS:
        cases.add(f"Reduce{kind}", "x", [0], keepdims=0)
    cases.add("ReduceMean", "x")
    cases.add("ArgMin", "x", axis=1)
    cases.add("Hardmax", "x", axis=0)
    for axis, exclusive, reverse in ((0, 0, 1), (-1, 1, 0), (0, 1, 1)):
        cases.add("CumSum", "x", axis, exclusive=exclusive, reverse=reverse)
    inputs = [{"x": abs(normal(*shape))} for shape in ((1, 1), (3, 17), (9, 2))]
    check(cases.model(inputs[0], {"x": ["n", "m"]}), *inputs)


def test_axes_that_arrive_in_the_run():
    x = normal(2, 3, 4)
    model, named = single("ReduceMean", x, [0, 1], keepdims=0)
    session = compiled(model)
    for axes in ([0, 1], [-1, 0], [1, 2]):
        assert_same(session(named(x, axes)), run_reference(model, named(x, axes)))
    with pytest.raises(aotc.Error, match="axis 3 is out of range"):
        session(named(x, [0, 3]))


def test_log_sum_exp_does_not_overflow():
    x = np.array([[1000, 1000], [-1000, -1000], [-np.inf, -np.inf], [np.inf, 0]], np.float32)
    cases = Cases()
    name = cases.add("ReduceLogSumExp", "x", [1], keepdims=0)
    assert_same(run(cases.model({"x": x}), {"x": x}), {name: np.logaddexp.reduce(x, 1)})


def test_half_precision_is_summed_in_single():
    x, cases = np.full(4096, 100, np.float16), Cases()
    name = cases.add("ReduceMean", "x", keepdims=0)
    assert_same(run(cases.model({"x": x}), {"x": x}), {name: np.float16(100)})


def test_ties_and_nans_in_arg_max():
    x = np.array([[1, 3, 3, 0], [2, np.nan, 5, np.nan], [-np.inf] * 4], np.float32)
    cases = Cases()
    first, last = (cases.add("ArgMax", "x", axis=1, keepdims=0, select_last_index=flag) for flag in (0, 1))
    assert_same(run(cases.model({"x": x}), {"x": x}), {first: np.array([1, 1, 0]), last: np.array([2, 3, 3])})


def test_hardmax_before_opset_13_flattens():
    cases, inputs = Cases(11), {"x": normal(2, 3, 4)}
    for axis in (0, 1, -1):
        cases.add("Hardmax", "x", axis=axis)
    assert_same(fold(cases.model(inputs), inputs), run_onnxruntime(cases.model(inputs), inputs))
