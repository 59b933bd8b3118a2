"""Lets what reads a storage after an append read the appended one, so that the append needs no copy.

    before:  t = update(s, [n + i] = x[i])
             y[i] = exp(s[i])                     for i < n
    after:   t = update(s, [n + i] = x[i])
             y[i] = exp(t[i])

It runs late, since fusion moves reads to their users. Nothing reads a storage beyond the value in its corner.
"""

from aotc.ir import dialects, operations
from aotc.ir.algebra import symbolic
from aotc.ir.algebra.symbolic import MAX_SIZE, Dim
from aotc.ir.body import Body, read_body
from aotc.ir.mlir import ir
from aotc.ir.program import Program
from aotc.ir.tensor import Tensor


def read_after_appends(program: Program) -> None:
    places = {op: place for place, op in enumerate(program.walk())} if program.state else {}
    for state, storage in zip(program.state, map(Tensor, program.block.arguments), strict=False):
        ends = state.sizes
        while (update := _update_of(storage, program.block)) is not None:
            body, appended = read_body(update), operations.result(update)
            if not any(symbolic.proves(end, at) for end, at in zip(ends, body.position, strict=True)):
                break
            for load in [use.owner for use in storage.value.uses if isinstance(use.owner, dialects.Load)]:
                if places[load.parent.opview] > places[update]:
                    operations.set_operand(load, 0, appended)
            pairs = zip(ends, body.position, strict=True)
            storage, ends = appended, tuple(symbolic.maximum(end, _end(body, at)) for end, at in pairs)


def _update_of(storage: Tensor, block: ir.Block) -> ir.OpView | None:
    owners = (use.owner for use in storage.value.uses)
    return next((op for op in owners if isinstance(op, dialects.Update) and op.operation.block == block), None)


def _end(body: Body, at: Dim) -> Dim:
    """A limit on the positions along one axis that `body` stores to."""
    if not symbolic.varies(at):
        return at + 1
    return next((at - index + index.extent for index in body.indices if not symbolic.varies(at - index)), MAX_SIZE)
