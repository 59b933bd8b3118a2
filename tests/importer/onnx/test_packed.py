"""The block formats of GGUF."""

import numpy as np
import pytest

import aotc
from aotc.importer.onnx.operators.packed import _FORMATS
from tests.support.onnx_cases import Cases
from tests.support.onnx_models import assert_same, run, run_reference


def test_every_format_on_random_bytes():
    cases, inputs, rng = Cases(29), {}, np.random.default_rng(0)
    for name, layout in _FORMATS.items():
        inputs[name] = rng.integers(0, 256, 3 * layout.bytes, np.uint8)
        cases.add("DequantizePacked", name, format=name, shape=[3, layout.elements])
    model = cases.model(inputs)
    assert_same(run(model, inputs), run_reference(model, inputs))


@pytest.mark.parametrize(("name", "problem"), [("gguf:iq1_s", "not supported"), ("gguf:q8_0", "272 bytes")])
def test_refusals(name, problem):
    cases = Cases(29)
    cases.add("DequantizePacked", "x", format=name, shape=[256])
    with pytest.raises(aotc.Error, match=problem):
        aotc.compile(cases.model({"x": np.zeros(50, np.uint8)}))
