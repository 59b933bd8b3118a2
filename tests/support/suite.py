"""How much of the suite runs, and what a missing tool means."""

import os
import shutil

import pytest

IS_FULL = os.environ.get("AOTC_FULL_TESTS") == "1"

full_only = pytest.mark.skipif(not IS_FULL, reason="it is slow; set AOTC_FULL_TESTS=1")


def missing(reason):
    """Skips the test, but fails it in CI, where a skip would hide a gap."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def require_programs(*programs):
    if absent := [program for program in programs if not shutil.which(program)]:
        missing(f"this needs {' and '.join(absent)}")
