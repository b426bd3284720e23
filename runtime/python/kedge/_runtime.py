"""Runtimes, and what happens to them when Python exits."""
import atexit
import os
import sys
import traceback
import weakref
from collections.abc import Sequence
from ctypes import c_int, py_object, pythonapi
from typing import TYPE_CHECKING, Literal, NamedTuple

from . import _abi, _callbacks, _native, _run
from ._abi import lib
from ._errors import Error, Status, check, create
from ._memory import Memory
from ._nodes import count_of

if TYPE_CHECKING:
    from ._live import LiveGraph

# At the exit, a callback or a kernel that has started gets this long to end.
EXIT_GRACE_MS = 2000

runtimes: "weakref.WeakSet[Runtime]" = weakref.WeakSet()
# A live graph uses its homes until it is closed, even if no one refers to it.
live_graphs: dict["LiveGraph", None] = {}
os.register_at_fork(after_in_child=runtimes.clear)
os.register_at_fork(after_in_child=live_graphs.clear)


class Device(NamedTuple):
    name: str
    ordinal: int
    capability: tuple[int, int]
    memory: int  # in bytes
    note: str  # why CUDA is not used, or which GPUs were left out


class Runtime:
    """Devices and worker threads.

    By default it has every GPU, or else the CPU backend. `devices` lists the
    ordinals to open, and `workers` is the number of threads for callbacks.
    `check` catches nodes that do what they have not declared. Without
    `rewrite`, each kernel is launched exactly as it was compiled.

    The end of a `with` block finishes the work and then closes the runtime.
    After an exception it only closes.
    """

    def __init__(self, backend: Literal["cuda", "cpu"] | None = None, *,
                 devices: Sequence[int] = (), workers: int = 0,
                 check: bool = False, rewrite: bool = True) -> None:
        if backend not in _abi.BACKENDS:
            raise ValueError(f'a backend is "cuda" or "cpu", not {backend!r}')
        ordinals = [count_of(ordinal, "devices", 2**31) for ordinal in devices]
        self._handle = create(lib.kedge_runtime_open, _abi.RuntimeDesc(
            backend=_abi.BACKENDS[backend], device_count=len(ordinals),
            ordinals=(c_int * len(ordinals))(*ordinals) if ordinals else None,
            workers=count_of(workers, "workers", 2**31), check=check,
            no_rewrite=not rewrite))
        # The collector may run in a callback, so this close must not wait.
        self._finalizer = weakref.finalize(self, _native.close_runtime,
                                           self._handle, 0)
        self._finalizer.atexit = False
        runtimes.add(self)
        infos = [self._describe(index)
                 for index in range(lib.kedge_device_count(self._handle))]
        is_cuda = infos[0].backend == _abi.BACKENDS["cuda"]
        self.backend: Literal["cuda", "cpu"] = "cuda" if is_cuda else "cpu"
        self.devices = tuple(
            Device(info.name.decode(), info.ordinal,
                   (info.capability_major, info.capability_minor), info.memory,
                   info.note.decode(errors="replace")) for info in infos)
        self._ordinals = [device.ordinal for device in self.devices]

    def __repr__(self) -> str:
        names = ", ".join(device.name for device in self.devices)
        return f"<kedge.Runtime on {self.backend}: {names}>"

    def __enter__(self) -> "Runtime":
        return self

    def __exit__(self, exception_type: object, *details: object) -> None:
        try:
            if exception_type is None:
                self.finish()
        finally:
            self.close()

    async def __aenter__(self) -> "Runtime":
        return self

    async def __aexit__(self, exception_type: object,
                        *details: object) -> None:
        try:
            while exception_type is None and (runs := self._runs()):
                for run in runs:
                    await run._await_end()
        except BaseException:
            self.close()
            raise
        self.__exit__(exception_type)

    def finish(self) -> None:
        """Waits for every run and live graph. Raises the failure of the first
        run that no one has waited for, or that of a live graph."""
        while runs := self._runs():  # A callback may submit more of them.
            for run in runs:
                run._wait_for_end(None)
        for graph in self._live_graphs():
            graph.finish()
        for run in self._take_failed_runs():
            run.wait()

    def close(self) -> None:
        """Cancels the runs, waits for the nodes that have started, and closes
        the live graphs. It prints the failures that no one has waited for."""
        if _native.is_in_call():
            raise Error("a node's function cannot close a runtime, which "
                        "would wait for that function", Status.DEADLOCK)
        status = self._close(-1)
        if status == Status.IO:
            raise Error("a file that a KEDGE_ variable names could not be "
                        "written", status)
        if status == Status.CHECK:
            raise Error("check mode has found a fault", status)

    def trim(self) -> int:
        """Frees the memory that is pooled for reuse, and returns its bytes."""
        return int(lib.kedge_runtime_trim(self._open_handle()))

    def _close(self, timeout_ms: int) -> Status:
        if not self._finalizer.detach():
            return Status.OK
        runs = self._runs()
        for run in runs:
            loop = run._loop
            run._is_stalled = bool(
                loop and (run._needs_this_thread() or not loop.is_running()))
            if run._is_stalled:
                run.cancel()
        # kedge tells a task of a cancel only once, and may have done so.
        for task in list(_callbacks.pending.values()):
            if task.context._is_stalled:
                task.cancel()
        handle, self._handle = self._handle, 0
        status = Status(_native.close_runtime(handle, timeout_ms))
        for run in runs:
            run.done()
        if status != Status.TIMEOUT:
            for graph in self._live_graphs():
                graph._destroy()
        for run in self._take_failed_runs():
            assert run._error
            print("A kedge run has failed, and no one waited for it:",
                  file=sys.stderr)
            traceback.print_exception(run._failures.explain(run._error))
        return status

    def _runs(self) -> list[_run.Run]:
        return [run for run in list(_run.in_flight)
                if run._plan._runtime is self]

    def _take_failed_runs(self) -> list[_run.Run]:
        runs = [run for run in list(_run.failed_unseen)
                if run._plan._runtime is self]
        for run in runs:
            _run.failed_unseen.pop(run, None)
        return runs

    def _live_graphs(self) -> list["LiveGraph"]:
        return [graph for graph in list(live_graphs) if graph._runtime is self]

    def _open_handle(self) -> int:
        if not self._handle:
            raise Error("the runtime is closed", Status.CANCELLED)
        return self._handle

    def _describe(self, index: int) -> _abi.DeviceInfo:
        info = _abi.DeviceInfo()
        check(lib.kedge_device_describe, self._handle,
              _abi.FIRST_DEVICE + index, info)
        return info

    def _place_of(self, ordinal: int | None, subject: str) -> int:
        if ordinal is None:
            return _abi.FIRST_DEVICE
        if ordinal not in self._ordinals:
            raise ValueError(f"{subject} is on GPU {ordinal}, but the runtime "
                             f"has only {self._ordinals}")
        return _abi.FIRST_DEVICE + self._ordinals.index(ordinal)

    def _place_of_array(self, memory: Memory, subject: str) -> int:
        if self.backend == "cpu":
            raise ValueError(f"{subject} is on a GPU, but the runtime has the "
                             f"CPU backend: {self.devices[0].note}")
        return self._place_of(memory.ordinal, subject)


@atexit.register
def close_all() -> None:
    """What does not end in time is left behind. kedge's threads then go on
    while Python is torn down, so they must neither enter it nor find their
    arrays freed."""
    try:
        for runtime in list(runtimes):
            runtime._close(EXIT_GRACE_MS)
    finally:
        pythonapi.Py_IncRef(py_object([*_run.in_flight, *live_graphs]))
        _native.shut_out_calls()
