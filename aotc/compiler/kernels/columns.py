"""Interleaves rows of bytes into columns: one 32-bit word for each place in four rows, as a dot product takes them."""

import functools
from collections.abc import Sequence

from aotc.compiler.kernels import instructions
from aotc.compiler.kernels.emitter import Emitter
from aotc.compiler.kernels.instructions import BLOCK_BYTES, as_integers, with_lanes
from aotc.compiler.kernels.integers import new_lane
from aotc.compiler.kernels.memory import Buffer
from aotc.compiler.kernels.scopes import Values
from aotc.compiler.schedule.filters import ROWS_IN_A_GROUP
from aotc.ir import scalar
from aotc.ir.algebra import symbolic
from aotc.ir.algebra.symbolic import Dim
from aotc.ir.mlir import ir
from aotc.support.dtypes import I8, I32

Row = tuple[Buffer, Dim] | None
"""A buffer and where the row starts in it, or else zeros."""


def interleave(
    emitter: Emitter, rows: Sequence[Row], valid: range, run: tuple[Dim, Dim], columns: Sequence[Buffer], shift: Dim
) -> None:
    """Each group of rows goes to one of `columns`, in which the word of a place is `shift` further on.

    `run` is the first place and their count. Whole vectors may reach past either end of it, but never leave `valid`.
    """
    whole, (start, length) = emitter.target.vector_bytes, run
    width = min(whole, len(valid))

    def one_vector(number: Dim) -> None:
        at, lane = symbolic.minimum(start + number * width, valid.stop - width), new_lane(width)
        loads = (row[0][row[1] + at + lane] if row else scalar.constant(0, I8) for row in rows)
        vectors = [_for_zips(with_lanes(emitter.vector(load, width), whole)) for load in loads]
        for buffer, first in zip(columns, range(0, len(rows), ROWS_IN_A_GROUP), strict=True):
            words = with_lanes(_columns(vectors[first : first + ROWS_IN_A_GROUP]), width)
            emitter.store(buffer, shift + at + lane, emitter.stand_in(words, I32, lane))

    emitter.each(symbolic.ceildiv(length, width), one_vector)


def _for_zips(row: ir.Value) -> ir.Value:
    """Deals a row's 32-bit words out to the blocks in turn, so that `_columns` comes out in order."""
    words, blocks = as_integers(row, 4), row.type.shape[0] // BLOCK_BYTES
    places = [place for block in range(blocks) for place in range(block, 4 * blocks, blocks)]
    return instructions.shuffle(words, words, places) if blocks > 1 else words


def _zips(first: ir.Value, second: ir.Value, size: int) -> list[ir.Value]:
    """Elements of `size` bytes from the two in turn: those in the low half of each block, and those in the high."""
    first, second = as_integers(first, size), as_integers(second, size)
    count, block = first.type.shape[0], BLOCK_BYTES // size
    low = [start + n // 2 + n % 2 * count for start in range(0, count, block) for n in range(block)]
    return [instructions.shuffle(first, second, [place + half for place in low]) for half in (0, block // 2)]


def _columns(rows: Values) -> ir.Value:
    """One word for each place in four rows of bytes."""
    pairs = zip(_zips(rows[0], rows[1], 1), _zips(rows[2], rows[3], 1), strict=True)
    return functools.reduce(instructions.concatenated, [as_integers(x, 4) for each in pairs for x in _zips(*each, 2)])
