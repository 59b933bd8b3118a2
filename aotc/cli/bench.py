"""`aotc bench`: how long a bundle takes to run."""

import array
import math
import time
from collections.abc import Callable
from pathlib import Path

import click
import numpy as np

from aotc.api import load
from aotc.cli import options
from aotc.cli.display import counted, say, time_text
from aotc.cli.inputs import Shapes, gather_inputs

_FEWEST_RUNS = 5
_WARM_UP_SHARE = 0.1


@click.command()
@click.argument("bundle", type=options.PATH)
@options.inputs
@options.shapes
@options.threads
@options.seed
@click.option("--seconds", type=float, default=2.0, show_default=True, metavar="S", help="How long to measure for.")
def bench(bundle: Path, inputs: list[str], shapes: Shapes, threads: int | None, seed: int, seconds: float) -> None:
    """Time a bundle on this machine."""
    if not 0 <= seconds < math.inf:
        raise click.BadParameter("it must be a finite number, 0 or more", param_hint="--seconds")
    session = load(bundle, threads=threads, seed=seed)
    arrays = gather_inputs(session.inputs, inputs, shapes, seed)
    _time_calls(lambda: session.run(arrays), seconds * _WARM_UP_SHARE, fewest=1)
    times = _time_calls(lambda: session.run(arrays), seconds, fewest=_FEWEST_RUNS)
    say(f"{counted(len(times), 'run')} of {bundle} for {session.target} on {counted(session.threads, 'thread')}")
    for label, percentile in (("median", 50), ("fastest", 0), ("90% under", 90)):
        say(f"  {label:<10} {time_text(float(np.percentile(times, percentile)))}")


def _time_calls(call: Callable[[], object], seconds: float, fewest: int) -> "array.array[float]":
    times = array.array("d")
    deadline = time.perf_counter() + seconds
    while (start := time.perf_counter()) < deadline or len(times) < fewest:
        call()
        times.append(time.perf_counter() - start)
    return times
