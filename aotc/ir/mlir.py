"""The only door to the MLIR bindings, so that their provider can change."""

from torch_mlir import ir
from torch_mlir._mlir_libs._mlir import register_operation
from torch_mlir.dialects import arith, ext, func, llvm, math, memref, scf, vector
from torch_mlir.passmanager import PassManager

__all__ = ["PassManager", "arith", "ext", "func", "ir", "llvm", "math", "memref", "register_operation", "scf", "vector"]
