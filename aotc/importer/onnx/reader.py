"""Reads an ONNX file, and says what is wrong with one that cannot be read."""

from pathlib import Path

import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped, unused-ignore]

from aotc.errors import ModelError

_IMPOSTORS = {
    b"version https://git-lfs": "it is a Git LFS pointer; fetch the real file with `git lfs pull`",
    b"<": "it is a web page; download the file itself, not the page that shows it",
    b"pk\x03\x04": "it is a zip archive, such as a PyTorch checkpoint; export the model to ONNX or .pt2 first",
}


def read_model(path: Path) -> onnx.ModelProto:
    """The model at `path`. External data stays in its files."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise ModelError(f"cannot read '{path}': {error.strerror}") from error
    try:
        model: onnx.ModelProto = onnx.ModelProto.FromString(data)
    except DecodeError:
        model = onnx.ModelProto()
    # The opsets follow the graph in the file, so a file that is cut off between fields has none.
    if not model.HasField("graph") or not model.opset_import:
        raise ModelError(f"'{path}' is not an ONNX model: {_diagnose(data)}")
    return model


def _diagnose(data: bytes) -> str:
    if not data:
        return "the file is empty"
    start = data[:256].lstrip().lower()
    reasons = (reason for prefix, reason in _IMPOSTORS.items() if start.startswith(prefix))
    return next(reasons, "it is cut off, damaged or in another format; download or export it again")
