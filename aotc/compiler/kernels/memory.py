"""Buffers, and the loads and stores on them."""

import functools
from dataclasses import dataclass

from aotc.compiler.flat import FlatTensor
from aotc.compiler.kernels import instructions
from aotc.compiler.kernels.instructions import emit, memory_type, number, widened, width_of
from aotc.ir import operations
from aotc.ir.mlir import ir
from aotc.support.dtypes import BOOL, DType

LINE_BYTES = 64
"""Of the cache, on every CPU that we prefetch for."""


@dataclass(frozen=True, eq=False)
class Buffer(FlatTensor):
    """A flat memref."""

    value: ir.Value

    @staticmethod
    def at(pointer: ir.Value, dtype: DType) -> "Buffer":
        layout = ir.Type.parse("!llvm.struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)>")
        descriptor = emit("llvm.mlir.zero", layout)
        for field in (0, 1):
            position = ir.DenseI64ArrayAttr.get([field])
            descriptor = emit("llvm.insertvalue", layout, descriptor, pointer, position=position)
        memref = ir.MemRefType.get([ir.ShapedType.get_dynamic_size()], memory_type(dtype))
        return Buffer(dtype, emit("builtin.unrealized_conversion_cast", memref, descriptor))

    def address(self, word: ir.Type) -> ir.Value:
        start = emit("memref.extract_aligned_pointer_as_index", ir.IndexType.get(), self.value)
        return emit("arith.index_cast", word, start)


@dataclass(frozen=True)
class Access:
    """Where a scalar or the lanes of a vector lie in a buffer. Without `spread`, lanes follow one another."""

    buffer: Buffer
    start: ir.Value
    width: int | None = None
    mask: ir.Value | None = None
    spread: ir.Value | None = None
    """The offset of each lane from `start`."""

    def load(self) -> ir.Value:
        element = memory_type(self.buffer.dtype)
        result = widened(element, self.width)
        if self.width is None:
            value = emit("memref.load", result, *self._place())
        elif self.mask is None and self.spread is None:
            value = emit("vector.load", result, *self._place())
        else:
            name = "vector.maskedload" if self.spread is None else "vector.gather"
            value = emit(name, result, *self._masked_place(), number(0, element, self.width))
        return instructions.compare("ne", value, instructions.like(0, value)) if self.buffer.dtype == BOOL else value

    def load_again(self) -> ir.Value:
        """A whole vector that LLVM must read here, and so cannot keep in a register from an earlier load."""
        element, pointer = memory_type(self.buffer.dtype), ir.Type.parse("!llvm.ptr")
        offset = instructions.binary("muli", self.start, instructions.like(self.buffer.dtype.itemsize, self.start))
        address = emit("llvm.inttoptr", pointer, instructions.binary("addi", self.buffer.address(offset.type), offset))
        alignment = ir.IntegerAttr.get(instructions.integer_type(64), self.buffer.dtype.itemsize)
        return emit(
            "llvm.load", widened(element, self.width), address, volatile_=ir.UnitAttr.get(), alignment=alignment
        )

    def load_strided(self, stride: int, *, in_whole_vectors: bool) -> ir.Value:
        """Lanes that lie a few elements apart, picked out of the run from the first to the last of them."""
        assert self.width is not None
        lowest = min(0, stride * (self.width - 1))
        places = [lane * stride - lowest for lane in range(self.width)]
        length, mask = max(places) + 1, self.mask
        if mask is not None:
            lanes = [places.index(place) if place in places else self.width for place in range(length)]
            mask = instructions.shuffle(mask, instructions.like(0, mask), lanes)
        # The last vector overlaps the one before, where LLVM would put a shorter one together from ever smaller loads.
        size = min(self.width, length) if in_whole_vectors and mask is None else length
        firsts = [min(first, length - size) for first in range(0, length, size)]
        starts = (instructions.binary("addi", self.start, instructions.like(lowest + x, self.start)) for x in firsts)
        run = functools.reduce(instructions.concatenated, [Access(self.buffer, x, size, mask).load() for x in starts])
        return instructions.shuffle(run, run, [at // size * size + at - firsts[at // size] for at in places])

    def store(self, value: ir.Value) -> None:
        if self.buffer.dtype == BOOL:
            value = instructions.resize(value, 8, signed=False)
        if width_of(value) is None:
            operations.create("memref.store", operands=[value, *self._place()])
        elif self.mask is None and self.spread is None:
            operations.create("vector.store", operands=[value, *self._place()])
        else:
            name = "vector.maskedstore" if self.spread is None else "vector.scatter"
            operations.create(name, operands=[*self._masked_place(), value])

    def prefetch(self) -> None:
        """Bring the line into the second-level cache. Any address is harmless."""
        hints = {"isWrite": ir.BoolAttr.get(False), "isDataCache": ir.BoolAttr.get(True)}
        locality = ir.IntegerAttr.get(instructions.integer_type(32), 2)
        operations.create("memref.prefetch", operands=self._place(), localityHint=locality, **hints)

    def _place(self) -> list[ir.Value]:
        return [self.buffer.value, emit("arith.index_cast", ir.IndexType.get(), self.start)]

    def _masked_place(self) -> list[ir.Value]:
        mask = number(1, instructions.integer_type(1), self.width) if self.mask is None else self.mask
        return [*self._place(), mask] if self.spread is None else [*self._place(), self.spread, mask]
