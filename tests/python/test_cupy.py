"""CuPy's arrays, kernels and functions, on a GPU."""
import asyncio
import subprocess
import sys
from pathlib import Path

import numpy
from numpy.testing import assert_array_equal

import kedge
from on_gpu import COUNT, LONG, OnGpu, StreamRaces, library

cupy = library("cupy")
SAMPLES = Path(__file__).resolve().parents[2] / "samples"
SOURCE = r"""
#include <cuda_fp16.h>
extern "C" __global__ void spin(long long cycles) {
  for (long long start = clock64(); clock64() - start < cycles;) {}
}
extern "C" __global__ void axpy(float a, const float *x, float *y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] += a * x[i];
}
extern "C" __global__ void widen(const unsigned char *in, float *out, int n) {
  out[blockIdx.y * n + threadIdx.x] = in[blockIdx.y * n + threadIdx.x];
}
extern "C" __global__ void number_rows(int *cells, size_t stride) {
  cells[blockIdx.x * stride + threadIdx.x] = blockIdx.x + 1;
}
extern "C" __global__ void set_half(__half *out, __half value) {
  *out = value;
}"""
spin, axpy, widen, number_rows, set_half = (
    cupy.RawKernel(SOURCE, name)
    for name in ("spin", "axpy", "widen", "number_rows", "set_half"))
RAMP = numpy.arange(COUNT, dtype="float32")


class Races(StreamRaces, OnGpu):
    xp = cupy

    def spin(self, cycles):
        spin((1,), (1,), (numpy.int64(cycles),))

    def zeros(self):
        return cupy.zeros(COUNT, "float32")

    def streams(self):
        return {"default": cupy.cuda.Stream.null,
                "side": cupy.cuda.Stream(non_blocking=True)}


class Only:
    """An array of an unknown library, which has only these attributes."""

    def __init__(self, array, *names):
        self.array, self.names = array, names

    def __getattr__(self, name):
        if name not in self.names:
            raise AttributeError(name)
        return getattr(self.array, name)


