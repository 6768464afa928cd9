"""The automatic solver against each named one, under L2 at `tol=1e-4`, on seeded shapes of random
size, sparsity, correlation, classes and C. The rule of choice was not fitted to these shapes, and
`python -m bench.choice --seed N` draws others. It should take at most 1.5 times the best time.
"""

import argparse
import warnings
from contextlib import suppress
from functools import partial

import numpy as np
import scipy.sparse as sp

from bench.report import Timing, best_time, duration, markdown, write_page
from bench.sweep_inputs import labelled, one_hot, table, text
from fastlr import LogisticRegression

SOLVERS = ("dual", "quasi-newton", "cholesky", "cg")
SHAPES, TARGET, BUDGET = 30, 1 / 1.5, 0.08
# Beyond this many weights, a factorisation is hopeless and slow to try.
MOST_FACTORED = 1500


def draw(rng):
    def between(low, high):
        return int(low * (high / low) ** rng.random())

    kind, classes = (
        rng.choice(["text", "text", "dense", "dense", "one-hot"]),
        rng.choice([2, 2, 5, 20]),
    )
    entries = between(2e4, 3e6) // int(np.sqrt(classes / 2) + 0.5)
    if kind == "text":
        words = between(8, 200)
        X, y = text(max(entries // words, 200), between(500, 200_000), words, classes)
    elif kind == "dense":
        columns, shared = between(5, 500), rng.choice([0.0, 0.5, 0.95])
        X, y = table(max(entries // columns, 200), columns, shared, classes)
        kind = f"dense, {shared:.0%} shared"
    else:
        X, y = labelled(sp.csr_matrix(one_hot(entries // 40)[0], dtype=float), classes)
    C = 10.0 ** rng.integers(-2, 3)
    return f"{kind}, {X.shape[0]:,} x {X.shape[1]:,}, {classes} classes, C={C:g}", X, y, C


def compare(work, X, y, C, n_jobs):
    """A line of the table, and the automatic solver's timing against the best."""
    weights = X.shape[1] * (1 if y.max() == 1 else y.max() + 1)
    make = partial(LogisticRegression, C=C, tol=1e-4, n_jobs=n_jobs)
    auto = make().fit(X, y)
    ours = best_time(partial(auto.fit, X, y), BUDGET)
    line, times = {"Shape": work, "Threads": n_jobs, "Chosen": auto.solver_}, {"auto": ours}
    for solver in SOLVERS:
        if solver != "cholesky" or weights <= MOST_FACTORED:
            with suppress(ValueError):
                times[solver] = best_time(partial(make(solver=solver).fit, X, y), BUDGET)
    best = min(times, key=times.get)
    timing = Timing(work, ours, "fastlr", TARGET, rival=Timing(work, times[best], best))
    mark = "**" * (timing.ratio < TARGET)
    line["Over the best"] = f"{mark}{1 / timing.ratio:.2f}x{mark}"
    return line | {solver: duration(seconds) for solver, seconds in times.items()}, timing


def main():
    parser = argparse.ArgumentParser(description="Check the automatic choice of solver.")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--dry", action="store_true", help="leave the docs as they are")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    rng, results = np.random.default_rng(arguments.seed), []
    for shape in range(SHAPES):
        results.append(compare(*draw(rng), n_jobs=1 + shape % 2))
        print(*results[-1][0].values(), sep=" | ", flush=True)
    if not arguments.dry:
        lines, timings = zip(*results, strict=True)
        write_page("choice", __doc__, markdown(lines), timings, chart=False)


if __name__ == "__main__":
    main()
