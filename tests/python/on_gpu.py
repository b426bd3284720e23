"""What the tests of CuPy, PyTorch, Triton and Numba share."""
import importlib
import os
import unittest
from importlib.util import find_spec

import numpy

import kedge

COUNT = 1000
# A stream that spins for these cycles is busy for a fifth of a second or so.
LONG = 400_000_000


def library(name):
    """Skips the calling module unless there is a GPU and this library. With
    KEDGE_BACKEND=cuda, the lack of either is a failure."""
    if os.environ.get("KEDGE_BACKEND") != "cuda":
        if not find_spec(name.partition(".")[0]):
            raise unittest.SkipTest(f"needs {name}")
        with kedge.Runtime() as runtime:
            if runtime.backend != "cuda":
                raise unittest.SkipTest("needs a GPU")
    return importlib.import_module(name)


class OnGpu(unittest.TestCase):
    def setUp(self):
        self.runtime = kedge.Runtime("cuda", devices=[0])
        self.addCleanup(self.runtime.close)
        self.graph = kedge.Graph()

    def live_graph(self):
        return self.enterContext(kedge.LiveGraph(self.runtime))

    def assert_replays(self, plan):
        self.assertGreater(plan.describe()["segments_replayed"], 0,
                           plan.run().report())


class StreamRaces:
    """Forces each race between a run and an array library's own stream, by
    keeping one of the two busy. A subclass gives `xp`, `spin(cycles)`, which
    works on the current stream, `zeros()` and `streams()`."""

    def add_copy(self, graph, source, target, cycles):
        def slow_copy(source, target):
            self.spin(cycles)
            target[:] = source

        graph.enqueue(slow_copy, source.read, target.write, arrays=self.xp,
                      replayable=True)

    def copying_plan(self, source, target, cycles):
        """It has run already, since loading a kernel waits for the GPU."""
        graph = kedge.Graph()
        self.add_copy(graph, graph.buffer(source), graph.buffer(target),
                      cycles)
        plan = graph.plan(self.runtime)
        for _ in range(3):
            source += 0
            plan.run()
        self.total(target)
        return plan

    def total(self, array):
        return float(array.sum())

    def test_a_run_follows_the_current_stream(self):
        for name, stream in self.streams().items():
            with self.subTest(name), stream:
                source, target = self.zeros(), self.zeros()
                plan = self.copying_plan(source, target, 0)
                self.spin(LONG)
                source += 1
                run = plan.submit()
                self.assertFalse(run.done(), "the submit has waited")
                run.wait()
                self.assertEqual(self.total(target), COUNT)

    def test_that_race_is_lost_without_the_stream(self):
        source, target = self.zeros(), self.zeros()
        plan = self.copying_plan(source, target, 0)
        self.spin(LONG)
        source += 1
        plan.run(stream=[])
        self.assertEqual(self.total(target), 0)

    def test_a_run_follows_the_stream_for_a_functions_own_arrays(self):
        def copy_weights(target):
            target[:] = weights

        weights, target = self.zeros(), numpy.zeros(COUNT, "float32")
        self.graph.enqueue(copy_weights, self.graph.buffer(target).write,
                           arrays=self.xp)
        plan = self.graph.plan(self.runtime)
        for step in 1, 2:
            self.spin(LONG)
            weights += 1
            plan.run()
            self.assertEqual(target.sum(), step * COUNT)

    def test_later_work_on_the_stream_follows_the_run(self):
        for name, stream in self.streams().items():
            with self.subTest(name), stream:
                source, target = self.zeros(), self.zeros()
                plan = self.copying_plan(source, target, LONG // 4)
                source += 1
                run = plan.submit()
                self.assertFalse(run.done(), "the submit has waited")
                source += 1  # This must not reach the run.
                self.assertEqual(self.total(target), COUNT)

    def test_that_race_is_lost_without_the_join(self):
        source, target = self.zeros(), self.zeros()
        plan = self.copying_plan(source, target, LONG // 4)
        source += 1
        run = plan.submit(join=False)
        self.assertEqual(self.total(target), 0)
        run.wait()

    def test_an_input_brings_its_stream_and_is_kept_alive(self):
        source = self.graph.input(COUNT, "float32", device=0)
        target = self.zeros()
        self.add_copy(self.graph, source, self.graph.buffer(target), LONG // 8)
        plan = self.graph.plan(self.runtime)
        for value in range(1, 5):
            self.spin(LONG // 8)
            plan.submit({source: self.zeros() + value}, join=False)
            # These would take over the input's memory if it were free.
            others = [self.zeros() - 1 for _ in range(4)]
            self.runtime.finish()
            self.assertEqual(self.total(target), value * COUNT)
            del others

    def test_a_live_graph_takes_turns_with_the_stream(self):
        for name, stream in self.streams().items():
            with self.subTest(name), stream:
                source, target = self.zeros(), self.zeros()
                self.copying_plan(source, target, 0)
                graph = self.live_graph()
                self.spin(LONG // 4)
                source += 1
                views = graph.buffer(source), graph.buffer(target)
                for step in range(1, 5):
                    self.add_copy(graph, *views, LONG // 16)
                    if step == 2:
                        graph.finish()
                    else:
                        self.assertIs(graph.acquire(views[1].read), target)
                        graph.acquire(views[0].update)
                    self.assertEqual(self.total(target), step * COUNT)
                    self.spin(LONG // 8)
                    source += 1
                graph.close()
