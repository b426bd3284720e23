"""first.c in Python. The callback declares that it reads z, so it runs after
the sum and its copy have finished. On a GPU, CuPy does the sum."""
import numpy as np

import kedge

xs = np.arange(1000, dtype=np.float32)

graph = kedge.Graph()
x, y = graph.buffer(xs), graph.buffer(2 * xs)
z = graph.scratch(1000, np.float32)
graph.enqueue(np.add, x.read, y.read, z.write)
graph.call(lambda z: print(f"z[999] = {z[999]:g}"), z.read)

with kedge.Runtime() as runtime:
    graph.run(runtime)
