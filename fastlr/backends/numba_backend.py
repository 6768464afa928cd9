"""Kernels compiled by Numba on first use, and cached on disk."""

import importlib
import inspect
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.extending import register_jitable

from fastlr import kernels
from fastlr.backends import numba_intrinsics
from fastlr.backends.arguments import adapted
from fastlr.backends.numba_intrinsics import pointers

# "contract" allows fused multiply-adds, as the C compiler does; nothing is reordered.
OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}}
# Numba's cache watches this file alone, so the names in it carry the rest of the source.
_VERSION = f"{kernels.fingerprint()}_{zlib.crc32(Path(numba_intrinsics.__file__).read_bytes()):x}"


def _register_kernels() -> None:
    for name in kernels.module_names():
        module = importlib.import_module(f"fastlr.kernels.{name}")
        for _, function in inspect.getmembers(module, inspect.isfunction):
            if function.__module__ == module.__name__:
                register_jitable(forceinline=True, **OPTIONS)(function)


_register_kernels()


def jit(kernel: Callable[..., Any]) -> Any:
    """A Numba function that runs `kernel` on pointers, which need no counting or wrapping."""

    def run(*arguments: Any) -> Any:
        return kernel(*pointers(arguments))

    run.__qualname__ = f"{kernel.__module__}.{kernel.__name__}_{_VERSION}"
    try:
        return numba.njit(run, nogil=True, cache=True, **OPTIONS)
    except RuntimeError:  # No folder for the cache is writable.
        return numba.njit(run, nogil=True, **OPTIONS)


def prepare(kernel: Callable[..., Any]) -> Any:
    return adapted(kernel, jit(kernel), np.asarray)
