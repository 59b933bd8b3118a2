"""Moves each computation into a function of the device program, and leaves a dispatch of it in the host program.

A function takes its inputs and then its result. Its symbols are renumbered, so that equal kernels are merged.
"""

from collections.abc import Sequence

from aotc.compiler import structure
from aotc.compiler.graph import rewriting
from aotc.ir import attributes, dialects, graph, indexing, operations, scalar, structured, symbolic
from aotc.ir.body import Body, read_body
from aotc.ir.mlir import func, ir
from aotc.ir.program import Program
from aotc.ir.scalar import Expr
from aotc.ir.symbolic import Symbol
from aotc.ir.tensor import Tensor

_COMPUTATIONS = (dialects.Map, dialects.Update, dialects.Scan, dialects.Sort)


def outline(program: Program) -> None:
    names: dict[str, str] = {}
    for op in program.walk():
        if not isinstance(op, _COMPUTATIONS):
            continue
        result, body = operations.result(op), read_body(op) if isinstance(op, rewriting.HAS_BODY) else None
        loaded = operations.operands(op) if body is None else rewriting.loaded_tensors(body)
        inputs = [tensor for tensor in loaded if body is None or tensor != body.state]
        symbols = _symbols([*inputs, result], body)
        function = _function(op, body, inputs, symbols)
        text = function.operation.get_asm(assume_verified=True, use_local_scope=True)
        if text in names:
            operations.erase(function)
        else:
            names[text] = f"{_kind(op, body)}_{len(names)}"
            function.attributes["sym_name"] = attributes.encode(names[text])
        is_update = isinstance(op, dialects.Update)
        with rewriting.before(op):
            dispatch = graph.build(
                dialects.Dispatch,
                result.shape,
                result.dtype,
                *(operations.operands(op) if is_update else ()),
                *inputs,
                kernel=names[text],
                scalars=symbols,
                items=0,
                in_place=is_update,
                overwritable=_overwritable(read_body(op), inputs, result) if isinstance(op, dialects.Map) else (),
                **_costs(read_body(op) if body else None, [*inputs, result]),
            )
        operations.replace(op, dispatch)


def _symbols(tensors: Sequence[Tensor], body: Body | None) -> list[Symbol]:
    dims = [dim for tensor in tensors for dim in tensor.shape] + ([*body.domain, *body.position] if body else [])
    used = [symbolic.free(dim) for dim in dims] + [root.free for root in (body.roots if body else ())]
    found = (var for variables in used for var in sorted(variables, key=str) if isinstance(var, Symbol))
    return list(dict.fromkeys(found))


def _function(op: ir.OpView, body: Body | None, inputs: Sequence[Tensor], symbols: Sequence[Symbol]) -> ir.OpView:
    renamed = {symbol: Symbol(f"{symbol.text[0]}{number}") for number, symbol in enumerate(symbols)}
    tensors = [*inputs, operations.result(op)]
    types = [
        attributes.tensor_type([symbolic.substitute(dim, renamed) for dim in each.shape], each.dtype)
        for each in tensors
    ]
    function = func.FuncOp("kernel", (types, types[-1:]), ip=ir.InsertionPoint(Program.current().device.body))
    function.attributes["symbols"] = attributes.encode(list(renamed.values()))
    block = function.add_entry_block()
    *arguments, destination = map(Tensor, block.arguments)
    with ir.InsertionPoint(block):
        if body is None:
            settings = {name: op.attributes[name] for name in op.attributes}
            computed = graph.build(type(op), destination.shape, destination.dtype, *arguments, **settings)
        else:
            moved = _moved(body, dict(zip(inputs, arguments, strict=True)), renamed)
            if isinstance(op, dialects.Map):
                computed = operations.result(structured.write_generic(moved, destination))
            else:
                computed = graph.update_from_body(destination, moved)
            if "tile" in op.attributes:
                computed.value.owner.attributes["tile"] = op.attributes["tile"]
        func.ReturnOp([computed.value])
    return function


def _moved(body: Body, tensors: dict[Tensor, Tensor], symbols: dict[Symbol, Symbol]) -> Body:
    """`body` on other tensors and symbols."""
    bound = [index for reduction in scalar.find("reduce", *body.roots) for index in reduction.indices]
    indices = {i: symbolic.fresh_index(symbolic.substitute(i.extent, symbols)) for i in (*body.indices, *bound)}

    def rule(node: Expr) -> Expr | None:
        return tensors[node.detail][node.dims] if node.op == "load" and node.detail in tensors else None

    return body.rewritten(scalar.Rewriter({**symbols, **indices}, rule), [indices[index] for index in body.indices])


def _kind(op: ir.OpView, body: Body | None) -> str:
    if body is None:
        return str(op.operation.name).removeprefix("graph.")
    if "tile" in op.attributes:
        return "contraction"
    if structure.row_reductions(body):
        return "rowwise"
    return "reduction" if scalar.find("reduce", *body.roots) else "update" if isinstance(op, dialects.Update) else "map"


def _overwritable(body: Body, inputs: Sequence[Tensor], result: Tensor) -> list[int]:
    """The inputs of which each point reads only the element that it then overwrites."""
    if structure.row_reductions(body):
        return []
    offset = indexing.linearize(body.position, result.shape)
    reduced = scalar.find("load", *scalar.find("reduce", body.value))
    unsafe = {
        rewriting.unreshaped(load.detail)
        for load in rewriting.loads(body)
        if load in reduced or structure.offset_of(load) != offset
    }
    return [
        place
        for place, tensor in enumerate(inputs)
        if (tensor.size, tensor.dtype.itemsize) == (result.size, result.dtype.itemsize)
        and rewriting.unreshaped(tensor) not in unsafe
    ]


def _costs(body: Body | None, tensors: Sequence[Tensor]) -> dict[str, int]:
    """The multiplications and additions of sums of products, and the bytes of the buffers, where sizes are fixed."""
    reductions = scalar.find("reduce", *body.roots) if body else []
    flops = symbolic.total(
        2 * symbolic.product(index.extent for index in (*each.indices, *each.free) if isinstance(index, symbolic.Index))
        for each in reductions
        if structure.factors(each)
    )
    size = symbolic.total(tensor.size * tensor.dtype.itemsize for tensor in tensors)
    return {name: value for name, value in (("flops", flops), ("bytes", size)) if isinstance(value, int)}
