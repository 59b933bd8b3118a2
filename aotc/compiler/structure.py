"""Recognises the shapes of computation that have generators, in any scalar body.

A body's last index is its lane index: the one that runs along vectors.
"""

import itertools
import math
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass

from aotc.ir import functions, scalar
from aotc.ir.algebra import indexing, symbolic
from aotc.ir.algebra.symbolic import MAX_SIZE, Dim, Index, Symbol
from aotc.ir.body import Body
from aotc.ir.scalar import Expr
from aotc.support.graphs import reachable

_NOMINAL_SIZE = 128
"""What cost models take a free dimension to be, unless it has a bound."""
_SHORTEST_VECTOR = 4
"""A shorter sum would leave most lanes idle on every target."""
_SHORTEST_RUN = 16
"""The shortest innermost loop that pays for choosing between memory and padding before it."""
_SHORTEST_SAMPLED_ROW = 128
"""Picks from shorter rows are near enough to being in order for the prefetcher."""
_SPARSEST_SAMPLES = 4
"""With a pick for so many elements, nearly every line of a row is read."""


def estimate(dim: Dim) -> int:
    """What cost models take `dim` to be."""
    if isinstance(dim, int):
        return max(dim, 1)
    bounded = {var: var.high for var in dim.free if isinstance(var, Symbol) and var.high < MAX_SIZE}
    value = symbolic.substitute(dim, dict.fromkeys(dim.free, _NOMINAL_SIZE) | bounded)
    assert isinstance(value, int)
    return max(value, 1)


def certain_size(dims: Iterable[Dim]) -> int:
    """The product of the fixed dimensions, for choices that must also suit a batch of one."""
    return math.prod(dim for dim in dims if isinstance(dim, int))


def points(indices: Iterable[Index]) -> int:
    return estimate(symbolic.product(index.extent for index in indices))


def live_indices(body: Body) -> tuple[Index, ...]:
    return tuple(index for index in body.indices if index.extent != 1)


def offset_of(load: Expr) -> Dim:
    """The flat offset that a load reads."""
    return indexing.linearize(load.dims, load.detail.shape)


def element_bytes(factor: Expr) -> int:
    """The bytes of memory behind each element of a factor."""
    return min((load.dtype.itemsize for load in scalar.find("load", factor)), default=1)


def is_blend(factor: Expr) -> bool:
    """Whether a factor is made of more loads than a quantized weight is, with its scale and its zero point."""
    return len(scalar.find("load", factor)) > 3


def outer_reductions(value: Expr) -> list[Expr]:
    """The reductions in `value` that every point computes: those outside branches and other reductions."""

    def operands(node: Expr) -> Sequence[Expr]:
        return () if node.op == "reduce" else node.args[:1] if node.op == "branch" else scalar.children(node)

    return [node for node in reachable([value], operands) if node.op == "reduce"]


def main_reduction(body: Body) -> Expr | None:
    """The body's only reduction, if each point has one of its own. The rest of the body is its epilogue."""
    outer, indices = outer_reductions(body.value), live_indices(body)
    is_alone = len(outer) == 1 and len(scalar.find("reduce", *body.roots)) == 1
    return outer[0] if is_alone and indices and indices[-1] in outer[0].free else None


def point_reductions(body: Body) -> list[Expr]:
    """The reductions that every point computes and that depend on no other's indices, inner ones first."""

    def visit(value: Expr) -> Iterator[Expr]:
        for reduction in outer_reductions(value):
            yield from visit(reduction.args[0])
            if all(var in body.indices for var in reduction.free if isinstance(var, Index)):
                yield reduction

    return list(dict.fromkeys(visit(body.value)))


def row_reductions(body: Body) -> list[Expr]:
    """The reductions that whole rows share, inner ones first."""
    indices = live_indices(body)
    return [each for each in point_reductions(body) if indices and indices[-1] not in each.free]


def row_indices(body: Body) -> tuple[Index, ...]:
    """The leading indices, up to the last that a reduction of whole rows depends on."""
    indices, shared = live_indices(body), row_reductions(body)
    used = [place + 1 for place, index in enumerate(indices) if any(index in each.free for each in shared)]
    return indices[: max(used, default=0)]


def _gathers(reduction: Expr, index: Index) -> int:
    """How many of the reduction's loads would be gathers, with `index` along the lanes."""
    return sum(indexing.stride_of(offset_of(load), index) not in (0, 1) for load in scalar.find("load", reduction))


def is_along_rows(reduction: Expr) -> bool:
    return not _gathers(reduction, reduction.indices[-1])


