import numpy as np
import pytest

from aotc.compiler.passes.fusion.fuse import fuse
from tests.support.onnx_models import check, normal, parse, run_onnxruntime
from tests.support.passes import around


@pytest.mark.parametrize("shape", ["3,5,300", "3,5,20,15", "n,m,300", "3,n,300", "3,5,n"])
@pytest.mark.parametrize("move", ["Identity", "Transpose"])
def test_the_range_is_found_wherever_its_ends_lie(shape, move):
    model = parse(
        f"g (float[{shape}] x) => (y, scale, zero) {{ t = {move} (x)  y, scale, zero = DynamicQuantizeLinear (t) }}"
    )
    x = normal(3, 5, 20, 15) if shape.endswith("15") else normal(3, 5, 300)
    cornered = x.copy()
    cornered.flat[0], cornered.flat[-1] = 40, -70
    cases = (x, cornered, -cornered, np.abs(x), -np.abs(x), 0 * x)
    check(model, *({"x": each} for each in cases), references=[run_onnxruntime])


def test_a_tensor_of_long_rows_is_read_once_for_both_ends():
    graph = "(float[40,300] x) => (y) { y, scale, zero = DynamicQuantizeLinear (x) }"
    assert around(fuse, graph)[1].shapes.count((40, 2)) == 1
