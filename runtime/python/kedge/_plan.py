"""Plans: checking what a run is given, and ordering it among streams."""
import asyncio
import shutil
import subprocess
import sys
import weakref
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from . import _abi, _cupy, _streams, _torch
from ._abi import lib
from ._arrays import memory_of
from ._elements import bytes_of_number
from ._errors import WAIT_SLICE_MS, check, text_from
from ._memory import Memory, layout_of
from ._run import Run
from ._runtime import Runtime
from ._streams import STREAM, StreamSource
from ._views import Param, View

if TYPE_CHECKING:
    from ._graph import Graph

# For each stream that arrays bring, with its device's place: whether the
# stream's later work must follow the run.
Sources = dict[tuple[StreamSource, int], bool]
# Graphviz takes minutes over a large plan, and no one could read the result.
MOST_NODES_DRAWN = 300


class Allocation:
    """Owns a kedge_plan and its homes. An array that a callback keeps may
    refer to this. It must not refer to the plan's functions, since the
    collector cannot free a cycle through a NumPy array."""

    def __init__(self, handle: int, views: list[View]) -> None:
        self.views = views
        weakref.finalize(self, lib.kedge_plan_destroy, handle).atexit = False


class Plan:
    """A compiled graph, from Graph.plan. Any thread may run it."""

    def __init__(self, runtime: Runtime, graph: "Graph",
                 create: Callable[[], int]) -> None:
        self._runtime = runtime
        self._params = graph._params.copy()
        self._has_callbacks = graph._has_callbacks
        self._has_async_callbacks = graph._has_async_callbacks
        self._inputs = {view: view._buffer.is_written for view in graph._views
                        if view._buffer.kind == "input"}
        self._sources: Sources = {}
        for view in graph._views:
            memory = view._buffer.memory
            if memory and memory.stream:
                self._note_stream(self._sources, memory, view._buffer.label,
                                  view._buffer.unwritable != "constant")
        self._handle = create()
        self._allocation = Allocation(self._handle, graph._views.copy())
        self._kept = graph._kept.copy()
        if runtime.backend == "cuda":
            self._follow_libraries(graph._libraries)

    def prepare(self) -> "Plan":
        """Makes many runs of short kernels as fast as they can be, by
        compiling variants of those kernels. Returns the plan."""
        check(lib.kedge_plan_prepare, self._handle)
        return self

    def run(self, given: Mapping[Any, object] | None = None, *,
            stream: object = None, trace: bool = False) -> Run:
        """Submits a run and waits for it. Ctrl-C cancels the run."""
        run = Run(self, None, False)
        try:
            self._start(run, given, stream, trace)
            if not run._poll(WAIT_SLICE_MS) or run._error:
                run.wait()
        except BaseException:
            run.cancel()
            raise
        return run

    def submit(self, given: Mapping[Any, object] | None = None, *,
               stream: object = None, join: bool = True,
               trace: bool = False) -> Run:
        """Queues a run. `given` has an array for each input, and a value for
        each param.

        The run follows the current stream of each GPU array's library, or
        else `stream`, which is one stream or a list of them. With `join`,
        later work on those streams follows the run. A stream cannot wait for
        the host, so this call then waits for the run's host work.
        """
        loop = asyncio._get_running_loop()
        run = Run(self, loop, self._has_async_callbacks)
        followed = self._start(run, given, stream, trace)
        joined = [packed for packed, joins in followed.items() if joins]
        if join and joined and not run._loop:
            run._join(joined, self._has_callbacks)
        run._reap_others()
        return run

    def describe(self) -> dict[str, int]:
        """The fields of `kedge_plan_info`, such as "segments_replayed"."""
        info = _abi.PlanInfo()
        lib.kedge_plan_describe(self._handle, info)
        return _abi.counts_of(info)

    def dot(self) -> str:
        """The nodes, the transfers and the reason for each edge, for Graphviz.
        """
        return text_from(lib.kedge_plan_write_dot, self._handle)

    def __repr__(self) -> str:
        return ("<kedge.Plan: {nodes} nodes, {transfers} transfers, "
                "{device_memory} bytes on a device>".format(**self.describe()))

    def _repr_mimebundle_(self, **options: object) -> dict[str, str]:
        """A notebook calls this to show the plan."""
        if self.describe()["nodes"] > MOST_NODES_DRAWN:
            return {"text/plain": f"{self!r}\nIt is too large to draw here."}
        if not shutil.which("dot"):
            return {"text/plain": f"{self!r}\nInstall Graphviz to draw it."}
        svg = subprocess.run(["dot", "-Tsvg"], input=self.dot(), check=True,
                             capture_output=True, encoding="utf-8").stdout
        return {"text/plain": repr(self),
                "image/svg+xml": svg[svg.index("<svg"):]}

    def _start(self, run: Run, given: Mapping[Any, object] | None,
               stream: object, trace: bool) -> dict[bytes, bool]:
        """Returns each kedge_stream that the run follows, and whether its
        later work must follow the run."""
        params, bindings, sources = b"", b"", self._sources
        if given or self._inputs or self._params:
            sources = sources.copy()
            params, bindings = self._bind(run, given or {}, sources)
        followed: dict[bytes, bool] = {}
        if stream is None:
            for (source, place), joins in sources.items():
                packed = STREAM.pack(source()[0], place)
                followed[packed] = joins or followed.get(packed, False)
        else:
            for one in _streams.listed(stream):
                place = self._runtime._place_of(_streams.ordinal_of(one),
                                                "the stream")
                followed[STREAM.pack(_streams.handle_of(one), place)] = True
        run._start(params, bindings, b"".join(followed), trace)
        return followed

    def _follow_libraries(self, libraries: set[tuple[str, int]]) -> None:
        """An enqueue function may read arrays of its own, such as a model's
        weights, which its library's stream may still be writing."""
        for name, device in libraries:
            if name != "kedge" and name in sys.modules:
                library: Any = _torch if name == "torch" else _cupy
                source = library.current_stream(
                    self._runtime._ordinals[device])
                self._sources.setdefault((source, _abi.FIRST_DEVICE + device),
                                         False)

    def _note_stream(self, sources: Sources, memory: Memory, label: str,
                     joins: bool) -> None:
        assert memory.stream
        key = memory.stream, self._runtime._place_of_array(memory, label)
        sources[key] = joins or sources.get(key, False)

    def _bind(self, run: Run, given: Mapping[Any, object],
              sources: Sources) -> tuple[bytes, bytes]:
        wanted: list[View | Param] = [*self._params, *self._inputs]
        for key in wanted:
            if key not in given:
                label = (key.label if isinstance(key, Param)
                         else key._buffer.label)
                raise ValueError(f"the run is given nothing for {label}")
        if len(given) > len(wanted):
            other = next(key for key in given if key not in wanted)
            raise ValueError(f"{other!r} is no input or param of this plan")
        params = [bytes_of_number(given[param], param.element, param.label)
                  for param in self._params]
        bindings = []
        for view, is_written in self._inputs.items():
            subject = f"the array for {view._buffer.label}"
            memory = memory_of(given[view], subject)
            check_binding(view, is_written, memory, subject)
            if memory.stream:
                self._note_stream(sources, memory, subject, True)
            run._arrays.append(memory.owner)
            bindings.append(bytes(_abi.Binding(
                view._handle, memory.pointer,
                view.size * memory.element.size)))
        return b"".join(params), b"".join(bindings)


def check_binding(view: View, is_written: bool, memory: Memory,
                  subject: str) -> None:
    buffer = view._buffer
    if memory.element.name != buffer.element.name:
        raise TypeError(f"{subject} has elements of type "
                        f"{memory.element.name}, not {buffer.element.name}")
    if memory.shape != view.shape:
        raise ValueError(f"{subject} has the shape {memory.shape}, not "
                         f"{view.shape}")
    if memory.strides and view.size and (
            layout_of(memory, subject) != buffer.layout):
        raise ValueError(f"{subject} is strided: it has gaps between its "
                         "rows. Pass a contiguous copy")
    if is_written and memory.read_only:
        raise ValueError(f"{subject} is read-only, but a node writes it")
    if memory.stream and buffer.place < _abi.FIRST_DEVICE:
        raise ValueError(f"{subject} is on a GPU: declare the input with "
                         "`device=0`, or pass an array on the host")
    if memory.pointer % buffer.alignment:
        raise ValueError(f"{subject} is not aligned to {buffer.alignment} "
                         "bytes, as its Triton kernel needs: pass a copy")
