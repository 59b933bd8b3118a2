"""Emulators cannot time a CPU, so these tests read the inner loops that are generated for it."""

import re

import pytest

from tests.support import loops

_X86_FMA = r"vfmadd\w+ps"
_RVV = (r"vfmacc\.vf", r"vwmacc\.vx")

# The instructions that multiply floats and 8-bit integers.
MULTIPLIES = {
    "x86_64-v2": (r"mulps", r"pmaddwd"),
    "x86_64-v3": (rf"{_X86_FMA}.*ymm", r"vpmaddwd.*ymm"),
    "x86_64-v4": (rf"{_X86_FMA}.*zmm", r"vpmaddwd.*zmm"),
    "x86_64-v4-vnni": (rf"{_X86_FMA}.*zmm", r"vpdpbusd.*zmm"),
    "aarch64": (r"fmla\s+v\d+\.4s", r"smull\s+v\d+\.8h"),
    "aarch64-dotprod": (r"fmla\s+v\d+\.4s", r"sdot\s+v\d+\.4s.*\.4b\["),
    "armv7": (r"vfma\.f32\s+q", r"vmull\.s8\s+q"),
    "riscv64-v128": _RVV,
    "riscv64-v256": _RVV,
    "riscv64-v512": _RVV,
    "cortex-m4": (r"vfma\.f32\s+s", r"smlad"),
    "cortex-m55": (r"vfma\.f32\s+q", r"vmla(da)?va\.s8"),
}


@pytest.mark.parametrize("layer", loops.LAYERS)
@pytest.mark.parametrize("name", MULTIPLIES)
def test_inner_loops_multiply_vectors_and_keep_their_totals_in_registers(name, layer):
    pattern = MULTIPLIES[name][layer.startswith("int8")]
    found = loops.multiplying_loops(loops.assembly(loops.LAYERS[layer], name), pattern)
    assert found, f"no inner loop has {pattern}"
    assert loops.count(found[0], pattern) >= 4, "the largest tile is too small to hide latency"
    assert not [line for loop in found for line in loop if re.search("Spill|Reload", line)]


@pytest.mark.parametrize("vlen", [128, 256, 512])
def test_rvv_fills_its_registers(vlen):
    text = loops.assembly(loops.LAYERS["float matmul"], f"riscv64-v{vlen}")
    lanes = 2 * vlen // 32
    # A length of 32 or more does not fit in the instruction.
    assert re.search(
        rf"vsetivli\s+zero, {lanes}, e32, m2|li\s+(\w+), {lanes}\n(?s:.*)vsetvli\s+zero, \1, e32, m2", text
    )
