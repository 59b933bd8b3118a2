"""Compiled conversions against the reference of `aotc check`, and that against other libraries."""

import numpy as np
import onnx
import PIL.Image
import pytest

import aotc
from aotc.packaging.contents import Image
from aotc.packaging.reader import read_contents
from aotc.tools.check.frames import model_input
from tests.support import tflite_models
from tests.support.emulation import require_qemu, run_on
from tests.support.onnx_models import assert_same, normal, parse, run_onnxruntime
from tests.support.suite import full_only, mlperf_tiny

IMAGENET = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}
VGA = {"width": 640, "height": 480}


def frame_of(*shape):
    return np.random.default_rng(shape).integers(0, 256, shape, np.uint8)


def identity(kind):
    return parse(f"g ({kind} x) => (y) {{ y = Identity (x) }}")


def converted(model, frame, target=None, **options):
    """What the bundle gives, what the reference makes of the frame, and the bundle's contents."""
    bundle = aotc.compile(model, target or "host", **options)
    program = read_contents(bundle)
    (spec,) = program.inputs
    assert spec.dtype == np.uint8
    outputs = run_on(program.variants[0].target, bundle, {spec.name: frame})
    return next(iter(outputs.values())), model_input(frame, spec.image), program


def test_a_frame_is_normalised_as_torchvision_does():
    frame = frame_of(224, 224, 3)
    got, want, _ = converted(identity("float[1,3,224,224]"), frame, image=IMAGENET | {"pixels": "BGR"})
    expected = ((frame[..., ::-1] / 255 - IMAGENET["mean"]) / IMAGENET["std"]).transpose(2, 0, 1)[None]
    np.testing.assert_allclose(got, expected, atol=1e-6)
    np.testing.assert_allclose(want, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("kind", "shape", "settings"),
    [
        ("float[1,3,640,640]", (1080, 1920, 4), {"pixels": "bgra", "fit": "letterbox", "fill": 114}),
        (
            "float[1,224,224,3]",
            (481, 640, 3),
            {"fit": "crop", "channels": "bgr", "mean": (104, 117, 123), "range": 255},
        ),
        ("float16[2,1,37,50]", (2, 20, 21, 4), {"pixels": "argb", "mean": 0.5, "std": np.float32(0.5)}),
        ("uint8[3,64,64]", (64, 33, 1), {"pixels": "grey", "fit": "letterbox"}),
        ("uint8[1,1531,1553]", (5, 6, 1), {"layout": "nhw"}),
    ],
)
def test_each_fit_and_format_agrees_with_the_reference(kind, shape, settings):
    image = settings | {"height": shape[-3], "width": shape[-2]}
    got, want, _ = converted(identity(kind), frame_of(*shape), image=image)
    assert_same({"y": got}, {"y": want}, rtol=1e-3 if "16" in kind else 1e-6, atol=1e-5)


def test_the_reference_resizes_as_onnx_runtime_and_greys_as_pillow():
    def reference(frame, channels, height, width, fit="stretch"):
        zeros = (0.0,) * (1 if channels == "gray" else 3)
        ones = tuple(each + 1 for each in zeros)
        return model_input(frame, Image("rgb", channels, "hwc", height, width, fit, 7, zeros, ones, "float32"))

    def resized(height, width):
        text = 'g (float[48,64,3] x) => (y) { y = Resize <mode = "linear", axes = [0, 1]> (x, "", "", size) }'
        model = parse(text, {"size": [height, width]})
        return run_onnxruntime(model, {"x": frame.astype(np.float32)})["y"]

    frame, half = frame_of(48, 64, 3), 0.501
    np.testing.assert_allclose(reference(frame, "rgb", 22, 101), resized(22, 101), atol=half)
    np.testing.assert_allclose(reference(frame, "rgb", 30, 29, "crop"), resized(30, 40)[:, 5:34], atol=half)
    boxed = np.pad(resized(30, 40), [(5, 6), (0, 0), (0, 0)], constant_values=7)
    np.testing.assert_allclose(reference(frame, "rgb", 41, 40, "letterbox"), boxed, atol=half)
    np.testing.assert_array_equal(reference(frame, "gray", 0, 0)[..., 0], PIL.Image.fromarray(frame).convert("L"))


