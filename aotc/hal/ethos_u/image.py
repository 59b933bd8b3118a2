"""The executable that runtime_c/src/drivers/ethos_u.c runs: a header, the command stream and the weights."""

import struct

from aotc.hal.ethos_u.vela import Compiled
from aotc.packaging.format import align

_HEADER = struct.Struct("<4s7I")
_SPAN = struct.Struct("<2I")


def scratch_bytes(compiled: Compiled) -> int:
    """Whole cache lines, so that the driver can invalidate them."""
    return align(compiled.scratch_bytes)


def write_image(compiled: Compiled) -> bytes:
    tensors = b"".join(_SPAN.pack(place.start, len(place)) for place in (*compiled.inputs, *compiled.outputs))
    payload_offset = align(_HEADER.size + len(tensors))
    weights_offset = align(payload_offset + len(compiled.payload))
    header = _HEADER.pack(
        b"ETU1",
        *(scratch_bytes(compiled), len(compiled.inputs), len(compiled.outputs)),
        *(payload_offset, len(compiled.payload), weights_offset, len(compiled.weights)),
    )
    with_payload = (header + tensors).ljust(payload_offset, b"\0") + compiled.payload
    return with_payload.ljust(weights_offset, b"\0") + compiled.weights
