"""The part of kedge.h that the package uses, in ctypes.

Each call releases the GIL. A test compares these structs with the header.
"""
from collections.abc import Sequence
from ctypes import (CDLL, POINTER, Structure, byref, c_bool, c_char, c_char_p,
                    c_double, c_int, c_int64, c_size_t, c_uint, c_uint32,
                    c_uint64, c_void_p, py_object, sizeof, string_at)
from typing import Any

from . import _native

BACKENDS = {None: 0, "cuda": 1, "cpu": 2}
REDUCTIONS = {"sum": 1, "min": 2, "max": 3}
OUTCOMES = ("unknown", "done", "failed", "skipped", "not taken")
PINNED, FIRST_DEVICE = -2, 0x100
PENDING, SKIP = -2**31, -2**31 + 1


def fields(kind: Any, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


class Desc(Structure):
    """Says its own size, so a later library knows which fields it has."""

    def __init__(self, **values: object) -> None:
        super().__init__(sizeof(self), **values)


class Node(Structure):
    _fields_ = fields(c_uint32, "graph index")


class Error(Structure):
    _fields_ = [*fields(c_int, "status code"), ("node", Node),
                ("message", c_char * 512)]


class View(Structure):
    _fields_ = [*fields(c_uint32, "graph buffer"),
                *fields(c_size_t, "first count first_row rows")]


class Arg(Structure):
    _fields_ = [("opaque", c_uint64 * 8)]


class Args(Structure):
    _fields_ = [("items", c_char_p), ("count", c_size_t)]


class Nodes(Structure):
    _fields_ = [("items", c_char_p), ("count", c_size_t)]


class Dim(Structure):
    _fields_ = fields(c_uint, "x y z")


class Span(Structure):
    _fields_ = fields(c_size_t, "data count rows pitch")


class Binding(Structure):
    _fields_ = [("buffer", View), ("home", c_void_p), ("bytes", c_size_t)]


class Stream(Structure):
    _fields_ = [("handle", c_void_p), ("device", c_int)]


class StreamState(Structure):
    _fields_ = fields(c_void_p, "open close user")


SIZE = ("struct_size", c_uint32)
NAMED = [SIZE, ("name", c_char_p)]
LISTS = [("args", Args), ("after", Nodes)]


class RuntimeDesc(Desc):
    _fields_ = [SIZE, ("backend", c_int), ("ordinals", POINTER(c_int)),
                *fields(c_int, "device_count workers spin_us"),
                ("check", c_bool), ("shuffle_seed", c_uint64),
                ("only_device", c_int), ("(padding)", c_int),
                *fields(c_bool, "no_rewrite no_peers")]


class DeviceInfo(Desc):
    _fields_ = [SIZE, ("backend", c_int), *fields(c_char * 256, "name note"),
                *fields(c_int, "ordinal capability_major capability_minor "
                        "multiprocessors driver_version toolkit_version"),
                *fields(c_size_t, "memory free_memory"), ("peers", c_uint64),
                ("speed", c_double)]


class BufferDesc(Desc):
    _fields_ = [*NAMED, ("home", c_void_p),
                *fields(c_bool, "scratch external"), ("type", c_int),
                *fields(c_size_t, "element_size count rows pitch"),
                ("place", c_int), ("(padding)", c_int), ("constant", c_bool),
                *fields(c_uint32 * 2, "run_count run_rows run_pitch")]


class Kernel(Desc):
    _fields_ = [*NAMED, ("image", c_char_p), ("image_size", c_size_t),
                *fields(c_void_p, "handle generated"),
                ("image_is_constant", c_bool)]


class KernelDesc(Desc):
    _fields_ = [*NAMED, ("kernel", POINTER(Kernel)),
                *fields(Dim, "grid block"), ("shared_bytes", c_size_t), *LISTS,
                ("place", c_int), ("cost_us", c_double),
                ("cooperative", c_bool), ("cluster", Dim),
                ("run_grid", c_uint32 * 6), ("run_shared_bytes", c_uint32 * 2),
                ("allow_races", c_bool)]


class CopyDesc(Desc):
    _fields_ = [*NAMED, *fields(View, "from_ to"), ("after", Nodes)]


class FillDesc(Desc):
    _fields_ = [*NAMED, ("to", View), ("value", Arg), ("after", Nodes)]


class CallbackDesc(Desc):
    _fields_ = [*NAMED, *fields(c_void_p, "call on_skip on_cancel user"),
                *LISTS, *fields(c_bool, "on_loop rendezvous"),
                ("cost_us", c_double), ("tickets", c_void_p)]


class EnqueueDesc(Desc):
    _fields_ = [*NAMED, ("state", POINTER(StreamState)),
                *fields(c_void_p, "call cpu_call user"), *LISTS,
                ("place", c_int), ("replayable", c_bool),
                ("cost_us", c_double),
                *fields(c_bool, "shares_state rendezvous"),
                *fields(c_void_p, "on_skip tickets")]


class PlanDesc(Desc):
    _fields_ = [SIZE, ("max_in_flight", c_int), ("memory_limit", c_size_t),
                ("no_replay", c_bool), ("host_memory_limit", c_size_t)]


class PlanInfo(Desc):
    _fields_ = [SIZE, *fields(
        c_size_t, "nodes transfers launches segments memory_edges "
        "bytes_to_device bytes_to_host bytes_between_devices device_memory "
        "segments_streamed segments_replayed host_memory")]


class LiveDesc(Desc):
    _fields_ = [SIZE, *fields(c_size_t, "memory_limit max_pending")]


class LiveInfo(Desc):
    _fields_ = [SIZE, *fields(
        c_size_t, "nodes pending hits misses replays bytes_to_device "
        "bytes_to_host bytes_between_devices evictions device_memory")]


class DropDesc(Desc):
    _fields_ = [SIZE, ("buffer", View), ("discard", c_bool),
                *fields(c_void_p, "release user")]


HANDLE, OUT, ERROR = c_void_p, POINTER(c_void_p), POINTER(Error)
SIGNATURES: dict[str, list[Any]] = {  # the result, then the parameters
    "version": [c_char_p],
    "runtime_open": [c_int, POINTER(RuntimeDesc), OUT, ERROR],
    "runtime_trim": [c_size_t, HANDLE],
    "device_count": [c_int, HANDLE],
    "device_describe": [c_int, HANDLE, c_int, POINTER(DeviceInfo), ERROR],
    "graph_create": [HANDLE],
    "graph_status": [c_int, HANDLE, ERROR],
    "graph_keep": [None, HANDLE, c_void_p, py_object],
    "graph_destroy": [None, HANDLE],
    "add_buffer": [View, HANDLE, POINTER(BufferDesc)],
    "add_token": [View, HANDLE, c_char_p],
    "slice": [View, View, c_size_t, c_size_t],
    "rows": [View, View, c_size_t, c_size_t],
    **dict.fromkeys(["read", "write", "update", "pitch", "stride"],
                    [Arg, View]),
    "reduce": [Arg, View, c_int],
    "workspace": [Arg, c_size_t],
    "value": [Arg, c_char_p, c_size_t],
    "param": [Arg, c_size_t, c_size_t],
    "add_kernel": [Node, HANDLE, POINTER(KernelDesc)],
    "add_copy": [Node, HANDLE, POINTER(CopyDesc)],
    "add_fill": [Node, HANDLE, POINTER(FillDesc)],
    "add_callback": [Node, HANDLE, POINTER(CallbackDesc)],
    "add_enqueue": [Node, HANDLE, POINTER(EnqueueDesc)],
    "task_fail": [c_int, HANDLE, c_char_p],
    "task_finish": [None, HANDLE, c_int],
    "task_cancelled": [c_bool, HANDLE],
    "task_abandon_capture": [c_bool, HANDLE],
    "plan_create": [c_int, HANDLE, HANDLE, POINTER(PlanDesc), OUT, ERROR],
    "plan_prepare": [c_int, HANDLE, ERROR],
    "plan_describe": [None, HANDLE, POINTER(PlanInfo)],
    "plan_destroy": [None, HANDLE],
    "run_join": [c_int, HANDLE, Stream, ERROR],
    "run_cancel": [None, HANDLE],
    "run_outcome": [c_int, HANDLE, Node],
    "graph_open": [c_int, HANDLE, POINTER(LiveDesc), OUT, ERROR],
    "acquire": [c_int, HANDLE, Arg, c_int64, ERROR],
    "acquire_on": [c_int, HANDLE, Arg, Stream, ERROR],
    "drop_buffer": [None, HANDLE, POINTER(DropDesc)],
    "graph_flush": [None, HANDLE],
    "graph_finish": [c_int, HANDLE, c_int64, ERROR],
    "graph_describe": [None, HANDLE, POINTER(LiveInfo)],
    **dict.fromkeys(["plan_write_dot", "run_write_trace", "run_write_report",
                     "graph_write_report"], [c_int, HANDLE, c_void_p, ERROR]),
}


def load() -> CDLL:
    library = CDLL(_native.__file__)
    for name, (result, *parameters) in SIGNATURES.items():
        function = getattr(library, f"kedge_{name}")
        function.restype, function.argtypes = result, parameters
    return library


lib, libc = load(), CDLL(None)
libc.open_memstream.restype = c_void_p


def args_of(args: Sequence[Arg]) -> Args:
    return Args(b"".join(map(bytes, args)), len(args))


def counts_of(info: Desc) -> dict[str, int]:
    return {field[0]: getattr(info, field[0]) for field in info._fields_[1:]}


def write_to_text(function: Any, handle: int, error: Error) -> str | None:
    """Calls a function that writes to a FILE. Returns None if that fails."""
    text, size = c_void_p(), c_size_t()
    file = c_void_p(libc.open_memstream(byref(text), byref(size)))
    if not file:
        raise MemoryError
    try:
        status = function(handle, file, error)
        libc.fflush(file)
        written = string_at(text, size.value).decode(errors="replace")
        return None if status else written
    finally:
        libc.fclose(file)
        libc.free(text)
