"""Bodies that read along one index and write along another. Vectors are transposed in registers, not gathered."""

from aotc.compiler import structure
from aotc.compiler.flat import merge_where_free, split_where_divided
from aotc.compiler.kernels import general, instructions
from aotc.compiler.kernels.emitter import Emitter
from aotc.compiler.kernels.function import KernelFunction, matched
from aotc.compiler.kernels.integers import lane_count, lane_of, new_lane
from aotc.compiler.kernels.memory import Access, Buffer
from aotc.compiler.schedule.loops import MOST_INTERLEAVED, channel_planes, is_interleaving
from aotc.compiler.schedule.schedules import Interleaving, Transposing
from aotc.ir import scalar
from aotc.ir.algebra import symbolic
from aotc.ir.algebra.symbolic import Dim, Index, Shape
from aotc.ir.body import Body
from aotc.ir.mlir import ir


def generate(kernel: KernelFunction, body: Body, result: Buffer, schedule: Transposing) -> None:
    body = merge_where_free(body)
    planes = channel_planes(body) if schedule.interleaves else [body]
    across, indices = body.indices[schedule.axis], planes[0].indices
    crossing = dict.fromkeys(load for plane in planes for load in structure.crossing_operands(plane, across))
    loads = matched(list(crossing), schedule)
    emitter, last, width = kernel.emitter, indices[-1], kernel.target.lanes(body.value.dtype)
    others = [index for index in indices[:-1] if index is not across]

    def store(point: dict[Index, Dim]) -> None:
        write = _store_pixels if schedule.interleaves else general.store
        write(emitter, body, result, tuple(point[index] for index in indices))

    def square(fixed: dict[Index, Dim], top: Dim, left: Dim) -> None:
        down, along = new_lane(width), new_lane(width)
        rows = [{**fixed, across: top + row, last: left + along} for row in range(width)]
        for load in loads:
            columns = [scalar.substitute(load, {**fixed, across: top + down, last: left + n}) for n in range(width)]
            for row, value in zip(rows, _transposed([emitter.vector(each, width) for each in columns]), strict=True):
                emitter.bind(scalar.substitute(load, row), value)
        for row in rows:
            store(row)

    def gathered(fixed: dict[Index, Dim], rows: tuple[Dim, Dim], vectors: tuple[Dim, Dim]) -> None:
        def one(row: Dim, vector: Dim) -> None:
            store({**fixed, across: row, last: vector})

        emitter.each(
            across.extent,
            lambda row: general.for_vectors(emitter, last.extent, width, lambda at: one(row, at), vectors),
            rows,
        )

    def strip(position: Shape) -> None:
        *leading, number = position
        fixed, top, whole = dict(zip(others, leading, strict=True)), number * width, last.extent // width

        def full() -> None:
            emitter.each(whole, lambda at: square(fixed, top, at * width))
            gathered(fixed, (top, top + width), (whole, whole + 1))

        is_full = scalar.within(number, across.extent // width)
        emitter.choose(is_full, full, lambda: gathered(fixed, (top, across.extent), (0, whole + 1)))

    shape = (*(index.extent for index in others), symbolic.ceildiv(across.extent, width))
    kernel.share_points(shape, structure.estimate(last.extent) * (scalar.cost(body.value) + 4), strip)


def _transposed(vectors: list[ir.Value]) -> list[ir.Value]:
    """Each round zips the first half of the vectors with the second, which rotates the bits of a lane's address."""
    half = len(vectors) // 2
    zips = [[start + n // 2 + n % 2 * len(vectors) for n in range(len(vectors))] for start in (0, half)]
    for _ in range(len(vectors).bit_length() - 1):
        vectors = [instructions.shuffle(vectors[n], vectors[n + half], each) for n in range(half) for each in zips]
    return vectors


def generate_interleaving(kernel: KernelFunction, body: Body, result: Buffer, schedule: Interleaving) -> None:
    body = merge_where_free(body)
    body = split_where_divided(body) if schedule.splits else body
    emitter, width = kernel.emitter, kernel.target.lanes(body.value.dtype)
    *leading, pixel, channel = matched(body.indices if is_interleaving(body) else None, schedule)

    def run_span(position: Shape, span: tuple[Dim, Dim]) -> None:
        general.for_vectors(
            emitter, pixel.extent, width, lambda at: _store_pixels(emitter, body, result, (*position, at)), span
        )

    shape = (*(index.extent for index in leading), symbolic.ceildiv(pixel.extent, width))
    kernel.share(shape, structure.points([channel]) * scalar.cost(body.value), run_span)


def _store_pixels(emitter: Emitter, body: Body, result: Buffer, position: Shape) -> None:
    """All the channels at a position that ends in a vector of pixels."""
    channels, pixels = structure.points(body.indices[-1:]), position[-1]
    count = lane_count(symbolic.free(pixels))
    if count is None or emitter.is_masked(pixels):
        emitter.each(channels, lambda at: general.store(emitter, body, result, (*position, at)))
        return
    planes = [emitter.vector(body.at((*position, n)), count) for n in range(channels)]
    planes += planes[:1] * (MOST_INTERLEAVED - channels)
    low, high = (instructions.shuffle(planes[n], planes[n + 1], range(2 * count)) for n in (0, 2))
    places = [n % channels * count + n // channels for n in range(channels * count)]
    start = symbolic.substitute(body.position[0], dict(zip(body.indices, (*position, 0), strict=True)))
    first = emitter.access(result, start, lane_of(symbolic.free(pixels)), contiguous=True).start
    Access(result, first, len(places)).store(instructions.shuffle(low, high, places))
