"""BLAS's own threads, which are held to one while fastlr's threads work."""

import ctypes
import os
import threading
from functools import cache
from typing import Any, NamedTuple


class _Libraries(NamedTuple):
    """threadpoolctl's controllers, by the scope of their limits, and a selection of none."""

    per_thread: list[Any]
    per_process: list[Any]
    empty: Any


@cache
def _libraries() -> _Libraries:
    import scipy.linalg  # noqa: F401  SciPy's BLAS must be loaded to be found.
    from threadpoolctl import ThreadpoolController

    found = ThreadpoolController().select(user_api="blas")
    libraries = _Libraries([], [], found.select(filepath=[]))
    for each in found.lib_controllers:
        name = each.internal_api
        local = name == "mkl" or (name == "openblas" and each.threading_layer == "openmp")
        (libraries.per_thread if local else libraries.per_process).append(each)
    return libraries


Limits = list[tuple[Any, int]]


def _set(limits: Limits) -> None:
    for library, threads in limits:
        library.set_num_threads(threads)
    if limits:
        # threadpoolctl ignores all but the thread that set a limit last, until it leaves a `with`.
        with _libraries().empty.limit():
            pass


def _limit_to_one(libraries: list[Any]) -> Limits:
    """Return the limits that were changed."""
    changed = [(each, threads) for each in libraries if (threads := each.num_threads) != 1]
    _set([(each, 1) for each, _ in changed])
    return changed


class serial_blas:
    """A context that holds BLAS to one thread.

    Fits split their work over their own threads, and idle BLAS threads would spin on the same
    cores. A limit that is the process's is restored when the last of overlapping fits ends.
    """

    _lock, _holders = threading.Lock(), 0
    _process_limits: Limits

    def __enter__(self) -> None:
        self._thread_limits = _limit_to_one(_libraries().per_thread)
        with serial_blas._lock:
            if serial_blas._holders == 0:
                serial_blas._process_limits = _limit_to_one(_libraries().per_process)
            serial_blas._holders += 1

    def __exit__(self, *error: object) -> None:
        with serial_blas._lock:
            serial_blas._holders -= 1
            if serial_blas._holders == 0:
                _set(serial_blas._process_limits)
        _set(self._thread_limits)

    @staticmethod
    def limit_this_thread() -> None:
        """For the pool's threads, which serve fits and never need their limits back."""
        if serial_blas._holders:
            _limit_to_one(_libraries().per_thread)


os.register_at_fork(after_in_child=lambda: setattr(serial_blas, "_lock", threading.Lock()))


@cache
def sgemm_address() -> int:
    """Where SciPy's float32 matrix product is, for the `gemm` of kernels/intrinsics.py."""
    from scipy import LowLevelCallable
    from scipy.linalg import cython_blas

    routine = LowLevelCallable.from_cython(cython_blas, "sgemm")
    opened = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    pointer_in = opened(("PyCapsule_GetPointer", ctypes.pythonapi))
    return int(pointer_in(routine.function, routine.signature.encode()))
