"""Kernels, captures and streams, through the driver alone. These run on its
test double, which interprets the kernel, and on a GPU."""
import contextlib
import ctypes
import os
import threading
import time
import unittest
from ctypes import byref, c_size_t, c_uint, c_void_p

import numpy

import kedge
from on_host import WithRuntime

GATE = os.environ.get("KEDGE_TEST_GATE")
LEGACY_STREAM = ctypes.c_uint64(1)
ADD = """
.version 7.0
.target sm_75
.address_size 64
// .entry commented_out(.param .u32 n)
.visible .entry interpreted(.param .u64 x, .param .u64 amount) {
  .reg .b64 %x, %amount, %sum;
  ld.param.u64 %x, [x];
  ld.param.u64 %amount, [amount];
  ld.u64 %sum, [%x];
  add.u64 %sum, %sum, %amount;
  st.u64 [%x], %sum;
  ret;
}"""


def setUpModule():
    try:
        kedge.Runtime("cuda").close()
    except kedge.Error as error:
        raise unittest.SkipTest(str(error))


def driver(name, *arguments):
    function = c_void_p()
    ctypes.CDLL("libcuda.so.1").cuGetProcAddress_v2(
        name.encode(), byref(function), 12040, LEGACY_STREAM, None)
    status = ctypes.CFUNCTYPE(ctypes.c_int)(function.value)(*arguments)
    assert not status, f"{name} gave {status}"


def create(name, *arguments):
    handle = c_void_p()
    driver(name, byref(handle), *arguments)
    return handle


def set_to(x, value, stream=None):
    driver("cuMemsetD32Async", c_void_p(x.pointer), c_uint(int(value)),
           c_size_t(x.shape[0]), c_void_p((stream or x.stream).handle))


class OnCuda(WithRuntime):
    backend = "cuda"
    rewrite = False  # The double cannot interpret a variant that starts early.


class Kernels(OnCuda):
    def test_ptx_gives_the_name_and_the_types(self):
        x, kernel = numpy.array([100]), kedge.Kernel(ADD)
        view, amount = self.graph.buffer(x), self.graph.param("int64")
        for argument in 2**40, -1, numpy.uint64(5), amount:
            self.graph.launch(kernel, 1, (1, 1), view.update, argument,
                              self.graph.token().write)
        plan = self.graph.plan(self.runtime)
        for value in 1, 2, 3:
            plan.run({amount: value})
        self.assertEqual(x[0], 100 + 3 * (2**40 + 4) + 6)
        self.assertGreater(plan.describe()["segments_replayed"], 0)

    def test_a_live_graph_replays(self):
        graph, kernel = kedge.LiveGraph(self.runtime), kedge.Kernel(ADD)
        x = graph.buffer(numpy.array([0]))
        for step in range(1, 30):
            graph.launch(kernel, 1, 1, x.update, step)
            self.assertEqual(graph.acquire(x.read)[0], sum(range(step + 1)))
        self.assertGreater(graph.describe()["replays"], 0)

    def test_a_live_graph_tells_similar_launches_apart(self):
        graph, kernel = kedge.LiveGraph(self.runtime), kedge.Kernel(ADD)
        x = graph.buffer(numpy.zeros(3, "int64"))
        parts = x[0], x[1]
        for step in range(12):
            graph.launch(kernel, 1, 1, parts[step % 2].update, step % 4)
            graph.launch(kernel, [1], 1, x[step % 3].update, 100)
        self.assertEqual(graph.acquire(x.read).tolist(), [406, 412, 400])
        with self.assertRaisesRegex(TypeError, "must be an integer"):
            graph.launch(kernel, 1, 1, parts[1].update, 1.0)

    def test_wrong_launches_are_refused(self):
        add, x = kedge.Kernel(ADD), self.graph.scratch((2, 2), "int64")
        opaque = kedge.Kernel(ADD.replace(".u64 amount", ".b8 amount[8]"))
        for arguments, kind, text in (
                ((add, 1, 1, x.write), TypeError, "takes 2 arguments, not 1"),
                ((add, 1, 1, x.write, 0.5), TypeError, "must be an integer"),
                ((add, 1, 1, x.write, 2**64), OverflowError, "cannot hold"),
                ((add, 1, 1, x.write, numpy.float64(1)), TypeError,
                 "float64, but the kernel takes an integer"),
                ((add, 1, 1, x, 1), TypeError, "is a View: pass .*`read`"),
                ((add, 1, 1, x[:, :1].write, 1), ValueError, "`pitch`"),
                ((add, -1, 1, x.write, 1), ValueError, "grid is one to three"),
                ((opaque, 1, 1, x.write, 1), TypeError, "a NumPy scalar"),
                ((print, 1, 1), TypeError, "no kedge.Kernel")):
            self.assertRaisesRegex(kind, text, self.graph.launch, *arguments)
        self.assertRaisesRegex(ValueError, "one of interpreted", kedge.Kernel,
                               ADD, "other")
        self.assertRaisesRegex(ValueError, "Path", kedge.Kernel, "add.ptx")


