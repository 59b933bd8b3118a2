"""The targets that the generators are tested on, and the shapes that they are given.

AOTC_TEST_TARGETS names other targets, with commas between; QEMU runs them. AOTC_TEST_SEED draws other shapes.
"""

import os

import pytest

from aotc.compiler.targets import TARGETS
from tests.support.sweeps import NATIVE, Sweep

NAMES = os.environ.get("AOTC_TEST_TARGETS", ",".join(NATIVE)).split(",")


@pytest.fixture(params=NAMES)
def target(request):
    return TARGETS[request.param]


@pytest.fixture(params=["fixed", "free"])
def sweep(request, target):
    seed = request.node.name + os.environ.get("AOTC_TEST_SEED", "")
    return Sweep(target, seed, is_free=request.param == "free")
