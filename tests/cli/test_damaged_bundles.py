"""Damage gives a message, never a traceback, even if it gets past the checksum."""

from pathlib import Path

import onnx
from click.testing import CliRunner

import aotc
from aotc.cli.main import commands
from aotc.packaging import format
from tests.support.bundles import counter, header_of
from tests.support.onnx_models import normal, parse
from tests.support.suite import IS_FULL

FLIPS = (1, 4, 0x80, 0xFF) if IS_FULL else (0x84,)


def test_inspect_survives_any_changed_byte():
    good, statuses = counter(1), set()
    header = header_of(good)
    for position in range(12, header.code_offset):
        for flip in FLIPS:
            data = memoryview(bytearray(good.data))
            data[position] ^= flip
            data[8:12] = format.checksum(data, header.weights_offset).to_bytes(4, "little")
            Path("damaged.aotc").write_bytes(data)
            result = CliRunner().invoke(commands, ["inspect", "damaged.aotc", "--bytecode"], catch_exceptions=False)
            assert result.exit_code == 0 or "the bundle is damaged" in result.output, (position, flip, result.output)
            statuses.add(result.exit_code)
    assert statuses == {0, 1}


def test_damaged_weights_give_no_answer(cli):
    onnx.save(parse("g (float[64] x) => (y) { y = Add (x, w) }", {"w": normal(64)}), "add.onnx")
    data = bytearray(aotc.compile("add.onnx").data)
    data[-1] ^= 1
    Path("add.aotc").write_bytes(data)
    for command in (["run"], ["check", "add.onnx"], ["inspect"]):
        assert "the checksum of its weights is wrong" in cli(*command, "add.aotc", status=1).output
