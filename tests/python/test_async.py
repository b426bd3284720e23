"""Awaiting runs, and `async def` callbacks."""
import asyncio
import threading
import unittest

import numpy

import kedge
from on_host import WithRuntime


class InLoop(WithRuntime, unittest.IsolatedAsyncioTestCase):
    def add_sleeper(self):
        """Adds a callback that never ends unless it is cancelled."""
        async def sleep():
            self.began.set()
            try:
                await asyncio.Future()
            finally:
                self.has_cleaned_up = True

        self.began, self.has_cleaned_up = asyncio.Event(), False
        self.graph.call(sleep)

    async def test_the_loop_goes_on_while_a_run_is_awaited(self):
        gate = self.gate()
        node = self.graph.call(gate.wait)
        run = self.graph.plan(self.runtime).submit()
        asyncio.get_running_loop().call_later(0.01, gate.set)
        await run
        self.assertEqual(run.outcome(node), "done")

    async def test_a_run_from_another_thread_can_be_awaited(self):
        gate = self.gate()
        self.graph.call(lambda: gate.wait() / 0)
        run = await asyncio.to_thread(self.graph.plan(self.runtime).submit)
        asyncio.get_running_loop().call_later(0.01, gate.set)
        with self.assertRaises(ZeroDivisionError):
            await run

    async def test_coroutines_run_on_the_callers_loop_and_hold_no_thread(self):
        async def meet(x):
            await meeting.wait()
            x += threading.current_thread() is threading.main_thread()

        meeting, x = asyncio.Barrier(40), numpy.zeros(40)
        view = self.graph.buffer(x)
        for i in range(40):
            self.graph.call(meet, view[i].update)
        await self.graph.plan(self.runtime).submit()
        self.assertEqual(x.tolist(), [1] * 40)

    async def test_a_coroutines_exception_arrives(self):
        async def fail():
            await asyncio.sleep(0)
            raise LookupError

        self.graph.call(fail)
        with self.assertRaises(LookupError):
            async with self.runtime:
                self.graph.plan(self.runtime).submit()

    async def test_cancelling_a_task_cancels_its_run_alone(self):
        gate, seen, x = self.gate(), [], self.graph.param("int8")
        self.graph.call(seen.append, x, after=self.graph.call(gate.wait))
        plan = self.graph.plan(self.runtime)
        first, second, third = [asyncio.ensure_future(plan.submit({x: i}))
                                for i in range(3)]
        await asyncio.sleep(0)
        second.cancel()
        await asyncio.wait([second])
        gate.set()
        await asyncio.gather(first, third)
        self.assertEqual(seen, [0, 2])

    async def test_cancelling_a_run_cancels_its_coroutines(self):
        self.add_sleeper()
        run = self.graph.plan(self.runtime).submit()
        await self.began.wait()
        run.cancel()
        with self.assertRaisesRegex(kedge.Error, "cancelled"):
            await run
        self.assertTrue(self.has_cleaned_up)

    async def test_blocking_the_loop_that_a_run_needs_does_not_hang(self):
        self.add_sleeper()
        run = self.graph.plan(self.runtime).submit()
        await self.began.wait()
        self.assertRaisesRegex(kedge.Error, "await the run", run.wait)
        self.runtime.close()
        self.assertRaisesRegex(kedge.Error, "cancelled", run.wait)

    async def test_a_blocking_run_gives_its_coroutines_another_loop(self):
        async def note():
            loops.append(asyncio.get_running_loop())

        loops = []
        self.graph.call(note)
        self.graph.call(lambda: note())
        self.graph.run(self.runtime)
        self.assertEqual(len(loops), 2)
        self.assertNotIn(asyncio.get_running_loop(), loops)


class AfterTheLoop(WithRuntime):
    def test_a_run_that_outlives_its_loop_ends(self):
        async def main():
            return plan.submit()

        self.graph.call(asyncio.sleep, 1000)
        plan = self.graph.plan(self.runtime)
        for _ in range(20):
            with self.assertRaises((RuntimeError, asyncio.CancelledError)):
                asyncio.run(main()).wait(20)

    def test_a_loop_that_is_closed_before_the_coroutine_starts(self):
        async def main():
            return plan.submit()

        gate, loop = self.gate(), asyncio.new_event_loop()
        self.graph.call(asyncio.sleep, 1000, after=self.graph.call(gate.wait))
        plan = self.graph.plan(self.runtime)
        run = loop.run_until_complete(main())
        gate.set()
        self.assertRaises(TimeoutError, run.wait, 0.05)
        loop.close()
        self.assertRaisesRegex(RuntimeError, "loop is closed", run.wait, 20)
