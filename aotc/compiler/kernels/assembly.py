"""Inline assembly, and the barriers that it gives against LLVM's moving of code."""

from collections.abc import Sequence
from typing import Any

from aotc.compiler.kernels.instructions import emit, width_of
from aotc.compiler.kernels.scopes import Values
from aotc.ir import operations
from aotc.ir.mlir import ir
from aotc.targets.target import Target

_FEW_REGISTERS = 16


def assembly(lines: Sequence[str], operands: Sequence[tuple[str, ir.Value]], clobbers: Sequence[str] = ()) -> Values:
    """Runs `lines` on operands, each under its constraint, and gives their new values. It may read any memory."""
    constraints = [f"={constraint}" for constraint, _ in operands] + list(map(str, range(len(operands))))
    constraints += [f"~{{{each}}}" for each in (*clobbers, *["cc"] * bool(lines), "memory")]
    values = [value for _, value in operands]
    return _inline(values, constraints, asm_string="\n".join(lines), has_side_effects=ir.UnitAttr.get())


def _inline(values: Values, constraints: Sequence[str], **settings: Any) -> Values:
    types = ", ".join(str(value.type) for value in values)
    kind = ir.Type.parse(f"!llvm.struct<({types})>" if len(values) > 1 else types)
    results = emit("llvm.inline_asm", kind, *values, constraints=",".join(constraints), **settings)
    if len(values) == 1:
        return [results]
    places = (ir.DenseI64ArrayAttr.get([place]) for place in range(len(values)))
    return [emit("llvm.extractvalue", v.type, results, position=at) for v, at in zip(values, places, strict=True)]


def pinned(value: ir.Value) -> ir.Value:
    """`value`, which must fill one register. It is computed before this place, and what uses it only after."""
    return assembly([], [("r" if width_of(value) is None else "w", value)])[0]


def abreast(vectors: Values) -> Values:
    """Whole x86 vectors, of which none is used until all are computed."""
    return _inline(vectors, [*["=x"] * len(vectors), *map(str, range(len(vectors)))], asm_string="")


def unrelated(word: ir.Value) -> ir.Value:
    """`word`, with nothing known of it, so that LLVM keeps it in a register and does not derive it from others."""
    return emit("llvm.inline_asm", word.type, word, asm_string="", constraints="=r,0")


def keep_loads_below() -> None:
    """In one arm of a branch. LLVM would hoist the loads that both arms start with, and then not fold them."""
    _clobber(["memory"])


def has_few_registers(target: Target) -> bool:
    return target.architecture == "x86_64" and target.vector_registers <= _FEW_REGISTERS


def vacate_vector_registers(target: Target) -> None:
    """No vector stays in a register past this place, on the CPUs that have too few for a tile and anything more.

    LLVM takes the deepest loop for the hottest. It would keep that one's constants, and spill the next one's totals.
    """
    if has_few_registers(target):
        _clobber([f"xmm{number}" for number in range(target.vector_registers)])


def _clobber(places: Sequence[str]) -> None:
    constraints = ",".join(f"~{{{each}}}" for each in places)
    operations.create("llvm.inline_asm", asm_string="", constraints=constraints, has_side_effects=ir.UnitAttr.get())
