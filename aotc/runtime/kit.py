"""The files with which a C or C++ project uses the runtime on one target."""

import shutil
from pathlib import Path

from aotc.compiler.targets import Target
from aotc.files import make_directory, write_atomically
from aotc.runtime import cross
from aotc.runtime.build import source_directory

# Both files find the others from their own place, so that the directory can move.
_CMAKE_PACKAGE = """\
# find_package(aotc) defines aotc::aotc, the runtime for {target}.
if(NOT TARGET aotc::aotc)
  add_library(aotc::aotc STATIC IMPORTED)
  set_target_properties(aotc::aotc PROPERTIES
    IMPORTED_LOCATION "${{CMAKE_CURRENT_LIST_DIR}}/libaotc.a"
    INTERFACE_INCLUDE_DIRECTORIES "${{CMAKE_CURRENT_LIST_DIR}}"
    INTERFACE_LINK_LIBRARIES "{libraries}")
endif()
"""
_PKG_CONFIG = """\
Name: aotc
Description: The aotc runtime for {target}
Version: {version}
Cflags: -I${{pcfiledir}}
Libs: -L${{pcfiledir}} -laotc {libraries}
"""


def write_kit(target: Target, directory: Path, version: str) -> list[Path]:
    """Builds everything before it writes anything, and returns the files."""
    fields = {"target": target.name, "version": version, "libraries": "" if target.is_bare_metal else "-pthread"}
    runner = cross.runner(target, cross.Libc.MUSL)
    files = {
        "libaotc.a": cross.runtime_library(target, cross.Libc.GLIBC).read_bytes(),
        "aotc.h": (source_directory() / "include/aotc.h").read_bytes(),
        "aotc-config.cmake": _CMAKE_PACKAGE.format_map(fields).encode(),
        "aotc.pc": _PKG_CONFIG.format_map(fields).encode(),
        runner.name: runner.read_bytes(),
    }
    make_directory(directory)
    for name, content in files.items():
        write_atomically(directory / name, content)
    shutil.copymode(runner, directory / runner.name)
    return [directory / name for name in files]
