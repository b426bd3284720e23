"""Triton's kernels, on a GPU."""
import numpy

from on_gpu import COUNT, LONG, OnGpu, library

torch, triton = library("torch"), library("triton")
tl = library("triton.language")


@triton.jit
def axpy(a, x, y, n, BLOCK: tl.constexpr = 128):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    total = a * tl.load(x + i, i < n) + tl.load(y + i, i < n)
    tl.store(y + i, total, i < n)


@triton.jit
def square(source, stride, target, SIDE: tl.constexpr):
    rows, columns = tl.arange(0, SIDE)[:, None], tl.arange(0, SIDE)[None, :]
    matrix = tl.load(source + rows * stride + columns)
    tl.store(target + rows * SIDE + columns, tl.dot(matrix, matrix))


class Kernels(OnGpu):
    def test_a_run_follows_the_stream_and_replays(self):
        x, y = torch.zeros(2, 1024, device="cuda")
        a = self.graph.param("float32")
        self.graph.launch(
            axpy, lambda meta: (triton.cdiv(COUNT, meta["BLOCK"]),), None, a,
            self.graph.buffer(x).read, self.graph.buffer(y).update, COUNT,
            BLOCK=512, num_warps=2)
        plan = self.graph.plan(self.runtime)
        for value in 1, 2, 3:
            torch.cuda._sleep(LONG // 4)
            x += 1
            plan.submit({a: value})
            y += 100
        self.assertEqual(y.tolist(), [314] * COUNT + [300] * 24)
        self.assertGreater(plan.describe()["segments_replayed"], 0)

    def test_unaligned_views_and_a_count_of_one(self):
        x, y = numpy.ones(1028, "float32"), numpy.zeros(1028, "float32")
        source, target = self.graph.buffer(x), self.graph.buffer(y)
        self.graph.launch(axpy, 1, None, 2.0, source[1:1025].read,
                          target[3:1027].update, 1024, BLOCK=1024)
        self.graph.launch(axpy, 1, None, numpy.float32(5), source.read,
                          y=target.update, n=1)
        self.graph.run(self.runtime)
        self.assertEqual(y.tolist(), [5, 0, 0] + [2] * 1024 + [0])

    def test_an_unaligned_input_is_refused(self):
        x = self.graph.input(COUNT, "float32", device=0)
        self.graph.launch(axpy, 8, None, 1.0, x.read, x.update, COUNT)
        tensor = torch.ones(COUNT + 1, device="cuda")
        plan = self.graph.plan(self.runtime)
        with self.assertRaisesRegex(ValueError, "not aligned to 16"):
            plan.run({x: tensor[1:]})
        plan.run({x: tensor[:-1]})
        self.assertEqual(tensor.tolist(), [2] * COUNT + [1])

    def test_tensor_cores_shared_memory_and_a_stride(self):
        matrix = torch.randint(-3, 4, (64, 200)).bfloat16()
        result = torch.zeros(64, 64, device="cuda")
        part = self.graph.buffer(matrix)[:, 8:72]
        self.graph.launch(square, 1, None, part.read, part.stride,
                          self.graph.buffer(result).write, 64)
        self.graph.run(self.runtime)
        expected = matrix[:, 8:72].float()
        self.assertTrue(torch.equal(result.cpu(), expected @ expected))

    def test_a_live_graph(self):
        graph = self.live_graph()
        x = graph.buffer(numpy.ones(COUNT, "float32"))
        for step in range(1, 11):
            graph.launch(axpy, 8, None, 1.0, x.read, x.update, COUNT)
            self.assertEqual(set(graph.acquire(x.read)), {2**step})

    def test_an_autotuned_kernel_is_an_enqueue_function(self):
        tuned = triton.autotune([triton.Config({"BLOCK": 1024})], [])(axpy)
        x = numpy.ones(COUNT, "float32")
        view = self.graph.buffer(x)
        with self.assertRaisesRegex(TypeError, "graph.enqueue"):
            self.graph.launch(tuned, 1, None, 1.0, view.read, view.update, 4)
        self.graph.enqueue(lambda x: tuned[(1,)](1.0, x, x, COUNT),
                           view.update, arrays=torch, replayable=True)
        plan = self.graph.plan(self.runtime)
        for _ in range(3):
            plan.run()
        self.assertEqual(set(x), {8})
        self.assert_replays(plan)
