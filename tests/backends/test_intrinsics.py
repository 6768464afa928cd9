"""The intrinsics in Numba and the interpreter. The solvers' tests cover their C forms."""

import ctypes

import numpy as np
import pytest
from numba.extending import register_jitable
from numpy.testing import assert_allclose
from scipy.linalg import cython_blas

from fastlr.backends import load_backend
from fastlr.kernels.intrinsics import (
    add_four,
    add_one,
    at,
    compare_exchange,
    dense_dot,
    exp,
    expm1,
    fetch_add,
    fma,
    gemm,
    load_acquire,
    log,
    log1p,
    pause,
    power,
    sqrt,
    store_release,
    whole,
    yield_core,
)
from fastlr.kernels.types import Float32s, Float32Vector, IntVector, Reals, Values, Vector

pytestmark = pytest.mark.parametrize("backend", ["numba", "python"])


@pytest.fixture(autouse=True)
def no_cache(monkeypatch):
    """Numba's cache would not see a change to the kernels in this file."""
    monkeypatch.setattr("numba.core.ccallback.CFunc.enable_caching", lambda self: None)


@register_jitable
def atomics(cells: IntVector) -> tuple[int, bool, bool, int]:
    store_release(cells, 1, 5)
    pause()
    yield_core()
    before = fetch_add(cells, 1, 2)
    missed, swapped = compare_exchange(cells, 1, 5, 0), compare_exchange(cells, 1, 7, 9)
    return before, missed, swapped, load_acquire(cells, 1)


def test_atomics_return_what_the_cell_held(backend):
    cells = np.zeros(2, dtype=np.int64)
    assert load_backend(backend)(atomics)(cells) == (5, False, True, 9)
    assert cells.tolist() == [0, 9]


@register_jitable
def product(address: int, flip: bool, a: Float32s, b: Float32s, c: Float32Vector) -> None:
    gemm(address, flip, not flip, 2, 3, 4, 2.0, a, 1, 6, b, 6, 6, 0.5, c, 2, 6)


@pytest.mark.parametrize("flip", [False, True])
def test_gemm_multiplies_parts_of_c_order_matrices(backend, flip):
    a, b, c = np.random.default_rng(0).normal(size=(3, 6, 6)).astype(np.float32)
    expected = c.copy()
    left, right = (a[:4, 1:3].T, b[1:5, :3]) if flip else (a[:2, 1:5], b[1:4, :4].T)
    expected[:2, 2:5] = 2 * left @ right + 0.5 * c[:2, 2:5]
    capsule, api = cython_blas.__pyx_capi__["sgemm"], ctypes.pythonapi
    name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", api))
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address = pointer(("PyCapsule_GetPointer", api))(capsule, name(capsule))
    load_backend(backend)(product)(address, flip, a, b, c)
    assert_allclose(c, expected, atol=1e-5)


@register_jitable
def tail_product(values: Values, weights: Reals, count: int) -> float:
    return dense_dot(values, 3, weights, count)


def test_dense_dot_takes_any_length(backend):
    values, weights = np.arange(50, dtype=np.float32), np.arange(47.0)
    for count in (0, 1, 4, 17, 47):
        expected = values[3 : 3 + count] @ weights[:count]
        assert load_backend(backend)(tail_product)(values, weights, count) == expected


@register_jitable
def short_sums(target: Vector, count: int, source: Reals) -> None:
    add_one(target, count, 2.0, source)
    add_four(target, count, 3.0, source, 5.0, at(source, 1), 7.0, at(source, 2), 11.0, source)


def test_short_sums_touch_just_their_elements(backend):
    source = np.arange(1.0, 20)
    for count in range(12):
        load_backend(backend)(short_sums)(target := np.ones(12), count, source)
        terms = 16 * source[:12] + 5 * source[1:13] + 7 * source[2:14]
        assert target.tolist() == (1 + terms * (np.arange(12) < count)).tolist()


@register_jitable
def functions(x: float) -> tuple[float, float, float, float, float, float, float, int]:
    return exp(x), expm1(x), log(x), log1p(x), sqrt(x), power(2, x), fma(x, 2, 1), whole(x)


@pytest.mark.parametrize("x", [-2.5, -1.0, 0.0, 1e-20, 3.7, 800.0])
def test_the_functions_follow_c_and_do_not_raise(backend, x):
    with np.errstate(all="ignore"):
        expected = [f(x) for f in (np.exp, np.expm1, np.log, np.log1p, np.sqrt, np.exp2)]
    assert_allclose(load_backend(backend)(functions)(x), [*expected, 2 * x + 1, int(x)], 1e-15)
