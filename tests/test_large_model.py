"""A model of over 4 GiB with external data: offsets pass 32 bits in the file, the bundle, the VM and a kernel."""

import resource
import shutil

import numpy as np
import onnx
import pytest
from click.testing import CliRunner

import aotc
from aotc.cli.main import commands
from tests.support import capped
from tests.support.onnx_models import assert_same, normal, parse
from tests.support.suite import full_only

pytestmark = full_only

WIDTH = 256
ROW_BYTES = 4 * WIDTH
ROWS = 2**32 // ROW_BYTES + 8
IDS = np.array([0, 2**31 // ROW_BYTES - 1, 2**31 // ROW_BYTES, 2**32 // ROW_BYTES - 1, 2**32 // ROW_BYTES, ROWS - 1])


@pytest.fixture
def folder(tmp_path):
    yield tmp_path
    shutil.rmtree(tmp_path)


def external(name, shape, offset):
    tensor = onnx.TensorProto(name=name, dims=shape, data_type=onnx.TensorProto.FLOAT, data_location="EXTERNAL")
    tensor.external_data.add(key="location", value="weights.bin")
    tensor.external_data.add(key="offset", value=str(offset))
    return tensor


def compile_and_save(model, bundle):
    """The peak memory of this process, in bytes."""
    aotc.compile(model).save(bundle)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def test_it_compiles_in_bounded_memory_and_runs(folder):
    rows, matrix = normal(len(IDS), WIDTH), normal(WIDTH, 24)
    with (folder / "weights.bin").open("wb") as file:  # All but these rows is a hole, which takes no disk.
        for place, values in (*zip(IDS, rows, strict=True), (ROWS, matrix)):
            file.seek(place * ROW_BYTES)
            file.write(values.tobytes())
    model = parse(f"g (int64[{len(IDS)}] ids) => (y) {{ found = Gather (table, ids) y = MatMul (found, matrix) }}")
    model.graph.initializer.append(external("table", [ROWS, WIDTH], 0))
    model.graph.initializer.append(external("matrix", matrix.shape, ROWS * ROW_BYTES))
    source, bundle, ids = (str(folder / name) for name in ("model.onnx", "model.aotc", "ids.npy"))
    onnx.save(model, source)
    np.save(ids, IDS)

    with capped.worker() as worker:
        assert worker.submit(compile_and_save, source, bundle).result() < 3 * ROWS * ROW_BYTES + 500_000_000
    assert_same(aotc.load(bundle).run({"ids": IDS}), {"y": rows @ matrix}, atol=1e-4)
    checked = CliRunner().invoke(commands, ["check", source, bundle, "--input", f"ids={ids}"])
    assert checked.exit_code == 0, checked.output
