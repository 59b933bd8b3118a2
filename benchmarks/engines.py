"""Each engine, set up for its lowest latency in float32, as a call that returns the model's outputs."""

import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy.typing as npt

import aotc
from benchmarks.models import Model

Call = Callable[[], Sequence[npt.NDArray[Any]]]


def aotc_engine(bundle: Path, model: Model, threads: int) -> Call:
    session = aotc.load(bundle, threads=threads)
    return lambda: list(session.run(model.inputs).values())


def _onnx_runtime(model: Model, threads: int) -> Call:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = threads
    settings.log_severity_level = 3
    session = onnxruntime.InferenceSession(model.path, settings, providers=["CPUExecutionProvider"])
    return lambda: session.run(None, model.inputs)


def _openvino(model: Model, threads: int) -> Call:
    # Its converter is optional and unused here, and importing that sends usage statistics.
    sys.modules.setdefault("openvino.tools.ovc", None)  # type: ignore[arg-type]
    import openvino

    core = openvino.Core()
    network = core.read_model(model.path)
    network.reshape({name: list(array.shape) for name, array in model.inputs.items()})
    settings = {"INFERENCE_NUM_THREADS": threads, "PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": "f32"}
    request = core.compile_model(network, "CPU", settings).create_infer_request()
    return lambda: request.infer(model.inputs, share_inputs=True, share_outputs=True).to_tuple()


REFERENCE = "ONNX Runtime"
PEERS: dict[str, Callable[[Model, int], Call]] = {REFERENCE: _onnx_runtime, "OpenVINO": _openvino}
