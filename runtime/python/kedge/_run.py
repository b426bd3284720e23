"""Runs: waiting for them, and keeping alive what they use."""
import asyncio
import contextlib
import os
from collections.abc import Generator, Sequence
from typing import TYPE_CHECKING, Any

from . import _abi, _callbacks, _native
from ._abi import lib
from ._errors import (WAIT_SLICE_MS, Error, Failures, Status, exception_of,
                      text_from, wait_slices)

if TYPE_CHECKING:
    from ._nodes import Node
    from ._plan import Plan

# C points to each run that has not ended, to its functions and to its arrays.
# Hearing of each end would cost a worker and the GIL. So a run stays here
# until a wait sees it end, or a later submit does.
in_flight: dict["Run", None] = {}
# These have failed, and no one has waited for them yet.
failed_unseen: dict["Run", None] = {}
MOST_FAILED_UNSEEN = 16
FEWEST_TO_REAP = 4

os.register_at_fork(after_in_child=in_flight.clear)
os.register_at_fork(after_in_child=failed_unseen.clear)


class Run(_native.Run):
    """One execution of a plan. It goes on whether or not it is kept, and it
    can be awaited."""
    _reap_at = FEWEST_TO_REAP  # how many runs in flight prompt the next look
    _has_ended = False
    _error: _abi.Error | None = None
    _is_stalled = False
    _ended: asyncio.Event | None = None

    def __init__(self, plan: "Plan", loop: asyncio.AbstractEventLoop | None,
                 needs_loop: bool) -> None:
        self._plan, self._failures = plan, Failures()
        self._arrays: list[object] = []
        self._awaiting_loop, self._loop = loop, loop if needs_loop else None

    def wait(self, timeout: float | None = None) -> None:
        """Waits for the end, and raises what made the run fail: a function's
        own exception, or a kedge.Error. After `timeout` seconds it raises
        TimeoutError. The run goes on after that, and after Ctrl-C."""
        self._wait_for_end(timeout)
        if self._error:
            failed_unseen.pop(self, None)
            raise self._failures.explain(self._error)

    def __await__(self) -> Generator[Any, None, None]:
        """As `wait`. Cancelling the awaiting task cancels the run."""
        return self._await_result().__await__()

    def done(self) -> bool:
        """Whether the run has ended, in any way."""
        return self._poll(0)

    def cancel(self) -> None:
        """Skips the nodes that have not started, and cancels the tasks of
        `async def` callbacks. It does not wait."""
        lib.kedge_run_cancel(self._handle)

    def outcome(self, node: "Node") -> str:
        """Is "done", "failed" or "skipped", or "unknown" before the end."""
        code: int = lib.kedge_run_outcome(self._handle, node._handle)
        return _abi.OUTCOMES[code]

    def report(self) -> str:
        """Tells what the run waits for, or how it ended and, if it was traced,
        what limited its speed."""
        return text_from(lib.kedge_run_write_report, self._handle)

    def trace(self) -> str:
        """The timeline of a traced run that has ended, as Chrome trace JSON.
        """
        return text_from(lib.kedge_run_write_trace, self._handle)

    @property
    def _ordinals(self) -> Sequence[int]:
        return self._plan._runtime._ordinals

    @property
    def _owners(self) -> object:
        return self._plan._allocation, self._arrays

    def _start(self, params: bytes, bindings: bytes, streams: bytes,
               trace: bool) -> None:
        if self._awaiting_loop:
            self._ended = asyncio.Event()
        try:
            in_flight[self] = None
            refusal = self._submit(self._plan._handle, params, bindings,
                                   streams, trace, self._ended is not None)
        finally:
            if not self._handle:
                in_flight.pop(self, None)
        if refusal:
            raise exception_of(_abi.Error.from_buffer_copy(refusal))
        if self._failures.interrupt:
            self._failures.raise_interrupt()

    def _join(self, streams: list[bytes], has_callbacks: bool) -> None:
        """The run's own failure is left to whoever waits for it."""
        if has_callbacks:  # Unlike C's join, this wait takes Ctrl-C.
            self._wait_for_end(None)
            return
        error = _abi.Error()
        for stream in map(_abi.Stream.from_buffer_copy, streams):
            if lib.kedge_run_join(self._handle, stream, error):
                self._wait_for_end(None)

    def _poll(self, timeout_ms: int) -> bool:
        """Returns whether the run has ended, and then lets go of its arrays.
        """
        if self._has_ended:
            return True
        result = self._wait(timeout_ms)
        if result is False:
            if timeout_ms:
                _callbacks.fail_orphans()
            return False
        if result:
            self._note_error(_abi.Error.from_buffer_copy(result))
        self._has_ended, self._arrays = True, []
        in_flight.pop(self, None)
        return True

    def _note_error(self, error: _abi.Error) -> None:
        if error.status == Status.DEADLOCK:
            raise Error("a node's function cannot wait for a run, which may "
                        "need its thread", Status.DEADLOCK)
        is_news = self._error is None and error.status != Status.CANCELLED
        self._error = error
        if (is_news and len(failed_unseen) < MOST_FAILED_UNSEEN
                and not isinstance(self._failures.get(error.code),
                                   KeyboardInterrupt)):
            failed_unseen[self] = None

    def _wait_for_end(self, timeout: float | None) -> None:
        if timeout is None and not self._loop and self._poll(WAIT_SLICE_MS):
            return
        if self._needs_this_thread() and not self.done():
            raise Error("the run's async callbacks need this thread's event "
                        "loop: await the run", Status.DEADLOCK)
        for slice_ms in wait_slices(timeout, "the run"):
            if self._poll(slice_ms):
                return

    def _needs_this_thread(self) -> bool:
        """Whether a wait here would stop the loop that the run needs."""
        return bool(self._loop) and self._loop is asyncio._get_running_loop()

    def _announce_end(self) -> None:
        """kedge calls this on a worker, for a run from an event loop."""
        assert self._awaiting_loop and self._ended
        with contextlib.suppress(RuntimeError):  # The loop may be closed.
            self._awaiting_loop.call_soon_threadsafe(self._ended.set)

    async def _await_end(self) -> None:
        try:
            if self._ended and (
                    self._awaiting_loop is asyncio.get_running_loop()):
                await self._ended.wait()
                while not self._poll(1):  # The worker is about to return.
                    pass
            while not self.done():
                await asyncio.to_thread(self._poll, WAIT_SLICE_MS)
        except asyncio.CancelledError:
            self.cancel()
            raise

    async def _await_result(self) -> None:
        await self._await_end()
        self.wait()

    def _reap_others(self) -> None:
        """Looks at every run whenever their number has doubled."""
        if len(in_flight) >= Run._reap_at:
            for run in list(in_flight):
                run.done()
            Run._reap_at = max(FEWEST_TO_REAP, 2 * len(in_flight))
