"""Folds constant scales and shifts, as of a batch norm, into the weights and the bias of the product before them."""

import numpy as np

from aotc import dtypes
from aotc.compiler.graph.matching import either_order, has_one_user
from aotc.compiler.graph.rewriting import before
from aotc.dtypes import Array
from aotc.ir import dialects, graph, operations
from aotc.ir.knowledge import constant_array
from aotc.ir.mlir import ir
from aotc.ir.program import Program
from aotc.ir.tensor import Tensor

_PRODUCTS = (dialects.Conv, dialects.MatMul)


def fold_scales(program: Program) -> None:
    for op in program.walk():
        step = _as_step(op) if isinstance(op, dialects.Binary) else None
        if step is None:
            continue
        function, source, amount = step
        product, bias = _as_biased_product(source)
        if product is None or (bias is None and function == "add"):
            continue
        with before(op, product.producer):
            if function == "add":
                folded = graph.elementwise("add", product, graph.constant(bias + amount))
            else:
                folded = _scaled(product, amount)
                if bias is not None:
                    folded = graph.elementwise("add", folded, graph.constant(bias * amount))
        operations.replace(op, folded)


def _as_step(op: ir.OpView) -> tuple[str, Tensor, Array] | None:
    """`op` as the addition of, or the multiplication by, a finite constant."""
    function, result, pair = operations.attribute(op, "function"), operations.result(op), operations.operands(op)
    if function not in ("add", "sub", "mul", "div") or result.dtype not in (dtypes.F32, dtypes.F64):
        return None
    for source, other in [pair, pair[::-1]] if function in ("add", "mul") else [pair]:
        amount = constant_array(other)
        if amount is not None and source.shape == result.shape and sum(size > 1 for size in amount.shape) <= 1:
            with np.errstate(all="ignore"):
                amount = np.asarray({"sub": np.negative, "div": np.reciprocal}.get(function, np.asarray)(amount))
            if np.isfinite(amount).all():
                return "add" if function in ("add", "sub") else "mul", source, amount
    return None


def _as_biased_product(tensor: Tensor) -> tuple[Tensor | None, Array | None]:
    if not has_one_user(tensor):
        return None, None
    for product, other in either_order(tensor, "add"):
        bias = constant_array(other)
        if bias is not None and isinstance(product.producer, _PRODUCTS) and has_one_user(product):
            return product, bias
    return (tensor if isinstance(tensor.producer, _PRODUCTS) else None), None


def _scaled(product: Tensor, scale: Array) -> Tensor:
    """`product * scale`, with the scale in the weights if they are constant and it varies only by feature."""
    op = product.value.owner
    source, weights = operations.operands(op)
    array, is_conv = constant_array(weights), isinstance(op, dialects.Conv)
    shape = (1,) * (product.rank - scale.ndim) + scale.shape
    if (
        array is None
        or array.dtype != scale.dtype
        or scale.ndim > product.rank
        or shape[1 if is_conv else -1] != scale.size
    ):
        return graph.elementwise("mul", product, graph.constant(scale))
    scaled = graph.constant(array * scale.reshape(-1, *[1] * (array.ndim - 1 if is_conv else 0)))
    settings = {name: op.attributes[name] for name in op.attributes}
    return graph.build(type(op), product.shape, product.dtype, source, scaled, **settings)
