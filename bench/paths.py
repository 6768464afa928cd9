"""What the benchmarks of paths share: their data, and a peer that runs in its own process."""

import json
import os
import select
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp

import fastlr


def correlated(rows, columns):
    """Neighbouring columns correlate at 0.6, and one in twenty has an effect."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns))
    for column in range(1, columns):
        X[:, column] = 0.6 * X[:, column - 1] + 0.8 * X[:, column]
    weights = np.zeros(columns)
    weights[rng.choice(columns, columns // 20, replace=False)] = rng.normal(size=columns // 20)
    return X, X @ weights + 3 * rng.normal(size=rows)


def measure_peer(measure, label, work, peer, X, y, grid, folder, limit):
    """Time `bench/path_peers.py`. A peer that is stopped at `limit` seconds is given that time."""
    python = os.environ.get("ADELIE_PYTHON") if peer == "adelie" else sys.executable
    if not python:
        pytest.skip("ADELIE_PYTHON is not set to a Python that has adelie")
    arrays = {"X": X}
    if sp.issparse(X):
        arrays = {"data": X.data, "indices": X.indices, "indptr": X.indptr, "shape": X.shape}
    np.savez(folder / "data.npz", y=y, grid=grid, **arrays)
    command = [python, Path(__file__).with_name("path_peers.py"), work, peer, folder / "data.npz"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}

    def result():
        print(file=process.stdin, flush=True)
        if not select.select([process.stdout], [], [], limit)[0]:
            return {"finished": "no"}
        return json.loads(process.stdout.readline())

    with subprocess.Popen(command, start_new_session=True, **pipes) as process:
        try:
            assert process.stdout.readline() == "ready\n"
            measure.note(**measure(label, peer, result, rounds=1))
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def measure_lasso(measure, name, contestant, X, y, folder, limit):
    grid = np.abs(X.T @ (y - y.mean())).max() / len(y) * np.geomspace(1, 1e-3, 100)
    label = f"lasso path with 5 folds, {name}"
    if contestant == "fastlr":
        model = fastlr.LassoCV(alphas=grid, tol=1e-4)
        measure.note(alpha=measure(label, contestant, model.fit, X, y, rounds=1, target=2).alpha_)
    else:
        measure_peer(measure, label, "lasso", contestant, X, 1.0 * y, grid, folder, limit)
