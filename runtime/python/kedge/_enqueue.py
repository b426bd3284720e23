"""Enqueue nodes: functions that put a library's work on a node's stream."""
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from . import _abi, _cupy, _torch
from ._functions import Context, Function
from ._spans import DeviceArray, Region, numpy_array

# Making a library's arrays takes longer than its launches, so a node keeps
# them for this many sets of addresses.
MOST_KEPT = 32


class PlainCaller:
    """Calls functions that find their stream in their arrays, or need none."""

    def __init__(self, wrap: Callable[[Region], Any]) -> None:
        self.wrap = wrap

    def call(self, function: Callable[..., object], values: list[Any]) -> None:
        function(*values)


Caller = PlainCaller | _cupy.Caller | _torch.Caller


def library_of(arrays: object) -> str:
    name = "cupy" if arrays is None else getattr(arrays, "__name__", None)
    if name not in ("cupy", "torch", "kedge"):
        raise TypeError("`arrays` is one of the modules cupy, torch and "
                        f"kedge, not {arrays!r}")
    return str(name)


class Enqueue(Function):
    def __init__(self, function: Callable[..., object],
                 arguments: Sequence[object], name: str,
                 live_graph: Context | None, library: str,
                 replayable: bool) -> None:
        super().__init__(function, arguments, name, live_graph)
        if inspect.iscoroutinefunction(function):
            raise TypeError("an enqueue function cannot be async: use `call`")
        self.library, self.replayable = library, replayable
        # Each run in flight has a stream of its own, and so a pool of its own.
        self.callers: dict[int, Caller] = {}
        self.ready: dict[tuple[int, bytes], tuple[Caller, list[Any]]] = {}

    def __call__(self, task: int, run: Context | None, stream: int, place: int,
                 spans: bytes) -> int:
        caller, values = (self.ready.get((stream, spans))
                          or self.prepare(run, stream, place, spans))
        caller.call(self.function, values)
        return 0

    def prepare(self, run: Context | None, stream: int, place: int,
                spans: bytes) -> tuple[Caller, list[Any]]:
        if stream not in self.callers:
            ordinals = self.context(run)._ordinals
            self.callers[stream] = self.make_caller(
                stream, ordinals[place - _abi.FIRST_DEVICE])
        caller = self.callers[stream]
        prepared = caller, self.arguments.fill(spans, caller.wrap)
        if len(self.ready) >= MOST_KEPT:
            self.ready.clear()
        if not self.arguments.has_params:
            self.ready[stream, spans] = prepared
        return prepared

    def make_caller(self, stream: int, ordinal: int) -> Caller:
        """There is no stream on the CPU backend."""
        if not stream and self.library == "torch":
            return PlainCaller(lambda region: _torch.tensor_of(region, None))
        if not stream:
            return PlainCaller(numpy_array)
        if self.library == "kedge":
            return PlainCaller(lambda region: DeviceArray(region, stream))
        library: Any = _torch if self.library == "torch" else _cupy
        kind = library.PoolCaller if self.replayable else library.Caller
        caller: Caller = kind(stream, ordinal)
        return caller

    def fail(self, task: int, run: Any, exception: BaseException) -> int:
        """A library may refuse under a capture what it does on a stream. The
        function is then called again there."""
        if (isinstance(exception, Exception)
                and _abi.lib.kedge_task_abandon_capture(task)):
            return 0
        return super().fail(task, run, exception)
