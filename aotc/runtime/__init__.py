"""The Python binding of the C runtime. Nothing here imports the compiler."""

from aotc.runtime.library import cpu_has, host_architecture
from aotc.runtime.session import Session

__all__ = ["Session", "cpu_has", "host_architecture"]
