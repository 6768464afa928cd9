import importlib.util
import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import fastlr
from fastlr import reference

EXAMPLES = Path(__file__).parents[1] / "examples"
# What each one must print.
OUTPUTS = {
    "toy_problem": r"J = 0.4561881.*J = 0.0926328.*probability 0.9996646",
    "regression_on_labels": r"least squares is right on 7\d%.*regression is right on (9\d|100)%",
    "gradient_descent": r"normal equations: (.*)\ngradient descent: \1\n",
    "one_hot_trap": r"rank 2.*x0, x1, x2, intercept depend on each other.*0: colour=blue",
    "basis_functions": r"about 0.1\n",
    "text_classification": r"test accuracy (8\d|9\d|100)%",
    "scorecard": r"dropped: channel, enquiries, phones.*60 clusters.*AUC 0.7",
}


def check_loops(loops):
    rng = np.random.default_rng(0)
    X = sp.random_array((30, 12), density=0.6, format="csr", random_state=rng)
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


def test_the_demo_scores_a_raw_row_and_learns_the_digits(capsys):
    runpy.run_path(str(EXAMPLES / "demo.py"))
    printed = capsys.readouterr().out
    assert "is from scipy.signal" in printed
    assert float(re.search(r"fastlr: test accuracy ([\d.]+)", printed)[1]) > 0.93


@pytest.mark.parametrize("name", OUTPUTS)
def test_example_shows_what_it_claims_and_draws_it(name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", [name])
    plt.switch_backend("agg")
    plt.close("all")
    runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    assert re.search(OUTPUTS[name], capsys.readouterr().out, re.DOTALL)
    assert (tmp_path / f"{name}.png").stat().st_size > 5000
