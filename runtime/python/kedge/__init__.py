"""Declare kernels, library calls and Python functions as a graph, and never
synchronize by hand. docs/python.md in kedge's source is the manual."""
from ._abi import lib as _lib
from ._errors import Error, Skip, Status
from ._graph import Graph
from ._kernels import Kernel
from ._live import LiveGraph
from ._nodes import Node
from ._plan import Plan
from ._run import Run
from ._runtime import Device, Runtime
from ._spans import DeviceArray
from ._streams import Stream
from ._views import Access, Param, Pitch, Token, View

__version__: str = _lib.kedge_version().decode()
__all__ = ["Access", "Device", "DeviceArray", "Error", "Graph", "Kernel",
           "LiveGraph", "Node", "Param", "Pitch", "Plan", "Run", "Runtime",
           "Skip", "Status", "Stream", "Token", "View"]

for _name in __all__:  # Tracebacks and help() then show the public names.
    globals()[_name].__module__ = __name__
