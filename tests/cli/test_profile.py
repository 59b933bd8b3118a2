import json
from pathlib import Path


def test_a_profile_is_a_table_or_json_and_a_trace(cli):
    cli("compile", "model.onnx", "-o", "m.aotc", "--shape", "x=64")
    table = cli("bench", "m.aotc", "--seconds", "0", "--profile").stdout
    assert all(word in table for word in ("GFLOP/s", "of peak", "GB/s", "twice, shift"))
    profile = json.loads(cli("bench", "m.aotc", "--seconds", "0", "--json", "--trace", "trace.json").stdout)
    (dispatch,), (event,) = profile["dispatches"], json.loads(Path("trace.json").read_text())["traceEvents"]
    assert (dispatch["nodes"], dispatch["calls"], profile["runs"]) == (["twice", "shift"], 1, 5)
    assert (event["name"], event["ph"]) == (dispatch["name"], "X")


def test_a_trace_does_not_replace_the_bundle(cli):
    assert "will not overwrite" in cli("bench", "double.aotc", "--trace", "double.aotc", status=1).stderr
