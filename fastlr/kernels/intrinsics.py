"""The operations that each backend supplies in its own way. These are the interpreter's.

The mathematical functions follow C: they return an infinity or NaN where `math` would raise.
"""

import math
import threading
import time
from math import copysign as copysign
from math import fabs as fabs
from math import isfinite as isfinite
from typing import Any, TypeVar, cast

import numpy as np

from fastlr.kernels.types import Ints, IntVector, Reals, Values, Vector

_ATOMIC = threading.Lock()
Array = TypeVar("Array", bound=Reals)
LARGEST_EXPONENT = 709.782712893384


def wide(x: float) -> float:
    """Convert to float64."""
    return float(x)


def index(x: int) -> int:
    """Convert to a full-width integer, so that arithmetic on it cannot wrap."""
    return x


def whole(x: float) -> int:
    """The whole part of a finite number."""
    return int(x)


def at(array: Array, k: int) -> Array:
    """A float64 array from its element k on."""
    return cast(Array, cast(Any, array)[k:])


def value_at(values: Values, k: int) -> float:
    """Entry k of a matrix, as float64."""
    return values[k] if len(cast(Any, values)) else 1.0


def prefetch(array: Reals | Ints, k: int) -> None:
    """Start loading element k into the cache. It need not exist."""


def load_acquire(array: Ints, k: int) -> int:
    """Element k, and with it all that its writer had written before `store_release`."""
    return array[k]


def store_release(array: IntVector, k: int, x: int) -> None:
    with _ATOMIC:
        array[k] = x


def fetch_add(array: IntVector, k: int, x: int) -> int:
    """Add x to element k in one step, which acquires and releases. Returns what it held."""
    with _ATOMIC:
        array[k] += x
        return array[k] - x


def compare_exchange(array: IntVector, k: int, old: int, new: int) -> bool:
    """If element k holds `old`, make it `new` in one step, which acquires and releases."""
    with _ATOMIC:
        if found := array[k] == old:
            array[k] = new
        return found


def pause() -> None:
    """Tell the processor that this is a turn of a loop that waits."""
    time.sleep(0)  # Here the thread that is waited for needs the GIL.


def yield_core() -> None:
    """Let another thread have this core."""
    time.sleep(0)


def dense_dot(values: Values, start: int, weights: Reals, count: int) -> float:
    """The product of `weights` with a dense row. Compiled, the terms are added in any order."""
    total = 0.0
    for j in range(count):
        total += values[start + j] * weights[j]
    return total


def square_sum(values: Values, start: int, count: int) -> float:
    """The product of a dense row with itself, likewise."""
    total = 0.0
    for j in range(count):
        total += wide(values[start + j]) * wide(values[start + j])
    return total


def four_dots(
    values: Values, start: int, stride: int, weights: Reals, count: int, sums: Vector, step: int
) -> None:
    """Write, `step` apart, the products of `weights` with four dense rows, `stride` apart.

    Compiled, the terms are added in any order, which lets SIMD take several at a time.
    """
    a = b = c = d = 0.0
    for j in range(count):
        a += values[start + j] * weights[j]
        b += values[start + stride + j] * weights[j]
        c += values[start + 2 * stride + j] * weights[j]
        d += values[start + 3 * stride + j] * weights[j]
    sums[0], sums[step], sums[2 * step], sums[3 * step] = a, b, c, d


def add_one(target: Vector, count: int, a: float, first: Reals) -> None:
    """Add a multiple of a vector to another, with SIMD that pays even for a few elements.

    `count` is not negative, and the two do not partly overlap.
    """
    for j in range(count):
        target[j] += a * first[j]


def add_four(
    target: Vector,
    count: int,
    a: float,
    first: Reals,
    b: float,
    second: Reals,
    c: float,
    third: Reals,
    d: float,
    fourth: Reals,
) -> None:
    """As `add_one`, for four vectors at once."""
    for j in range(count):
        target[j] += a * first[j] + b * second[j] + c * third[j] + d * fourth[j]


def gemm(
    address: int,
    transpose_a: bool,
    transpose_b: bool,
    m: int,
    n: int,
    k: int,
    alpha: float,
    a: Reals,
    a_start: int,
    a_stride: int,
    b: Reals,
    b_start: int,
    b_stride: int,
    beta: float,
    c: Vector,
    c_start: int,
    c_stride: int,
) -> None:
    """C = alpha A B + beta C, for C-order matrices: A is (m, k) and B is (k, n), once transposed.

    Compiled, it calls BLAS's routine at `address`, which is sgemm if the three arrays are float32
    and dgemm if they are float64. Every size must be below 2^31.
    """

    def matrix(array: Any, start: int, stride: int, rows: int, width: int, transpose: bool) -> Any:
        if transpose:
            return matrix(array, start, stride, width, rows, False).T
        size = array.itemsize
        return np.ndarray((rows, width), array.format, array, start * size, (stride * size, size))

    left = matrix(a, a_start, a_stride, m, k, transpose_a)
    right = matrix(b, b_start, b_stride, k, n, transpose_b)
    result = matrix(c, c_start, c_stride, m, n, False)
    result[:] = alpha * (left @ right) + (beta * result if beta else 0.0)


def fma(a: float, b: float, c: float) -> float:
    """a b + c, rounded once."""
    if not isfinite(a * b + c):
        return a * b + c
    (p, q), (r, s), (t, u) = (float(x).as_integer_ratio() for x in (a, b, c))
    return (p * r * u + t * q * s) / (q * s * u)


def exp(x: float) -> float:
    return math.inf if x > LARGEST_EXPONENT else math.exp(x)


def expm1(x: float) -> float:
    return math.inf if x > LARGEST_EXPONENT else math.expm1(x)


def log(x: float) -> float:
    return math.log(x) if x > 0.0 else -math.inf if x == 0.0 else math.nan


def log1p(x: float) -> float:
    return math.log1p(x) if x > -1.0 else log(1.0 + x)


def sqrt(x: float) -> float:
    return math.sqrt(x) if x >= 0.0 else math.nan


def power(base: float, exponent: float) -> float:
    """For a positive base."""
    return math.pow(base, exponent)


def power_of_two(exponent: float) -> float:
    """For a whole number from -1022 to 1023. Compiled, it is two instructions that SIMD has."""
    return math.ldexp(1.0, int(exponent)) if isfinite(exponent) else math.nan
