"""CuPy's arrays, streams, memory pools and raw kernels."""
import functools
import importlib
import re
from collections.abc import Callable
from typing import Any

from ._elements import element_of
from ._kernels import COMMENT, Kernel, read_entries
from ._memory import Memory
from ._spans import Region
from ._streams import Stream, StreamSource

# A __device__ or __constant__ variable, besides those that the compiler makes
# for strings and for the tables of its mathematical functions.
VARIABLE = re.compile(rb"^(?:\.\w+\s+)*?\.(?:global|const)\s"
                      rb"(?![^;=]*(?:\$str|__cudart_|__unnamed_))", re.M)


def import_cupy() -> Any:
    try:
        return importlib.import_module("cupy")
    except ImportError as error:
        raise ImportError("on a GPU an enqueue function gets CuPy's arrays: "
                          "install CuPy, or pass `arrays=torch`") from error


@functools.cache
def current_stream(ordinal: int) -> StreamSource:
    get = import_cupy().cuda.get_current_stream

    def source() -> tuple[int, object]:
        stream = get(ordinal)
        return stream.ptr, stream

    return source


def memory_of(array: Any) -> Memory:
    ordinal = array.data.device_id
    return Memory(array.data.ptr, array.shape,
                  None if array.flags.c_contiguous else array.strides,
                  element_of(array.dtype), False, array,
                  current_stream(ordinal), ordinal)


class Caller:
    """Calls functions with one of kedge's streams as CuPy's current one."""

    def __init__(self, stream: int, ordinal: int) -> None:
        self.cupy, self.ordinal = import_cupy(), ordinal
        cuda = self.cupy.cuda
        if hasattr(cuda.Stream, "from_external"):
            self.stream = cuda.Stream.from_external(Stream(stream))
        else:
            self.stream = cuda.ExternalStream(stream, ordinal)

    def wrap(self, region: Region) -> Any:
        cuda, dtype = self.cupy.cuda, region.element.dtype
        if not region.bytes:
            return self.cupy.empty(region.shape, dtype)
        memory = cuda.UnownedMemory(region.pointer, region.bytes, None,
                                    self.ordinal)
        return self.cupy.ndarray(region.shape, dtype,
                                 cuda.MemoryPointer(memory, 0), region.strides)

    def call(self, function: Callable[..., object], values: list[Any]) -> None:
        with self.stream:
            function(*values)


class PoolCaller(Caller):
    """Also gives the functions' temporaries a pool of their own. A replay
    still uses them after Python has freed them."""

    def __init__(self, stream: int, ordinal: int) -> None:
        super().__init__(stream, ordinal)
        self.pool = self.cupy.cuda.MemoryPool()

    def call(self, function: Callable[..., object], values: list[Any]) -> None:
        with self.cupy.cuda.using_allocator(self.pool.malloc):
            super().call(function, values)


def compile_to_ptx(raw: Any) -> bytes | None:
    """CuPy keeps only machine code. So this compiles the source again, with
    CuPy's options, unless the driver is too old for the compiler's PTX."""
    cupy = import_cupy()
    nvrtc, compiler = cupy.cuda.nvrtc, cupy.cuda.compiler
    major, minor = nvrtc.getVersion()
    if 1000 * major + 10 * minor > cupy.cuda.runtime.driverGetVersion():
        return None
    if raw.backend != "nvrtc" or not raw.code:
        return None
    # Some releases of CuPy add the toolkit's headers in a separate step.
    headers = getattr(compiler, "_get_extra_include_dir_opts", lambda: ())()
    options = (*cupy._core.core.assemble_cupy_compiler_options(raw.options),
               *headers, "-ftz=true", "--device-as-default-execution-space",
               f"-arch=compute_{cupy.cuda.Device().compute_capability}")
    program = nvrtc.createProgram(raw.code, "kernel.cu", (), ())
    try:
        nvrtc.compileProgram(program, options)
        return bytes(nvrtc.getPTX(program))
    finally:
        nvrtc.destroyProgram(program)


@functools.lru_cache(maxsize=256)
def kernel_of(raw: Any) -> Kernel:
    """PTX tells the parameters' types, and lets a prepared plan rewrite the
    kernel. But a kernel with variables must be the one that CuPy has loaded,
    since the user may set those through its module."""
    loaded = raw.kernel  # A mistake in the source is reported by CuPy.
    try:
        ptx = COMMENT.sub(b"", compile_to_ptx(raw) or b"")
    except (AttributeError, TypeError, import_cupy().cuda.nvrtc.NVRTCError):
        ptx = b""  # The source needs more of CuPy's help, such as Jitify.
    types = read_entries(ptx).get(raw.name)
    if types is None or VARIABLE.search(ptx) or raw.enable_cooperative_groups:
        return Kernel._loaded(raw.name, loaded.ptr, loaded, types)
    return Kernel(ptx, raw.name)
