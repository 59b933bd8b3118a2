"""Runs the stages of a pipeline block by block, each through its own generator. Each block is a work item."""

from collections.abc import Mapping, Sequence
from typing import Any

from aotc.compiler import flat, structure
from aotc.compiler.kernels.assembly import vacate_vector_registers
from aotc.compiler.kernels.function import KernelFunction
from aotc.compiler.kernels.memory import Buffer
from aotc.compiler.schedule.schedules import Pipeline
from aotc.compiler.schedule.stages import StageBody, one_block
from aotc.ir.algebra import symbolic
from aotc.ir.algebra.symbolic import Shape
from aotc.ir.body import Body
from aotc.ir.tensor import Tensor


def generate(
    kernel: KernelFunction, maps: Sequence[tuple[Body, Tensor]], buffers: Mapping[Any, Buffer], schedule: Pipeline
) -> None:
    stages = [StageBody(*each, stage.axes, stage.rows) for each, stage in zip(maps, schedule.stages, strict=True)]
    *earlier, last = stages
    results = [kernel.scratch(x.result.dtype, structure.estimate(symbolic.product(x.slab_shape))) for x in earlier]
    results.append(buffers[last.result])

    def block(position: Shape) -> None:
        parts = list(one_block(stages, tuple(map(kernel.emitter.name, position, last.blocks)), kernel.emitter.size))
        memory = {**buffers, **{place: buffer for (_, place), buffer in zip(parts, results, strict=True)}}
        with kernel.on_one_thread():
            for (body, place), stage in zip(parts, schedule.stages, strict=True):
                vacate_vector_registers(kernel.target)
                kernel.generate(flat.flatten(body, place.shape, memory), memory[place], stage.schedule)

    work = sum(structure.work(stage.body) for stage in stages) / structure.estimate(symbolic.product(last.blocks))
    kernel.share_points(last.blocks, work / kernel.target.lanes(last.result.dtype), block)
