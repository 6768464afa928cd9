import os
import runpy
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest
from numba.core import caching

import fastlr
from fastlr import kernels
from fastlr.backends import cython_backend, load_backend, numba_backend
from fastlr.kernels import links, products


def output_of(code, **settings):
    settings["PYTHONPATH"] = str(Path(fastlr.__file__).parents[1])
    return subprocess.check_output([sys.executable, "-c", code], env=os.environ | settings).split()


def test_a_stale_build_says_so(monkeypatch):
    monkeypatch.setattr(kernels, "fingerprint", lambda: "edited")
    with pytest.raises(ImportError, match="make build"):
        runpy.run_path(cython_backend.__file__)


def test_the_baseline_build_can_be_forced_and_loads_nothing_heavy():
    code = (
        "import sys, fastlr; print(*fastlr.sgd_epoch([[2.0]], [1], [0.0], 1.0));"
        "print(*(m for m in sys.modules if m.endswith(('_avx2', 'numba', 'sklearn'))))"
    )
    assert output_of(code, FASTLR_ISA="baseline", FASTLR_BACKEND="cython") == [b"1.0"]


def test_the_environment_names_the_backend(monkeypatch):
    monkeypatch.setenv("FASTLR_BACKEND", "python")
    assert fastlr.get_backend().name == "python"
    monkeypatch.setenv("FASTLR_BACKEND", "fortran")
    with pytest.raises(ValueError, match="FASTLR_BACKEND is 'fortran'"):
        load_backend()


def test_a_second_process_compiles_nothing(tmp_path):
    code = (
        "import fastlr; from numba.core import event\n"
        "with event.install_recorder('numba:compile') as seen:\n"
        "    print(fastlr.get_backend('numba').sigmoid(0), bool(seen.buffer))"
    )
    outputs = [output_of(code, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2)]
    assert outputs == [[b"0.5", b"True"], [b"0.5", b"False"]]


def test_numba_interprets_when_its_compiler_is_turned_off():
    code = (
        "import numpy as np, fastlr; from fastlr.jit import row_dot; w = np.array([3.0])\n"
        "print(fastlr.sparse_dot({0: 2.0}, w), *fastlr.gradient([[2.0]], [1], [0.0]))\n"
        "print(row_dot(w, np.array([0]), 0, 1, w))"
    )
    outputs = output_of(code, NUMBA_DISABLE_JIT="1", FASTLR_BACKEND="numba")
    assert outputs == [b"6.0", b"-1.0", b"9.0"]


def test_numba_runs_where_no_cache_folder_is_writable(monkeypatch):
    def refuse(self):
        raise PermissionError

    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", refuse)
    with pytest.raises(RuntimeError, match="cannot cache"):
        numba.njit(refuse, cache=True)
    assert numba_backend.prepare(links.one_sigmoid)(0.0) == 0.5


@pytest.mark.parametrize(
    "result", [np.frombuffer(bytes(16)), np.zeros(4)[::2], np.zeros(2, "f4"), np.zeros(2, ">f8")]
)
def test_a_kernel_refuses_an_array_that_it_cannot_write_as_float64(backend, result):
    with pytest.raises(TypeError, match="contiguous, writable array of float64"):
        load_backend(backend)(links.sigmoids)(0, 2, np.zeros(2), result)


@pytest.mark.parametrize("arguments", [(), (None,) * 6, ((1, 2), 0, 0, None, 1, None)])
def test_a_compiled_kernel_refuses_arguments_of_the_wrong_number(arguments):
    with pytest.raises(TypeError, match=r"takes 6 arguments|record of 4 fields"):
        load_backend("cython")(products.times)(*arguments)
