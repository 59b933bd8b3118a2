"""Chains a map to its only user where the tensor between them would not fit in the cache, but a block of it does.

    before:  t[y, x, c] = ...;  u[y, x, c] = sum(i, j: t[y + i, x + j, c] * w[i, j, c])
    after:   for each block of 8 rows of u:  10 rows of t into scratch, then those 8

This is how a pointwise convolution, a depthwise one and the next pointwise one come to be fused over rows.
"""

import bisect
import dataclasses
import itertools
import math
from collections.abc import Iterator, Sequence

from aotc.compiler import flat, structure
from aotc.compiler.passes import rewriting
from aotc.compiler.schedule import schedules
from aotc.compiler.schedule.choices import DEFAULTS, Choices, sizes_key
from aotc.compiler.schedule.loops import choose_loops
from aotc.compiler.schedule.stages import StageBody, loads_of, needed_rows, one_block, producer_axes
from aotc.compiler.structure import estimate
from aotc.ir import dialects, operations
from aotc.ir.algebra import symbolic
from aotc.ir.algebra.symbolic import Dim
from aotc.ir.body import point, read_body
from aotc.ir.knowledge import constant_array
from aotc.ir.mlir import ir
from aotc.ir.program import Program
from aotc.targets.target import Target

_LONGEST_CHAIN = 4
"""The overlap between blocks grows with each stage, and so does the kernel."""
_FEWEST_BLOCKS = 4
"""Blocks are what threads share."""
_MOST_RECOMPUTED = 0.08
"""The share of the chain's work that the overlap between blocks may add."""
_LARGE_TENSOR, _SCRATCH, _SCRATCH_AND_WEIGHTS = 0.6, 0.5, 0.9
"""Shares of the second-level cache."""


def form_pipelines(program: Program, target: Target, choices: Choices = DEFAULTS) -> None:
    for op in reversed(list(program.walk())):
        if isinstance(op, dialects.Map) and not isinstance(schedules.of(op), schedules.Staged):
            plans = ((chain, _plan(chain, target)) for chain in _chains(op, target))
            chain, blocks = next(((chain, blocks) for chain, blocks in plans if blocks), ([], []))
            if chain and _is_chosen(chain, choices):
                stages = [dataclasses.replace(stage, rows=rows) for stage, rows in zip(chain, blocks, strict=True)]
                schedules.assign(chain[0].result, _pipeline(stages[::-1], target))
                for stage in chain[1:]:
                    schedules.assign(stage.result, schedules.Staged())


def _pipeline(stages: Sequence[StageBody], target: Target) -> schedules.Pipeline:
    """Each stage is scheduled for the part of it that one block computes."""

    def name(rows: Dim) -> Dim:
        return Program.current().new_symbol() if symbolic.varies(rows) else rows

    scheduled = []
    parts = one_block(stages, point(symbolic.fresh_indices(stages[-1].blocks)), name)
    for stage, (body, place) in zip(stages, parts, strict=True):
        schedule = schedules.of(stage.result.producer) or choose_loops(flat.flatten(body, place.shape), target)
        if isinstance(schedule, schedules.Stencil):
            factors = dict(zip(structure.live_indices(stage.body), schedule.unroll, strict=True))
            pairs = zip(stage.body.indices, body.indices, strict=True)
            unroll = tuple(factors[whole] for whole, part in pairs if part.extent != 1)
            schedule = dataclasses.replace(schedule, unroll=unroll)
        scheduled.append(schedules.Stage(stage.axes, stage.rows, schedule))
    return schedules.Pipeline(tuple(scheduled))


def _row_bytes(stage: StageBody) -> Dim:
    others = (size for axis, size in enumerate(stage.result.shape) if axis not in stage.axes)
    return symbolic.product(others) * stage.result.dtype.itemsize


def _stays_whole(op: ir.OpView) -> bool:
    """Attention has blocks of its own, and a product must unpack its weights as seldom as it can."""
    schedule = schedules.of(op)
    unpacks = isinstance(schedule, schedules.Tiled) and schedule.unpacks > 0
    return unpacks or isinstance(schedule, (*schedules.ATTENTION, schedules.Blockwise))


def _is_chosen(chain: list[StageBody], choices: Choices) -> bool:
    stages = (sizes_key(**{str(stage.body.value.dtype): stage.body.indices}) for stage in reversed(chain))
    with operations.merged_location(stage.result.producer for stage in chain):
        return choices.pick(f"pipeline {' '.join(stages)}", {"fused": True, "apart": False})


