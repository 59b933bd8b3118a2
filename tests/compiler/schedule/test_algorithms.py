"""The passes that trade one algorithm for another, on graphs that they take and on look-alikes that they leave."""

import numpy as np
import pytest

import aotc
from aotc.compiler.attention import as_attention
from aotc.compiler.kernels import attention
from aotc.compiler.passes.simplify.merge_products import merge_products
from aotc.compiler.schedule import schedules
from aotc.compiler.schedule.form_pipelines import form_pipelines
from aotc.compiler.schedule.fuse_attention import fuse_attention
from aotc.compiler.schedule.loops import schedule_loops
from aotc.compiler.schedule.separate_windows import separate_windows
from aotc.compiler.schedule.unroll_filters import unroll_filters
from aotc.compiler.schedule.use_winograd import use_winograd
from tests.support import integers
from tests.support.emulation import run_on
from tests.support.onnx_models import assert_same, check, normal, parse, run_onnxruntime
from tests.support.passes import around, assert_right, change
from tests.support.quantized_models import Model
from tests.support.sweeps import schedules_used


def scheduled(summary, kind):
    return sum(isinstance(each, kind) for each in summary.schedules)


def test_products_of_one_input_become_one():
    graph = "(float[16,8] x) => (y) { q = MatMul (x, a)  k = MatMul (x, b)  y = MatMul (q, k) }"
    weights = {"a": (8, 16), "b": (8, 16)}
    assert [(16, 32) in each.shapes for each in around(merge_products, graph, **weights)] == [False, True]
    assert_right(graph, **weights)


def test_products_of_different_inputs_stay_apart():
    graph = "(float[16,8] x, float[16,8] z) => (y) { q = MatMul (x, a)  k = MatMul (z, b)  y = MatMul (q, k) }"
    assert change(merge_products, graph, a=(8, 16), b=(8, 16)) == "kept: matmul matmul matmul"


@pytest.mark.parametrize(("settings", "transforms"), [("", 2), (", strides=[2,2]", 0), (", dilations=[2,2]", 0)])
def test_winograd_takes_only_plain_3_by_3_convolutions(settings, transforms):
    graph = f"""(float[1,22,23,32] x) => (y) {{
        planes = Transpose <perm=[0,3,1,2]> (x)  y = Conv <pads=[1,1,1,1]{settings}> (planes, w) }}"""
    weights = normal(32, 32, 3, 3) / 16
    before, after = around(use_winograd, graph, w=weights)
    assert (scheduled(before, schedules.Stencil), scheduled(after, schedules.Stencil)) == (0, transforms)
    assert_right(graph, w=weights)


@pytest.mark.parametrize(("batch", "channels", "products"), [(1, 48, 16), (40, 48, 36), ("n", 48, 36), ("n", 256, 16)])
def test_a_free_batch_takes_winograds_larger_tile_if_its_filters_fit_in_the_cache(batch, channels, products):
    graph = f"(float[{batch},{channels},7,8] x) => (y) {{ y = Conv <pads=[1,1,1,1]> (x, w) }}"
    weights = normal(channels, channels, 3, 3) / 32
    _, after = around(use_winograd, graph, w=weights)
    assert next(each.unroll[0] for each in after.schedules if isinstance(each, schedules.Stencil)) == products
    inputs = {"x": normal(5 if batch == "n" else batch, channels, 7, 8)}
    check(parse(f"g {graph}", {"w": weights}), inputs, references=[run_onnxruntime], atol=1e-4)


@pytest.mark.parametrize(("outputs", "fused"), [("y", 1), ("y, p", 0)])
def test_attention_stores_its_scores_only_if_they_are_wanted(outputs, fused):
    graph = f"""(float[2,40,16] q, float[2,16,48] k, float[2,48,16] v, float[40,48] mask) => ({outputs}) {{
        s = MatMul (q, k)  m = Add (s, mask)  p = Softmax (m)  y = MatMul (p, v) }}"""
    before, after = around(fuse_attention, graph)
    assert scheduled(after, schedules.OnlineSoftmax) == fused
    assert [(2, 40, 48) in each.shapes for each in (before, after)] == [True, not fused]
    assert_right(graph)


