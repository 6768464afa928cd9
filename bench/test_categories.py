"""Encoding columns of strings: a large frame in a fit, and a small one in prediction.

`pandas.factorize` only numbers each column's levels. We also sort them, check them and build the
matrix, and should take at most twice as long. The small frame's peer is fastlr 0.1.0, which is
timed if `FASTLR_EARLIER` names a folder where it is installed.
"""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import fastlr
from bench.apart import EARLIER

LEVELS = [10, 100, 1_000, 10_000, 100_000, 100_000, 200_000, 300_000, 400_000]
CALLS = 100
# Run by either version, in a process of its own: it scores CALLS times for each line that it reads.
SERVER = f"""
import sys, fastlr, numpy, {{library}}
rng = numpy.random.default_rng(0)
cells = numpy.char.add("level ", rng.integers(50, size=(14, 2000)).astype(str)).tolist()
frame = {{library}}.DataFrame(dict(zip("abcdefghijklmn", cells)))
model, small = fastlr.LogisticRegression().fit(frame, rng.integers(2, size=2000)), frame[:100]
for _ in sys.stdin:
    print([model.predict_proba(small) for _ in range({CALLS})][0][0, 0], flush=True)
"""


@pytest.mark.parametrize("contestant", ["fastlr", "pandas.factorize"])
@pytest.mark.parametrize("dtype", ["string[pyarrow]", "object"])
def test_many_levels(measure, dtype, contestant):
    codes = np.random.default_rng(0).integers(LEVELS, size=(300_000, len(LEVELS)))
    frame = pd.DataFrame(np.char.add("id", codes.astype(str)), dtype=dtype).add_prefix("column")
    work = f"300,000 rows with 757,000 levels, as {dtype}"
    if contestant == "fastlr":
        measure(work, contestant, fastlr.Encoder().fit_transform, frame, target=0.5, rounds=5)
    else:
        measure(work, contestant, lambda: [pd.factorize(frame[it]) for it in frame], rounds=5)


@pytest.mark.parametrize("contestant", ["fastlr", EARLIER])
@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_small_frame(measure, library, contestant):
    environment, target = dict(os.environ), 5
    if contestant != "fastlr":
        if "FASTLR_EARLIER" not in environment:
            pytest.skip("FASTLR_EARLIER is not set")
        environment["PYTHONPATH"], target = environment["FASTLR_EARLIER"], None
    command = [sys.executable, "-P", "-c", SERVER.format(library=library)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=environment, **pipes) as server:

        def score():
            print(file=server.stdin, flush=True)
            return float(server.stdout.readline())

        score()
        work = f"score 100 rows of 14 strings from {library}, {CALLS} times"
        measure.note(probability=measure(work, contestant, score, target=target, rounds=3))