def test_free_sizes_stay_free_beside_other_inputs():
    model = parse("g (float[k] a, float[n,3,h,w] x, float[k] b) => (y, z) { y = Neg (x) z = Sub (a, b) }")
    session = aotc.load(aotc.compile(model, image={}, bounds={"h": 20}))
    assert [each.name for each in session.inputs] == ["a", "x", "b"]
    assert [getattr(dim, "name", dim) for dim in session.inputs[1].shape] == ["n", "h", "w", 3]
    frame = frame_of(2, 19, 33, 3)
    got = session.run({"a": np.float32([5]), "x": frame, "b": np.float32([3])})
    assert_same(got, {"y": frame.transpose(0, 3, 1, 2) / np.float32(-255), "z": np.float32([2])})


@pytest.mark.parametrize(("side", "settings"), [(224, VGA), (32, {"pixels": "bgra"})])
def test_the_conversion_adds_no_dispatch_to_a_padded_convolution(side, settings):
    text = f"g (float[1,3,{side},{side}] x) => (y) {{ [stem] y = Conv <strides = [2,2], pads = [3,3,3,3]> (x, w) }}"
    model = parse(text, {"w": normal(64, 3, 7, 7)})
    frame = frame_of(480, 640, 3) if settings is VGA else frame_of(side, side, 4)
    got, given, program = converted(model, frame, image=IMAGENET | settings)
    assert_same({"y": got}, run_onnxruntime(model, {"x": given}), atol=2e-4)
    dispatches = program.variants[0].dispatches
    assert dispatches[0].nodes == ("x (image)", "stem")
    assert len(dispatches) <= len(read_contents(aotc.compile(model)).variants[0].dispatches)


def quantized_model(path, dtype, scale, zero_point):
    model = tflite_models.Model()
    x = tflite_models.Value(np.zeros((1, 24, 24, 3), dtype), scale, zero_point, fed=True)
    model.add("DEQUANTIZE", [x], [tflite_models.result()])
    return model.save(path)


OTHERS = [pytest.param(each, marks=full_only) for each in ("cortex-m55", "portable-c", "wasm32", "aarch64")]


@pytest.mark.parametrize("target", ["cortex-m4-soft", *OTHERS])
def test_a_quantised_input_gets_the_nearest_integers(target, work):
    model, frame = quantized_model(work / "m.tflite", np.int8, 0.0187, -14), frame_of(48, 64, 3)
    image = IMAGENET | {"width": 64, "height": 48, "fit": "letterbox", "pixels": "bgr"}
    got, want, program = converted(model, frame, target, image=image)
    np.testing.assert_array_equal(np.rint(got / 0.0187) - 14, want)
    assert program.inputs[0].quantization is None
    real = Image(**vars(program.inputs[0].image) | {"element_type": "float32"})
    np.testing.assert_allclose(got, model_input(frame, real), atol=0.0187 / 2 + 1e-6)


@pytest.mark.parametrize(("dtype", "zero_point"), [(np.uint8, 0), (np.int8, -128)])
def test_by_default_bytes_take_the_pixels_as_they_are(dtype, zero_point, work):
    frame = frame_of(24, 24, 3)
    got, _, program = converted(quantized_model(work / "m.tflite", dtype, 0.5, zero_point), frame, image={})
    np.testing.assert_array_equal(got[0], frame * 0.5)
    assert len(program.variants[0].dispatches) == 1


def test_an_onnx_input_has_the_scale_that_it_is_dequantised_with():
    weights = {"s": np.float32(1 / 64), "z": np.int8(0)}
    model, frame = parse("g (int8[1,3,8,8] x) => (y) { y = DequantizeLinear (x, s, z) }", weights), frame_of(8, 8, 3)
    got, _, _ = converted(model, frame, image={"mean": 0.5, "std": 0.5})
    np.testing.assert_allclose(got[0], frame.transpose(2, 0, 1) / 127.5 - 1, atol=1 / 128 + 1e-6)


