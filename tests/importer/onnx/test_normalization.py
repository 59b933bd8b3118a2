"""Normalizations and softmax."""

import numpy as np
import pytest

from tests.support.onnx_models import assert_same, check, fold, normal, parse, run, run_onnxruntime


@pytest.mark.parametrize("opset", [7, 11, 13])
@pytest.mark.parametrize("attribute", ["", "<axis=0>", "<axis=2>"])
def test_softmax_flattens_before_opset_13(opset, attribute):
    text = f"g (float[2,3,4,5] x) => (a, b) {{ a = Softmax {attribute} (x)  b = LogSoftmax {attribute} (x) }}"
    model, x = parse(text, opset=opset), normal(2, 3, 4, 5)
    axis = int(attribute[-2]) if attribute else 1 if opset < 13 else 3
    shares = np.exp(x) / np.exp(x).sum(tuple(range(axis, 4)) if opset < 13 else axis, keepdims=True)
    for expected in (run_onnxruntime(model, {"x": x}), {"a": shares, "b": np.log(shares)}):
        assert_same(fold(model, {"x": x}), expected)


def test_log_softmax_with_tied_peaks_and_masked_classes():
    outputs = fold(parse("g (float[3] x) => (y) { y = LogSoftmax (x) }"), {"x": np.float32([4, -np.inf, 4])})
    assert_same(outputs, {"y": np.float32([-np.log(2), -np.inf, -np.log(2)])})


@pytest.mark.parametrize(("name", "dtype", "gap"), [("float", np.float32, 20), ("float16", np.float16, 9)])
def test_spelled_out_log_softmax_keeps_small_results(name, dtype, gap):
    model = parse(
        f"""g ({name}[2] x) => (y) {{
            m = ReduceMax (x)  s = Sub (x, m)  e = Exp (s)  t = ReduceSum (e)  l = Log (t)  y = Sub (s, l) }}"""
    )
    assert_same(run(model, {"x": dtype([gap, 0])}), {"y": dtype([-np.exp(-gap), -gap])}, atol=0)


def test_free_sizes():
    model = parse(
        """g (float[n,4,h,3] x) => (a, b, c, m, d, e, f, g, i) {
            a = BatchNormalization (x, s, t, t, v)  b = InstanceNormalization (x, s, t)
            c, m, d = LayerNormalization (x, row)  e = GroupNormalization <num_groups=2> (x, s, t)
            f = LpNormalization <axis=2, p=1> (x)  g = LRN <size=3, alpha=0.5> (x)  i = LogSoftmax <axis=2> (x) }""",
        {"s": normal(4), "t": normal(4, seed=1), "v": 1 + abs(normal(4)), "row": normal(3)},
    )
    check(model, {"x": normal(1, 4, 1, 3)}, {"x": normal(3, 4, 11, 3)}, references=[run_onnxruntime])


def test_batch_normalization_of_each_activation_in_opset_7():
    model = parse(
        "g (float[2,3,4] x) => (y) { y = BatchNormalization <spatial=0> (x, s, s, s, v) }",
        {"s": normal(3, 4), "v": 1 + abs(normal(3, 4))},
        opset=7,
    )
    assert_same(fold(model, {"x": normal(2, 3, 4)}), run_onnxruntime(model, {"x": normal(2, 3, 4)}))
