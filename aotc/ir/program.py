"""A program: an MLIR module with its entry function, and the arrays that its constants name."""

from __future__ import annotations

import contextlib
import contextvars
import copy
import gc
import itertools
import os
import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self, cast

from aotc.ir import attributes, dialects, limits, operations, scalar, tensor
from aotc.ir.algebra.parsing import parse_dim
from aotc.ir.algebra.symbolic import MAX_SIZE, Dim, Symbol
from aotc.ir.mlir import KERNEL_DIALECTS, func, ir
from aotc.ir.state import StateArgument
from aotc.ir.tensor import Tensor
from aotc.support.dtypes import Array, DType

_current: contextvars.ContextVar[Program] = contextvars.ContextVar("program")
_SHARED_BYTES = 1024
"""Arrays up to this size are compared by content. Hashing the weights too would cost more than it finds."""
_MOST_EXPRESSIONS = 100_000
"""About 60 MB of cached bodies, which is more than the largest ordinary models need."""
_OBJECTS_BETWEEN_COLLECTIONS = 200_000

_lock = threading.RLock()
"""Threads take turns with programs. MLIR's registry of Python dialects and our interning tables are global."""


def _reset_lock() -> None:
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_lock)  # The thread that held it is not in the child.


@contextlib.contextmanager
def _rare_collections() -> Iterator[None]:
    """Passes make millions of small objects and few cycles, so Python's usual pace wastes a tenth of a compile."""
    usual = gc.get_threshold()
    with contextlib.ExitStack() as exits:
        if 0 < usual[0] < _OBJECTS_BETWEEN_COLLECTIONS:  # Otherwise, whoever changed it will put it back.
            gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
            exits.callback(gc.set_threshold, *usual)
        yield


