"""Vectors and single updates, on the backend that FASTLR_BACKEND names when they are first used."""

import platform
from functools import cache
from importlib.metadata import version

from fastlr import __version__
from fastlr._row import SparseVector as SparseVector
from fastlr.backends import load_backend
from fastlr.backends.threads import thread_count
from fastlr.vectors.operations import Operations

_operations = cache(Operations)


def get_backend(name: str | None = None) -> Operations:
    """An object with this module's functions, run by "cython", "numba" or "python".

    Examples
    --------
    >>> get_backend("python").sparse_dot({1: 2.0}, [5.0, 4.0])
    8.0
    """
    return _operations(load_backend(name))


def show_config() -> None:
    """Print the backend, the instruction set, the threads and the versions in use."""
    from fastlr.backends.cython_backend import INSTRUCTION_SET

    facts = {
        "fastlr": __version__,
        "backend": _default.name,
        "instruction set": INSTRUCTION_SET,
        "threads": thread_count(),
        "python": platform.python_version(),
        **{name: version(name) for name in ("numpy", "scipy", "scikit-learn", "numba")},
    }
    print("\n".join(f"{name}: {value}" for name, value in facts.items()))


_default = get_backend()
dot, sparse_dot = _default.dot, _default.sparse_dot
sparse_add, sparse_sub = _default.sparse_add, _default.sparse_sub
matvec, rmatvec = _default.matvec, _default.rmatvec
loss, gradient, one_hot = _default.loss, _default.gradient, _default.one_hot
sigmoid, softmax = _default.sigmoid, _default.softmax
sgd_step, sgd_epoch = _default.sgd_step, _default.sgd_epoch
gradient_descent = _default.gradient_descent
