"""Makes small ONNX models, evaluates them with aotc and with two references, and compares the answers."""

import numpy as np
import onnx
import onnx.reference
import onnxruntime

import aotc
from aotc.importer.onnx.model import import_onnx
from aotc.ir.knowledge import Knowledge
from aotc.support import dtypes


def parse(text, weights=None, opset=21):
    """A model from a graph, and perhaps functions of the domain `local`, in ONNX's text syntax.

    An output's type may be left out: `g (float[n,3] x) => (y) { y = Add (x, w) }`.
    """
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : {opset}, "local" : 1]>\n{text}')
    for name, value in (weights or {}).items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
    return model


def from_nodes(nodes, inputs, weights=None, opset=21, shapes=None):
    """A model that gives every output of `nodes`. Its inputs are typed like the arrays, or by `shapes` where given."""
    model = parse("g () => () {}", weights, opset)
    model.graph.node.extend(nodes)
    for name, array in inputs.items():
        element = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        model.graph.input.append(
            onnx.helper.make_tensor_value_info(name, element, (shapes or {}).get(name, array.shape))
        )
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for node in nodes for name in node.output if name)
    return model


def normal(*shape, dtype=np.float32, seed=0, scale=1.0):
    return np.asarray(np.random.default_rng([seed, *shape]).standard_normal(shape) * scale, dtype)


def fold(model, inputs=None):
    """The outputs, worked out at compile time with the inputs as initializers. Not for scans, sorts and loops."""
    frozen = onnx.ModelProto()
    frozen.CopyFrom(model)
    for name, value in (inputs or {}).items():
        frozen.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
    with import_onnx(frozen) as program:
        knowledge = Knowledge()
        outputs = {name: knowledge.array(tensor) for name, tensor in program.outputs.items()}
    unknown = [name for name, array in outputs.items() if array is None]
    assert not unknown, f"{unknown} did not fold"
    return outputs


def compiled(model, **options):
    """A function from inputs to outputs, to run one compiled model several times."""
    return aotc.load(aotc.compile(model, **options)).run


def run(model, inputs=None, **options):
    return compiled(model, **options)(inputs or {})


def onnxruntime_session(model):
    """Like `compiled`, on ONNX Runtime with its optimisations off. `model` may be a path."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    session = onnxruntime.InferenceSession(source, options)
    names = [each.name for each in session.get_outputs()]
    return lambda inputs: dict(zip(names, session.run(names, inputs), strict=True))


def run_onnxruntime(model, inputs=None):
    return onnxruntime_session(model)(inputs or {})


def run_reference(model, inputs=None):
    evaluator = onnx.reference.ReferenceEvaluator(model)
    with np.errstate(all="ignore"):
        return dict(zip(evaluator.output_names, evaluator.run(None, inputs or {}), strict=True))


def assert_same(actual, expected, rtol=None, atol=None):
    """The outputs have the same names, shapes and types. Integers are equal, and floats close for their type."""
    assert list(actual) == list(expected)
    for name, want in expected.items():
        got, want = np.asarray(actual[name]), np.asarray(want)
        assert (got.dtype, got.shape) == (want.dtype, want.shape), f"{name}: {got.dtype}{got.shape} for {want!r}"
        if dtypes.is_float(want.dtype):
            relative = {dtypes.F16: 4e-3, dtypes.BF16: 2e-2}.get(want.dtype, 1e-4) if rtol is None else rtol
            absolute = relative / 10 if atol is None else atol
            np.testing.assert_allclose(got.astype(float), want.astype(float), relative, absolute, err_msg=name)
        else:
            np.testing.assert_array_equal(got, want, err_msg=name)


def check(model, *input_sets, references=(run_onnxruntime, run_reference), **tolerances):
    """Compile once, and compare each run with each reference."""
    session = compiled(model)
    for inputs in input_sets:
        outputs = session(inputs)
        for reference in references:
            assert_same(outputs, reference(model, inputs), **tolerances)
