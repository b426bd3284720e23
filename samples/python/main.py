"""The mistake this makes impossible: stalling asyncio's loop to wait for a
device, or touching the loop's state from another thread. The loop watches one
descriptor, and callbacks and completions arrive on its own thread.
"""
import asyncio
import math
import sys
import threading
from array import array

import abi
import kedge

COUNT = 4


async def main() -> bool:
    threads = set()

    def take_roots(values: memoryview, roots: memoryview) -> None:
        threads.add(threading.current_thread())
        roots[:] = array("f", map(math.sqrt, values))

    # A device rotates the values by one place, and Python takes their roots.
    graph = kedge.Graph()
    values = graph.buffer("values", COUNT)
    roots = graph.buffer("roots", COUNT)
    rotated = graph.buffer("rotated", COUNT, scratch=True,
                           place=abi.FIRST_DEVICE)
    graph.copy(kedge.part(values, 1, COUNT - 1),
               kedge.part(rotated, 0, COUNT - 1))
    graph.copy(kedge.part(values, 0, 1), kedge.part(rotated, COUNT - 1, 1))
    graph.callback(take_roots, kedge.read(rotated), kedge.write(roots))

    async def outcome(plan: kedge.Plan, given: list[int]) -> list[float] | str:
        result = array("f", [0] * COUNT)
        try:
            await plan.run((values, array("f", given)), (roots, result))
        except kedge.Failure as failure:
            return str(failure)
        return result.tolist()

    inputs = [[1, 4, 9, 16], [1, -4, 9, 16], [25, 36, 49, 64]]
    with kedge.Runtime() as runtime:
        plan = kedge.Plan(runtime, graph)
        first, bad, last = outcomes = await asyncio.gather(
            *(outcome(plan, given) for given in inputs))

    for given, result in zip(inputs, outcomes):
        print(given, "->", result)
    print("callbacks ran on:", *(thread.name for thread in threads))
    return (first == [2, 3, 4, 1] and "ValueError" in str(bad)
            and last == [6, 7, 8, 5] and threads == {threading.main_thread()})


if __name__ == "__main__":
    sys.exit(not asyncio.run(main()))
