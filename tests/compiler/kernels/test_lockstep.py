"""Polynomials on the x86 targets with few registers run side by side, and give the same bits as one at a time."""

import itertools
import re

import numpy as np
import pytest

import aotc
from aotc.compiler.kernels import lockstep
from tests.support import loops
from tests.support.emulation import run_on
from tests.support.onnx_models import parse

BODIES = {
    "epilogue": "p = MatMul (x, w)  y = Gelu (p)",
    "gated epilogue": "p = MatMul (x, w)  s = Sigmoid (p)  t = Tanh (p)  y = Mul (s, t)",
    "reduction": "y = Softmax (x)",
    "attention": "t = Transpose (x)  s = MatMul (x, t)  p = Softmax (s)  y = MatMul (p, x)",
}


def model(body, rows, columns):
    weights = {"w": np.random.default_rng(0).standard_normal((columns, columns), np.float32)}
    return parse(f"g (float[{rows},{columns}] x) => (y) {{ {body} }}", weights if "w" in body else {})


@pytest.mark.parametrize("body", BODIES.values(), ids=BODIES)
def test_a_step_of_a_polynomial_seldom_waits_for_the_one_before(body):
    code = loops.instructions(loops.assembly(model(body, 192, 96), "x86_64-v3"))
    results = [re.search(r"(%ymm\d+)\s*(#.*)?$", line)[1] for line in code if re.match(r"vfmadd213ps.*%ymm", line)]
    waits = sum(first == second for first, second in itertools.pairwise(results))
    assert waits < len(results) / 2


@pytest.mark.parametrize(("rows", "columns"), [(67, 75), ("n", 44)])
@pytest.mark.parametrize("body", BODIES.values(), ids=BODIES)
@pytest.mark.parametrize("name", ["x86_64-v2", "x86_64-v3"])
def test_the_order_changes_no_bit(name, body, rows, columns, monkeypatch):
    x = np.random.default_rng(1).standard_normal((67, columns), np.float32)
    together = aotc.compile(model(body, rows, columns), name)
    monkeypatch.setattr(lockstep, "has_few_registers", lambda _: False)
    monkeypatch.setattr("aotc.hal.cpu.backend.available_cpus", lambda: 1)
    apart = aotc.compile(model(body, rows, columns), name)
    np.testing.assert_array_equal(*(run_on(name, each, {"x": x})["y"] for each in (together, apart)))
