"""Emulators cannot time a CPU, so these tests read the inner loops that are generated for it."""

import re

import numpy as np
import pytest

from aotc.compiler.schedule.choices import Choices
from aotc.targets.catalog import TARGETS
from tests.support import loops
from tests.support.block_weights import block_matrix
from tests.support.onnx_models import normal, parse
from tests.support.tflite_models import Model, Value, result

_X86_FMA = r"vfmadd\w+ps"
_RVV = (r"vfmacc\.vf", r"vwmacc\.vx")

# The instructions that multiply floats and 8-bit integers.
MULTIPLIES = {
    "x86_64-v2": (r"mulps", r"pmaddwd"),
    "x86_64-v3": (rf"{_X86_FMA}.*ymm", r"vpmaddwd.*ymm"),
    "x86_64-v4": (rf"{_X86_FMA}.*zmm", r"vpmaddwd.*zmm"),
    "x86_64-v4-vnni": (rf"{_X86_FMA}.*zmm", r"vpdpbusd.*zmm"),
    "x86_64-v3-vnni": (rf"{_X86_FMA}.*ymm", r"\{vex\}\s+vpdpbusd.*ymm"),
    "aarch64-i8mm": (r"fmla\s+v\d+\.4s", r"smmla"),
    "aarch64": (r"fmla\s+v\d+\.4s", r"smull\s+v\d+\.8h"),
    "aarch64-dotprod": (r"fmla\s+v\d+\.4s", r"sdot\s+v\d+\.4s.*\.4b\["),
    "armv7": (r"vfma\.f32\s+q", r"vmull\.s8\s+q"),
    "riscv64-v128": _RVV,
    "riscv64-v256": _RVV,
    "riscv64-v512": _RVV,
    "cortex-m4": (r"vfma\.f32\s+s", r"smlad"),
    "cortex-m55": (r"vfma\.f32\s+q", r"vmla(da)?va\.s8"),
}


@pytest.mark.parametrize("layer", loops.LAYERS)
@pytest.mark.parametrize("name", MULTIPLIES)
def test_inner_loops_multiply_vectors_and_keep_their_totals_in_registers(name, layer):
    pattern = MULTIPLIES[name][layer.startswith("int8")]
    found = loops.multiplying_loops(loops.assembly(loops.LAYERS[layer], name, choices=Choices(winograd=False)), pattern)
    assert found, f"no inner loop has {pattern}"
    assert loops.count(found[0], pattern) >= 4, "the largest tile is too small to hide latency"
    assert not [line for loop in found for line in loop if re.search("Spill|Reload", line)]


@pytest.mark.parametrize("name", ["x86_64-v3-vnni", "x86_64-v4-vnni"])
def test_winograd_on_bytes_multiplies_pairs_of_words(name):
    widest, *_ = loops.multiplying_loops(loops.assembly(loops.LAYERS["int8 convolution"], name), ".*vpdpwssd")
    assert loops.count(widest, ".*vpdpwssd") >= 8 and not loops.count(widest, ".*(Spill|Reload)")


@pytest.mark.parametrize("name", MULTIPLIES)
def test_depthwise_loops_spill_nothing(name):
    graph = """g (float[1,24,24,64] image) => (y) {
        x = Transpose <perm = [0,3,1,2]> (image)
        filtered = Conv <pads = [1,1,1,1], group = 64> (x, w)
        y = Transpose <perm = [0,2,3,1]> (filtered)
    }"""
    text = loops.assembly(parse(graph, {"w": normal(64, 1, 3, 3)}), name)
    widest, *_ = loops.multiplying_loops(text, "mulps|fmla|vfma")
    assert not [line for line in widest if "Spill" in line]


@pytest.mark.parametrize(("side", "channels", "features", "stride"), [(28, 192, 32, 1), (112, 96, 24, 2)])
def test_one_stage_keeps_no_register_from_the_next(side, channels, features, stride):
    graph = f"""g (float[1,{side},{side},{channels}] image) => (y) {{
        x = Transpose <perm = [0,3,1,2]> (image)
        filtered = Conv <pads = [1,1,1,1], strides = [{stride},{stride}], group = {channels}> (x, taps, bias)
        clipped = Clip (filtered, low, high)
        projected = Conv (clipped, w)
        y = Transpose <perm = [0,2,3,1]> (projected)
    }}"""
    weights = {"taps": normal(channels, 1, 3, 3), "bias": normal(channels), "w": normal(features, channels, 1, 1)}
    text = loops.assembly(parse(graph, weights | {"low": np.float32(0), "high": np.float32(6)}), "x86_64-v3")
    found = loops.multiplying_loops(text, _X86_FMA)
    assert "pipeline" in text and found and not [loop for loop in found if loops.count(loop, ".*ymm.*Spill")]


@pytest.mark.parametrize("name", ["x86_64-v2", "x86_64-v3"])
def test_a_block_product_spills_only_between_blocks(name):
    matrix = block_matrix(np.random.default_rng(0), 128, 64, 4, 32)
    graph = """g (float[96,128] x) => (y) {
        y = com.microsoft.MatMulNBits <K = 128, N = 64, bits = 4, block_size = 32, accuracy_level = 4> (x, w, s)
    }"""
    model = parse(graph, dict(zip("ws", matrix.operands, strict=False)))
    model.opset_import.add(domain="com.microsoft", version=1)
    widest, *_ = loops.multiplying_loops(loops.assembly(model, name), "v?pmaddubsw")
    products = [place for place, line in enumerate(widest) if "pmaddubsw" in line]
    assert loops.count(widest[products[0] : products[-1]], ".*Spill") <= 1 and len(products) >= 32


