"""The operations that each backend supplies in its own way. These are the interpreter's.

The mathematical functions follow C: they return an infinity or NaN where `math` would raise.
"""

import math
from math import copysign, fabs, isfinite
from typing import Any, TypeVar, cast

from fastlr.kernels.types import Ints, Reals, Values, Vector

__all__ = [
    "at",
    "copysign",
    "exp",
    "expm1",
    "fabs",
    "fma",
    "four_dots",
    "index",
    "isfinite",
    "log",
    "log1p",
    "power",
    "power_of_two",
    "prefetch",
    "sqrt",
    "value_at",
    "whole",
    "wide",
]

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
