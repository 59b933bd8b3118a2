"""Gives each function of the device program to the generator that its schedule names."""

from dataclasses import dataclass
from typing import cast

from aotc.compiler import flat
from aotc.compiler.kernels import (
    attention,
    blockwise,
    columnwise,
    contraction,
    decoding,
    depthwise,
    dotted_depthwise,
    general,
    patches,
    pipeline,
    rowwise,
    scan,
    sort,
    stencil,
    stream,
    suppression,
    transposing,
    window,
)
from aotc.compiler.kernels.function import GENERATORS, KernelFunction, define_kernel
from aotc.compiler.schedule import schedules
from aotc.ir import operations
from aotc.ir.algebra.symbolic import Symbol
from aotc.ir.body import parse_body
from aotc.ir.mlir import ir
from aotc.ir.tensor import Tensor
from aotc.support import dtypes
from aotc.support.errors import InternalError
from aotc.targets.target import Target

GENERATORS |= {
    schedules.General: general.generate,
    schedules.Ordered: general.generate_ordered,
    schedules.Transposing: transposing.generate,
    schedules.Interleaving: transposing.generate_interleaving,
    schedules.Rowwise: rowwise.generate,
    schedules.Columnwise: columnwise.generate,
    schedules.Windowed: window.generate,
    schedules.Depthwise: depthwise.generate,
    schedules.DottedDepthwise: dotted_depthwise.generate,
    schedules.Patches: patches.generate,
    schedules.Stencil: stencil.generate,
    schedules.Tiled: contraction.generate,
    schedules.Blockwise: blockwise.generate,
    schedules.OnlineSoftmax: attention.generate,
    schedules.FewQueries: decoding.generate,
    schedules.Versioned: KernelFunction.generate_versions,
}


@dataclass(frozen=True)
class EntryPoint:
    """What the host must know to run a kernel. `items` is the text of a size, in the kernel's own symbols."""

    items: str
    scratch_bytes: int


def generate_kernel(source: ir.OpView, target: Target) -> EntryPoint:
    """Emit the kernel for one function of the device program, at the insertion point."""
    block = source.regions[0].blocks[0]
    *ops, _ = block
    op, result, schedule = ops[-1], operations.result(ops[-1]), schedules.of(ops[-1])
    if schedule is None:
        raise InternalError(f"{op.name} has no schedule")
    *inputs, destination = map(Tensor, block.arguments)
    symbols = cast(tuple[Symbol, ...], operations.dims_attribute(source, "symbols"))
    with define_kernel(operations.attribute(source, "sym_name"), symbols, target) as kernel:
        buffers = {tensor: kernel.buffer(place, tensor.dtype) for place, tensor in enumerate([*inputs, destination])}
        buffers[result] = buffers[destination]
        kernel.coarseness = schedule.coarseness
        match schedule:
            case schedules.Pipeline():
                pipeline.generate(kernel, [(parse_body(x), operations.result(x)) for x in ops], buffers, schedule)
            case schedules.Stream():
                stream.generate(kernel, [(parse_body(x), operations.result(x)) for x in ops], buffers, schedule)
            case schedules.Scanning():
                reduction = operations.attribute(op, "reduction")
                scan.generate(kernel, reduction, result.shape, buffers[inputs[0]], buffers[result])
            case schedules.Sorting():
                memory = buffers[inputs[0]], buffers[result], kernel.buffer(len(inputs), dtypes.I32)
                sort.generate(
                    kernel, inputs[0].shape, result.shape[-1], *memory, operations.attribute(op, "descending")
                )
            case schedules.Suppressing():
                sizes = inputs[0].shape[1], inputs[1].shape, result.shape[-1]
                suppression.generate(kernel, *sizes, [buffers[each] for each in inputs], buffers[result])
            case _:
                body = parse_body(op)
                buffers[body.state or result] = buffers[result]
                kernel.generate(flat.flatten(body, result.shape, buffers), buffers[result], schedule)
    return EntryPoint(str(kernel.items), kernel.scratch_bytes)
