"""Seeded damage to models: to their bytes, or to any one field of their structure."""

import copy

import numpy as np
from google.protobuf.message import Message

_INTEGERS = (0, 1, 2, 3, 5, 7, 9, -1, -2, -5, 100, 2**31 - 1, -(2**31))
_FLOATS = (0.0, -1.0, 0.5, 1e-30, 1e30, float("inf"), float("nan"))


def damaged_bytes(data, random):
    data, place = bytearray(data), random.randrange(len(data))
    match random.randrange(8):
        case 0:
            del data[place : place + random.choice((1, 4, len(data)))]
        case 1:
            data[place:place] = random.randbytes(random.choice((1, 4)))
        case 2 | 3 | 4:
            data[place] ^= 1 << random.randrange(8)
        case _:
            data[place] = random.randrange(256)
    return bytes(data)


def damaged_structure(model, random):
    """`model` is an ONNX message or one of LiteRT's schema objects."""
    model = copy.deepcopy(model)
    for _ in range(random.choice((1, 1, 2))):
        fields = list(_fields(model))
        texts = ["", "?", *(value for _, _, value in fields if isinstance(value, str))]
        owner, name, value = random.choice(fields)
        changed = _changed(value, texts, random)
        if not isinstance(owner, Message):
            setattr(owner, name, changed)
            continue
        owner.ClearField(name)
        try:
            owner.MergeFrom(type(owner)(**{name: changed}))
        except ValueError:  # The field cannot hold that number, so it stays cleared.
            continue
    return model


def _fields(owner):
    if isinstance(owner, Message):
        items = [(field.name, list(value) if field.is_repeated else value) for field, value in owner.ListFields()]
    else:
        items = [(name, each.tolist() if isinstance(each, np.ndarray) else each) for name, each in vars(owner).items()]
    for name, value in items:
        if value is not None:
            yield owner, name, value
        for each in value if isinstance(value, list) else [value]:
            if _is_record(each):
                yield from _fields(each)


def _is_record(value):
    return isinstance(value, Message) or hasattr(value, "Pack")


def _changed(value, texts, random):
    match value:
        case bool():
            return not value
        case int():
            return random.choice((*_INTEGERS, value + 1, value - 1))
        case float():
            return random.choice(_FLOATS)
        case str():
            return random.choice(texts)
        case bytes() if value:
            return damaged_bytes(value, random)
        case [_, *_]:
            place = random.randrange(len(value))
            item = value[place]
            other = random.choice(value) if _is_record(item) else _changed(item, texts, random)
            return [*value[:place], *random.choice(([], [item, item], [other], [other])), *value[place + 1 :]]
    return None