@pytest.mark.parametrize(("hidden", "scale"), [(0, 0.25), (-30, 0.25), (0, 1.5)])
def test_attention_drops_a_mask_of_zeros_and_scales_its_queries(hidden, scale, monkeypatch):
    graph = """(float[2,40,16] q, float[2,16,48] k, float[2,48,16] v) => (y) {
        s = MatMul (q, k)  t = Mul (s, scale)  m = Add (t, mask)  p = Softmax (m)  y = MatMul (p, v) }"""
    weights = {"scale": float(scale), "mask": np.zeros((40, 48), np.float32)}
    weights["mask"][-1, -1] = hidden
    seen = []
    monkeypatch.setattr(attention, "as_attention", lambda body: seen.append(as_attention(body)) or seen[-1])
    with schedules_used():
        assert_right(graph, **weights)
    (found,) = seen
    assert [node.op for node in (found.score, found.queries)] == [
        "add" if hidden else "reduce" if scale < 1 else "mul",
        "mul" if scale < 1 else "load",
    ]


@pytest.mark.parametrize(("channels", "is_unrolled"), [(1, True), (32, False)])
def test_only_a_filter_of_few_channels_is_unrolled(channels, is_unrolled):
    graph = f"(float[1,{channels},20,70] x) => (y) {{ y = Conv <pads=[2,2,2,2]> (x, w) }}"
    weights = np.tile(np.outer([1, 4, 6, 4, 1], [-1, -2, 0, 2, 1]).astype(np.float32) / 64, (channels, channels, 1, 1))
    before, after = around(unroll_filters, graph, w=weights)
    assert ["reduce" in each.ops for each in (before, after)] == [True, not is_unrolled]
    assert_right(graph, w=weights)


@pytest.mark.parametrize(
    ("shape", "taps", "settings", "is_separable", "stencils"),
    [
        ("1,1,90,1024", (7, 7), "pads=[3,3,3,3]", True, 2),
        ("2,1,150,2048", (5, 9), "pads=[0,0,0,0]", True, 2),
        ("1,1,90,1024", (5, 3), "pads=[7,0,1,5], strides=[2,1], dilations=[2,3]", True, 2),
        ("1,1,90,1024", (5, 5), "pads=[2,2,2,2], strides=[2,1]", True, 1),
        ("1,1,90,1024", (7, 7), "pads=[3,3,3,3]", False, 1),
        ("1,1,90,1024", (3, 3), "pads=[1,1,1,1]", True, 1),
        ("1,1,90,1000", (7, 7), "pads=[3,3,3,3]", True, 1),
    ],
)
def test_rows_that_compete_for_the_cache_are_summed_apart(shape, taps, settings, is_separable, stencils):
    graph = f"(float[{shape}] x) => (y) {{ t = Conv <{settings}> (x, w)  y = Relu (t) }}"
    weights = np.outer(np.arange(taps[0]) - 1, np.arange(taps[1]) + 2) / 64 if is_separable else normal(*taps)
    weights = weights.astype(np.float32)[None, None]
    assert scheduled(around(unroll_filters, graph, w=weights)[1], schedules.Stencil) == stencils
    assert_right(graph, w=weights)


@pytest.mark.parametrize(
    ("shape", "parts", "axis", "is_interleaved"),
    [
        ("101,1", 4, 1, True),
        ("3,67,1,1", 2, 2, True),
        ("101,1", 5, 1, False),
        ("7,1", 3, 1, False),
        ("1,99", 2, 0, False),
    ],
)
def test_only_a_few_long_columns_are_interleaved(shape, parts, axis, is_interleaved):
    names = ", ".join("abxxa"[:parts])
    graph = f"(float[{shape}] x) => (y) {{ a = Exp (x)  b = Neg (x)  y = Concat <axis={axis}> ({names}) }}"
    assert scheduled(around(schedule_loops, graph)[1], schedules.Interleaving) == is_interleaved
    assert_right(graph)


