"""Calibration data as people have it, and the commands that take it."""

import re
from pathlib import Path

import numpy as np
import PIL.Image
import pytest

import aotc
from tests.support.float_models import IMAGE, convolutions, samples
from tests.support.onnx_models import normal, parse

SAMPLES = samples((1, 6, 32), 5)
MODEL = parse("g (float[1,6,32] x) => (y) { y = MatMul (x, w) }", {"w": normal(32, 8)})
TWO_INPUTS = parse(
    "g (float[1,32] a, float[1,32] b) => (y) { c = Add (a, b)  y = MatMul (c, w) }", {"w": normal(32, 8)}
)


def quantized(calibration, model=MODEL):
    return aotc.compile(model, quantize="int8", calibration=calibration).data.tobytes()


def test_every_way_to_give_samples_gives_the_same_bundle():
    Path("folder/more").mkdir(parents=True)
    for number, each in enumerate(SAMPLES[:3]):
        np.save(f"folder/{number}.npy", each[0].astype(">f8"))
    np.savez("folder/more/rest.npz", x=np.stack(SAMPLES[3:]))
    Path("folder/README.txt").write_text("notes")
    Path("folder/._0.npy").write_text("what macOS leaves")
    np.savez_compressed("unnamed.npz", np.asfortranarray(np.concatenate(SAMPLES)))
    want = quantized([{"x": each} for each in SAMPLES])
    for calibration in ("folder", Path("unnamed.npz"), np.concatenate(SAMPLES)):
        assert quantized(calibration) == want


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"image": SAMPLES[0]}, r"bad.npz: .*'image'.*'x'"),
        ({"x": normal(2, 6, 31)}, r"sample 0 of .*bad.npz: .*31"),
        ({"x": np.concatenate([SAMPLES[0], SAMPLES[1] * np.nan])}, r"sample 1 of .*bad.npz: input 'x' holds NaN"),
        ({"x": SAMPLES[0] * np.inf}, r"bad.npz: .*infinite"),
        ({"x": np.zeros((0, 6, 32))}, r"bad.npz: it must hold some samples.* 0 of 'x'"),
        ({"x": np.array([None])}, r"bad.npz: it holds Python objects"),
    ],
)
def test_a_bad_file_is_named(arrays, message):
    Path("folder").mkdir()
    np.save("folder/a good one.npy", SAMPLES[0])
    np.savez("folder/bad.npz", **arrays)
    with pytest.raises(aotc.Error, match=message):
        quantized("folder")


def test_data_that_is_not_there_is_named():
    Path("empty").mkdir()
    np.save("short.npy", np.concatenate(SAMPLES))
    Path("short.npy").write_bytes(Path("short.npy").read_bytes()[:-9])
    Path("text.npz").write_text("1,2,3")
    np.savez("unequal.npz", a=normal(3, 32), b=normal(2, 32))
    for calibration, model, message in [
        ("absent", MODEL, "no calibration data at absent"),
        ("empty", MODEL, "empty holds no samples"),
        (iter([]), MODEL, "holds no samples"),
        ({"x": SAMPLES[0]}, MODEL, "must be a list or an iterator"),
        ("short.npy", MODEL, "short.npy: it is cut short"),
        ("text.npz", MODEL, "cannot calibrate on text.npz"),
        ("short.npy", TWO_INPUTS, "the model has several inputs"),
        ("unequal.npz", TWO_INPUTS, "3 of 'a', 2 of 'b'"),
    ]:
        with pytest.raises(aotc.Error, match=message):
            quantized(calibration, model)


@pytest.mark.parametrize("flags", [[], ["--integer-io"]], ids=["floats", "integers"])
def test_check_reports_the_loss_and_calls_it_no_fault(cli, flags):
    Path("m.onnx").write_bytes(MODEL.SerializeToString())
    np.savez("samples.npz", x=np.concatenate(samples((1, 6, 32), 40)))
    report = cli("compile", "m.onnx", "-o", "m.aotc", "--quantize", "int8", "--calibration", "samples.npz", *flags)
    recorded = re.search(r"([0-9.]+%)  y", report.stderr)[1]
    np.save("x.npy", np.int8(SAMPLES[0] * 30) if flags else SAMPLES[0])
    checked = cli("check", "m.onnx", "m.aotc", "--input", "x=x.npy").stdout
    assert 0 < float(re.search(rf"y +([0-9.]+)% +{recorded}", checked)[1]) < 3
    assert "is quantized to int8" in checked
    cli("check", "m.onnx", "m.aotc", "--input", "x=x.npy", "--tolerance", "0.1")
    refusal = cli("check", "m.onnx", "m.aotc", "--input", "x=x.npy", "--tolerance", "1e-5", status=3)
    assert "--max-error" in refusal.stdout


def test_check_finds_the_recorded_loss_of_one_function_among_several(cli):
    Path("m.onnx").write_bytes(MODEL.SerializeToString())
    np.savez("samples.npz", x=np.concatenate(samples((1, 6, 32), 40)))
    cli("compile", "a=m.onnx", "b=m.onnx", "-o", "m.aotc", "--quantize", "int8", "--calibration", "samples.npz")
    checked = cli("check", "a=m.onnx", "b=m.onnx", "m.aotc", "--function", "a").stdout
    assert re.search(r"a:y +[0-9.]+% +[0-9.]+%", checked)


def test_the_samples_are_not_overwritten(cli):
    Path("m.onnx").write_bytes(MODEL.SerializeToString())
    np.savez("samples.npz", x=SAMPLES[0])
    cli("compile", "m.onnx", "-o", "samples.npz", "--quantize", "int8", "--calibration", "samples.npz", status=1)
    assert np.load("samples.npz")["x"].shape == (1, 6, 32)


def test_pictures_calibrate_a_bundle_that_takes_frames(cli):
    Path("m.onnx").write_bytes(convolutions().SerializeToString())
    Path("pictures").mkdir()
    for number, each in enumerate(samples(IMAGE, 12)):
        picture = PIL.Image.fromarray(np.uint8(np.clip(each[0].T * 50 + 128, 0, 255))).resize((40, 30))
        picture.save(f"pictures/{number}.{'JPG' if number % 2 else 'png'}")
    flags = ["--quantize", "int8", "--calibration", "pictures", "--image", "mean=0.5 std=0.2"]
    cli("compile", "m.onnx", "-o", "m.aotc", *flags)
    assert aotc.load("m.aotc").inputs[0].dtype == np.uint8
    assert "class in y" in cli("run", "m.aotc", "--input", "pictures/1.JPG").stdout
    checked = cli("check", "m.onnx", "m.aotc", "--input", "pictures/1.JPG").stdout
    assert float(re.search(r"y +([0-9.]+)%", checked)[1]) < 3
