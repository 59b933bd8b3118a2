"""How much of the suite runs, and what a missing tool means."""

import os
import shutil
from pathlib import Path

import pytest

IS_FULL = os.environ.get("AOTC_FULL_TESTS") == "1"

full_only = pytest.mark.skipif(not IS_FULL, reason="it is slow; set AOTC_FULL_TESTS=1")


def seeds(count, *, full):
    """Those of a random test. AOTC_RANDOM_COUNT and AOTC_RANDOM_FIRST ask for more, or for others."""
    first = int(os.environ.get("AOTC_RANDOM_FIRST", "0"))
    return range(first, first + int(os.environ.get("AOTC_RANDOM_COUNT", full if IS_FULL else count)))


def missing(reason):
    """Skips the test, but fails it in CI, where a skip would hide a gap."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def mlperf_tiny(name):
    folder = os.environ.get("AOTC_MLPERF_TINY") or missing("AOTC_MLPERF_TINY does not name the models' folder")
    return Path(folder, f"{name}.tflite")


def require_programs(*programs):
    if absent := [program for program in programs if not shutil.which(program)]:
        missing(f"this needs {' and '.join(absent)}")
