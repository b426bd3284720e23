"""A kernel's code, and the arguments of a launch."""
import operator
import os
import re
from collections.abc import Sequence
from ctypes import pointer
from pathlib import Path
from typing import Any, NamedTuple

import numpy

from . import _abi
from ._abi import lib
from ._elements import bytes_of_number, element_of
from ._views import Access, Param, Pitch

Dimensions = int | Sequence[int]
ENTRY = re.compile(rb"\.entry\s+([\w$]+)\s*(?:\(([^)]*)\))?")
COMMENT = re.compile(rb"//[^\n]*|/\*.*?\*/", re.S)


def read_entries(ptx: bytes) -> dict[str, list[str]]:
    """The types of each kernel's parameters, such as "f32" and "u64". A type
    is "" if the PTX gives only its size, as for a struct."""
    def type_of(parameter: bytes) -> str:
        found = re.search(rb"\.([usf]\d+)\b", parameter)
        return found[1].decode() if found and b"[" not in parameter else ""

    return {name.decode(): [type_of(parameter)
                            for parameter in parameters.split(b",")
                            if parameter.strip()]
            for name, parameters in ENTRY.findall(COMMENT.sub(b"", ptx))}


class Kernel:
    """A kernel in PTX, a cubin or a fatbin: as text, as bytes, or as the
    `pathlib.Path` of a file. PTX with only one kernel needs no `name`."""

    def __init__(self, image: "str | bytes | os.PathLike[str]",
                 name: str | None = None) -> None:
        if isinstance(image, os.PathLike):
            image = Path(image).read_bytes()
        code = image.encode() if isinstance(image, str) else bytes(image)
        code_as_text = code.rstrip(b"\0")
        is_text = b"\0" not in code_as_text
        entries = read_entries(code) if is_text else {}
        if is_text and not entries:
            raise ValueError("the image is no PTX with a kernel, cubin or "
                             "fatbin; give a file as a pathlib.Path")
        if name is None and len(entries) == 1:
            (name,) = entries
        if name is None or is_text and name not in entries:
            choice = f": one of {', '.join(entries)}" if entries else ""
            raise ValueError(f"give the name of a kernel in the image{choice}")
        self.name = name
        self._types = entries.get(name)
        self._owner: object = None  # of the `handle`, if there is one
        self._code = pointer(_abi.Kernel(
            name=name.encode(), image=code_as_text if is_text else code,
            image_size=0 if is_text else len(code), image_is_constant=True))

    def __repr__(self) -> str:
        return f"<kedge.Kernel {self.name}>"

    @classmethod
    def _loaded(cls, name: str, handle: int, owner: object,
                types: list[str] | None) -> "Kernel":
        """A kernel that another library has loaded as a CUfunction."""
        kernel = cls.__new__(cls)
        kernel.name, kernel._types, kernel._owner = name, types, owner
        kernel._code = pointer(_abi.Kernel(name=name.encode(), handle=handle))
        return kernel


class Launch(NamedTuple):
    """A launch in the driver's terms."""
    kernel: Kernel
    grid: Dimensions
    block: Dimensions | None
    args: list[_abi.Arg]
    shared_bytes: int = 0
    cooperative: bool = False
    cluster: Dimensions | None = None


def dim_of(given: Any, subject: str) -> _abi.Dim:
    extents = given if isinstance(given, (tuple, list)) else (given,)
    if given is None or not 1 <= len(extents) <= 3 or not all(
            0 < operator.index(extent) < 2**32 for extent in extents):
        raise ValueError(f"a {subject} is one to three positive integers, "
                         f"not {given!r}")
    return _abi.Dim(*extents)


def value_arg(data: bytes) -> _abi.Arg:
    arg: _abi.Arg = lib.kedge_value(data, len(data))
    arg.data = data  # The argument only points to the bytes.
    return arg


def number_arg(value: object, dtype: str, subject: str) -> _abi.Arg:
    """Passes a number or a run parameter where the type is known."""
    if not isinstance(value, Param):
        return value_arg(bytes_of_number(value, element_of(dtype), subject))
    if value.element.name != dtype:
        raise TypeError(f"{subject} is {value.label} of type "
                        f"{value.element.name}, but must be {dtype}")
    return value.arg


def refuse_unknown_pitches(arguments: Sequence[object], name: str) -> None:
    """A kernel that gets only a pointer cannot guess where the rows lie."""
    for argument in arguments:
        view = argument.view if isinstance(argument, Access) else None
        if view and view._has_gaps and not any(
                isinstance(other, Pitch) and other.view._buffer is view._buffer
                for other in arguments):
            raise ValueError(f'{view!r} has gaps between its rows, so kernel '
                             f'"{name}" must take its `pitch` or `stride` too')


def arg_for(argument: Any, ptx_type: str, subject: str) -> _abi.Arg:
    if isinstance(argument, (Access, Pitch)):
        return argument.arg
    takes_float, bits = ptx_type.startswith("f"), ptx_type[1:]
    if isinstance(argument, (Param, numpy.generic)):
        dtype = (argument.element.dtype if isinstance(argument, Param)
                 else argument.dtype)
        if ptx_type and (dtype.itemsize * 8 != int(bits)
                         or takes_float != (dtype.kind == "f")):
            kind = "a float" if takes_float else "an integer or a pointer"
            raise TypeError(f"{subject} is of type {dtype}, but the kernel "
                            f"takes {kind} of {bits} bits")
        if isinstance(argument, Param):
            return argument.arg
        return value_arg(argument.tobytes())
    if not isinstance(argument, (int, float)):
        raise TypeError(
            f"{subject} is a {type(argument).__name__}: pass a number, or the "
            "`read`, `write` or `update` of one of the graph's views")
    if not ptx_type:
        raise TypeError(
            f"{subject} is a Python number, but its parameter's type is "
            f"unknown: pass a NumPy scalar, such as numpy.float32({argument})")
    # PTX does not tell whether an integer has a sign, so either range will do.
    kind = "float" if takes_float else "int" if argument < 0 else "uint"
    return number_arg(argument, kind + bits, subject)


def plain_args(kernel: Kernel, arguments: Sequence[object]) -> list[_abi.Arg]:
    """Each argument is one parameter."""
    refuse_unknown_pitches(arguments, kernel.name)
    types = [""] * len(arguments) if kernel._types is None else kernel._types
    if len(types) != len(arguments):
        raise TypeError(f'kernel "{kernel.name}" takes {len(types)} '
                        f"arguments, not {len(arguments)}")
    return [arg_for(argument, ptx_type,
                    f'argument {number} of kernel "{kernel.name}"')
            for number, (argument, ptx_type)
            in enumerate(zip(arguments, types), 1)]
