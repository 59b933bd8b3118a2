"""The model's inputs and outputs: how a bundle describes them, and how a run learns and checks their sizes."""

from aotc.hal.bounds import Bounds
from aotc.hal.extents import Extent
from aotc.ir import buffers, operations, symbolic
from aotc.ir.program import Program
from aotc.ir.quantization import recorded_encodings
from aotc.ir.symbolic import MAX_SIZE, Dim, Symbol
from aotc.packaging.program import FreeDim, Quantization, TensorSpec
from aotc.vm.assembler import Assembler, Scalar
from aotc.vm.instructions import Op
from aotc.vm.values import Values


def describe_interface(program: Program) -> tuple[tuple[TensorSpec, ...], tuple[TensorSpec, ...]]:
    """The inputs and the outputs of a bufferized program."""
    bounds = Bounds(program)
    names = {symbol: name for symbol, (name, _) in program.free_dimensions.items()}
    quantized = {name: Quantization(each.scale, each.zero_point) for name, each in recorded_encodings(program).items()}

    def dimension(dim: Dim) -> int | FreeDim:
        if isinstance(dim, int):
            return dim
        return FreeDim(symbolic.spell(dim, names) if dim.free <= names.keys() else "?", bounds.largest(dim))

    def spec(name: str, extent: Extent) -> TensorSpec:
        is_fixed = all(isinstance(dim, int) for dim in extent.shape)
        max_bytes = None if is_fixed else bounds.largest_bytes(extent)
        return TensorSpec(name, extent.dtype, tuple(map(dimension, extent.shape)), max_bytes, quantized.get(name))

    outputs = {operations.attribute(op, "position"): op for op in program.block if isinstance(op, buffers.Output)}
    output_names = operations.attribute(program.main, "outputs")
    return (
        tuple(spec(name, Extent(tensor.shape, tensor.dtype)) for name, tensor in program.inputs.items()),
        tuple(spec(name, Extent.of(outputs[position])) for position, name in enumerate(output_names)),
    )


def read_input_sizes(program: Program, code: Assembler, values: Values) -> None:
    """Define each free dimension by its first occurrence, and check it against its bound and the other occurrences."""
    free_dimensions = program.free_dimensions
    first: dict[Symbol, tuple[str | Scalar, ...]] = {}
    for position, (name, tensor) in enumerate(program.inputs.items()):
        for axis, symbol in enumerate(tensor.shape):
            if not isinstance(symbol, Symbol):
                continue  # The runtime checks the fixed ones.
            label, bound = free_dimensions[symbol]
            size = values.scalar(Op.INPUT_DIM, position, axis)
            found = f"input '{name}' has size ", size, f" in dimension {axis}"
            if symbol in first:
                agrees = values.scalar(Op.EQUAL, size, values.dim(symbol))
                code.check(agrees, *found, ", but ", *first[symbol], f": both are '{label}', and must be equal")
            else:
                first[symbol] = found
                values.define(symbol, size)
                fits = values.scalar(Op.LESS, size, values.dim(min(bound, MAX_SIZE) + 1))
                code.check(fits, *found, f" ('{label}'), but {_limit(bound)}")


def _limit(bound: int) -> str:
    if bound >= MAX_SIZE:
        return f"no size may pass {MAX_SIZE}"
    return f"the model was compiled for at most {bound}; compile it with a larger bound"
