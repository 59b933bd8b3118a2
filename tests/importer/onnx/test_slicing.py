"""Slices, splits and padding."""

import itertools

import numpy as np
import pytest

import aotc
from tests.support.onnx_cases import Cases, single
from tests.support.onnx_models import assert_same, check, compiled, fold, normal, run_onnxruntime, run_reference

LOWEST, HIGHEST = -(2**63), 2**63 - 1
MODES = ("constant", "edge", "reflect", "wrap")


def sliced(x, start, end, step):
    """Unlike Python, ONNX moves a start before the front to the first element when it goes backward too."""
    return x[max(start, -len(x)) : end : step]


SLICES = list(itertools.product((LOWEST, -6, -2, 0, 1, 5, HIGHEST), (LOWEST, -6, -1, 0, 3, HIGHEST), (-3, -1, 1, 2)))


def test_every_kind_of_known_slice():
    cases, x = Cases(), normal(5)
    names = [cases.add("Slice", "x", [start], [end], [0], [step]) for start, end, step in SLICES]
    expected = {name: sliced(x, *each) for name, each in zip(names, SLICES, strict=True)}
    assert_same(fold(cases.model({"x": x}), {"x": x}), expected)


def test_every_kind_of_slice_in_the_run():
    model, named = single("Slice", normal(5, 3), [0], [0], [0], [1])
    session, x = compiled(model), normal(5, 3)
    for (start, end, step), axis in itertools.product([*SLICES, (1, 4, HIGHEST), (4, 0, LOWEST)], (0, -1)):
        (actual,) = session(named(x, [start], [end], [axis], [step])).values()
        expected = sliced(x.swapaxes(0, axis), start, end, step).swapaxes(0, axis)
        np.testing.assert_array_equal(actual, expected, strict=True)
    for axis, step in ((2, 1), (-3, 1), (0, 0)):
        with pytest.raises(aotc.Error):
            session(named(x, [0], [1], [axis], [step]))


def test_slices_of_a_free_axis_and_of_its_shape():
    cases = Cases()
    for start, end, step in ((1, HIGHEST, 1), (0, -1, 1), (-2, HIGHEST, 1), (-1, LOWEST, -1), (3, 0, -2), (1, 4, 2)):
        cases.add("Slice", cases.add("Slice", "x", [start], [end], [0], [step]), [1], [HIGHEST], [0], [2])
    shape = cases.add("Shape", "x")
    cases.add("Concat", shape, cases.add("Slice", shape, [2], [HIGHEST]), axis=0)
    inputs = [{"x": normal(size, 3)} for size in (0, 1, 2, 7)]
    check(cases.model(inputs[0], {"x": ["n", 3]}), *inputs)


def test_every_mode_against_pads_and_crops():
    cases, inputs = Cases(), {"x": normal(2, 5)}
    for mode, before, after in itertools.product(MODES, (-1, 0, 2), (-1, 0, 1)):
        cases.add("Pad", "x", [before, after], np.float32(7), [-1], mode=mode)
    model = cases.model(inputs)
    assert_same(fold(model, inputs), run_reference(model, inputs))


@pytest.mark.parametrize("mode", MODES)
def test_pads_wider_than_the_axis_in_the_run(mode):
    x = normal(3, 1)
    model, named = single("Pad", x, [0] * 4, mode=mode)
    session = compiled(model)
    (actual,) = session(named(x, [7, 2, 8, 1])).values()
    np.testing.assert_array_equal(actual, np.pad(x, [(7, 8), (2, 1)], mode), strict=True)
    with pytest.raises(aotc.Error):
        session(named(x, [-4, 0, 0, 0]))


def test_free_dimensions():
    cases = Cases()
    for mode in MODES:
        cases.add("Pad", "x", [0, 2, 1, 1], mode=mode)
    cases.add("Split", "x", axis=1, num_outputs=2, outputs=2)
    cases.add("Trilu", "x", -1, upper=0)
    cases.add("CenterCropPad", "x", [3, 4])
    inputs = [{"x": normal(2, 3)}, {"x": normal(6, 9)}]
    check(cases.model(inputs[0], {"x": ["n", "m"]}), *inputs)


def test_operands_as_attributes_in_old_opsets():
    cases, inputs = Cases(9), {"x": normal(4, 6)}
    cases.add("Slice", "x", starts=[1, -4], ends=[100, -1])
    cases.add("Slice", "x", starts=[1], ends=[3], axes=[1])
    cases.add("Pad", "x", pads=[1, 0, 2, 3], value=1.5)
    cases.add("Split", "x", split=[1, 3], outputs=2)
    cases.add("Split", "x", axis=1, outputs=3)
    assert_same(fold(cases.model(inputs), inputs), run_onnxruntime(cases.model(inputs), inputs))


def test_a_sequence_length_out_of_range_fails_the_run():
    x = normal(3, 2)
    model, named = single("ReverseSequence", x, [3, 0])
    session = compiled(model)
    assert_same(session(named(x, [3, 1])), run_onnxruntime(model, named(x, [3, 1])))
    for lengths in ([4, 1], [1, -1]):
        with pytest.raises(aotc.Error, match="out of range"):
            session(named(x, lengths))
