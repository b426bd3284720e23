"""The part of kedge.h that these samples use, in ctypes.

KEDGE_LIBRARY gives the path of libkedge.so; without it, the loader searches.
"""
import os
from ctypes import (CDLL, CFUNCTYPE, POINTER, Structure, c_bool, c_char,
                    c_char_p, c_double, c_int, c_size_t, c_uint, c_uint32,
                    c_uint64, c_void_p, sizeof)
from typing import Any

BACKEND_AUTO, BACKEND_CUDA = 0, 1
F32 = 9
FIRST_DEVICE = 0x100


def fields(kind: Any, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


class Desc(Structure):
    """Says its own size, so a later library knows which fields it has."""

    def __init__(self, **values: object) -> None:
        super().__init__(struct_size=sizeof(self), **values)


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
    _fields_ = [("items", POINTER(Arg)), ("count", c_size_t)]


class Nodes(Structure):
    _fields_ = [("items", POINTER(Node)), ("count", c_size_t)]


class Dim(Structure):
    _fields_ = fields(c_uint, "x y z")


class Span(Structure):
    _fields_ = [("data", c_void_p), *fields(c_size_t, "count rows pitch")]


class Task(Structure):
    _fields_ = [("args", POINTER(Span)), ("arg_count", c_size_t),
                *fields(c_void_p, "user run_user"), ("run_index", c_uint64),
                *fields(c_void_p, "stream state"), ("place", c_int),
                ("ticket", c_uint64)]


class Binding(Structure):
    _fields_ = [("buffer", View), ("home", c_void_p), ("bytes", c_size_t)]


class Stream(Structure):
    _fields_ = [("handle", c_void_p), ("device", c_int)]


Function = CFUNCTYPE(c_int, POINTER(Task))
OnDone = CFUNCTYPE(None, POINTER(Error), c_void_p)
SIZE = ("struct_size", c_uint32)
NAMED = [SIZE, ("name", c_char_p)]


class RuntimeDesc(Desc):
    _fields_ = [SIZE, ("backend", c_int), ("ordinals", POINTER(c_int)),
                *fields(c_int, "device_count workers spin_us"),
                ("check", c_bool), ("shuffle_seed", c_uint64),
                ("only_device", c_int), ("(padding)", c_int),
                *fields(c_bool, "no_rewrite no_peers")]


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
                *fields(Dim, "grid block"), ("shared_bytes", c_size_t),
                ("args", Args), ("after", Nodes), ("place", c_int),
                ("cost_us", c_double), ("cooperative", c_bool),
                ("cluster", Dim), ("run_grid", c_uint32 * 6),
                ("run_shared_bytes", c_uint32 * 2), ("allow_races", c_bool)]


class CopyDesc(Desc):
    _fields_ = [*NAMED, *fields(View, "from_ to"), ("after", Nodes)]


class CallbackDesc(Desc):
    _fields_ = [*NAMED, *fields(Function, "call on_skip"),
                *fields(c_void_p, "on_cancel user"), ("args", Args),
                ("after", Nodes), *fields(c_bool, "on_loop rendezvous"),
                ("cost_us", c_double), ("tickets", c_void_p)]


class RunDesc(Desc):
    _fields_ = [SIZE, ("params", c_char_p), ("params_size", c_size_t),
                ("bindings", POINTER(Binding)), ("binding_count", c_size_t),
                ("after", POINTER(Stream)), ("after_count", c_size_t),
                ("on_done", OnDone), ("user", c_void_p), ("on_loop", c_bool)]


HANDLE, OUT, ERROR = c_void_p, POINTER(c_void_p), POINTER(Error)
SIGNATURES: dict[str, list[Any]] = {  # the result, then the parameters
    "runtime_open": [c_int, POINTER(RuntimeDesc), OUT, ERROR],
    "runtime_close": [c_int, HANDLE],
    "runtime_fd": [c_int, HANDLE],
    "runtime_dispatch": [None, HANDLE],
    "graph_create": [HANDLE],
    "graph_destroy": [None, HANDLE],
    "add_buffer": [View, HANDLE, POINTER(BufferDesc)],
    "add_kernel": [Node, HANDLE, POINTER(KernelDesc)],
    "add_copy": [Node, HANDLE, POINTER(CopyDesc)],
    "add_callback": [Node, HANDLE, POINTER(CallbackDesc)],
    "slice": [View, View, c_size_t, c_size_t],
    "read": [Arg, View],
    "write": [Arg, View],
    "param": [Arg, c_size_t, c_size_t],
    "task_fail": [c_int, POINTER(Task), c_char_p],
    "plan_create": [c_int, HANDLE, HANDLE, c_void_p, OUT, ERROR],
    "plan_destroy": [None, HANDLE],
    "plan_submit": [c_int, HANDLE, POINTER(RunDesc), OUT, ERROR],
    "run_join": [c_int, HANDLE, Stream, ERROR],
    "run_cancel": [None, HANDLE],
    "run_release": [None, HANDLE],
}


def load() -> CDLL:
    library = CDLL(os.environ.get("KEDGE_LIBRARY") or "libkedge.so.0")
    for name, (result, *parameters) in SIGNATURES.items():
        function = getattr(library, f"kedge_{name}")
        function.restype, function.argtypes = result, parameters
    return library


lib = load()
