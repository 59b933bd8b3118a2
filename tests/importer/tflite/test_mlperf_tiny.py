"""The MLPerf Tiny models against LiteRT's reference kernels. AOTC_MLPERF_TINY names the folder that holds them."""

import copy
import functools
import re
import subprocess
import sys

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import aotc
from aotc.importer.tflite.reader import read_graph
from aotc.packaging.reader import read_contents
from aotc.runtime.footprint import arena_bytes
from tests.support import published_counts
from tests.support.emulation import run_on
from tests.support.suite import IS_FULL, mlperf_tiny
from tests.support.targets import under_test
from tests.support.tflite_models import assert_agrees, reference, save

INT8_MODELS = ["ad01_int8", "kws_ref_model", "pretrainedResnet_quant", "vww_96_int8"]

compiled = functools.cache(aotc.compile)


@pytest.fixture
def path(name):
    return mlperf_tiny(name)


def wave(path):
    """A smooth input: noise saturates the later layers."""
    (source,) = read_graph(path).inputs
    values = 50 * np.sin(np.indices(source.shape).sum(0) / 7) + np.random.default_rng(0).normal(0, 10, source.shape)
    return {source.name: values.astype(source.dtype)}


@pytest.mark.parametrize("name", [*INT8_MODELS, "pretrainedResnet"])
def test_the_whole_model(path):
    assert_agrees(path, wave(path), tolerance=1e-4)


@pytest.mark.parametrize("name", INT8_MODELS)
def test_each_layer_given_the_reference_input(path, tmp_path):
    """Every layer is cut loose, to read inputs of its own."""
    interpreter, feeds = reference(path, wave(path)), {}
    model = schema.ModelT.InitFromPackedBuf(path.read_bytes(), 0)
    graph = model.subgraphs[0]
    computed = {*graph.inputs, *(index for operator in graph.operators for index in operator.outputs)}
    graph.inputs, graph.outputs = [], [operator.outputs[0] for operator in graph.operators]

    def own_input(index):
        tensor = copy.copy(graph.tensors[index])
        tensor.name = f"input {len(feeds)}"
        feeds[tensor.name] = interpreter.get_tensor(index)
        graph.inputs.append(len(graph.tensors))
        graph.tensors.append(tensor)
        return graph.inputs[-1]

    for operator in graph.operators:
        operator.inputs = [own_input(index) if index in computed else index for index in operator.inputs.tolist()]
    got = aotc.load(aotc.compile(save(model, tmp_path / "layers")), threads=1).run(feeds)
    for index, (name, array) in zip(graph.outputs, got.items(), strict=True):
        np.testing.assert_array_equal(array, interpreter.get_tensor(index), err_msg=name)


@pytest.mark.parametrize("name", ["kws_ref_model"])
def test_no_kernel_uses_floating_point(path, tmp_path):
    bundle, dumps = tmp_path / "model.aotc", tmp_path / "ir"
    command = [sys.executable, "-m", "aotc", "compile", path, "-o", bundle, "--dump-ir", dumps]
    subprocess.run(command, check=True, capture_output=True)
    code = "".join(each.read_text() for each in dumps.rglob("*.ll"))
    assert "define" in code
    assert not re.search(r"\b(float|double)\b", code)


@pytest.mark.parametrize("name", ["vww_96_int8"])
def test_the_arena_on_a_cortex_m55_is_within_18_kib(path):
    [variant] = read_contents(compiled(path, "cortex-m55")).variants
    assert not variant.bytecode.allocates
    assert arena_bytes(variant) <= 18 * 1024


@pytest.mark.parametrize(
    "target", under_test(["cortex-m55", "cortex-m4", "cortex-m0plus"], ["cortex-m3", "riscv32", "riscv32-f"])
)
@pytest.mark.parametrize("name", INT8_MODELS)
def test_the_whole_model_on_an_emulated_microcontroller(path, target):
    [got] = run_on(target, compiled(path, target), wave(path)).values()
    interpreter = reference(path, wave(path))
    np.testing.assert_array_equal(got, interpreter.get_tensor(interpreter.get_output_details()[0]["index"]))
    if IS_FULL and target in published_counts.COUNTED:  # A test of its own might compile the model again.
        cell = published_counts.cell(compiled(path, target), path.stem, target)
        assert cell == published_counts.published(path.stem, target), "run `python -m scripts.count_instructions`"
