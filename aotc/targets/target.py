"""What the compiler knows of a CPU. A target is data: no generator asks for one by name."""

import dataclasses

from aotc.support.dtypes import F32, F64, DType, is_integer

_KIB = 1024


@dataclasses.dataclass(frozen=True)
class Emulator:
    """A QEMU that has a target's features and no more, so that it catches any instruction beyond them."""

    program: str
    options: tuple[str, ...]
    boot_address: int = 0
    """Where an emulated board has its vector table."""
    ram_address: int = 0
    ram_bytes: int = 0


@dataclasses.dataclass(frozen=True)
class Accelerator:
    """A device beside the CPU."""

    device: str
    """The name of its driver in runtime_c/src/drivers, and of its model in runtime_c/runner."""
    configuration: str


@dataclasses.dataclass(frozen=True)
class Costs:
    """What the cost models know of a core's speed. The defaults were timed on Zen 5."""

    multiplies_a_cycle: float = 2
    """Vectors that it multiplies and adds."""
    loads_a_cycle: float = 2
    l2_bytes_a_cycle: float = 32
    multiply_latency: int = 4
    load_pressure: float = 0.06
    """The cycles that a load costs even when the multipliers are the limit."""
    streaming: float = 12
    """The multiply-adds that take as long as fetching one vector of weights from memory."""
    winograd_transform: float = 7
    """The same for transforming one vector, with its trip through the cache."""
    has_spare_units: bool = False
    """Whether it has vector units beside the multipliers, and registers for an epilogue to use them during a sum."""
    bytes_in_flight: int = 2048
    """What memory delivers to one core while one request is on its way."""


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
    extends: "Target | None" = None
    """The target that it adds instructions to, whose tuning files and variants serve it too."""
    has_fma: bool = True
    has_float64: bool = True
    has_64_bit_lanes: bool = True
    has_nan_minmax: bool = False
    """Whether its minimum and maximum instructions propagate NaN."""
    converts_float16: bool = False
    """Whether it has instructions between float16 and float32."""
    packs_vectors: bool = False
    """Whether it narrows integers by packing two vectors into one."""
    has_saturating_packs: bool = False
    """Whether it has x86's instructions for that, which LLVM does not find for itself."""
    narrowest_masked_load: int = 1
    """In bytes. Kernels test for a full mask before they load narrower elements under one."""
    has_helium: bool = False
    truncates_vectors: bool = True
    """Whether kernels may use its instruction that turns a vector of floats into integers by rounding towards zero."""
    rounded_types: tuple[DType, ...] = (F32, F64)
    """The floats that it has instructions to round to whole numbers."""
    costs: Costs = Costs()
    has_scalar_factors: bool = False
    """Whether a multiplication takes one factor from a scalar register, so that no vector holds it."""
    most_tile_rows: int = 8
    """Each row of a register tile may need a general register for its address."""
    most_unrolled_steps: int = 4
    """A tile's sum of so few steps has no loop."""
    integer_registers: int | None = None
    """The registers that a tile of integers may take, where those are not the vector registers."""
    dot_products: tuple[str, ...] = ()
    """Its instructions for 8-bit products, fastest first: see `aotc.compiler.kernels.dot_products`."""
    reduced_products: tuple[str, ...] = ()
    """The same for 16-bit floats."""
    is_reduced: bool = False
    """Whether kernels may use those: see `at_reduced_precision`."""
    microkernels: tuple[str, ...] = ()
    """Its inner loops for 8-bit contractions, fastest first: see `aotc.compiler.kernels.microkernels`."""
    filter_windows: int = 0
    """The windows in a tile of a depthwise filter of integers, if such filters are worth unrolling whole."""
    has_long_multiply: bool = True
    """Whether it has an instruction for the high half of a product of 32-bit integers."""
    llvm_options: tuple[str, ...] = ()
    linker_flags: tuple[str, ...] = ()
    word_product: str = ""
    """Its instruction for one 8-bit product a lane, if that beats a 32-bit multiplication."""
    index_bits: int = 64
    l1_bytes: int = 32 * _KIB
    l2_bytes: int = 512 * _KIB
    has_fpu: bool = True
    emulator: Emulator | None = None
    accelerator: Accelerator | None = None

    @property
    def is_bare_metal(self) -> bool:
        return "freestanding" in self.triple

    @property
    def prefetch_distance(self) -> int:
        """How many bytes early to fetch data that is read once, in order. Zero where there is no cache to fill."""
        return 0 if self.is_bare_metal else self.costs.bytes_in_flight

    @property
    def is_source(self) -> bool:
        """Whether its kernels are C, which the user's own compiler builds."""
        return self.architecture == "c99"

    @property
    def is_web(self) -> bool:
        """Whether its kernels are WebAssembly, which a JavaScript engine runs."""
        return self.architecture == "wasm32"

    @property
    def lineage(self) -> tuple[str, ...]:
        """Its name, and those of the targets that it extends, best first."""
        return (self.name, *(self.extends.lineage if self.extends else ()))

    def at_reduced_precision(self) -> "Target":
        return dataclasses.replace(self, is_reduced=bool(self.reduced_products))

    def registers(self, dtype: DType) -> int:
        """The registers that a tile of this type may take."""
        return (is_integer(dtype) and self.integer_registers) or self.vector_registers

    def lanes(self, dtype: DType) -> int:
        """The elements in one vector. Narrow types are computed as if they were 32 bits wide."""
        if dtype.itemsize > 4 and not self.has_64_bit_lanes:
            return 1
        return max(1, self.vector_bytes // max(4, dtype.itemsize))
