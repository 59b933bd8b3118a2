"""Bundles of seeded graphs, run through the C driver and the functional model, against Arm's TOSA reference model."""

import pytest

from tests.support import npu
from tests.support.onnx_models import assert_same
from tests.support.suite import IS_FULL

SEEDS = range(24 if IS_FULL else 3)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_graph_is_exact(seed, tmp_path):
    npu.require_reference_model()
    build, inputs = npu.random_graph(seed)
    outputs, expected = npu.run_beside_reference(build, inputs, npu.NPUS[seed % len(npu.NPUS)], tmp_path)
    assert_same(outputs, expected)
    if seed % 4 == 0:  # The reference reads our TOSA, so only the CPU's kernels can tell if that is the same graph.
        assert_same(outputs, npu.run_on_cpu(build, inputs))
