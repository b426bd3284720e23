"""Where an array lies, and how it flattens to a buffer's rows and columns."""
import math
from collections.abc import Sequence
from typing import NamedTuple

from ._elements import Element
from ._streams import StreamSource


class Memory(NamedTuple):
    pointer: int
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None  # in bytes; None if there are no gaps
    element: Element
    read_only: bool
    owner: object  # keeps the memory alive
    stream: StreamSource | None = None  # None for an array on the host
    ordinal: int | None = None  # of its GPU, if the array tells


class Layout(NamedTuple):
    """The first `row_axes` axes count rows, and the others the elements of a
    row. So a shape of (4, 5, 6) with one row axis is 4 rows of 30."""
    shape: tuple[int, ...]
    row_axes: int
    pitch: int

    @property
    def rows(self) -> int:
        return math.prod(self.shape[:self.row_axes])

    @property
    def count(self) -> int:  # type: ignore[override]
        return math.prod(self.shape[self.row_axes:])

    def strides(self, element_size: int, pitch: int) -> tuple[int, ...]:
        return (*packed_strides(self.shape[:self.row_axes], pitch),
                *packed_strides(self.shape[self.row_axes:], element_size))


def packed_strides(shape: Sequence[int], innermost: int) -> list[int]:
    return [innermost * math.prod(shape[axis + 1:])
            for axis in range(len(shape))]


def packed_layout(shape: tuple[int, ...], element: Element) -> Layout:
    row_axes = int(len(shape) > 1)
    return Layout(shape, row_axes, math.prod(shape[row_axes:]) * element.size)


def layout_of(memory: Memory, subject: str) -> Layout:
    shape, strides, size = memory.shape, memory.strides, memory.element.size
    packed = packed_layout(shape, memory.element)
    if strides is None or 0 in shape:
        return packed

    def fits(layout: Layout) -> bool:
        """The stride of an axis with one element means nothing."""
        assert strides is not None
        wanted = layout.strides(size, layout.pitch)
        return layout.pitch >= layout.count * size and all(
            extent == 1 or stride == right
            for extent, stride, right in zip(shape, strides, wanted))

    if fits(packed):
        return packed
    for row_axes in range(1, len(shape)):
        layout = Layout(shape, row_axes, strides[row_axes - 1])
        if fits(layout):
            return layout
    raise ValueError(
        f"{subject} is strided: its shape {shape} has strides of {strides} "
        "bytes, but a buffer is evenly spaced rows of adjacent elements. "
        "Pass a contiguous copy")
