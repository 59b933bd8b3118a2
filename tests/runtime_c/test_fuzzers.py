"""A short seeded run of each fuzzer. fuzzing.py runs one for longer."""

import re
import subprocess

import pytest

from tests.runtime_c import fuzzing
from tests.support.suite import IS_FULL

RUNS = 30_000 if IS_FULL else 2_000
DEEPEST = {"bundle": "aotc_vm_run", "bytecode": "aotc_vm_run", "npy": "write_and_read"}


@pytest.mark.parametrize("name", fuzzing.FUZZERS)
def test_the_fuzzer_finds_nothing(name, tmp_path):
    command = *fuzzing.prepare(name, tmp_path), "-seed=1", f"-runs={RUNS}", "-print_coverage=1"
    result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    assert result.returncode == 0, result.stderr[-5000:]
    assert re.search(rf"^COVERED_FUNC: .* {DEEPEST[name]} ", result.stderr, re.MULTILINE)
