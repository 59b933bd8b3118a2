import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from aotc import toolchain
from aotc.packaging.generated.schema import ElementType
from aotc.runtime.build import c_sources, core_sources, source_directory
from aotc.runtime.library import runtime
from tests.support.bundles import counter

FLAGS = "-std=c11", "-Wall", "-Wextra", "-Werror", "-I", source_directory() / "include"


def sanitizing_compiler(flag, work):
    (work / "probe.c").write_text("int main(void) { return 0; }\n")
    for compiler in filter(shutil.which, ("gcc", "clang")):
        steps = [compiler, flag, "probe.c", "-o", "probe"], [work / "probe"]
        if all(subprocess.run(step, cwd=work, capture_output=True).returncode == 0 for step in steps):
            return compiler
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"no system compiler works with {flag}")


@pytest.mark.parametrize("sanitizers", ["address,undefined", "thread"])
def test_the_api_under_sanitizers(sanitizers, tmp_path):
    flag = f"-fsanitize={sanitizers}"
    compiler = sanitizing_compiler(flag, tmp_path)
    sources = Path(__file__).with_name("api_test.c"), *c_sources()
    command = compiler, *FLAGS, flag, "-fno-sanitize-recover=all", "-g", "-pthread", *sources, "-o", "test"
    subprocess.run(command, cwd=tmp_path, check=True)
    counter(5).save(tmp_path / "counter.aotc")
    result = subprocess.run([tmp_path / "test", tmp_path / "counter.aotc"], capture_output=True, text=True, timeout=300)
    assert (result.returncode, result.stderr) == (0, "")


def test_random_files_and_allocations_under_sanitizers(tmp_path):
    flag = "-fsanitize=address,undefined"
    sources = Path(__file__).with_name("random_test.c"), source_directory() / "runner/npy.c", *c_sources()
    command = *FLAGS, flag, "-fno-sanitize-recover=all", "-pthread", *sources, "-o", "test"
    subprocess.run([sanitizing_compiler(flag, tmp_path), *command], cwd=tmp_path, check=True)
    subprocess.run([tmp_path / "test"], check=True)


def test_the_core_needs_no_operating_system(tmp_path):
    (tmp_path / "core.c").write_text("".join(f'#include "{path}"\n' for path in core_sources()))
    target = "-target", "thumb-freestanding-eabihf", "-mcpu=cortex_m55+mve_fp"
    toolchain.cc(*FLAGS, *target, "-Os", "-c", "core.c", "-o", "core.o", cwd=tmp_path)
    with pytest.raises(toolchain.ToolchainError) as caught:
        toolchain.ld("--error-limit=0", "core.o", cwd=tmp_path)
    needed = set(re.findall(r"undefined symbol: (?!__aeabi_mem|mem)(\w+)", str(caught.value)))
    assert needed == {"aotc_this_platform", "aotc_cpu_has"}


def test_the_header_and_the_schema_agree_on_types():
    for name in filter(str.isupper, vars(ElementType)):
        assert getattr(runtime().lib, f"AOTC_{name}") == getattr(ElementType, name)
