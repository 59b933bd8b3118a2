"""Takes instructions out of the rounding of a result to a byte, where bounds on its values prove the result the same.

    before:  y[i] = u8(round(clamp(f32(sums[i] + bias[i]) * m[i], 0, 255)))
    after:   y[i] = u8(clamp(i32(round(bitcast(sums[i] + b[i]) * m[i] + c[i])), 0, 255))

What cannot overflow an int32 is clamped only as an integer, which saturating packs do for nothing. And a sum below
2**23 that starts from the bits of the float 2**23 needs no conversion: it ends as the bits of 2**23 + sum.
"""

import dataclasses

import numpy as np

from aotc.compiler.passes import rewriting
from aotc.compiler.passes.fusion.tables import is_table, tabulated
from aotc.ir import operations, scalar
from aotc.ir.body import Body, read_body
from aotc.ir.knowledge import constant_array
from aotc.ir.magnitudes import magnitude
from aotc.ir.program import Program
from aotc.ir.quantized_definitions import as_rounded
from aotc.ir.scalar import Expr
from aotc.support.dtypes import F32, I8, I32, U8
from aotc.targets.target import Target

_WHOLE = 2.0**23
"""From this float32 to twice it, the next one is always 1 further."""
_SAFE_FOR_INT32 = 2**30


def shorten_rounding(program: Program, target: Target) -> None:
    for op in program.walk(operations.HAS_BODY) if target.has_saturating_packs else ():
        if operations.result(op).dtype not in (I8, U8):
            continue
        body = read_body(op)
        rounded = as_rounded(body.value)
        if rounded is None or magnitude(rounded.steps) > _SAFE_FOR_INT32:
            continue
        low, high = rounded.low - rounded.zero_point, rounded.high - rounded.zero_point
        with rewriting.before(op):
            steps = _without_conversion(rounded.steps, body) if low >= 0 and target.has_fma else rounded.steps
            value = scalar.clamp(scalar.apply("round", steps).cast(I32), low, high) + rounded.zero_point
            operations.replace(op, rewriting.like(op, dataclasses.replace(body, value=value.cast(body.value.dtype))))


def _without_conversion(steps: Expr, body: Body) -> Expr:
    """A negative sum comes out halved, so such results must be clamped away. The multiply-add must round only once."""
    if steps.op != "mul" or steps.args[0].op != "cast" or (total := steps.args[0].args[0]).op != "add":
        return steps
    (sums, bias), multiplier = total.args, steps.args[1]
    if total.dtype != I32 or not is_table(bias) or not _is_ordinary(multiplier) or magnitude(total) >= _WHOLE:
        return steps
    start = tabulated(bias + scalar.constant(_WHOLE, F32).bitcast(I32), body)
    excess = tabulated(multiplier * -_WHOLE, body)
    if start is None or excess is None:
        return steps
    return scalar.apply("muladd", (sums + start).bitcast(F32), multiplier, excess)


def _is_ordinary(multiplier: Expr) -> bool:
    """Known at compile time, and between 0 and 1."""
    if multiplier.op != "constant" and not is_table(multiplier):
        return False
    values = np.asarray(multiplier.value if multiplier.op == "constant" else constant_array(multiplier.detail))
    return bool(np.all((values >= 0) & (values <= 1)))
