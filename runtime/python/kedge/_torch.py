"""PyTorch's tensors, streams and memory pools.

PyTorch's public functions for streams each take longer than a small launch,
and its MemPool cannot be destroyed while any pool is in use. So this module
calls the functions of torch._C that lie under them.
"""
import functools
import importlib
from collections.abc import Callable
from typing import Any

import numpy

from ._elements import element_of
from ._memory import Memory
from ._spans import DeviceArray, Region, numpy_array
from ._streams import StreamSource


@functools.cache
def current_stream(ordinal: int) -> StreamSource:
    get = importlib.import_module("torch")._C._cuda_getCurrentRawStream
    return lambda: (get(ordinal), None)


def memory_of(tensor: Any, subject: str) -> Memory:
    if tensor.device.type not in ("cpu", "cuda"):
        raise TypeError(f"{subject} is on {tensor.device}, and not on the "
                        "host or a CUDA GPU")
    if str(tensor.layout) != "torch.strided":
        raise TypeError(f"{subject} is {tensor.layout}: pass a dense tensor")
    if tensor.is_conj() or tensor.is_neg():
        raise ValueError(f"{subject} is conjugated or negated lazily: call "
                         "its resolve_conj() and resolve_neg()")
    element, ordinal = element_of(tensor.dtype), tensor.device.index
    strides = None if tensor.is_contiguous() else tuple(
        stride * element.size for stride in tensor.stride())
    # The storage is the owner, since a tensor can be given another one.
    return Memory(tensor.data_ptr(), tuple(tensor.shape), strides, element,
                  False, tensor.untyped_storage(),
                  current_stream(ordinal) if tensor.is_cuda else None, ordinal)


def tensor_of(region: Region, ordinal: int | None) -> Any:
    """`ordinal` is None on the CPU backend."""
    torch = importlib.import_module("torch")
    dtype, size = getattr(torch, region.element.name), region.element.size
    device = "cpu" if ordinal is None else f"cuda:{ordinal}"
    flat = Region(region.pointer, (region.bytes,), (1,),
                  element_of(numpy.uint8), region.bytes, True)
    if any(stride % size for stride in region.strides):
        raise ValueError("PyTorch cannot have rows that are no whole number "
                         "of elements apart")
    # Later calls reuse the tensor, and need not be in inference mode.
    with torch.inference_mode(False):
        if not region.bytes:
            return torch.empty(region.shape, dtype=dtype, device=device)
        data = torch.as_tensor(numpy_array(flat) if ordinal is None
                               else DeviceArray(flat, None), device=device)
        return data.view(dtype).as_strided(
            region.shape, [stride // size for stride in region.strides])


class Caller:
    """Calls functions with one of kedge's streams as PyTorch's current one."""

    def __init__(self, stream: int, ordinal: int) -> None:
        torch = importlib.import_module("torch")
        torch.cuda.init()
        wrapped = torch.cuda.ExternalStream(stream, ordinal)
        self.core, self.ordinal = torch._C, ordinal
        self.stream = wrapped.stream_id, ordinal, wrapped.device_type

    def wrap(self, region: Region) -> Any:
        return tensor_of(region, self.ordinal)

    def call(self, function: Callable[..., object], values: list[Any]) -> None:
        before = self.core._cuda_getCurrentStream(self.ordinal)
        try:
            self.core._cuda_setStream(*self.stream)
            function(*values)
        finally:
            self.core._cuda_setStream(*before)


class PoolCaller(Caller):
    """Also gives the functions' temporaries a pool of their own. A replay
    still uses them after Python has freed them."""
    has_reference = False

    def __init__(self, stream: int, ordinal: int) -> None:
        super().__init__(stream, ordinal)
        self.pool = self.ordinal, self.core._graph_pool_handle()

    def call(self, function: Callable[..., object], values: list[Any]) -> None:
        self.core._cuda_beginAllocateCurrentThreadToPool(*self.pool)
        try:
            super().call(function, values)
        finally:
            self.core._cuda_endAllocateToPool(*self.pool)
            # Each beginning takes a reference to the pool. One is kept.
            if self.has_reference:
                self.core._cuda_releasePool(*self.pool)
            self.has_reference = True

    def __del__(self) -> None:
        if self.has_reference:
            self.core._cuda_releasePool(*self.pool)
