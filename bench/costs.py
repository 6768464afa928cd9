"""Measure the table in fastlr/solvers/costs.py: `python -m bench.costs`, with FASTLR_DATA set.

Each solver fits samples of the public sets and seeded shapes, alone and on one thread. The
logarithm of its time over the model's cost of a step is regressed on the problems' traits.
"""

import argparse
import pickle
import time
from contextlib import suppress
from pathlib import Path

import numpy as np

from bench import datasets
from bench.choice import draw
from fastlr.families.classes import Logistic
from fastlr.fit import Data, Options, prepared
from fastlr.problem.regularisation import Regularisation
from fastlr.solvers import costs
from fastlr.solvers.driver import estimates, minimise
from fastlr.solvers.goal import Goal

SETS = ["a9a", "sms_spam", "imdb", "imdb:tfidf", "20news:tfidf", "amazon_access_cross3"]
SETS += ["flights_cross2", "fashion15k:standardised", "clinc150_minilm"]
# bench/choice.py checks the table on other seeds.
SEED, SHAPES, SAMPLES = 100, 20, 54
# A solver is stopped at this many times the best so far, and counted as twice as slow again.
PATIENCE = 3.0
NANOSECONDS_A_UNIT = 1.0


def sample(rng, name):
    """Some of a set's rows, classes and commonest columns."""
    X, y = datasets.load(name)
    rows = np.flatnonzero(np.isin(y, np.unique(y)[: rng.choice([2, 5, 20, 100])]))
    most = 1e7 / len(np.unique(y[rows])) ** 0.2 * len(y) / X.size
    rows = rng.permutation(rows)[: int(most / 12 ** rng.random()) + 200]
    X, y = X[rows], y[rows]
    columns = np.argsort(-np.asarray((X != 0).sum(axis=0)).ravel(), kind="stable")
    X = X[:, np.sort(columns[: rng.choice([60, 200, 800, 5000, *[X.shape[1]] * 2])])]
    return f"{name} {X.shape}", X, y, 10.0 ** rng.integers(-2, 3)


def measure(X, y, C):
    """The traits, and each solver's seconds and cost of a step."""
    penalty, goal, found = Regularisation(0.0, 1.0, C), Goal(1e-4), {}
    with prepared(Data(X, y), Logistic(), penalty, Options(n_jobs=1)) as problem:
        objective = problem.objective(penalty)
        for name in sorted(estimates(objective), key=list(costs.COUNTS).index):
            limit = PATIENCE * min((seconds for seconds, _ in found.values()), default=2.0)
            step, began = costs.step(name, objective.loss), time.process_time()
            if step * NANOSECONDS_A_UNIT * 1e-9 > limit:
                continue

            def watch(record, deadline=began + limit):
                if time.process_time() > deadline:
                    raise TimeoutError

            solved = False
            with suppress(TimeoutError):
                run = minimise(objective, objective.origin(), goal, [(name, np.inf)], None, watch)
                solved = run.last.converged
            found[name] = (time.process_time() - began) * (1 if solved else 2), step
        return costs.traits(objective), found


def table(results):
    for name in costs.COUNTS:
        known = [(traits, *found[name]) for traits, found in results if name in found]
        traits, seconds, steps = map(np.array, zip(*known, strict=True))
        counts = np.log(seconds * 1e9 / NANOSECONDS_A_UNIT / steps)
        # A little shrinkage keeps the rule tame outside the shapes that were seen.
        ridge = np.diag([0.0] + [0.3] * (traits.shape[1] - 1))
        yield name, np.linalg.solve(traits.T @ traits + ridge, traits.T @ counts).round(2)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="a file for the measurements")
    keep, rng, results = parser.parse_args().keep, np.random.default_rng(SEED), []
    for k in range(SAMPLES + SHAPES):
        work, *problem = sample(rng, SETS[k * len(SETS) // SAMPLES]) if k < SAMPLES else draw(rng)
        results.append(measure(*problem))
        times = {name: round(1e3 * seconds) for name, (seconds, _) in results[-1][1].items()}
        print(work, f"C={problem[2]:g}", times, flush=True)
    if keep:
        keep.write_bytes(pickle.dumps(results))
    laws, ratios = dict(table(results)), []
    for name, law in laws.items():
        print(f'    "{name}": {tuple(law.tolist())},')
    for traits, found in results:
        chosen = min(found, key=lambda it: np.exp(laws[it] @ traits) * found[it][1])
        ratios.append(found[chosen][0] / min(seconds for seconds, _ in found.values()))
    print("Over the best, at the median, 90% and worst:", np.quantile(ratios, [0.5, 0.9, 1]))


if __name__ == "__main__":
    main()
