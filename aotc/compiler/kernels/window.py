"""Depthwise convolution and pooling: each lane reduces a window of its own, and neighbouring windows share loads.

The tile runs along the next-to-last index. Tiles whose windows lie wholly inside the input test nothing along it.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from aotc.compiler import structure
from aotc.compiler.kernels import general
from aotc.compiler.kernels.function import KernelFunction, matched
from aotc.compiler.kernels.long_sums import reduction_loops
from aotc.compiler.kernels.memory import Buffer
from aotc.compiler.kernels.scopes import Values
from aotc.compiler.kernels.tile import Point, emit_tile
from aotc.compiler.schedule.schedules import Windowed
from aotc.ir import functions, scalar
from aotc.ir.algebra import indexing, symbolic
from aotc.ir.algebra.symbolic import Dim, Index, Shape
from aotc.ir.body import Body
from aotc.ir.scalar import Expr

MOST_UNROLLED_TAPS = 11
"""The widest filter in common use."""


class _Tile(NamedTuple):
    start: Dim
    windows: int
    guards: Sequence[Expr]
    """Those that may fail in it."""


def generate(kernel: KernelFunction, body: Body, result: Buffer, schedule: Windowed) -> None:
    _Generator(kernel, body, result, schedule).generate()


class _Generator:
    def __init__(self, kernel: KernelFunction, body: Body, result: Buffer, schedule: Windowed) -> None:
        reduction, self._schedule = matched(structure.window_reduction(body), schedule), schedule
        self._kernel, self._emitter, self._body, self._result = kernel, kernel.emitter, body, result
        self._reduction: Expr = reduction
        self._guards, self._term, self._outside = structure.split_guard(reduction)
        *self._outer, self._along, self._channel = body.indices
        self._width = kernel.target.lanes(reduction.dtype) * schedule.vectors

    def generate(self) -> None:
        cycles = structure.work(self._body) / structure.points(self._outer) / self._width / 2
        extents, band, channels = [index.extent for index in self._outer], self._schedule.band, self._schedule.channels
        if not channels:
            self._kernel.share_points(extents, cycles, self._row)
            return
        blocks = symbolic.ceildiv(self._channel.extent, channels)
        shape = (*extents[:-1], symbolic.ceildiv(extents[-1], band), blocks)
        self._kernel.share_points(shape, cycles * band / structure.estimate(blocks), self._band)

    def _row(self, position: Shape) -> None:
        fixed = dict(zip(self._outer, position, strict=True))
        self._tiles(lambda tile: self._across_channels(tile, fixed))

    def _band(self, position: Shape) -> None:
        *outer, band, block = position
        height, rows, vectors = self._outer[-1].extent, self._schedule.band, self._schedule.channels // self._width

        def down_band(tile: _Tile) -> None:
            def row(at: Dim) -> None:
                fixed = dict(zip(self._outer, (*outer, at), strict=True))
                self._across_channels(tile, fixed, (block * vectors, (block + 1) * vectors))

            self._emitter.each(height, row, (band * rows, symbolic.minimum((band + 1) * rows, height)))

        self._tiles(down_band)

    def _across_channels(self, tile: _Tile, fixed: Point, vectors: tuple[Dim, Dim] | None = None) -> None:
        def run(channels: Dim) -> None:
            points = [{**fixed, self._along: tile.start + n, self._channel: channels} for n in range(tile.windows)]
            sums = functools.partial(self._sum, points, tile.guards)
            emit_tile(self._emitter, self._body, self._result, self._reduction, points, sums)

        general.for_vectors(self._emitter, self._channel.extent, self._width, run, vectors)

    def _interior(self) -> tuple[Dim, Dim, list[Expr]]:
        """The span of windows in which some guards certainly hold, and the other guards."""
        low: Dim = 0
        high, others = self._along.extent, []
        taps = self._reduction.indices
        for guard in self._guards:
            position, extent = guard.dims
            step, *tap_steps = (indexing.stride_of(position, index) for index in (self._along, *taps))
            rest = symbolic.substitute(position, dict.fromkeys((self._along, *taps), 0))
            is_even = all(isinstance(each, int) and each >= 0 for each in (step, *tap_steps))
            if not is_even or step is None or step == 0 or symbolic.varies(rest):
                others.append(guard)
                continue
            reach = symbolic.substitute(position, {self._along: 0, **{tap: tap.extent - 1 for tap in taps}})
            low = symbolic.maximum(low, symbolic.ceildiv(-rest, step))
            high = symbolic.minimum(high, (extent - 1 - reach) // step + 1)
        return low, high, others

    def _tiles(self, run: Callable[[_Tile], None]) -> None:
        """Along a row."""
        emitter, extent = self._emitter, self._along.extent
        low, high, inner_guards = self._interior()
        is_static = isinstance(extent, int) and isinstance(low, int) and isinstance(high, int)
        count = structure.estimate(extent)
        size = -(-count // -(-count // self._schedule.windows))

        def border(start: Dim, stop: Dim) -> None:
            if isinstance(start, int) and isinstance(stop, int) and stop - start <= 2 * size:
                for first in range(start, stop, size):
                    run(_Tile(first, min(size, stop - first), self._guards))
            else:
                emitter.each(extent, lambda at: run(_Tile(at, 1, self._guards)), span=(start, stop))

        first = symbolic.minimum(symbolic.ceildiv(low, size) * size if is_static else low, extent)
        tiles = symbolic.maximum(high - first, 0) // size
        border(0, first)
        emitter.each(tiles, lambda number: run(_Tile(first + number * size, size, inner_guards)))
        border(first + tiles * size, extent)

    def _sum(self, points: Sequence[Point], guards: Sequence[Expr], initial: Values) -> Values:
        emitter, kind = self._emitter, self._reduction.detail
        *looped, inner = self._reduction.indices
        unrolled: list[Point] = [{}]
        if isinstance(inner.extent, int) and inner.extent <= MOST_UNROLLED_TAPS:
            unrolled = [{inner: tap} for tap in range(inner.extent)]
        else:
            looped.append(inner)
        varying = {self._along, self._channel, *unrolled[0]}
        shared = scalar.conjunction([guard for guard in guards if guard.free.isdisjoint(varying)])
        own = scalar.conjunction([guard for guard in guards if not guard.free.isdisjoint(varying)])
        neutral = functions.identity(kind, self._term.dtype)

        def step(taps: dict[Index, Dim], totals: Values) -> Values:
            def add(term: Expr) -> Values:
                sums = list(totals)
                for (place, point), tap in itertools.product(enumerate(points), unrolled):
                    value = scalar.substitute(term, {**point, **taps, **tap})
                    if not value.is_constant(neutral):
                        sums[place] = emitter.accumulate(kind, sums[place], value)
                return sums

            condition = scalar.substitute(shared, {**points[0], **taps})
            inside = scalar.branch(own, self._term, self._outside)
            return emitter.choose(condition, lambda: add(inside), lambda: add(self._outside), totals)

        return reduction_loops(emitter, self._reduction, looped, step, initial, terms=len(unrolled))
