"""Chooses the front end for a model. Each one is imported only when a model needs it."""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, TypeAlias

from aotc.errors import ModelError
from aotc.files import StrPath
from aotc.ir.program import Program

if TYPE_CHECKING:
    import onnx

Model: TypeAlias = "StrPath | onnx.ModelProto"


def import_model(
    model: Model,
    *,
    shapes: Mapping[str, Sequence[int]] | None = None,
    bounds: Mapping[str, int] | None = None,
    outputs: Sequence[str] | None = None,
) -> Program:
    import onnx

    from aotc.importer.onnx.model import import_onnx

    if not isinstance(model, str | os.PathLike | onnx.ModelProto):
        raise ModelError(f"expected the path of a model or an onnx.ModelProto, not {type(model).__name__}")
    return import_onnx(model, shapes=shapes, bounds=bounds, outputs=outputs)
