from pathlib import Path

import numpy as np
import pytest

from benchmarks import measure, report
from benchmarks.engines import REFERENCE
from benchmarks.models import Model
from tests.support.bundles import doubler

X = np.float32([1, 2, 3])


@pytest.fixture
def race(tmp_path, monkeypatch):
    """Races y = 2 x against a peer that gives `answer`, with made-up times."""

    def run(answer):
        times = {"aotc": [0.001, 0.002, 0.009], REFERENCE: [0.004, 0.008, 0.004], "other": [0.002, 0.004, 0.002]}
        monkeypatch.setattr(measure, "PEERS", dict.fromkeys([REFERENCE, "other"], lambda *_: lambda: [answer]))
        monkeypatch.setattr(measure, "take_turns", lambda *_: times)
        doubler().save(tmp_path / "m.aotc")
        return measure.race_peers(Model("double", Path(), {"x": X}), tmp_path / "m.aotc", threads=1, rounds=3)

    return run


def test_the_ratio_is_against_the_fastest_peer(race):
    assert "| double | 1 | 2.000 | 4.000 | 2.000 | 0.50 |" in report.race_table([("double", race(2 * X))])


@pytest.mark.parametrize("answer", [2.001 * X, 2 * X[None], np.nan * X])
def test_a_wrong_answer_is_never_timed(race, answer):
    with pytest.raises(SystemExit, match="double, aotc"):
        race(answer)
