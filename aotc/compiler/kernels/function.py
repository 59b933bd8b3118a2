"""The function around a kernel: its ABI, its work items and its scratch memory."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from aotc.compiler import structure
from aotc.compiler.kernels import instructions
from aotc.compiler.kernels.emitter import Emitter
from aotc.compiler.kernels.instructions import emit, integer_type
from aotc.compiler.kernels.memory import Buffer
from aotc.compiler.schedule.schedules import Schedule, Versioned
from aotc.ir import operations, scalar
from aotc.ir.algebra import indexing, symbolic
from aotc.ir.algebra.symbolic import Dim, Shape, Symbol
from aotc.ir.body import Body
from aotc.ir.mlir import func, ir
from aotc.support import dtypes
from aotc.support.dtypes import DType
from aotc.support.errors import InternalError
from aotc.targets.target import Target

_ITEM_CYCLES = 6000
"""The least work that is worth handing to another thread."""
_SCRATCH_ALIGNMENT = 64


_Match = TypeVar("_Match")

GENERATORS: dict[type[Schedule], Callable[..., None]] = {}
"""By the schedule that each obeys. `aotc.compiler.kernels.generate` lists them."""


def matched(found: _Match | None, schedule: Schedule) -> _Match:
    """What a generator needs to find in its body. Falling back to plain loops would hide a pass's mistake."""
    if found is None or (isinstance(found, Sequence) and not found):
        raise InternalError(f"a kernel's body does not suit its schedule, {schedule}")
    return found


