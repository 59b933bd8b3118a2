import pytest

from tests.support.npu import require_vela


@pytest.fixture(autouse=True, scope="module")
def vela():
    require_vela()
