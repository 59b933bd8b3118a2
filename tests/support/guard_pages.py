"""Arrays that touch a page which cannot be read or written, so that a stray access crashes."""

import ctypes
import mmap

import numpy as np

from aotc.runtime import Session

_mprotect = ctypes.CDLL(None).mprotect
_mprotect.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)


def guarded(array, *, at_end, writable=False):
    """A copy of `array` that ends where a guard page starts, or starts where one ends."""
    room = -(-array.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * mmap.PAGESIZE), np.uint8)
    start = mmap.PAGESIZE + (room - array.nbytes if at_end else 0)
    copy = np.ndarray(array.shape, array.dtype, memory, start)
    copy[...] = array
    access = mmap.PROT_READ | (mmap.PROT_WRITE if writable else 0)
    assert _mprotect(memory.ctypes.data, memory.size, 0) == 0
    assert _mprotect(memory.ctypes.data + mmap.PAGESIZE, room, access) == 0
    return copy


class GuardedSession(Session):
    """Guards the inputs, and the outputs of fixed shape. Those start as all ones, a NaN, to show unwritten elements."""

    def __init__(self, bundle, *, threads, at_end):
        super().__init__(bundle, threads=threads)
        self._at_end = at_end

    def run(self, inputs):
        return super().run({name: guarded(array, at_end=self._at_end) for name, array in inputs.items()})

    def _bind_outputs(self, *arguments):
        results = super()._bind_outputs(*arguments)
        for place, (result, tensor) in enumerate(zip(results, self._output_structs, strict=True)):
            if result is not None:
                result.reshape(-1).view(np.uint8).fill(0xFF)
                results[place] = guarded(result, at_end=self._at_end, writable=True)
                tensor.data = self._ffi.from_buffer(results[place])
        return results
