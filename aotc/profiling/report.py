"""Turns recorded runs into a profile and a trace, both as data for JSON."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from aotc.packaging.program import Variant
from aotc.profiling.recording import Run

_GIGA = 1e9
_NANOSECONDS_A_MICROSECOND = 1e3


@dataclass(frozen=True)
class DispatchProfile:
    """A rate is None where the compiler did not count the work, as with free sizes, or where nothing ran."""

    index: int
    name: str
    device: str
    nodes: tuple[str, ...]
    calls: int
    seconds: float
    gflops: float | None
    gbytes_per_second: float | None
    share_of_peak: float | None


@dataclass(frozen=True)
class Profile:
    """Times are medians over the runs."""

    target: str
    threads: int
    runs: int
    seconds: float
    peak_gflops: float
    dispatches: tuple[DispatchProfile, ...]


def summarize(variant: Variant, runs: Sequence[Run], threads: int, core_flops: float) -> Profile:
    count, peak = len(variant.dispatches), core_flops * threads / _GIGA
    times = np.median([run.seconds_by_dispatch(count) for run in runs], axis=0).tolist()
    counts = np.median([np.bincount(run.spans["dispatch"], minlength=count) for run in runs], axis=0).tolist()
    rows = []
    for index, (dispatch, seconds, calls) in enumerate(zip(variant.dispatches, times, counts, strict=True)):
        gflops, gbytes = (
            work * calls / seconds / _GIGA if work and seconds else None
            for work in (dispatch.flops, dispatch.bytes_moved)
        )
        device, share = variant.executables[dispatch.executable].device, gflops and gflops / peak
        rows.append(
            DispatchProfile(index, dispatch.name, device, dispatch.nodes, round(calls), seconds, gflops, gbytes, share)
        )
    median = float(np.median([run.seconds for run in runs]))
    return Profile(variant.target, threads, len(runs), median, peak, tuple(rows))


def trace(variant: Variant, runs: Sequence[Run]) -> dict[str, Any]:
    """The run of median length, in Chrome's trace event format."""
    spans = sorted(runs, key=lambda run: run.seconds)[len(runs) // 2].spans.tolist()
    events = [
        {
            "name": variant.dispatches[index].name,
            "ph": "X",
            "pid": 1,
            "tid": 1,
            "ts": (start - spans[0][1]) / _NANOSECONDS_A_MICROSECOND,
            "dur": (end - start) / _NANOSECONDS_A_MICROSECOND,
            "args": {"dispatch": index, "nodes": variant.dispatches[index].nodes},
        }
        for index, start, end in spans
    ]
    return {"displayTimeUnit": "ns", "traceEvents": events}
