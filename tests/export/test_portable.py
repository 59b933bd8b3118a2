"""The folder of C for portable-c, built by GCC for this machine and for a 32-bit chip."""

import itertools
import re
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

import aotc
from tests.export.test_c import NAMES
from tests.export.test_state import user_of
from tests.importer.tflite.test_mlperf_tiny import INT8_MODELS, wave
from tests.support import firmware
from tests.support.onnx_models import from_nodes, parse
from tests.support.portable import PEDANTIC, SANITIZED, gcc
from tests.support.suite import full_only, mlperf_tiny, require_programs
from tests.support.tflite_models import reference

TARGET = "portable-c"
SOURCES = ["out/model.c", "out/model_kernels.c", "out/model_weights.c"]

MAIN = """\
#include "out/model.h"

static unsigned char memory[MODEL_ARENA_BYTES + MODEL_ARENA_ALIGNMENT];
static const {kind} input[] = {{{given}}}, wanted[] = {{{wanted}}};
static {kind} output[sizeof wanted / sizeof *wanted];

int main(void) {{
  if (model_run(memory + -(uintptr_t)memory % MODEL_ARENA_ALIGNMENT, input, output)) return 1;
  for (size_t i = 0; i < sizeof wanted / sizeof *wanted; i++) {{
    if (output[i] != wanted[i]) return 2;
  }}
  return 0;
}}
"""


def write_main(given, wanted):
    texts = [", ".join(map(str, each.ravel().tolist())) for each in (given, wanted)]
    Path("main.c").write_text(MAIN.format(kind=f"{given.dtype}_t", given=texts[0], wanted=texts[1]))


def run_here(*options):
    gcc(*options, "main.c", *SOURCES, "-o", "main")
    subprocess.run("./main", check=True)


def run_on_a_chip():
    """A Cortex-M3 build, with no FPU, DSP instructions or unaligned accesses, stands for a chip that has no target."""
    machine = "-mcpu=cortex-m3 -mno-unaligned-access"
    built = firmware.gcc(f"{machine} -O2", *PEDANTIC, "-c", "main.c", *SOURCES)
    assert built.returncode == 0, built.stderr
    objects = ["main.o", *(Path(each).with_suffix(".o").name for each in SOURCES)]
    assert firmware.run_firmware("cortex-m4", machine, objects).returncode == 0


@pytest.mark.parametrize(
    "name", [each if "ad01" in each else pytest.param(each, marks=full_only) for each in INT8_MODELS]
)
def test_mlperf_tiny(export, name):
    path = mlperf_tiny(name)
    export(aotc.compile(path, TARGET), "c")
    interpreter = reference(path, wave(path))
    write_main(*wave(path).values(), interpreter.get_tensor(interpreter.get_output_details()[0]["index"]))
    run_here("-O2")
    run_on_a_chip()
    assert not re.search(r"\b(sqrt|FLT_|_f32|_f64)", Path("out/model_kernels.c").read_text())


def test_state_and_functions(export):
    (main, *sources), objects = user_of(export, "c", TARGET)
    assert not objects
    assert {each.name for each in Path("out").iterdir()} == {
        *("model.h", "aotc_portable.h"),
        *(Path(each).name for each in SOURCES),
    }
    assert not re.search(r"__(builtin|asm|attribute)", "".join(each.read_text() for each in Path("out").iterdir()))
    gcc("-O1", *SANITIZED, "-c", *sources)
    gcc("-std=c11", *SANITIZED, main, *Path().glob("model*.o"), "-lm", "-o", "main")
    subprocess.run("./main", check=True)
    gcc("-fsyntax-only", *sources, program="clang")
    require_programs("g++")
    subprocess.run(["g++", "-std=c++17", *PEDANTIC[1:], "-fsyntax-only", *sources], check=True)


def test_no_product_is_fused_with_a_sum(export):
    """Outside ISO C, GCC fuses across statements. Kernels round to whole numbers by adding to a product."""
    export(aotc.compile(parse("g (float[4] x) => (y) { s = Mul (x, x)  y = Add (s, x) }"), TARGET), "c")
    for standard in ("-std=c99", "-std=gnu17"):
        assert firmware.gcc(f"{firmware.M4} -O2 {standard}", "-S", "out/model_kernels.c").returncode == 0
        assembly = Path("model_kernels.s").read_text()
        assert re.search(r"vmul|vmla", assembly) and "vfma" not in assembly


@pytest.mark.parametrize(
    ("machine", "message"),
    [
        ("--target=armebv7-none-eabi", "little-endian"),
        ("--target=powerpc64-none-elf", "little-endian"),
        ("--target=msp430", "32-bit int"),
        ("--target=i386-none-elf -mno-sse", "rounded to its own type"),
        ("-ffast-math", "-fno-fast-math"),
    ],
)
def test_a_compiler_that_would_give_wrong_answers_stops(export, machine, message):
    require_programs("clang")
    export(aotc.compile(parse("g (float[4] x) => (y) { y = Neg (x) }"), TARGET), "c")
    command = ["clang", *machine.split(), "-ffreestanding", "-fsyntax-only", "out/model_kernels.c"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode and re.search(f"error: .*{message}", result.stderr)


def test_any_name_stays_text(export):
    names = ["".join(NAMES), *filter(None, NAMES)]
    nodes = [onnx.helper.make_node("CumSum", [a, "axis"], [b], name=b) for a, b in itertools.pairwise(names)]
    model = from_nodes(nodes, {names[0]: np.int32([1, 0])}, {"axis": np.array(0)})
    del model.graph.output[:-1]
    export(aotc.compile(model, TARGET), "c")
    write_main(np.int32([1, 0]), np.int32([1, len(nodes)]))
    run_here()


def test_a_model_with_no_kernel_and_no_weight(export):
    export(aotc.compile(parse("g (int8[2] x) => (y) { y = Identity (x) }"), TARGET), "c")
    write_main(np.int8([3, -4]), np.int8([3, -4]))
    run_here()
