"""Products of bytes on the x86 targets that have no dot product of their own for them equal exact integers."""

import numpy as np
import pytest

import aotc
from aotc.compiler.kernels.dot_products import DOUBLED
from aotc.compiler.schedule.choices import Choices, RecordedChoices
from aotc.compiler.schedule.schedules import Tiled
from aotc.compiler.schedule.widen_bytes import widen_bytes
from aotc.support.dtypes import I8, U8
from tests.support import integers, loops
from tests.support.emulation import run_on
from tests.support.integers import extremes
from tests.support.onnx_models import parse
from tests.support.passes import change
from tests.support.sweeps import schedules_used

NAMES = ["x86_64-v2", "x86_64-v3"]


def trained(rng, *shape):
    """Seven-bit weights, most of them small."""
    large = rng.choice([-64, -63, 33, 63, 64], shape)
    return np.where(rng.random(shape) < 0.15, large, rng.integers(-12, 13, shape)).astype(I8)


def run(name, graph, x, **weights):
    """The result, and the dot products that gave it."""
    with schedules_used() as used:
        bundle = aotc.compile(parse(graph, weights), name, winograd=False)
    return run_on(name, bundle, {"x": x})["y"], {each.tile.dot_product for each in used if isinstance(each, Tiled)}


@pytest.mark.parametrize("name", NAMES)
def test_doubled_steps_are_exact_on_both_sides_of_their_limit(name):
    """Each step has a large sum in one column only, so that a check that missed a lane, a half or a sign would show."""
    sums = [(64, 64, 0, 0), (64, 64, 1, 0), (1, 0, 64, 64), (64, 1, 64, 0), (33, 32, 32, 32), (64, 64, 64, 64)]
    sums += [(64, -64, 64, -64), (64, 64, -64, 1), (32, 32, 32, 32)]
    cases = [(sign * np.array(each), pair) for each in sums for sign in (1, -1) for pair in (0, 2)]
    columns = 29
    w = np.zeros((len(cases) * columns, 8, columns), I8)
    for step, ((weights, pair), column) in enumerate((case, n) for case in cases for n in range(columns)):
        w[step, [pair, pair + 1, pair + 4, pair + 5], column] = weights
    w = w.reshape(-1, columns)
    x = extremes(np.random.default_rng(0), U8, 25, len(w))
    x[0] = 255
    got, dots = run(name, f"g (uint8[25,{len(w)}] x) => (y) {{ y = MatMulInteger (x, w) }}", x, w=w)
    np.testing.assert_array_equal(got, x.astype(int) @ w.astype(int))
    assert dots == {DOUBLED}


@pytest.mark.parametrize("is_free", [False, True])
@pytest.mark.parametrize(("weights", "dot_product"), [(trained, DOUBLED), (extremes, "pmaddwd")])
@pytest.mark.parametrize(
    ("dtype", "channels", "features", "taps", "stride", "groups"),
    [(U8, 32, 17, 1, 1, 1), (I8, 40, 35, 3, 2, 1), (U8, 256, 64, 3, 1, 1), (U8, 96, 40, 3, 1, 2), (I8, 64, 3, 5, 1, 1)],
)
@pytest.mark.parametrize("name", NAMES)
def test_convolutions(name, dtype, channels, features, taps, stride, groups, weights, dot_product, is_free):
    rng, pad, shape = np.random.default_rng(0), taps // 2, (features, channels // groups, taps, taps)
    x, w = extremes(rng, dtype, 1, channels, 13, 14), weights(rng, *[I8] * (weights is extremes), *shape)
    graph = f"""g ({np.dtype(dtype).name}[1,{channels},{"h,w" if is_free else "13,14"}] x) => (y) {{
        y = ConvInteger <pads = {[pad] * 4}, strides = {[stride] * 2}, group = {groups}> (x, w, zero) }}"""
    got, dots = run(name, graph, x, w=w, zero=np.array(101, dtype))
    np.testing.assert_array_equal(got, integers.convolved(x, w, 101, groups, (stride,) * 2, (1, 1), (pad,) * 2))
    assert dots == {dot_product} or features < 4


@pytest.mark.parametrize(("rows", "largest"), [(4, 12), (96, 64)])
def test_few_rows_and_large_weights_are_not_doubled(rows, largest):
    rng = np.random.default_rng(0)
    x, w = extremes(rng, U8, rows, 64), rng.integers(-largest, largest + 1, (64, 32), I8)
    got, dots = run("x86_64-v3", f"g (uint8[{rows},64] x) => (y) {{ y = MatMulInteger (x, w) }}", x, w=w)
    np.testing.assert_array_equal(got, x.astype(int) @ w.astype(int))
    assert dots == {"pmaddubsw"}


def test_weights_that_the_run_selects_stay_exact():
    rng = np.random.default_rng(0)
    x, w = extremes(rng, U8, 48, 64), trained(rng, 3, 64, 32)
    graph = """g (uint8[48,64] x) => (y) {
        top = ReduceMax <keepdims = 0> (x)  wide = Cast <to = 7> (top)  n = Mod (wide, count)
        chosen = Gather (w, n)  y = MatMulInteger (x, chosen) }"""
    got, dots = run("x86_64-v3", graph, x, w=w, count=np.int64(2))
    np.testing.assert_array_equal(got, x.astype(int) @ w[x.max() % 2].astype(int))
    assert DOUBLED not in dots


def test_a_doubled_step_adds_words_and_a_tuned_tile_still_holds():
    graph = "g (uint8[96,256] x) => (y) { y = MatMulInteger (x, w) }"
    model, asked = parse(graph, {"w": trained(np.random.default_rng(0), 256, 192)}), RecordedChoices()
    widest, *_ = loops.multiplying_loops(loops.assembly(model, "x86_64-v3", choices=asked), "vpaddw")
    assert loops.count(widest, "vpaddw") == 8 and not loops.count(widest, ".*(Spill|Reload)")
    (key,) = (each for each in asked.questions if each.startswith("tile pmaddubsw "))
    plain = Choices(answers={key: asked.questions[key].labels[1]})
    assert "vpaddw" not in loops.assembly(model, "x86_64-v3", choices=plain)


@pytest.mark.parametrize(("rows", "columns", "is_widened"), [(48, 64, True), (1, 64, False), (48, 8, False)])
def test_only_bytes_that_are_used_often_are_widened(rows, columns, is_widened):
    graph = f"(uint8[{rows},64] x) => (y) {{ y = MatMulInteger (x, w) }}"
    w = extremes(np.random.default_rng(0), I8, 64, columns)
    assert change(widen_bytes, graph, w=w).startswith("kept") != is_widened


@pytest.mark.parametrize("name", NAMES)
def test_padded_planes_of_bytes_are_loaded_whole_inside_the_image(name):
    graph = "g (uint8[1,3,40,45] x) => (y) { t = Pad (x, pads)  y = Transpose <perm = [0,2,3,1]> (t) }"
    x, pads = extremes(np.random.default_rng(0), U8, 1, 3, 40, 45), np.array([0, 0, 1, 2] * 2)
    expected = np.pad(x, pads.reshape(2, 4).T).transpose(0, 2, 3, 1)
    np.testing.assert_array_equal(run(name, graph, x, pads=pads)[0], expected)
    assert loops.count(loops.instructions(loops.assembly(parse(graph, {"pads": pads}), name)), r"v?mov[dq]\s+-?\d*\(")
