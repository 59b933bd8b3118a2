"""Fourier transforms against NumPy's."""

import numpy as np
import pytest

import aotc
from tests.support.onnx_models import assert_same, check, fold, normal, parse


def parts(numbers):
    return np.stack([numbers.real, numbers.imag], -1).astype(np.float32)


@pytest.mark.parametrize("length", [1, 4, 7, 10, 24, 74])
def test_signals_are_cut_or_padded_to_the_length(length):
    model = parse(
        """g (float[2,7,3,2] z, float[2,7,3,1] x) => (a, b, c, d) {
            a = DFT (z, n)  b = DFT <inverse=1> (z, n)
            c = DFT <onesided=1> (x, n)  d = DFT <onesided=1, inverse=1> (z, n) }""",
        {"n": np.int64(length)},
        opset=17,
    )
    inputs = {"z": normal(2, 7, 3, 2), "x": normal(2, 7, 3, 1)}
    z, x = inputs["z"] @ [1, 1j], inputs["x"][..., 0]
    expected = {
        "a": parts(np.fft.fft(z, length, 1)),
        "b": parts(np.fft.ifft(z, length, 1)),
        "c": parts(np.fft.rfft(x, length, 1)),
        "d": parts(np.fft.irfft(z, length, 1))[..., :1],
    }
    assert_same(fold(model, inputs), expected)


def test_frames_of_a_signal_of_free_length():
    model = parse(
        "g (float[n,t,1] x) => (y) { y = STFT (x, step, window) }", {"step": np.int64(3), "window": normal(8)}
    )
    check(model, {"x": normal(1, 8, 1)}, {"x": normal(2, 31, 1)})


@pytest.mark.parametrize(("dimension", "lengths"), [("360", [360]), ("n", [1, 2, 45, 360, 1024])])
def test_compiled_stages(dimension, lengths):
    session = aotc.load(aotc.compile(parse(f"g (float[3,{dimension},2] z) => (y) {{ y = DFT (z) }}", opset=17)))
    for length in lengths:
        z = normal(3, length, 2)
        np.testing.assert_allclose(session.run({"z": z})["y"], parts(np.fft.fft(z @ [1, 1j])), atol=3e-5)
