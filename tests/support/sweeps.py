"""Many small kernels of seeded awkward shapes in one model, each beside its answer from NumPy."""

import contextlib
import dataclasses
import itertools
import random
import sys
import traceback
from pathlib import Path
from unittest import mock

import numpy as np
import onnx

import aotc
from aotc.compiler.kernels.function import KernelFunction
from aotc.runtime import runs_here
from aotc.targets.catalog import TARGETS
from tests.support import emulation, onnx_models
from tests.support.guard_pages import GuardedSession

_BY_WIDTH = {each.vector_bytes: name for name, each in TARGETS.items() if runs_here(each)}
NATIVE = list(_BY_WIDTH.values())
"""The targets that run here, but one of each width: the others differ only in their 8-bit instructions."""


@dataclasses.dataclass(frozen=True)
class Operand:
    name: str
    arrays: list[np.ndarray]
    """Its value in each run."""


class Sweep:
    """A dimension is a number, or a tuple of the sizes that a free dimension takes in the runs."""

    def __init__(self, target, seed, *, is_free):
        self.target, self.lanes, self.random = target, target.lanes(np.dtype(np.float32)), random.Random(seed)
        self._arrays = np.random.default_rng(self.random.getrandbits(32))
        self._runs = 5 if is_free else 1
        self._model, self._inputs, self._outputs = onnx_models.parse("g () => () {}", opset=23), [], {}
        self._model.opset_import.add(domain="com.microsoft", version=1)
        self._names = (f"t{number}" for number in itertools.count())

    def size(self, tile=None):
        """1, a prime, or a size at or beside a multiple of `tile`, which is one vector by default."""
        beside = [(tile or self.lanes) * count + step for count in (1, 2, 4) for step in (-1, 0, 1)]
        return max(1, self.random.choice([1, 2, 3, 5, 13, *beside]))

    def dim(self, tile=None, least=0):
        """Like `size`, but free if the sweep is. Then one run has the `least` size."""
        if self._runs == 1:
            return max(least, self.size(tile))
        sizes = [least, least + 1, *(max(least, self.size(tile)) for _ in range(self._runs - 2))]
        return tuple(self.random.sample(sizes, self._runs))

    def input(self, *shape, dtype=np.float32):
        shapes = [[dim[run] if isinstance(dim, tuple) else dim for dim in shape] for run in range(self._runs)]
        operand = Operand(next(self._names), [self.values(*each, dtype=dtype) for each in shapes])
        dims = ["_".join(["d", *map(str, dim)]) if isinstance(dim, tuple) else dim for dim in shape]
        element = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self._model.graph.input.append(onnx.helper.make_tensor_value_info(operand.name, element, dims))
        self._inputs.append(operand)
        return operand

    def values(self, *shape, dtype=np.float32):
        """Quarters or whole numbers, whose sums are exact in any order."""
        whole = self._arrays.integers(-8, 9, shape)
        return np.asarray(whole / 4 if np.dtype(dtype).kind == "f" else whole).astype(dtype)

    def add(self, op_type, meaning, *operands, **attributes):
        """A node on operands and constants, which `meaning` computes. It is an output until another node uses it."""
        operands = [each if isinstance(each, Operand) else self._constant(each) for each in operands]
        with np.errstate(all="ignore"):
            arrays = [np.asarray(meaning(*run)) for run in zip(*(each.arrays for each in operands), strict=True)]
        result = Operand(f"{op_type}_{next(self._names)}", arrays)
        names = [each.name for each in operands]
        self._model.graph.node.append(onnx.helper.make_node(op_type, names, [result.name], **attributes))
        self._outputs = {name: each for name, each in self._outputs.items() if name not in names}
        self._outputs[result.name] = result
        return result

    def _constant(self, array):
        if array is None:
            return Operand("", [None] * self._runs)
        array = np.asarray(array)
        name = next(self._names)
        self._model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
        return Operand(name, [array] * self._runs)

    def check(self, *generators, **options):
        """Compare every run, and see that each generator, a module or a function in it, has written some kernel."""
        self._model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in self._outputs)
        with generators_run() as modules:
            bundle = aotc.compile(self._model, self.target.name, **options)
        assert modules.issuperset(generators), modules
        for session, run in itertools.product(self._sessions(bundle), range(self._runs)):
            actual = session.run({each.name: each.arrays[run] for each in self._inputs})
            expected = {name: each.arrays[run] for name, each in self._outputs.items()}
            onnx_models.assert_same(actual, expected, atol=2e-4)

    def _sessions(self, bundle):
        if not runs_here(self.target):
            return [emulation.emulated(bundle, self.target.name)]
        return [GuardedSession(bundle, threads=1, at_end=True), GuardedSession(bundle, threads=3, at_end=False)]


def _in_one_process():
    return mock.patch("aotc.hal.cpu.backend.available_cpus", lambda: 1)


@contextlib.contextmanager
def schedules_used():
    """Gathers the schedule of each body that is generated in this process."""
    used, generate = [], KernelFunction.generate

    def spy(kernel, body, result, schedule):
        used.append(schedule)
        generate(kernel, body, result, schedule)

    with mock.patch.object(KernelFunction, "generate", spy), _in_one_process():
        yield used


@contextlib.contextmanager
def generators_run():
    """Gathers the generators that deal out a kernel's work, all in this process."""
    modules, share = set(), KernelFunction.share

    def spy(kernel, *arguments):
        frames = (frame.f_code for frame, _ in traceback.walk_stack(sys._getframe(1)))
        caller = next(code for code in frames if Path(code.co_filename).stem not in ("function", "panels"))
        module = Path(caller.co_filename).stem
        modules.update([module, f"{module}.{caller.co_name}"])
        share(kernel, *arguments)

    with mock.patch.object(KernelFunction, "share", spy), _in_one_process():
        yield modules


def windows(x, fill, kernel_shape, strides, dilations, pads):
    """For each tap, its position and what it meets in each window."""
    rank = len(kernel_shape)
    padded = np.pad(x, [(0, 0), (0, 0), *zip(pads[:rank], pads[rank:], strict=True)], constant_values=fill)
    reaches = np.subtract(padded.shape[2:], np.multiply(np.subtract(kernel_shape, 1), dilations))
    for tap in np.ndindex(*kernel_shape):
        starts = np.multiply(tap, dilations)
        yield tap, padded[:, :, *map(slice, starts, starts + reaches, strides)]


def convolve(x, weights, group, **window):
    (features, channels), total = weights.shape[:2], 0
    for tap, met in windows(x, 0, **window):
        grouped = met.reshape(len(x), group, channels, *met.shape[2:])
        total += np.einsum("ngc...,gfc->ngf...", grouped, weights[:, :, *tap].reshape(group, -1, channels))
    return total.reshape(len(x), features, *total.shape[3:])


def random_window(sweep, rank, dilations=(1, 1, 2)):
    """A window's attributes, and the sizes of an input that holds at least one window."""
    kernel, strides, gaps = (sweep.random.choices(each, k=rank) for each in ((1, 2, 3, 3, 5), (1, 1, 2, 3), dilations))
    pads = [sweep.random.randrange(size) for size in kernel * 2]
    least = [max(1, (kernel[at] - 1) * gaps[at] + 1 - pads[at] - pads[rank + at]) for at in range(rank)]
    sizes = [sweep.dim(6 if rank < 3 else 1, each) for each in least]
    return {"kernel_shape": kernel, "strides": strides, "dilations": gaps, "pads": pads}, sizes
