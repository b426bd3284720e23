"""The extension, whose source is in ../native. An error is the bytes of a
kedge_error, and a handle or a C function is its address."""
from typing import Literal

CALL_FUNCTION: int
CANCEL_FUNCTION: int
OPEN_NOTHING: int
RELEASE_OBJECT: int

def close_runtime(runtime: int, timeout_ms: int, /) -> int: ...
def is_in_call() -> bool: ...
def shut_out_calls() -> None: ...

class Run:
    @property
    def _handle(self) -> int: ...
    def _submit(self, plan: int, params: bytes, bindings: bytes,
                streams: bytes, traces: bool, announces: bool,
                /) -> bytes | None: ...
    # False means that the run goes on.
    def _wait(self, timeout_ms: int, /) -> bytes | None | Literal[False]: ...
