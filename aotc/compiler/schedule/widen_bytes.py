"""Widens a product's left factor once, where its dot product would widen each byte again for every panel and tap.

before:  y[i, j] = sum(k: cast(x[i, k], i32) * cast(w[k, j], i32))
after:   t[i, k] = cast(x[i, k], i16)
         y[i, j] = sum(k: cast(t[i, k], i32) * cast(w[k, j], i32))
"""

from aotc.compiler import structure
from aotc.compiler.kernels.dot_products import DOT_PRODUCTS
from aotc.compiler.passes import rewriting
from aotc.compiler.schedule import schedules
from aotc.compiler.schedule.narrow_products import byte_operand, choose_dot_product
from aotc.ir import graph, operations, scalar
from aotc.ir.body import read_body
from aotc.ir.knowledge import constant_array
from aotc.ir.program import Program
from aotc.support.dtypes import I16, I32
from aotc.targets.target import Target

_FEWEST_USES = 32
"""The products that each byte must be in, to pay for its trip through memory."""
_FEWEST_BYTES = 512
"""Fewer save less than another dispatch costs."""


def widen_bytes(program: Program, target: Target) -> None:
    for op in program.walk(operations.HAS_BODY):
        body = read_body(op)
        product = None if body.state or schedules.of(op) else structure.as_contraction(body)
        left = byte_operand(product.left) if product and product.rows else None
        if not product or not left or not (name := choose_dot_product(product, target)):
            continue
        source, terms = left.load.detail, structure.points((*body.indices, *product.reduction.indices))
        is_reused = terms >= _FEWEST_USES * max(structure.estimate(source.size), _FEWEST_BYTES)
        if is_reused and constant_array(source) is None and I16 in DOT_PRODUCTS[name].left_types:
            with rewriting.before(op):
                words = graph.compute(source.shape, lambda *at, source=source: source[at].cast(I16))[left.load.dims]
                if left.guards:
                    words = scalar.branch(scalar.conjunction(left.guards), words, left.fill.cast(I16))
                widened = body.rewritten(scalar.Rewriter(rule={product.left: words.cast(I32)}.get))
                operations.replace(op, rewriting.like(op, widened))