class Kernels(OnGpu):
    def test_numbers_are_converted_and_a_prepared_plan_replays(self):
        y = cupy.zeros(COUNT, "float32")
        a = self.graph.param("float32")
        views = self.graph.buffer(RAMP).read, self.graph.buffer(y).update
        self.graph.launch(axpy, 4, 256, 2, *views, COUNT)
        self.graph.launch(axpy, (4,), (256,), a, *views, numpy.int32(COUNT))
        plan = self.graph.plan(self.runtime).prepare()
        for value in 1, 2, 3:
            plan.run({a: value})
        assert_array_equal(y.get(), 12 * RAMP)
        self.assertGreater(plan.describe()["segments_replayed"], 0)

    def test_wrong_arguments_are_refused(self):
        x = self.graph.scratch(COUNT, "float32").write
        for arguments, text in (
                ((1.0, x, x), "takes 4 arguments, not 3"),
                ((1.0, x, x, 2.5), "argument 4 .* must be an integer"),
                ((numpy.float64(1), x, x, 2), "float64.* a float of 32 bits"),
                ((1.0, cupy.zeros(4), x, 2), "argument 2 .* is a ndarray")):
            with self.assertRaisesRegex(TypeError, text):
                self.graph.launch(axpy, 1, 1, *arguments)

    def test_a_parameter_of_unknown_type_needs_a_numpy_scalar(self):
        out = numpy.zeros(1, "float16")
        view = self.graph.buffer(out)
        with self.assertRaisesRegex(TypeError, "NumPy scalar"):
            self.graph.launch(set_half, 1, 1, view.write, 1.5)
        self.graph.launch(set_half, 1, 1, view.write, numpy.float16(1.5))
        self.graph.run(self.runtime)
        self.assertEqual(out[0], 1.5)

    def test_a_rectangle_is_passed_with_its_stride(self):
        for xp in numpy, cupy:
            graph, cells = kedge.Graph(), xp.zeros((4, 10), "int32")
            part = graph.buffer(cells[:, 1:])[1:3, 2:5]
            graph.launch(number_rows, 2, 3, part.write, part.stride)
            graph.run(self.runtime)
            expected = numpy.zeros((4, 10))
            expected[1:3, 3:6] = [[1], [2]]
            assert_array_equal(cupy.asnumpy(cells), expected)

    def test_a_kernel_sees_the_variables_of_its_module(self):
        module = cupy.RawModule(code="""extern "C" {
            __constant__ int base;
            __global__ void add(int *out, int more) { *out = base + more; }
        }""")
        cupy.ndarray(1, "int32", module.get_global("base"))[:] = 40
        out = cupy.zeros(1, "int32")
        self.graph.launch(module.get_function("add"), 1, 1,
                          self.graph.buffer(out).write, 2)
        self.graph.run(self.runtime)
        self.assertEqual(int(out[0]), 42)

    def test_a_template_from_a_module(self):
        module = cupy.RawModule(
            code="template <class T> __global__ void set(T *out, T value) "
            "{ *out = value; }", name_expressions=["set<double>"])
        out = numpy.zeros(1)
        self.graph.launch(module.get_function("set<double>"), 1, 1,
                          self.graph.buffer(out).write, numpy.float64(2.5))
        self.graph.run(self.runtime)
        self.assertEqual(out[0], 2.5)

    def test_ptx_and_a_cubin(self):
        ptx = SAMPLES / "python" / "axpy.ptx"
        link = cupy.cuda.function.LinkState()
        link.add_ptr_data(ptx.read_bytes() + b"\0", "axpy.ptx")
        out = numpy.zeros_like(RAMP)
        x, y = self.graph.buffer(RAMP), self.graph.buffer(out)
        middle = self.graph.scratch(COUNT, "float32")
        self.graph.launch(kedge.Kernel(ptx), 4, 256, x.read, x.read,
                          middle.write, 2, COUNT)
        self.graph.launch(kedge.Kernel(link.complete(), "axpy"), 4, 256,
                          middle.read, x.read, y.write, numpy.float32(3),
                          numpy.uint32(COUNT))
        self.graph.run(self.runtime)
        assert_array_equal(out, 10 * RAMP)

    def test_a_live_graph_replays_its_loop(self):
        graph, out = self.live_graph(), numpy.zeros_like(RAMP)
        x, y = graph.buffer(RAMP, constant=True), graph.buffer(out)
        for step in range(1, 41):
            for _ in range(5):
                graph.launch(axpy, 4, 256, 1, x.read, y.update, COUNT)
            assert_array_equal(graph.acquire(y.read), 5 * step * RAMP)
        self.assertGreater(graph.describe()["replays"], 0, graph.report())


