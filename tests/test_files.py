import pytest

from aotc import cache, files, toolchain
from aotc.errors import Error


def test_a_failed_write_keeps_the_old_file(tmp_path):
    path = tmp_path / "out"
    files.write_atomically(path, b"old")
    with pytest.raises(KeyboardInterrupt), files.atomic_writer(path) as stream:
        stream.write(b"new")
        raise KeyboardInterrupt
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"old"]


@pytest.mark.parametrize("name", [".", "missing/out"])
def test_an_unwritable_path_is_named(tmp_path, name):
    with pytest.raises(Error, match="cannot write"):
        files.write_atomically(tmp_path / name, b"")


def test_an_unusable_cache_gives_way_to_a_temporary_one(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("AOTC_CACHE_DIR", str(tmp_path / "file/cache"))
    assert cache.cache_directory().is_dir()


def test_a_compiler_error_is_passed_on(tmp_path):
    (tmp_path / "bad.c").write_text("#error out of cheese\n")
    with pytest.raises(toolchain.ToolchainError, match="out of cheese"):
        toolchain.cc("-c", "bad.c", cwd=tmp_path)
