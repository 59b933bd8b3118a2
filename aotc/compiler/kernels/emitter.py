"""The vectoriser: emits any scalar expression, as a vector if it depends on a lane and as a scalar if not."""

import dataclasses
import math
from collections.abc import Callable, Sequence

import numpy as np

from aotc.compiler.kernels import instructions
from aotc.compiler.kernels.dot_products import WORD_PRODUCTS, reduced_type
from aotc.compiler.kernels.instructions import binary, compare, emit, number, register_type, splat, widened, width_of
from aotc.compiler.kernels.integers import Integers, Lane, lane_count, lane_of, new_lane
from aotc.compiler.kernels.lockstep import gains_by_lockstep, in_lockstep
from aotc.compiler.kernels.long_sums import reduction_loops
from aotc.compiler.kernels.memory import LINE_BYTES, Access, Buffer
from aotc.compiler.kernels.scopes import Arm, Scopes, Values
from aotc.compiler.numerics.expansion import expand
from aotc.compiler.numerics.rounding import ROUNDINGS
from aotc.ir import functions, scalar
from aotc.ir.algebra import indexing, symbolic
from aotc.ir.algebra.symbolic import Dim, Index, Symbol, Var
from aotc.ir.mlir import ir
from aotc.ir.scalar import Expr
from aotc.support import dtypes
from aotc.support.dtypes import DType
from aotc.targets.target import Target

_ACCUMULATORS = 4
"""Independent sums in a reduction across lanes, to hide the latency of an addition."""
_SHORTEST_ACROSS = 4
_MOST_UNROLLED, _MOST_UNROLLED_COST = 16, 16
"""The terms of a window, and the instructions of each, for which a loop would cost as much as its body."""
_LONGEST_SHUFFLED_STRIDE = 4
_FLOAT_KINDS = {"add": "add", "mul": "mul", "min": "minimumf", "max": "maximumf"}


