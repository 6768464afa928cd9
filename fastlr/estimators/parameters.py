"""Check an estimator's parameters against its table of constraints.

A parameter's entry lists alternatives: None, a type, `callable`, an `Interval`, `StrOptions`, or
one of the names in `KINDS`.
"""

import inspect
import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cache, lru_cache
from numbers import Integral
from typing import Any

import numpy as np

PLAIN_TYPES = frozenset({type(None), bool, int, float, str})


class InvalidParameterError(ValueError, TypeError):
    """Both kinds of error, as scikit-learn's is."""


@dataclass(frozen=True)
class Interval:
    """Numbers of a type between two ends. `closed` is "left", "right", "both" or "neither"."""

    type: type
    left: float | None
    right: float | None
    closed: str

    def is_satisfied_by(self, value: Any) -> bool:
        if not isinstance(value, self.type):
            return False
        low, high, has_low, has_high = self._ends()
        return bool(
            low < value < high or (has_low and value == low) or (has_high and value == high)
        )

    def __str__(self) -> str:
        low, high, has_low, has_high = self._ends()
        kind = "an int" if self.type is Integral else "a float"
        return f"{kind} in the range {'(['[has_low]}{low}, {high}{')]'[has_high]}"

    def _ends(self) -> tuple[Any, Any, bool, bool]:
        return (
            -math.inf if self.left is None else self.left,
            math.inf if self.right is None else self.right,
            self.closed in ("left", "both"),
            self.closed in ("right", "both"),
        )


@dataclass(frozen=True)
class StrOptions:
    options: Collection[str]

    def is_satisfied_by(self, value: Any) -> bool:
        return isinstance(value, str) and value in self.options

    def __str__(self) -> str:
        return f"a str among {{{', '.join(map(repr, sorted(self.options)))}}}"


KINDS: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "boolean": ("a bool", lambda it: isinstance(it, bool | np.bool_)),
    "verbose": (
        "a bool or an int that is not negative",
        lambda it: isinstance(it, np.bool_) or (isinstance(it, Integral) and int(it) >= 0),
    ),
    "random_state": (
        "an int in the range [0, 4294967295], a RandomState or None",
        lambda it: (
            isinstance(it, np.random.RandomState | None)
            or (isinstance(it, Integral) and 0 <= int(it) < 2**32)
        ),
    ),
    "array-like": (
        "an array-like",
        lambda it: (
            (hasattr(it, "__len__") or hasattr(it, "__array__"))
            and not (np.isscalar(it) or isinstance(it, Mapping))
        ),
    ),
    "cv_object": (
        "an int of at least 2, a splitter, an iterable of splits or None",
        lambda it: (
            it is None
            or (isinstance(it, Integral) and int(it) >= 2)
            or (not isinstance(it, str) and (hasattr(it, "split") or hasattr(it, "__iter__")))
        ),
    ),
}


def validate(estimator: Any) -> None:
    """Raise for the first bad parameter. Plain values that passed once are not checked again."""
    cls: Any = type(estimator)
    values = [getattr(estimator, name) for name in _names(cls)]
    if PLAIN_TYPES.issuperset(map(type, values)):
        _check_plain(cls, *values)
    else:
        for name, value in zip(_names(cls), values, strict=True):
            (_check_cached if type(value) in PLAIN_TYPES else _check)(cls, name, value)


@cache
def _names(cls: Any) -> list[str]:
    return [it for it in inspect.signature(cls).parameters if it in cls._parameter_constraints]


@lru_cache(maxsize=256, typed=True)
def _check_plain(cls: Any, *values: Any) -> None:
    for name, value in zip(_names(cls), values, strict=True):
        _check_cached(cls, name, value)


def _check(cls: Any, name: str, value: Any) -> None:
    alternatives = [_meaning(each) for each in cls._parameter_constraints[name]]
    if not any(accepts(value) for _, accepts in alternatives):
        *others, last = (str(text) for text, _ in alternatives)
        wanted = f"{', '.join(others)} or {last}" if others else last
        raise InvalidParameterError(
            f"The {name!r} parameter of {cls.__name__} must be {wanted}. Got {value!r} instead."
        )


_check_cached = lru_cache(maxsize=1024, typed=True)(_check)


def _meaning(constraint: Any) -> tuple[object, Callable[[Any], bool]]:
    """A constraint's description, and its test."""
    if constraint is None:
        return "None", lambda it: it is None
    if constraint is callable:
        return "a callable", callable
    if isinstance(constraint, type):
        return f"an instance of {constraint.__name__!r}", lambda it: isinstance(it, constraint)
    if isinstance(constraint, str):
        return KINDS[constraint]
    return constraint, constraint.is_satisfied_by
