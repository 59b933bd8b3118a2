"""Runs a bundle through the C runtime."""

import functools
import numbers
import os
import threading
import weakref
from collections.abc import Mapping
from typing import Any

import numpy as np

from aotc.dtypes import Array
from aotc.errors import Error
from aotc.files import StrPath
from aotc.packaging import format
from aotc.packaging.bundle import Bundle
from aotc.packaging.program import FreeDim, Quantization, TensorSpec
from aotc.runtime.cpus import available_cpus
from aotc.runtime.inputs import as_input, name_error
from aotc.runtime.library import RunError, runtime


class Session:
    """A loaded model, ready to run. Calls from several threads take turns; use a session each to run at once.

    `inputs` and `outputs` describe the model, and `target` names the variant that runs.
    """

    def __init__(self, bundle: Bundle | StrPath, *, threads: int | None = None, seed: int = 0) -> None:
        self._ffi, self._lib = ffi, lib = runtime()
        self.threads = _thread_count(threads)
        loaded, memory = _load(bundle)
        self.target: str = ffi.string(lib.aotc_bundle_target(loaded)).decode(errors="replace")
        self.inputs = _specs(loaded, lib.aotc_bundle_input)
        self.outputs = _specs(loaded, lib.aotc_bundle_output)
        try:
            options = ffi.new("aotc_session_options *", self._options(seed))
            handle = _create(lib.aotc_session_create, "aotc_session", loaded, options)
        except Error:
            lib.aotc_bundle_destroy(loaded)
            raise
        self._handle = handle
        # At exit a daemon thread may still be running the model, so the system is left to clean up.
        weakref.finalize(self, _destroy, handle, loaded, memory).atexit = False

        # The structs are made once, and a run sets only what changes.
        self._error = ffi.new("aotc_error *")
        self._input_structs = ffi.new("aotc_tensor[]", [{"type": format.TYPE_CODES[s.dtype]} for s in self.inputs])
        self._output_structs = ffi.new("aotc_tensor[]", len(self.outputs))
        self._input_slots = list(zip(self.inputs, self._input_structs, strict=True))
        self._input_shapes: list[tuple[int, ...] | None] = [None] * len(self.inputs)
        self._output_slots = [
            (spec, tensor, _fixed_shape(spec)) for spec, tensor in zip(self.outputs, self._output_structs, strict=True)
        ]
        self._lock = threading.Lock()
        with _registry_lock:
            _sessions.add(self)

    def run(self, inputs: Mapping[str, object]) -> dict[str, Array]:
        """The outputs by name, in the model's order. They are new arrays, which the caller owns."""
        if type(inputs) is not dict and not isinstance(inputs, Mapping):
            raise RunError(f"inputs must be a dict from names to arrays, not {type(inputs).__name__}")
        with self._lock:
            arrays = self._bind_inputs(inputs)  # The structs only borrow these.
            results = self._bind_outputs()
            status = self._lib.aotc_session_run(
                self._handle, self._input_structs, len(arrays), self._output_structs, len(results), self._error
            )
            if status:
                raise runtime().exception(status, self._error)
            return {
                spec.name: self._adopt(spec, tensor) if result is None else result
                for (spec, tensor, _), result in zip(self._output_slots, results, strict=True)
            }

    def _options(self, seed: int) -> dict[str, Any]:
        """The fields of `aotc_session_options`."""
        if not isinstance(seed, numbers.Integral):
            raise Error(f"seed must be a whole number, not {seed!r}")
        return {"threads": self.threads, "seed": int(seed) % 2**64}

    def _bind_inputs(self, inputs: Mapping[str, object]) -> list[Array]:
        if len(inputs) != len(self.inputs):
            raise name_error(inputs, [spec.name for spec in self.inputs])
        arrays = []
        for index, (spec, tensor) in enumerate(self._input_slots):
            if spec.name not in inputs:
                raise name_error(inputs, [spec.name for spec in self.inputs])
            array = as_input(spec.name, inputs[spec.name], spec.dtype)
            if array.shape != self._input_shapes[index]:
                self._input_shapes[index] = None  # In case of an interrupt half way.
                tensor.rank, tensor.shape, tensor.bytes = array.ndim, array.shape[: format.MAX_RANK], array.nbytes
                self._input_shapes[index] = array.shape
            tensor.data = self._ffi.from_buffer(array)
            arrays.append(array)
        return arrays

    def _bind_outputs(self) -> list[Array | None]:
        """An array for each output of fixed shape. The run allocates the others."""
        results: list[Array | None] = []
        for spec, tensor, shape in self._output_slots:
            if shape is None:
                tensor.data = self._ffi.NULL
                results.append(None)
            else:
                array = np.empty(shape, spec.dtype)
                tensor.data, tensor.capacity = self._ffi.from_buffer(array), array.nbytes
                results.append(array)
        return results

    def _adopt(self, spec: TensorSpec, tensor: Any) -> Array:
        """An array that takes over an output which the run allocated."""
        ffi = self._ffi
        shape = ffi.unpack(tensor.shape, tensor.rank)
        if not tensor.bytes:
            return np.empty(shape, spec.dtype)
        owner = ffi.gc(tensor.data, functools.partial(self._lib.aotc_free, ffi.NULL))
        return np.ndarray(shape, spec.dtype, ffi.buffer(owner, tensor.bytes))


