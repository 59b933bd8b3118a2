"""Schedules whatever no special algorithm has taken, by the way its loops run through memory.

before:  y[i, j] = x[j, i]
after:   y[i, j] = x[j, i]  {Transposing(axis=0)}
"""

from aotc.compiler import flat, structure
from aotc.compiler.interior import find_interior
from aotc.compiler.schedule import schedules
from aotc.compiler.schedule.filters import as_filter, choose_dotted_depthwise
from aotc.compiler.schedule.schedules import Schedule
from aotc.compiler.schedule.windows import choose_windows
from aotc.ir import dialects, operations, scalar
from aotc.ir.algebra import indexing, symbolic
from aotc.ir.algebra.symbolic import Dim
from aotc.ir.body import Body, read_body
from aotc.ir.program import Program
from aotc.ir.scalar import Expr
from aotc.support import dtypes
from aotc.targets.target import Target

MOST_INTERLEAVED = 4
"""The channels of a picture."""
COLUMNWISE = schedules.Columnwise(rows=8, columns=1024)
"""As many streams as prefetchers follow, each a page long."""
SHARING_ROWS = 8
"""Of a matrix that meets one vector. They load it once, and several streams come from memory faster than one."""
_FAR_BYTES = 1024
_MOST_COPIED_COST = 40
"""A transposing kernel holds its body once for each lane, and a peeled one for each border."""
_LONGEST_VECTOR = 64
"""In bytes."""
_MOVES = ("load", "constant", "branch", "select", "bitcast")
_WITHOUT_BODY: dict[type, Schedule] = {
    dialects.Scan: schedules.Scanning(),
    dialects.Sort: schedules.Sorting(),
    dialects.Suppress: schedules.Suppressing(),
}


def schedule_loops(program: Program, target: Target) -> None:
    for op in program.walk():
        if isinstance(op, operations.HAS_BODY) and not schedules.of(op):
            body, result = read_body(op), operations.result(op)
            is_ordered = body.state is not None
            schedule = _ordered(body) if is_ordered else choose_loops(flat.flatten(body, result.shape), target)
            schedules.assign(result, schedule)
        elif type(op) in _WITHOUT_BODY:
            schedules.assign(operations.result(op), _WITHOUT_BODY[type(op)])


def _ordered(body: Body) -> Schedule:
    """Points along the last index never meet if each reads and writes only its own column of the tensor."""
    live = structure.live_indices(body)
    places = [body.position, *(load.dims for load in scalar.find("load", *body.roots) if load.detail is body.state)]
    are_apart = bool(live) and all(
        at[-1:] == live[-1:] and not any(live[-1] in symbolic.free(dim) for dim in at[:-1]) for at in places
    )
    return schedules.Ordered(in_vectors=are_apart)