class Functions(OnGpu):
    def test_temporaries_of_a_replay_are_not_given_to_others(self):
        def polynomial(x, y):
            y[:] = (x + 1) * (x + 2)

        x, y = cupy.asarray(RAMP), cupy.zeros(COUNT, "float32")
        kept = []
        views = self.graph.buffer(x), self.graph.buffer(y)
        self.graph.enqueue(polynomial, views[0].read, views[1].write,
                           replayable=True)
        self.graph.enqueue(lambda y: kept.extend(
            cupy.full(COUNT, 7, "float32") for _ in range(4)), views[1].read)
        plan = self.graph.plan(self.runtime)
        for step in range(1, 6):
            x += 1
            plan.run()
            cupy.get_default_memory_pool().free_all_blocks()
            assert_array_equal(y.get(), (RAMP + step + 1) * (RAMP + step + 2))
        self.assertTrue(all((array == 7).all() for array in kept))
        self.assert_replays(plan)

    def test_a_function_that_cannot_be_captured_goes_on_streams(self):
        def add_sum(x):
            x[0] += float(x[1:].sum())

        x = numpy.ones(4, "float32")
        self.graph.enqueue(add_sum, self.graph.buffer(x).update,
                           replayable=True)
        plan = self.graph.plan(self.runtime)
        for _ in range(5):
            plan.run()
        self.assertEqual(x[0], 16)

    def test_an_exception_arrives(self):
        self.graph.enqueue(lambda x: x.reshape(7),
                           self.graph.scratch(4, "int8").write)
        with self.assertRaisesRegex(ValueError, "reshape"):
            self.graph.run(self.runtime)
        self.assertEqual(cupy.cuda.get_current_stream().ptr, 0)

    def test_each_protocol_brings_its_stream(self):
        for names in (["__cuda_array_interface__"],
                      ["__dlpack__", "__dlpack_device__"]):
            with self.subTest(names), cupy.cuda.Stream(non_blocking=True):
                graph, seen = kedge.Graph(), []
                x = cupy.zeros((3, 8), "int16")
                graph.call(lambda x: seen.append(x.tolist()),
                           graph.buffer(Only(x[:, 2:4], *names)).read)
                plan = graph.plan(self.runtime)
                for _ in range(2):
                    spin((1,), (1,), (numpy.int64(LONG // 4),))
                    x += 1
                    plan.run()
                self.assertEqual(seen, [[[1, 1]] * 3, [[2, 2]] * 3])

    def test_a_stream_can_be_named(self):
        x, seen = cupy.zeros(1), []
        self.graph.call(lambda x: seen.append(x[0]), self.graph.buffer(x).read)
        plan = self.graph.plan(self.runtime)
        x += 1
        plan.run()
        with cupy.cuda.Stream(non_blocking=True) as stream:
            spin((1,), (1,), (numpy.int64(LONG // 4),))
            x += 1
        plan.run(stream=stream)
        self.assertEqual(seen, [1, 2])

    def test_a_pipeline_of_frames_with_an_async_callback(self):
        async def save(edges):
            await asyncio.sleep(0.001)
            saved.append(float(edges.sum()))

        async def main():
            await asyncio.gather(*(
                plan.submit({frame: numpy.full((8, 64), i, "uint8")})
                for i in range(12)))

        saved, graph = [], self.graph
        frame = graph.input((8, 64), "uint8")
        weights = graph.buffer(cupy.full((8, 64), 2, "float32"))
        edges = graph.scratch((8, 64), "float32")
        graph.launch(widen, (1, 8), 64, frame.read, edges.write, 64)
        graph.enqueue(lambda e, w: cupy.multiply(e, w, out=e), edges.update,
                      weights.read, replayable=True)
        graph.call(save, edges.read, graph.token().update)
        plan = graph.plan(self.runtime, max_in_flight=4)
        asyncio.run(main())
        self.assertEqual(saved, [1024 * i for i in range(12)])


class Programs(OnGpu):
    def python(self, *arguments):
        done = subprocess.run([sys.executable, "-B", *arguments], text=True,
                              capture_output=True, timeout=40)
        self.assertEqual((done.returncode, done.stderr), (0, ""))
        return done.stdout

    def test_the_first_sample(self):
        self.assertEqual(self.python(SAMPLES / "first.py"), "z[999] = 2997\n")

    def test_exiting_with_runs_on_the_gpu(self):
        self.assertEqual(self.python("-c", """if True:
            import cupy, kedge
            graph = kedge.Graph()
            x = graph.buffer(cupy.ones(1 << 24))
            graph.enqueue(lambda x: cupy.sqrt(x + 1, out=x), x.update,
                          replayable=True)
            graph.call(lambda x: None, x.read)
            plan = graph.plan(kedge.Runtime(), max_in_flight=2)
            plan.run()
            for _ in range(1000):
                run = plan.submit(join=False)
            print(run.done())"""), "False\n")
