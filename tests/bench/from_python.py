"""Times 20 small kernels from Python, waited for, against CuPy and PyTorch.

It needs a GPU, CuPy, PyTorch and the package. The contenders take turns, so a
change in the machine's speed meets them all. It fails if a result is wrong or
a target is missed.
"""
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import cupy
import numpy
import torch

import kedge

KERNELS, COUNT, BLOCK = 20, 8192, 256
ROUNDS, CALLS = 15, 200
ADD_ONE = cupy.RawKernel("""
extern "C" __global__ void add_one(float *x, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) x[i] += 1;
}""", "add_one")


class Contender(NamedTuple):
    call: Callable[[], object]  # adds 1 to `data` 20 times, and waits
    data: Any


def eager_cupy() -> Contender:
    data, stream = cupy.zeros(COUNT, "float32"), cupy.cuda.get_current_stream()
    launch = (COUNT // BLOCK,), (BLOCK,), (data, numpy.int32(COUNT))

    def call() -> None:
        for _ in range(KERNELS):
            ADD_ONE(*launch)
        stream.synchronize()

    return Contender(call, data)


def eager_torch() -> Contender:
    data = torch.zeros(COUNT, device="cuda")
    stream = torch.cuda.current_stream()

    def call() -> None:
        for _ in range(KERNELS):
            data.add_(1)
        stream.synchronize()

    return Contender(call, data)


def torch_graph(same_kernel: bool) -> Contender:
    """It captures the plan's own kernel, or PyTorch's for the same sum."""
    data, graph = torch.zeros(COUNT, device="cuda"), torch.cuda.CUDAGraph()
    launch = (COUNT // BLOCK,), (BLOCK,), (cupy.asarray(data),
                                           numpy.int32(COUNT))
    with torch.cuda.graph(graph):
        with cupy.cuda.Stream.from_external(torch.cuda.current_stream()):
            for _ in range(KERNELS):
                ADD_ONE(*launch) if same_kernel else data.add_(1)
    stream = torch.cuda.current_stream()

    def call() -> None:
        graph.replay()
        stream.synchronize()

    return Contender(call, data)


def plan_of_kernels(runtime: kedge.Runtime, prepared: bool) -> Contender:
    data, graph = cupy.zeros(COUNT, "float32"), kedge.Graph()
    view = graph.buffer(data)
    for _ in range(KERNELS):
        graph.launch(ADD_ONE, COUNT // BLOCK, BLOCK, view.update, COUNT)
    plan = graph.plan(runtime)
    return Contender((plan.prepare() if prepared else plan).run, data)


def live_graph(runtime: kedge.Runtime) -> Contender:
    data, graph = cupy.zeros(COUNT, "float32"), kedge.LiveGraph(runtime)
    view, stream = graph.buffer(data), cupy.cuda.get_current_stream()

    def call() -> None:
        for _ in range(KERNELS):
            graph.launch(ADD_ONE, COUNT // BLOCK, BLOCK, view.update, COUNT)
        graph.acquire(view.read)
        stream.synchronize()

    return Contender(call, data)


def plan_of_functions(runtime: kedge.Runtime, replayable: bool) -> Contender:
    data, graph = torch.zeros(COUNT, device="cuda"), kedge.Graph()
    view = graph.buffer(data)
    for _ in range(KERNELS):
        graph.enqueue(torch.Tensor.add_, view.update, 1, arrays=torch,
                      replayable=replayable)
    return Contender(graph.plan(runtime).run, data)


def measure(contenders: dict[str, Contender]) -> dict[str, list[float]]:
    """The microseconds for a call in each round, after one to warm up."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(1 + ROUNDS):
        for name, (call, _) in contenders.items():
            began = time.perf_counter()
            for _ in range(CALLS):
                call()
            times[name].append((time.perf_counter() - began) / CALLS * 1e6)
    for name, (_, data) in contenders.items():
        if set(data.tolist()) != {(1 + ROUNDS) * CALLS * KERNELS}:
            sys.exit(f"{name} has a wrong result")
    return {name: rounds[1:] for name, rounds in times.items()}


TARGETS = [("prepared plan", "eager CuPy", 4.0),
           ("prepared plan", "torch.cuda.graph, same kernel", 1.0),
           ("prepared plan", "torch.cuda.graph, PyTorch's kernel", 1.0),
           ("plan of PyTorch functions", "eager PyTorch", 0.5)]


def report(times: dict[str, list[float]]) -> int:
    """Returns 1 if a target is missed."""
    for name, rounds in times.items():
        print(f"{name:36} {statistics.median(rounds):7.1f} us  "
              f"({min(rounds):.1f} to {max(rounds):.1f})")
    missed = False
    for ours, peer, target in TARGETS:
        ratio = statistics.median(
            theirs / own for own, theirs in zip(times[ours], times[peer]))
        missed |= ratio < target
        print(f"{ours}: {ratio:.2f} x {peer}; the target is {target}"
              + (", and is MISSED" if ratio < target else ""))
    return int(missed)


def main() -> int:
    with kedge.Runtime("cuda", devices=[0]) as runtime:
        print(f"{runtime.devices[0].name}, CuPy {cupy.__version__}, "
              f"PyTorch {torch.__version__}")
        ADD_ONE.compile()
        return report(measure({
            "eager CuPy": eager_cupy(),
            "eager PyTorch": eager_torch(),
            "torch.cuda.graph, same kernel": torch_graph(True),
            "torch.cuda.graph, PyTorch's kernel": torch_graph(False),
            "prepared plan": plan_of_kernels(runtime, True),
            "plan": plan_of_kernels(runtime, False),
            "live graph": live_graph(runtime),
            "plan of PyTorch functions": plan_of_functions(runtime, False),
            "the same, replayable": plan_of_functions(runtime, True)}))


if __name__ == "__main__":
    sys.exit(main())
