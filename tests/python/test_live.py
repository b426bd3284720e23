"""Live graphs."""
import asyncio
import gc
import threading
import weakref

import numpy
from numpy.testing import assert_array_equal

import kedge
from on_host import WithRuntime, interrupt_main_thread, refuse_negative


class Live(WithRuntime):
    def setUp(self):
        super().setUp()
        self.graph = kedge.LiveGraph(self.runtime)
        self.home = numpy.zeros(2, "int32")
        self.x = self.graph.buffer(self.home, name="x")

    def test_the_host_and_the_nodes_take_turns(self):
        async def increment(x):
            await asyncio.sleep(0)
            x += 1

        on_device = self.graph.scratch(2, "int32", device=0)
        with self.graph as graph:
            for step in range(1, 4):
                graph.copy(self.x, on_device)
                graph.call(increment, on_device.update)
                graph.copy(on_device, self.x)
                graph.acquire(self.x.update)[0] *= 2
                self.assertEqual(self.home[1], step)
            graph.fill(self.x[1:], 9)
        assert_array_equal(self.home, [14, 9])
        self.assertRaisesRegex(kedge.Error, "closed", graph.fill, self.x)

    def test_an_exception_reaches_whoever_needs_the_result(self):
        y = self.graph.buffer(numpy.zeros(2, "int32"))
        self.graph.fill(self.x, -1)
        self.graph.call(refuse_negative, self.x.update)
        self.graph.copy(self.x, y)
        self.assertRaises(LookupError, self.graph.acquire, self.x.read)
        with self.assertRaisesRegex(kedge.Error, "skipped") as caught:
            self.graph.acquire(y.read)
        self.assertIsInstance(caught.exception.__cause__, LookupError)
        self.assertRaises(LookupError, self.graph.finish)
        self.graph.fill(y, 4)
        assert_array_equal(self.graph.acquire(y.read), [4, 4])

    def test_waits_take_a_timeout_and_ctrl_c(self):
        gate = self.gate()
        self.graph.call(lambda x: x.fill(gate.wait()), self.x.write)
        with self.assertRaisesRegex(TimeoutError, '"x"'):
            self.graph.acquire(self.x.read, timeout=0.01)
        for wait in (lambda: self.graph.acquire(self.x.read), self.graph.close,
                     lambda: self.graph.drop(self.x), self.graph.finish):
            with self.assertRaises(KeyboardInterrupt):
                threading.Timer(0.01, interrupt_main_thread).start()
                wait()
        gate.set()
        assert_array_equal(self.graph.acquire(self.x.read), [1, 1])

    def test_functions_and_dropped_arrays_are_let_go(self):
        def function(x):
            x[:] = 5

        alive = weakref.ref(function), weakref.ref(self.home)
        self.graph.call(function, self.x.write)
        self.graph.drop(self.x)
        assert_array_equal(self.home, [5, 5])
        self.graph.finish()
        del function, self.home, self.x
        self.assertEqual([each() for each in alive], [None, None])

    def test_scratch_goes_with_its_last_view(self):
        for _ in range(20):
            scratch = self.graph.scratch(1 << 18, "int32", device=0)
            self.graph.fill(scratch, 1)
            self.graph.copy(scratch[:2], self.x)
            self.graph.finish()
        self.assertIn(self.graph.describe()["device_memory"] >> 20, (1, 2, 3))

    def test_a_forgotten_graph_is_finished_with_its_runtime(self):
        with self.runtime:
            self.graph.call(lambda x: x.fill(3), self.x.write)
            del self.graph, self.x
            gc.collect()
        assert_array_equal(self.home, [3, 3])

    def test_a_second_thread_is_refused(self):
        def intrude(x):
            while not stop.wait(0.005):  # The main thread will be acquiring.
                self.graph.token()

        stop = self.gate()
        self.graph.call(intrude, self.x.write)
        with self.assertRaisesRegex(kedge.Error, "in another call"):
            self.graph.acquire(self.x.read)