@pytest.mark.parametrize("vlen", [128, 256, 512])
def test_rvv_fills_its_registers(vlen):
    text = loops.assembly(loops.LAYERS["float matmul"], f"riscv64-v{vlen}")
    lanes = 2 * vlen // 32
    # A length of 32 or more does not fit in the instruction.
    assert re.search(
        rf"vsetivli\s+zero, {lanes}, e32, m2|li\s+(\w+), {lanes}\n(?s:.*)vsetvli\s+zero, \1, e32, m2", text
    )


@pytest.mark.parametrize("name", ["cortex-m0plus", "cortex-m4", "cortex-m55"])
def test_an_int8_tflite_model_computes_no_float(name, tmp_path):
    def data(*shape, scale=0.05, fed=True):
        return Value(np.random.default_rng(shape).integers(-127, 128, shape, np.int8), scale, -3 * fed, fed=fed)

    model, out = Model(), [result(np.int8, 0.2, 5)]
    bias, strides = Value(np.arange(8, dtype=np.int32), 0.05 * 0.01), {"strideH": 1, "strideW": 1}
    image = data(1, 5, 5, 8)
    model.add("CONV_2D", [image, data(8, 3, 3, 8, scale=0.01, fed=False), bias], out, "Conv2D", **strides)
    filters = data(1, 3, 3, 8, scale=0.01, fed=False)
    model.add("DEPTHWISE_CONV_2D", [image, filters, bias], out, "DepthwiseConv2D", depthMultiplier=1, **strides)
    model.add("ADD", [data(9), data(9, scale=0.03)], out, "Add")
    model.add(
        "AVERAGE_POOL_2D", [image], [result(np.int8, 0.05, -3)], "Pool2D", filterHeight=2, filterWidth=3, **strides
    )
    model.add("SOFTMAX", [data(2, 10)], [result(np.int8, 1 / 256, -128)], "Softmax", beta=1.0)
    model.graph.outputs = [operator.outputs[0] for operator in model.graph.operators]
    text = loops.assembly(model.save(tmp_path / "model.tflite"), name)
    assert text.count("@function") + text.count("%function") >= len(model.graph.operators)
    # Helium moves integer lanes with vmov.f32.
    is_float = re.compile(r"v(?!mov)\w+\.\S*f(16|32|64)|bl\s+(__aeabi_(c?[fd]|\w+2[fd])|[a-z])").match
    assert not list(filter(is_float, loops.instructions(text)))


@pytest.mark.parametrize("name", ["x86_64-v3", "x86_64-v4", "aarch64"])
def test_the_whole_tiles_of_a_product_of_free_sizes_spill_nothing(name):
    text = loops.assembly(parse("g (float[m,k] a, float[k,n] b) => (y) { y = MatMul (a, b) }"), name)
    found = loops.multiplying_loops(text, "vfmadd|fmla")
    whole = [loop for loop in found if loops.count(loop, "vfmadd|fmla") == loops.count(found[0], "vfmadd|fmla")]
    assert whole
    assert not [line for loop in whole for line in loop if "Spill" in line]


@pytest.mark.parametrize("name", ["x86_64-v3", "x86_64-v4", "aarch64"])
@pytest.mark.parametrize("node", ["Tile (x, repeats)", "Resize (x, , scales)"])
def test_a_row_of_a_free_size_is_found_outside_its_loop(node, name):
    weights = {"repeats": np.array([1, 1, 4, 4]), "scales": np.float32([1, 1, 2, 2])}
    found = loops.inner_loops(loops.assembly(parse(f"g (float[1,64,h,w] x) => (y) {{ y = {node} }}", weights), name))
    assert found and not [line for loop in found for line in loop if re.match("[ius]?div", line)]


@pytest.mark.parametrize("name", ["x86_64-v3", "x86_64-v4"])
def test_every_other_element_is_picked_from_whole_vectors(name):
    graph = "g (float[1,8,64,128] x) => (y) { y = MaxPool <kernel_shape = [2,2], strides = [2,2]> (x) }"
    found = loops.multiplying_loops(loops.assembly(parse(graph), name), "vmaxps")
    assert found and not any(loops.count(loop, "vinsert|vmovs[sd]") for loop in found)


@pytest.mark.parametrize("name", ["x86_64-v3", "x86_64-v4", "aarch64"])
def test_a_single_row_of_a_free_batch_prefetches_each_line_once(name):
    text = loops.assembly(parse("g (float[m,1024] x) => (y) { y = MatMul (x, w) }", {"w": normal(1024, 960)}), name)
    single_row = loops.multiplying_loops(text, "vfmadd|fmla")[-1]
    lines = -(-loops.count(single_row, "vfmadd|fmla") * TARGETS[name].vector_bytes // 64)
    assert loops.count(single_row, "prefetch|prfm") == lines
