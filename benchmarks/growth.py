"""How a compile's CPU time and peak memory grow with the nodes of a model: `python -m benchmarks.growth [NODES...]`."""

import multiprocessing
import resource
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx

import aotc

_WIDTH = 16


class Builder:
    """A graph with one float input, `x`."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self._random = np.random.default_rng(0)

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"t{len(self.nodes)}"
        self.nodes.append(onnx.helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def constant(self, value: npt.ArrayLike) -> str:
        self.constants.append(onnx.numpy_helper.from_array(np.asarray(value), f"c{len(self.constants)}"))
        return self.constants[-1].name

    def weights(self, *shape: int) -> str:
        return self.constant(self._random.normal(0, 0.02, shape).astype(np.float32))

    def model(self, shape: list[int | str]) -> onnx.ModelProto:
        source = onnx.helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, shape)
        result = onnx.helper.make_tensor_value_info(self.nodes[-1].output[0], onnx.TensorProto.FLOAT, None)
        graph = onnx.helper.make_graph(self.nodes, "growth", [source], [result], self.constants)
        return onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 20)], ir_version=10)


def elementwise_chain(nodes: int, rows: int | str = 4) -> onnx.ModelProto:
    graph, x = Builder(), "x"
    while len(graph.nodes) < nodes:
        x = graph.node("Add", graph.node("Mul", x, graph.weights(_WIDTH)), graph.weights(_WIDTH))
        x = graph.node("Neg", graph.node("Relu", x))
    return graph.model([rows, _WIDTH])


def free_dimension(nodes: int) -> onnx.ModelProto:
    return elementwise_chain(nodes, "rows")


def residual_convolutions(nodes: int) -> onnx.ModelProto:
    graph, x = Builder(), "x"
    while len(graph.nodes) < nodes:
        inner = graph.node("Relu", graph.node("Conv", x, graph.weights(_WIDTH, _WIDTH, 3, 3), pads=[1] * 4))
        x = graph.node("Relu", graph.node("Add", x, graph.node("Conv", inner, graph.weights(_WIDTH, _WIDTH, 1, 1))))
    return graph.model([1, _WIDTH, 3, 3])


def fan_out(nodes: int) -> onnx.ModelProto:
    graph = Builder()
    shared = graph.node("Relu", "x")
    graph.node("Concat", *[graph.node("Mul", shared, graph.weights(_WIDTH)) for _ in range(nodes - 2)], axis=0)
    return graph.model([4, _WIDTH])


def live_tensors(nodes: int) -> onnx.ModelProto:
    """A chain down and a chain back, which reads each tensor of the first: all of those are in memory at once."""
    graph, down = Builder(), ["x"]
    while len(graph.nodes) < nodes // 2:
        down.append(graph.node("Add", down[-1], graph.weights(_WIDTH)))
    x = down.pop()
    while down:
        x = graph.node("Max", x, down.pop())
    return graph.model([4, _WIDTH])


def shape_arithmetic(nodes: int) -> onnx.ModelProto:
    graph = Builder()
    shape = graph.node("Shape", "x")
    while len(graph.nodes) < nodes - 1:
        doubled = graph.node("Mul", graph.node("Add", shape, graph.constant([3, 3])), graph.constant([2, 2]))
        shape = graph.node("Sub", graph.node("Div", doubled, graph.constant([2, 2])), graph.constant([3, 3]))
    graph.node("Reshape", "x", shape)
    return graph.model(["rows", _WIDTH])


GRAPHS: tuple[Callable[[int], onnx.ModelProto], ...] = (
    elementwise_chain,
    free_dimension,
    residual_convolutions,
    fan_out,
    live_tensors,
    shape_arithmetic,
)


def _measure(graph: Callable[[int], onnx.ModelProto], nodes: int) -> str:
    """The time is that of the whole process and of clang."""
    aotc.compile(graph(nodes))
    own, children = (resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    seconds = own.ru_utime + own.ru_stime + children.ru_utime + children.ru_stime
    return f"{seconds:.1f} s, {own.ru_maxrss * (1 if sys.platform == 'darwin' else 1024) / 1e6:.0f} MB"


def main() -> None:
    counts = [int(each) for each in sys.argv[1:]] or [1_000, 10_000]
    print("| graph |", *(f"{count:,} nodes |" for count in counts))
    print("|", *["--- |"] * (1 + len(counts)))
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as fresh:
        for graph in GRAPHS:
            cells = (f"{fresh.submit(_measure, graph, count).result()} |" for count in counts)
            print(f"| {graph.__name__.replace('_', ' ')} |", *cells, flush=True)


if __name__ == "__main__":
    main()
