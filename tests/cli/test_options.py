import pytest

from aotc.cli.options import parse_shape


@pytest.mark.parametrize("text", ["1x3x8", "1X3X8", "1,3,8", "[1, 3, 8]", "(1, 3, 8)", " 1 x 3 x 8 ", "[1,3,8,]"])
def test_spellings_of_a_shape(text):
    assert parse_shape(text) == (1, 3, 8)


@pytest.mark.parametrize(("text", "shape"), [("[]", ()), ("()", ()), ("(5,)", (5,)), ("0x4", (0, 4))])
def test_small_shapes(text, shape):
    assert parse_shape(text) == shape


@pytest.mark.parametrize("text", ["x", "x=", "x=1xx3", "x=-1x3", "x=1.5", "x=[1, 3", "x=Nx3", "x=1 3"])
def test_a_bad_shape_shows_a_good_one(cli, text):
    assert "NAME=1x3x224x224" in cli("compile", "model.onnx", "-o", "m.aotc", "--shape", text, status=2).stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--shape", "x=1", "--shape", "x=2"], "two different values"),
        (["--bound", "n=many"], "NAME=512"),
    ],
)
def test_flags_are_never_dropped_silently(cli, flags, message):
    assert message in cli("compile", "model.onnx", "-o", "m.aotc", *flags, status=2).stderr
