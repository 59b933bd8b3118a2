"""Packs blocks of known sizes and lifetimes into as few bytes as it can."""

import bisect
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Block:
    """`size` bytes that are needed from the time `start` to the time `end`, both included."""

    size: int
    start: int
    end: int


# The first that is smallest wins. The order of time leads, since it tends to reuse what is still in the cache.
_ORDERS: tuple[Callable[[Block], tuple[int, int]], ...] = (
    lambda block: (block.start, -block.size),
    lambda block: (-block.size, block.start),
    lambda block: (-block.size, -block.end),
    lambda block: (-block.size * (block.end - block.start + 1), block.start),
    lambda block: (block.start - block.end, -block.size),
)


def pack(blocks: Sequence[Block]) -> list[int]:
    """An offset for each block, which is a sum of sizes and so shares their alignment.

    The time taken grows with the number of pairs of blocks that are needed together.
    """
    neighbours, least = _neighbours(blocks), peak_bytes(blocks)
    plans = []
    for key in _ORDERS:
        order = sorted(range(len(blocks)), key=[key(block) for block in blocks].__getitem__)
        plans.append(_place(blocks, neighbours, order))
        if packed_bytes(blocks, plans[-1]) == least:
            break
    return min(plans, key=lambda offsets: packed_bytes(blocks, offsets))


def packed_bytes(blocks: Sequence[Block], offsets: Sequence[int]) -> int:
    return max((offset + block.size for block, offset in zip(blocks, offsets, strict=True)), default=0)


def peak_bytes(blocks: Sequence[Block]) -> int:
    """The most that is needed at one time, which no packing can beat."""
    changes = sorted(change for block in blocks for change in ((block.start, block.size), (block.end + 1, -block.size)))
    return max(itertools.accumulate(size for _, size in changes), default=0)


def _neighbours(blocks: Sequence[Block]) -> list[list[int]]:
    """For each block, the others that are needed at the same time."""
    neighbours: list[list[int]] = [[] for _ in blocks]
    live: list[int] = []
    for index, block in sorted(enumerate(blocks), key=lambda entry: entry[1].start):
        live = [other for other in live if blocks[other].end >= block.start]
        neighbours[index] += live
        for other in live:
            neighbours[other].append(index)
        live.append(index)
    return neighbours


def _place(blocks: Sequence[Block], neighbours: list[list[int]], order: list[int]) -> list[int]:
    """Give each block in turn the tightest gap, and of equal gaps the one that was freed last."""
    spans: dict[int, tuple[int, int]] = {}
    freed: defaultdict[int, list[int]] = defaultdict(lambda: [-1])  # By offset, in order of time.
    for index in order:
        block = blocks[index]
        taken = sorted(spans[other] for other in neighbours[index] if other in spans)
        choices = [
            (room, -freed[offset][bisect.bisect_left(freed[offset], block.start) - 1], offset)
            for offset, room in _gaps(taken)
            if room >= block.size
        ]
        offset = min(choices)[-1] if choices else max((end for _, end in taken), default=0)
        spans[index] = offset, offset + block.size
        bisect.insort(freed[offset], block.end)
    return [spans[index][0] for index in range(len(blocks))]


def _gaps(taken: list[tuple[int, int]]) -> Iterator[tuple[int, int]]:
    """The offset and size of each hole below the top of the sorted spans, which may overlap."""
    top = 0
    for start, end in taken:
        if start > top:
            yield top, start - top
        top = max(top, end)
