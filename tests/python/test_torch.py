"""PyTorch's tensors and functions, on a GPU."""
import subprocess
import sys
from pathlib import Path

import numpy

import kedge
from on_gpu import COUNT, OnGpu, StreamRaces, library

torch = library("torch")
SAMPLES = Path(__file__).resolve().parents[2] / "samples"


class Races(StreamRaces, OnGpu):
    xp = torch

    def spin(self, cycles):
        torch.cuda._sleep(cycles)

    def zeros(self):
        return torch.zeros(COUNT, device="cuda")

    def streams(self):
        return {"default": torch.cuda.stream(torch.cuda.default_stream()),
                "side": torch.cuda.stream(torch.cuda.Stream())}


class Functions(OnGpu):
    def test_each_type_arrives_as_itself(self):
        for dtype in (torch.bfloat16, torch.float16, torch.bool, torch.int64,
                      torch.complex64, torch.float8_e4m3fn):
            with self.subTest(dtype):
                graph = kedge.Graph()
                source = torch.arange(24).reshape(2, 3, 4).to(dtype).cuda()
                target = torch.zeros(2, 3, 2).to(dtype)
                graph.enqueue(torch.Tensor.copy_, graph.buffer(target).write,
                              graph.buffer(source[:, :, 1:3]).read,
                              arrays=torch)
                graph.run(self.runtime)
                self.assertEqual(target.to(torch.complex64).tolist(),
                                 source.cpu()[:, :, 1:3]
                                 .to(torch.complex64).tolist())

    def test_a_model_replays_with_several_runs_in_flight(self):
        def infer(x, y):
            with torch.no_grad():
                y.copy_(model(x))

        model = torch.nn.Sequential(
            torch.nn.Linear(64, 256), torch.nn.GELU(),
            torch.nn.Linear(256, 8)).cuda()
        x = self.graph.input((32, 64), torch.float32)
        y = self.graph.input((32, 8), torch.float32)
        self.graph.enqueue(infer, x.read, y.write, arrays=torch,
                           replayable=True)
        plan = self.graph.plan(self.runtime, max_in_flight=3)
        batches = [(torch.randn(32, 64), torch.zeros(32, 8))
                   for _ in range(30)]
        for batch, result in batches:
            plan.submit({x: batch, y: result})
        self.runtime.finish()
        for batch, result in batches:
            torch.testing.assert_close(result, model(batch.cuda()).cpu())
        self.assertGreater(plan.describe()["segments_replayed"], 0)

    def test_temporaries_of_a_replay_are_not_given_to_others(self):
        def polynomial(x, y):
            y.copy_((x + 1) * (x + 2))

        x, y = torch.zeros(2, COUNT, device="cuda")
        kept = []
        views = self.graph.buffer(x), self.graph.buffer(y)
        self.graph.enqueue(polynomial, views[0].read, views[1].write,
                           arrays=torch, replayable=True)
        self.graph.enqueue(lambda y: kept.extend(
            torch.full_like(y, 7) for _ in range(4)), views[1].read,
            arrays=torch)
        plan = self.graph.plan(self.runtime)
        for step in range(1, 6):
            x += 1
            plan.run()
            torch.cuda.empty_cache()
            self.assertTrue((y == (step + 1) * (step + 2)).all())
        self.assertTrue(all((tensor == 7).all() for tensor in kept))
        self.assert_replays(plan)

    def test_the_pool_goes_with_the_graph(self):
        def reserved():
            torch.cuda.empty_cache()
            return torch.cuda.memory_reserved()

        graph, before = kedge.Graph(), reserved()
        graph.enqueue(lambda x: x.copy_(x.new_ones(1 << 24)[:4]),
                      graph.scratch(4, "float32").write, arrays=torch,
                      replayable=True)
        plan = graph.plan(self.runtime)
        for _ in range(3):
            plan.run()
        self.assertGreaterEqual(reserved(), before + (4 << 24))
        del graph, plan
        self.assertLessEqual(reserved(), before)

    def test_functions_that_cannot_be_captured_go_on_streams(self):
        for name, function in (
                ("item", lambda x: x.add_(x[0].item() * 0 + 1)),
                ("random", lambda x: x.add_(torch.rand_like(x) * 0 + 1))):
            with self.subTest(name):
                graph, x = kedge.Graph(), torch.zeros(4, device="cuda")
                graph.enqueue(function, graph.buffer(x).update, arrays=torch,
                              replayable=True)
                plan = graph.plan(self.runtime)
                for _ in range(5):
                    plan.run()
                self.assertEqual(x.tolist(), [5] * 4)

    def test_an_exception_arrives_and_the_stream_is_restored(self):
        self.graph.enqueue(lambda x: x.view(7),
                           self.graph.scratch(4, "int8").write, arrays=torch)
        with torch.cuda.stream(stream := torch.cuda.Stream()):
            with self.assertRaisesRegex(RuntimeError, "invalid for input"):
                self.graph.run(self.runtime)
            self.assertEqual(torch.cuda.current_stream(), stream)

    def test_a_live_graph_replays_the_same_function(self):
        def step(x):
            calls.append(None)
            x.copy_(x + 1)

        graph, x, calls = self.live_graph(), numpy.zeros(4, "float32"), []
        view = graph.buffer(x)
        for count in range(1, 41):
            graph.enqueue(step, view.update, arrays=torch, replayable=True)
            self.assertEqual(graph.acquire(view.read)[0], count)
        self.assertLess(len(calls), 20, graph.report())

    def test_pinned_inputs(self):
        x, seen = self.graph.input(4, "float32", pinned=True), []
        self.graph.enqueue(torch.neg_, x.update, arrays=torch)
        self.graph.call(lambda x: seen.append(x.tolist()), x.read)
        self.graph.plan(self.runtime).run({x: torch.ones(4).pin_memory()})
        self.assertEqual(seen, [[-1] * 4])

    def test_wrong_tensors_are_refused(self):
        x = self.graph.input((4, 4), "float32")
        self.graph.fill(x)
        plan, square = self.graph.plan(self.runtime), torch.ones(4, 4)
        for tensor, kind, text in (
                (square.T, ValueError, "strided"),
                (square.bfloat16(), TypeError, "bfloat16, not float32"),
                (square.to_sparse(), TypeError, "dense"),
                (square.cuda(), ValueError, "device=0")):
            with self.assertRaisesRegex(kind, text):
                plan.run({x: tensor})


class Sample(OnGpu):
    def test_tensors(self):
        done = subprocess.run(
            [sys.executable, "-B", SAMPLES / "python" / "tensors.py"],
            text=True, capture_output=True, timeout=60)
        self.assertEqual((done.returncode, done.stdout.count(": yes\n")),
                         (0, 10), done.stdout + done.stderr)
