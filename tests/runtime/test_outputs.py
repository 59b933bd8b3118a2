import numpy as np
import pytest

from aotc.packaging.contents import TensorSpec
from aotc.runtime import Session
from aotc.support.dtypes import F32
from aotc.support.errors import Error
from aotc.vm.assembler import Assembler
from aotc.vm.instructions import Op
from tests.support.bundles import buffer, bundle, doubler

MEMORY = np.arange(12, dtype=F32)
X = MEMORY[:6].reshape(2, 3)


def copier(shape=(2, 3)):
    """y = z = x."""
    asm = Assembler()
    zero, size = asm.constant(0), asm.constant(int(np.prod(shape)) * F32.itemsize)
    for index in range(2):
        output = buffer(asm, Op.BIND_OUTPUT, index, [asm.constant(n) for n in shape])
        asm.emit(Op.COPY, output, zero, buffer(asm, Op.BIND_INPUT, 0), zero, size)
    x, *outputs = (TensorSpec(name, F32, shape) for name in "xyz")
    return Session(bundle(asm, [x], outputs), threads=1)


def test_a_given_array_is_filled_returned_and_then_left_alone():
    session, z = copier(), np.zeros_like(X)
    results = session.run({"x": X}, out={"z": z})
    assert list(results) == ["y", "z"]
    assert results["z"] is z
    assert session.run({"x": X + 1})["z"].tolist() == (X + 1).tolist()
    assert z.tolist() == results["y"].tolist() == X.tolist()


@pytest.mark.parametrize(
    ("out", "message"),
    [
        ([X], "must be a dict"),
        ({"w": X.copy()}, "no output 'w'"),
        ({"y": X.tolist()}, "must be a NumPy array"),
        ({"y": X.astype(np.int32)}, "has type int32"),
        ({"y": X.astype(">f4")}, "has type >f4"),
        ({"y": np.zeros((3, 2), F32)}, r"has shape \[3, 2\]"),
        ({"y": np.zeros(6, F32)}, r"has shape \[6\]"),
        ({"y": np.asfortranarray(X)}, "contiguous"),
        ({"y": np.frombuffer(bytearray(25), F32, offset=1).reshape(2, 3)}, "aligned"),
        ({"y": np.frombuffer(bytes(24), F32).reshape(2, 3)}, "read-only"),
        ({"y": MEMORY[5:11].reshape(2, 3)}, "overlaps an input"),
        (dict.fromkeys("yz", X.copy()), "overlaps another output"),
    ],
)
def test_an_unfit_array_is_refused(out, message):
    with pytest.raises(Error, match=message):
        copier().run({"x": X}, out=out)


def test_an_output_of_free_shape_must_match_the_run():
    session, inputs = Session(doubler(), threads=1), {"x": np.float32([1, 2, 3])}
    y = np.zeros(3, F32)
    assert session.run(inputs, out={"y": y})["y"] is y
    for size, message in ((0, "has room for 0"), (2, "has room for 8"), (4, r"this run's output has \[3\]")):
        with pytest.raises(Error, match=message):
            session.run(inputs, out={"y": np.zeros(size, F32)})
    assert session.run(inputs)["y"].tolist() == y.tolist() == [2, 4, 6]


def test_large_fresh_outputs_are_aligned():
    x = np.arange(5001, dtype=F32)
    session = copier(x.shape)
    for y in [session.run({"x": x})["y"] for _ in range(8)]:
        assert y.ctypes.data % 64 == 0
        assert np.array_equal(y, x)


def test_a_very_large_output_is_reused_only_once_every_view_of_it_is_gone():
    x = np.ones(8 << 20, F32)
    session = copier(x.shape)
    view = session.run({"x": x})["y"][:5]
    second = session.run({"x": 2 * x})["y"]
    assert view.tolist() == [1] * 5
    address = view.ctypes.data
    del view
    third = session.run({"x": 3 * x})["y"]
    assert third.ctypes.data == address
    assert (second == 2).all() and (third == 3).all()


def test_an_input_that_changes_form_between_runs_is_checked_again():
    session = copier()
    session.run({"x": X})
    assert session.run({"x": np.asfortranarray(X)})["y"].tolist() == X.tolist()
    for inputs, message in (
        ({"x": X.T.copy()}, "has size 3"),
        ({"x": X.view(np.int32)}, "type"),
        ({"w": X}, "missing"),
    ):
        with pytest.raises(Error, match=message):
            session.run(inputs)


def test_an_output_too_large_for_memory_is_named():
    session = Session(bundle(Assembler(), outputs=[TensorSpec("y", F32, (2**60,))]))
    with pytest.raises(Error, match="not enough memory for the output 'y'"):
        session.run({})