class KernelFunction:
    """`int32 kernel(void **buffers, int64 *scalars, size_t begin, size_t end, void *scratch)`."""

    def __init__(self, arguments: Sequence[ir.Value], symbols: Sequence[Symbol], target: Target) -> None:
        self._buffers, scalars, self._begin, self._end, self._scratch = arguments
        self.target = target
        self.items: Dim = 0
        self.scratch_bytes, self.coarseness = 0, 1
        self._is_within_item = False
        self.status = self.local(dtypes.I32, 1)
        self.emitter = Emitter(target, self.status)
        self.emitter.store(self.status, 0, scalar.constant(0, dtypes.I32))
        values = Buffer.at(scalars, dtypes.I64)
        for place, symbol in enumerate(symbols):
            self.emitter.bind(symbol, self.emitter.value(values[place]))

    def generate(self, body: Body, result: Buffer, schedule: Schedule) -> None:
        """Emit a flat body, by the generator that its schedule names."""
        GENERATORS[type(schedule)](self, body, result, schedule)

    def generate_versions(self, body: Body, result: Buffer, schedule: Versioned) -> None:
        reduction, items = structure.main_reduction(body), []
        sizes = [*body.domain, 1 if reduction is None else symbolic.product(x.extent for x in reduction.indices)]
        extent = symbolic.product(sizes[axis] for axis in schedule.axes)

        def version(code: Body, chosen: Schedule) -> None:
            self.generate(code, result, chosen)
            items.append(self.items)

        short, is_short = body, symbolic.less(extent, schedule.limit)
        if schedule.drops_last:
            # The index goes, and so do the free strides that its extent makes.
            values: dict[Dim, Dim] = {body.indices[-1]: 0, **({extent: 1} if isinstance(extent, Symbol) else {})}
            short, is_short = body.rewritten(scalar.Rewriter(values), body.indices[:-1]), symbolic.equal(extent, 1)
        takes_short = scalar.within(0, is_short)
        self.emitter.choose(takes_short, lambda: version(short, schedule.short), lambda: version(body, schedule.long))
        self.items = symbolic.select(is_short, items[0], items[-1])

    def buffer(self, place: int, dtype: DType) -> Buffer:
        pointer = self._buffers.type
        return Buffer.at(emit("llvm.load", pointer, _advance(self._buffers, place, pointer)), dtype)

    def local(self, dtype: DType, count: int) -> Buffer:
        """Memory on the stack. Take it outside all loops."""
        size = instructions.number(count, integer_type(32))
        element = ir.TypeAttr.get(instructions.memory_type(dtype))
        return Buffer.at(emit("llvm.alloca", self._scratch.type, size, elem_type=element), dtype)

    def scratch(self, dtype: DType, count: int) -> Buffer:
        """Memory of this thread's own, which keeps nothing from one call to the next."""
        start = self.scratch_bytes
        self.scratch_bytes += -(-count * dtype.itemsize // _SCRATCH_ALIGNMENT) * _SCRATCH_ALIGNMENT
        return Buffer.at(_advance(self._scratch, start, integer_type(8)), dtype)

    @contextlib.contextmanager
    def scratch_at(self, pointer: ir.Value) -> Iterator[None]:
        """Within, scratch memory is taken from `pointer` on, and `scratch_bytes` counts from there."""
        outer = self._scratch, self.scratch_bytes
        self._scratch, self.scratch_bytes = pointer, 0
        yield
        self._scratch, self.scratch_bytes = outer

    @contextlib.contextmanager
    def on_one_thread(self) -> Iterator[None]:
        """Lets a generator serve as one step of a work item: what it would share out, it runs whole."""
        self._is_within_item = True
        yield
        self._is_within_item = False

    def share(self, shape: Sequence[Dim], cycles: float, run: Callable[[Shape, tuple[Dim, Dim]], None]) -> None:
        """Deal the points of `shape`, each of about `cycles`, into work items.

        `run` is given a position on the leading axes, and a span of the last axis.
        """
        *leading, last = shape
        if self._is_within_item:
            indices = symbolic.fresh_indices(leading)
            self.emitter.nest(indices, lambda position, _: run(tuple(position.values()), (0, last)))
            return
        length = max(1, int(self.coarseness * _ITEM_CYCLES / max(cycles, 1)))
        if isinstance(last, int):
            length = max(1, -(-last // max(1, last // length)))
        counts = (*leading, symbolic.ceildiv(last, length))
        count = symbolic.product(counts)
        grain = max(1, int(self.coarseness * _ITEM_CYCLES / max(cycles * min(length, structure.estimate(last)), 1)))
        self.items = symbolic.ceildiv(count, grain)

        def piece(number: Dim) -> None:
            places = indexing.delinearize(number, counts)
            *position, part = (self.emitter.name(*each) for each in zip(places, counts, strict=True))
            run(tuple(position), (part * length, symbolic.minimum((part + 1) * length, last)))

        begin, end = symbolic.fresh_indices([self.items + 1] * 2)
        self.emitter.bind(begin, self._begin)
        self.emitter.bind(end, self._end)
        self.emitter.each(count, piece, span=(begin * grain, symbolic.minimum(end * grain, count)))

    def share_points(self, shape: Sequence[Dim], cycles: float, run: Callable[[Shape], None]) -> None:
        """As `share`, with `run` given each point."""
        *leading, last = shape or (1,)

        def span_of(position: Shape, span: tuple[Dim, Dim]) -> None:
            self.emitter.each(last, lambda index: run((*position, index)[: len(shape)]), span)

        self.share((*leading, last), cycles, span_of)


@contextlib.contextmanager
def define_kernel(name: str, symbols: Sequence[Symbol], target: Target) -> Iterator[KernelFunction]:
    pointer, word = ir.Type.parse("!llvm.ptr"), integer_type(target.index_bits)
    function = func.FuncOp(name, ([pointer, pointer, word, word, pointer], [integer_type(32)]))
    # Without "no-builtins", LLVM turns loops into calls of a C library that is not there.
    function.attributes["llvm.passthrough"] = ir.Attribute.parse('["no-builtins", "nounwind"]')
    block = function.add_entry_block()
    with ir.InsertionPoint(block), instructions.constants_in(block):
        kernel = KernelFunction(list(block.arguments), symbols, target)
        yield kernel
        operations.create("func.return", operands=[kernel.emitter.value(kernel.status[0])])


def _advance(pointer: ir.Value, count: int, element: ir.Type) -> ir.Value:
    steps = ir.DenseI32ArrayAttr.get([count])
    return emit(
        "llvm.getelementptr", pointer.type, pointer, rawConstantIndices=steps, elem_type=ir.TypeAttr.get(element)
    )
