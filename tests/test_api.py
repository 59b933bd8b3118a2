import numpy as np
import onnx
import pytest

import aotc


def test_the_public_names():
    assert aotc.__all__ == ["Error", "compile", "load"]


def test_a_model_in_memory_and_its_file_give_the_same_bundle(tmp_path):
    model = onnx.parser.parse_model("""<ir_version: 9, opset_import: ["" : 17]>
        g (float[n] x) => (float[n] y) { y = Relu (x) }""")
    onnx.save(model, tmp_path / "model.onnx")
    bundle = aotc.compile(model, shapes={"x": (3,)})
    aotc.compile(tmp_path / "model.onnx", "host", shapes={"x": [3]}).save(tmp_path / "model.aotc")
    assert (tmp_path / "model.aotc").read_bytes() == bundle.data
    for source in (bundle, tmp_path / "model.aotc"):
        assert aotc.load(source, threads=2).run({"x": np.float32([-1, 0, 2])})["y"].tolist() == [0, 0, 2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"model": None}, "expected the path of a model"),
        ({"model": b"bytes"}, "expected the path of a model"),
        ({"model": "absent.onnx"}, "No such file"),
        ({"model": "m.onnx", "target": None}, "target must be a name"),
        ({"model": "m.onnx", "shapes": (1, 3)}, "shapes must be a dict"),
        ({"model": "m.onnx", "bounds": 512}, "bounds must be a dict"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(aotc.Error, match=message):
        aotc.compile(**arguments)
