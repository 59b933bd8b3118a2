"""Builds C programs with the system's compiler, since aotc's own has no sanitizers."""

import functools
import shutil
import subprocess
import tempfile
from pathlib import Path

from aotc.runtime.build import source_directory
from tests.support.suite import missing

FLAGS = "-std=c11", "-Wall", "-Wextra", "-Werror", "-I", source_directory() / "include"


@functools.cache
def _compiler(sanitizers):
    entry = "LLVMFuzzerTestOneInput" if "fuzzer" in sanitizers else "main"
    with tempfile.TemporaryDirectory() as work:
        Path(work, "probe.c").write_text(f"int {entry}(void) {{ return 0; }}\n")
        for compiler in filter(shutil.which, ("gcc", "clang")):
            steps = [compiler, f"-fsanitize={sanitizers}", "probe.c", "-o", "probe"], ["./probe", "-runs=0"]
            if all(subprocess.run(step, cwd=work, capture_output=True).returncode == 0 for step in steps):
                return compiler
    missing(f"no system compiler works with -fsanitize={sanitizers}")


def build(program, sanitizers, *arguments):
    """`arguments` are the sources and any further flags."""
    flags = *FLAGS, f"-fsanitize={sanitizers}", "-fno-sanitize-recover=all", "-g", "-pthread"
    subprocess.run([_compiler(sanitizers), *flags, *arguments, "-o", program], check=True)
    return program
