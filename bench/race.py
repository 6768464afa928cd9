"""Race LogisticRegression against its peers to within 1e-4 of the optimum.

    python -m bench.race [--only TEXT] [--peers TEXT] [--dry]

Writes the region `race` of docs/performance.md, which also gives the method.
"""

import argparse
import multiprocessing
import os
import pickle
import tempfile
import time
import warnings
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from scipy.special import logsumexp

from bench import datasets, race_peers
from bench.report import PAGE, duration, replace_region, rounded

NEAR = 1e-4
TOLERANCES = 10.0 ** -np.arange(-2, 10.5, 0.5)
# A peer is dropped when one run takes this many times the best peer's time, or this many seconds.
PATIENCE, TIME_LIMIT = 1.5, 60.0
# Or when it is this far from the optimum after half the best peer's time.
FAR = 100 * NEAR


@dataclass(frozen=True)
class Problem:
    data: str
    C: float
    # The best value known from another library. None means the lowest that this run sees.
    optimum: float | None = None
    l1_ratio: float = 0.0
    intercept: bool = True
    target: float = 2.0

    def __str__(self):
        penalty = f"{'L1' if self.l1_ratio else 'L2'}, C={self.C:g}"
        return f"{self.data.replace(':', ' ')}, {penalty}" + ", no intercept" * (not self.intercept)

    def objective(self, X, y, coef, intercept):
        coef = np.asarray(coef, dtype=np.float64).reshape(-1, X.shape[1])
        scores = X @ coef.T + np.asarray(intercept, dtype=np.float64).reshape(-1)
        if len(coef) == 1:
            scores = np.c_[np.zeros(len(y)), scores]
        own = scores[np.arange(len(y)), np.unique(y, return_inverse=True)[1]]
        penalty = self.l1_ratio * np.abs(coef).sum() + (1 - self.l1_ratio) * (coef**2).sum() / 2
        return self.C * (logsumexp(scores, axis=1) - own).sum() + penalty


PUBLIC = [
    Problem("imdb:tfidf", 10, 81532.46, intercept=False),
    Problem("imdb:tfidf", 10, 81505.61),
    Problem("imdb", 1, 3889.894),
    Problem("amazon_access_cross3", 1, 936.2947),
    Problem("a9a", 1, 15777.35),
    Problem("sms_spam", 1, 205.3964),
    Problem("20news:tfidf", 10, 57866.02, target=10),
    Problem("flights_cross2", 0.1, 12314.31),
    Problem("fashion15k:standardised", 0.01, 58.12229),
    Problem("imdb:tfidf", 10, 69790.35, l1_ratio=1),
    Problem("a9a", 1, 15807.99, l1_ratio=1),
    Problem("amazon_access_cross3", 1, 4506.006, l1_ratio=1),
]
SYNTHETIC = [
    Problem("large:tfidf", 10),
    Problem("classes:tfidf", 10, target=10),
    Problem("large:tfidf", 1, l1_ratio=1),
]


def contest(pipe, prepare, path, problem, optimum, tolerances, fastest):
    """In a process of its own: send (seconds, distance) for each run, then None."""
    warnings.simplefilter("ignore")
    X, y = pickle.loads(path.read_bytes())
    try:
        run = prepare(X, y, problem)
    except ImportError:
        run = None

    def timed(tol):
        pipe.send("start")
        began = time.perf_counter()
        result = run(tol)
        seconds = time.perf_counter() - began
        pipe.send("stop")
        distance = problem.objective(X, y, *result) / optimum - 1
        pipe.send((seconds, distance))
        return seconds, distance

    waiting, skipped = list(tolerances) if run else [], None
    while waiting:
        seconds, distance = timed(tol := waiting.pop(0))
        if distance <= NEAR:
            if skipped and timed(skipped)[1] <= NEAR:
                tol = skipped
            for _ in range(int(np.clip(2 / seconds, seconds < fastest, 20))):
                timed(tol)
            break
        if distance > FAR and seconds > fastest / 2:
            break
        skipped = waiting.pop(0) if distance > FAR and len(waiting) > 2 else None
    pipe.send(None)


