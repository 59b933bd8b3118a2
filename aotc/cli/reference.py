"""Another engine's answers for a model, for `aotc check` to compare with. aotc's own answers never come from here."""

import importlib.util
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx

from aotc.cli.display import note
from aotc.dtypes import Array
from aotc.errors import Error
from aotc.importer.onnx.ordering import needed_nodes
from aotc.importer.onnx.reader import read_model


def reference_outputs(path: Path, inputs: Mapping[str, Array], names: Sequence[str]) -> tuple[str, dict[str, Array]]:
    """The name of the engine that answered, and its value of each named tensor."""
    model = _cut_model(path, list(inputs), names)
    if importlib.util.find_spec("onnxruntime"):
        try:
            return "ONNX Runtime", _by_name(names, _onnx_runtime(model, path.parent, inputs))
        except Exception as error:  # Its exceptions have no common base.
            note(f"ONNX Runtime cannot run this model, so ONNX's evaluator is the reference: {_summary(error)}")
    try:
        return "ONNX's evaluator", _by_name(names, _onnx_evaluator(model, path.parent, inputs))
    except Exception as error:
        raise Error(f"there is nothing to compare with, as ONNX's evaluator failed: {_summary(error)}") from error


def _cut_model(path: Path, inputs: Sequence[str], outputs: Sequence[str]) -> onnx.ModelProto:
    """The model cut to the bundle's interface, without its external data, which may pass protobuf's 2 GB."""
    model = read_model(path)
    graph = model.graph
    known = {value.name for value in (*graph.input, *graph.initializer)}
    known.update(name for node in graph.node for name in node.output)
    for name in (*inputs, *outputs):
        if name not in known:
            raise Error(f"the bundle was not compiled from {path}, which has no tensor {name!r}")
    nodes, given = needed_nodes(graph.node, outputs), [value for value in graph.input if value.name in inputs]
    del graph.node[:], graph.input[:], graph.output[:]
    graph.node.extend(nodes)
    graph.input.extend(given)
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs)
    return model


def _onnx_runtime(model: onnx.ModelProto, folder: Path, inputs: Mapping[str, Array]) -> Sequence[object]:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # Checking a model is no consent to report its use.
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.log_severity_level = 4  # Its errors arrive as exceptions too.
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL  # the model as written
    settings.add_session_config_entry("session.model_external_initializers_file_folder_path", str(folder.absolute()))
    session = onnxruntime.InferenceSession(model.SerializeToString(), settings, providers=["CPUExecutionProvider"])
    return list(session.run(None, dict(inputs)))


def _onnx_evaluator(model: onnx.ModelProto, folder: Path, inputs: Mapping[str, Array]) -> Sequence[object]:
    from onnx.reference import ReferenceEvaluator

    onnx.load_external_data_for_model(model, str(folder))
    with np.errstate(all="ignore"):
        return list(ReferenceEvaluator(model).run(None, dict(inputs)))


def _by_name(names: Sequence[str], values: Sequence[object]) -> dict[str, Array]:
    return {name: np.asarray(value) for name, value in zip(names, values, strict=True)}


def _summary(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:300] or type(error).__name__
