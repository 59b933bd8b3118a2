from functools import partial
from pathlib import Path

import numpy as np
import pytest

from benchmarks import measure
from benchmarks.entries import Entry, relative_distance
from benchmarks.errors import NoResult
from benchmarks.models import Model
from tests.support.bundles import doubler

X = np.float32([1, 2, 3])
TIMES = {"aotc": [1, 2, 9], "slow": [4, 8, 4], "fast": [2, 4, 2]}


def answering(answer):
    return lambda threads: lambda: [answer]


def raising(error):
    def set_up(threads):
        raise error

    return set_up


@pytest.fixture
def race(tmp_path, monkeypatch):
    """Races y = 2 x, with made-up times."""

    def run(wanted=2 * X, **peers):
        monkeypatch.setattr(measure, "take_turns", lambda calls, *_: {name: TIMES[name] for name in calls})
        doubler().save(tmp_path / "m.aotc")
        entry = Entry(Model("double", Path(), {"x": X}), peers, partial(relative_distance, [wanted]), 1e-4)
        return measure.race(entry, tmp_path / "m.aotc", threads=1, rounds=3)

    return run


def test_the_ratio_is_against_the_fastest_peer(race):
    assert race(slow=answering(2 * X), fast=answering(2 * X)) == ({"aotc": 2, "slow": 4, "fast": 2}, 0.5, {})


@pytest.mark.parametrize("wanted", [2.001 * X, 2 * X[None], np.nan * X])
def test_a_wrong_answer_is_never_timed(race, wanted):
    with pytest.raises(NoResult, match="wrong answer"):
        race(wanted, slow=answering(wanted))


@pytest.mark.parametrize(
    ("peer", "reason"),
    [
        (answering(3 * X), "wrong answer, off by 0.5 where 0.0001 is allowed"),
        (raising(ModuleNotFoundError()), "not installed"),
        (raising(NoResult("not compiled")), "not compiled"),
        (raising(RuntimeError()), "fails with RuntimeError"),
    ],
)
def test_a_peer_without_a_right_answer_is_left_out_with_the_reason(race, peer, reason):
    assert race(slow=answering(2 * X), fast=peer) == ({"aotc": 2, "slow": 4}, 0.25, {"fast": reason})
