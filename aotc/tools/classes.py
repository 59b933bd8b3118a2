"""Reads a classifier's answer from its scores."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from aotc.packaging.contents import TensorSpec
from aotc.quantizer.samples import decoded
from aotc.support import dtypes
from aotc.support.dtypes import Array
from aotc.support.errors import Error
from aotc.support.files import reason
from aotc.support.wrong_files import failed_download
from aotc.tools.text import counted

_CLASSES_SHOWN = 5


def read_labels(path: Path) -> list[str]:
    """One a line, in the order of the classes."""
    try:
        text = path.read_text("utf-8-sig")
    except OSError as error:
        raise Error(f"cannot read {path}: {reason(error)}") from error
    except UnicodeError as error:
        raise Error(f"cannot read {path}: it is not UTF-8; save it in that encoding") from error
    if problem := failed_download(text.encode()):
        raise Error(f"cannot read {path}: {problem}")
    return [line.strip() for line in text.strip().splitlines()]


def best_classes(
    specs: Sequence[TensorSpec], outputs: Mapping[str, Array], labels: Sequence[str] | None, source: Path | None
) -> dict[str, list[tuple[int, float]]]:
    """The highest of each output that is one row of scores. With `labels` from `source`, of those that they fit."""
    rows = {spec.name: row for spec in specs if (row := _scores(spec, outputs[spec.name])) is not None}
    if labels is not None:
        counts = " or ".join(dict.fromkeys(str(row.size) for row in rows.values()))
        rows = {name: row for name, row in rows.items() if row.size == len(labels)}
        if not counts:
            raise Error(f"no output is one row of scores, so the labels of {source} name nothing; leave them out")
        if not rows:
            raise Error(
                f"{source} has {counted(len(labels), 'line')}, but the model has {counts} classes; "
                "give one label a line, with no heading, and with the background's only if the model has one"
            )
    return {
        name: [(int(index), float(row[index])) for index in np.argsort(-row, kind="stable")[:_CLASSES_SHOWN]]
        for name, row in rows.items()
    }


def _scores(spec: TensorSpec, array: Array) -> Array | None:
    row, encoding = array.squeeze(), spec.quantization
    if row.ndim != 1 or not row.size or not (encoding or dtypes.is_float(row.dtype) or row.dtype.itemsize == 1):
        return None
    return decoded(row, spec).astype(dtypes.F64)