class Emitter:
    def __init__(self, target: Target, status: Buffer) -> None:
        self.target, self._status = target, status
        self.scopes = Scopes()
        self._sizes: dict[Symbol, Dim] = {}
        self.integers = Integers(self.scopes, target.index_bits, self.value)

    # Control flow

    def bind(self, variable: Var | Expr, value: ir.Value) -> None:
        """From here to the end of the scope, `variable` has this value."""
        self.scopes.known[variable] = value

    def word(self, dim: Dim) -> ir.Value:
        return self.integers.emit(dim, self.target.index_bits)

    def name(self, dim: Dim, extent: Dim) -> Dim:
        """One index that stands for `dim`, which lies in `range(extent)`. It keeps what is built on `dim` simple."""
        if isinstance(dim, int | Index) or extent == 1:
            return 0 if extent == 1 else dim
        return self.as_index(self.word(dim), extent)

    def size(self, dim: Dim) -> Dim:
        """A symbol for a size that varies within the kernel, so that it can be the extent of an index."""
        if not symbolic.varies(dim):
            return dim
        symbol = Symbol(f"n_{len(self._sizes)}")
        self._sizes[symbol] = dim
        self.bind(symbol, self.word(dim))
        return symbol

    def is_at_most(self, dim: Dim, limit: int) -> bool:
        """Whether that is certain, given what the symbols from `size` stand for."""
        return symbolic.proves(symbolic.substitute(dim, self._sizes), limit)

    def stand_in(self, value: ir.Value, dtype: DType, lanes: Dim) -> Expr:
        """An expression for a value that is already computed."""
        expr = Expr("value", dtype, dims=(lanes,), detail=value)
        self.bind(expr, value)
        return expr

    def as_index(self, value: ir.Value | Expr, extent: Dim) -> Index:
        """An index for an integer that is certain to lie in `range(extent)`."""
        index = symbolic.fresh_index(extent)
        self.bind(index, self.value(value) if isinstance(value, Expr) else value)
        return index

    def loop(
        self,
        extent: Dim,
        body: Callable[[Dim, Values], Values | None],
        initial: Values = (),
        span: tuple[Dim, Dim] | None = None,
    ) -> Values:
        """Run `body(index, carried)` over `range(extent)`, or over the `span` of it. It gives what to carry on."""
        start, stop = span or (0, extent)
        if symbolic.proves(stop, start) or extent == 0:
            return initial
        if stop - start == 1:
            return body(start, initial) or ()

        def iteration(counter: ir.Value, carried: Values) -> Values | None:
            return body(0 if extent == 1 else self.as_index(counter, extent), carried)

        return self.scopes.for_loop([self.word(each) for each in (start, stop, 1)], initial, iteration)

    def each(self, extent: Dim, body: Callable[[Dim], None], span: tuple[Dim, Dim] | None = None) -> None:
        self.loop(extent, lambda index, _: body(index), span=span)

    def nest(
        self,
        indices: Sequence[Index],
        body: Callable[[dict[Index, Dim], Values], Values | None],
        initial: Values = (),
        unroll: int = 1,
    ) -> Values:
        """Loops over `indices`. `body` is given what each stands for. Inner loops of `unroll` trips are unrolled."""

        def level(point: dict[Index, Dim], carried: Values) -> Values:
            if len(point) == len(indices):
                return body(point, carried) or ()
            index, trips = indices[len(point)], symbolic.product(each.extent for each in indices[len(point) :])
            if not isinstance(trips, int) or not isinstance(index.extent, int) or trips > unroll:
                return self.loop(index.extent, lambda at, inner: level({**point, index: at}, inner), carried)
            for at in range(index.extent):
                carried = level({**point, index: at}, carried)
            return carried

        return level({}, initial)

    def repeat(self, initial: Values, body: Callable[[Values], tuple[Expr, Values]]) -> None:
        """Run `body` at least once. It gives whether to go on, and what to carry on."""

        def iteration(carried: Values) -> tuple[ir.Value, Values]:
            goes_on, values = body(carried)
            return self.value(goes_on), values

        self.scopes.do_while(initial, iteration)

    def when(self, condition: Expr, body: Arm, otherwise: Values = ()) -> Values:
        """Run `body` if a condition that is the same in all lanes holds. If not, the result is `otherwise`."""
        return self.choose(condition, body, lambda: otherwise, otherwise)

    def choose(self, condition: Expr, then: Arm, otherwise: Arm, like: Values = ()) -> Values:
        """Run one of two bodies, whose results have the types of `like`."""
        if condition.op == "constant":
            return (then if condition.value else otherwise)() or ()
        return self.scopes.if_else(self.value(condition), then, otherwise, [each.type for each in like])

    def lanes(self, width: int, active: Dim) -> Dim:
        """A new lane variable, of which the first `active` lanes count. There must be at least one."""
        if isinstance(active, int):
            return new_lane(min(width, active))
        return self._masked_lane(width, active)

    def _masked_lane(self, width: int, active: Dim) -> Dim:
        lane = new_lane(width)
        if isinstance(lane, Lane) and not symbolic.proves(width, active):
            count = splat(self.integers.emit(symbolic.minimum(active, width), 32), width)
            self.scopes.known["mask", lane] = compare("slt", self.integers.emit(lane, 32), count)
        return lane

    def is_masked(self, dim: Dim) -> bool:
        """Whether only some of its lanes count."""
        return self._mask(lane_of(symbolic.free(dim))) is not None

    def _mask(self, lane: Lane | None) -> ir.Value | None:
        return self.scopes.known.get(("mask", lane))

    def _under_mask(self, lane: Lane, mask: ir.Value, body: Arm, otherwise: Values) -> Values:
        """Run `body` on the lanes of `mask`, and not at all if there are none."""
        with self.scopes.nested():
            is_any = _across_lanes("or", self._narrow_mask(lane, mask))
            return self.scopes.if_else(is_any, body, lambda: otherwise, [each.type for each in otherwise])

    def _narrow_mask(self, lane: Lane, mask: ir.Value) -> ir.Value:
        outer = self._mask(lane)
        self.scopes.known["mask", lane] = mask if outer is None else binary("andi", mask, outer)
        return self.scopes.known["mask", lane]

    # Values

    def value(self, expr: Expr) -> ir.Value:
        known = self.scopes.known.get(expr)
        if known is None:
            expansion = self.expansion(expr)
            known = self._primitive(expr) if expansion is None else self.vector(expansion, lane_count(expr.free))
            self.scopes.known[expr] = known
        return known

    def expansion(self, expr: Expr) -> Expr | None:
        """What it is computed as, unless the target has an instruction for it."""
        return None if self._is_native_cast(expr) else expand(expr)

    def _is_native_cast(self, expr: Expr) -> bool:
        pair = (expr.args[0].dtype, expr.dtype) if expr.op == "cast" else None
        if pair == (dtypes.F32, dtypes.BF16):  # x86 flushes denormals here, which only reduced precision allows.
            return self.target.is_reduced and reduced_type(self.target) == dtypes.BF16
        return pair in ((dtypes.F16, dtypes.F32), (dtypes.F32, dtypes.F16)) and self.target.converts_float16

    def _rounds_as_it_converts(self, whole: Expr) -> bool:
        return whole.op == "round" and whole.dtype == dtypes.F32 and self.target.has_saturating_packs

    def vector(self, expr: Expr, width: int | None) -> ir.Value:
        """The value of `expr`, broadcast if it is a scalar."""
        if expr.op == "constant":
            return _constant(expr, width)
        value = self.value(expr)
        if width_of(value) == width:
            return value
        if (expr, width) not in self.scopes.known:
            self.scopes.known[expr, width] = splat(value, width)
        return self.scopes.known[expr, width]

    def _primitive(self, expr: Expr) -> ir.Value:
        width = lane_count(expr.free)
        match expr.op:
            case "constant":
                return _constant(expr, None)
            case "index":
                return instructions.resize(self.integers.emit(expr.dims[0], self.integers.bits_for(*expr.dims)), 64)
            case "within":
                position, extent = expr.dims
                return compare("ult", *self.integers.pair(position, symbolic.maximum(extent, 0)))
            case "load":
                return self._load(expr)
            case "fail":
                self.store(self._status, 0, scalar.constant(int(expr.detail), dtypes.I32))
                return number(0, register_type(expr.dtype))
            case "branch":
                return self._branch(expr, width)
            case "reduce":
                return self.reduce_across(expr) if width is None else self.reduce_together([expr])[0]
            case "cast" if expr.dtype == dtypes.I32 and self._rounds_as_it_converts(expr.args[0]):
                return instructions.nearest_integer(self.value(expr.args[0].args[0]))
            case "cast":
                return instructions.convert(self.value(expr.args[0]), expr.args[0].dtype, expr.dtype, self.target)
            case "bitcast":
                return instructions.bitcast(self.value(expr.args[0]), expr.args[0].dtype, expr.dtype)
        if expr.op in ROUNDINGS and dtypes.is_float(expr.dtype) and expr.dtype not in self.target.rounded_types:
            return self.vector(ROUNDINGS[expr.op](*expr.args), width)
        if expr.op in ("min", "max") and dtypes.is_float(expr.dtype) and not self.target.has_nan_minmax:
            for value, limit in (expr.args, expr.args[::-1]):
                if limit.op == "constant" and not np.isnan(limit.value):
                    return instructions.bound(expr.op, self.vector(value, width), self.vector(limit, width))
        return instructions.apply(expr.op, expr.args[-1].dtype, [self.vector(a, width) for a in expr.args], self.target)

    def _branch(self, branch: Expr, width: int | None) -> ir.Value:
        condition, chosen, otherwise = branch.args
        lane, flag = lane_of(condition.free), self.value(condition)
        if lane is None:
            types = [widened(register_type(chosen.dtype), width)]
            return self.scopes.if_else(
                flag, lambda: [self.vector(chosen, width)], lambda: [self.vector(otherwise, width)], types
            )[0]

        def masked(arm: Expr, mask: ir.Value) -> ir.Value:
            if not any(node.op in ("load", "fail") and node not in self.scopes.known for node in scalar.walk(arm)):
                return self.vector(arm, width)
            if arm.op == "load" and lane in arm.free and not symbolic.is_opaque(arm.dims[0]):
                with self.scopes.nested():
                    self._narrow_mask(lane, mask)
                    return self.value(arm)
            unused = number(0, register_type(arm.dtype), width)
            return self._under_mask(lane, mask, lambda: [self.vector(arm, width)], [unused])[0]

        return instructions.select(flag, masked(chosen, flag), masked(otherwise, instructions.negate(flag)))

    # Memory

    def access(self, buffer: Buffer, offset: Dim, lane: Lane | None, *, contiguous: bool = False) -> Access:
        if lane is None:
            return Access(buffer, self.word(offset))
        moving = symbolic.from_terms(
            {m: c for m, c in symbolic.terms(offset).items() if any(lane in atom.free for atom in m)}
        )
        spread = None
        if moving != lane and not contiguous:
            spread = splat(self.integers.emit(moving, self.integers.bits_for(moving, lane)), lane.extent)
        return Access(buffer, self.word(offset - moving), lane.extent, self._mask(lane), spread)

    def read(self, buffer: Buffer, offset: Dim) -> Expr:
        """What memory holds now. The value of `buffer[offset]` would be remembered across the stores to it."""
        lane = lane_of(symbolic.free(offset))
        return self.stand_in(self.access(buffer, offset, lane).load(), buffer.dtype, 0 if lane is None else lane)

    def prefetch(self, buffer: Buffer, start: Dim, count: int, ahead: int) -> None:
        """Fetch `count` elements that lie so many bytes `ahead` of `start`, unless that is zero."""
        size = buffer.dtype.itemsize
        for line in range(0, count * size if ahead else 0, LINE_BYTES):
            self.access(buffer, start + (ahead + line) // size, None).prefetch()

    def _load(self, load: Expr) -> ir.Value:
        (offset,), lane = load.dims, lane_of(load.free)
        stride = None if lane is None else indexing.stride_of(offset, lane)
        if lane is not None and isinstance(stride, int) and stride != 1 and abs(stride) <= _LONGEST_SHUFFLED_STRIDE:
            run = self.access(load.detail, offset, lane, contiguous=True)
            is_whole = lane.extent * load.dtype.itemsize == self.target.vector_bytes
            return run.load_strided(stride, in_whole_vectors=is_whole and self.target.architecture == "x86_64")
        if lane is None or stride is None or isinstance(stride, int):
            return self._load_whole_if_possible(self.access(load.detail, offset, lane))
        # A stride that only the run knows usually comes from broadcasting, and is then usually 1.
        return self.scopes.if_else(
            compare("eq", *self.integers.pair(stride, 1)),
            lambda: [self.access(load.detail, offset, lane, contiguous=True).load()],
            lambda: [self.access(load.detail, offset, lane).load()],
            [widened(register_type(load.dtype), lane.extent)],
        )[0]

    def _load_whole_if_possible(self, access: Access) -> ir.Value:
        """A masked load that the target lacks is a branch for each lane, and most masks are full."""
        dtype = access.buffer.dtype
        if access.mask is None or access.spread is not None or dtype.itemsize >= self.target.narrowest_masked_load:
            return access.load()
        whole, types = dataclasses.replace(access, mask=None), [widened(register_type(dtype), access.width)]
        is_full = _across_lanes("and", access.mask)
        return self.scopes.if_else(is_full, lambda: [whole.load()], lambda: [access.load()], types)[0]

    def store(self, buffer: Buffer, offset: Dim, value: Expr, condition: Expr | None = None) -> None:
        variables = symbolic.free(offset) | value.free | (frozenset() if condition is None else condition.free)
        lane = lane_of(variables)

        def write() -> None:
            self.access(buffer, offset, lane).store(self.vector(value, lane_count(variables)))

        if condition is None:
            write()
        elif lane is None or lane not in condition.free:
            self.when(condition, write)
        else:
            self._under_mask(lane, self.value(condition), write, ())

    # Reductions

    def identity(self, reduction: Expr, width: int | None) -> ir.Value:
        return self.vector(
            scalar.constant(functions.identity(reduction.detail, reduction.dtype), reduction.dtype), width
        )

    def accumulate(self, kind: str, total: ir.Value, term: Expr) -> ir.Value:
        width = width_of(total)
        if kind == "add" and term.op == "mul" and term not in self.scopes.known:
            left, right = (self.vector(factor, width) for factor in term.args)
            if self.target.word_product and width and all(map(_is_widened_byte, term.args)):
                if all(factor.args[0].dtype == dtypes.I8 for factor in term.args):
                    right = self.vector(term.args[1] & 0xFFFF, width)
                return WORD_PRODUCTS[self.target.word_product](total, left, right)
            return instructions.apply("muladd", term.dtype, [left, right, total], self.target)
        return instructions.apply(kind, term.dtype, [total, self.vector(term, width)], self.target)

    def reduce_together(self, reductions: Sequence[Expr]) -> Values:
        """Reductions over the same indices, in one nest of loops. Each lane has a total of its own."""

        def step(point: dict[Index, Dim], totals: Values) -> Values:
            at = scalar.Rewriter(point)
            return [
                self.accumulate(r.detail, total, at(r.args[0])) for r, total in zip(reductions, totals, strict=True)
            ]

        initial = [self.identity(r, lane_count(r.free)) for r in reductions]
        is_cheap = scalar.cost(*reductions) <= _MOST_UNROLLED_COST
        unroll = _MOST_UNROLLED if is_cheap and not self.target.is_bare_metal else 1
        return reduction_loops(self, reductions[0], reductions[0].indices, step, initial, unroll=unroll)

    def reduce_across(self, reduction: Expr, visit: Callable[[scalar.Rewriter], None] | None = None) -> ir.Value:
        """One total, with the innermost index along the lanes. `visit` runs for each vector of terms."""
        return self.reduce_rows_across([reduction], visit)[0]

    def reduce_rows_across(
        self, reductions: Sequence[Expr], visit: Callable[[scalar.Rewriter], None] | None = None
    ) -> Values:
        """The same for one reduction at several points, which share the loops and whatever they all load."""
        reduction, rows = reductions[0], len(reductions)
        *outer, inner = reduction.indices
        if isinstance(inner.extent, int) and inner.extent < _SHORTEST_ACROSS and visit is None:
            return self.reduce_together(reductions)
        kind, width = reduction.detail, self.target.lanes(reduction.dtype)
        vectors = inner.extent // width

        def row(point: dict[Index, Dim], totals: Values) -> Values:
            def add(sums: Values, start: Dim, lane: Dim) -> Values:
                at = scalar.Rewriter({**point, inner: start + lane})
                if visit:
                    visit(at)
                return [self.accumulate(kind, x, at(each.args[0])) for x, each in zip(sums, reductions, strict=True)]

            def group(place: Dim, sums: Values) -> Values:
                parts = [sums[start : start + rows] for start in range(0, len(sums), rows)]
                places = [((place * len(parts) + n) * width, new_lane(width)) for n in range(len(parts))]
                if gains_by_lockstep(self, term := reduction.args[0]):
                    in_lockstep(self, [scalar.substitute(term, {**point, inner: at + lane}) for at, lane in places])
                return [x for part, at in zip(parts, places, strict=True) for x in add(part, *at)]

            def tail() -> Values:
                lane = self._masked_lane(width, inner.extent % width)
                pairs = zip(add(first, vectors * width, lane), first, strict=True)
                return [instructions.select(self._mask(lane), *pair) for pair in pairs]  # type: ignore[arg-type]

            groups = vectors // count
            index = symbolic.fresh_index(groups)
            totals = reduction_loops(self, reduction, [index], lambda at, sums: group(at[index], sums), totals)
            first = self.loop(vectors, group, totals[:rows], span=(groups * count, vectors))
            return [*self.when(scalar.within(0, inner.extent % width), tail, first), *totals[rows:]]

        count = 1 if symbolic.proves(vectors, _ACCUMULATORS - 1) else -(-_ACCUMULATORS // rows)
        initial = [self.identity(reduction, width if width > 1 else None)] * (count * rows)
        totals = reduction_loops(self, reduction, outer, row, initial, terms=vectors // count + 1)
        return [self._combined(reduction, totals[place::rows]) for place in range(rows)]

    def _combined(self, reduction: Expr, vectors: Values) -> ir.Value:
        """One total from all the lanes of some partial ones."""
        kind, (total, *others) = reduction.detail, vectors
        for other in others:
            total = instructions.apply(kind, reduction.dtype, [total, other], self.target)
        if dtypes.is_float(reduction.dtype):
            return _across_lanes(_FLOAT_KINDS[kind], total)
        sign = "s" if dtypes.is_signed(reduction.dtype) else "u"
        return _across_lanes(f"{kind}{sign}i" if kind in ("min", "max") else kind, total)


def _constant(constant: Expr, width: int | None) -> ir.Value:
    if constant.dtype in (dtypes.F32, dtypes.F64) and not math.isnan(constant.value):
        return number(float(constant.value), register_type(constant.dtype), width)
    bits = int.from_bytes(constant.detail, "little")
    word = number(bits, instructions.integer_type(8 * len(constant.detail)), width)
    return instructions.bitcast(word, dtypes.U8, constant.dtype)


def _is_widened_byte(factor: Expr) -> bool:
    return factor.op == "cast" and factor.dtype == dtypes.I32 and factor.args[0].dtype in (dtypes.I8, dtypes.U8)


def _across_lanes(kind: str, vector: ir.Value) -> ir.Value:
    if width_of(vector) is None:
        return vector
    flags = {"kind": f"#vector.kind<{kind}>", "fastmath": "#arith.fastmath<reassoc>"}
    return emit(
        "vector.reduction", vector.type.element_type, vector, **{k: ir.Attribute.parse(v) for k, v in flags.items()}
    )
