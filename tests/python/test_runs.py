"""Plans and runs: results, waits, failures, and what stays alive."""
import array
import contextlib
import gc
import io
import json
import threading
import traceback
import weakref
from unittest import mock
from xml.etree import ElementTree

import numpy
from numpy.testing import assert_array_equal

import kedge
from on_host import (PATIENCE, WithRuntime, interrupt_main_thread,
                     refuse_negative)


class Results(WithRuntime):
    def test_runs_overlap_and_a_token_keeps_one_stage_in_order(self):
        meeting, seen = threading.Barrier(3), []

        def scale(x, gain, y):
            meeting.wait(PATIENCE)
            y[:] = gain * x

        x, gain = self.graph.input(2, "int16"), self.graph.param("int16")
        y = self.graph.scratch(2, "int16")
        self.graph.call(scale, x.read, gain, y.write)
        self.graph.call(lambda y, note: seen.append((note, *y)), y.read,
                        self.graph.token().update, "note")
        plan = self.graph.plan(self.runtime, max_in_flight=3)
        for i in range(6):
            plan.submit({x: numpy.array([1, i], "int16"), gain: i})
        self.runtime.finish()
        self.assertEqual(seen, [("note", i, i * i) for i in range(6)])

    def test_reductions_are_folded(self):
        total = numpy.array([100.0])
        view = self.graph.buffer(total)
        for part in 1, 2, 3:
            self.graph.call(numpy.ndarray.fill, view.reduce("sum"), part)
        self.graph.run(self.runtime)
        self.assertEqual(total[0], 106)

    def test_an_array_that_a_callback_keeps_becomes_a_copy(self):
        x, value = self.graph.scratch(2, "int8"), self.graph.param("int8")
        kept = []
        self.graph.fill(x, value)
        self.graph.call(kept.append, x.read)
        plan = self.graph.plan(self.runtime)
        for i in range(3):
            plan.run({value: i})
        alive = weakref.ref(plan._allocation)
        del plan
        assert_array_equal(kept, [[0, 0], [1, 1], [2, 2]])
        self.assertIsNone(alive())

    def test_a_slice_that_a_callback_keeps_is_warned_of_but_stays_valid(self):
        x, kept = self.graph.scratch(1 << 22, "int8"), []
        self.graph.fill(x, 3)
        self.graph.call(lambda x: kept.append(x[-2:]), x.read)
        with self.assertWarnsRegex(RuntimeWarning, "keep a copy"):
            self.graph.run(self.runtime)
        self.runtime.trim()
        self.runtime.close()
        gc.collect()
        assert_array_equal(kept, [[3, 3]])

    def test_a_callback_cannot_write_what_it_reads(self):
        self.graph.call(lambda x: x.fill(1),
                        self.graph.buffer(numpy.zeros(1)).read)
        with self.assertRaisesRegex(ValueError, "read-only"):
            self.graph.run(self.runtime)

    def test_a_run_keeps_its_input_alive_and_in_place(self):
        gate, seen, x = self.gate(), [], self.graph.input(2, "float32")
        first = self.graph.call(gate.wait)
        self.graph.call(lambda x: seen.extend(x), x.read, after=first)
        given = array.array("f", [1, 2])
        alive = weakref.ref(given)
        self.graph.plan(self.runtime).submit({x: given})
        self.assertRaises(BufferError, given.append, 3)
        del given, self.graph
        gc.collect()
        self.assertIsNotNone(alive())
        gate.set()
        self.runtime.finish()
        self.assertEqual((seen, alive()), ([1, 2], None))

    def test_runs_that_no_one_waits_for_let_go_of_their_inputs(self):
        x, ended = self.graph.input(1, "int8"), threading.Semaphore(0)
        self.graph.call(lambda x: ended.release(), x.read)
        plan, alive = self.graph.plan(self.runtime), []
        for _ in range(200):
            alive.append(weakref.ref(given := numpy.zeros(1, "int8")))
            plan.submit({x: given})
            ended.acquire()
        self.assertLess(sum(each() is not None for each in alive), 10)


class Waits(WithRuntime):
    def test_a_wait_releases_the_gil_and_can_time_out(self):
        gate = self.gate()
        self.graph.call(gate.wait)
        run = self.graph.plan(self.runtime).submit()
        self.assertRaises(TimeoutError, run.wait, 0.03)
        self.assertFalse(run.done())
        threading.Timer(0.02, gate.set).start()
        run.wait()
        self.assertTrue(run.done())

    def test_ctrl_c_ends_a_wait_and_the_run_goes_on(self):
        gate = self.gate()
        node = self.graph.call(gate.wait)
        run = self.graph.plan(self.runtime).submit()
        with self.assertRaises(KeyboardInterrupt):
            threading.Timer(0.02, interrupt_main_thread).start()
            run.wait()
        gate.set()
        run.wait()
        self.assertEqual(run.outcome(node), "done")

    def test_ctrl_c_cancels_a_blocking_run(self):
        gate, seen = self.gate(), []
        first = self.graph.call(lambda: (interrupt_main_thread(), gate.wait()))
        self.graph.call(seen.append, 1, after=first)
        self.assertRaises(KeyboardInterrupt, self.graph.run, self.runtime)
        gate.set()
        self.runtime.finish()
        self.assertEqual(seen, [])

    def test_ctrl_c_ends_a_close(self):
        gate, began = self.gate(), threading.Event()
        self.graph.call(lambda: (began.set(), gate.wait()))
        self.graph.plan(self.runtime).submit()
        began.wait()
        with self.assertRaises(KeyboardInterrupt):
            threading.Timer(0.02, interrupt_main_thread).start()
            self.runtime.close()

    def test_a_callback_that_would_wait_for_itself_is_refused(self):
        other = kedge.Graph().plan(self.runtime)
        for function in other.run, self.runtime.close, self.runtime.finish:
            graph = kedge.Graph()
            graph.call(function)
            with self.assertRaises(kedge.Error) as caught:
                graph.run(self.runtime)
            self.assertEqual(caught.exception.status, kedge.Status.DEADLOCK)

    def test_a_closed_runtime_refuses_work(self):
        plan = self.graph.plan(self.runtime)
        self.runtime.close()
        self.assertRaisesRegex(kedge.Error, "closed", plan.submit)
        self.assertRaisesRegex(kedge.Error, "closed", self.graph.run,
                               self.runtime)


