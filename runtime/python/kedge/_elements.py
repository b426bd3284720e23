"""Element types, whichever library names them."""
import functools
import sys
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy

# These are in the order of kedge_type, which counts from 1.
KEDGE_TYPES = ("uint8 int8 uint16 int16 uint32 int32 uint64 int64 "
               "float32 float64 float16 bfloat16").split()


class Element(NamedTuple):
    name: str
    dtype: "numpy.dtype[Any]"  # holds the bits of a type that NumPy lacks
    kedge_type: int  # 0 if kedge knows only the size

    @property
    def size(self) -> int:
        return self.dtype.itemsize


def bits_for(name: str) -> str | None:
    """The NumPy type that stands in for a type that NumPy lacks."""
    if name.startswith(("float8_", "float4_")):
        return "uint8"
    return {"bfloat16": "uint16", "complex32": "uint32"}.get(name)


@functools.lru_cache(maxsize=256)
def element_of_hashable(given: Any) -> Element:
    if type(given).__module__ == "torch":
        given = str(given).removeprefix("torch.")
    bits = bits_for(given) if isinstance(given, str) else None
    dtype = numpy.dtype(bits or given)
    name = given if bits else str(dtype)
    if dtype.hasobject or not dtype.itemsize or dtype.shape:
        raise TypeError(f"elements of type {name} are not plain data of one "
                        "fixed size")
    if not dtype.isnative:
        raise TypeError(f"elements of type {name} are not in this machine's "
                        "byte order: convert them with astype")
    known = name in KEDGE_TYPES
    return Element(name, dtype, KEDGE_TYPES.index(name) + 1 if known else 0)


def element_of(given: Any) -> Element:
    """Takes a name, or a type of NumPy's or PyTorch's."""
    is_hashable = isinstance(given, Hashable)  # A list of fields is not.
    return element_of_hashable(given if is_hashable else numpy.dtype(given))


def bytes_of_number(value: Any, element: Element, subject: str) -> bytes:
    """Converts a value, but never drops a fraction or wraps an integer."""
    dtype = element.dtype
    if element.name == "bfloat16":
        bits = int(numpy.float32(value).view("uint32"))
        nearest_even = bits + 0x7FFF + (bits >> 16 & 1) >> 16
        return numpy.uint16(nearest_even if value == value else 0x7FC0
                            ).tobytes()
    if bits_for(element.name):
        raise TypeError(f"{subject} is of type {element.name}, to which a "
                        "number cannot be converted")
    if dtype.kind in "iu":
        if not isinstance(value, (int, numpy.integer, numpy.bool_)):
            raise TypeError(f"{subject} must be an integer, not {value!r}")
        try:
            return int(value).to_bytes(dtype.itemsize, sys.byteorder,
                                       signed=dtype.kind == "i")
        except OverflowError:
            raise OverflowError(f"{subject} is {value}, which {element.name} "
                                "cannot hold") from None
    if dtype.kind in "fcb" and not isinstance(
            value, (int, float, complex, numpy.number, numpy.bool_)):
        raise TypeError(f"{subject} must be a number, not {value!r}")
    converted = numpy.array(value, dtype)
    if converted.ndim:
        raise TypeError(f"{subject} must be one {element.name}, not {value!r}")
    return converted.tobytes()
