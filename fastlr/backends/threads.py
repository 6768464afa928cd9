"""Python threads over GIL-free work, combined in a fixed order so that results repeat."""

import contextlib
import math
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from numbers import Integral
from pathlib import Path
from typing import Any, TypeVar

Part = TypeVar("Part")
Result = TypeVar("Result")


@cache
def _core_quota() -> float:
    """The cores that a container's CPU limit allows."""
    try:
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return math.ceil(int(quota) / int(period))
    except (OSError, ValueError):
        return math.inf


def _cores() -> int:
    allowed = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return int(min(allowed, _core_quota()))


def thread_count(n_jobs: int | None = None) -> int:
    """The threads that `n_jobs` asks for. Negative numbers count back from all cores."""
    if n_jobs is None:
        # joblib and Dask tell each worker its share of the cores through this variable.
        share = os.environ.get("OMP_NUM_THREADS", "")
        return max(1, min(_cores(), int(share))) if share.isdecimal() else _cores()
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs is {n_jobs!r}; give a non-zero integer or None")
    return int(n_jobs) if n_jobs > 0 else max(1, _cores() + 1 + int(n_jobs))


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(1, _cores() - 1), thread_name_prefix="fastlr")


def run_parts(work: Callable[[Part], Result], parts: Sequence[Part]) -> list[Result]:
    """`work` on every part at once, the first on this thread."""
    if len(parts) == 1:
        return [work(parts[0])]
    futures = [_pool().submit(work, part) for part in parts[1:]]
    try:
        results = [work(parts[0])]
        # A part that no thread has started runs here, so a busy pool cannot block its callers.
        for part, future in zip(parts[1:], futures, strict=True):
            results.append(work(part) if future.cancel() else future.result())
        return results
    finally:
        for future in futures:
            future.cancel()


@cache
def _blas_libraries() -> Any:
    import scipy.linalg  # noqa: F401  SciPy's BLAS must be loaded to be found.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def _release_blas() -> None:
    """Let any thread set BLAS's limit next.

    threadpoolctl 3.8 ignores all but the thread that set it last, until that leaves a `with`.
    """
    with _blas_libraries().select(filepath=[]).limit():
        pass


class _SerialBlas:
    """Holds BLAS to one thread while any fit runs.

    Fits split their rows over their own threads. Idle BLAS threads would spin on the same cores.
    """

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders = 0
        self.limit: Any = None

    @contextlib.contextmanager
    def __call__(self) -> Iterator[None]:
        with self.lock:
            if self.holders == 0:
                self.limit = _blas_libraries().limit(limits=1)
                _release_blas()
            self.holders += 1
        try:
            yield
        finally:
            with self.lock:
                self.holders -= 1
                if self.holders == 0:
                    self.limit.restore_original_limits()
                    _release_blas()


serial_blas = _SerialBlas()


def _after_fork() -> None:
    _pool.cache_clear()
    serial_blas.lock = threading.Lock()


os.register_at_fork(after_in_child=_after_fork)
