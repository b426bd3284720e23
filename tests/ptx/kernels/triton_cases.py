"""Triton kernels for libraries.py. Each case takes a square matrix."""
from functools import partial

import cupy
import torch
import triton
import triton.language as tl
from triton.language.extra import libdevice

from kernels.cupy_cases import late_copy


@triton.jit
def row_offsets(SIDE: tl.constexpr):
    return tl.program_id(0) * SIDE + tl.arange(0, SIDE)


@triton.jit
def softmax(source, target, SIDE: tl.constexpr):
    row = tl.load(source + row_offsets(SIDE)).to(tl.float32)
    powers = tl.exp(row - tl.max(row))
    tl.store(target + row_offsets(SIDE), powers / tl.sum(powers))


@triton.jit
def normalize(source, target, SIDE: tl.constexpr):
    row = tl.load(source + row_offsets(SIDE)).to(tl.float32)
    centred = row - tl.sum(row) / SIDE
    deviation = tl.sqrt(tl.sum(centred * centred) / SIDE)
    tl.store(target + row_offsets(SIDE), centred / deviation)


@triton.jit
def waves(source, target, SIDE: tl.constexpr):
    row = tl.load(source + row_offsets(SIDE)).to(tl.float32)
    heights = libdevice.sin(row * 100000) + libdevice.erf(row)
    tl.store(target + row_offsets(SIDE), heights)


@triton.jit
def dropout(source, target, SIDE: tl.constexpr):
    kept = tl.rand(tl.num_programs(0), row_offsets(SIDE)) > 0.5
    row = tl.load(source + row_offsets(SIDE), mask=kept, other=0)
    tl.store(target + row_offsets(SIDE), row)


@triton.jit
def sort_and_scan(source, target, SIDE: tl.constexpr):
    row = tl.load(source + row_offsets(SIDE), eviction_policy="evict_last")
    tl.store(target + row_offsets(SIDE), tl.cumsum(tl.sort(row), 0))


@triton.jit
def count(source, target, SIDE: tl.constexpr):
    row = tl.load(source + row_offsets(SIDE)).to(tl.float32)
    tl.atomic_add(target + tl.abs(row).to(tl.int32) + tl.arange(0, SIDE), 1)


@triton.jit
def square(source, target, SIDE: tl.constexpr):
    """Multiplies the matrix by itself, on the tensor cores."""
    rows = tl.program_id(0) % 2 * 64 + tl.arange(0, 64)[:, None]
    columns = tl.program_id(0) // 2 % 2 * 64 + tl.arange(0, 64)[None, :]
    product = tl.zeros((64, 64), tl.float32)
    for start in range(0, SIDE, 32):
        inner = start + tl.arange(0, 32)
        left = tl.load(source + rows * SIDE + inner[None, :])
        right = tl.load(source + inner[:, None] * SIDE + columns)
        product = tl.dot(left, right, product)
    tl.store(target + rows * SIDE + columns, product, tl.program_id(0) < 4)


KERNELS = softmax, normalize, waves, dropout, sort_and_scan, count, square


class Pointer:
    """What Triton needs to know of an array."""

    def __init__(self, array):
        self.dtype = getattr(torch, array.dtype.name)
        self.data_ptr = lambda: array.data.ptr


def list_cases(add_module):
    def issue(kernel, dtype, warps, matrix):
        source = late_copy(matrix, dtype)
        target = cupy.empty_like(source)  # Each run begins with zeros in it.
        stream = cupy.cuda.get_current_stream()
        with torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)):
            compiled = kernel[(len(matrix),)](
                Pointer(source), Pointer(target), len(matrix), num_warps=warps)
        add_module(compiled.module, compiled.asm["ptx"].encode())

    return {f"{kernel.__name__} of {dtype}":
            partial(issue, kernel, dtype, warps)
            for kernel in KERNELS
            for dtype, warps in (("float32", 4), ("float16", 8))}
