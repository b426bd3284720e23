"""The python sample, and the ctypes binding under it."""
import asyncio
import ctypes
import os
import sys
import unittest
from array import array
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from support import BUILD, CC, NVCC, ROOT, InFolder, backends, run, write

FOLDER = ROOT / "samples" / "python"
os.environ["KEDGE_LIBRARY"] = str(BUILD / "runtime" / "libkedge.so")
sys.path.insert(0, str(FOLDER))
abi, kedge = import_module("abi"), import_module("kedge")
BACKEND_CPU = 2


def script(name, **env):
    return run(sys.executable, "-B", FOLDER / name, env=env).stdout


def layout_checks(name, struct):
    c_name = "kedge_" + name.replace("Desc", "_desc").lower()
    yield f"sizeof({c_name}) == {ctypes.sizeof(struct)}"
    for field, _ in struct._fields_:
        if field == "(padding)":
            continue
        place, member = getattr(struct, field), field.rstrip("_")
        yield f"offsetof({c_name}, {member}) == {place.offset}"
        yield f"KEDGE_MEMBER_SIZE_({c_name}, {member}) == {place.size}"


class Sample(InFolder):
    def test_a_failed_callback_costs_only_its_own_run(self):
        for backend in backends():
            self.assertRegex(
                script("main.py", KEDGE_BACKEND=backend),
                r"-> \[2.0, 3.0, 4.0, 1.0\]\n.*take_roots.*ValueError.*\n"
                r".*-> \[6.0, 7.0, 8.0, 5.0\]\ncallbacks ran on: MainThread\n")

    def test_the_structs_match_the_header(self):
        checks = [check for name, struct in vars(abi).items()
                  if isinstance(struct, type) and hasattr(struct, "_fields_")
                  for check in layout_checks(name, struct)]
        self.assertGreater(len(checks), 100)
        source = write(self.folder / "layout.c", "".join(
            f'_Static_assert({check}, "{check}");\n' for check in checks))
        run(CC, "-fsyntax-only", "-include", ROOT / "include/kedge.h", source)

    @unittest.skipUnless(NVCC, "needs ptxas")
    def test_the_kernel_assembles(self):
        run(Path(NVCC).with_name("ptxas"), "-arch=sm_90", FOLDER / "axpy.ptx",
            "-o", self.folder / "axpy.cubin")

    def test_tensors(self):
        if "cuda" not in backends() or not find_spec("torch"):
            self.skipTest("needs PyTorch and a GPU")
        self.assertEqual(script("tensors.py").count(": yes\n"), 10)


class Binding(unittest.IsolatedAsyncioTestCase):
    async def asyncSetUp(self):
        self.runtime = kedge.Runtime(BACKEND_CPU)
        self.addCleanup(self.runtime.__exit__)
        self.graph = kedge.Graph()
        self.view = self.graph.buffer("x", 2)
        self.seen = []

    def reading_plan(self):
        self.graph.callback(lambda x: self.seen.append(x.tolist()),
                            kedge.read(self.view))
        return kedge.Plan(self.runtime, self.graph)

    async def test_an_array_cannot_move_while_a_run_uses_it(self):
        home = array("f", [1, 2])
        task = asyncio.create_task(self.reading_plan().run((self.view, home)))
        await asyncio.sleep(0)  # submitted, but not yet dispatched
        self.assertRaises(BufferError, home.append, 3)
        await task
        home.append(3)
        self.assertEqual(self.seen, [[1, 2]])

    async def test_cancelling_a_task_cancels_its_run_alone(self):
        plan = self.reading_plan()
        first, second, third = [
            asyncio.create_task(plan.run((self.view, array("f", [i, i]))))
            for i in range(3)]
        await asyncio.sleep(0)
        second.cancel()
        await asyncio.gather(first, third)
        self.assertEqual(self.seen, [[0, 0], [2, 2]])

    async def test_a_short_array_is_refused(self):
        with self.assertRaisesRegex(kedge.Failure, '"x"'):
            await self.reading_plan().run((self.view, array("f", [1])))
        self.assertEqual((self.seen, self.runtime.live), ([], {}))

    async def test_an_array_of_another_type_is_refused(self):
        with self.assertRaisesRegex(TypeError, "float32"):
            await self.reading_plan().run((self.view, array("d", [1, 2])))

    async def test_enqueue_joins_the_default_stream(self):
        source, target = (ctypes.c_float * 2)(1, 2), (ctypes.c_float * 2)()
        to = self.graph.buffer("to", 2)
        self.graph.copy(self.view, to)
        kedge.Plan(self.runtime, self.graph).enqueue(0, [
            abi.Binding(view, ctypes.addressof(home), 8)
            for view, home in [(self.view, source), (to, target)]])
        self.assertEqual(list(target), [1, 2])
