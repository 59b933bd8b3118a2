"""Bodies survive being written to the IR, printed, parsed and read back."""

import numpy as np
import pytest

from aotc.ir import graph, operations, scalar
from aotc.ir.algebra.symbolic import Symbol
from aotc.ir.body import read_body
from aotc.ir.program import Program
from aotc.support import dtypes
from aotc.support.dtypes import F32, I64

N = Symbol("n0")
INPUTS = {"x": ((N, 6), F32), "places": ((N,), I64)}

ELEMENTS = {
    "arithmetic": lambda x, _, i, j: scalar.apply("exp", x[i, j] * 0.1) + x[i, 5 - j // 2],
    "padding": lambda x, _, i, j: x.padded((i - 1, 2 * j + 1), -np.inf),
    "gather": lambda x, places, i, j: x.checked((places[i], j)),
    "index": lambda x, _, i, j: scalar.index((i * 6 + j) % (N + 1)).cast(F32),
    "selection": lambda x, _, i, j: scalar.select(x[i, j] < 0, np.nan, x[i, j]).bitcast(dtypes.I32),
}


@pytest.mark.parametrize("name", ELEMENTS)
def test_a_map_reads_back_as_the_same_expression(name):
    with Program() as program, program.define(INPUTS) as outputs:
        inputs = program.inputs.values()
        outputs["y"] = graph.compute((N, 6), lambda i, j: ELEMENTS[name](*inputs, i, j))
    with Program(str(program)) as parsed:
        body = read_body(parsed.outputs["y"].producer)
        assert body.domain == (N, 6)
        assert body.value is ELEMENTS[name](*parsed.inputs.values(), *body.indices)


def test_nested_reductions_are_rewritten_in_the_same_form():
    with Program() as program, program.define(INPUTS):
        x = program.inputs["x"]
        first = graph.compute(
            [6], lambda j: scalar.reduce("max", [N], lambda k: scalar.reduce("add", [3], lambda t: x[k, (j + t) % 6]))
        )
        second = graph.from_body(read_body(first.producer))
        forms = [
            [(op.name, dict(op.attributes)) for op in each.producer.regions[0].blocks[0]] for each in (first, second)
        ]
        assert forms[0] == forms[1]


def test_an_update_keeps_its_position_and_condition():
    with Program() as program, program.define(INPUTS) as outputs:
        x, places = program.inputs.values()
        outputs["y"] = graph.update(x, [N], lambda i: ((i, places[i]), x[i, 0], scalar.within(places[i], 6)))
    with Program(str(program)) as parsed:
        (x, places), body = parsed.inputs.values(), read_body(parsed.outputs["y"].producer)
        (i,) = body.indices
        assert body.position == (i, scalar.to_dim(places[i]))
        assert body.value is x[i, 0]
        assert body.condition is scalar.within(places[i], 6)


def test_a_body_follows_the_tensors_that_replace_its_sources():
    with Program() as program, program.define(INPUTS):
        x = program.inputs["x"]
        first, second, third = (graph.elementwise(name, x) for name in ("exp", "neg", "abs"))
        op = graph.compute((N, 6), lambda i, j: first[i, j] - second[i, 0]).producer
        operations.replace_uses(first, second)
        assert [load.detail for load in scalar.find("load", read_body(op).value)] == [second, second]
        operations.set_operand(op.regions[0].blocks[0].operations[0], 0, third)
        assert [load.detail for load in scalar.find("load", read_body(op).value)] == [third, second]


@pytest.mark.parametrize("dtype", dtypes.ALL, ids=str)
def test_constants_keep_their_bits(dtype):
    values = [0.1, -0.0, 1e-40, 3e38, np.inf, np.nan] if dtypes.is_float(dtype) else dtypes.integer_range(dtype)
    with Program() as program, program.define({}):
        for number in (scalar.constant(value, dtype) for value in values):
            assert read_body(graph.compute((), lambda number=number: number).producer).value is number