def runs_along_memory(reduction: Expr, lane_index: Index) -> bool:
    """Whether vectors along the reduction's innermost index would need fewer gathers than along `lane_index`."""
    inner = reduction.indices[-1]
    return estimate(inner.extent) >= _SHORTEST_VECTOR and _gathers(reduction, inner) < _gathers(reduction, lane_index)


def factors(reduction: Expr) -> tuple[Expr, ...] | None:
    """The two factors of a sum of products."""
    term = reduction.args[0]
    return term.args if reduction.detail == "add" and term.op == "mul" else None


@dataclass(frozen=True)
class Contraction:
    """A sum of products in which only one factor moves along the lanes, as in a matrix product or a convolution."""

    reduction: Expr
    left: Expr
    """The factor that is broadcast."""
    right: Expr
    column: Index
    rows: tuple[Index, ...]
    """The indices that the right factor does not depend on."""
    batch: tuple[Index, ...]

    @property
    def depth(self) -> Dim:
        return symbolic.product(index.extent for index in self.reduction.indices)


def as_contraction(body: Body) -> Contraction | None:
    reduction = main_reduction(body)
    pair = None if reduction is None else factors(reduction)
    if reduction is None or pair is None:
        return None
    *others, column = live_indices(body)
    right, left = pair if column in pair[0].free else reversed(pair)
    if column in left.free:
        return None
    rows = tuple(index for index in others if index not in right.free)
    return Contraction(reduction, left, right, column, rows, tuple(index for index in others if index not in rows))


@dataclass(frozen=True)
class Operand:
    """A factor that is one load, perhaps padded with a constant, under functions of it and of constants alone."""

    load: Expr
    padded: Expr
    """The load with its padding: `branch(guard, load, fill)`, or the load itself."""

    @property
    def guards(self) -> list[Expr]:
        return scalar.conjuncts(self.padded.args[0]) if self.padded.op == "branch" else []

    @property
    def fill(self) -> Expr:
        return self.padded.args[2]

    def stride(self, index: Index) -> Dim | None:
        return indexing.stride_of(offset_of(self.load), index)


def as_operand(factor: Expr) -> Operand | None:
    node = factor
    while node.op not in ("load", "branch"):
        moving = [arg for arg in node.args if arg.op != "constant"]
        if len(moving) != 1 or node.op == "reduce":
            return None
        node = moving[0]
    operand = Operand(node.args[1], node) if node.op == "branch" else Operand(node, node)
    if node.op == "branch" and (operand.fill.op != "constant" or any(each.op != "within" for each in operand.guards)):
        return None
    return operand if operand.load.op == "load" else None


def residuals(body: Body, contraction: Contraction) -> list[Expr]:
    """The loads of a product's epilogue that have an element for each result, row by row."""
    summed = set(scalar.walk(contraction.reduction))
    loads = (each for each in scalar.find("load", body.value) if each not in summed)
    return [
        load
        for load in loads
        if not load.free.isdisjoint(contraction.rows)
        and not any(map(symbolic.is_opaque, load.dims))
        and Operand(load, load).stride(contraction.column) == 1
    ]


def is_long_run(*indices: Index) -> bool:
    length = symbolic.product(index.extent for index in indices)
    return isinstance(length, int) and length >= _SHORTEST_RUN


def padded_run(contraction: Contraction) -> tuple[Index, ...]:
    """The innermost indices of the sum along which a padded left factor is all padding or all adjacent in memory.

    There are none if the factor is not padded, or if such runs are too short to be worth choosing between the two.
    """
    operand = as_operand(contraction.left)
    if operand is None or not operand.guards:
        return ()
    run = adjacent_run(operand.load, contraction.reduction.indices, scalar.conjunction(operand.guards).free)
    return run if is_long_run(*run) else ()


def adjacent_run(load: Expr, indices: Sequence[Index], guarded: Container[object] = ()) -> tuple[Index, ...]:
    """The innermost of `indices` along which `load` reads adjacent elements, short of any that is `guarded`."""
    run: tuple[Index, ...] = ()
    for index in reversed(indices):
        if index in guarded or indexing.stride_of(offset_of(load), index) != symbolic.product(x.extent for x in run):
            break
        run = (index, *run)
    return run


def split_guard(reduction: Expr) -> tuple[list[Expr], Expr, Expr]:
    """The guards of a reduction's padded operand, its term where they all hold, and its term where one fails."""
    term = reduction.args[0]
    for part in factors(reduction) or (term,):
        operand = as_operand(part)
        if operand and operand.guards:
            inside, outside = (scalar.replace(term, {operand.padded: each}) for each in (operand.load, operand.fill))
            is_zero = part is not term and scalar.replace(part, {operand.padded: operand.fill}).is_constant(0)
            return operand.guards, inside, scalar.constant(0, term.dtype) if is_zero else outside
    return [], term, term


