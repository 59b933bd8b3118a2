"""Puts the operands of each kernel in the form that its generator reads fastest, and chooses the register tiles.

    before:  y[i, j] = sum(k: x[i, k] * w[k, j])
    after:   p[n, k, l] = w[k, 16 * n + l]
             y[i, j] = sum(k: x[i, k] * p[j // 16, k, j % 16])

Each new form is a map. On constants, such as packed weights, it is folded; on other tensors it becomes a dispatch.
"""

import dataclasses
from collections.abc import Sequence

from aotc.compiler import structure
from aotc.compiler.kernels.dot_products import DOT_PRODUCTS, DOUBLED
from aotc.compiler.kernels.window import MOST_UNROLLED_TAPS
from aotc.compiler.passes import rewriting
from aotc.compiler.schedule import schedules
from aotc.compiler.schedule.choices import DEFAULTS, Choices
from aotc.compiler.schedule.doubled_weights import with_flags
from aotc.compiler.schedule.narrow_products import choose_dot_product
from aotc.compiler.schedule.narrow_weights import storage_type, widened
from aotc.compiler.schedule.packed_weights import PackedWeights, in_panels
from aotc.compiler.schedule.product_versions import schedule_product, strides_down_rows
from aotc.compiler.schedule.schedules import Tile
from aotc.compiler.schedule.staging import staged
from aotc.compiler.schedule.tiles import choose_tile, pads_as_it_reads
from aotc.compiler.structure import Contraction, Operand
from aotc.ir import graph, operations, scalar
from aotc.ir.algebra import symbolic
from aotc.ir.algebra.symbolic import Dim, Index
from aotc.ir.body import Body, point, read_body
from aotc.ir.knowledge import constant_array
from aotc.ir.program import Program
from aotc.ir.scalar import Expr
from aotc.ir.tensor import Tensor
from aotc.targets.target import Target

_ROWS_WORTH_GATHERING = 4
"""The rows that must share a right factor before it is packed in the run, if it does not lie along the lanes."""
_ROWS_WORTH_PACKING = 256
"""The same, if it does, and packing only makes it compact."""
_ALREADY_PACKED = (*schedules.ATTENTION, schedules.Blockwise, schedules.Patches)

Replacements = dict[Expr, Expr]


def pack_operands(program: Program, target: Target, choices: Choices = DEFAULTS) -> None:
    weights = PackedWeights()
    for op in program.walk():
        if not isinstance(op, operations.HAS_BODY) or isinstance(schedules.of(op), _ALREADY_PACKED):
            continue
        body = original = read_body(op)
        if body.state is not None or not structure.live_indices(body):
            continue
        with rewriting.before(op):
            contraction, tile = structure.as_contraction(body), None
            if contraction is not None and _is_worth_tiling(contraction, target):
                dot_product, is_shared = choose_dot_product(contraction, target) or "", _is_shared(contraction, choices)
                tile = choose_tile(contraction, target, dot_product, choices, is_shared=is_shared)
                if tile.dot_product:
                    body = _with(body, {contraction.reduction: _in_groups(contraction, tile, target)})
                else:
                    right = _right_operand(contraction, tile, target, weights, is_shared=is_shared)
                    body = _with(body, _left_operand(contraction, tile, target) | right)
            body = _with(body, _along_lanes(body, target, is_tiled=tile is not None))
            schedule = schedules.of(op)
            if tile is not None:
                schedule = schedule_product(body, tile, target, choices)
            if body != original:
                operations.replace(op, schedules.assign(rewriting.like(op, body), schedule))
            else:
                schedules.assign(operations.result(op), schedule)
    weights.share_with_gathers(program)


def _is_shared(contraction: Contraction, choices: Choices) -> bool:
    constants = [x.detail for x in scalar.find("load", contraction.right) if constant_array(x.detail) is not None]
    return any(choices.shares_weights or _products_of(each) > 1 for each in constants)


def _products_of(weights: Tensor) -> int:
    """Of those that are packed already too."""
    users = (op for op in operations.users(weights) if isinstance(op, operations.HAS_BODY))
    return sum("packed" in op.attributes or bool(structure.as_contraction(read_body(op))) for op in users)


