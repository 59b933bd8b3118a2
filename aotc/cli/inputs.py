"""The inputs of a run: the user's files, or else seeded values."""

from collections.abc import Mapping, Sequence

import numpy as np

from aotc import dtypes
from aotc.cli.display import note, shape_text
from aotc.cli.tensor_files import read_inputs
from aotc.dtypes import Array, DType
from aotc.errors import Error
from aotc.packaging.program import FreeDim, TensorSpec

Shapes = Mapping[str, tuple[int, ...]]

_BATCH_SIZE = 1
_OTHER_SIZE = 32  # Short enough for a sequence, and an image of this size survives five halvings.


def gather_inputs(specs: Sequence[TensorSpec], files: Sequence[str], shapes: Shapes, seed: int) -> dict[str, Array]:
    names = [spec.name for spec in specs]
    for name in shapes:
        if name not in names:
            raise Error(f"--shape names no input {name!r}; the model's inputs are: {', '.join(map(repr, names))}")
    if not files:
        arrays = seeded_inputs(specs, shapes, seed)
        if arrays:
            described = ", ".join(f"{name} {shape_text(array.shape)}" for name, array in arrays.items())
            note(f"No --input was given, so the inputs are random values from seed {seed}: {described}")
        return arrays
    arrays = read_inputs(files, names)
    for name, shape in shapes.items():
        if name in arrays and arrays[name].shape != shape:
            raise Error(f"input {name!r} has shape {shape_text(arrays[name].shape)}, but --shape says otherwise")
    return arrays


def seeded_inputs(specs: Sequence[TensorSpec], shapes: Shapes, seed: int) -> dict[str, Array]:
    """Dimensions of the same name get the same size, so one input's shape may settle the others'."""
    sizes = {
        dim.name: size
        for spec in specs
        for dim, size in zip(spec.shape, shapes.get(spec.name, ()), strict=False)  # The run reports a wrong rank.
        if isinstance(dim, FreeDim) and dim.name
    }
    random = np.random.default_rng(seed)
    return {
        spec.name: _values(random, spec.dtype, shapes[spec.name] if spec.name in shapes else _shape(spec, sizes))
        for spec in specs
    }


def _shape(spec: TensorSpec, sizes: dict[str, int]) -> tuple[int, ...]:
    return tuple(dim if isinstance(dim, int) else _size(dim, axis, sizes) for axis, dim in enumerate(spec.shape))


def _size(dim: FreeDim, axis: int, sizes: dict[str, int]) -> int:
    size = _OTHER_SIZE if axis else _BATCH_SIZE
    if dim.bound is not None:
        size = min(size, dim.bound)
    return sizes.setdefault(dim.name, size) if dim.name else size


def _values(random: np.random.Generator, dtype: DType, shape: tuple[int, ...]) -> Array:
    """Narrow integers are taken for quantised data. Wide ones are often indices or masks, where 0 and 1 are safe."""
    try:
        if dtypes.is_float(dtype):
            return random.standard_normal(shape, np.float32).astype(dtype)
        lowest, highest = dtypes.integer_range(dtype) if dtype.itemsize <= 2 else (0, 1)
        return random.integers(lowest, highest, shape, endpoint=True).astype(dtype)
    except (ValueError, MemoryError) as error:
        raise Error(f"an input of shape {shape_text(shape)} does not fit in memory") from error
