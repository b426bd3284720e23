"""The mistake this makes impossible: reading a tensor that PyTorch has yet to
write, or synchronizing the whole device to be safe. A run takes its turn in
torch's current stream, as one of torch's own operations would.

It needs PyTorch and a GPU. After `samples/run python` has built the package:
    PYTHONPATH=build/runtime/python python3 samples/python/tensors.py
"""
import sys
from pathlib import Path

import torch

import kedge

COUNT, BLOCK, CALLS = 100_003, 256, 8
LONG = 2_000_000_000  # cycles: a second or so
EXIT_NEEDS_GPU = 77


class Axpy:
    """out = a * x + y: one plan, and other tensors on each call."""

    def __init__(self, runtime: kedge.Runtime) -> None:
        graph = kedge.Graph()
        self.a = graph.param("float32")
        self.x, self.y, self.out = (
            graph.input(COUNT, "float32", name=name, device=0)
            for name in ("x", "y", "out"))
        graph.launch(kedge.Kernel(Path(__file__).with_name("axpy.ptx")),
                     (COUNT + BLOCK - 1) // BLOCK, BLOCK,
                     self.x.read, self.y.read, self.out.write, self.a, COUNT)
        self.plan = graph.plan(runtime)

    def __call__(self, a: float, x: torch.Tensor, y: torch.Tensor,
                 out: torch.Tensor) -> None:
        self.plan.submit({self.a: a, self.x: x, self.y: y, self.out: out})


class Chain:
    """torch and kedge take turns, and a turn taken early spreads NaN."""

    def __init__(self) -> None:
        self.ramp = torch.arange(COUNT, dtype=torch.float32, device="cuda")
        self.steps = [[torch.full_like(self.ramp, torch.nan) for _ in range(3)]
                      for _ in range(CALLS)]
        self.result = torch.full_like(self.ramp, torch.nan)

    def enqueue(self, axpy: Axpy) -> None:
        last = self.ramp
        for a, (x, y, out) in enumerate(self.steps):
            x.copy_(self.ramp)
            y.copy_(last)
            axpy(a, x, y, out)
            last = out
        self.result.copy_(last)

    def is_right(self) -> bool:
        expected = self.ramp * (1 + sum(range(CALLS)))
        return bool(torch.equal(self.result, expected))


def report(claim: str, holds: bool) -> bool:
    print(f"  {claim}: {'yes' if holds else 'NO'}", flush=True)
    return holds


def warms_up(axpy: Axpy) -> bool:
    """Loading a kernel, torch's or ours, may wait for the device once."""
    torch.cuda._sleep(1)
    chain = Chain()
    chain.enqueue(axpy)
    return report(f"{CALLS} calls are right", chain.is_right())


def follows_its_stream(axpy: Axpy) -> bool:
    chain, woke = Chain(), torch.cuda.Event()
    torch.cuda._sleep(LONG)
    woke.record()
    chain.enqueue(axpy)
    return all([
        report("calls return while earlier work runs", not woke.query()),
        report("and are right once it ends", chain.is_right())])


def ignores_other_streams(axpy: Axpy) -> bool:
    chain, other = Chain(), torch.cuda.Stream()
    with torch.cuda.stream(other):
        torch.cuda._sleep(LONG)
    chain.enqueue(axpy)
    torch.cuda.current_stream().synchronize()
    passed = all([
        report("calls end while another stream works", not other.query()),
        report("and are right", chain.is_right())])
    other.synchronize()
    return passed


def main() -> int:
    if not torch.cuda.is_available():
        print("This sample needs a GPU.", file=sys.stderr)
        return EXIT_NEEDS_GPU
    streams = {"the default stream": torch.cuda.default_stream(),
               "a side stream": torch.cuda.Stream()}
    passed = []
    with kedge.Runtime(devices=[torch.cuda.current_device()]) as runtime:
        axpy = Axpy(runtime)
        for name, stream in streams.items():
            print(f"on {name}:")
            with torch.cuda.stream(stream):
                passed += [warms_up(axpy), follows_its_stream(axpy),
                           ignores_other_streams(axpy)]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
