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
from fastlr.kernels import links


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
        "    print(fastlr.get_backend('numba').sparse_dot({0: 2.0}, [3.0]), bool(seen.buffer))"
    )
    outputs = [output_of(code, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2)]
    assert outputs == [[b"6.0", b"True"], [b"6.0", b"False"]]


def test_numba_runs_where_no_cache_folder_is_writable(monkeypatch):
    def refuse(self):
        raise PermissionError

    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", refuse)
    with pytest.raises(RuntimeError, match="cannot cache"):
        numba.njit(refuse, cache=True)
    result = np.empty(2)
    numba_backend.prepare(links.probabilities)(0, 1, np.zeros(1), 1, result)
    assert result.tolist() == [0.5, 0.5]


def test_a_kernel_refuses_an_array_that_it_may_not_write(backend):
    with pytest.raises(TypeError, match="contiguous"):
        load_backend(backend)(links.probabilities)(0, 1, np.zeros(1), 1, np.frombuffer(bytes(16)))