@pytest.mark.parametrize("shape", ["2,64,32", "3,37,50", "4,17,33"])
def test_planes_that_are_transposed_into_pixels_are_not_gathered(shape):
    graph = f"(float[{shape}] x) => (y) {{ t = Transpose <perm=[2,1,0]> (x)  y = Abs (t) }}"
    (schedule,) = around(schedule_loops, graph)[1].schedules
    assert isinstance(schedule, schedules.Transposing) and schedule.interleaves
    assert_right(graph)


@pytest.mark.parametrize(("side", "is_staged"), [(64, True), (6, False)])
def test_only_a_tensor_too_large_for_the_cache_is_staged(side, is_staged):
    graph = f"""(float[1,16,{side},{side}] x) => (y) {{
        a = Conv (x, expand)  b = Relu (a)  c = Conv <group=96, pads=[1,1,1,1]> (b, taps)  y = Conv (c, project) }}"""
    weights = {"expand": (96, 16, 1, 1), "taps": (96, 1, 3, 3), "project": normal(16, 96, 1, 1) / 32}
    before, after = around(form_pipelines, graph, **weights)
    assert [scheduled(each, schedules.Staged) > 0 for each in (before, after)] == [False, is_staged]
    assert_right(graph, **weights)


@pytest.mark.parametrize(("more_images", "staged"), [(0, 2), (2, 1)])
def test_no_stage_runs_in_the_padding_of_an_outer_axis(more_images, staged):
    graph = "(float[3,4000,32] x) => (y) { a = Softmax (x)  b = Pad (a, pads)  c = Mul (b, b)  y = MatMul (c, w) }"
    weights = {"pads": [0, 0, 1, more_images, 0, 1], "w": (34, 9)}
    assert scheduled(around(form_pipelines, graph, **weights)[1], schedules.Staged) == staged
    assert_right(graph, **weights)


# 255 * 128 * 9 times 114 channels is just below the limit of F(4,3), and times 1,827 just below that of F(2,3).
@pytest.mark.parametrize(
    ("target", "dtype", "channels", "side", "growth"),
    [
        ("x86_64-v2", np.int8, 33, 13, 3.5),
        ("x86_64-v2", np.uint8, 1827, 13, 3.5),
        ("x86_64-v2", np.uint8, 1828, 13, 1),
        ("x86_64-v2", np.int8, 114, 26, 8),
        ("x86_64-v2", np.uint8, 115, 26, 3.5),
        *((name, np.uint8, 114, 26, 8) for name in integers.native_targets() if name.startswith("x86_64")),
    ],
)
def test_winograd_on_integers_is_exact_and_only_where_it_can_be(target, dtype, channels, side, growth):
    rng, model, limits = np.random.default_rng(0), Model(), np.iinfo(dtype)
    x = integers.extremes(rng, dtype, 1, channels, side, side + 2)
    w = integers.extremes(rng, np.int8, 128, channels, 3, 3)
    x[..., :5, :5], w[0], w[1] = limits.max, -128, 127
    # The signs that make a transformed input largest.
    x[..., 7:13, 7:13] = np.where(np.outer(*[[1, 0, -1, 0, 1, 0]] * 2) > 0, limits.max, limits.min)
    sums = model.node("ConvInteger", model.input(x), w, dtype(3), pads=[1] * 4)
    model.expect(sums, integers.convolved(x, w, 3, 1, (1, 1), (1, 1), (1, 1)).astype(np.int32))
    bundle = aotc.compile(model.proto, target)
    assert growth < bundle.data.nbytes / w.nbytes < growth + 1.5
    assert_same(run_on(target, bundle, model.inputs), model.expected)


def test_a_large_window_is_separated():
    graph = "(float[1,4,40,50] x) => (y) { y = MaxPool <kernel_shape=[9,9], pads=[4,4,4,4]> (x) }"
    assert [each.ops.count("reduce") for each in around(separate_windows, graph)] == [1, 2]
    assert_right(graph)
