"""Random graphs against ONNX Runtime: 30 of them, or 300 when AOTC_FULL_TESTS=1."""

import pytest

from tests.support import random_graphs
from tests.support.suite import IS_FULL


@pytest.mark.parametrize("seed", range(300 if IS_FULL else 30))
def test_random_graph(seed):
    random_graphs.check(seed)
