"""Programs that end with work in flight."""
import unittest

from on_host import python

START = """
    import asyncio, os, sys, threading, time
    import numpy
    began, runtime, graph = threading.Event(), kedge.Runtime(), kedge.Graph()
    x = graph.buffer(numpy.zeros(1 << 20))
"""


class Exit(unittest.TestCase):
    def assert_ends(self, code, status=0):
        done = python(START + code)
        self.assertEqual((done.returncode, done.stderr), (status, ""))
        return done.stdout

    def test_a_node_that_has_started_ends_and_the_rest_are_cancelled(self):
        self.assertEqual(self.assert_ends("""
    def outlast_the_cancel(x):
        began.set()
        while len(runs) < 100 or not runs[-1].done():
            time.sleep(0.01)
        time.sleep(0.05)
        print("ended")
    graph.call(outlast_the_cancel, x.update)
    graph.call(print, x.read)
    plan, runs = graph.plan(runtime), []
    runs.extend(plan.submit() for _ in range(100))
    began.wait()
    sys.exit(3)""", status=3), "ended\n")

    def test_callbacks_that_never_end_are_left_behind(self):
        self.assert_ends("""
    def churn(x):
        began.set()
        while True:
            x += 1
    graph.call(churn, x.update)
    graph.call(threading.Event().wait)
    graph.plan(runtime).submit()
    began.wait()""")

    def test_coroutines_and_a_live_graph(self):
        self.assert_ends("""
    import logging
    logging.disable()  # asyncio complains of a loop that is abandoned.
    async def sleep():
        began.set()
        await asyncio.Future()
    async def main():
        graph.plan(runtime).submit()
        await asyncio.to_thread(began.wait)
    graph.call(sleep)
    asyncio.new_event_loop().run_until_complete(main())
    live = kedge.LiveGraph(runtime)
    y = live.buffer(numpy.zeros(4))
    live.call(sleep, live.token().update)
    for _ in range(100):
        live.call(len, y.update)""")

    def test_a_forked_child_leaves_the_parents_run_alone(self):
        self.assertEqual(self.assert_ends("""
    import warnings
    warnings.simplefilter("ignore", DeprecationWarning)
    graph.call(lambda: began.wait() and print("ended"))
    run = graph.plan(runtime).submit()
    if not os.fork():
        sys.exit(5)
    print(os.waitstatus_to_exitcode(os.wait()[1]))
    began.set()
    run.wait()"""), "5\nended\n")
