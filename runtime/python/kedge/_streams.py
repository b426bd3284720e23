"""The application's CUDA streams."""
import operator
import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

# Returns the handle of the stream that an array's library is using now, and
# an object that keeps that stream alive.
StreamSource = Callable[[], tuple[int, object]]
LEGACY_DEFAULT = 1  # CU_STREAM_LEGACY, which kedge.h calls 0
STREAM = struct.Struct("Pi0P")  # kedge_stream


@dataclass(frozen=True)
class Stream:
    """A CUstream that its holder does not own."""
    handle: int

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.handle


def listed(streams: object) -> list[object]:
    return list(streams) if isinstance(streams, (list, tuple)) else [streams]


def handle_of(stream: Any) -> int:
    protocol = getattr(stream, "__cuda_stream__", None)
    if protocol is not None:  # In its first edition it was an attribute.
        version, handle = protocol() if callable(protocol) else protocol
        if version != 0:
            raise TypeError(f"__cuda_stream__ has version {version}, not 0")
    elif isinstance(stream, int):
        handle = stream
    else:  # Releases of PyTorch and CuPy from before the protocol have these.
        handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", None))
    if handle is None:
        raise TypeError(f"{stream!r} is no stream: it has no __cuda_stream__")
    return 0 if handle == LEGACY_DEFAULT else operator.index(handle)


def ordinal_of(stream: Any) -> int | None:
    """The protocol names no GPU, but PyTorch's and CuPy's streams do."""
    found = getattr(stream, "device_index", getattr(stream, "device_id", -1))
    return found if isinstance(found, int) and found >= 0 else None
