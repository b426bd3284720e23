"""Reads an array's description, by whichever protocol the array has."""
import sys
from typing import Any

import numpy

from . import _cupy, _dlpack, _streams, _torch
from ._elements import element_of
from ._memory import Memory


def memory_of(array: Any, subject: str) -> Memory:
    """PyTorch and CuPy come first, since no protocol tells which stream they
    will be using later."""
    if isinstance(array, numpy.ndarray):
        return of_numpy(array)
    if isinstance(array, getattr(sys.modules.get("torch"), "Tensor", ())):
        return _torch.memory_of(array, subject)
    if isinstance(array, getattr(sys.modules.get("cupy"), "ndarray", ())):
        return _cupy.memory_of(array)
    if hasattr(array, "__cuda_array_interface__"):
        return of_cuda_interface(array, subject)
    if hasattr(array, "__dlpack__"):
        return _dlpack.memory_of(array, subject)
    try:
        exported = memoryview(array)  # It can no longer be resized.
    except TypeError:
        raise TypeError(
            f"{subject} is a {type(array).__name__}, and no array: it has "
            "neither DLPack, __cuda_array_interface__ nor the buffer protocol"
        ) from None
    return of_numpy(numpy.asarray(exported))


def of_numpy(array: "numpy.ndarray[Any, Any]") -> Memory:
    pointer, read_only = array.__array_interface__["data"]
    strides = None if array.flags.c_contiguous else array.strides
    return Memory(pointer, array.shape, strides, element_of(array.dtype),
                  read_only, array)


def of_cuda_interface(array: Any, subject: str) -> Memory:
    def current_stream() -> tuple[int, object]:
        handle = array.__cuda_array_interface__.get("stream") or 0
        return _streams.handle_of(handle), array

    interface = array.__cuda_array_interface__
    if interface.get("mask") is not None:
        raise ValueError(f"{subject} has a mask, which a buffer cannot have")
    dtype = interface["typestr"]
    if dtype[1] == "V":  # This is a record, or a type that NumPy lacks.
        dtype = getattr(array, "dtype", None) or interface.get("descr", dtype)
    strides = interface.get("strides")
    locate = getattr(array, "__dlpack_device__", None)
    pointer, read_only = interface["data"]
    return Memory(pointer or 0, tuple(interface["shape"]),
                  tuple(strides) if strides else None, element_of(dtype),
                  read_only, array, current_stream,
                  locate()[1] if locate else None)
