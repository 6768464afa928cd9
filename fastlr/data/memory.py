"""Refuse work that cannot fit in memory, before any of it is allocated."""

import os
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray


@cache
def memory_limit() -> int:
    """The bytes of memory that this machine, or this container, has."""
    installed = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    try:
        return min(installed, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    except (OSError, ValueError):
        return installed


def require_model_fits(features: int, outputs: int, copies: int = 1) -> None:
    needed = 8 * features * outputs * copies
    if needed > memory_limit():
        raise MemoryError(
            f"a model of {features:,} features x {outputs:,} outputs needs {needed / 2**30:,.1f} "
            f"GiB of memory, and there are {memory_limit() / 2**30:,.1f} GiB; use fewer features "
            "or classes"
        )


def require_scores_fit(rows: Any, outputs: int, copies: int = 2) -> None:
    """`rows` has a shape, or is None if they are in other processes."""
    needed = 0 if rows is None else 8 * rows.shape[0] * outputs * copies
    if needed > memory_limit():
        raise MemoryError(
            f"{rows.shape[0]:,} rows x {outputs:,} classes need {needed / 2**30:,.1f} GiB of "
            f"memory, and there are {memory_limit() / 2**30:,.1f} GiB; if y is a quantity, use a "
            "regressor, or else use fewer classes or SGDClassifier"
        )


def aligned_zeros(lines: int, length: int) -> NDArray[np.float64]:
    """A table that starts on a cache line, so that a short line of it never spans two."""
    memory = np.zeros(lines * length + 8)
    skipped = -memory.ctypes.data % 64 // 8
    return memory[skipped : skipped + lines * length].reshape(lines, length)
