"""Builds small TFLite files with LiteRT's schema classes, and runs them through aotc and LiteRT's reference kernels."""

from dataclasses import dataclass

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import aotc


@dataclass
class Value:
    """A tensor: an input if `fed`, a variable if `state`, and otherwise a constant."""

    array: np.ndarray
    scale: object = None
    zero_point: int = 0
    axis: int = 0
    fed: bool = False
    state: bool = False


def result(dtype=np.float32, scale=None, zero_point=0):
    return Value(np.zeros((), dtype), scale, zero_point)


class Model:
    def __init__(self):
        self.model, self.graph, self.feeds = schema.ModelT(), schema.SubGraphT(), {}
        self.model.version, self.model.subgraphs = 3, [self.graph]
        self.model.buffers, self.model.operatorCodes = [schema.BufferT()], []
        self.graph.tensors, self.graph.operators, self.graph.inputs, self.graph.outputs = [], [], [], []

    def _tensor(self, value):
        tensor = schema.TensorT()
        tensor.name, tensor.shape = f"t{len(self.graph.tensors)}", list(value.array.shape)
        tensor.type, tensor.isVariable = getattr(schema.TensorType, value.array.dtype.name.upper()), value.state
        if value.scale is not None:
            tensor.quantization = parameters = schema.QuantizationParametersT()
            parameters.scale, parameters.quantizedDimension = np.ravel(value.scale).tolist(), value.axis
            parameters.zeroPoint = [value.zero_point] * len(parameters.scale)
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def _operand(self, value):
        """An integer is the number of an earlier result, and a list is an int32 constant."""
        if value is None or isinstance(value, int):
            return -1 if value is None else value
        if not isinstance(value, Value):
            value = Value(np.array(value, np.int32) if isinstance(value, list) else np.asarray(value))
        index = self._tensor(value)
        if value.fed:
            self.graph.inputs.append(index)
            self.feeds[f"t{index}"] = value.array
        elif not value.state:
            self.graph.tensors[index].buffer = len(self.model.buffers)
            self.model.buffers.append(schema.BufferT())
            self.model.buffers[-1].data = np.frombuffer(value.array.tobytes(), np.uint8)
        return index

    def add(self, kind, inputs, outputs, options=None, **fields):
        """Appends an operator, whose results become the model's outputs. Gives the number of the first."""
        code, operator = schema.OperatorCodeT(), schema.OperatorT()
        code.builtinCode = getattr(schema.BuiltinOperator, kind)
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        code.version = 2 if kind == "BROADCAST_TO" else 1  # LiteRT has no first version of it.
        operator.opcodeIndex = len(self.model.operatorCodes)
        operator.inputs = [self._operand(each) for each in inputs]
        operator.outputs = self.graph.outputs = [self._tensor(each) for each in outputs]
        if options:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, f"{options}Options")
            operator.builtinOptions = getattr(schema, f"{options}OptionsT")()
            assert set(fields) <= set(vars(operator.builtinOptions))
            vars(operator.builtinOptions).update(fields)
        self.model.operatorCodes.append(code)
        self.graph.operators.append(operator)
        return operator.outputs[0]

    def save(self, path):
        return save(self.model, path)


def save(model, path):
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    path.write_bytes(builder.Output())
    return path


def reference(path, feeds):
    """An interpreter that has run, and kept every tensor."""
    interpreter = Interpreter(
        str(path), experimental_op_resolver_type=OpResolverType.BUILTIN_REF, experimental_preserve_all_tensors=True
    )
    inputs = {each["index"]: feeds[each["name"]] for each in interpreter.get_input_details()}
    for index, array in inputs.items():
        interpreter.resize_tensor_input(index, array.shape)
    interpreter.allocate_tensors()
    for index, array in inputs.items():
        interpreter.set_tensor(index, array)
    interpreter.invoke()
    return interpreter


def assert_agrees(path, feeds, steps=0, tolerance=1e-5, **settings):
    """Integers may differ from the reference kernels' by `steps`."""
    got = aotc.load(aotc.compile(path, **settings), threads=1).run(feeds)
    interpreter = reference(path, feeds)
    want = {each["name"]: interpreter.get_tensor(each["index"]) for each in interpreter.get_output_details()}
    assert list(got) == list(want)
    for name, array in got.items():
        assert (array.dtype, array.shape) == (want[name].dtype, want[name].shape)
        if array.dtype.kind == "f":
            np.testing.assert_allclose(array, want[name], rtol=tolerance, atol=tolerance, err_msg=name)
        else:
            np.testing.assert_allclose(array.astype(int), want[name].astype(int), rtol=0, atol=steps, err_msg=name)
