"""The choice of register tiles."""

import itertools

import numpy as np
import pytest

import aotc
from aotc.compiler import structure
from aotc.compiler.schedule.tiles import choose_tile
from aotc.ir import graph
from aotc.ir.definitions import definition
from aotc.ir.program import Program
from aotc.support import dtypes
from aotc.targets.catalog import TARGETS
from tests.support.onnx_models import parse
from tests.support.sweeps import schedules_used


def tiles(target, shapes):
    with Program() as program, program.define({}):
        for rows, columns in shapes:
            product = graph.matmul(graph.empty([rows, 64], dtypes.F32), graph.empty([64, columns], dtypes.F32))
            yield choose_tile(structure.as_contraction(definition(product.producer)), target)


@pytest.mark.parametrize("target", TARGETS.values(), ids=TARGETS)
def test_a_tile_fits_the_registers_and_the_product(target):
    shapes = list(itertools.product([1, 5, 49, 1000], [2, 17, 1000]))
    for (rows, columns), tile in zip(shapes, tiles(target, shapes), strict=True):
        assert 1 <= tile.rows <= rows and 1 <= tile.columns <= columns
        assert tile.rows * -(-tile.columns // target.lanes(dtypes.F32)) <= target.vector_registers


@pytest.mark.parametrize("name", ["x86_64-v3", "x86_64-v4", "aarch64"])
def test_a_large_product_fills_most_registers(name):
    (tile,) = tiles(TARGETS[name], [(960, 960)])
    assert tile.rows * tile.columns // TARGETS[name].lanes(dtypes.F32) > TARGETS[name].vector_registers // 2


def test_a_single_row_has_enough_sums_to_hide_their_latency():
    (tile,) = tiles(TARGETS["x86_64-v3"], [(1, 1024)])
    assert tile.columns >= 4 * 8


@pytest.mark.parametrize(("rows", "blocks"), [(196, 2), (49, 1)])
def test_a_single_block_is_cut_where_its_rows_outweigh_the_weights(rows, blocks):
    model = parse(f"g (float[{rows},96] x) => (y) {{ y = MatMul (x, w) }}", {"w": np.ones((96, 576), np.float32)})
    with schedules_used() as used:
        aotc.compile(model, "x86_64-v3")
    (tiled,) = used
    assert -(-rows // (tiled.block * tiled.tile.rows)) == blocks
