import pytest

from benchmarks import timing


@pytest.fixture
def rounds_run(monkeypatch):
    """How many rounds each engine gets, on a clock that only the engines move."""
    elapsed = []
    monkeypatch.setattr(timing.time, "perf_counter", lambda: sum(elapsed))

    def run(**seconds):
        calls = {name: lambda each=each: elapsed.append(each) for name, each in seconds.items()}
        return {name: len(times) for name, times in timing.take_turns(calls, threads=1, rounds=20).items()}

    return run


def test_only_a_peer_far_behind_another_peer_leaves_early(rounds_run):
    assert rounds_run(aotc=0.002, near=0.02, far=0.2) == {"aotc": 20, "near": 20, "far": 2}


def test_a_slow_entrant_stays(rounds_run):
    assert rounds_run(aotc=0.1, peer=0.01) == {"aotc": 20, "peer": 20}


def test_a_long_race_stops_after_five_rounds(rounds_run):
    assert rounds_run(aotc=3, peer=4) == {"aotc": 5, "peer": 5}
