"""Random graphs against ONNX Runtime: 30 of them, or 300 when AOTC_FULL_TESTS=1."""

import os

import pytest

from tests.support import random_graphs


@pytest.mark.parametrize("seed", range(300 if os.environ.get("AOTC_FULL_TESTS") == "1" else 30))
def test_random_graph(seed):
    random_graphs.check(seed)
