"""The CPUs that aotc compiles for."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from aotc.support.dtypes import F32
from aotc.targets.target import Accelerator, Costs, Emulator, Target
from aotc.targets.webassembly import WASM32

_KIB = 1024
_MIB = 1024 * _KIB
_SPARE_REGISTERS = ("-pre-RA-sched=list-burr",)
"""For 32-bit Arm, LLVM otherwise starts so many products at once, to hide their latency, that it spills the totals."""


def _extended(base: Target, name: str, description: str, cpu: str, features: Sequence[str], **more: Any) -> Target:
    """`cpu` and `features` are what it adds."""
    added: dict[str, Any] = {"cpu": base.cpu + cpu, "features": (*base.features, *features)}
    return dataclasses.replace(base, name=name, description=description, extends=base, **added, **more)


_X86_V2 = Target(
    name="x86_64-v2",
    description="x86-64 with SSE4.2",
    architecture="x86_64",
    triple="x86_64-linux-none",
    cpu="x86_64_v2",
    features=("sse3", "ssse3", "sse4.1", "sse4.2", "popcnt", "cx16", "sahf"),
    vector_bytes=16,
    vector_registers=16,
    has_fma=False,
    dot_products=("pmaddubsw", "pmaddubsw.reversed", "pmaddwd", "pmaddwd.words"),
    word_product="pmaddwd",
    has_saturating_packs=True,
    narrowest_masked_load=4,
    l2_bytes=256 * _KIB,
    emulator=Emulator("qemu-x86_64", ("-cpu", "Nehalem")),
)
_X86_V3 = dataclasses.replace(
    _X86_V2,
    name="x86_64-v3",
    description="x86-64 with AVX2 and FMA",
    cpu="x86_64_v3",
    features=(*_X86_V2.features, "avx", "avx2", "fma", "f16c", "bmi", "bmi2", "lzcnt", "movbe"),
    vector_bytes=32,
    has_fma=True,
    converts_float16=True,
    l2_bytes=512 * _KIB,
    emulator=Emulator("qemu-x86_64", ("-cpu", "max")),
)
_X86_V4 = dataclasses.replace(
    _X86_V3,
    name="x86_64-v4",
    description="x86-64 with AVX-512",
    cpu="x86_64_v4",
    features=(*_X86_V3.features, "avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"),
    vector_bytes=64,
    narrowest_masked_load=1,
    vector_registers=32,
    l2_bytes=1024 * _KIB,
    emulator=None,  # QEMU has no AVX-512.
)
_X86_V4_VNNI = dataclasses.replace(
    _X86_V4,
    name="x86_64-v4-vnni",
    description="x86-64 with AVX-512 and int8 dot products",
    cpu="x86_64_v4+avx512vnni+fast_dpwssd",  # Or else LLVM splits that instruction in two.
    features=(*_X86_V4.features, "avx512vnni"),
    dot_products=("vpdpbusd", "vpdpbusd.reversed", "pmaddwd", "vpdpwssd"),
    word_product="vpdpwssd",
    costs=Costs(has_spare_units=True),
)
_X86_V3_VNNI = _extended(
    _X86_V3,
    "x86_64-v3-vnni",
    "x86-64 with AVX2 and the int8 dot products of AVX-VNNI",
    "+avxvnni+fast_dpwssd",
    ["avxvnni"],
    dot_products=_X86_V4_VNNI.dot_products,
    word_product="vpdpwssd",
    emulator=None,
)
_X86_V4_BF16 = _extended(
    _X86_V4_VNNI,
    "x86_64-v4-bf16",
    "x86-64 with AVX-512, and int8 and bfloat16 dot products",
    "+avx512bf16",
    ["avx512bf16"],
    reduced_products=("vdpbf16ps",),
)
_AARCH64 = Target(
    name="aarch64",
    description="64-bit Arm with NEON",
    architecture="aarch64",
    triple="aarch64-linux-none",
    cpu="generic+reserve_x18",  # macOS and Android keep x18 for themselves.
    features=("neon",),
    vector_bytes=16,
    vector_registers=32,
    has_nan_minmax=True,
    converts_float16=True,
    packs_vectors=True,
    most_unrolled_steps=1,  # LLVM would load the operands of all steps first, and spill.
    dot_products=("smlal", "smull"),
    # On a Cortex-A53, a load or a store may get a wrong address from an `adrp` in the last two words of a 4 KiB page.
    linker_flags=("--fix-cortex-a53-843419",),
    emulator=Emulator("qemu-aarch64", ("-cpu", "cortex-a53")),
)
_AARCH64_DOTPROD = dataclasses.replace(
    _AARCH64,
    name="aarch64-dotprod",
    description="64-bit Arm with NEON and int8 dot products",
    cpu=f"{_AARCH64.cpu}+dotprod",
    features=(*_AARCH64.features, "dotprod"),
    dot_products=("sdot",),
    l1_bytes=64 * _KIB,
    emulator=Emulator("qemu-aarch64", ("-cpu", "cortex-a76")),
)
_AARCH64_FP16 = _extended(
    _AARCH64_DOTPROD,
    "aarch64-fp16",
    "64-bit Arm with NEON, int8 dot products and float16 arithmetic",
    "+fullfp16",
    ["fullfp16"],
    reduced_products=("fma.f16",),
)
_AARCH64_I8MM = _extended(
    _AARCH64_FP16,
    "aarch64-i8mm",
    "64-bit Arm with NEON, and int8 and bfloat16 matrix products",
    "+i8mm+bf16",
    ["i8mm", "bf16"],
    dot_products=("smmla", "sdot"),
    reduced_products=("bfmmla", "bfdot"),
    emulator=Emulator("qemu-aarch64", ("-cpu", "max,sve=off,sme=off")),
)
_ARMV7 = Target(
    name="armv7",
    description="32-bit Arm Linux with NEON and VFPv4",
    architecture="arm",
    triple="arm-linux-eabihf",
    cpu="cortex_a7",
    features=("neon", "vfp4", "hwdiv-arm"),
    vector_bytes=16,
    vector_registers=15,  # With all 16, LLVM spills the totals of a padded convolution.
    has_64_bit_lanes=False,
    has_nan_minmax=True,
    rounded_types=(),
    most_tile_rows=5,
    dot_products=("vmull",),
    llvm_options=_SPARE_REGISTERS,
    index_bits=32,
    emulator=Emulator("qemu-arm", ("-cpu", "cortex-a7")),
)
_RISCV64 = Target(
    name="riscv64",
    description="64-bit RISC-V (RV64GC)",
    architecture="riscv64",
    triple="riscv64-linux-none",
    cpu="baseline_rv64",
    features=("m", "a", "f", "d", "c"),
    vector_bytes=4,
    vector_registers=32,
    most_tile_rows=4,
    integer_registers=20,
    emulator=Emulator("qemu-riscv64", ("-cpu", "rv64")),
)
_RISCV64_V = [
    dataclasses.replace(
        _RISCV64,
        name=f"riscv64-v{vlen}",
        description=f"64-bit RISC-V with RVV 1.0 vectors of at least {vlen} bits",
        cpu=f"{_RISCV64.cpu}+v+zvl{vlen}b",
        features=(*_RISCV64.features, "v", f"zvl{vlen}b"),
        # Registers are grouped in pairs, so that the 16-bit factors of a widening product fill a whole one.
        vector_bytes=2 * vlen // 8,
        vector_registers=16,
        truncates_vectors=False,  # QEMU 7.2 aborts on vfcvt.rtz and its kin.
        costs=Costs(multiplies_a_cycle=0.5),
        has_scalar_factors=True,
        most_tile_rows=8,
        integer_registers=None,
        emulator=Emulator("qemu-riscv64", ("-cpu", f"rv64,v=true,vlen={vlen},vext_spec=v1.0")),
    )
    for vlen in (128, 256, 512)
]
_RISCV64_V_FP16 = [
    _extended(
        each,
        f"{each.name}-fp16",
        f"{each.name} with float16 vectors (Zvfh)",
        "+zvfh+zfh",
        ["zvfh", "zfh"],
        converts_float16=True,
        reduced_products=("fma.f16",),
        emulator=None,  # QEMU 7.2 runs these instructions, but cannot tell a program so.
    )
    for each in _RISCV64_V
]


def _board(machine: str, *options: str, boot: int = 0, ram: int, ram_bytes: int = 16 * _MIB) -> Emulator:
    return Emulator("qemu-system-arm", ("-M", machine, *options), boot, ram, ram_bytes)


_CORTEX_M0PLUS = Target(
    name="cortex-m0plus",
    description="Cortex-M0+ or M0, bare metal",
    architecture="arm",
    triple="thumb-freestanding-eabi",
    cpu="cortex_m0plus",
    features=("mclass",),
    vector_bytes=4,
    vector_registers=8,
    has_fma=False,
    has_float64=False,
    rounded_types=(),
    most_tile_rows=2,
    microkernels=("thumb patches", "thumb row"),
    filter_windows=3,
    has_long_multiply=False,
    llvm_options=_SPARE_REGISTERS,
    index_bits=32,
    has_fpu=False,
    emulator=_board("microbit", "-global", f"nrf51-soc.sram-size={16 * _MIB}", ram=0x2000_0000),
)
_CORTEX_M3 = dataclasses.replace(
    _CORTEX_M0PLUS,
    name="cortex-m3",
    description="Cortex-M3, or a later core without DSP instructions, bare metal",
    cpu="cortex_m3",
    features=("mclass", "thumb2"),
    vector_registers=9,
    microkernels=("mla patches", "mla row"),
    filter_windows=6,
    has_long_multiply=True,
    emulator=_board("mps2-an385", ram=0x2100_0000),
)
_CORTEX_M4 = Target(
    name="cortex-m4",
    description="Cortex-M4 with DSP instructions and an FPU, bare metal",
    architecture="arm",
    triple="thumb-freestanding-eabihf",
    cpu="cortex_m4+vfp4d16sp",
    features=("mclass", "thumb2", "dsp", "vfp4d16sp"),
    vector_bytes=4,
    vector_registers=32,
    has_float64=False,
    converts_float16=True,
    rounded_types=(),
    most_tile_rows=4,
    costs=Costs(multiplies_a_cycle=0.5),
    integer_registers=9,
    dot_products=("smlad",),
    microkernels=("dsp patches", "dsp row"),
    filter_windows=6,
    llvm_options=_SPARE_REGISTERS,
    index_bits=32,
    emulator=_board("mps2-an386", ram=0x2100_0000),
)
_CORTEX_M7 = dataclasses.replace(
    _CORTEX_M4,
    name="cortex-m7",
    description="Cortex-M7 with DSP instructions and an FPU, bare metal",
    cpu="cortex_m7+fp_armv8d16sp",  # Not every M7 has double precision.
    features=(*_CORTEX_M4.features, "fp-armv8d16sp"),
    rounded_types=(F32,),
    emulator=_board("mps2-an500", ram=0x6000_0000),
)
_CORTEX_M33 = dataclasses.replace(
    _CORTEX_M4,
    name="cortex-m33",
    description="Cortex-M33 with DSP instructions and an FPU, bare metal",
    cpu="cortex_m33+dsp+fp_armv8d16sp",
    features=(*_CORTEX_M7.features, "v8m.main"),
    rounded_types=(F32,),
    emulator=_board("mps2-an505", boot=0x1000_0000, ram=0x8000_0000),
)
_CORTEX_M55 = dataclasses.replace(
    _CORTEX_M4,
    name="cortex-m55",
    description="Cortex-M55 or M85 with Helium for integers and floats, bare metal",
    cpu="cortex_m55+mve_fp",
    features=(*_CORTEX_M33.features, "mve", "mve.fp"),
    vector_bytes=16,
    vector_registers=8,
    has_64_bit_lanes=False,
    rounded_types=(F32,),
    has_helium=True,
    # With Helium's gathers and scatters, some kernels fault or give wrong answers under QEMU.
    llvm_options=(*_SPARE_REGISTERS, "-enable-arm-maskedgatscat=false"),
    has_scalar_factors=True,
    integer_registers=None,
    dot_products=("vmladav.s8", "vmladav.s16"),
    reduced_products=("fma.f16",),
    microkernels=("helium rows",),
    filter_windows=3,
    emulator=_board("mps3-an547", ram=0x6000_0000, ram_bytes=512 * _MIB),
)
_PORTABLE_C = Target(
    name="portable-c",
    description="C99 source, for any other 32- or 64-bit little-endian chip",
    architecture="c99",
    triple="c99-freestanding",
    cpu="",
    features=(),
    vector_bytes=4,
    vector_registers=16,
    has_fma=False,
    rounded_types=(),
    most_tile_rows=4,
    costs=Costs(multiplies_a_cycle=0.5),
    integer_registers=9,
    index_bits=32,
)


def _virt(cpu: str) -> Emulator:
    """The board has only RAM, whose first 4 MiB stand for flash."""
    options = ("-M", "virt", "-bios", "none", "-m", "68M", "-cpu", cpu)
    return Emulator("qemu-system-riscv32", options, 0x8000_0000, 0x8040_0000, 64 * _MIB)


_RISCV32 = Target(
    name="riscv32",
    description="32-bit RISC-V (RV32IMC) with the ilp32 ABI, bare metal",
    architecture="riscv32",
    triple="riscv32-freestanding-eabi",
    cpu="generic_rv32+m+c+zicsr",
    features=("m", "c"),
    vector_bytes=4,
    vector_registers=12,  # Soft float is a call, which keeps only so many.
    has_fma=False,
    has_float64=False,
    rounded_types=(),
    most_tile_rows=4,
    costs=Costs(multiplies_a_cycle=0.5),
    integer_registers=20,
    microkernels=("riscv rows",),
    filter_windows=8,
    index_bits=32,
    has_fpu=False,
    emulator=_virt("lowrisc-ibex"),
)
_RISCV32_F = dataclasses.replace(
    _RISCV32,
    name="riscv32-f",
    description="32-bit RISC-V with an FPU (RV32IMFC) and the ilp32f ABI, bare metal",
    triple="riscv32-freestanding-eabihf",
    cpu=f"{_RISCV32.cpu}+f",
    features=(*_RISCV32.features, "f"),
    vector_registers=32,
    has_fma=True,
    has_fpu=True,
    emulator=_virt("sifive-e34"),
)


def _soft_float(target: Target, cpu: str, *features: str) -> Target:
    """For a chip without the FPU, or firmware built with -mfloat-abi=soft."""
    return dataclasses.replace(
        _CORTEX_M0PLUS,
        name=f"{target.name}-soft",
        description=f"{target.name} with the soft-float ABI: it uses no FPU or vector register",
        cpu=cpu,
        features=("mclass", "thumb2", "dsp", *features),
        vector_registers=9,
        dot_products=_CORTEX_M4.dot_products,
        microkernels=_CORTEX_M4.microkernels,
        filter_windows=_CORTEX_M4.filter_windows,
        has_long_multiply=True,
        emulator=target.emulator,
    )


def _with_ethos_u(model: str, macs: int, cpu: Target = _CORTEX_M55) -> Target:
    npu, core = f"ethos-{model}-{macs}", cpu.name.removeprefix("cortex-")
    name = npu if cpu is _CORTEX_M55 else f"{npu}-{core}"
    description = f"Cortex-{core.upper()} and an Ethos-{model.upper()} NPU of {macs} MACs, bare metal; for int8 models"
    return dataclasses.replace(cpu, name=name, description=description, accelerator=Accelerator("ethos_u", npu))


TARGETS = {
    target.name: target
    for target in (
        _PORTABLE_C,
        *(_X86_V2, _X86_V3, _X86_V3_VNNI, _X86_V4, _X86_V4_VNNI, _X86_V4_BF16),
        *(_AARCH64, _AARCH64_DOTPROD, _AARCH64_FP16, _AARCH64_I8MM, _ARMV7, _RISCV64),
        *(each for pair in zip(_RISCV64_V, _RISCV64_V_FP16, strict=True) for each in pair),
        *(_RISCV32, _RISCV32_F, _CORTEX_M0PLUS, _CORTEX_M3),
        _soft_float(_CORTEX_M4, "cortex_m4"),
        _soft_float(_CORTEX_M7, "cortex_m7"),
        _soft_float(_CORTEX_M33, "cortex_m33+dsp", "v8m.main"),
        _soft_float(_CORTEX_M55, "cortex_m55", "v8m.main", "v8.1m.main"),
        *(_CORTEX_M4, _CORTEX_M7, _CORTEX_M33),
        _with_ethos_u("u65", 256, _CORTEX_M33),
        _CORTEX_M55,
        *(_with_ethos_u("u55", macs) for macs in (32, 64, 128, 256)),
        _with_ethos_u("u65", 256),
        WASM32,
    )
}
"""Of the targets that one CPU can run, each is faster than those before it."""
