"""Graphs that are compiled into plans."""
import weakref
from collections.abc import Sequence
from typing import Any

from . import _abi
from ._abi import lib
from ._elements import element_of
from ._errors import create
from ._memory import packed_layout
from ._nodes import Nodes, count_of, place_of
from ._plan import Plan
from ._runtime import Runtime
from ._views import Buffer, Param, View, shape_of


class Graph(Nodes):
    """Buffers and nodes. The result of a run is that of executing the nodes
    one at a time in the order added, and kedge overlaps what that allows."""

    def __init__(self) -> None:
        super().__init__(lib.kedge_graph_create(), None)
        if not self._handle:
            raise MemoryError
        weakref.finalize(self, lib.kedge_graph_destroy,
                         self._handle).atexit = False
        self._views: list[View] = []  # of each whole buffer
        self._params: list[Param] = []
        self._params_size = 0

    def input(self, shape: int | Sequence[int], dtype: Any, *,
              name: str | None = None, device: int | None = None,
              pinned: bool = False) -> View:
        """Declares a buffer for which each run gives a contiguous array. That
        is on the host, unless `device` is given. Nodes may write it too.
        `pinned` promises page-locked arrays, which move faster."""
        if pinned and device is not None:
            raise ValueError("give either `device` or `pinned`")
        element = element_of(dtype)
        buffer = Buffer(self._label(name), "input", element,
                        packed_layout(shape_of(shape), element),
                        _abi.PINNED if pinned else place_of(device))
        return self._declare(buffer, name, external=True)

    def param(self, dtype: Any, *, name: str | None = None) -> Param:
        """Declares a value that each run gives."""
        element = element_of(dtype)
        label = f'param "{name}"' if name else f"param {len(self._params)}"
        self._params.append(Param(label, element, lib.kedge_param(
            self._params_size, element.size)))
        self._params_size += element.size
        return self._params[-1]

    def plan(self, runtime: Runtime, *, max_in_flight: int = 1,
             memory_limit: int = 0, host_memory_limit: int = 0,
             replay: bool = True) -> Plan:
        """Compiles the graph, which may be extended afterwards.

        Up to `max_in_flight` runs overlap. The limits are in bytes, and data
        that does not fit on a device is streamed through it. Without `replay`
        the work is never launched as a CUDA Graph.
        """
        desc = _abi.PlanDesc(
            max_in_flight=count_of(max_in_flight, "max_in_flight", 2**31),
            memory_limit=count_of(memory_limit, "memory_limit"),
            host_memory_limit=count_of(host_memory_limit, "host_memory_limit"),
            no_replay=not replay)
        with self._turn():
            return Plan(runtime, self, lambda: create(
                lib.kedge_plan_create, runtime._open_handle(), self._handle,
                desc))

    def run(self, runtime: Runtime) -> None:
        """Plans the graph, runs it once, and waits."""
        self.plan(runtime).run()

    def _keep_buffer(self, view: View) -> None:
        self._views.append(view)
