"""What a process that runs models looks like from outside. Each test has a fresh one, with no freed memory to reuse."""

import subprocess
import sys

import pytest

import aotc
from tests.support.bundles import counter
from tests.support.onnx_models import parse

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")

GROWTH = """
import contextlib, mmap, pathlib, sys
import aotc, numpy as np

session, inputs = aotc.load(sys.argv[1], threads=1), [{"x": np.zeros(int(n), np.int32)} for n in sys.argv[2:]]

def resident_after(runs):
    for run in range(runs):
        with contextlib.suppress(aotc.Error):
            session.run(inputs[run % len(inputs)])
    return int(pathlib.Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE

session.run(inputs[0])
before = resident_after(1000)
print(resident_after(100_000) - before)
"""
MAPPINGS = """
import sys, aotc
session = aotc.load(sys.argv[1], threads=2)
print(open("/proc/self/maps").read(), end="")
"""


def output_of(script, bundle, work, *arguments):
    bundle.save(work / "model.aotc")
    return subprocess.check_output([sys.executable, "-c", script, work / "model.aotc", *map(str, arguments)], text=True)


@pytest.mark.parametrize("lengths", [[4], range(1, 20)], ids=["fixed", "free and sometimes failing"])
def test_memory_stays_flat_over_100_000_runs(lengths, tmp_path):
    fixed = parse("g (int32[4] x) => (y) { y = Neg (x) }")
    bundle = aotc.compile(fixed) if len(lengths) == 1 else counter(1)
    assert int(output_of(GROWTH, bundle, tmp_path, *lengths)) < 512 << 10  # The smallest leak would take 1.6 MB.


def test_no_page_is_writable_and_executable(tmp_path):
    mappings = [line.split() for line in output_of(MAPPINGS, counter(1), tmp_path).splitlines()]
    assert [each for each in mappings if "wx" in each[1]] == []
    assert any(each[1] == "r-xp" and len(each) == 5 for each in mappings)  # the kernels, which no file backs
