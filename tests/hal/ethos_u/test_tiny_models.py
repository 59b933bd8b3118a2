"""The int8 MLPerf Tiny models on the NPU, against LiteRT's reference kernels."""

import numpy as np
import pytest

import aotc
from aotc.importer.tflite.reader import read_graph
from tests.importer.tflite.test_mlperf_tiny import INT8_MODELS, path, wave  # noqa: F401
from tests.support import npu
from tests.support.emulation import emulated
from tests.support.suite import IS_FULL
from tests.support.tflite_models import reference

EVERY_CASE = [(name, target) for name in INT8_MODELS for target in npu.NPUS]
CASES = EVERY_CASE if IS_FULL else [("kws_ref_model", "ethos-u55-256")]


@pytest.mark.parametrize(("name", "target"), CASES)
def test_all_but_the_softmax_runs_on_the_npu(path, target):  # noqa: F811
    """A softmax saturates and hides faults, so what it reads is compared too."""
    interpreter, model = reference(path, wave(path)), read_graph(path)
    names = [model.operators[-1].inputs[0].name, model.outputs[0].name]
    bundle = aotc.compile(path, target, outputs=names)
    variant = npu.variant_of(bundle)
    assert npu.devices(bundle)[0] == "ethos-u" and npu.devices(bundle)[1:] in ([], ["cpu"] * 3)
    assert {node for each in variant.dispatches[1:] for node in each.nodes} <= {names[1]}
    indices = {each["name"]: each["index"] for each in interpreter.get_tensor_details()}
    for name, array in emulated(bundle, target).run(wave(path)).items():
        np.testing.assert_array_equal(array, interpreter.get_tensor(indices[name]), err_msg=name)
