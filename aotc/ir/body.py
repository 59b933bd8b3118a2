"""The scalar bodies of maps and updates, between their IR and their expressions."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from aotc.ir import attributes, dialects, operations, scalar
from aotc.ir.algebra import symbolic
from aotc.ir.algebra.parsing import parse_dim
from aotc.ir.algebra.symbolic import Dim, Index, Opaque, Shape
from aotc.ir.mlir import ir
from aotc.ir.operations import attribute, create
from aotc.ir.scalar import Expr
from aotc.ir.tensor import Tensor
from aotc.support import dtypes
from aotc.support.dtypes import DType


@dataclasses.dataclass(frozen=True)
class Body:
    """For each point of `indices`: if `condition` holds, store `value` at `position`."""

    indices: tuple[Index, ...]
    value: Expr
    position: Shape
    condition: Expr
    state: Tensor | None = None
    """In an ordered update, the tensor whose loads see the stores before them."""

    @staticmethod
    def of_map(indices: Sequence[Index], value: Expr) -> Body:
        return Body(tuple(indices), value, point(indices), scalar.constant(True, dtypes.BOOL))

    @staticmethod
    def build(shape: Sequence[Dim], element: Callable[..., Expr]) -> Body:
        indices = symbolic.fresh_indices(shape)
        return Body.of_map(indices, element(*point(indices)))

    @property
    def domain(self) -> Shape:
        return tuple(index.extent for index in self.indices)

    @property
    def size(self) -> Dim:
        return symbolic.product(self.domain)

    @property
    def roots(self) -> tuple[Expr, ...]:
        return (self.value, self.condition, *(scalar.index(dim) for dim in self.position if symbolic.is_opaque(dim)))

    def at(self, position: Sequence[Dim]) -> Expr:
        """The value at one point."""
        return scalar.substitute(self.value, dict(zip(self.indices, position, strict=True)))

    def rewritten(self, rewriter: scalar.Rewriter, indices: Sequence[Index] | None = None) -> Body:
        position = tuple(map(rewriter.dim, self.position))
        kept = self.indices if indices is None else tuple(indices)
        return Body(kept, rewriter(self.value), position, rewriter(self.condition), self.state)


def point(indices: Sequence[Index]) -> Shape:
    return tuple(0 if index.extent == 1 else index for index in indices)


class Statement(NamedTuple):
    """One operation of a body. An operand is the place of an earlier statement, or `~n` for the nth source."""

    name: str
    dtype: DType | None
    operands: tuple[int, ...]
    attributes: tuple[tuple[str, Any], ...] = ()


Sources: TypeAlias = list[Tensor | None]
"""The tensors that a body loads. None stands first in an ordered update, for its state."""


def read_body(op: ir.OpView) -> Body:
    """The body of a map or an update, on indices that no other operation has. It is built only once."""
    result = operations.result(op)
    body: Body = result.body or parse_body(op)
    result.body = body
    return body


def parse_body(op: ir.OpView) -> Body:
    """As `read_body`, on fresh indices."""
    return _deserialize(op, *(operations.result(op).written or _parse(op)))


def _parse(op: ir.OpView) -> tuple[list[Statement], Sources]:
    """The inverse of `write_body`."""
    block, statements = op.regions[0].blocks[0], list[Statement]()
    places: dict[ir.Value, int] = dict.fromkeys(block.arguments, ~0)
    sources: Sources = [None] * len(places)
    for each in block:
        if isinstance(each, dialects.Load) and each.operands[0] not in places:
            places[each.operands[0]] = ~len(sources)
            sources.append(Tensor(each.operands[0]))
        operands, dtype = tuple([places[value] for value in each.operands]), None
        for value in each.results:
            places[value], dtype = len(statements), attributes.dtype_of(value.type)
        settings = tuple([(name, attribute(each, name)) for name in each.attributes])
        statements.append(Statement(each.OPERATION_NAME.removeprefix("scalar."), dtype, operands, settings))
    return statements, sources


def _deserialize(op: ir.OpView, statements: Sequence[Statement], sources: Sources) -> Body:
    is_map = isinstance(op, dialects.Map)
    indices = symbolic.fresh_indices(operations.result(op).shape if is_map else operations.dims_attribute(op, "domain"))
    names: dict[str, Dim] = {f"i{axis}": index for axis, index in enumerate(point(indices))}
    for settings in (dict(each.attributes) for each in statements if each.name == "reduce"):
        bound = symbolic.fresh_indices(map(parse_dim, settings["extents"]))
        names.update(zip(settings["indices"], bound, strict=True))
    state = None if is_map else next(map(Tensor, op.regions[0].blocks[0].arguments), None)
    values: list[Expr] = []
    parse = functools.cache(lambda text: parse_dim(text, names))

    def dims(texts: Sequence[int | str], operands: Sequence[int]) -> Shape:
        data = {f"x{n}": scalar.to_dim(values[each]) for n, each in enumerate(operands)}
        return tuple([parse_dim(each, names | data) if data else parse(each) for each in texts])

    def read(name: str, dtype: Any, operands: Sequence[int], settings: Mapping[str, Any]) -> Expr:
        match name:
            case "constant":
                return _parse_number(settings["value"], dtype)
            case "fail":
                return scalar.fail(scalar.Fault[settings["fault"]], dtype)
            case "load":
                return Expr("load", dtype, (), dims(settings["dims"], operands[1:]), sources[~operands[0]] or state)
            case "index" | "within":
                return Expr(name, dtype, (), dims(settings["dims"], operands))
            case "reduce":
                bound = tuple(names[each] for each in settings["indices"])
                return Expr(name, dtype, (values[operands[0]],), bound, settings["reduction"])
        return Expr(name, dtype, tuple([values[each] for each in operands]))

    *computed, last = statements
    for each in computed:
        values.append(read(each.name, each.dtype, each.operands, dict(each.attributes)))
    if is_map:
        return Body.of_map(indices, values[last.operands[0]])
    value, condition, *data = last.operands
    return Body(indices, values[value], dims(dict(last.attributes)["dims"], data), values[condition], state)


def serialize(
    body: Body, *, stores: bool = False, symbols: Mapping[Any, str] | None = None
) -> tuple[tuple[Statement, ...], Sources]:
    """`body` in one canonical form, so that equal bodies have equal statements. `symbols` gives those new names."""
    nodes = {node: place for place, node in enumerate(scalar.walk(*body.roots) if stores else scalar.walk(body.value))}
    reduced = dict.fromkeys(index for node in nodes if node.op == "reduce" for index in node.dims)
    names: dict[Any, str] = {
        **(symbols or {}),
        **{index: f"i{axis}" for axis, index in enumerate(body.indices)},
        **{index: f"k{number}" for number, index in enumerate(reduced)},
    }
    sources: dict[Tensor | None, int] = {None: 0} if body.state else {}

    def with_dims(name: str, dtype: DType | None, operands: Sequence[int], dims: Sequence[Dim]) -> Statement:
        atoms = (atom for dim in dims if symbolic.is_opaque(dim) for atom in symbolic.atoms(dim))
        data = dict.fromkeys(atom for atom in atoms if isinstance(atom, Opaque))
        known = names | {atom: f"x{number}" for number, atom in enumerate(data)} if data else names
        return Statement(name, dtype, (*operands, *(nodes[x.source] for x in data)), (("dims", _texts(dims, known)),))

    def statement(node: Expr) -> Statement:
        args, values = tuple([nodes[arg] for arg in node.args]), dict[str, Any]()
        match node.op:
            case "load":
                source = sources.setdefault(None if node.detail is body.state else node.detail, len(sources))
                return with_dims("load", node.dtype, [~source], node.dims)
            case "index" | "within":
                return with_dims(node.op, node.dtype, (), node.dims)
            case "constant":
                values = {"value": _format_number(node)}
            case "fail":
                values = {"fault": node.detail.name}
            case "reduce":
                extents = _texts([index.extent for index in node.indices], names)
                values = {"reduction": node.detail, "indices": _texts(node.indices, names), "extents": extents}
        return Statement(node.op, node.dtype, args, tuple(values.items()))

    statements = list(map(statement, nodes))
    if stores:
        statements.append(with_dims("store", None, (nodes[body.value], nodes[body.condition]), body.position))
    else:
        statements.append(Statement("yield", None, (nodes[body.value],)))
    return tuple(statements), list(sources)


def write_body(op: ir.OpView, statements: Sequence[Statement], sources: Sources) -> None:
    """Fill the empty region of a map or an update."""
    block = op.regions[0].blocks.append(*(op.result.type for each in sources if each is None))
    outer = [block.arguments[0] if each is None else each.value for each in sources]
    values: list[ir.Value] = []
    with ir.InsertionPoint(block):
        for name, dtype, operands, settings in statements:
            types = () if dtype is None else (attributes.element_type(dtype),)
            arguments = [values[each] if each >= 0 else outer[~each] for each in operands]
            values += create(f"scalar.{name}", types, arguments, **dict(settings)).results
    result = operations.result(op)
    result.written, result.loaded = (statements, sources), [each for each in sources if each is not None]


def _texts(dims: Sequence[Dim], names: Mapping[Any, str]) -> tuple[int | str, ...]:
    return tuple([dim if isinstance(dim, int) else symbolic.to_text(dim, names) for dim in dims])


def _format_number(number: Expr) -> str:
    if not dtypes.is_float(number.dtype):
        return str(int(number.value))
    value = number.value.astype(dtypes.arithmetic_type(number.dtype))[()]
    return hex(int.from_bytes(number.detail, "little")) if np.isnan(value) else str(value)


def _parse_number(text: str, dtype: DType) -> Expr:
    if text.startswith("0x"):
        return Expr("constant", dtype, detail=int(text, 16).to_bytes(dtype.itemsize, "little"))
    if dtypes.is_float(dtype):
        return scalar.constant(dtypes.arithmetic_type(dtype).type(text), dtype)
    return scalar.constant(int(text), dtype)
