"""Callback nodes: Python functions and coroutines that get NumPy arrays."""
import asyncio
import contextlib
import functools
import inspect
import os
import threading
import warnings
import weakref
from collections.abc import Callable, Coroutine, Sequence
from typing import Any

from . import _abi
from ._abi import lib
from ._errors import Skip
from ._functions import Context, Function
from ._spans import Region, numpy_array

pending: dict[int, "Pending"] = {}  # by the address of the kedge_task
own_loop_lock = threading.Lock()


@functools.cache
def start_own_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="kedge callbacks",
                     daemon=True).start()
    return loop


def own_loop() -> asyncio.AbstractEventLoop:
    """Serves coroutines where the caller has no event loop, or blocks it."""
    with own_loop_lock:
        return start_own_loop()


os.register_at_fork(after_in_child=start_own_loop.cache_clear)
os.register_at_fork(after_in_child=pending.clear)


def fail_orphans() -> None:
    """A loop that is closed drops its work, and tells no one."""
    for task in list(pending.values()):
        if task.loop.is_closed():
            task.abandon(RuntimeError("the callback's event loop is closed"))


def is_async(function: object) -> bool:
    return (inspect.iscoroutinefunction(function)
            or inspect.iscoroutinefunction(getattr(function, "__call__")))


class Loan:
    """The arrays of one call, which point into memory that later nodes reuse.

    Each is a view of a base array. NumPy gives its slices the same base, so
    the base's life tells whether any slice is left.
    """

    def __init__(self, context: Context) -> None:
        self.owners = context._owners
        self.arrays: list[tuple[weakref.ref[Any], weakref.ref[Any]]] = []

    def lend(self, region: Region) -> Any:
        base = numpy_array(region, self.owners)
        array = base.view()
        if region.bytes:
            self.arrays.append((weakref.ref(array), weakref.ref(base)))
        return array

    def end(self) -> bool:
        """An array that is still in use, as by a list or a traceback, gets a
        copy of its data. A slice cannot, so this returns whether one is left.
        """
        for reference, _ in self.arrays:
            array = reference()
            if array is not None:
                array.__setstate__(
                    (array.shape, array.dtype, False, array.tobytes()))
        return any(base() is not None for _, base in self.arrays)


class Callback(Function):
    def __init__(self, function: Callable[..., object],
                 arguments: Sequence[object], name: str,
                 live_graph: Context | None) -> None:
        super().__init__(function, arguments, name, live_graph)
        self.is_async = is_async(function)

    def __call__(self, task: int, run: Context | None, stream: int, place: int,
                 spans: bytes) -> int:
        context = self.context(run)
        loan, code = Loan(context), 0
        try:
            result = self.function(*self.arguments.fill(spans, loan.lend))
            if isinstance(result, Coroutine):
                loop = context._loop if self.is_async else None
                Pending(self, task, context, loan, result, loop or own_loop())
                return _abi.PENDING
            del result
        except Skip:
            code = _abi.SKIP
        except BaseException:
            loan.end()
            raise
        if loan.end():
            self.warn_of_slice()
        return code

    def warn_of_slice(self) -> None:
        warnings.warn(f'node "{self.name}" has kept a slice of an argument, '
                      "whose memory will be reused: keep a copy instead",
                      RuntimeWarning)

    def cancel(self, task: int) -> None:
        """kedge calls this when the run of a pending task is cancelled."""
        found = pending.get(task)
        if found:
            found.cancel()


class Pending:
    """A coroutine that runs on an event loop, while its node holds no thread.
    """

    def __init__(self, callback: Callback, task: int, context: Context,
                 loan: Loan, coroutine: Coroutine[Any, Any, object],
                 loop: asyncio.AbstractEventLoop) -> None:
        self.callback, self.task, self.context = callback, task, context
        self.loan, self.coroutine, self.loop = loan, coroutine, loop
        self.future: asyncio.Task[object] | None = None
        self.unfinished = threading.Lock()  # Whoever takes it ends the task.
        pending[task] = self
        try:
            loop.call_soon_threadsafe(self.start)
        except RuntimeError as closed:
            self.abandon(closed)

    def start(self) -> None:
        if self.unfinished.locked():
            self.coroutine.close()
            return
        self.future = self.loop.create_task(self.coroutine)
        self.future.add_done_callback(self.end)

    def end(self, future: "asyncio.Task[object]") -> None:
        try:
            future.result()
        except BaseException as exception:
            self.finish(exception)
        else:
            self.finish(None)

    def finish(self, exception: BaseException | None) -> None:
        if not self.unfinished.acquire(blocking=False):
            return
        del pending[self.task]
        code = 0
        if isinstance(exception, Skip) or (
                isinstance(exception, asyncio.CancelledError)
                and lib.kedge_task_cancelled(self.task)):
            code = _abi.SKIP
        elif exception is not None:
            code = self.callback.fail(self.task, self.context, exception)
        try:
            if self.loan.end() and exception is None:
                self.callback.warn_of_slice()
        finally:
            lib.kedge_task_finish(self.task, code)

    def cancel(self) -> None:
        """The coroutine gets to clean up first, if its loop can run it."""
        def cancel_on_loop() -> None:
            if self.future:
                self.future.cancel()

        with contextlib.suppress(RuntimeError):  # The loop may be closed.
            self.loop.call_soon_threadsafe(cancel_on_loop)
        if self.context._is_stalled or self.loop.is_closed():
            self.abandon(asyncio.CancelledError())

    def abandon(self, exception: BaseException) -> None:
        """Ends the task without its loop's help."""
        if not self.future:
            self.coroutine.close()
        self.finish(exception)
