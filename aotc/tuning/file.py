"""The tuning file, which docs/tuning.md describes."""

import dataclasses
import json
import os
from dataclasses import dataclass, field
from typing import Any

from aotc.compiler.choices import RecordedChoices
from aotc.errors import Error
from aotc.files import StrPath, write_atomically

_FORMAT, _VERSION = "aotc-tuning", 1
_LARGEST_BYTES = 16 << 20


@dataclass
class Tuning:
    target: str
    threads: int
    model: str
    """A digest of the questions that the model's untuned compilation asks."""
    choices: dict[str, str] = field(default_factory=dict)
    """The answers that together beat the default. A compilation reads these and the target alone."""
    leading: dict[str, str] = field(default_factory=dict)
    """The answers that each won in its own dispatches."""
    tried: dict[str, list[str]] = field(default_factory=dict)


def write_tuning(path: StrPath, tuning: Tuning) -> None:
    content = {"format": _FORMAT, "version": _VERSION, **dataclasses.asdict(tuning)}
    write_atomically(path, (json.dumps(content, indent=2) + "\n").encode())


def read_tuning(path: StrPath) -> Tuning:
    content = _read_json(path)
    if not isinstance(content, dict) or content.get("format") != _FORMAT:
        raise Error(f"{os.fspath(path)} is not a tuning file, or is damaged; `aotc tune` writes one")
    version = content.get("version")
    if type(version) is int and version > _VERSION:
        raise Error(
            f"{os.fspath(path)} is a tuning file of version {version}, newer than the {_VERSION} that this aotc reads; "
            "upgrade aotc, or tune again into another file"
        )
    is_sound = {
        "version": type(version) is int and version == _VERSION,
        "target": isinstance(content.get("target"), str),
        "threads": type(content.get("threads")) is int,
        "model": isinstance(content.get("model"), str),
        "choices": _is_table(content.get("choices"), str),
        "leading": _is_table(content.get("leading"), str),
        "tried": _is_table(content.get("tried"), list),
    }
    for name in is_sound:
        if not is_sound[name]:
            raise Error(f"{os.fspath(path)} is damaged: its {name!r} is missing or wrong; delete it and tune again")
    return Tuning(**{each.name: content[each.name] for each in dataclasses.fields(Tuning)})


def user_choices(winograd: bool, tuning: StrPath | None) -> RecordedChoices:
    """What the arguments of these names to `aotc.compile` ask for."""
    if not isinstance(winograd, bool):
        raise Error(f"winograd must be True or False, not {winograd!r}")
    if tuning is None:
        return RecordedChoices(winograd)
    if not isinstance(tuning, str | os.PathLike):
        raise Error(f"tuning must be the path of a file from `aotc tune`, not {type(tuning).__name__}")
    content = read_tuning(tuning)
    return RecordedChoices(winograd, content.choices, content.target)


def _read_json(path: StrPath) -> Any:
    """None if the file is not JSON."""
    try:
        with open(path, "rb") as stream:
            data = stream.read(_LARGEST_BYTES)
    except (OSError, ValueError) as error:
        raise Error(f"cannot read {os.fspath(path)}: {getattr(error, 'strerror', None) or error}") from error
    try:
        return json.loads(data)
    except (ValueError, RecursionError):
        return None


def _is_table(value: object, kind: type) -> bool:
    return isinstance(value, dict) and all(isinstance(each, kind) for each in value.values())
