"""For a microcontroller, nothing may compute in floats."""

import re
from pathlib import Path

import numpy as np
import pytest

import aotc
from aotc.packaging.reader import open_bundle, read_contents
from aotc.quantizer.samples import decoded, encoded
from tests.support.emulation import run_on
from tests.support.float_models import IMAGE, answers, convolutions, distance, samples
from tests.support.npu import devices, require_vela, variant_of
from tests.support.onnx_models import normal, parse
from tests.support.suite import full_only, mlperf_tiny

pytestmark = pytest.mark.filterwarnings("error:these nodes still compute in floats")


def on_a_soft_core(cli, model, calibration, x):
    """The real values that the bundle's bytes stand for, once its assembly has shown no float routine."""
    np.save("samples.npy", np.concatenate(calibration))
    flags = ["--quantize", "int8", "--calibration", "samples.npy", "--integer-io", "--dump-ir", "ir"]
    result = cli("compile", str(model), "-o", "m.aotc", "--target", "cortex-m4-soft", *flags)
    assert "floats" not in result.stderr
    assembly = "".join(each.read_text() for each in Path("ir").glob("*.s"))
    assert "smlad" in assembly
    assert not re.search(r"__aeabi_(\w*2)?[fd]|\bv(add|mul|cvt)", assembly)
    program = read_contents(bundle := open_bundle("m.aotc"))
    (given,), (wanted,) = program.inputs, program.outputs
    assert given.dtype == wanted.dtype == np.int8
    return decoded(run_on("cortex-m4-soft", bundle, {given.name: encoded(x, given)})[wanted.name], wanted)


def test_a_network_with_a_curved_activation_runs_in_integers(cli):
    Path("m.onnx").write_bytes(convolutions(3).SerializeToString())
    got = on_a_soft_core(cli, "m.onnx", samples(IMAGE), normal(*IMAGE))
    assert distance(got.ravel(), answers(aotc.compile("m.onnx"), [normal(*IMAGE)])) < 0.04


def test_gates_concatenations_and_a_softmax_run_in_integers(cli):
    graph = """g (float[1,3,16,16] x) => (y) {
        a = Conv (x, w)  s = Sigmoid (a)  b = Mul (a, s)
        m = GlobalAveragePool (b)  n = Conv (m, squeeze)  t = HardSigmoid (n)  c = Mul (b, t)
        d = Conv (x, v)  r = Clip (d, zero, six)  e = Concat <axis = 1> (c, r)
        p = AveragePool <kernel_shape = [7,7], strides = [7,7]> (e)  f = Flatten (p)
        l = MatMul (f, head)  y = Softmax (l)
    }"""
    weights = {"w": normal(8, 3, 3, 3, scale=0.3), "v": normal(8, 3, 3, 3, seed=1, scale=0.3)}
    weights |= {"squeeze": normal(8, 8, 1, 1), "head": normal(64, 5, scale=0.2)}
    model = parse(graph, weights | {"zero": np.float32(0), "six": np.float32(6)})
    Path("m.onnx").write_bytes(model.SerializeToString())
    got = on_a_soft_core(cli, "m.onnx", samples(IMAGE), normal(*IMAGE))
    np.testing.assert_allclose(got.ravel(), answers(aotc.compile(model), [normal(*IMAGE)]), atol=0.02)


@pytest.mark.filterwarnings("default")
def test_what_has_no_integer_form_is_named():
    graph = "g (float[4,32] x) => (y) { a = MatMul (x, w)  [norm] b = LayerNormalization (a, gain)  y = MatMul (b, w) }"
    model = parse(graph, {"w": normal(32, 32), "gain": normal(32)})
    with pytest.warns(UserWarning, match="still compute in floats: .*norm"):
        aotc.compile(model, "cortex-m4-soft", quantize="int8", calibration=samples((4, 32), 8))


@pytest.fixture
def resnet():
    return mlperf_tiny("pretrainedResnet")


def pictures(count):
    """Smooth ones, on which a classifier of photographs has an opinion."""
    coarse = np.random.default_rng(count).uniform(0, 255, (count, 1, 4, 4, 3)).astype(np.float32)
    return list(np.rint(coarse.repeat(8, 2).repeat(8, 3)))


@full_only
def test_the_float_resnet_of_mlperf_tiny_runs_without_floats(cli, resnet):
    [x] = pictures(1)
    got = on_a_soft_core(cli, resnet, pictures(24), x)
    np.testing.assert_allclose(got, aotc.load(aotc.compile(resnet)).run({"input_1": x})["Identity"], atol=0.08)


@full_only
def test_the_float_resnet_of_mlperf_tiny_has_every_convolution_on_the_npu(resnet):
    require_vela()
    bundle = aotc.compile(resnet, "ethos-u55-128", quantize="int8", calibration=pictures(8), integer_io=True)
    dispatches = variant_of(bundle).dispatches
    on_cpu = {
        node for each, device in zip(dispatches, devices(bundle), strict=True) if device == "cpu" for node in each.nodes
    }
    assert on_cpu == {"Identity"}  # The softmax.
    assert sum("Conv2D" in node for each in dispatches for node in each.nodes) == 9
