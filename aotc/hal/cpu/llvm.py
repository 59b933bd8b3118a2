"""From `scf` and `vector` to the text of LLVM IR."""

import numpy as np

from aotc.compiler.kernels.instructions import emit
from aotc.hal.cpu import helium
from aotc.ir.mlir import PassManager, ir, translate_module_to_llvmir
from aotc.targets.target import Target

# `index` stays 64 bits wide, as the vector conversion knows no other width. It only carries offsets into addresses,
# where LLVM narrows it again.
_PIPELINE = """builtin.module(
    convert-scf-to-cf, convert-vector-to-llvm, finalize-memref-to-llvm, convert-math-to-llvm, convert-arith-to-llvm,
    convert-ub-to-llvm, convert-func-to-llvm, convert-cf-to-llvm, reconcile-unrealized-casts)"""

# One image serves every system. Windows may overwrite what lies below the stack pointer, and a frame must touch its
# pages in order, since the stack grows by one guard page at a time.
_ALSO_ON_WINDOWS = ("x86_64", "aarch64")
_WINDOWS_STACK = '["noredzone", ["probe-stack", "inline-asm"]]'


def to_llvm_ir(module: ir.Module, target: Target) -> str:
    if target.architecture in _ALSO_ON_WINDOWS:
        for function in module.body:
            kept = function.attributes["llvm.passthrough"]
            function.attributes["llvm.passthrough"] = ir.ArrayAttr.get([*kept, *ir.Attribute.parse(_WINDOWS_STACK)])
    manager = PassManager.parse(_PIPELINE)
    manager.enable_verifier(False)  # clang verifies what comes of it.
    manager.run(module.operation)
    for function in module.body:
        for block in function.regions[0]:
            for op in list(block):
                if op.name == "llvm.mlir.constant":
                    _hide_float(op)
                elif target.has_helium:
                    helium.avoid_faults(op)
    return str(translate_module_to_llvmir(module.operation))


def _hide_float(constant: ir.OpView) -> None:
    """Write a float constant as its bits, since clang cannot read the float literals that MLIR's newer LLVM prints."""
    kind = constant.result.type
    is_vector = isinstance(kind, ir.VectorType)
    element = kind.element_type if is_vector else kind
    if not isinstance(element, ir.FloatType):
        return
    value, integer = constant.attributes["value"], ir.IntegerType.get_signless(element.width)
    floats = np.broadcast_to(value, kind.shape) if is_vector else value.value
    bits = np.array(floats, f"float{element.width}").view(f"int{element.width}")
    attribute = (
        ir.DenseElementsAttr.get(bits, type=ir.VectorType.get(kind.shape, integer))
        if is_vector
        else ir.IntegerAttr.get(integer, int(bits))
    )
    with ir.InsertionPoint(constant):
        # Without the freeze, the cast would be folded back before it is printed.
        frozen = emit("llvm.freeze", attribute.type, emit("llvm.mlir.constant", attribute.type, value=attribute))
        constant.result.replace_all_uses_with(emit("llvm.bitcast", kind, frozen))
    constant.erase()
