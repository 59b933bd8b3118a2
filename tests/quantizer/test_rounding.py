import numpy as np
import pytest

from aotc.quantizer.rounding import round_to_bytes, round_to_nibbles
from aotc.quantizer.statistics import Moments
from tests.support.onnx_models import normal


@pytest.mark.parametrize("rounding", [round_to_bytes, round_to_nibbles])
@pytest.mark.parametrize("terms", [40, 200])
def test_later_weights_make_up_for_earlier_ones(rounding, terms):
    weights, mixing = normal(2, 24, terms), normal(2, 10, terms)
    seen, unseen = (normal(2, 2000, 10, seed=n) @ mixing + 0.3 * normal(2, 2000, terms, seed=n) for n in range(2))
    moments = Moments(2, terms)
    moments.add(seen)

    def error(rounded, rows):
        return np.square(rows @ (rounded.real() - weights).swapaxes(1, 2)).sum() / rows.shape[1]

    compensated = rounding(weights, moments)
    assert error(compensated, unseen) < 0.4 * error(rounding(weights, None), unseen)
    assert compensated.error == pytest.approx(error(compensated, seen), rel=1e-3)


def test_weights_that_lie_on_a_grid_are_kept():
    weights = np.tile(np.arange(-8, 8, dtype=np.float32), (1, 3, 4)) * np.float32([[0.25], [-3], [0]])
    np.testing.assert_array_equal(round_to_nibbles(weights, None).real(), weights)