class Functions(OnCuda):
    def plan_of(self, function, *arguments, **options):
        self.x = numpy.zeros(4, "int32")
        self.graph.enqueue(function, self.graph.buffer(self.x).write,
                           *arguments, arrays=kedge, **options)
        return self.graph.plan(self.runtime)

    def test_a_function_is_captured_again_only_for_new_arguments(self):
        calls, value = [], self.graph.param("int32")
        plan = self.plan_of(lambda x, n: (calls.append(n), set_to(x, n)),
                            value, replayable=True)
        for n in 1, 1, 1, 1, 2, 2:
            self.x[:] = 0
            plan.run({value: n})
            self.assertEqual(self.x.tolist(), [n] * 4)
        self.assertEqual(calls, [1, 1, 2])

    def test_an_exception_under_a_capture_sends_the_node_to_streams(self):
        def refuse_capture(x):
            status = ctypes.c_int()
            driver("cuStreamIsCapturing", c_void_p(x.stream.handle),
                   byref(status))
            set_to(x, 7 // (1 - status.value))

        plan = self.plan_of(refuse_capture, replayable=True)
        for _ in range(4):
            self.x[:] = 0
            plan.run()
            self.assertEqual(self.x.tolist(), [7] * 4)

    def test_ctrl_c_inside_a_submit_is_not_lost(self):
        def interrupted(x):
            raise KeyboardInterrupt

        self.graph.enqueue(interrupted, self.graph.scratch(1, "int8").write,
                           arrays=kedge)
        self.assertRaises(KeyboardInterrupt,
                          self.graph.plan(self.runtime).submit)
        graph = kedge.LiveGraph(self.runtime)
        with self.assertRaises(KeyboardInterrupt):
            graph.enqueue(interrupted, graph.scratch(1, "int8").write,
                          arrays=kedge)
            graph.finish()
        with contextlib.suppress(kedge.Error):  # It is not raised again.
            graph.close()

    def test_a_live_graph_tells_replayable_functions_apart(self):
        graph = kedge.LiveGraph(self.runtime)
        x = graph.buffer(numpy.zeros(4, "int32"))
        for step in range(30):
            graph.enqueue(set_to, x.write, step % 2, arrays=kedge,
                          replayable=True)
            self.assertEqual(graph.acquire(x.read)[0], step % 2)
            graph.enqueue(lambda x, n=step: set_to(x, n), x.write,
                          arrays=kedge, replayable=True)
            self.assertEqual(graph.acquire(x.read)[0], step)
        self.assertGreater(graph.describe()["replays"], 0)


@unittest.skipUnless(GATE, "needs the double")
class Streams(OnCuda):
    """The test's own array has a stream that is held up until `release`."""

    def setUp(self):
        super().setUp()
        driver("cuCtxPushCurrent", create("cuDevicePrimaryCtxRetain", 0))
        self.addCleanup(driver, "cuCtxPopCurrent", byref(c_void_p()))
        self.addCleanup(driver, "cuCtxSynchronize")
        self.stream = kedge.Stream(create("cuStreamCreate", 1).value)
        self.pointer = create("cuMemAlloc", c_size_t(4)).value
        self.shape = (1,)
        self.__cuda_array_interface__ = {
            "version": 3, "shape": self.shape, "typestr": "<i4",
            "data": (self.pointer, False), "stream": self.stream.handle}
        self.flag = c_uint.from_address(
            create("cuMemHostAlloc", c_size_t(4), 3).value)
        self.flag.value = 0
        self.addCleanup(self.release)
        gate = ctypes.CDLL(GATE).gate_kernel
        gate.restype = c_void_p
        self.spin = create("cuKernelGetFunction", c_void_p(gate()))
        driver("cuFuncLoad", self.spin)

    def hold_up(self, stream):
        flag = c_void_p(ctypes.addressof(self.flag))
        parameters = (c_void_p * 1)(ctypes.addressof(flag))
        driver("cuLaunchKernel", self.spin, 1, 1, 1, 1, 1, 1, 0,
               c_void_p(stream.handle), parameters, None)

    def release(self):
        self.flag.value = 1

    def reading_plan(self):
        self.seen = []
        self.graph.call(lambda x: self.seen.append(x[0]),
                        self.graph.buffer(self).read)
        return self.graph.plan(self.runtime)

    def assert_follows(self, stream, /, **options):
        plan = self.reading_plan()
        plan.run()
        self.hold_up(stream)
        set_to(self, 5, stream)
        run = plan.submit(join=False, **options)
        self.assertRaises(TimeoutError, run.wait, 0.05)
        self.release()
        run.wait()
        self.assertEqual(self.seen[1:], [5])

    def test_a_run_follows_its_arrays_stream(self):
        self.assert_follows(self.stream)

    def test_a_run_follows_a_stream_that_is_named(self):
        other = kedge.Stream(create("cuStreamCreate", 1).value)
        self.assert_follows(other, stream=other)

    def test_the_stream_follows_the_run(self):
        self.graph.enqueue(lambda x: (self.hold_up(x.stream), set_to(x, 1)),
                           self.graph.buffer(self).write, arrays=kedge)
        self.graph.plan(self.runtime).submit()
        set_to(self, 2, self.stream)
        time.sleep(0.05)
        with self.assertRaisesRegex(AssertionError, "gave 600"):  # not ready
            driver("cuStreamQuery", c_void_p(self.stream.handle))
        self.release()
        self.graph = kedge.Graph()
        self.reading_plan().run()
        self.assertEqual(self.seen, [2])

    def test_a_live_graph_follows_the_stream(self):
        graph = kedge.LiveGraph(self.runtime)
        copy = graph.buffer(numpy.zeros(1, "int32"))
        x = graph.buffer(self)
        self.hold_up(self.stream)
        set_to(self, 5, self.stream)
        # Planning may wait for the device, so another thread releases it.
        threading.Timer(0.1, self.release).start()
        graph.copy(x, copy)
        self.assertEqual(graph.acquire(copy.read)[0], 5)
        self.assertIs(graph.acquire(x.update), self)