def choose_loops(body: Body, target: Target) -> Schedule:
    """`body` is flat."""
    merged, width = flat.merge_where_free(body), target.lanes(body.value.dtype)
    if structure.row_reductions(body):
        is_short = width >= MOST_INTERLEAVED and is_interleaving(merged)
        return schedules.Interleaving() if is_short else schedules.Rowwise()
    if target.filter_windows and as_filter(body) is not None:
        return schedules.Depthwise(target.filter_windows)
    if dotted := choose_dotted_depthwise(body, target):
        return dotted
    if not target.is_bare_metal and width > 1 and _runs_down_long_rows(merged):
        return COLUMNWISE
    if (window := structure.window_reduction(body)) is not None:
        return choose_windows(body, window, target)
    if (reduction := structure.main_reduction(merged)) is not None:
        if structure.runs_along_memory(reduction, merged.indices[-1]):
            return schedules.General(
                across=True, rows=SHARING_ROWS if _shares_a_vector(merged, reduction, target) else 1
            )
        return schedules.General(peels=_is_worth_peeling(merged, target))
    if width > 1 and (shuffling := _shuffling(merged, width)):
        return shuffling
    runs = flat.split_where_divided(merged)
    if runs is not merged and width > 1 and is_interleaving(runs):
        return schedules.Interleaving(splits=True)
    splits = runs is not merged and structure.estimate(runs.indices[-1].extent) >= min(width, MOST_INTERLEAVED + 1)
    if splits or width == 1 or target.is_bare_metal:
        return schedules.General(splits=splits, peels=_is_worth_peeling(runs if splits else merged, target))
    longer, widest = flat.merge_where_free(body, guards_too=True), _widest_element(merged)
    merges = len(longer.indices) < len(merged.indices) and _is_worth_peeling(longer, target)
    vectors = max(1, target.vector_bytes // widest // width) if _reads_in_order(longer if merges else merged) else 1
    peels = merges or _is_worth_peeling(merged, target)
    prefetch = not peels and bool(structure.sampled_rows(merged))
    return schedules.General(peels=peels, merges_guards=merges, vectors=vectors, prefetch=prefetch)


def _shares_a_vector(body: Body, reduction: Expr, target: Target) -> bool:
    last, factors = body.indices[-1], structure.factors(reduction) or ()
    is_large = min(structure.points([last]), structure.points(reduction.indices[-1:])) >= _LONGEST_VECTOR
    is_plain = not target.is_bare_metal and body.condition.is_constant(True)
    return is_large and is_plain and any(last not in each.free for each in factors)


def _widest_element(body: Body) -> int:
    """In bytes. A narrow float is computed on as a wide one."""
    types = (
        node.dtype if node.op in _MOVES else dtypes.arithmetic_type(node.dtype) for node in scalar.walk(*body.roots)
    )
    return max(each.itemsize for each in types)


def _reads_in_order(body: Body) -> bool:
    """And for long enough to fill whole vectors."""
    offsets = [*body.position, *(load.dims[0] for load in scalar.find("load", *body.roots))]
    return any(
        structure.estimate(last.extent) >= _LONGEST_VECTOR
        and all(indexing.stride_of(x, last) in (0, 1) for x in offsets)
        for last in body.indices[-1:]
    )


def is_far(stride: Dim | None, load: Expr) -> bool:
    """Whether steps of this length defeat the prefetcher, and keep to a few sets of the cache. Free ones may."""
    return stride is not None and (not isinstance(stride, int) or abs(stride) * load.dtype.itemsize >= _FAR_BYTES)


def _runs_down_long_rows(body: Body) -> bool:
    """Not where windows slide over the rows, since those are read many times."""
    reduction = structure.column_reduction(body)
    if reduction is None or structure.points(reduction.indices) < 2 * COLUMNWISE.rows:
        return False
    (step,), (*outer, last) = reduction.indices, body.indices
    loads = [structure.Operand(load, load) for load in scalar.find("load", reduction) if last in load.free]
    slides = any(each.stride(index) == each.stride(step) for each in loads for index in outer)
    is_wide = not isinstance(last.extent, int) or last.extent >= COLUMNWISE.columns // 4
    return is_wide and not slides and any(is_far(each.stride(step), each.load) for each in loads)


def _is_worth_peeling(body: Body, target: Target) -> bool:
    """A microcontroller has no room for the copies."""
    width = target.lanes(body.value.dtype)
    if target.is_bare_metal or width == 1 or not body.indices or scalar.cost(body.value) > _MOST_COPIED_COST:
        return False
    if (interior := find_interior(body)) is None:
        return False
    length, extent = interior.stop - interior.start, structure.estimate(body.indices[-1].extent)
    return not isinstance(length, int) or length >= max(2 * width, extent // 2)


def _shuffling(body: Body, width: int) -> Schedule | None:
    """Shuffles in registers, where they save gathers."""
    if is_interleaving(body):
        return schedules.Interleaving()
    is_cheap = scalar.cost(body.value) <= _MOST_COPIED_COST and not scalar.find("reduce", body.value)
    if not is_cheap or not _stores_all(body):
        return None
    for plane in [body, *(channel_planes(body)[:1] if _stores_pixels(body) else ())]:
        for axis, across in reversed(list(enumerate(plane.indices[:-1]))):
            is_wide = min(structure.estimate(index.extent) for index in (across, plane.indices[-1])) >= width
            if is_wide and structure.crossing_operands(plane, across):
                return schedules.Transposing(axis, interleaves=plane is not body)
    return None


def channel_planes(body: Body) -> list[Body]:
    """The body at each point of its last index."""
    *others, channel = body.indices
    return [body.rewritten(scalar.Rewriter({channel: n}), others) for n in range(structure.points([channel]))]


def _stores_all(body: Body) -> bool:
    return body.condition.is_constant(True) and not symbolic.is_opaque(body.position[0])


def _stores_pixels(body: Body) -> bool:
    """Whether it stores whole pixels of a few channels, one after another."""
    if len(body.indices) < 2 or not _stores_all(body):
        return False
    channels, strides = body.domain[-1], [indexing.stride_of(body.position[0], index) for index in body.indices[-2:]]
    return isinstance(channels, int) and channels <= MOST_INTERLEAVED and strides == [channels, 1]


def is_interleaving(body: Body) -> bool:
    """Its reductions, if it has any, must be as short as its pixels."""
    lengths = [symbolic.product(x.extent for x in each.indices) for each in scalar.find("reduce", body.value)]
    if not _stores_pixels(body) or not all(isinstance(each, int) and each <= MOST_INTERLEAVED for each in lengths):
        return False
    steps = (indexing.stride_of(load.dims[0], body.indices[-2]) for load in scalar.find("load", body.value))
    return all(step in range(MOST_INTERLEAVED + 1) for step in steps)