def _thread_count(threads: int | None) -> int:
    most: int = runtime().lib.AOTC_MAX_THREADS
    if threads is None:
        return min(available_cpus(), most)
    if not isinstance(threads, numbers.Integral) or not 1 <= threads <= most:
        raise Error(f"threads must be a whole number from 1 to {most}, not {threads!r}")
    return int(threads)


def _create(function: Any, kind: str, *arguments: object) -> Any:
    """Calls a C function whose last parameters are its result and an error."""
    result, error = runtime().ffi.new(f"{kind} **"), runtime().ffi.new("aotc_error *")
    if status := function(*arguments, result, error):
        raise runtime().exception(status, error)
    return result[0]


def _load(bundle: Bundle | StrPath) -> tuple[Any, Any]:
    """The loaded bundle, and the Python object whose memory it borrows, if any."""
    ffi, lib = runtime()
    if isinstance(bundle, Bundle):
        memory = ffi.from_buffer(bundle.data)
        return _create(lib.aotc_bundle_load, "aotc_bundle", memory, len(memory), ffi.NULL), memory
    if not isinstance(bundle, str | os.PathLike) or b"\0" in os.fsencode(bundle):
        raise Error(f"expected a bundle from aotc.compile or the path of one, not {type(bundle).__name__}")
    return _create(lib.aotc_bundle_open, "aotc_bundle", os.fsencode(bundle), ffi.NULL), None


def _destroy(session: Any, bundle: Any, _memory: Any) -> None:
    runtime().lib.aotc_session_destroy(session)
    runtime().lib.aotc_bundle_destroy(bundle)


def _specs(bundle: Any, describe: Any) -> tuple[TensorSpec, ...]:
    ffi = runtime().ffi
    info = ffi.new("aotc_tensor_info *")
    specs: list[TensorSpec] = []
    while describe(bundle, len(specs), info):
        name = ffi.unpack(info.name, info.name_length).decode(errors="replace")
        shape = tuple(_dimension(info, axis) for axis in range(info.rank))
        max_bytes = None if info.max_bytes == format.ABSENT else info.max_bytes
        quantization = Quantization(info.scale, info.zero_point) if info.scale else None
        specs.append(TensorSpec(name, format.TYPES[info.type], shape, max_bytes, quantization))
    return tuple(specs)


def _dimension(info: Any, axis: int) -> int | FreeDim:
    if info.shape[axis] != format.ABSENT:
        return int(info.shape[axis])
    name = runtime().ffi.string(info.dim_names[axis]).decode(errors="replace")
    return FreeDim(name, None if info.bounds[axis] == format.ABSENT else info.bounds[axis])


def _fixed_shape(spec: TensorSpec) -> tuple[int, ...] | None:
    sizes = tuple(dim for dim in spec.shape if isinstance(dim, int))
    return sizes if len(sizes) == len(spec.shape) else None


# A fork waits for the runs of other threads, so that the child finds every session idle and unlocked.
_sessions: weakref.WeakSet[Session] = weakref.WeakSet()
_registry_lock = threading.Lock()
_held_over_fork: "list[threading.Lock]" = []


def _before_fork() -> None:
    _registry_lock.acquire()
    for session in list(_sessions):
        session._lock.acquire()
        _held_over_fork.append(session._lock)


def _after_fork() -> None:
    while _held_over_fork:
        _held_over_fork.pop().release()
    _registry_lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
