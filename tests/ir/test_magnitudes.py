import math
import random

import numpy as np
import pytest

from aotc.ir import graph, scalar
from aotc.ir.algebra import symbolic
from aotc.ir.body import Body
from aotc.ir.evaluation import evaluate_body
from aotc.ir.magnitudes import magnitude
from aotc.ir.program import Program
from aotc.support.dtypes import F16, F32, I8, I16, I32, U8, U32
from tests.support.integers import extremes


@pytest.fixture
def inputs():
    program = Program()
    with program, program.define({str(each): ((64,), each) for each in (I8, U8, I16, F32)}):
        yield {each.dtype: each for each in program.inputs.values()}


def test_bounds_follow_from_types_and_constants(inputs):
    at, weights = symbolic.fresh_index(64), graph.constant(np.arange(-40, 24, dtype=I8))
    total = scalar.reduce("add", [64], lambda k: inputs[U8][k].cast(I32) * weights[k].cast(I32))
    assert magnitude(total) == 64 * 255 * 40
    assert magnitude(total.cast(F32) * 0.5 - 3) == 32 * 255 * 40 + 3
    assert magnitude(total.cast(F32) / -0.25) == 4 * 64 * 255 * 40
    assert magnitude(total * 10000) == 2**31
    assert magnitude(inputs[I8][at].cast(U32)) == 2**32 - 1


def test_what_may_not_be_finite_has_no_bound(inputs):
    at = symbolic.fresh_index(64)
    unknown, table = inputs[F32][at], graph.constant(np.float32([1, np.nan] * 32))
    overflows = inputs[I16][at].cast(F32) * 1e38
    for value in (unknown, scalar.clamp(unknown, 0, 1), table[at], overflows, inputs[I16][at].cast(F16)):
        assert magnitude(value) == math.inf
    for divisor in (0, 1e-40, np.nan, inputs[I8][at].cast(F32)):
        assert magnitude(inputs[I8][at].cast(F32) * 1e-30 / divisor) == math.inf


@pytest.mark.parametrize("seed", range(4))
def test_no_value_passes_its_bound(inputs, seed):
    choose, at, types = random.Random(seed).choice, symbolic.fresh_index(64), (I8, U8, I16, I32, U32)
    arrays = {inputs[each]: extremes(np.random.default_rng(seed), each, 64) for each in types[:3]}

    def draw(depth, dtype):
        if not depth:
            return choose([*(each[at] for each in arrays), scalar.constant(choose([-3, 2, 100]), I32)]).cast(dtype)
        function, own = choose(["add", "sub", "mul", "min", "max", "muladd", "neg"]), choose(types)
        count = {"muladd": 3, "neg": 1}.get(function, 2)
        return scalar.apply(function, *(draw(depth - 1, own) for _ in range(count))).cast(dtype)

    for _ in range(100):
        value = draw(choose([1, 2, 3]), I32)
        assert np.abs(evaluate_body(Body.of_map([at], value), arrays).astype(np.int64)).max() <= magnitude(value)
