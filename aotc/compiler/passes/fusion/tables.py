"""Parts of a body that read only constants along one index, and so can be worked out at compile time."""

from aotc.compiler.passes.quantize.quantized import folded
from aotc.ir import graph, scalar
from aotc.ir.algebra import symbolic
from aotc.ir.body import Body
from aotc.ir.knowledge import constant_array
from aotc.ir.scalar import Expr


def is_table(node: Expr) -> bool:
    if node.op != "load" or constant_array(node.detail) is None or any(map(symbolic.is_opaque, node.dims)):
        return False
    return scalar.inside(node.dims, node.detail.shape).is_constant(True)


def tabulated(value: Expr, body: Body) -> Expr | None:
    """A function of tables as one table, if they share one index of the body. A number stays as it is."""
    if value.op == "constant":
        return value
    indices = [index for index in body.indices if index in value.free]
    if len(value.free) != 1 or not indices:
        return None
    table = folded(graph.from_body(Body.of_map(indices, value)))
    return table[indices if table.rank else ()]
