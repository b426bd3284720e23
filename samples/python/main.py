"""The mistake this makes impossible: stalling asyncio's loop to wait for a
device, or touching the loop's state from another thread. Runs are awaited, and
an async callback runs on the loop's own thread.
"""
import asyncio
import math
import sys
import threading
from array import array
from typing import Any

import kedge

COUNT = 4


async def main() -> bool:
    threads = set()

    async def take_roots(values: Any, roots: Any) -> None:
        threads.add(threading.current_thread())
        roots[:] = [math.sqrt(value) for value in values]

    # A device rotates the values by one place, and Python takes their roots.
    graph = kedge.Graph()
    values = graph.input(COUNT, "float32", name="values")
    roots = graph.input(COUNT, "float32", name="roots")
    rotated = graph.scratch(COUNT, "float32", name="rotated", device=0)
    graph.copy(values[1:], rotated[:-1])
    graph.copy(values[:1], rotated[-1:])
    graph.call(take_roots, rotated.read, roots.write)

    async def outcome(plan: kedge.Plan, given: list[int]) -> list[float] | str:
        result = array("f", [0] * COUNT)
        try:
            await plan.submit({values: array("f", given), roots: result})
        except ValueError as failure:
            return f"{failure!r}. {failure.__notes__[0]}"
        return result.tolist()

    inputs = [[1, 4, 9, 16], [1, -4, 9, 16], [25, 36, 49, 64]]
    async with kedge.Runtime() as runtime:
        plan = graph.plan(runtime)
        first, bad, last = outcomes = await asyncio.gather(
            *(outcome(plan, given) for given in inputs))

    for given, result in zip(inputs, outcomes):
        print(given, "->", result)
    print("callbacks ran on:", *(thread.name for thread in threads))
    return (first == [2, 3, 4, 1] and "ValueError" in str(bad)
            and last == [6, 7, 8, 5] and threads == {threading.main_thread()})


if __name__ == "__main__":
    sys.exit(not asyncio.run(main()))
