"""The executable specification of the IR: `verify(program, allowed)` raises `InternalError` on a broken program.

| module      | its rules                                                                |
| ----------- | ------------------------------------------------------------------------ |
| `stages`    | which operations a program may hold at each stage                        |
| `structure` | declared operands and attributes, terminators, where symbols come from   |
| `scopes`    | values and symbols are defined once, before use, and within their region |
| `tensors`   | the types, shapes and attributes of the graph dialect                    |
| `bodies`    | the types and the indices of the scalar dialect                          |
| `host`      | the host and buffer dialects                                             |

Sizes that are symbolic break a rule only if they are certain to. The builders guard the rest with run-time checks.
"""

import os

from aotc.ir.verifier.stages import BUFFERIZED, DECOMPOSED, NAMED, OUTLINED
from aotc.ir.verifier.structure import verify

__all__ = ["BUFFERIZED", "DECOMPOSED", "NAMED", "OUTLINED", "is_wanted", "verify"]


def is_wanted(wants_dumps: bool) -> bool:
    """Verifying would double the time that the passes take."""
    return wants_dumps or bool(os.environ.get("AOTC_VERIFY_IR"))
