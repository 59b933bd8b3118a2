"""RNN, GRU and LSTM."""

import numpy as np
import pytest
from onnx.helper import make_node

import aotc
from aotc.importer.onnx.model import import_onnx
from tests.support.onnx_models import assert_same, check, compiled, from_nodes, normal, run_onnxruntime

FEATURES, HIDDEN = 3, 5
GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def layer(op_type, *, plain=False, **attributes):
    """A model with a free length and batch, and a function that makes its inputs."""
    count, width = 1 + (attributes.get("direction") == "bidirectional"), GATES[op_type] * HIDDEN
    weights = {"W": normal(count, width, FEATURES), "R": normal(count, width, HIDDEN) / 2}
    states = ["h", "c"] if op_type == "LSTM" else ["h"]
    names = ["x", "W", "R"]
    if not plain:
        weights |= {"B": normal(count, 2 * width), "P": normal(count, 3 * HIDDEN)}
        names += ["B", "lengths", *states, *["P"] * (op_type == "LSTM")]

    def inputs(steps, *lengths):
        values = {"x": normal(steps, len(lengths), FEATURES), "lengths": np.int32(lengths)}
        values |= {name: normal(count, len(lengths), HIDDEN, seed=seed) for seed, name in enumerate(states)}
        order = (1, 0, 2) if attributes.get("layout") else (0, 1, 2)
        return {name: v.transpose(order) if v.ndim == 3 else v for name, v in values.items() if name in names}

    node = make_node(op_type, names, ["y", *(f"last_{name}" for name in states)], hidden_size=HIDDEN, **attributes)
    shapes = {"x": [None, None, FEATURES], "lengths": [None], "h": [None, None, HIDDEN], "c": [None, None, HIDDEN]}
    return from_nodes([node], inputs(1, 1), weights, shapes=shapes), inputs


@pytest.mark.parametrize(
    ("op_type", "attributes"),
    [
        ("RNN", {"direction": "bidirectional", "activations": ["LeakyRelu", "HardSigmoid"],
                 "activation_alpha": [0.1, 0.3], "activation_beta": [0.4, 0.4], "clip": 2.0}),
        ("GRU", {"direction": "reverse", "clip": 0.7}),
        ("GRU", {"linear_before_reset": 1}),
        ("LSTM", {"direction": "bidirectional", "clip": 0.8}),
        ("LSTM", {"input_forget": 1, "activations": ["Sigmoid", "Softsign", "Relu"]}),
    ],
)  # fmt: skip
def test_every_input_with_ragged_lengths(op_type, attributes):
    model, inputs = layer(op_type, **attributes)
    check(model, inputs(1, 1), inputs(6, 6, 2, 0, 5), references=[run_onnxruntime])


def test_batch_first_is_the_transpose_of_time_first():
    model, inputs = layer("GRU", direction="bidirectional", layout=1)
    time_first, time_first_inputs = layer("GRU", direction="bidirectional")
    y, last = run_onnxruntime(time_first, time_first_inputs(4, 4, 3, 1)).values()
    session = compiled(model)
    assert_same(session(inputs(4, 4, 3, 1)), {"y": y.transpose(2, 0, 1, 3), "last_h": last.transpose(1, 0, 2)})
    with pytest.raises(aotc.Error, match="out of range"):
        session(inputs(4, 5))


def test_only_the_recurrent_product_is_in_the_loop():
    with import_onnx(layer("LSTM", plain=True)[0], shapes={"x": (50, 2, FEATURES)}) as program:
        (loop,) = [op for op in program.block if op.name == "host.loop"]
        inside = [op.name for op in loop.regions[0].blocks[0]]
    assert (inside.count("graph.matmul"), inside.count("graph.transpose")) == (1, 0)


def test_half_precision_without_the_optional_inputs():
    inputs = {"x": normal(7, 2, FEATURES, dtype=np.float16)}
    weights = {name: normal(1, 4 * HIDDEN, size, dtype=np.float16) for name, size in [("W", FEATURES), ("R", HIDDEN)]}
    node = make_node("LSTM", ["x", "W", "R"], ["", "h", "c"], hidden_size=HIDDEN)
    check(from_nodes([node], inputs, weights), inputs, references=[run_onnxruntime])
