"""Reads ONNX's files, and says what is wrong with one that cannot be read."""

import functools
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped, unused-ignore]

from aotc.dtypes import Array
from aotc.errors import ModelError
from aotc.files import reason
from aotc.importer.onnx.weights import Weights
from aotc.impostors import impostor

_OTHER_MODELS = {
    b"AOTC": "it is a bundle, which is compiled already; give the model that it was made from",
    b"PK\x03\x04": "it is a zip archive, such as a PyTorch checkpoint; export the model to ONNX or .pt2 first",
    b"\x89HDF": "it is an HDF5 file, such as Keras writes; convert the model to ONNX or TFLite first",
}
_REMARKS = {"doc_string", "metadata_props", "producer_name", "producer_version", "denotation"}
"""Nothing reads these, so they may be in any encoding."""


def read_model(path: Path) -> onnx.ModelProto:
    """The model at `path`. External data stays in its files."""
    try:
        data = path.read_bytes()
    except (OSError, ValueError) as error:
        raise ModelError(f"cannot read '{path}': {reason(error)}") from error
    try:
        model: onnx.ModelProto = onnx.ModelProto.FromString(data)
    except DecodeError:
        model = onnx.ModelProto()
    # The opsets follow the graph in the file, so a file that is cut off between fields has none.
    if not model.HasField("graph") or not model.opset_import:
        raise ModelError(f"'{path}' is not a model: {_diagnose(data)}")
    return model


def _diagnose(data: bytes) -> str:
    otherwise = "it is cut off, damaged, or not ONNX, TFLite or .pt2; download or export it again"
    return _OTHER_MODELS.get(data[:4]) or impostor(data) or otherwise


def parse_tensor(data: bytes, path: Path) -> tuple[str, Array]:
    """The name and the value of the TensorProto that the file at `path` holds."""
    try:
        tensor = onnx.TensorProto.FromString(data)
    except DecodeError:
        tensor = onnx.TensorProto()
    if not tensor.data_type:
        raise ModelError("it is cut off, or is not an ONNX tensor")
    return tensor.name, Weights(path).read(tensor)


def check_names(model: onnx.ModelProto) -> None:
    """protobuf gives a string that is not UTF-8 as bytes, which nothing after this expects."""
    pending: list[Any] = [model]
    while pending:
        message = pending.pop()
        for name, is_repeated, is_text in _fields_with_names(message.DESCRIPTOR):
            if is_repeated or message.HasField(name):
                values = getattr(message, name) if is_repeated else [getattr(message, name)]
                if not is_text:
                    pending += values
                elif wrong := [each for each in values if isinstance(each, bytes)]:
                    raise ModelError(f"the model is damaged: the name {wrong[0][:80]!r} is not UTF-8; export it again")


@functools.cache
def _fields_with_names(descriptor: Any) -> list[tuple[str, bool, bool]]:
    """Each field of text or of messages, whether it is repeated, and whether it is text."""
    return [
        (field.name, not field.has_presence, field.type == field.TYPE_STRING)
        for field in descriptor.fields
        if field.type in (field.TYPE_STRING, field.TYPE_MESSAGE) and field.name not in _REMARKS
    ]
