"""Views of buffers, and the arguments that nodes take."""
import math
import operator
from dataclasses import dataclass
from typing import Any, Literal, SupportsIndex

import numpy

from . import _abi
from ._abi import lib
from ._elements import Element
from ._memory import Layout, Memory

Index = SupportsIndex | slice


@dataclass(eq=False)
class Buffer:
    """What all the views of one buffer share."""
    label: str
    kind: Literal["home", "input", "scratch"]
    element: Element
    layout: Layout
    place: int = 0
    array: Any = None  # the home, as the user gave it
    memory: Memory | None = None
    unwritable: str = ""  # why no node may write it
    is_written: bool = False
    alignment: int = 1  # that its bindings need, in bytes


@dataclass(eq=False, slots=True)
class Access:
    """A view or a token, and what a node does with it."""
    view: "View | None"
    writes: bool
    arg: _abi.Arg


@dataclass(frozen=True, eq=False)
class Pitch:
    """The distance between a view's rows, where a kernel runs."""
    view: "View"
    arg: _abi.Arg


@dataclass(frozen=True, eq=False)
class Param:
    """A value that each run of a plan gives."""
    label: str
    element: Element
    arg: _abi.Arg


class Token:
    """Has no data and is passed to nothing. It only orders the nodes that
    take it, as a buffer would."""

    def __init__(self, handle: _abi.View) -> None:
        self.read = Access(None, False, lib.kedge_read(handle))
        self.write = Access(None, True, lib.kedge_write(handle))
        self.update = Access(None, True, lib.kedge_update(handle))


class View:
    """A rectangle of a buffer. Index it as an array to narrow it, and pass
    its `read`, `write` or `update` to a node."""

    def __init__(self, buffer: Buffer, handle: _abi.View,
                 layout: Layout) -> None:
        self._buffer, self._handle, self._layout = buffer, handle, layout
        self._args: dict[str, _abi.Arg] = {}

    def __repr__(self) -> str:
        return (f"<kedge.View of {self._buffer.label}: {self.shape} "
                f"{self._buffer.element.name}>")

    @property
    def shape(self) -> tuple[int, ...]:
        return self._layout.shape

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def dtype(self) -> "numpy.dtype[Any]":
        """For a type that NumPy lacks, an unsigned integer of its size."""
        return self._buffer.element.dtype

    @property
    def read(self) -> Access:
        """The node only reads the view."""
        return Access(self, False, self._arg("kedge_read"))

    @property
    def write(self) -> Access:
        """The node overwrites all of it, and gets no old contents."""
        return self._writing(self._arg("kedge_write"))

    @property
    def update(self) -> Access:
        """The node reads and writes it, or writes only a part."""
        return self._writing(self._arg("kedge_update"))

    def reduce(self, operation: Literal["sum", "min", "max"]) -> Access:
        """The node gets a private copy that holds the operation's identity,
        which is folded into the view afterwards."""
        if operation not in _abi.REDUCTIONS:
            raise ValueError('a reduction is "sum", "min" or "max", not '
                             f"{operation!r}")
        return self._writing(
            lib.kedge_reduce(self._handle, _abi.REDUCTIONS[operation]))

    @property
    def pitch(self) -> Pitch:
        """The bytes from one row to the next, for a kernel's parameter."""
        return Pitch(self, self._arg("kedge_pitch"))

    @property
    def stride(self) -> Pitch:
        """The same distance in elements."""
        return Pitch(self, self._arg("kedge_stride"))

    def __getitem__(self, key: Index | tuple[Index, ...]) -> "View":
        indices = key if isinstance(key, tuple) else (key,)
        if len(indices) > len(self.shape):
            raise IndexError(f"{self!r} has fewer than {len(indices)} axes")
        view, axis = self, 0
        for index in indices:
            view = view._narrow(axis, index)
            axis += isinstance(index, slice)
        return view

    def _narrow(self, axis: int, index: Index) -> "View":
        shape, row_axes, pitch = self._layout
        picked = range(shape[axis])[index]
        is_slice = isinstance(picked, range)
        if not isinstance(picked, range):
            picked = range(picked, picked + 1)
        in_rows = axis < row_axes
        begin, end = (0, row_axes) if in_rows else (row_axes, len(shape))
        is_part = len(picked) < shape[axis]
        if picked.step != 1 or is_part and math.prod(shape[begin:axis]) > 1:
            raise IndexError(f"that part of {self!r} is strided, but a view "
                             "is evenly spaced rows of adjacent elements")
        handle, inner = self._handle, math.prod(shape[axis + 1:end])
        if is_part:
            narrow = lib.kedge_rows if in_rows else lib.kedge_slice
            handle = narrow(handle, picked.start * inner, len(picked) * inner)
        kept = (len(picked),) if is_slice else ()
        return View(self._buffer, handle, Layout(
            shape[:axis] + kept + shape[axis + 1:],
            row_axes - (in_rows and not is_slice), pitch))

    def _arg(self, maker: str) -> _abi.Arg:
        if maker not in self._args:
            self._args[maker] = getattr(lib, maker)(self._handle)
        return self._args[maker]

    def _writing(self, arg: _abi.Arg) -> Access:
        if self._buffer.unwritable:
            raise ValueError(f"{self._buffer.label} is "
                             f"{self._buffer.unwritable}, so no node may "
                             "write it")
        return Access(self, True, arg)

    @property
    def _has_gaps(self) -> bool:
        row_bytes = self._handle.count * self.dtype.itemsize
        return bool(self._handle.rows > 1 and row_bytes != self._layout.pitch)

    @property
    def _offset(self) -> int:
        """The bytes from the start of the home to that of the view."""
        return int(self._handle.first_row * self._layout.pitch
                   + self._handle.first * self.dtype.itemsize)


def shape_of(given: Any) -> tuple[int, ...]:
    extents = given if isinstance(given, (tuple, list)) else (given,)
    shape = tuple(map(operator.index, extents))
    if min(shape, default=0) < 0 or math.prod(shape) >= 2**63:
        raise ValueError(f"no array has the shape {shape}")
    return shape