def runs_of(prepare, path, problem, optimum, tolerances, fastest=np.inf):
    """The (seconds, distance) of a contestant's runs, until one is too slow or it crashes."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["sklearn.linear_model"])
    ours, theirs = context.Pipe()
    arguments = theirs, prepare, path, problem, optimum, tolerances, fastest
    process = context.Process(target=contest, args=arguments, daemon=True)
    process.start()
    theirs.close()
    runs, message, limit = [], "stop", min(TIME_LIMIT, PATIENCE * fastest + 0.2)
    try:
        while message and ours.poll(limit if message == "start" else 5 * TIME_LIMIT):
            message = ours.recv()
            if isinstance(message, tuple):
                runs.append(message)
    except EOFError:
        print("  crashed")
    process.kill()
    return runs


def finish(runs):
    return min((seconds for seconds, distance in runs if distance <= NEAR), default=np.inf)


def race(problem, peers, folder):
    """Each contestant's runs, and the history of one of our fits."""
    from fastlr import LogisticRegression

    X, y = datasets.load(problem.data)
    path = Path(folder, "data.pickle")
    path.write_bytes(pickle.dumps((X, y)))
    optimum = problem.optimum
    if optimum is None:
        best = LogisticRegression(tol=1e-8, **race_peers.shared(problem)).fit(X, y)
        optimum = problem.objective(X, y, best.coef_, best.intercept_)
    ours = partial(runs_of, race_peers.fastlr, path, problem, optimum)
    results, fastest = {"fastlr": []}, np.inf
    for name, prepare in peers.items():
        if runs := runs_of(prepare, path, problem, optimum, TOLERANCES, fastest):
            results[name] = runs
            # Ours are timed next to the best peer's, since a machine's speed drifts.
            if finish(runs) < fastest:
                fastest, results["fastlr"] = finish(runs), ours([NEAR])
    results["fastlr"] = results["fastlr"] or ours([NEAR])
    for name, runs in results.items():
        print(f"{problem}: {name} {finish(runs):.4f} s, nearest {min(d for _, d in runs):.1e}")
    # Looser fits of ours, for the chart.
    loose = [ours([t] * 2) for t in (0.1, 3e-3)]
    results["fastlr"] += [min(runs) for runs in loose if min(d for _, d in runs) > NEAR]
    return results


def ranking(results):
    """The peers that finished, fastest first."""
    times = {name: finish(runs) for name, runs in results.items() if name != "fastlr"}
    return sorted(((t, name) for name, t in times.items() if t < np.inf))


def table(races):
    lines = ["| Problem | fastlr | Fastest peer | Speed | Target | Next peer |", "|---" * 6 + "|"]
    ratios = []
    for problem, results in races.items():
        ours, peers = finish(results["fastlr"]), ranking(results)
        named = [f"{name}, {duration(seconds)}" for seconds, name in peers] + ["", ""]
        speed = "no peer finished"
        if peers:
            ratios.append(peers[0][0] / ours)
            speed = f"{rounded(ratios[-1])}x"
            speed = speed if ratios[-1] >= problem.target else f"**{speed}, missed**"
        cells = problem, duration(ours), named[0], speed, f"{problem.target:g}x", named[1]
        lines.append(f"| {' | '.join(map(str, cells))} |")
    mean = f"{rounded(geometric_mean(ratios))}x" if ratios else "unknown"
    return "\n".join(lines) + f"\n\nThe geometric mean is {mean}; its target is 5x."


def draw(races, path):
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator

    rows = -(-len(races) // 3)
    figure = Figure(figsize=(11, 2.6 * rows), layout="constrained")
    panels = figure.subplots(rows, 3, squeeze=False, sharey=True).flat
    for axes, (problem, results) in zip(panels, races.items(), strict=False):
        for name in ["fastlr", *(name for _, name in ranking(results)[:3])]:
            runs = sorted(run for run in results[name] if run[1] > NEAR)
            runs.append(min(run for run in results[name] if run[1] <= NEAR))
            seconds, distances = np.transpose(sorted(runs, key=lambda run: -run[1]))
            axes.loglog(seconds, np.maximum(distances, 1e-7), ".-", label=name)
        axes.axhline(NEAR, color="grey", linewidth=0.5)
        axes.set_title(str(problem), fontsize=9)
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.tick_params(which="minor", bottom=False, left=False, labelbottom=False)
        axes.legend(fontsize=7)
    figure.supxlabel("seconds for a whole fit")
    figure.supylabel("relative distance to the optimum")
    path.parent.mkdir(exist_ok=True)
    figure.savefig(path, dpi=80)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="problems whose name has this text")
    parser.add_argument("--peers", default="", help="peers whose name has this text")
    parser.add_argument("--dry", action="store_true", help="print the table, and write nothing")
    arguments = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = str(race_peers.THREADS)
    problems = PUBLIC if os.environ.get("FASTLR_DATA") else SYNTHETIC
    peers = {name: peer for name, peer in race_peers.PEERS.items() if arguments.peers in name}
    with tempfile.TemporaryDirectory() as folder:
        races = {p: race(p, peers, folder) for p in problems if arguments.only in str(p)}
    print(text := table(races))
    if not arguments.dry:
        draw(races, PAGE.parent / "charts" / "race.png")
        replace_region(
            "race", f"{text}\n\n![Distance to the optimum against time](charts/race.png)"
        )


if __name__ == "__main__":
    main()