def work(body: Body) -> int:
    """Roughly the scalar operations of one run of `body`."""
    bound = {index for node in scalar.find("reduce", *body.roots) for index in node.indices}
    return sum(
        points(var for var in node.free if isinstance(var, Index) and (var in bound or var in body.indices))
        * functions.cost(node.op)
        for node in scalar.walk(*body.roots)
    ) + points(body.indices)


def window_reduction(body: Body) -> Expr | None:
    """The main reduction, if it reads whole vectors, at most has to skip padding, and has neighbours."""
    reduction, live = main_reduction(body), live_indices(body)
    if reduction is None or len(live) < 2:
        return None
    guards, term, _ = split_guard(reduction)
    is_window = (
        not scalar.find("branch", term)
        and all(live[-1] not in guard.free for guard in guards)
        and all(indexing.stride_of(offset_of(load), live[-1]) in (0, 1) for load in scalar.find("load", term))
    )
    return reduction if is_window else None


def column_reduction(body: Body) -> Expr | None:
    """The main reduction, if it has one index and reads whole vectors, with no guard."""
    reduction = main_reduction(body)
    if reduction is None or len(reduction.indices) != 1 or scalar.find("branch", reduction):
        return None
    return None if _gathers(reduction, live_indices(body)[-1]) else reduction


def crossing_operands(body: Body, across: Index) -> list[Expr]:
    """The loads, each with its padding, that run along `across` but jump along the last index."""

    def unguarded(node: Expr) -> Sequence[Expr]:
        return () if node.op == "branch" else node.args

    operands = (as_operand(node) for node in reachable([body.value], unguarded) if node.op in ("load", "branch"))
    return [x.padded for x in operands if x and x.stride(across) == 1 and x.stride(body.indices[-1]) not in (0, 1)]


def sampled_loads(body: Body) -> list[Expr]:
    """The loads whose positions come from data."""
    return [load for load in scalar.find("load", body.value) if any(map(symbolic.is_opaque, load.dims))]


def sampled_rows(body: Body) -> list[tuple[Expr, Dim, int]]:
    """In a flat body, each load that picks often from one long row at a time, with that row's start and length."""
    if len(body.indices) < 2 or not isinstance(picks := body.indices[-1].extent, int):
        return []
    rows = []
    for load in sampled_loads(body):
        parts = symbolic.terms(load.dims[0]).items()
        start = symbolic.from_terms({m: c for m, c in parts if not any(atom.opaque for atom in m)})
        length = indexing.stride_of(start, body.indices[-2])
        is_row = not symbolic.varies(symbolic.substitute(start, dict.fromkeys(body.indices[:-1], 0)))
        if is_row and isinstance(length, int) and _SHORTEST_SAMPLED_ROW <= length <= _SPARSEST_SAMPLES * picks:
            rows.append((load, start, length))
    return rows


def sampled_index(body: Body) -> Index | None:
    """A long index, such as an image's channel, along which several samples for each point share their positions.

    With it along the lanes, each sample is one vector. That saves more gathers than transposing the image costs.
    """
    loads = sampled_loads(body)
    reductions = [each for each in scalar.find("reduce", body.value) if set(loads) & set(scalar.find("load", each))]
    if len({load.detail for load in loads}) != 1 or (len(loads) == 1 and not reductions):
        return None
    positions = {var for load in loads for dim in load.dims if symbolic.is_opaque(dim) for var in symbolic.free(dim)}
    shared = [i for i in body.indices if i not in positions and all(i in load.dims for load in loads)]
    axes = [next((i for i in shared if i is dim), None) for dim in reversed(loads[0].dims)]
    adjacent = [i for i in itertools.takewhile(lambda i: i is not None, axes) if i is not None]
    if points(adjacent) >= _SHORTEST_RUN:
        return adjacent[0]
    return next((i for i in axes if i is not None and points([i]) >= _SHORTEST_RUN), None)


def invariants(value: Expr, indices: Sequence[Index]) -> list[Expr]:
    """The largest parts of `value` that every point computes, and alike all along `indices`."""

    def operands(node: Expr) -> Sequence[Expr]:
        if node.free.isdisjoint(indices) or node.op == "reduce":
            return ()
        return node.args[:1] if node.op == "branch" else scalar.children(node)[::-1]

    return [node for node in reachable([value], operands) if node.free.isdisjoint(indices)]
