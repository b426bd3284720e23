"""Turns kedge's errors into exceptions, and keeps those of user functions."""
import enum
import itertools
import math
import time
from collections.abc import Iterator
from ctypes import c_void_p
from typing import Any

from . import _abi

# A wait returns to Python this often, which is when Ctrl-C takes effect.
WAIT_SLICE_MS = 20


class Status(enum.IntEnum):
    """What kind of error it is, as `kedge_status` in kedge.h."""
    OK = 0
    INVALID = 1
    CYCLE = 2
    LIMIT = 3
    NO_MEMORY = 4
    UNSUPPORTED = 5
    DRIVER = 6
    DEVICE_LOST = 7
    CALLBACK = 8
    CHECK = 9
    CANCELLED = 10
    TIMEOUT = 11
    DEADLOCK = 12
    IO = 13


class Error(RuntimeError):
    """kedge has refused a call, or a run has failed or was cancelled."""

    def __init__(self, message: str, status: Status = Status.INVALID) -> None:
        super().__init__(message)
        self.status = status


class Skip(Exception):
    """A callback raises this to skip the nodes that need its results. The run
    does not fail."""


def exception_of(error: _abi.Error) -> Error:
    return Error(error.message.decode(errors="replace"), Status(error.status))


def check(function: Any, *arguments: object) -> None:
    """Calls a function of kedge.h whose last parameter is `error`."""
    error = _abi.Error()
    if function(*arguments, error):
        raise exception_of(error)


def create(function: Any, *arguments: object) -> int:
    handle = c_void_p()
    check(function, *arguments, handle)
    return handle.value or 0


def text_from(function: Any, handle: int) -> str:
    error = _abi.Error()
    text = _abi.write_to_text(function, handle, error)
    if text is None:
        raise exception_of(error)
    return text


def wait_slices(timeout: float | None, subject: str) -> Iterator[int]:
    """Yields the milliseconds for each try, until it raises TimeoutError."""
    deadline = math.inf if timeout is None else time.monotonic() + timeout
    while True:
        left_ms = max(deadline - time.monotonic(), 0) * 1000
        yield math.ceil(min(left_ms, WAIT_SLICE_MS))
        if time.monotonic() >= deadline:
            raise TimeoutError(
                f"{subject} has not ended after {timeout} s, and goes on")


class Failures(dict[int, BaseException]):
    """The exceptions of user functions. C knows each by the code that its
    node fails with, and gives that code back in the error."""

    # An exception holds its frames and their arrays. Past this many, the
    # error has only the exception's text.
    MOST_KEPT = 64
    codes = itertools.count()
    interrupt: BaseException | None = None

    def add(self, exception: BaseException) -> int:
        code = 2 + next(self.codes) % 2**30
        if len(self) < self.MOST_KEPT:
            self[code] = exception
        if isinstance(exception, KeyboardInterrupt):
            self.interrupt = exception
        return code

    def raise_interrupt(self) -> None:
        """Ctrl-C can land in an enqueue function that kedge calls on the main
        thread. It must still reach the code that called kedge."""
        interrupt, self.interrupt = self.interrupt, None
        if interrupt:
            raise interrupt

    def explain(self, error: _abi.Error) -> BaseException:
        found = self.get(error.code)
        # One Ctrl-C is raised once. After that it is only its node's failure.
        was_raised = (isinstance(found, KeyboardInterrupt)
                      and found is not self.interrupt)
        if (found is not None and not was_raised
                and error.status == Status.CALLBACK):
            return found
        exception = exception_of(error)
        if error.status in (Status.CALLBACK, Status.CANCELLED):
            exception.__cause__ = found
        return exception
