"""Times rivals in many short turns, so that the machine's drift falls on all of them alike."""

import statistics
import time
from collections.abc import Callable, Mapping, Sequence

_TURN_SECONDS = 0.05
_SETTLING_SECONDS = 0.1


def seconds_of(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def take_turns(calls: Mapping[str, Callable[[], object]], threads: int, rounds: int) -> dict[str, list[float]]:
    """Each call's median time in each round."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            if threads > 1:
                time.sleep(_SETTLING_SECONDS)  # The last engine's workers spin for a while.
            times[name].append(_turn(call))
    return times


def _turn(call: Callable[[], object]) -> float:
    call()  # The last engine has pushed this one's data out of the caches.
    deadline = time.perf_counter() + _TURN_SECONDS
    times = [seconds_of(call)]
    while time.perf_counter() < deadline:
        times.append(seconds_of(call))
    return statistics.median(times)


def ratio(times: Sequence[float], others: Sequence[float]) -> float:
    """The median over the rounds of one's time over the other's."""
    return statistics.median(mine / other for mine, other in zip(times, others, strict=True))
