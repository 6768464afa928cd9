import importlib.util
import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from numpy.testing import assert_allclose

import fastlr
from fastlr import reference

EXAMPLES = Path(__file__).parents[1] / "examples"


def check_loops(loops):
    rng = np.random.default_rng(0)
    X = sp.random_array((30, 12), density=0.6, format="csr", rng=rng)
    y, w, expected = rng.choice([-1.0, 1.0], 30), np.zeros(12), [0.0] * 12
    rows = [dict(enumerate(row)) for row in X.toarray()]
    loops["perceptron_epoch"](X.data, X.indices, X.indptr, y, w)
    loops["logistic_epoch"](X.data, X.indices, X.indptr, y, w, 0.1)
    for x, sign in zip(rows, y, strict=True):
        if sign * reference.sparse_dot(x, expected) <= 0:
            reference.sparse_add(x, expected, sign)
    assert_allclose(w, reference.sgd_epoch(rows, y, expected, 0.1))


def test_the_row_kernels_run_in_a_users_njit_function():
    check_loops(runpy.run_path(str(EXAMPLES / "own_loop.py")))


def test_the_row_kernels_run_in_a_users_pyx(tmp_path):
    source = shutil.copy(EXAMPLES / "own_cython_loop.pyx", tmp_path)
    settings = {"PYTHONPATH": str(Path(fastlr.__file__).parents[1]), "CFLAGS": "-O0"}
    command = [sys.executable, "-m", "Cython.Build.Cythonize", "-i", "-q", source]
    subprocess.run(command, check=True, cwd=tmp_path, env=os.environ | settings)
    spec = importlib.util.spec_from_file_location("own_cython_loop", next(tmp_path.glob("*.so")))
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    check_loops(vars(module))


def test_the_demo_learns_the_digits(capsys):
    runpy.run_path(str(EXAMPLES / "demo.py"))
    assert float(re.search(r"fastlr: test accuracy ([\d.]+)", capsys.readouterr().out)[1]) > 0.93
