"""Numba's kernels and arrays, on a GPU."""
import numpy
from numpy.testing import assert_array_equal

import kedge
from on_gpu import COUNT, OnGpu, library

# numba-cuda 0.30 compiles nothing without this name, which NumPy 2.5 lacks.
vars(numpy).setdefault("row_stack", lambda arrays: numpy.vstack(arrays))
cuda = library("numba.cuda")
RAMP = numpy.arange(COUNT, dtype="float32")


@cuda.jit
def axpy(a, x, y):
    i = cuda.grid(1)
    if i < y.size:
        y[i] += a * x[i]


@cuda.jit
def number(cells):
    row, column = cuda.grid(2)
    if row < cells.shape[0] and column < cells.shape[1]:
        cells[row, column] = 10 * (row + 1) + column


@cuda.jit
def count_slowly(x, steps):
    for _ in range(steps):
        cuda.nanosleep(500_000)
    x[0] += 1


class Kernels(OnGpu):
    def test_arrays_numbers_and_params(self):
        y, a = cuda.to_device(RAMP), self.graph.param("float32")
        views = self.graph.buffer(RAMP).read, self.graph.buffer(y).update
        self.graph.launch(axpy, 4, 256, 2, *views)
        self.graph.launch(axpy, 4, 256, a, *views)
        plan = self.graph.plan(self.runtime)
        for value in 1, 2, 3:
            plan.run({a: value})
        assert_array_equal(y.copy_to_host(), 13 * RAMP)
        self.assertGreater(plan.describe()["segments_replayed"], 0)

    def test_rectangles_with_and_without_gaps(self):
        cells = numpy.zeros((4, 5), "int16")
        view = self.graph.buffer(cells)
        self.graph.launch(number, 1, (8, 8), view[:2].write)
        self.graph.launch(number, 1, (8, 8), view[2:, 1:3].write)
        self.graph.run(self.runtime)
        assert_array_equal(cells, [[10, 11, 12, 13, 14], [20, 21, 22, 23, 24],
                                   [0, 10, 11, 0, 0], [0, 20, 21, 0, 0]])

    def test_a_declared_signature_gives_the_types(self):
        @cuda.jit("void(complex64[:], complex64, boolean)")
        def set_if(x, value, wanted):
            if wanted:
                x[0] = value

        x = numpy.zeros(1, "complex64")
        self.graph.launch(set_if, 1, 1, self.graph.buffer(x).update, 1 + 2j,
                          True)
        with self.assertRaisesRegex(TypeError, "takes .*complex64"):
            self.graph.launch(set_if, 1, 1, self.graph.buffer(RAMP).read, 1, 1)
        self.graph.run(self.runtime)
        self.assertEqual(x[0], 1 + 2j)

    def test_a_run_takes_turns_with_the_stream_of_its_array(self):
        stream = cuda.stream()
        x = cuda.to_device(numpy.zeros(1, "float32"), stream=stream)
        view = self.graph.buffer(x)
        self.graph.launch(axpy, 1, 1, 1, view.read, view.update)
        self.graph.launch(count_slowly, 1, 1, view.update, 200)
        plan = self.graph.plan(self.runtime)
        for _ in range(3):
            count_slowly[1, 1, stream](x, 200)
            plan.submit()
        result = x.copy_to_host(stream=stream)
        stream.synchronize()
        self.assertEqual(result[0], 21)  # three times x = 2 * (x + 1) + 1

    def test_an_enqueue_function_gets_its_stream(self):
        def double(x):
            array = cuda.as_cuda_array(x, sync=False)
            axpy[4, 256, cuda.external_stream(x.stream.handle)](
                1, array, array)

        graph, x = self.live_graph(), RAMP.copy()
        view = graph.buffer(x)
        graph.enqueue(double, view.update, arrays=kedge)
        graph.launch(axpy, 4, 256, 1, view.read, view.update)
        assert_array_equal(graph.acquire(view.read), 4 * RAMP)
