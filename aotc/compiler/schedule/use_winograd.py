"""Rewrites a 3 x 3 convolution as an input transform, a batch of small matrix products and an output transform.

    before:  y[p, f] = sum(r, s, c: x[p + (r, s), c] * w[r, s, c, f])
    after:   u = constant(transform_filters(w))
             v[e, t, c] = transform_inputs(tile t of x, c)[e]
             m[e, t, f] = sum(c: v[e, t, c] * u[e, c, f])
             y[p, f] = transform_outputs(m[:, tile of p, f])[p within its tile]

`p` is a pixel, `t` a tile and `e` an element of a transformed tile.

For 8-bit integers the products are of 16-bit ones, and the result is exact.
Filters that stay 16-bit floats in the bundle are transformed in each run, a panel at a time.
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from aotc.compiler import structure
from aotc.compiler.kernels.dot_products import DOT_PRODUCTS, reduced_type
from aotc.compiler.narrow_floats import published_type
from aotc.compiler.passes import rewriting
from aotc.compiler.schedule import schedules, winograd
from aotc.compiler.schedule.choices import DEFAULTS, Choices, key_of
from aotc.compiler.schedule.narrow_products import byte_operand, choose_dot_product
from aotc.compiler.schedule.winograd import Algorithm
from aotc.compiler.structure import Contraction, Operand, estimate
from aotc.ir import graph, operations, scalar
from aotc.ir.algebra import symbolic
from aotc.ir.algebra.symbolic import Dim, Index
from aotc.ir.body import Body, point, read_body
from aotc.ir.evaluation import evaluate_body
from aotc.ir.knowledge import constant_array
from aotc.ir.mlir import ir
from aotc.ir.program import Program
from aotc.ir.scalar import Expr
from aotc.ir.tensor import Tensor
from aotc.support import dtypes
from aotc.support.dtypes import Array, DType
from aotc.targets.target import Target

_LEAST_GAIN = 0.85
"""Winograd must be estimated below this share of the direct cost, since it costs memory and accuracy."""
_FEWEST_INTEGER_TILES = 32
"""With fewer, an int8 model would gain little for weights of 3.5 or 8 times the size."""


@dataclass(frozen=True)
class _Convolution:
    contraction: Contraction
    image: Operand
    spatial: tuple[Index, Index]
    taps: tuple[Index, Index]
    channel: Index
    weights: Expr
    """A load of a constant."""

    @property
    def is_integer(self) -> bool:
        return self.contraction.reduction.dtype == dtypes.I32

    @property
    def transformed_type(self) -> DType:
        return dtypes.I16 if self.is_integer else dtypes.F32

    @functools.cached_property
    def filters(self) -> Array:
        """As `[row, column, channel, feature]`."""
        body = Body.of_map((*self.taps, self.channel, self.contraction.column), self.weights)
        return evaluate_body(body, {self.weights.detail: constant_array(self.weights.detail)})

    @functools.cached_property
    def largest_sum(self) -> int:
        """Of bytes."""
        return 255 * int(np.abs(self.filters, dtype=dtypes.I16).sum((0, 1, 2), dtypes.I64).max(initial=0))

    @functools.cached_property
    def stored_type(self) -> DType:
        array = constant_array(self.weights.detail)
        assert array is not None
        return published_type(array)

    @property
    def is_transformed_in_run(self) -> bool:
        return self.stored_type in dtypes.HALVES


def use_winograd(program: Program, target: Target, choices: Choices = DEFAULTS) -> None:
    for op in program.walk(operations.HAS_BODY):
        body = read_body(op)
        if not body.state and (convolution := _as_convolution(body)) and (ranked := _ranked(convolution, target)):
            fitting = {
                name: x for name, x in ranked.items() if not x or program.budget.has_room(_bytes(convolution, x))
            }
            with rewriting.before(op):
                if algorithm := choices.pick(f"winograd {key_of(convolution.contraction)}", fitting):
                    program.winograd_bytes += _added_bytes(convolution, algorithm, target)
                    program.replace(op, _rewritten(op, body, convolution, algorithm))


def _as_convolution(body: Body) -> _Convolution | None:
    contraction = structure.as_contraction(body)
    if contraction is None or contraction.batch or contraction.reduction.dtype not in (dtypes.F32, dtypes.I32):
        return None
    image, weights = (structure.as_operand(each) for each in (contraction.left, contraction.right))
    *taps, channel = contraction.reduction.indices
    if image is None or weights is None or [tap.extent for tap in taps] != [winograd.TAPS] * 2:
        return None
    if constant_array(weights.load.detail) is None or weights.guards or image.stride(channel) != 1:
        return None
    spatial = [row for tap in taps for row in contraction.rows if _slides(image.padded, row, tap)]
    if len(set(spatial)) != 2 or not isinstance(channel.extent * contraction.column.extent, int):
        return None
    if contraction.reduction.dtype == dtypes.F32:
        is_plain = contraction.left is image.padded and contraction.right is weights.load
    else:
        are_bytes = byte_operand(contraction.left) and byte_operand(contraction.right)
        is_plain = bool(are_bytes) and weights.load.dtype == dtypes.I8
    shape = (spatial[0], spatial[1]), (taps[0], taps[1]), channel
    return _Convolution(contraction, image, *shape, weights.load) if is_plain else None


def _slides(image: Expr, row: Index, tap: Index) -> bool:
    """Whether the two indices appear only as their sum."""
    dims = [dim for node in scalar.walk(image) for dim in node.dims if {row, tap} & symbolic.free(dim)]
    return bool(dims) and all(not symbolic.varies(dim - row - tap) for dim in dims)


def _ranked(convolution: _Convolution, target: Target) -> dict[str, Algorithm | None]:
    """Best first. None stands for the direct convolution."""
    contraction, lanes = convolution.contraction, target.lanes(dtypes.F32)
    channels, features = estimate(convolution.channel.extent), estimate(contraction.column.extent)
    channel_vectors, feature_vectors = -(-channels // lanes), -(-features // lanes)
    batch = [row.extent for row in contraction.rows if row not in convolution.spatial]
    images = structure.certain_size(batch)
    # Filters that fit in the cache cost a batch of one little, and a larger batch fetches them only once.
    is_amortized = symbolic.fixed(batch) is None and _bytes(convolution, winograd.FOR_FLOATS[-1]) <= target.l2_bytes
    streaming = 0 if is_amortized else target.costs.streaming

    def tiles(size: int) -> int:
        return images * math.prod(-(-estimate(index.extent) // size) for index in convolution.spatial)

    def cost(size: int, products: int, transform: float) -> float:
        """In the time of one vector multiply-add."""
        each_weight = max(tiles(size), streaming)
        each_weight += 2 * winograd.TAPS**2 if transform and convolution.is_transformed_in_run else 0
        transforms = tiles(size) * transform * (channel_vectors + feature_vectors)
        return products * (channels * feature_vectors * each_weight + transforms)

    algorithms: Sequence[Algorithm] = winograd.FOR_FLOATS
    speed = DOT_PRODUCTS[target.reduced_products[0]].rate if target.is_reduced else 1
    transform = target.costs.winograd_transform
    if convolution.is_integer:
        words = [
            each.rate for each in map(DOT_PRODUCTS.__getitem__, target.dot_products) if each.right_type == dtypes.I16
        ]
        direct = choose_dot_product(contraction, target)
        if not words or not direct:
            return {}
        algorithms = [
            each
            for each in winograd.FOR_BYTES
            if tiles(each.size) >= _FEWEST_INTEGER_TILES and convolution.largest_sum < each.output_limit
        ]
        if not algorithms:
            return {}
        speed, transform = DOT_PRODUCTS[direct].rate / words[0], transform * words[0]
    costs: dict[Algorithm | None, float] = {None: _LEAST_GAIN * cost(1, winograd.TAPS**2, 0) / speed}
    costs |= {each: cost(each.size, each.span**2, transform) for each in algorithms}
    return {f"F({each.size},3)" if each else "direct": each for each in sorted(costs, key=costs.__getitem__)}


def _bytes(convolution: _Convolution, algorithm: Algorithm) -> int:
    """Of the transformed filters."""
    filters = estimate(convolution.channel.extent * convolution.contraction.column.extent)
    return filters * algorithm.span**2 * convolution.transformed_type.itemsize


def _added_bytes(convolution: _Convolution, algorithm: Algorithm, target: Target) -> int:
    """To the bundle."""
    direct = reduced_type(target) if target.is_reduced and not convolution.is_integer else convolution.stored_type
    own = estimate(convolution.weights.detail.size) * direct.itemsize
    return 0 if convolution.is_transformed_in_run else _bytes(convolution, algorithm) - own


def _rewritten(op: ir.OpView, body: Body, convolution: _Convolution, algorithm: Algorithm) -> Tensor:
    contraction, size, span = convolution.contraction, algorithm.size, algorithm.span
    images, dtype = [row for row in contraction.rows if row not in convolution.spatial], contraction.reduction.dtype
    inputs = _transformed_inputs(convolution, images, algorithm)
    filters = _transformed_filters(convolution, algorithm)

    def product(*position: Dim) -> Expr:
        place, *tile, feature = position

        def term(channel: Dim) -> Expr:
            return inputs[place, *tile, channel].cast(dtype) * filters(place, channel, feature).cast(dtype)

        return scalar.reduce("add", [convolution.channel.extent], term)

    products = graph.compute((*inputs.shape[:-1], contraction.column.extent), product)
    tile = (*images, *(index // size for index in convolution.spatial), contraction.column)
    grid = [[products[down * span + across, *tile] for across in range(span)] for down in range(span)]
    outputs = _on_both_axes(algorithm.transform_outputs, grid)
    down, across = (index % size for index in convolution.spatial)
    value = scalar.pick(down, [scalar.pick(across, row) for row in outputs])
    value = algorithm.unscaled(value) if convolution.is_integer else value
    result = rewriting.like(
        op, dataclasses.replace(body, value=scalar.replace(body.value, {contraction.reduction: value}))
    )
    unroll = tuple(size if index in convolution.spatial else 1 for index in structure.live_indices(body))
    return schedules.assign(result, schedules.Stencil(unroll))


def _transformed_inputs(convolution: _Convolution, images: Sequence[Index], algorithm: Algorithm) -> Tensor:
    """As `[place in the tile, images..., tiles down, tiles across, channel]`."""
    image, size, span = convolution.image, algorithm.size, algorithm.span
    tiles = symbolic.fresh_indices(symbolic.ceildiv(index.extent, size) for index in convolution.spatial)

    def pixel(*offsets: int) -> Expr:
        moved = {
            index: at * size + offset
            for index, at, offset in zip(convolution.spatial, point(tiles), offsets, strict=True)
        }
        at = scalar.Rewriter(moved | dict.fromkeys(convolution.taps, 0))
        load = at(image.load)
        # The last tiles may hang over the edge, where no output needs them.
        guards = dict.fromkeys([*map(at, image.guards), *scalar.conjuncts(scalar.inside(load.dims, load.detail.shape))])
        padded = scalar.branch(scalar.conjunction(list(guards)), load, image.fill if image.guards else 0)
        return padded.cast(convolution.transformed_type)

    grid = _on_both_axes(algorithm.transform_inputs, [[pixel(y, x) for x in range(span)] for y in range(span)])
    place = symbolic.fresh_index(span * span)
    transformed = Body.of_map(
        (place, *images, *tiles, convolution.channel), scalar.pick(place, [each for row in grid for each in row])
    )
    unroll = tuple(span * span if index is place else 1 for index in structure.live_indices(transformed))
    vectors = dtypes.F32.itemsize // convolution.transformed_type.itemsize
    return schedules.assign(graph.from_body(transformed), schedules.Stencil(unroll, vectors))


def _transformed_filters(convolution: _Convolution, algorithm: Algorithm) -> Callable[[Dim, Dim, Dim], Expr]:
    """By place in the tile, channel and feature."""
    matrix, filters = algorithm.filter_matrix(), convolution.filters
    transform = np.kron(matrix, matrix)
    taps = filters.reshape(winograd.TAPS**2, *filters.shape[2:])
    if convolution.is_transformed_in_run:
        factors, narrow = graph.constant(transform, dtypes.F32), graph.constant(taps, convolution.stored_type)

        def weighted(place: Dim, channel: Dim, feature: Dim) -> Expr:
            first, *others = (
                (factors[place, n], narrow[n, channel, feature].cast(dtypes.F32)) for n in range(len(taps))
            )
            return functools.reduce(
                lambda total, pair: scalar.apply("muladd", *pair, total), others, first[0] * first[1]
            )

        return weighted
    transformed = np.empty((len(transform), *taps.shape[1:]), convolution.transformed_type)
    for channel in range(taps.shape[1]):  # So the float64 products stay in the cache.
        transformed[:, channel] = transform @ taps[:, channel]
    table = graph.constant(transformed)
    return lambda *at: table[at]


def _on_both_axes(transform: Callable[[Sequence[Expr]], list[Expr]], grid: list[list[Expr]]) -> list[list[Expr]]:
    columns = [transform(column) for column in zip(*grid, strict=True)]
    return [transform(row) for row in zip(*columns, strict=True)]
