"""Prints bytecode as text, one instruction a line."""

from collections.abc import Iterator

from aotc.vm.instructions import OPCODE_FLAG, VALUE_MARKER, Bytecode, Op, Operand

_BY_WORD = {OPCODE_FLAG | op.opcode: op for op in Op}


def disassemble(code: Bytecode) -> str:
    """Each line starts with the instruction's position in words, which is what a jump names."""
    words = enumerate(code.words)
    operand_words = (word for _, word in words)
    lines = []
    for position, word in words:
        op = _BY_WORD[word]
        operands = ", ".join([_operand(code, kind, operand_words) for kind in op.operands])
        lines.append(f"{position:5}  {op.name.lower()} {operands}".rstrip())
    return "\n".join(lines) + "\n"


def _operand(code: Bytecode, kind: Operand, words: Iterator[int]) -> str:
    word = next(words)
    match kind:
        case Operand.SCALAR | Operand.BUFFER:
            return f"{kind.value}{word}"
        case Operand.SCALARS | Operand.BUFFERS:
            return "[" + ", ".join(f"{kind.value.lower()}{next(words)}" for _ in range(word)) + "]"
        case Operand.CONSTANT:
            return str(code.constants[word])
        case Operand.LABEL:
            return f"@{word}"
        case Operand.MESSAGE:
            return repr(code.messages[word].replace(VALUE_MARKER, b"{}").decode(errors="replace"))
        case _:
            return f"{kind.name.lower()} {word}"