def test_a_microcontroller_quantises_pixels_without_floats(cli, work):
    weights = {"s": np.float32(0.0187), "z": np.int8(-14)}
    onnx.save(parse("g (float[1,3,24,24] x) => (y) { y = QuantizeLinear (x, s, z) }", weights), "q.onnx")
    flags = "--image", "mean=0.485,0.456,0.406 std=0.229,0.224,0.225 width=64 height=48", "--target", "cortex-m4-soft"
    cli("compile", "q.onnx", "-o", "q.aotc", "--dump-ir", "dump", *flags)
    assert "f32" not in (work / "dump/device.mlir").read_text()
    require_qemu("cortex-m4-soft")
    assert "identical" in cli("check", "q.onnx", "q.aotc").stdout


@full_only
@pytest.mark.parametrize("target", ["cortex-m4", "ethos-u55-128"])
def test_visual_wake_words_takes_a_camera_frame(target, cli):
    model = str(mlperf_tiny("vww_96_int8"))
    result = cli("check", model, "--target", target, "--image", "width=160 height=120 fit=crop")
    assert "agrees" in result.stdout


def test_each_function_that_has_the_input_takes_frames():
    second = parse("g (float[1,8,8,3] x, float[1,3,4,4] z) => (y, w) { y = Neg (x) w = Neg (z) }")
    images = [{"input": "x"}, {"input": "z", "pixels": "gray", "range": 255}]
    session = aotc.load(aotc.compile({"a": identity("float[1,3,8,8]"), "b": second}, image=images))
    assert [[spec.shape for spec in each.inputs] for each in session.functions.values()] == [
        [(8, 8, 3)],
        [(8, 8, 3), (4, 4, 1)],
    ]
    got = session.run({"x": frame_of(8, 8, 3), "z": frame_of(4, 4, 1)}, function="b")
    np.testing.assert_array_equal(-got["w"][0], frame_of(4, 4, 1).transpose(2, 0, 1).repeat(3, 0))


@pytest.mark.parametrize(
    ("kind", "image", "message"),
    [
        ("float[1,3,8,8]", "rgb", "must be a dict"),
        ("float[1,3,8,8]", {"means": 0.5}, "no setting 'means'; it has: input, pixels"),
        ("float[1,3,8,8]", {"mean": 127.5, "std": 127.5}, "add range=255"),
        ("float[1,3,8,8]", {"mean": [0.5, 0.5]}, "one number or three"),
        ("float[1,3,8,8]", {"mean": float("nan")}, "one number or three"),
        ("float[1,3,8,8]", {"std": 0}, "above zero"),
        ("float[1,3,8,8]", {"pixels": "yuv"}, "one of rgb, bgr"),
        ("float[1,3,8,8]", {"width": 64}, "both its width and its height"),
        ("float[1,3,8,8]", {"width": 0, "height": 4}, "whole number from 1"),
        ("float[1,3,8,8]", {"fill": 114}, "needs fit=letterbox"),
        ("float[1,3,8,8]", {"input": "image"}, "no input 'image'; it has: 'x'"),
        ("float[1,3,8,8]", [{}, {"input": "x"}], "an image twice"),
        ("float[1,3,8,8] z, float[1,3,8,8]", {}, "say which input is the image"),
        ("float[1,3,8,3]", {}, "layout=nchw or layout=nhwc"),
        ("float[1,c,8,8]", {}, r"'x' cannot take frames: its shape \[1, \?, 8, 8\].*--shape"),
        ("float[1,3,h,w]", VGA, "pin it with --shape"),
        ("float[1,1,8,8]", IMAGENET, "one number each"),
        ("float[1,1,8,8]", {"channels": "bgr"}, "not bgr"),
        ("uint8[1,3,8,8]", IMAGENET, "leave out mean, std and range"),
        ("bool[1,3,8,8]", {}, "cannot hold a pixel"),
    ],
)
def test_bad_settings_are_refused(kind, image, message):
    with pytest.raises(aotc.Error, match=message):
        aotc.compile(identity(kind), image=image)


def test_settings_that_waste_a_quantised_range_are_refused(work):
    with pytest.raises(aotc.Error, match=r"stand for 0 to 255, so .* leave 2 of a pixel's 256 levels"):
        aotc.compile(quantized_model(work / "m.tflite", np.int8, 1.0, -128), image={"range": 1})
