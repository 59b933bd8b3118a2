"""Products in 16 bits. Small whole numbers are exact there, so those answers must be too."""

import dataclasses
import functools
import re

import numpy as np
import pytest

import aotc
from aotc.compiler.observer import Observer
from aotc.driver import CompileOptions, compile_model
from aotc.runtime import runs_here
from aotc.targets.catalog import TARGETS
from tests.support import loops
from tests.support.emulation import run_on
from tests.support.onnx_models import normal, parse, run_onnxruntime
from tests.support.sweeps import Sweep, convolve, generators_run, random_window

# The instruction that each multiplies with.
MULTIPLIES = {
    "x86_64-v4-bf16": r"vdpbf16ps.*zmm",
    "aarch64-fp16": r"fmla\s+v\d+\.8h",
    "aarch64-i8mm": r"bfmmla",
    "riscv64-v256-fp16": r"vfmacc\.vv",
    "cortex-m55": r"vfma\.f16",
}
RUNNABLE = [name for name in MULTIPLIES if runs_here(TARGETS[name]) or "x86" not in name]


@pytest.fixture(params=RUNNABLE)
def target(request, monkeypatch):
    chosen = TARGETS[request.param]
    if chosen.architecture == "riscv64":  # QEMU has the instructions, and only fails to report them.
        base = chosen.extends
        emulator = dataclasses.replace(base.emulator, options=("-cpu", f"{base.emulator.options[1]},Zfh=true"))
        chosen = dataclasses.replace(chosen, features=base.features, emulator=emulator)
        monkeypatch.setitem(TARGETS, chosen.name, chosen)
    return chosen


@pytest.mark.parametrize("is_free", [False, True])
def test_awkward_shapes(target, is_free):
    sweep = Sweep(target, target.name, is_free=is_free)

    def signs(*shape):
        return np.sign(sweep.values(*shape))

    for depth, columns in [(sweep.size(), 9), (131, sweep.size() + 7), (264, 8)]:
        product = sweep.add("MatMul", np.matmul, sweep.input(sweep.dim(6), depth), signs(depth, columns))
        sweep.add("Add", np.add, product, sweep.values(columns))
    sweep.add("MatMul", np.matmul, sweep.input(2, 33, 6), sweep.input(2, 6, 19))
    for channels in (3, 20, 136):
        window, sizes = random_window(sweep, 2)
        weights = signs(11, channels, *window["kernel_shape"])
        sweep.add(
            "Conv", functools.partial(convolve, group=1, **window), sweep.input(1, channels, *sizes), weights, **window
        )
    sweep.check("contraction", precision="reduced", winograd=False)


NETWORK = parse(
    """g (float[1,3,32,32] x) => (y, kept) {
        a = Conv <pads = [1,1,1,1]> (x, wa)  b = Relu (a)
        c = Conv <pads = [1,1,1,1], strides = [2,2]> (b, wc)
        p = MaxPool <kernel_shape = [3,3], strides = [2,2], pads = [1,1,1,1]> (b)
        j = Concat <axis = 1> (c, p)  kept = Conv (j, wk)  f = Reshape (kept, flat)  t = Transpose (f)
        n = LayerNormalization (t, gain)  m = MatMul (n, wm)  r = Relu (m)  s = MatMul (r, ws)  y = Add (s, n) }""",
    {
        "wa": normal(32, 3, 3, 3) / 5,
        "wc": normal(32, 32, 3, 3) / 17,
        "wk": normal(48, 64, 1, 1) / 8,
        "wm": normal(48, 4096) / 7,
        "ws": normal(4096, 48) / 45,
        "gain": np.ones(48, np.float32),
        "flat": [48, -1],
    },
)


def test_a_network_loses_little_and_halves_its_weights(target):
    inputs = {"x": normal(1, 3, 32, 32)}
    bundle = aotc.compile(NETWORK, target.name, precision="reduced")
    got, want = run_on(target.name, bundle, inputs), run_onnxruntime(NETWORK, inputs)
    for name, array in want.items():
        assert 1e-5 < np.linalg.norm(got[name] - array) / np.linalg.norm(array) < 8e-3
    assert bundle.data.nbytes < 0.6 * NETWORK.ByteSize()


@pytest.mark.parametrize("target", [name for name in RUNNABLE if not TARGETS[name].is_bare_metal], indirect=True)
def test_products_join_a_pipeline_over_a_large_image(target):
    shapes = {"expand": (96, 16, 1, 1), "taps": (96, 1, 3, 3), "project": (24, 96, 1, 1)}
    model = parse(
        """g (float[1,16,101,83] x) => (y) {
            a = Conv (x, expand)  b = Relu (a)  c = Conv <group=96, pads=[1,1,1,1]> (b, taps)
            y = Conv (c, project) }""",
        {name: np.sign(normal(*shape)) for name, shape in shapes.items()},
    )
    inputs = {"x": np.sign(normal(1, 16, 101, 83, seed=1))}
    with generators_run() as generators:
        bundle = aotc.compile(model, target.name, precision="reduced")
    assert "pipeline" in generators
    np.testing.assert_array_equal(run_on(target.name, bundle, inputs)["y"], run_onnxruntime(model, inputs)["y"])


def test_a_long_sum_outgrows_float16(target):
    model = parse("g (float[3,20000] x) => (y) { y = MatMul (x, w) }", {"w": np.full((20000, 8), 2, np.float32)})
    bundle = aotc.compile(model, target.name, precision="reduced")
    assert (run_on(target.name, bundle, {"x": np.full((3, 20000), 8, np.float32)})["y"] == 320_000).all()


@pytest.mark.parametrize("layer", ["float matmul", "float convolution"])
@pytest.mark.parametrize("name", MULTIPLIES)
def test_inner_loops_multiply_in_16_bits_and_spill_nothing(name, layer):
    pattern = MULTIPLIES[name]
    found = loops.multiplying_loops(loops.assembly(loops.LAYERS[layer], name, precision="reduced"), pattern)
    assert loops.count(found[0], pattern) >= 4
    assert not [line for line in found[0] if re.search("Spill|Reload", line)]


def test_the_default_is_full_precision():
    assert "bf16" not in "".join(loops.instructions(loops.assembly(loops.LAYERS["float matmul"], "x86_64-v4-bf16")))


def test_a_target_without_16_bit_arithmetic_says_so():
    notes, observer = [], Observer()
    observer.note = notes.append
    compile_model(loops.LAYERS["float matmul"], CompileOptions("aarch64", precision="reduced"), observer)
    assert notes == ["aarch64 has no bfloat16 or float16 arithmetic, so it is compiled at full precision."]


def test_an_unknown_precision_is_refused():
    with pytest.raises(aotc.Error, match="precision must be 'full' or 'reduced', not 'half'"):
        aotc.compile(loops.LAYERS["float matmul"], precision="half")
