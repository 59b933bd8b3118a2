"""Sums that pause, for the last tile's epilogue or to fetch for their own, give what plain ones do."""

import dataclasses

import numpy as np
import pytest

from aotc.compiler.schedule import pauses
from aotc.compiler.schedule.schedules import Tiled
from aotc.support.dtypes import I8, I32, U8
from aotc.targets.catalog import TARGETS
from tests.support import integers, loops
from tests.support.onnx_models import normal, parse
from tests.support.sweeps import Sweep, schedules_used

DEFERRING = [name for name in integers.native_targets() if TARGETS[name].costs.has_spare_units]
# Rows, depth and columns. Some leave rows, steps or lanes over, and the last is shared among threads.
PRODUCTS = [(4, 64, 64), (37, 70, 130), (49, 128, 24), (33, 260, 16), (701, 96, 64)]


def add_products(sweep, is_free):
    for rows, depth, columns in PRODUCTS:
        count = sweep.dim(rows, least=0) if is_free else rows
        x, weights = sweep.input(count, depth, dtype=U8), sweep.values(depth, columns, dtype=I8)
        sums = sweep.add("MatMulInteger", lambda x, weights: x.astype(I32) @ weights.astype(I32), x, weights)
        sums = sweep.add("Add", np.add, sums, sweep.input(count, columns, dtype=I32))
        # The low bits show any wrong sum, and half of these need the clip.
        low_bits = sweep.add("BitwiseAnd", np.bitwise_and, sums, np.int32(511))
        clipped = sweep.add("Clip", np.clip, low_bits, np.int32(1), np.int32(255))
        sweep.add("Cast", lambda x: x.astype(U8), clipped, to=2)


@pytest.mark.parametrize("is_free", [False, True])
@pytest.mark.parametrize("name", ["x86_64-v2", *DEFERRING])
def test_deferred_epilogues(name, is_free, monkeypatch):
    target = TARGETS[name]
    if name not in DEFERRING:  # No emulator has the targets that defer, so one that can run anywhere is made to.
        monkeypatch.setattr(pauses, "_deferred_rows", lambda *_: 1)
    sweep = Sweep(target, 0, is_free=is_free)
    add_products(sweep, is_free)
    with schedules_used() as used:
        sweep.check("contraction")
    assert sum(isinstance(each, Tiled) and each.deferred_rows > 0 for each in used) >= 3


@pytest.mark.parametrize(
    ("target", "depth", "epilogue", "is_deferred"),
    [
        ("x86_64-v4-vnni", 128, "Abs", True),
        ("x86_64-v4-vnni", 128, "Identity", False),
        ("x86_64-v4-vnni", 3, "Abs", False),
        ("x86_64-v4-vnni", 16, "Abs", False),
        ("x86_64-v4-vnni", 4096, "Abs", False),
        ("x86_64-v3-vnni", 128, "Abs", False),
    ],
)
def test_only_an_epilogue_that_can_hide_is_deferred(target, depth, epilogue, is_deferred):
    graph = f"g (uint8[64,{depth}] x) => (y) {{ sums = MatMulInteger (x, w)  y = {epilogue} (sums) }}"
    with schedules_used() as used:
        text = loops.assembly(parse(graph, {"w": integers.extremes(np.random.default_rng(0), I8, depth, 64)}), target)
    assert [each.deferred_rows > 0 for each in used if isinstance(each, Tiled)] == [is_deferred]
    assert not is_deferred or not loops.count(loops.instructions(text), r"v.*Spill")


def test_residuals_are_fetched_during_the_sum(target, monkeypatch):
    monkeypatch.setitem(TARGETS, target.name, dataclasses.replace(target, l2_bytes=1 << 10))
    sweep = Sweep(target, 0, is_free=False)
    rows, depth, columns = 29, 131, 2 * sweep.lanes + 21
    sums = sweep.add("MatMul", np.matmul, sweep.input(rows, depth), sweep.values(depth, columns))
    sweep.add("Add", np.add, sums, sweep.input(rows, columns))
    with schedules_used() as used:
        sweep.check()
    fetches = any(isinstance(each, Tiled) and each.fetches_residuals for each in used)
    assert fetches == (target.prefetch_distance > 0)


@pytest.mark.parametrize(("name", "pattern"), [("x86_64-v3", "vfmadd"), ("x86_64-v4", "vfmadd"), ("aarch64", "fmla")])
def test_fetching_costs_the_sum_no_register(name, pattern):
    graph = "g (float[600,384] x, float[600,384] r) => (y) { sums = MatMul (x, w)  y = Add (sums, r) }"
    with schedules_used() as used:
        text = loops.assembly(parse(graph, {"w": normal(384, 384)}), name)
    assert [each.fetches_residuals for each in used] == [True]
    assert not loops.count(loops.multiplying_loops(text, pattern)[0], ".*(Spill|Reload)")
