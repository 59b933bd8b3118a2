"""Creating, inspecting and replacing operations."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from aotc.ir import attributes, dialects, tensor
from aotc.ir.algebra.parsing import parse_dim
from aotc.ir.algebra.symbolic import Dim, Shape
from aotc.ir.mlir import ir
from aotc.ir.tensor import Tensor

HAS_BODY = (dialects.Map, dialects.Update)
CONTROL_FLOW = (dialects.If, dialects.Loop)
_MOST_NAMES = 1024
"""In one location. Without a limit, folding a long chain would take quadratic time."""


def create(
    kind: Any, /, results: Sequence[ir.Type] = (), operands: Sequence[ir.Value] = (), regions: int = 0, **values: Any
) -> ir.OpView:
    """Create an operation, given its class or its name, with attributes from Python values."""
    name = kind if isinstance(kind, str) else kind.OPERATION_NAME
    encoded = {key: attributes.encode(value) for key, value in values.items()} if values else None
    return ir.Operation.create(name, results, operands, encoded, None, regions)


def attribute(op: ir.OpView, name: str) -> Any:
    return attributes.decode(op.attributes[name])


def settings(op: ir.OpView) -> dict[str, Any]:
    """All the attributes, undecoded, to create another operation with."""
    return {name: op.attributes[name] for name in op.attributes}


def dim_attribute(op: ir.OpView, name: str) -> Dim:
    return parse_dim(attribute(op, name))


def dims_attribute(op: ir.OpView, name: str) -> Shape:
    return tuple(map(parse_dim, attribute(op, name)))


def operands(op: ir.OpView) -> list[Tensor]:
    return [Tensor(value) for value in op.operands]


def result(op: ir.OpView) -> Tensor:
    return Tensor(op.results[0])


def inputs(op: ir.OpView) -> list[Tensor]:
    """The distinct tensors that `op` reads, as operands or in its scalar body."""
    return list(dict.fromkeys([*operands(op), *(loaded(op) if isinstance(op, HAS_BODY) else ())]))


def loaded(op: ir.OpView) -> list[Tensor]:
    """The distinct tensors from outside that the scalar body of `op` reads."""
    own = result(op)
    if own.loaded is None:
        block = op.regions[0].blocks[0]
        sources = dict.fromkeys(Tensor(each.operands[0]) for each in block if isinstance(each, dialects.Load))
        own.loaded = [each for each in sources if each.value not in list(block.arguments)]
    return own.loaded


def users(source: Tensor) -> list[ir.OpView]:
    """The distinct operations that read `source`."""
    return list(dict.fromkeys(readers(source)))


def readers(source: Tensor) -> Iterator[ir.OpView]:
    """The operation behind each use of `source`."""
    owners = (use.owner for use in source.value.uses)
    return (op.parent.opview if isinstance(op, dialects.Load) else op for op in owners)


def inner_blocks(op: ir.OpView) -> list[ir.Block]:
    """The arms of a branch or the body of a loop. Any other operation has none."""
    return [region.blocks[0] for region in op.regions] if isinstance(op, CONTROL_FLOW) else []


def walk(block: ir.Block) -> Iterator[ir.OpView]:
    """The tensor-level operations in order, each before those in its regions. The current one may be replaced."""
    for op in list(block):
        yield op
        for inner in inner_blocks(op):
            yield from walk(inner)


def is_pure(op: ir.OpView) -> bool:
    return len(op.results) == 1 and not isinstance(op, CONTROL_FLOW)


def erase(op: ir.OpView) -> None:
    _drop_tensors(op)
    op.erase()


def _drop_tensors(op: ir.OpView) -> None:
    blocks = [block for region in op.regions for block in region.blocks]
    for value in (*op.results, *(argument for block in blocks for argument in block.arguments)):
        tensor.interned.pop(value, None)
    for inner in () if isinstance(op, HAS_BODY) else (each for block in blocks for each in block):
        _drop_tensors(inner)


def replace_uses(old: Tensor, new: Tensor) -> None:
    for own in {result(user) for user in readers(old) if isinstance(user, HAS_BODY)}:
        own.body = own.loaded = None
        if own.written:
            statements, sources = own.written
            own.written = statements, [new if each is old else each for each in sources]
    old.value.replace_all_uses_with(new.value)


def set_operand(op: ir.OpView, place: int, new: Tensor) -> None:
    """`op` may be a load in a body."""
    op.operands[place] = new.value
    if isinstance(op, dialects.Load):
        own = result(op.parent.opview)
        own.body = own.loaded = own.written = None


def replace(op: ir.OpView, replacement: Tensor) -> list[str]:
    """Give the users of `op` another tensor, and erase `op` with whatever only it needed.

    The result is the keys of the constants that were erased.
    """
    replace_uses(result(op), replacement)
    pending, keys = {op: None}, []
    while pending:
        dead, _ = pending.popitem()
        if is_pure(dead) and not any(True for _ in dead.results[0].uses):
            pending.update((each.producer, None) for each in inputs(dead) if each.producer is not None)
            keys += [attribute(dead, "key")] if isinstance(dead, dialects.Constant) else []
            erase(dead)
    return keys


def node_names(op: ir.OpView) -> list[str]:
    """The names of the model's nodes that `op` comes from."""
    return list(dict.fromkeys(_names(op.location)))


def current_node_names() -> list[str]:
    """The names that an operation built now would get."""
    return list(_names(ir.Location.current))


def _names(location: ir.Location) -> Iterator[str]:
    if isinstance(location, ir.NameLoc):
        yield location.name_str
    elif isinstance(location, ir.FusedLoc):
        for each in location.locations:
            yield from _names(each)


def merged_location(ops: Iterable[ir.OpView]) -> ir.Location:
    """The names of all of `ops`. An endless chain that folds into one operation keeps those at its two ends."""
    merged = ir.Location.fused([ir.Location.unknown(), *(op.location for op in ops)])
    names = merged.locations if isinstance(merged, ir.FusedLoc) else ()
    if len(names) > _MOST_NAMES:
        return ir.Location.fused([*names[: _MOST_NAMES // 4], *names[-_MOST_NAMES // 4 :]])
    return merged
