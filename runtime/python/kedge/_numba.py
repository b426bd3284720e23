"""Compiles a `numba.cuda.jit` function for a node's arguments."""
import functools
import math
import struct
from collections.abc import Sequence
from typing import Any

import numpy

from . import _abi
from ._kernels import Dimensions, Kernel, Launch, number_arg, value_arg
from ._views import Access, Param, View


def type_of(function: Any, argument: object, subject: str) -> Any:
    """Python's numbers have the types that Numba gives them."""
    if isinstance(argument, Access) and argument.view:
        view = argument.view
        if view._buffer.element.name != str(view.dtype):
            raise TypeError(f"{subject} has elements of type "
                            f"{view._buffer.element.name}, which NumPy lacks")
        example = numpy.empty((2,) * len(view.shape), view.dtype)
        array = function.typeof_pyval(example)
        return array.copy(layout="A") if view._has_gaps else array
    if isinstance(argument, Param):
        argument = argument.element.dtype.type(0)
    if not isinstance(argument, (int, float, complex, numpy.number,
                                 numpy.bool_)):
        raise TypeError(
            f"{subject} is a {type(argument).__name__}: pass a number, or the "
            "`read`, `write` or `update` of one of the graph's views")
    return function.typeof_pyval(argument)


def accepts(declared: Any, given: Any) -> bool:
    if not hasattr(declared, "layout") or not hasattr(given, "layout"):
        return hasattr(declared, "layout") == hasattr(given, "layout")
    return bool((declared.dtype, declared.ndim) == (given.dtype, given.ndim)
                and declared.layout in ("A", given.layout))


def compile_for(function: Any, types: tuple[Any, ...]) -> Any:
    """A function that was declared with signatures can have no other."""
    if types in function.overloads:
        return function.overloads[types]
    if function._can_compile:
        function.compile(types)
        return function.overloads[types]
    for declared, compiled in function.overloads.items():
        if len(declared) == len(types) and all(map(accepts, declared, types)):
            return compiled
    raise TypeError(f'kernel "{function.__name__}" takes '
                    f"{' or '.join(map(str, function.overloads))}, "
                    f"not {types}")


@functools.lru_cache(maxsize=256)
def load(compiled: Any) -> Kernel:
    cubin = compiled.library.get_cubin()
    return Kernel(bytes(getattr(cubin, "code", cubin)), compiled.entry_name)


def array_args(access: Access, view: View, subject: str) -> list[_abi.Arg]:
    """Numba passes an array as two null pointers, its size, its element size,
    its data, and then its extents and its strides."""
    def words(*values: int) -> list[_abi.Arg]:
        return [value_arg(struct.pack("n", value)) for value in values]

    layout, size = view._layout, view.dtype.itemsize
    strides = words(*layout.strides(size, layout.count * size))
    if view._has_gaps:
        if math.prod(view.shape[:layout.row_axes - 1]) > 1:
            raise ValueError(f"{subject} has gaps between rows that several "
                             "axes count: reshape it to one axis of rows")
        strides[layout.row_axes - 1] = view.pitch.arg
    return [*words(0, 0, view.size, size), access.arg, *words(*view.shape),
            *strides]


def launch_of(function: Any, grid: Dimensions, block: Dimensions | None,
              arguments: Sequence[object]) -> Launch:
    subjects = [f'argument {number + 1} of kernel "{function.__name__}"'
                for number in range(len(arguments))]
    compiled = compile_for(function, tuple(
        type_of(function, argument, subject)
        for argument, subject in zip(arguments, subjects)))
    args = []
    for value, kind, subject in zip(arguments, compiled.argument_types,
                                    subjects):
        if isinstance(value, Access) and value.view:
            args += array_args(value, value.view, subject)
        elif isinstance(value, (complex, int, float, numpy.number)) and (
                kind.name.startswith("complex")):
            part = kind.underlying_float.name
            args += [number_arg(value.real, part, subject),
                     number_arg(value.imag, part, subject)]
        else:
            args.append(number_arg(value, kind.name, subject))
    return Launch(load(compiled), grid, block, args,
                  cooperative=bool(compiled.cooperative))