def _with(body: Body, replacements: Replacements) -> Body:
    return body.rewritten(scalar.Rewriter(rule=replacements.get)) if replacements else body


def _is_constant(operand: Operand) -> bool:
    return constant_array(operand.load.detail) is not None and not any(map(symbolic.is_opaque, operand.load.dims))


def _is_worth_tiling(contraction: Contraction, target: Target) -> bool:
    right = structure.as_operand(contraction.right)
    if not contraction.rows and strides_down_rows(contraction, target):
        return False
    if right is None or _is_constant(right) or right.stride(contraction.column) == 1:
        return True
    return structure.points(contraction.rows) >= _ROWS_WORTH_GATHERING


def _left_operand(contraction: Contraction, tile: Tile, target: Target) -> Replacements:
    """A padded left factor must run along its innermost index for long enough, or else be padded in memory."""
    left, inner = structure.as_operand(contraction.left), contraction.reduction.indices[-1]
    if left is None or not left.guards or pads_as_it_reads(contraction, tile, target):
        return {}
    return {left.padded: staged(left, inner if structure.is_long_run(inner) else None)}


def _right_operand(
    contraction: Contraction, tile: Tile, target: Target, weights: PackedWeights, *, is_shared: bool
) -> Replacements:
    right = structure.as_operand(contraction.right)
    if right is None:
        loads = (load for load in scalar.find("load", contraction.right) if _is_constant(Operand(load, load)))
        return {load: in_panels(load, contraction.column, tile.columns, weights) for load in loads}
    if right.stride(contraction.column) == 1 and not _is_constant(right):
        if right.guards:
            return {right.padded: staged(right, contraction.column, is_even=not target.is_bare_metal)}
        is_compact = right.stride(contraction.reduction.indices[-1]) == tile.columns
        if is_compact or structure.points(contraction.rows) < _ROWS_WORTH_PACKING:
            return {}
    stored = right.padded.cast(storage_type(right, contraction, target, is_shared=is_shared))
    packed, at = _packed(stored, contraction, tile.columns), right.load.dims
    is_matrix = len(set(at)) == 2 == len(at) and set(at) == {contraction.column, *contraction.reduction.indices}
    is_whole = (
        is_matrix
        and right.padded is right.load
        and right.load.detail.shape == tuple(i.extent for i in at if isinstance(i, Index))
    )
    if is_whole and (array := constant_array(right.load.detail)) is not None:
        weights.add(
            array, lambda *position: scalar.substitute(packed, dict(zip(at, position, strict=True))).cast(array.dtype)
        )
    return {right.padded: widened(packed, right.load.dtype, contraction, target)}


