"""Prints bytecode as text, one instruction a line."""

from typing import Any

from aotc.vm.decoder import decode
from aotc.vm.instructions import VALUE_MARKER, Bytecode, Operand


def disassemble(code: Bytecode) -> str:
    """Each line starts with the instruction's position in words, which is what a jump names."""
    lines = []
    for position, op, arguments in decode(code):
        operands = ", ".join(map(_operand, op.operands, arguments))
        lines.append(f"{position:5}  {op.name.lower()} {operands}".rstrip())
    return "\n".join(lines) + "\n"


def _operand(kind: Operand, argument: Any) -> str:
    match kind:
        case Operand.SCALAR | Operand.BUFFER:
            return f"{kind.value}{argument.index}"
        case Operand.SCALARS | Operand.BUFFERS:
            return "[" + ", ".join(f"{kind.value.lower()}{each.index}" for each in argument) + "]"
        case Operand.CONSTANT:
            return str(argument)
        case Operand.LABEL:
            return f"@{argument}"
        case Operand.MESSAGE:
            return repr(argument.replace(VALUE_MARKER, b"{}").decode(errors="replace"))
        case _:
            return f"{kind.name.lower()} {argument}"
