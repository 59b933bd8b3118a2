"""Compiles in another process, which is given little memory and little CPU time."""

import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

_SECONDS, _BYTES = 15, 500_000_000


def worker():
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def compile_capped(model):
    """The size of the bundle. Over a cap, there is a `MemoryError`, or the process is killed."""
    import aotc.driver  # So that what the imports take is not counted.
    import aotc.importer.onnx.model

    used = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
    for kind, cap in (
        (resource.RLIMIT_CPU, int(time.process_time()) + _SECONDS),
        (resource.RLIMIT_DATA, used + _BYTES),
    ):
        resource.setrlimit(kind, (cap, resource.getrlimit(kind)[1]))
    return aotc.compile(model).data.nbytes
