"""The arrays that a run writes to: fresh ones, or the caller's."""

import functools
import math
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from aotc.packaging.contents import TensorSpec
from aotc.runtime.library import RunError, runtime
from aotc.support.dtypes import Array, DType

_WORTH_ALIGNING = 16 << 10
"""Below this many bytes, aligning an array costs more than the stores that straddle cache lines."""
_WORTH_RECYCLING = 32 << 20
"""From this size on, `malloc` maps new pages each time, and clearing them takes as long as filling them."""


class OutputSlot:
    """An output's `aotc_tensor`. `allocate` makes an array for it, unless only the run knows its shape."""

    def __init__(self, spec: TensorSpec, tensor: Any) -> None:
        self.name, self.tensor, self._dtype = spec.name, tensor, spec.dtype
        self._ffi, lib = runtime()
        self._release = functools.partial(lib.aotc_free, self._ffi.NULL)
        self.allocate: Callable[[], Array] | None = None
        shape = tuple(dim for dim in spec.shape if isinstance(dim, int))
        if len(shape) == len(spec.shape):
            size = math.prod(shape) * spec.dtype.itemsize
            self.allocate = (
                functools.partial(np.empty, shape, spec.dtype)
                if size < _WORTH_ALIGNING
                else functools.partial(_aligned, spec.name, shape, spec.dtype, size, deque(maxlen=1))
            )

    def bind(self, array: Array | None) -> Array | None:
        """Gives the run the caller's array or a new one. For a free shape and no array, the run allocates."""
        if array is None and self.allocate:
            array = self.allocate()
        if array is None:
            self.tensor.data = self._ffi.NULL
        else:
            self.tensor.data, self.tensor.capacity = self._ffi.from_buffer(array), array.nbytes
        return array

    def adopt(self) -> Array:
        """An array that takes over the memory which the run allocated."""
        ffi, tensor = self._ffi, self.tensor
        shape = ffi.unpack(tensor.shape, tensor.rank)
        if not tensor.bytes:
            return np.empty(shape, self._dtype)
        return np.ndarray(shape, self._dtype, ffi.buffer(ffi.gc(tensor.data, self._release), tensor.bytes))


def _aligned(name: str, shape: tuple[int, ...], dtype: DType, size: int, spare: deque[Array]) -> Array:
    """Large memory becomes the `spare` once the caller has dropped every view of it."""
    ffi, lib = runtime()
    try:
        memory = spare.pop() if spare else np.empty(size + lib.AOTC_ALIGNMENT, np.uint8)
    except MemoryError as error:
        raise RunError(f"there is not enough memory for the output {name!r}, of {size:,} bytes") from error
    start = ffi.from_buffer(memory)
    lent = memory if size < _WORTH_RECYCLING else ffi.buffer(ffi.gc(start, lambda _: spare.append(memory)), memory.size)
    return np.ndarray(shape, dtype, lent, -int(ffi.cast("uintptr_t", start)) % lib.AOTC_ALIGNMENT)


def check_out(out: object, specs: Mapping[str, TensorSpec], inputs: Sequence[Array]) -> None:
    """Refuses any array that a run could not fill in place. Free dimensions are checked in the run."""
    if type(out) is not dict and not isinstance(out, Mapping):
        raise RunError(f"out must be a dict from output names to arrays, not {type(out).__name__}")
    others = list(inputs)
    for name, array in out.items():
        if name not in specs:
            raise RunError(f"there is no output {name!r}; the model's outputs are: {', '.join(map(repr, specs))}")
        if problem := _problem(array, specs[name]):
            raise RunError(f"out[{name!r}] {problem}")
        for place, other in enumerate(others):
            if np.may_share_memory(array, other):  # It is exact, since both are contiguous.
                role = "an input" if place < len(inputs) else "another output"
                raise RunError(f"out[{name!r}] overlaps {role}; give it memory of its own")
        others.append(array)


def shape_error(name: str, given: Sequence[int], actual: Sequence[int]) -> RunError:
    return RunError(f"out[{name!r}] has shape {list(given)}, but this run's output has {list(actual)}")


def _problem(array: object, spec: TensorSpec) -> str | None:
    if not isinstance(array, np.ndarray):
        return f"must be a NumPy array, not {type(array).__name__}"
    if array.dtype != spec.dtype:
        return f"has type {array.dtype}, but the output has {spec.dtype}"
    if array.shape != spec.shape and not _may_be(array.shape, spec):
        sizes = ", ".join(str(dim) if isinstance(dim, int) else dim.name or "?" for dim in spec.shape)
        return f"has shape {list(array.shape)}, but the output has [{sizes}]"
    if not array.flags.carray:
        return "must be contiguous in C order, and aligned" if array.flags.writeable else "is read-only"
    return None


def _may_be(shape: tuple[int, ...], spec: TensorSpec) -> bool:
    pairs = zip(shape, spec.shape, strict=True)
    return len(shape) == len(spec.shape) and all(size == dim for size, dim in pairs if isinstance(dim, int))
