"""Prints bytecode as text, one instruction a line."""

from collections.abc import Mapping, Sequence
from typing import Any

from aotc.vm.decoder import decode
from aotc.vm.instructions import VALUE_MARKER, Bytecode, Operand

_REMARK_COLUMN = 56


def disassemble(code: Bytecode, remarks: Mapping[Operand, Sequence[str]] | None = None) -> str:
    """Each line starts with the instruction's position in words, which is what a jump names.

    `remarks` says, for some kinds of operand, what each index stands for.
    """
    lines = []
    for position, op, arguments in decode(code):
        operands = ", ".join(map(_operand, op.operands, arguments))
        line = f"{position:5}  {op.name.lower()} {operands}".rstrip()
        for kind, argument in zip(op.operands, arguments, strict=True):
            if remarks and kind in remarks:
                line = f"{line:{_REMARK_COLUMN}} ; {remarks[kind][argument]}"
        lines.append(line)
    return "\n".join(lines) + "\n"


def _operand(kind: Operand, argument: Any) -> str:
    match kind:
        case Operand.SCALAR | Operand.BUFFER:
            return f"{kind.value}{argument.index}"
        case Operand.SCALARS | Operand.BUFFERS:
            return "[" + ", ".join(f"{kind.value.lower()}{each.index}" for each in argument) + "]"
        case Operand.CONSTANT:
            return str(argument)
        case Operand.DISPATCH:
            return f"#{argument}"
        case Operand.LABEL:
            return f"@{argument}"
        case Operand.MESSAGE:
            return repr(argument.replace(VALUE_MARKER, b"{}").decode(errors="replace"))
        case _:
            return f"{kind.name.lower()} {argument}"
