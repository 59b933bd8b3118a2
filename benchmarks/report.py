"""The measurements as Markdown."""

import contextlib
import platform
import re
import statistics
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path

import aotc
from benchmarks.measure import Costs, Race


def setting(target: str) -> str:
    versions = ", ".join(f"{name} {version(name)}" for name in ("onnxruntime", "openvino"))
    return f"{_cpu_name()}, {platform.system()}, target {target}; aotc {aotc.__version__}, {versions}."


def _cpu_name() -> str:
    with contextlib.suppress(OSError):
        if found := re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()):
            return found[1]
    return platform.machine()


def race_table(races: Sequence[tuple[str, Race]]) -> str:
    headings = ["model", "threads", *(f"{name}, ms" for name in races[0][1].seconds), "ratio", "error"]
    rows = [
        [
            model,
            str(race.threads),
            *(f"{seconds * 1e3:.3f}" for seconds in race.seconds.values()),
            f"{race.ratio:.2f}",
            f"{race.error:.0e}",
        ]
        for model, race in races
    ]
    ratios = [race.ratio for _, race in races]
    summary = f"Geometric mean of the ratios {statistics.geometric_mean(ratios):.2f}, worst {max(ratios):.2f}."
    return f"{_table(headings, rows)}\n\n{summary}"


def cost_table(costs: Mapping[str, Costs]) -> str:
    rows = [
        [
            model,
            f"{each.compile_seconds:.1f}",
            f"{each.load_seconds * 1e3:.2f}",
            f"{each.bundle_bytes:,}",
            f"{each.arena_bytes:,}",
        ]
        for model, each in costs.items()
    ]
    return _table(["model", "cold compile, s", "load, ms", "bundle, bytes", "arena, bytes"], rows)


def _table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    alignments = ["---", *["---:"] * (len(headings) - 1)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [headings, alignments, *rows])
