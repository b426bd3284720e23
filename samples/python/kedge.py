"""kedge for buffers of float32. Use it on the thread that opens the runtime.

C holds no reference to a Python object, so the runtime holds each callback
and each home for as long as a run may use it.
"""
import asyncio
import itertools
import weakref
from array import array
from collections.abc import Callable, Sequence
from ctypes import (addressof, c_char, c_float, c_int, c_void_p, pointer,
                    sizeof)
from typing import Any

import abi
from abi import Arg, Binding, View, lib

read: Callable[[View], Arg] = lib.kedge_read
write: Callable[[View], Arg] = lib.kedge_write
param: Callable[[int, int], Arg] = lib.kedge_param
part: Callable[[View, int, int], View] = lib.kedge_slice


class Failure(Exception):
    def __init__(self, error: abi.Error) -> None:
        super().__init__(error.message.decode(errors="replace"))


def call(function: Any, *arguments: object) -> None:
    error = abi.Error()
    if function(*arguments, error):
        raise Failure(error)


def create(function: Any, *arguments: object) -> c_void_p:
    handle = c_void_p()
    call(function, *arguments, handle)
    return handle


def listed(args: Sequence[Arg]) -> abi.Args:
    return abi.Args((Arg * len(args))(*args), len(args))


def floats(span: abi.Span) -> memoryview:
    memory = (c_float * span.count).from_address(span.data or 0)
    return memoryview(memory).cast("B").cast("f")


class Graph:
    def __init__(self) -> None:
        self.handle = lib.kedge_graph_create()
        self.callbacks: list[object] = []
        weakref.finalize(self, lib.kedge_graph_destroy, self.handle)

    def buffer(self, name: str, count: int, *, scratch: bool = False,
               place: int = 0) -> View:
        """Unless it is scratch, each run binds its home."""
        view: View = lib.kedge_add_buffer(self.handle, abi.BufferDesc(
            name=name.encode(), scratch=scratch, external=not scratch,
            type=abi.F32, count=count, place=place))
        return view

    def copy(self, source: View, to: View) -> None:
        lib.kedge_add_copy(self.handle, abi.CopyDesc(from_=source, to=to))

    def kernel(self, name: str, ptx: bytes, grid: int, block: int,
               *args: Arg) -> None:
        lib.kedge_add_kernel(self.handle, abi.KernelDesc(
            kernel=pointer(abi.Kernel(name=name.encode(), image=ptx)),
            grid=abi.Dim(grid), block=abi.Dim(block), args=listed(args)))

    def callback(self, function: Callable[..., None], *args: Arg) -> None:
        """Calls it on the loop, with memoryviews that last for the call."""
        def run(task: Any) -> int:
            views = [floats(span) for span in task[0].args[:len(args)]]
            try:
                function(*views)
                for view in views:
                    view.release()
                return 0
            except BaseException as problem:  # ctypes would drop it
                message = repr(problem).encode(errors="replace")
                return int(lib.kedge_task_fail(task, message))

        self.callbacks.append(abi.Function(run))
        lib.kedge_add_callback(self.handle, abi.CallbackDesc(
            name=function.__name__.encode(), call=self.callbacks[-1],
            args=listed(args), on_loop=True))


class Runtime:
    def __init__(self, backend: int = abi.BACKEND_AUTO,
                 ordinals: Sequence[int] = ()) -> None:
        chosen = (c_int * len(ordinals))(*ordinals) if ordinals else None
        self.handle = create(lib.kedge_runtime_open, abi.RuntimeDesc(
            backend=backend, ordinals=chosen, device_count=len(ordinals)))
        self.loop: asyncio.AbstractEventLoop | None = None
        self.live: dict[int, tuple[asyncio.Future[None], object]] = {}
        self.keys = itertools.count(1)
        self.on_done = abi.OnDone(self.end_run)

    def __enter__(self) -> "Runtime":
        return self

    def __exit__(self, *exception: object) -> None:
        if self.loop:
            self.loop.remove_reader(lib.kedge_runtime_fd(self.handle))
        lib.kedge_runtime_close(self.handle)
        self.handle = c_void_p()

    def attach(self) -> asyncio.AbstractEventLoop:
        """This is all that asyncio needs: no thread, and no polling."""
        if not self.loop:
            self.loop = asyncio.get_running_loop()
            self.loop.add_reader(lib.kedge_runtime_fd(self.handle),
                                 lib.kedge_runtime_dispatch, self.handle)
        return self.loop

    def end_run(self, result: Any, key: int) -> None:
        future, _ = self.live.pop(key)
        if future.cancelled():
            return
        if result[0].status:
            future.set_exception(Failure(result[0]))
        else:
            future.set_result(None)


class Plan:
    def __init__(self, runtime: Runtime, graph: Graph) -> None:
        self.runtime, self.callbacks = runtime, graph.callbacks
        self.handle = create(lib.kedge_plan_create, runtime.handle,
                             graph.handle, None)
        weakref.finalize(self, lib.kedge_plan_destroy, self.handle)

    def submit(self, bindings: Sequence[Binding], **more: object) -> c_void_p:
        return create(lib.kedge_plan_submit, self.handle, abi.RunDesc(
            bindings=(Binding * len(bindings))(*bindings),
            binding_count=len(bindings), **more))

    async def run(self, *homes: tuple[View, "array[float]"]) -> None:
        """Cancelling the task cancels the run."""
        if any(home.typecode != "f" for _, home in homes):
            raise TypeError('a home must be an array of float32, code "f"')
        runtime, key = self.runtime, next(self.runtime.keys)
        # While these exist, Python refuses to resize or free the arrays.
        held = [(c_char * (len(home) * home.itemsize)).from_buffer(home)
                for _, home in homes]
        bindings = [Binding(view, addressof(memory), sizeof(memory))
                    for (view, _), memory in zip(homes, held)]
        run = self.submit(bindings, on_done=runtime.on_done, user=key,
                          on_loop=True)
        ended = runtime.attach().create_future()
        runtime.live[key] = ended, (self, held)
        try:
            await ended
        except asyncio.CancelledError:
            lib.kedge_run_cancel(run)
            raise
        finally:
            lib.kedge_run_release(run)

    def enqueue(self, stream: int, bindings: Sequence[Binding],
                params: bytes = b"") -> None:
        """Runs as if on this stream: after its work so far, before the rest.

        The caller keeps the homes alive until the stream has got that far.
        """
        host = abi.Stream(stream)
        run = self.submit(bindings, params=params, params_size=len(params),
                          after=pointer(host), after_count=1)
        try:
            call(lib.kedge_run_join, run, host)
        finally:
            lib.kedge_run_release(run)
