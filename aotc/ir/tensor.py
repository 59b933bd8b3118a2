"""A typed view of an SSA tensor."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from aotc.ir import attributes, scalar
from aotc.ir.algebra import symbolic
from aotc.ir.algebra.symbolic import Dim, Shape
from aotc.ir.mlir import ir
from aotc.ir.scalar import Expr
from aotc.support.dtypes import DType
from aotc.support.errors import InternalError

interned: dict[ir.Value, Tensor] = {}
"""The tensors of the current program. Erasing an operation drops its own, as a new value may take their address."""


class Tensor:
    """A value of tensor type. Indexing it gives the scalar expression that loads an element, unguarded.

    There is one object for each value, so `is` compares them.
    """

    __slots__ = ("body", "dtype", "loaded", "producer", "shape", "value", "written")
    __iter__ = None

    value: ir.Value
    shape: Shape
    dtype: DType
    producer: ir.OpView | None
    """The operation that defines it, unless it is a block's argument."""
    body: Any
    loaded: list[Tensor] | None
    written: Any
    """Caches for the producer: of `read_body`, of `operations.loaded`, and of what `write_body` was given.

    Reading a body through MLIR's bindings takes twice as long as building it.
    """

    def __new__(cls, value: ir.Value) -> Tensor:
        tensor = interned.get(value)
        if tensor is None:
            tensor = interned[value] = super().__new__(cls)
            kind, owner = value.type, value.owner
            tensor.value, tensor.producer = value, None if isinstance(owner, ir.Block) else owner
            tensor.shape, tensor.dtype = attributes.shape_of(kind), attributes.dtype_of(kind.element_type)
            tensor.body = tensor.loaded = tensor.written = None
        return tensor

    def __repr__(self) -> str:
        return f"{self.dtype}{list(self.shape)}"

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Dim:
        return symbolic.product(self.shape)

    def __getitem__(self, position: Dim | Expr | Sequence[Dim | Expr]) -> Expr:
        indices = position if isinstance(position, Sequence) else (position,)
        if len(indices) != self.rank:
            raise InternalError(f"{len(indices)} indices into {self}")
        dims = (0 if extent == 1 else scalar.to_dim(each) for each, extent in zip(indices, self.shape, strict=True))
        return Expr("load", self.dtype, (), tuple(dims), self)

    def padded(self, position: Sequence[Dim | Expr], fill: scalar.Operand = 0) -> Expr:
        """The element at `position`, or `fill` outside the tensor."""
        return scalar.branch(scalar.inside(position, self.shape), self[position], fill)

    def checked(self, position: Sequence[Dim | Expr]) -> Expr:
        """The element at a position that comes from data. Outside the tensor, the run fails."""
        return self.padded(position, scalar.fail(scalar.Fault.INDEX_OUT_OF_RANGE, self.dtype))