class Failures(WithRuntime):
    def setUp(self):
        super().setUp()
        self.x = self.graph.input(1, "int64")
        self.first = self.graph.call(refuse_negative, self.x.update)
        self.second = self.graph.call(len, self.x.read)

    def submit(self, *values):
        plan = self.graph.plan(self.runtime, max_in_flight=2)
        return [plan.submit({self.x: numpy.array([i])}) for i in values]

    def test_an_exception_arrives_with_its_traceback_at_its_own_run(self):
        good, bad, later = self.submit(1, -1, 2)
        try:
            bad.wait()
        except LookupError:
            text = traceback.format_exc()
        self.assertRegex(text, r"in refuse_negative\n +raise LookupError.*\n"
                         r'.*negative\n.*node "refuse_negative"')
        good.wait()
        later.wait()
        self.assertEqual([bad.outcome(self.first), bad.outcome(self.second)],
                         ["failed", "skipped"])

    def test_the_end_of_a_block_raises_what_no_one_waited_for(self):
        with self.assertRaises(LookupError), self.runtime:
            self.submit(1, -1, *range(20))

    def test_a_close_prints_what_no_one_waited_for(self):
        self.submit(-1, 1, 1)[-1].wait()
        with contextlib.redirect_stderr(io.StringIO()) as printed:
            self.runtime.close()
        self.assertIn("LookupError: it is negative", printed.getvalue())

    def test_a_skip_is_no_failure(self):
        def skip():
            raise kedge.Skip

        node = self.graph.call(print, after=self.graph.call(skip))
        (run,) = self.submit(1)
        run.wait()
        self.assertEqual(run.outcome(node), "skipped")

    def test_a_cancelled_run_raises(self):
        gate = self.gate()
        node = self.graph.call(print, after=self.graph.call(gate.wait))
        (run,) = self.submit(1)
        run.cancel()
        gate.set()
        with self.assertRaises(kedge.Error) as caught:
            run.wait()
        self.assertEqual((caught.exception.status, run.outcome(node)),
                         (kedge.Status.CANCELLED, "skipped"))


class OnTheCpuBackend(WithRuntime):
    backend = "cpu"

    def test_an_enqueue_function_gets_numpy_arrays_and_params(self):
        x, gain = self.graph.input(3, "float32"), self.graph.param("float32")
        self.graph.enqueue(numpy.multiply, x.read, gain, x.update)
        plan, given = self.graph.plan(self.runtime), numpy.ones(3, "float32")
        for value in 2, 3:
            plan.run({x: given, gain: value})
        assert_array_equal(given, [6] * 3)

    def test_an_array_on_a_gpu_is_refused(self):
        self.graph.buffer(mock.Mock(spec=[], __cuda_array_interface__={
            "shape": (1,), "typestr": "<f4", "data": (256, False)}))
        with self.assertRaisesRegex(ValueError, "on a GPU, but the runtime"):
            self.graph.run(self.runtime)


class LookingInside(WithRuntime):
    def setUp(self):
        super().setUp()
        self.graph.call(len, self.graph.buffer(numpy.zeros(1)).read, name="é")
        self.plan = self.graph.plan(self.runtime)

    def test_a_plan_draws_itself(self):
        bundle = self.plan._repr_mimebundle_(include=None, exclude=None)
        if "Install Graphviz" in bundle["text/plain"]:
            self.skipTest("needs Graphviz")
        picture = ElementTree.fromstring(bundle["image/svg+xml"])
        self.assertIn("é", "".join(picture.itertext()))

    def test_without_graphviz_it_says_so(self):
        with mock.patch.dict("os.environ", PATH=""):
            self.assertRegex(self.plan._repr_mimebundle_()["text/plain"],
                             "1 nodes.*\nInstall Graphviz")

    def test_a_traced_run_has_a_timeline_and_a_report(self):
        run = self.plan.run(trace=True)
        self.assertIn("é", str(json.loads(run.trace())))
        self.assertIn("é", run.report())
        self.assertRaisesRegex(kedge.Error, "trace", self.plan.run().trace)
