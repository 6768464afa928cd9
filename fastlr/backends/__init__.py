"""The three ways to run the kernels, and the threads that they run on."""

import importlib
import os
from collections.abc import Callable
from functools import cache
from typing import Any

from fastlr.kernels.types import Kernel

NAMES = ("cython", "numba", "python")


class Backend:
    """Gives the runnable form of an `@entry` kernel: `backend(kernel)(arguments)`."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._prepare = importlib.import_module(f"fastlr.backends.{name}_backend").prepare
        self._prepared: dict[Callable[..., Any], Any] = {}

    def __call__(self, kernel: Kernel) -> Kernel:
        try:
            return self._prepared[kernel]
        except KeyError:
            return self._prepared.setdefault(kernel, self._prepare(kernel))

    def __reduce__(self) -> tuple[Callable[[str], "Backend"], tuple[str]]:
        return load_backend, (self.name,)


_load = cache(Backend)


def load_backend(name: str | None = None) -> Backend:
    """The backend of this name. None means the one in FASTLR_BACKEND, else Cython."""
    chosen = (os.environ.get("FASTLR_BACKEND") or "cython") if name is None else name
    if chosen not in NAMES:
        source = "FASTLR_BACKEND" if name is None else "backend"
        raise ValueError(f"{source} is {chosen!r}; choose one of {', '.join(NAMES)}")
    return _load(chosen)
