"""The distributions of the random operators, and how they are seeded."""

import numpy as np
import pytest

import aotc
from tests.support.onnx_models import parse, run

COUNT = 40_000


def test_distributions():
    model = parse(
        f"""g (float[{COUNT}] x) => (u, twin, n, b, m, d, mask) {{
            u = RandomUniformLike <low=2.0, high=4.0> (x)  twin = RandomUniformLike <low=2.0, high=4.0> (x)
            n = RandomNormal <shape=[{COUNT}], mean=1.0, scale=2.0> ()  b = Bernoulli (x)
            m = Multinomial <sample_size={COUNT}> (logits)  d, mask = Dropout (x, ratio, training) }}""",
        {"logits": np.float32([[0, -np.inf, np.log(3)]]), "ratio": np.float32(0.75), "training": np.True_},
    )
    u, twin, n, b, m, d, mask = run(model, {"x": np.full(COUNT, 0.25, np.float32)}).values()
    assert u.min() >= 2 and u.max() <= 4
    assert np.histogram(u, 4)[0] / COUNT == pytest.approx([0.25] * 4, abs=0.01)
    assert [np.corrcoef(u, other)[0, 1] for other in (twin, np.roll(u, 1))] == pytest.approx([0, 0], abs=0.02)
    assert (n.mean(), n.std(), (abs(n - 1) < 2).mean()) == pytest.approx((1, 2, 0.683), rel=0.04)
    assert (b.mean(), mask.mean()) == pytest.approx((0.25, 0.25), abs=0.01)
    assert np.bincount(m[0]) / COUNT == pytest.approx([0.25, 0, 0.75], abs=0.01)
    np.testing.assert_array_equal(d, mask)


def test_each_round_and_run_draws_anew_and_the_seed_repeats_them():
    text = """g (int64 rounds) => (y) {
        y = Loop (rounds, always) <body = b (int64 i, bool go) => (bool on, float[4] r) {
            on = Identity (go)  r = RandomUniform <shape=[4]> () }> }"""
    bundle = aotc.compile(parse(text, {"always": np.True_}))
    sessions = [aotc.load(bundle, seed=seed) for seed in (1, 1, 2)]
    first, again, other = ([each.run({"rounds": np.array(3)})["y"] for _ in range(2)] for each in sessions)
    np.testing.assert_array_equal(first, again)
    assert np.unique([first, other]).size == 2 * 2 * 3 * 4
