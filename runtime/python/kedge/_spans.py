"""Makes the arguments of a user's function from the spans of a task."""
import struct
from collections.abc import Callable, Sequence
from ctypes import c_char, string_at
from typing import Any, NamedTuple

import numpy

from ._elements import Element
from ._memory import Layout
from ._streams import Stream
from ._views import Access, Param, Pitch, View

SPAN = struct.Struct("4N")  # kedge_span
AnyBytes = c_char * 2**62  # A type for each size would cost a class each.


class Region(NamedTuple):
    """Where a view lies during one call."""
    pointer: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    element: Element
    bytes: int  # from the start of the first row to the end of the last
    writes: bool


class DeviceArray:
    """A view as an enqueue function gets it with `arrays=kedge`. The function
    must put its work on `stream`."""

    def __init__(self, region: Region, stream: int | None) -> None:
        self.pointer, self.shape, self.strides = region[:3]
        self.dtype = region.element.dtype
        self.stream = Stream(stream or 0)
        self.__cuda_array_interface__ = {
            "version": 3, "shape": self.shape, "strides": self.strides,
            "typestr": self.dtype.str, "descr": self.dtype.descr,
            "data": (self.pointer, False), "stream": stream}


def numpy_array(region: Region,
                owners: object = None) -> "numpy.ndarray[Any, Any]":
    """The array and each slice of it keep `owners` alive."""
    dtype = region.element.dtype
    if not region.bytes:
        return numpy.empty(region.shape, dtype)
    memory: Any = AnyBytes.from_address(region.pointer)
    memory.owners = owners
    array: "numpy.ndarray[Any, Any]" = numpy.ndarray(
        region.shape, dtype, memory, strides=region.strides)
    array.flags.writeable = region.writes
    return array


class Slot(NamedTuple):
    """An argument that a task's span fills in."""
    position: int
    element: Element
    layout: Layout | None  # None for a run parameter
    writes: bool


class Arguments:
    """A function's arguments. Any object but a view or a run parameter is
    passed as it is."""

    def __init__(self, arguments: Sequence[Any]) -> None:
        self.values, self.slots = list(arguments), []
        for position, argument in enumerate(arguments):
            if isinstance(argument, (View, Pitch)):
                raise TypeError(f"argument {position + 1} must be the `read`, "
                                "`write` or `update` of its view")
            if isinstance(argument, Access) and argument.view:
                view = argument.view
                self.slots.append(Slot(position, view._buffer.element,
                                       view._layout, argument.writes))
            elif isinstance(argument, Param):
                self.slots.append(
                    Slot(position, argument.element, None, False))
        for slot in self.slots:
            self.values[slot.position] = None
        self.has_params = any(slot.layout is None for slot in self.slots)

    def fill(self, spans: bytes, wrap: Callable[[Region], Any]) -> list[Any]:
        """The spans of tokens come last, and are left over."""
        values = self.values.copy()
        for (position, element, layout, writes), (data, count, rows, pitch) \
                in zip(self.slots, SPAN.iter_unpack(spans)):
            if layout is None:
                values[position] = numpy.frombuffer(
                    string_at(data, count), element.dtype)[0]
                continue
            extent = (rows - 1) * pitch + count * element.size
            values[position] = wrap(Region(
                data, layout.shape, layout.strides(element.size, pitch),
                element, 0 if 0 in layout.shape else extent, writes))
        return values
