"""The CPUs that aotc compiles for. A target is data: no generator asks for one by name."""

import dataclasses
import difflib
from collections.abc import Callable

from aotc.dtypes import DType
from aotc.errors import Error

_KIB = 1024


@dataclasses.dataclass(frozen=True)
class Target:
    name: str
    description: str
    architecture: str
    triple: str
    cpu: str
    """zig's name for the CPU and its extensions."""
    features: tuple[str, ...]
    """What the runtime must find before it runs this code, by LLVM's names."""
    vector_bytes: int
    vector_registers: int
    has_fma: bool = True
    has_nan_minmax: bool = False
    """Whether its minimum and maximum instructions propagate NaN."""
    index_bits: int = 64
    l1_bytes: int = 32 * _KIB
    l2_bytes: int = 512 * _KIB

    def lanes(self, dtype: DType) -> int:
        """The elements in one vector. Narrow types are computed as if they were 32 bits wide."""
        return max(1, self.vector_bytes // max(4, dtype.itemsize))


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
    l2_bytes=256 * _KIB,
)
_X86_V3 = dataclasses.replace(
    _X86_V2,
    name="x86_64-v3",
    description="x86-64 with AVX2 and FMA",
    cpu="x86_64_v3",
    features=(*_X86_V2.features, "avx", "avx2", "fma", "f16c", "bmi", "bmi2", "lzcnt", "movbe"),
    vector_bytes=32,
    has_fma=True,
    l2_bytes=512 * _KIB,
)
_X86_V4 = dataclasses.replace(
    _X86_V3,
    name="x86_64-v4",
    description="x86-64 with AVX-512",
    cpu="x86_64_v4",
    features=(*_X86_V3.features, "avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"),
    vector_bytes=64,
    vector_registers=32,
    l2_bytes=1024 * _KIB,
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
)

TARGETS = {target.name: target for target in (_X86_V2, _X86_V3, _X86_V4, _AARCH64)}
"""Within an architecture, each is faster than the one before."""


def find_target(name: str, architecture: str, cpu_has: Callable[[str], bool]) -> Target:
    """The target with this name. `host` is the best one for the CPU that the other arguments describe."""
    key = name.strip().lower()
    if key in TARGETS:
        return TARGETS[key]
    if key != "host":
        close = difflib.get_close_matches(key, ["host", *TARGETS], n=1)
        hint = f"did you mean '{close[0]}'?" if close else f"the targets are host, {', '.join(TARGETS)}"
        raise Error(f"there is no target '{name}'; {hint}")
    for target in reversed(TARGETS.values()):
        if target.architecture == architecture and all(map(cpu_has, target.features)):
            return target
    raise Error(f"no target runs on this {architecture} CPU; name one of {', '.join(TARGETS)} to cross-compile")
