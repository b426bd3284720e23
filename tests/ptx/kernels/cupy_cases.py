"""Calls to CuPy for libraries.py. Each takes a square matrix of float32."""
import cupy
from cupyx.scipy import ndimage, special

write_late = cupy.ElementwiseKernel(
    "S source", "T target",
    "for (long long start = clock64(); clock64() - start < 500000;) {}"
    "target = T(source);", "write_late")


def late_copy(array, dtype="float32"):
    """A kernel that starts early and does not wait will miss this copy."""
    return write_late(array, cupy.empty(array.shape, dtype))


def integers(x):
    return (abs(x) * 4).astype("int32")


CASES = {
    "sin": cupy.sin,
    "tan of float64": lambda x: cupy.tan(x.astype("float64") * 1e12),
    "tanh of float16": lambda x: cupy.tanh(x.astype("float16")),
    "exp of complex64": lambda x: cupy.exp(x * 1j),
    "power": lambda x: abs(x) ** x,
    "arctan2": lambda x: cupy.arctan2(x, x.T),
    "logaddexp": lambda x: cupy.logaddexp(x, x[::-1]),
    "floor_divide": lambda x: integers(x) // 3,
    "gcd": lambda x: cupy.gcd(integers(x), 12),
    "where": lambda x: cupy.where(x > 0, x, x[0]),
    "clip": lambda x: x.clip(-1, 1),
    "sum": cupy.sum,
    "mean of columns": lambda x: x.mean(axis=0),
    "variance of rows": lambda x: x.var(axis=1),
    "max": lambda x: x.max(axis=1),
    "argmin": lambda x: x.argmin(axis=0),
    "any": lambda x: (x > 5).any(axis=1),
    "count_nonzero": lambda x: cupy.count_nonzero(integers(x), axis=0),
    "cumsum": cupy.cumsum,
    "cumprod of rows": lambda x: cupy.cumprod(x, axis=1),
    "take": lambda x: x.take(integers(x[0]), axis=0),
    "roll": lambda x: cupy.roll(x, 5, axis=1),
    "tril": cupy.tril,
    "kron": lambda x: cupy.kron(x[:8, :8], x[:9, :9]),
    "linspace": lambda x: x + cupy.linspace(0, 1, len(x)),
    "searchsorted": lambda x: cupy.searchsorted(cupy.arange(9.0), x),
    "packbits": lambda x: cupy.packbits(x > 0),
    "matmul of int32": lambda x: integers(x) @ integers(x),
    "erf": special.erf,
    "gammaln": special.gammaln,
    "digamma": special.digamma,
    "j0": special.j0,
    "correlate": lambda x: ndimage.correlate(x, x[:3, :3]),
    "maximum_filter": lambda x: ndimage.maximum_filter(x, 3),
}


def list_cases(add_module):
    """libraries.py already reports each module that CuPy loads."""
    return {name: lambda x, call=call: call(late_copy(x))
            for name, call in CASES.items()}
