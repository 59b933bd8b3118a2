"""Every path may hold spaces, quotes, punctuation and other scripts, and start with a dash."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.support.emulation import require_qemu
from tests.support.suite import full_only

ODD = "-o 'a' \"b\" $c,d=e%s@[f]*;#模型 é"


@pytest.fixture(autouse=True)
def odd_files(work, monkeypatch):
    (work / f"{ODD} tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(work / f"{ODD} tmp"))
    monkeypatch.setattr(tempfile, "tempdir", os.environ["TMPDIR"])
    shutil.copy("model.onnx", f"{ODD}.ONNX")
    np.savez(f"{ODD}.npz", x=np.float32([1, 2]), b=np.float32([10, 20]))


def assert_compiles_and_runs(cli, target):
    cli("compile", "--target", target, "--shape", "x=2", "-o", f"{ODD}.aotc", "--", f"{ODD}.ONNX")
    cli("run", "--input", f"{ODD}.npz", "-o", f"{ODD} out.npz", "--", f"{ODD}.aotc")
    assert np.load(f"{ODD} out.npz")["z"].tolist() == [12, 24]


def test_each_command(cli):
    assert_compiles_and_runs(cli, "Host")
    cli("check", "--input", f"{ODD}.npz", "--", f"{ODD}.ONNX", f"{ODD}.aotc")
    cli("inspect", "--", f"{ODD}.aotc")
    cli("bench", "--seconds", "0", "--trace", f"{ODD}.json", "--", f"{ODD}.aotc")
    cli("export", "--format", "C", "--target", "HOST", "-o", ODD, "--", f"{ODD}.aotc")
    assert {path.suffix for path in Path(ODD).iterdir()} >= {".c", ".h"}
    assert not os.listdir(tempfile.tempdir)


@pytest.mark.parametrize("has_onnx_runtime", [True, False])
def test_check_follows_the_links_of_a_download_cache(cli, work, monkeypatch, has_onnx_runtime):
    if not has_onnx_runtime:
        monkeypatch.setitem(sys.modules, "onnxruntime", None)
    for folder in ("blobs", "snapshot"):
        (work / folder).mkdir()
    onnx.save(onnx.load("model.onnx"), "m.onnx", save_as_external_data=True, location="m.data", size_threshold=0)
    for blob, name in enumerate(["m.onnx", "m.data"]):
        (work / "snapshot" / name).symlink_to((work / name).rename(work / f"blobs/{blob}"))
    engine = "ONNX Runtime" if has_onnx_runtime else "ONNX's evaluator"
    assert f"agrees with {engine}" in cli("check", "snapshot/m.onnx", "--shape", "x=2").stdout


def test_a_name_in_no_encoding(cli):
    name = os.fsdecode(b"caf\xe9.aotc") if sys.platform == "linux" else "café.aotc"
    cli("compile", "model.onnx", "-o", name)
    assert "median" in cli("bench", name, "--seconds", "0").stdout


@full_only
def test_the_cache_and_qemu(monkeypatch, cli):
    require_qemu("cortex-m4")
    monkeypatch.setenv("AOTC_CACHE_DIR", f"{ODD} cache")
    assert_compiles_and_runs(cli, "Cortex-M4")
    cli("export", "--format", "lib", "-o", ODD, "--", f"{ODD}.aotc")
    assert list(Path(ODD).glob("lib*.a"))
