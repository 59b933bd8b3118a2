"""What is measured for one model. No time is reported for an engine whose answer has not been checked."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx

import aotc
from benchmarks.engines import PEERS, REFERENCE, Call, aotc_engine
from benchmarks.models import Model
from benchmarks.timing import ratio, seconds_of, take_turns

TOLERANCE = 1e-4
_LOADS = 11


class Costs(NamedTuple):
    compile_seconds: float
    load_seconds: float
    bundle_bytes: int
    arena_bytes: int


class Race(NamedTuple):
    """`seconds` starts with the entrant, and `ratio` is its time over that of the fastest of the others."""

    threads: int
    seconds: dict[str, float]
    ratio: float
    error: float


def compile_pinned(model: Model, bundle: Path) -> Costs:
    """Compiles cold: in a new process with an empty cache, so imports and the runtime's own build count too."""
    shapes = [f"--shape={name}={list(array.shape)}" for name, array in model.inputs.items()]
    with tempfile.TemporaryDirectory() as cache:
        seconds = seconds_of(lambda: _aotc("compile", model.path, "-o", bundle, *shapes, AOTC_CACHE_DIR=cache))
    loading = statistics.median(seconds_of(lambda: aotc.load(bundle, threads=1)) for _ in range(_LOADS))
    described = json.loads(_aotc("inspect", bundle, "--json"))
    return Costs(seconds, loading, described["bundle_bytes"], described["arena_bytes"])


def compile_free(model: Model, bundle: Path) -> None:
    _aotc("compile", model.path, "-o", bundle)


def has_free_dimensions(model: Model) -> bool:
    inputs = onnx.load(model.path, load_external_data=False).graph.input
    return any(dim.dim_value <= 0 for each in inputs for dim in each.type.tensor_type.shape.dim)


def race_peers(model: Model, bundle: Path, threads: int, rounds: int) -> Race:
    peers = {name: prepare(model, threads) for name, prepare in PEERS.items()}
    return _race(model, {"aotc": aotc_engine(bundle, model, threads), **peers}, peers[REFERENCE], threads, rounds)


def race_pinned(model: Model, free: Path, pinned: Path, threads: int, rounds: int) -> Race:
    calls = {"free": aotc_engine(free, model, threads), "pinned": aotc_engine(pinned, model, threads)}
    return _race(model, calls, PEERS[REFERENCE](model, 1), threads, rounds)


def _race(model: Model, calls: Mapping[str, Call], reference: Call, threads: int, rounds: int) -> Race:
    errors = {name: _error(call, reference) for name, call in calls.items()}
    for name, error in errors.items():
        if not error <= TOLERANCE:
            sys.exit(f"{model.name}, {name}, {threads} thread(s): the answer is off by {error:.1e} from {REFERENCE}'s")
    times = take_turns(calls, threads, rounds)
    entrant, *others = calls
    medians = {name: statistics.median(each) for name, each in times.items()}
    return Race(threads, medians, max(ratio(times[entrant], times[other]) for other in others), errors[entrant])


def _error(call: Call, reference: Call) -> float:
    """The worst relative distance of any output, over two runs, since the second finds the memory used."""
    wanted = [each.astype(np.float64) for each in reference()]
    distances = [
        float(np.linalg.norm(got - want) / (np.linalg.norm(want) or 1)) if got.shape == want.shape else np.inf
        for _ in range(2)
        for got, want in zip(call(), wanted, strict=True)
    ]
    return float(np.max(distances))


def _aotc(*arguments: str | Path, **environment: str) -> str:
    command = [sys.executable, "-m", "aotc", *map(str, arguments)]
    result = subprocess.run(command, env=os.environ | environment, stdout=subprocess.PIPE, text=True)
    if result.returncode:
        sys.exit(result.returncode)  # aotc has said why.
    return result.stdout
