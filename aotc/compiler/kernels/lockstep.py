"""Computes several costly expressions of one form together, an operation of each in turn.

Where x86 has few registers, LLVM finishes each polynomial before it starts the next. The steps that wait on one another
then fill the core's queue, and the multipliers idle half the time.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from aotc.compiler.kernels.assembly import abreast, has_few_registers
from aotc.compiler.kernels.instructions import width_of
from aotc.compiler.kernels.integers import lane_count
from aotc.ir import functions, scalar
from aotc.ir.scalar import Expr
from aotc.support.dtypes import F32

if TYPE_CHECKING:
    from aotc.compiler.kernels.emitter import Emitter

MOST_IN_LOCKSTEP = 4
"""Each holds about three registers."""
_CONTROL = ("branch", "reduce")
"""Their operands are computed under a condition, or in a loop."""


def gains_by_lockstep(emitter: Emitter, expr: Expr) -> bool:
    """Whether it holds a function that is approximated by a polynomial."""
    least = functions.cost("exp")
    return has_few_registers(emitter.target) and any(functions.cost(node.op) >= least for node in scalar.walk(expr))


def in_lockstep(emitter: Emitter, exprs: Sequence[Expr]) -> None:
    """The emitter then knows their values. Other targets are left to LLVM's order."""
    if not has_few_registers(emitter.target):
        return
    new = [each for each in dict.fromkeys(exprs) if each not in emitter.scopes.known and each.op != "constant"]
    if len(new) < 2 or len({(each.op, len(each.args)) for each in new}) > 1 or new[0].op in _CONTROL:
        return
    expansions = [expansion for each in new if (expansion := emitter.expansion(each)) is not None]
    if len(expansions) == len(new):
        in_lockstep(emitter, expansions)
        values = [emitter.vector(x, lane_count(each.free)) for each, x in zip(new, expansions, strict=True)]
    else:
        for operands in zip(*(each.args for each in new), strict=True):
            in_lockstep(emitter, operands)
        values = list(map(emitter.value, new))
        are_whole = all(width_of(each) == emitter.target.lanes(F32) for each in values)
        if (new[0].op, new[0].dtype) == ("muladd", F32) and are_whole:
            values = list(abreast(values))
    for each, value in zip(new, values, strict=True):
        emitter.bind(each, value)
