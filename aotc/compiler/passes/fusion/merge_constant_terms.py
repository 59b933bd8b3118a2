"""Adds up, at compile time, the constant terms that fusion has brought together in a sum of integers.

    before:  y[i, j] = sum(k: x[i, k] * w[k, j]) + correction[j] + bias[j]
    after:   c = constant(correction + bias)
             y[i, j] = sum(k: x[i, k] * w[k, j]) + c[j]

A quantized product has two, which views may have kept apart: its bias, and the correction for a zero point.
"""

import dataclasses
import functools

from aotc.compiler.passes import rewriting
from aotc.compiler.passes.fusion.tables import is_table, tabulated
from aotc.ir import operations, scalar
from aotc.ir.body import Body, read_body
from aotc.ir.program import Program
from aotc.ir.scalar import Expr
from aotc.support import dtypes


def merge_constant_terms(program: Program) -> None:
    for op in program.walk(operations.HAS_BODY):
        body = read_body(op)
        with rewriting.before(op):
            value = scalar.rewrite(body.value, functools.partial(_merged, body=body))
            if value is not body.value:
                operations.replace(op, rewriting.like(op, dataclasses.replace(body, value=value)))


def _merged(node: Expr, body: Body) -> Expr | None:
    """`(x + a) + b` as `x + c`, for tables on one index."""
    if node.op != "add" or not dtypes.is_integer(node.dtype) or node.args[0].op != "add":
        return None
    value, first, second = *node.args[0].args, node.args[1]
    total = tabulated(first + second, body) if is_table(first) and is_table(second) else None
    return None if total is None else value + total
