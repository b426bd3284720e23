"""Reads an array's description by DLPack, with or without a version."""
from ctypes import (POINTER, PYFUNCTYPE, Structure, c_char_p, c_int32, c_int64,
                    c_size_t, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p,
                    py_object, pythonapi)
from typing import Any

from ._abi import fields
from ._elements import element_of
from ._memory import Memory
from ._streams import LEGACY_DEFAULT

CPU, CUDA, CUDA_HOST, CUDA_MANAGED = 1, 2, 3, 13
READ_ONLY, IS_COPY = 1, 2
KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex"}
EIGHT_BIT_TYPES = dict(enumerate([
    "bool", "float8_e3m4", "float8_e4m3", "float8_e4m3b11fnuz",
    "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz",
    "float8_e8m0fnu"], start=6))

capsule_name = PYFUNCTYPE(c_char_p, py_object)(
    ("PyCapsule_GetName", pythonapi))
capsule_pointer = PYFUNCTYPE(c_void_p, py_object, c_char_p)(
    ("PyCapsule_GetPointer", pythonapi))


class Tensor(Structure):
    _fields_ = [("data", c_size_t),
                *fields(c_int32, "device_type device_id ndim"),
                *fields(c_uint8, "code bits"), ("lanes", c_uint16),
                *fields(POINTER(c_int64), "shape strides"),
                ("byte_offset", c_uint64)]


class VersionedTensor(Structure):
    _fields_ = [*fields(c_uint32, "major minor"),
                *fields(c_void_p, "manager deleter"), ("flags", c_uint64),
                ("tensor", Tensor)]


def export(array: Any, on_device: bool) -> object:
    """The producer makes the default stream wait for its own work."""
    stream = LEGACY_DEFAULT if on_device else None
    try:
        return array.__dlpack__(stream=stream, max_version=(1, 0))
    except TypeError:
        return array.__dlpack__(stream=stream)


def type_name(tensor: Tensor, subject: str) -> str:
    if tensor.lanes == 1 and tensor.code in KINDS and tensor.bits >= 8:
        return f"{KINDS[tensor.code]}{tensor.bits}"
    if tensor.lanes == 1 and tensor.code in EIGHT_BIT_TYPES:
        return EIGHT_BIT_TYPES[tensor.code]
    raise TypeError(f"{subject} has DLPack type {tensor.code} with "
                    f"{tensor.lanes} x {tensor.bits} bits: view it as bytes")


def memory_of(array: Any, subject: str) -> Memory:
    """The capsule is left unconsumed, so it frees the export when it goes."""
    def current_stream() -> tuple[int, object]:
        export(array, True)
        return 0, None

    device_type, ordinal = array.__dlpack_device__()
    if device_type not in (CPU, CUDA, CUDA_HOST, CUDA_MANAGED):
        raise TypeError(f"{subject} is on a device of DLPack type "
                        f"{device_type}, and not on the host or a CUDA GPU")
    on_device = device_type in (CUDA, CUDA_MANAGED)
    capsule = export(array, on_device)
    name = capsule_name(capsule)
    address = capsule_pointer(capsule, name)
    tensor, flags = Tensor.from_address(address), 0
    if name == b"dltensor_versioned":
        versioned = VersionedTensor.from_address(address)
        if versioned.major != 1:
            raise TypeError(f"{subject} has DLPack {versioned.major}, not 1")
        tensor, flags = versioned.tensor, versioned.flags
    element = element_of(type_name(tensor, subject))
    strides = None
    if tensor.strides:
        strides = tuple(element.size * stride
                        for stride in tensor.strides[:tensor.ndim])
    return Memory(tensor.data + tensor.byte_offset,
                  tuple(tensor.shape[:tensor.ndim]), strides, element,
                  bool(flags & (READ_ONLY | IS_COPY)), capsule,
                  current_stream if on_device else None,
                  ordinal if on_device else None)
