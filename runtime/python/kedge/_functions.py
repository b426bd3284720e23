"""The user's functions as kedge calls them, through native/calls.c."""
import asyncio
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from ._abi import lib
from ._errors import Failures
from ._spans import Arguments


class Context(Protocol):
    """The run or the live graph on whose behalf a function is called."""
    _failures: Failures
    _loop: asyncio.AbstractEventLoop | None  # for `async def` callbacks
    _is_stalled: bool  # That loop will not run them any more.

    @property
    def _ordinals(self) -> Sequence[int]:
        """The GPU of each device."""

    @property
    def _owners(self) -> object:
        """What keeps the memory of the function's views alive."""


def name_of(function: object) -> str:
    function = getattr(function, "func", function)  # as of functools.partial
    return str(getattr(function, "__name__", type(function).__name__))


class Function:
    """The `user` of a node. A subclass's __call__ takes the task, the run or
    None, the stream, the place and the spans, and returns kedge's code."""

    def __init__(self, function: Callable[..., object],
                 arguments: Sequence[object], name: str,
                 live_graph: Context | None) -> None:
        if not callable(function):
            raise TypeError(f"{function!r} cannot be called")
        self.function, self.arguments = function, Arguments(arguments)
        self.name, self.live_graph = name, live_graph

    def context(self, run: Context | None) -> Context:
        context = run or self.live_graph
        assert context
        return context

    def fail(self, task: int, run: Any, exception: BaseException) -> int:
        """Gets whatever __call__ raises, and returns the code for it."""
        note = f'It was raised in node "{self.name}" of a kedge graph.'
        text = f"{type(exception).__name__}: {exception}"
        if note not in getattr(exception, "__notes__", ()):
            exception.add_note(note)
        lib.kedge_task_fail(task, text.encode(errors="replace"))
        return self.context(run)._failures.add(exception)
