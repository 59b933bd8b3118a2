"""The tables of TFLite's builtin operators."""

from collections.abc import Callable, Sequence
from typing import TypeAlias, TypeVar

from aotc.ir.tensor import Tensor

Entry: TypeAlias = Callable[..., Tensor | Sequence[Tensor]]
"""Takes the `Node`, then its inputs, and gives its outputs. An input that is left out is None, or is not passed."""

PLAIN: dict[str, Entry] = {}
"""For nodes whose data is not quantized. Their quantized weights arrive as floats."""
QUANTIZED: dict[str, Entry] = {}

_Entry = TypeVar("_Entry", bound=Entry)


def operator(*names: str, plain: bool = True, quantized: bool = False) -> Callable[[_Entry], _Entry]:
    """Make the function the entry of these operators, for plain data, quantized data or both."""

    def register(entry: _Entry) -> _Entry:
        PLAIN.update(dict.fromkeys(names if plain else (), entry))
        QUANTIZED.update(dict.fromkeys(names if quantized else (), entry))
        return entry

    return register