class Program:
    """A context manager: builders and passes work on the program that was entered last.

    `module` holds `main`, and `device` the functions that it dispatches, once they are outlined.

    The function `main` has the attributes `inputs` and `outputs`, which hold their names, and `symbols`, which holds
    the `[symbol, name, bound]` of each free input dimension.

    Its first arguments are the storages in `state`, and its first results the new values of those that are written.
    Its terminator has the `sizes` of their free axes. `initial_values` has the model's own, for inputs that are state.
    `own_state` names the inputs that the model itself keeps, each with the output that feeds it, if any.
    `notes` are what the front end has to tell the user.
    """

    def __init__(self, text: str | None = None, context: ir.Context | None = None) -> None:
        self.constants: dict[str, Array] = {}
        self.winograd_bytes = 0
        """What transformed filters add to the weights."""
        self.state: Sequence[StateArgument] = ()
        self.initial_values: dict[str, Array] = {}
        self.own_state: dict[str, str | None] = {}
        self.notes: list[str] = []
        self.budget = limits.FoldingBudget()
        self._small_constants: dict[tuple[DType, tuple[int, ...], bytes], str] = {}
        taken = [int(number) for number in re.findall(r"\b[cn](\d+)\b", text or "")]
        self._numbers = itertools.count(max(taken, default=-1) + 1)
        self._exits = contextlib.ExitStack()
        self._tensors: dict[ir.Value, Tensor] = {}
        self._context = context or _new_context()
        with _lock, self._context, ir.Location.unknown():
            self.module = ir.Module.parse(text) if text else ir.Module.create()
            self.device = ir.Module.create()

    def copy(self) -> Program:
        """Before any state or device is laid out. The two share their arrays, which nothing changes."""
        other = Program(context=self._context)
        with other:
            self.main.operation.clone(ir.InsertionPoint(other.module.body))
        other.constants, other.budget = dict(self.constants), copy.copy(self.budget)
        other._small_constants, other._numbers = dict(self._small_constants), itertools.count(next(self._numbers))
        other.initial_values, other.own_state, other.notes = self.initial_values, self.own_state, self.notes
        return other

    @staticmethod
    def current() -> Program:
        return _current.get()

    def __enter__(self) -> Self:
        self._exits.enter_context(_lock)
        self._exits.enter_context(_rare_collections())
        self._exits.enter_context(self._context)
        self._exits.enter_context(ir.Location.unknown())
        if _current.get(None) is None:
            self._exits.callback(self.forget_bodies)
        self._exits.callback(_current.reset, _current.set(self))
        self._exits.callback(setattr, tensor, "interned", tensor.interned)
        self._exits.callback(attributes.forget_types)
        tensor.interned = self._tensors
        attributes.forget_types()
        return self

    def __exit__(self, *_: object) -> None:
        self._exits.close()

    def __str__(self) -> str:
        return str(self.module.operation.get_asm(enable_debug_info=True, assume_verified=True, use_local_scope=True))

    def device_text(self) -> str:
        return str(self.device.operation.get_asm(assume_verified=True, use_local_scope=True))

    @property
    def main(self) -> ir.OpView:
        return self.module.body.operations[0]

    @property
    def block(self) -> ir.Block:
        return self.main.regions[0].blocks[0]

    @property
    def inputs(self) -> dict[str, Tensor]:
        arguments = map(Tensor, list(self.block.arguments)[len(self.state) :])
        return dict(zip(operations.attribute(self.main, "inputs"), arguments, strict=True))

    @property
    def carried(self) -> int:
        """How many of the first arguments of `main` are state that it writes, and returns at the same positions."""
        return sum(each.is_written for each in self.state)

    @property
    def outputs(self) -> dict[str, Tensor]:
        returned = operations.operands(self.block.operations[-1])[self.carried :]
        return dict(zip(operations.attribute(self.main, "outputs"), returned, strict=True))

    @property
    def free_dimensions(self) -> dict[Symbol, tuple[str, int]]:
        """The name and the upper bound of each free input dimension."""
        rows = operations.attribute(self.main, "symbols")
        return {cast(Symbol, parse_dim(symbol)): (name, bound) for symbol, name, bound in rows}

    def walk(self, kind: Any = object) -> Iterator[ir.OpView]:
        """`operations.walk` of `main`, for the operations that are instances of `kind`."""
        return (op for op in operations.walk(self.block) if isinstance(op, kind))

    def forget_bodies(self) -> None:
        """Call this only where no expression is in use."""
        scalar.interned.clear()
        for each in self._tensors.values():
            each.body = each.written = None

    def trim_caches(self) -> None:
        if len(scalar.interned) > _MOST_EXPRESSIONS:
            self.forget_bodies()

    def new_symbol(self, low: int = 0, high: int = MAX_SIZE) -> Symbol:
        return Symbol(f"n{next(self._numbers)}", low, high)

    def array_of(self, constant: Tensor) -> Array | None:
        """The array of a `graph.constant`."""
        op = constant.producer
        return self.constants[operations.attribute(op, "key")] if isinstance(op, dialects.Constant) else None

    def add_constant(self, array: Array) -> str:
        """The key of `array`. Small equal arrays share one, so that their uses can be merged."""
        key = f"c{next(self._numbers)}"
        if array.nbytes <= _SHARED_BYTES:
            key = self._small_constants.setdefault((array.dtype, array.shape, array.tobytes()), key)
        else:
            self.budget.hold(array.nbytes)
        self.constants[key] = array
        return key

    def drop_constant(self, key: str) -> None:
        """Free an array that no operation names any more."""
        nbytes = self.constants.pop(key).nbytes
        if nbytes > _SHARED_BYTES:
            self.budget.hold(-nbytes)

    def replace(self, op: ir.OpView, replacement: Tensor) -> None:
        """`operations.replace`, which also frees at once the large arrays that only `op` needed."""
        for key in operations.replace(op, replacement):
            if self.constants[key].nbytes > _SHARED_BYTES:
                self.drop_constant(key)

    @contextlib.contextmanager
    def define(
        self,
        inputs: Mapping[str, tuple[Sequence[Dim], DType]],
        free_dimensions: Mapping[Symbol, tuple[str, int]] | None = None,
    ) -> Iterator[dict[str, Tensor]]:
        """Build `main`. The caller reads `self.inputs`, and fills the dictionary that it is given with the outputs."""
        types = [attributes.tensor_type(*each) for each in inputs.values()]
        main = func.FuncOp("main", (types, []), ip=ir.InsertionPoint(self.module.body))
        main.attributes["inputs"] = attributes.encode(list(inputs))
        main.attributes["symbols"] = attributes.encode([(key, *rest) for key, rest in (free_dimensions or {}).items()])
        outputs: dict[str, Tensor] = {}
        with ir.InsertionPoint(main.add_entry_block()):
            yield outputs
            func.ReturnOp([each.value for each in outputs.values()])
        main.attributes["outputs"] = attributes.encode(list(outputs))
        signature = ir.FunctionType.get(types, [each.value.type for each in outputs.values()])
        main.attributes["function_type"] = ir.TypeAttr.get(signature)


def _new_context() -> ir.Context:
    context = ir.Context(load_on_create_dialects=["func", "irdl", *KERNEL_DIALECTS])  # All of MLIR's take 30 ms.
    context.enable_multithreading(False)  # Python passes hold the interpreter's lock anyway.
    with _lock, context, ir.Location.unknown():
        dialects.load_dialects()
    return context
