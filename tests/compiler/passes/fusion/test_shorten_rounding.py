"""The shorter roundings equal the definition for every sum, and are taken only within their bounds."""

import numpy as np
import pytest

from aotc.ir import graph, quantization
from aotc.support.dtypes import I8, I32, U8
from tests.support import integers, loops
from tests.support.quantized_models import Model

_WHOLE = 2**23


@pytest.mark.parametrize("name", integers.native_targets())
@pytest.mark.parametrize(
    ("dtype", "zero_point", "clamp"), [(U8, 0, None), (I8, -128, None), (U8, 7, (7, 200)), (U8, 7, None), (I8, 1, None)]
)
def test_results_are_those_of_the_definition(name, dtype, zero_point, clamp):
    rng, columns = np.random.default_rng(0), 88
    x = np.arange(-(2**15), 2**15, 7).astype(np.int16)[:, None]
    # The first keeps every sum just within the float's whole numbers, and the others do not.
    reaches = [_WHOLE - 2**15 - 1, _WHOLE + 2**20, 2**30]
    biases = [rng.integers(-reach, reach, columns, I32) for reach in reaches]
    for bias, reach in zip(biases, reaches, strict=True):
        bias[:8] = reach, -reach, 0, 1, 2, 3, 4, 5
    multipliers = [np.float32(rng.uniform(1, 250, columns) / np.maximum(np.abs(bias), 2**12)) for bias in biases]
    for multiplier in multipliers:
        multiplier[2:6] = 0.5, 2**-7, 0, 1  # Ties, and the ends of the range.
    multipliers[2][0] = 4  # Beyond 32 bits.

    def build(x):
        for bias, multiplier in zip(biases, multipliers, strict=True):
            sums = graph.elementwise("add", graph.cast(x, I32), graph.constant(bias))
            yield quantization.requantize(sums, np.float64(multiplier), zero_point, dtype, rounding="even", clamp=clamp)

    for got, bias, multiplier in zip(integers.run_built(build, [x], name), biases, multipliers, strict=True):
        steps = np.rint((x + bias).astype(np.float32) * multiplier).astype(np.int64)
        np.testing.assert_array_equal(got, integers.saturated(steps + zero_point, dtype, clamp))


@pytest.mark.parametrize(
    ("depth", "zero_point", "scale", "left"),
    [
        (32, 0, 300, set()),
        (32, 9, 300, {"vcvtdq2ps"}),
        (512, 0, 300, {"vcvtdq2ps"}),
        (32, 0, 1e-4, {"vcvtdq2ps", "vminps"}),
    ],
)
def test_what_a_layer_still_spends_on_rounding(depth, zero_point, scale, left):
    rng, model = np.random.default_rng(0), Model()
    x, weights = model.input(integers.extremes(rng, U8, 16, depth)), integers.extremes(rng, I8, depth, 64)
    one = np.float32(1)
    encodings = (one, np.uint8(3)), (one, np.int8(0)), (np.float32(scale), np.uint8(zero_point))
    model.output(model.node("QLinearMatMul", x, *encodings[0], weights, *encodings[1], *encodings[2]))
    used = {line.split()[0] for line in loops.instructions(loops.assembly(model.proto, "x86_64-v4-vnni"))}
    assert "vcvtps2dq" in used and used & {"vcvtdq2ps", "vminps", "vrndscaleps"} == left
