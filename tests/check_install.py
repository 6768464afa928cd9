"""Installs that must work outside the checkout. Slow, so only `make test-install` runs them."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
USE = """
import sys, pathlib, numpy as np, scipy.sparse, fastlr, own_cython_loop

package = pathlib.Path(fastlr.__file__).parent
assert package.is_relative_to(sys.prefix) and (package / "py.typed").exists()
X, y, w = scipy.sparse.csr_array(np.eye(2)), np.array([0.0, 1.0]), np.zeros(2)
for backend in ("cython", "numba", "python"):
    assert fastlr.get_backend(backend).matvec(X, y).tolist() == [0, 1]
assert fastlr.SGDClassifier().fit(X, y).predict_one({1: 1.0}) == 1
own_cython_loop.logistic_epoch(X.data, X.indices, X.indptr, y, w, 1.0)
assert w.tolist() == [-0.5, 0.5]
"""


@pytest.mark.parametrize("source", ["sdist", "git"])
def test_an_install_works_outside_the_checkout(tmp_path, source):
    def run(*command):
        settings = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        subprocess.run(command, check=True, cwd=tmp_path, env=settings)

    requirement, programs = f"git+{ROOT.as_uri()}", tmp_path / "venv" / "bin"
    if source == "sdist":  # `build` makes the sdist, and then the wheel from that.
        run(sys.executable, "-m", "build", "--outdir", tmp_path, ROOT)
        requirement = next(tmp_path.glob("*.whl"))
    run(sys.executable, "-m", "venv", "venv")
    run(programs / "pip", "install", "--quiet", "--no-compile", requirement)
    run(programs / "fastlr", "--help")
    run(programs / "python", ROOT / "examples" / "own_loop.py")
    run(programs / "pip", "install", "--quiet", "Cython", "setuptools")
    run(programs / "cythonize", "-i", shutil.copy(ROOT / "examples/own_cython_loop.pyx", tmp_path))
    run(programs / "python", "-c", USE)
