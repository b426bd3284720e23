"""Compares CuPy's or Triton's kernels with their variants, for compare.py.

usage: libraries.py libptx_swap.so cupy|triton FIRST STEP

A case is captured as a CUDA Graph while all of its arrays come from one block
of memory. The whole block is compared, intermediate results included.
"""
import ctypes
import importlib
import os
import sys
import types

# CuPy then keeps PTX, and uses its own kernels in place of CUB's.
os.environ.update(CUPY_COMPILE_WITH_PTX="1", CUPY_ACCELERATORS="")
import cupy  # noqa: E402
import numpy  # noqa: E402

PLAIN, KIND_COUNT = 0, 5
BLOCK_BYTES, ALIGNMENT = 8 << 20, 512


def load_swap(path):
    swap = ctypes.CDLL(os.path.abspath(path))
    swap.swap_add_module.argtypes = ctypes.c_void_p, ctypes.c_char_p
    swap.swap_add_view.argtypes = ctypes.c_void_p, ctypes.c_size_t
    swap.swap_and_run.argtypes = ctypes.c_void_p, ctypes.c_int
    return swap


def report_cupy_modules(add_module):
    """CuPy has no public way to get the PTX of its own kernels."""
    class ReportedModule(cupy.cuda.function.Module):
        def load(self, image):
            super().load(image)
            add_module(self.ptr, image)

    cupy.cuda.compiler.function = types.SimpleNamespace(Module=ReportedModule)


def capture(issue, values, block):
    """Returns the graph, and the size of its first array, the input."""
    ends = [0]

    def allocate(size):
        start = ends[-1]
        ends.append(start + size + -size % ALIGNMENT)
        if ends[-1] > block.size:
            raise MemoryError("the case needs a larger block")
        return block.data + start

    with cupy.cuda.Stream() as stream:
        issue(values)  # This compiles the kernels.
        stream.synchronize()
        with cupy.cuda.using_allocator(allocate):
            stream.begin_capture()
            issue(values)
            return stream.end_capture(), ends[1]


def compare(swap, number, name, issue, values, block):
    def output_of(kind):
        block.data.memset(0, block.size)
        swap.swap_and_run(graph.graph, kind)
        return block.get()

    swap.swap_announce(number, name.encode(), PLAIN)
    graph, input_bytes = capture(issue, values, block)
    expected = output_of(PLAIN)
    if not expected[input_bytes:].any():
        print("failed: it wrote nothing", flush=True)
    for kind in range(KIND_COUNT):
        swap.swap_announce(number, name.encode(), kind)
        wrong = numpy.count_nonzero(output_of(kind) != expected)
        if wrong:
            print(f"failed: {wrong} bytes differ", flush=True)


def main(swap_path, library, first, step):
    swap = load_swap(swap_path)
    report_cupy_modules(swap.swap_add_module)
    module = importlib.import_module(f"kernels.{library}_cases")
    cases = list(module.list_cases(swap.swap_add_module).items())
    random = numpy.random.default_rng(1)
    values = cupy.asarray(random.normal(0, 3, (128, 128)).astype("float32"))
    block = cupy.empty(BLOCK_BYTES, "uint8")
    swap.swap_add_view(values.data.ptr, values.nbytes)
    swap.swap_add_view(block.data.ptr, block.size)
    for number in range(int(first), len(cases), int(step)):
        compare(swap, number, *cases[number], values, block)
    print("done")


if __name__ == "__main__":
    main(*sys.argv[1:])