def _chains(op: ir.OpView, target: Target) -> Iterator[list[StageBody]]:
    """The chains that end in `op`, each from its last stage to its first, the longest first."""
    if not any(_large_producers(op, target)):
        return
    body = read_body(op)
    live = [axis for axis, index in enumerate(body.indices) if index.extent != 1]
    chains = []
    for count in range(1, min(3, len(live))) if not _stays_whole(op) else ():
        chain = [StageBody(body, operations.result(op), tuple(live[:count]))]
        while len(chain) < _LONGEST_CHAIN and (stage := _previous(chain[-1], target)):
            chain = [*chain, stage]
            chains.append(chain)
    yield from sorted(chains, key=len, reverse=True)


def _large_producers(op: ir.OpView, target: Target) -> Iterator[ir.OpView]:
    for tensor in operations.inputs(op):
        is_large = structure.certain_size(tensor.shape) * tensor.dtype.itemsize > _LARGE_TENSOR * target.l2_bytes
        if is_large and isinstance(tensor.producer, dialects.Map) and rewriting.private_map(tensor, op) is not None:
            yield tensor.producer


def _previous(stage: StageBody, target: Target) -> StageBody | None:
    for op in _large_producers(stage.result.producer, target):
        axes, body = producer_axes(stage.body, stage.axes, operations.result(op)), read_body(op)
        if axes is None or _stays_whole(op):
            continue
        previous = StageBody(body, operations.result(op), axes)
        contraction = structure.as_contraction(body)
        has_rows = structure.live_indices(body)[-1] not in [body.indices[axis] for axis in axes] and (
            not contraction or previous.row in contraction.rows
        )
        shares_rows = not structure.row_reductions(body) or previous.row in structure.row_indices(body)
        if has_rows and shares_rows and isinstance(_row_bytes(previous), int) and _unrolled(previous) == 1:
            return previous
    return None


def _unrolled(stage: StageBody) -> int:
    """The rows that the stage computes together."""
    schedule = schedules.of(stage.result.producer)
    unroll = schedule.unroll if isinstance(schedule, schedules.Stencil) else ()
    factors = dict(zip(structure.live_indices(stage.body), unroll, strict=False))
    return int(math.prod(factors.get(stage.body.indices[axis], 1) for axis in stage.axes))


def _plan(chain: list[StageBody], target: Target) -> list[int]:
    """The rows of each stage in one block, for the largest block that fits. Nothing, if none is worth it."""
    last, *earlier = chain
    contraction = structure.as_contraction(last.body)
    if not isinstance(last.row.extent, int) or (contraction and last.row not in contraction.rows):
        return []
    if structure.row_reductions(last.body) and last.row not in structure.row_indices(last.body):
        return []
    constants = {
        tensor
        for stage in chain
        for tensor in operations.inputs(stage.result.producer)
        if constant_array(tensor) is not None
    }
    weights = sum(estimate(tensor.size) * tensor.dtype.itemsize for tensor in constants)
    budget = min(_SCRATCH * target.l2_bytes, _SCRATCH_AND_WEIGHTS * target.l2_bytes - weights)
    extent, step = estimate(last.row.extent), _unrolled(last)
    outer = structure.certain_size(last.body.domain[axis] for axis in last.axes[:-1])
    fewest = -(-_FEWEST_BLOCKS // outer)
    counts = range(fewest, max(extent // step, fewest) + 1, min(fewest, 2))

    def cut_into(count: int) -> list[int]:
        return _blocks(chain, -(-extent // (count * step)) * step)

    def fits(count: int) -> bool:
        scratch = zip(earlier, cut_into(count)[1:], strict=True)
        return sum(rows * estimate(_row_bytes(stage)) for stage, rows in scratch) <= budget

    first = bisect.bisect_left(counts, True, key=fits)
    if first == len(counts):
        return []
    blocks, work = cut_into(counts[first]), [structure.work(stage.body) for stage in chain]
    shares = [rows * extent / blocks[0] / estimate(s.row.extent) for s, rows in zip(chain, blocks, strict=True)]
    recomputed = sum(each * (share - 1) for each, share in zip(work, shares, strict=True))
    return blocks if recomputed <= _MOST_RECOMPUTED * sum(work) else []


def _blocks(chain: list[StageBody], rows: int) -> list[int]:
    blocks = [rows]
    for consumer, stage in itertools.pairwise(chain):
        tensor, axis = stage.result, stage.axes[-1]
        start, stop = needed_rows(consumer.body, consumer.row, (0, blocks[-1]), tensor, axis)
        # A division reaches one row further when the block does not start on a multiple of the divisor.
        positions = (load.dims[axis] for load in loads_of(consumer.body, tensor))
        divisors = [estimate(position.right) for position in positions if isinstance(position, symbolic.Call)]
        is_split = any(consumer is not chain[0] or rows % divisor for divisor in divisors)
        blocks.append(estimate(stop - start) + is_split)
    return blocks
