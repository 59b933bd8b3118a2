"""Each kernel has one schedule, which its generator obeys or refuses."""

import dataclasses

import numpy as np
import pytest

import aotc
from aotc.compiler import structure
from aotc.compiler.schedule import loops, schedules
from aotc.compiler.schedule.pack_operands import pack_operands
from aotc.importer.onnx.model import import_onnx
from aotc.ir.algebra.symbolic import Symbol
from aotc.support.errors import InternalError
from aotc.targets.catalog import TARGETS
from aotc.targets.target import Costs
from tests.support.passes import around, device_phases, model, run_passes

TILED = schedules.Tiled(schedules.Tile(2, 8), 4, prefetch=False)


@pytest.mark.parametrize(
    ("graph", "expected"),
    [
        ("(float[64,64] x) => (y) { y = Neg (x) }", schedules.General()),
        ("(float[64,64] x) => (y) { y = ReduceL1 (x, one) }", schedules.General(across=True)),
        ("(float[64,64] x) => (y) { y = Transpose (x) }", schedules.Transposing(0)),
        ("(float[3,64] x) => (y) { y = Transpose (x) }", schedules.Interleaving()),
        ("(float[64,64] x) => (y) { y = Softmax (x) }", schedules.Rowwise()),
        ("(float[1,1,9,64] x) => (y) { y = MaxPool <kernel_shape=[3,1]> (x) }", schedules.Windowed(8)),
        ("(float[1,64,512] x) => (y) { y = ReduceSum (x, one) }", loops.COLUMNWISE),
        ("(float[64,3] x) => (y) { y = Softmax (x) }", schedules.Interleaving()),
        ("(float[9,512] x, int64[200] i) => (y) { y = Gather <axis=1> (x, i) }", schedules.General(prefetch=True)),
        ("(float[n,m] x) => (y) { y = Tile (x, two) }", schedules.General(splits=True)),
        ('(float[n] x) => (y) { y = Pad <mode="reflect"> (x, two) }', schedules.General(peels=True)),
    ],
)
def test_loops_are_scheduled_by_their_way_through_memory(graph, expected):
    assert around(loops.schedule_loops, graph, one=np.array([1]), two=np.array([2, 2]))[1].schedules[-1] == expected


@pytest.mark.parametrize(
    "wrong",
    [
        TILED,
        schedules.OnlineSoftmax(64, 120, (TILED, TILED), (TILED, TILED)),
        schedules.Rowwise(),
        schedules.Windowed(4),
        schedules.Stencil((2,)),
        schedules.Transposing(0),
        schedules.Interleaving(),
        schedules.General(peels=True),
        loops.COLUMNWISE,
    ],
    ids=lambda each: each.kind,
)
def test_a_schedule_that_does_not_suit_its_body_is_an_internal_error(monkeypatch, wrong):
    monkeypatch.setattr(loops, "choose_loops", lambda *_: wrong)
    with pytest.raises(InternalError, match="does not suit its schedule"):
        aotc.compile(model("(float[64,64] x, float[64] b) => (y) { y = Add (x, b) }"))


def test_a_free_size_costs_its_bound():
    assert [structure.estimate(2 * Symbol("n0", 0, bound)) for bound in (3, 2000)] == [6, 4000]
    assert structure.estimate(Symbol("n0")) == 128


def tile_rows(target, **bounds):
    with import_onnx(model("(float[n,64] x) => (y) { y = MatMul (x, w) }", w=(64, 64)), bounds=bounds) as program:
        passes = [each for phase in device_phases(target).values() for each in phase]
        run_passes(program, passes[: [getattr(each, "func", each) for each in passes].index(pack_operands) + 1])
        return schedules.of(program.outputs["y"].producer).tile.rows


def test_the_tile_follows_the_bound_and_the_targets_record():
    target = TARGETS["x86_64-v3"]
    assert tile_rows(target, n=2) <= 2 < tile_rows(target)
    assert tile_rows(dataclasses.replace(target, costs=Costs(l2_bytes_a_cycle=1))) > tile_rows(target)