def _in_groups(contraction: Contraction, tile: Tile, target: Target) -> Expr:
    """The sum, with its innermost index split into the groups of a dot product. Zero weights fill the last group."""
    left, (right,) = structure.as_operand(contraction.left), contraction.right.args
    assert left is not None
    *taps, inner = contraction.reduction.indices
    dot = DOT_PRODUCTS[tile.dot_product]
    size = dot.group
    longer = symbolic.fresh_index(symbolic.ceildiv(inner.extent, size) * size)
    load = scalar.substitute(left.load, {inner: longer})
    guards = [scalar.substitute(guard, {inner: longer}) for guard in left.guards]
    guards += [
        scalar.within(*each)
        for each in zip(load.dims, load.detail.shape, strict=True)
        if longer in symbolic.free(each[0])
    ]
    padded = scalar.branch(scalar.conjunction(list(dict.fromkeys(guards))), load, left.fill if left.guards else 0)
    operand, term = Operand(load, padded), padded.cast(contraction.reduction.dtype)
    lengthened = dataclasses.replace(contraction, reduction=scalar.reduce_over("add", (*taps, longer), term), left=term)
    if operand.stride(longer) != 1 or (operand.guards and not pads_as_it_reads(lengthened, tile, target)):
        padded = staged(operand, longer)
    weight = scalar.branch(scalar.within(longer, inner.extent), scalar.substitute(right, {inner: longer}), 0)
    step, member = symbolic.fresh_indices((longer.extent // size, size))
    split = scalar.Rewriter({longer: point([step])[0] * size + member})
    packed = _packed(split(weight), contraction, tile.columns, (*taps, step), (member,))
    if tile.dot_product == DOUBLED:
        packed = with_flags(packed, right, len(taps))
    elif dot.splits_groups:
        packed = _with_split_groups(packed, dot.narrowest)
    return scalar.reduce_over("add", (*taps, step, member), split(padded).cast(term.dtype) * packed.cast(term.dtype))


def _with_split_groups(packed: Expr, lanes: int) -> Expr:
    """From `[..., column, member]` to `[..., vector, half, lane, member of the half]`."""
    panels: Tensor = packed.detail
    *position, column, member = packed.dims
    *outer, width, size = panels.shape

    def element(*at: Dim) -> Expr:
        vector, half, lane, rest = at[-4:]
        return panels[*at[:-4], vector * lanes + lane, half * (size // 2) + rest]

    split = graph.marked(graph.compute((*outer, width // lanes, 2, lanes, size // 2), element), "packed")
    return split[*position, column // lanes, member // (size // 2), column % lanes, member % (size // 2)]


def _packed(
    right: Expr, contraction: Contraction, width: int, steps: Sequence[Index] | None = None, group: Sequence[Index] = ()
) -> Expr:
    """The right factor in panels, each of which a tile reads from its start to its end."""
    column, reduced = contraction.column, contraction.reduction.indices if steps is None else steps
    batch = [index for index in contraction.batch if index in right.free]
    panel, lane = symbolic.fresh_indices((symbolic.ceildiv(column.extent, width), width))
    moved = (0 if panel.extent == 1 else panel) * width + lane
    value = scalar.branch(scalar.within(moved, column.extent), scalar.substitute(right, {column: moved}), 0)
    packed = graph.marked(graph.from_body(Body.of_map((*batch, panel, *reduced, lane, *group), value)), "packed")
    return packed[*batch, column // width, *reduced, column % width, *group]


def _along_lanes(body: Body, target: Target, *, is_tiled: bool) -> Replacements:
    """Transposes what would be gathered again and again: constants, the inputs of windows, and sampled images."""
    lane_index, reduction = structure.live_indices(body)[-1], structure.main_reduction(body)
    pair = structure.factors(reduction) if reduction is not None and not is_tiled else None
    operands = [operand for factor in pair or () if (operand := structure.as_operand(factor))]
    is_depthwise = len(operands) == 2 and all(lane_index in each.load.free for each in operands)
    windowed = [each.load for each in operands] if is_depthwise and any(map(_is_constant, operands)) else []
    if not is_tiled and not target.is_bare_metal and structure.sampled_index(body) is lane_index:
        windowed = structure.sampled_loads(body)
    is_across = reduction is not None and not windowed and structure.runs_along_memory(reduction, lane_index)
    replacements = {}
    for load in () if is_across and not is_tiled else rewriting.loads(body):
        operand = Operand(load, load)
        is_one_axis = lane_index in load.dims and sum(lane_index in symbolic.free(dim) for dim in load.dims) == 1
        if is_one_axis and operand.stride(lane_index) != 1 and (_is_constant(operand) or load in windowed):
            replacements[load] = staged(operand, lane_index)
    for operand in operands if is_depthwise and not target.is_bare_metal else ():
        if operand.guards and lane_index in operand.load.dims and _has_long_rows(operand, reduction):
            replacements.pop(operand.load, None)
            replacements[operand.padded] = staged(operand, lane_index)
    return replacements


def _has_long_rows(image: Operand, window: Expr | None) -> bool:
    """Whether a kernel would loop along the window's rows, and test each tap of each window for padding."""
    taps = window.indices[-1:] if window is not None else ()
    return structure.points(taps) > MOST_UNROLLED_TAPS and any(not each.free.isdisjoint(taps) for each in image.guards)
