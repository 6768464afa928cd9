"""Two threads against one, on the race's longer fits at `tol=1e-4`.

With a speed r, Amdahl's law gives a serial share of s = 2 / r - 1, which includes all that the
threads lose by waiting for each other or for memory. The speed on 16 cores, 1 / (s + (1 - s) / 16),
is an estimate from that, not a measurement.

"One core" confines the process to a single core, where two threads must not crawl.
"""

import pytest

from bench.apart import fitting
from bench.race_peers import shared
from bench.race_problems import NEAR, PUBLIC, SYNTHETIC, named
from fastlr import LogisticRegression

NAMES = {1: "fastlr, 1 thread", 2: "fastlr, 2 threads"}
LONG = [
    problem
    for problem in PUBLIC
    if problem.intercept and not problem.data.startswith(("a9a", "sms", "breast", "digits"))
]
threads = pytest.mark.parametrize("n_jobs", NAMES)
alone = {}


def goal(n_jobs, target):
    return {"target": target, "against": NAMES[1]} if n_jobs == 2 else {}


@threads
@pytest.mark.parametrize("problem", [SYNTHETIC[0], *LONG], ids=str)
def test_two_threads(measure, problem, n_jobs):
    fit = LogisticRegression(tol=NEAR, n_jobs=n_jobs, **shared(problem)).fit
    measure(str(problem), NAMES[n_jobs], fit, *problem.load(), rounds=3, **goal(n_jobs, 1.5))
    if n_jobs == 1:
        alone[problem] = measure.seconds
    elif problem in alone:
        serial = min(max(2 * measure.seconds / alone[problem] - 1, 0.0), 1.0)
        estimate = f"{1 / (serial + (1 - serial) / 16):.1f}x"
        measure.note(serial_share=f"{serial:.0%}", estimate_for_16_cores=estimate)


@threads
@pytest.mark.parametrize(
    "problem",
    named("imdb tfidf, L2, C=10", "imdb tfidf, L1, C=10", "fashion15k standardised, L2, C=0.01"),
    ids=str,
)
def test_one_core(measure, problem, n_jobs):
    settings = {"tol": NEAR, "n_jobs": n_jobs, **shared(problem)}
    with fitting(*problem.load(), settings, one_core=True) as fit:
        measure(f"one core, {problem}", NAMES[n_jobs], fit, rounds=2, **goal(n_jobs, 1 / 1.3))
