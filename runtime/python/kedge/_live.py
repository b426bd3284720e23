"""Live graphs, which run their nodes as they are added."""
import asyncio
import weakref
from collections.abc import Hashable, Sequence
from ctypes import py_object, pythonapi
from typing import Any

import numpy

from . import _abi, _native, _streams
from ._abi import lib
from ._enqueue import Enqueue
from ._errors import Failures, Status, create, text_from, wait_slices
from ._functions import Function
from ._nodes import Node, Nodes, count_of
from ._runtime import Runtime, live_graphs
from ._views import Access, Buffer, Pitch, View

# A replayable node is kept with its pool until the graph is closed. A loop
# that makes a new function in each round would make ever more of them, so
# past this many, new ones are simply called each time.
MOST_REPLAYABLE = 1024
MOST_LAUNCHES = 4096  # whose descriptors are kept


def key_of(argument: object) -> Hashable:
    if isinstance(argument, Access) and argument.view:
        return bytes(argument.arg), argument.view.shape
    if isinstance(argument, (int, float, complex, str, bytes)):
        return type(argument), repr(argument)
    return id(argument)


class LiveGraph(Nodes):
    """Runs nodes as they are added, and replays what repeats. A buffer's
    contents stay where nodes last used them, so acquire an array before you
    touch it again.

    The end of a `with` block finishes and closes the graph. `memory_limit` is
    in bytes for each device. Adding waits while `max_pending` nodes are left.
    """
    _loop: asyncio.AbstractEventLoop | None = None
    _is_stalled = False

    def __init__(self, runtime: Runtime, *, memory_limit: int = 0,
                 max_pending: int = 0) -> None:
        desc = _abi.LiveDesc(
            memory_limit=count_of(memory_limit, "memory_limit"),
            max_pending=count_of(max_pending, "max_pending"))
        super().__init__(
            create(lib.kedge_graph_open, runtime._open_handle(), desc), self)
        self._runtime, self._failures = runtime, Failures()
        self._homes: dict[Buffer, View] = {}
        # A stream must last until a node has followed it.
        self._streams: dict[Buffer, dict[int, object]] = {}
        self._unused_scratch: list[_abi.View] = []
        self._replayable: dict[Hashable, Enqueue] = {}
        live_graphs[self] = None

    def __enter__(self) -> "LiveGraph":
        return self

    def __exit__(self, exception_type: object, *details: object) -> None:
        """After an exception, the graph is left for its runtime to cancel if
        it has work in hand."""
        if exception_type is None:
            self.close()
        elif self._handle and not self.describe()["pending"]:
            self._destroy()

    def acquire(self, access: Access, *, timeout: float | None = None,
                stream: object = None) -> Any:
        """Takes the `read`, `write` or `update` of a view, and returns the
        buffer's array. You may then use the view's part of it in that way,
        until you add a node that conflicts with that use.

        For an array on a GPU, only its library's current stream waits, or
        `stream`. This raises the failure of the node that was to write the
        view, or TimeoutError after `timeout` seconds.
        """
        if not isinstance(access, Access) or access.view is None:
            raise TypeError("acquire a view's `read`, `write` or `update`")
        buffer = access.view._buffer
        on_device = buffer.memory and buffer.memory.stream
        if stream is not None and not on_device:
            raise ValueError(f"{buffer.label} is on no GPU, so it cannot be "
                             "acquired on a stream")
        # Unlike a stream's, the host's wait takes Ctrl-C and a timeout.
        if not on_device or self._has_callbacks or timeout is not None:
            self._raise(self._wait(timeout, f"the work on {buffer.label}",
                                   lib.kedge_acquire, access.arg))
        if on_device:
            self._lend_to_stream(buffer, access.arg, stream)
        return buffer.array

    def finish(self, timeout: float | None = None) -> None:
        """Waits for every node, and acquires every array. Raises the earliest
        failure since the last call, and the graph can then go on."""
        error = self._wait(timeout, "the graph", lib.kedge_graph_finish)
        failure = self._failures.explain(error) if error.status else None
        if error.status != Status.DEADLOCK and not lib.kedge_graph_status(
                self._handle, None):
            self._start_afresh()
        if failure:
            raise failure

    def flush(self) -> None:
        """Starts the nodes that have been added now, and not in a moment."""
        with self._turn():
            lib.kedge_graph_flush(self._handle)
        self._failures.raise_interrupt()

    def drop(self, view: View) -> None:
        """Takes a buffer out of the graph, once its array is up to date.
        Scratch needs no drop: it lasts until its last view goes."""
        whole = self._homes.get(view._buffer)
        if whole is None:
            raise ValueError(f"{view!r} has no array in this graph")
        # C's drop would wait in the same way, but without taking Ctrl-C.
        mode = "kedge_read" if view._buffer.unwritable else "kedge_update"
        error = self._wait(None, "", lib.kedge_acquire, whole._arg(mode))
        if error.status == Status.DEADLOCK:
            self._raise(error)
        with self._turn():
            lib.kedge_drop_buffer(self._handle,
                                  _abi.DropDesc(buffer=whole._handle))
        del self._homes[view._buffer]
        self._streams.pop(view._buffer, None)
        self._raise(error)

    def close(self) -> None:
        """Finishes the graph and frees it."""
        if not self._handle:
            return
        try:
            self.finish()
        finally:
            if not self.describe()["pending"]:
                self._destroy()

    def describe(self) -> dict[str, int]:
        """The fields of `kedge_live_info`, such as "replays"."""
        info = _abi.LiveInfo()
        with self._turn():
            lib.kedge_graph_describe(self._handle, info)
        return _abi.counts_of(info)

    def report(self) -> str:
        """Tells what was replayed, and what the pending nodes wait for."""
        with self._turn():
            return text_from(lib.kedge_graph_write_report, self._handle)

    @property
    def _ordinals(self) -> Sequence[int]:
        return self._runtime._ordinals

    @property
    def _owners(self) -> object:
        return self._homes

    def _wait(self, timeout: float | None, subject: str,
              function: Any, *arguments: object) -> _abi.Error:
        """Calls a function that takes a timeout, until it ends otherwise."""
        error = _abi.Error()
        for slice_ms in wait_slices(timeout, subject):
            with self._turn():
                error.status = function(self._handle, *arguments, slice_ms,
                                        error)
            self._failures.raise_interrupt()
            if error.status != Status.TIMEOUT:
                break
        return error

    def _raise(self, error: _abi.Error) -> None:
        if error.status:
            raise self._failures.explain(error)

    def _lend_to_stream(self, buffer: Buffer, arg: _abi.Arg,
                        stream: object = None) -> None:
        memory = buffer.memory
        assert memory and memory.stream
        handle, holder = (memory.stream() if stream is None
                          else (_streams.handle_of(stream), stream))
        self._streams.setdefault(buffer, {})[handle] = holder
        lent = _abi.Stream(handle,
                           self._runtime._place_of_array(memory, buffer.label))
        error = _abi.Error()
        with self._turn():
            error.status = lib.kedge_acquire_on(self._handle, arg, lent, error)
        self._failures.raise_interrupt()
        self._raise(error)

    def _follow_stream(self, view: View) -> None:
        """The next node to use a GPU array follows its library's stream."""
        memory = view._buffer.memory
        if memory and memory.stream:
            self._lend_to_stream(view._buffer, view._arg("kedge_update"))

    def _start_afresh(self) -> None:
        self._failures.clear()
        self._has_callbacks = False
        self._streams.clear()
        for view in self._homes.values():
            self._follow_stream(view)

    def _destroy(self) -> None:
        if _native.is_in_call():  # C could not wait here for the homes.
            return
        with self._lock:
            handle, self._handle = self._handle, 0
            lib.kedge_graph_destroy(handle)
        live_graphs.pop(self, None)
        self._homes, self._streams = {}, {}
        self._kept, self._replayable, self._launches = {}, {}, {}

    def _declare(self, buffer: Buffer, name: str | None,
                 **fields: object) -> View:
        if buffer.memory and buffer.memory.stream:
            self._runtime._place_of_array(buffer.memory, buffer.label)
        return super()._declare(buffer, name, **fields)

    def _keep_buffer(self, view: View) -> None:
        with self._turn():
            while self._unused_scratch:
                lib.kedge_drop_buffer(self._handle, _abi.DropDesc(
                    buffer=self._unused_scratch.pop(), discard=True))
        if view._buffer.kind == "home":
            self._homes[view._buffer] = view
            self._follow_stream(view)
        else:  # The collector may run at any time, so it only makes a note.
            weakref.finalize(view._buffer, self._unused_scratch.append,
                             view._handle).atexit = False

    def _key_of_launch(self, options: tuple[object, ...],
                       arguments: tuple[object, ...]) -> object:
        """A loop repeats its launches, and checking one takes several times
        as long as adding it."""
        if callable(options[1]):  # A grid's function may give another grid.
            return None
        if len(self._launches) >= MOST_LAUNCHES:
            self._launches.clear()
        key = list(options)
        for argument in arguments:
            if isinstance(argument, (Access, Pitch)):
                key.append(id(argument.arg))
            elif isinstance(argument, (int, float, numpy.integer,
                                       numpy.floating)):
                # Equal numbers may differ in their types, or be 0.0 and -0.0.
                key.append((type(argument), argument or repr(argument)))
            else:
                return None
        try:
            hash(result := tuple(key))
        except TypeError:  # The grid or the block is a list.
            return None
        return result

    def _keep_enqueue(self, user: Enqueue, passed: list[Any]) -> Enqueue:
        """kedge replays a capture for a node with the same `user`."""
        if not user.replayable:
            return user
        function: Any = user.function
        key = (function if isinstance(function, Hashable) else id(function),
               user.name, user.library, *map(key_of, passed))
        if key not in self._replayable and (
                len(self._replayable) >= MOST_REPLAYABLE):
            user.replayable = False
            return user
        return self._replayable.setdefault(key, user)

    def _add_function(self, add: Any, desc: object, user: Function) -> Node:
        """kedge holds a reference to the function until its node has ended."""
        def keep_and_add(handle: int, desc: object) -> Any:
            pythonapi.Py_IncRef(py_object(user))
            lib.kedge_graph_keep(handle, _native.RELEASE_OBJECT, user)
            return add(handle, desc)

        return Node(self._add(keep_and_add, desc))

    def _add(self, function: Any, desc: object) -> Any:
        handle = super()._add(function, desc)
        if self._failures.interrupt:
            self._failures.raise_interrupt()
        return handle
