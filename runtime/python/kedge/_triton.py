"""Compiles a `triton.jit` function for a node's arguments."""
import functools
import importlib
import math
from collections.abc import Sequence
from typing import Any

import numpy

from . import _abi
from ._kernels import (Kernel, Launch, number_arg, read_entries,
                       refuse_unknown_pitches, value_arg)
from ._views import Access, Param, Pitch, View

ALIGNMENT, WARP = 16, 32
DTYPES = {"u1": "bool", "i1": "bool", "bf16": "bfloat16",
          **{f"{short}{bits}": f"{kind}{bits}" for bits in (8, 16, 32, 64)
             for short, kind in (("i", "int"), ("u", "uint"), ("fp", "float"))}
          }
# Triton compiles in a 1, and notes a multiple of 16. A value that is not known
# yet is compiled as one of these, which have its type and neither property.
EXAMPLES = {"bool": True, "float32": 0.5, "int32": 3, "int64": 2**40 + 3,
            "uint64": 2**63 + 3}


class PointerExample:
    """What Triton asks of a tensor. A replica is aligned as its home is."""

    def __init__(self, view: View) -> None:
        buffer = view._buffer
        torch = importlib.import_module("torch")
        self.dtype = getattr(torch, buffer.element.name)
        home = buffer.memory.pointer if buffer.memory else 0
        self.address = home + view._offset
        if self.address % ALIGNMENT == 0:
            buffer.alignment = ALIGNMENT

    def data_ptr(self) -> int:
        return self.address


def example_of(argument: object) -> object:
    if isinstance(argument, Access) and argument.view:
        return PointerExample(argument.view)
    if isinstance(argument, Pitch):
        is_wide = argument.view._layout.pitch >= 2**30
        return EXAMPLES["int64" if is_wide else "int32"]
    if isinstance(argument, Param):
        return EXAMPLES.get(argument.element.name, 3)
    if isinstance(argument, (tuple, View)) or hasattr(argument, "data_ptr"):
        raise TypeError(
            f"a Triton kernel's node cannot take a {type(argument).__name__}: "
            "pass numbers, and the `read`, `write` or `update` of views")
    return argument.item() if isinstance(argument, numpy.generic) else argument


@functools.lru_cache(maxsize=256)
def load(compiled: Any) -> tuple[Kernel, int]:
    """The kernel as Triton has assembled it, and its parameter count."""
    types = read_entries(compiled.asm["ptx"].encode())[compiled.name]
    return Kernel(compiled.asm["cubin"], compiled.name), len(types)


def launch_of(function: Any, grid: Any, arguments: Sequence[object],
              options: dict[str, object]) -> Launch:
    if type(function).__name__ != "JITFunction":
        raise TypeError(
            f"a Triton {type(function).__name__} chooses its kernel as it "
            "runs: call it in graph.enqueue, or launch its `fn`")
    name = function.__name__
    refuse_unknown_pitches([*arguments, *options.values()], name)
    compiled = function.warmup(
        *map(example_of, arguments), grid=(1,),
        **{key: example_of(value) for key, value in options.items()})
    bound = function.signature.bind(*arguments, **{
        key: options[key] for key in function.arg_names if key in options})
    bound.apply_defaults()

    args = []
    for parameter, value in bound.arguments.items():
        kind = compiled.src.signature.get(parameter, "constexpr")
        subject = f'argument {parameter} of kernel "{name}"'
        if isinstance(value, (Access, Pitch, Param)) and kind == "constexpr":
            raise TypeError(f"{subject} is a constexpr: pass a number")
        if isinstance(value, (Access, Pitch)):
            args.append(value.arg)
        elif kind != "constexpr":
            args.append(number_arg(value, DTYPES[kind], subject))

    grid = grid(dict(bound.arguments)) if callable(grid) else grid
    x, *others = grid if isinstance(grid, (tuple, list)) else (grid,)
    facts = compiled.metadata
    grid = (x * facts.num_ctas, *others)
    # Triton adds parameters of its own, which point to temporary storage.
    kernel, parameter_count = load(compiled)
    for storage in ("global_scratch_size", "profile_scratch_size"):
        size = math.prod(grid) * getattr(facts, storage, 0)
        if len(args) < parameter_count:
            args.append(_abi.lib.kedge_workspace(size) if size
                        else value_arg(bytes(8)))
    return Launch(kernel, grid, facts.num_warps * WARP, args, facts.shared,
                  getattr(facts, "launch_cooperative_grid", False),
                  facts.num_ctas if facts.num_ctas > 1 else None)
