"""Each library fits the same objective, and a run counts when it ends within 1e-4, relative, of the
optimum. fastlr gets `tol=1e-4` and chooses its own solver; its time includes the certificate.

Each peer gets two threads, its preferred layout and type, and the loosest tolerance, in half
decades, that counts. Converting the data for it is not timed. Every library runs in a process of
its own. A time is the best of 3 runs, or of 15 where the fastest peer takes under 30 ms: the same
number for each side.

bench/race_peers.py lists the solvers of LIBLINEAR, Snap ML, scikit-learn, scikit-learn-intelex,
glum, cyanure and skglm that take part. bench/race_peers.json holds each problem's fastest ones
with their tolerances, and only those are timed. `python -m bench.race --search` finds them again:
it drops a peer once a run takes 3 times the processor time of the best. On the ten slowest
problems, the stored search tried only the one or two peers that led in earlier full searches.

bench/prepared.py makes the further problems from raw texts and tables. No solver, rule or constant
was chosen by its results on those of the last group.
"""

import argparse
import json
import multiprocessing
import os
import pickle
import signal
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from statistics import geometric_mean

import numpy as np

from bench import race_peers, report
from bench.datasets import MissingData
from bench.race_problems import GROUPS, NEAR

FINALISTS = report.BENCH / "race_peers.json"
RESULTS = report.BENCH.parent / "build" / "race.json"
TOLERANCES = 10.0 ** -np.arange(-2, 10.5, 0.5)
# In the search, a peer is dropped at this many times the best one's processor time, or seconds.
PATIENCE, TIME_LIMIT = 3.0, 60.0
# Seconds for the idle threads of the last contestant to stop spinning.
REST = 0.15
_processes = {}


def apart(name, task, *arguments):
    """The task's result from the process of this contestant's library; None if that died."""
    library = name.split()[0]
    if library not in _processes:
        _processes[library] = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    try:
        return _processes[library].submit(task, name, *arguments).result()
    except BrokenProcessPool:
        del _processes[library]
    except ImportError as error:
        print(f"{name} is skipped: {error}")
    return None


def contestant(name, path, problem, clock):
    """A function from a tolerance to (seconds, whether the run counts); None if it cannot fit."""
    warnings.simplefilter("ignore")
    X, y = pickle.loads(path.read_bytes())
    fit = (race_peers.PEERS.get(name) or race_peers.fastlr)(X, y, problem)

    def run(tol):
        began = clock()
        result = fit(tol)
        seconds = clock() - began
        distance = problem.objective(X, y, *result) / problem.optimum - 1
        assert distance > -1e-6, f"{name} is below the stated optimum of {problem}"
        return seconds, distance <= NEAR

    return fit and run


def loosest(name, path, problem, limit):
    """(processor seconds, tolerance) of the first run that counts."""
    run = contestant(name, path, problem, time.process_time)
    for tol in TOLERANCES if run else ():
        # The signal ends the process, which is the only way to stop a peer's compiled code.
        signal.setitimer(signal.ITIMER_PROF, limit + 2)
        seconds, counts = run(tol)
        signal.setitimer(signal.ITIMER_PROF, 0)
        if counts:
            # The clock is coarse while the timer runs.
            if seconds < 0.5:
                seconds = sorted(run(tol)[0] for _ in range(3))[1]
            return seconds, float(f"{tol:.3g}")
        # A first run may include the loading of a library.
        if seconds > limit and tol < TOLERANCES[0]:
            break
    return None


def search(problem, path, names):
    """The fastest of these peers, with their tolerances."""
    found = {}
    for name in names:
        limit = min([TIME_LIMIT, *(PATIENCE * seconds for seconds, _ in found.values())])
        if result := apart(name, loosest, path, problem, limit):
            found[name] = result
            print(f"{problem}: {name}, tol={result[1]:g}, {result[0]:.4f} s", flush=True)
    # A peer that uses every thread may need this much processor time, and still be the fastest.
    enough = race_peers.THREADS * min(found.values())[0]
    return {
        name: found[name][1] for name in sorted(found, key=found.get) if found[name][0] <= enough
    }


def best_time(name, path, problem, tol, repeats):
    """(seconds, repeats). A peer's tolerance is tightened if none of its runs counts."""
    run = contestant(name, path, problem, time.perf_counter)
    time.sleep(REST)
    for tighter in [1] if name == "fastlr" else [1, 0.316, 0.1]:
        runs = [run(tol * tighter) for _ in range(3)]
        repeats = repeats or (15 if min(runs)[0] < 0.03 else 3)
        runs += [run(tol * tighter) for _ in range(repeats - 3)]
        if counted := [seconds for seconds, counts in runs if counts]:
            return min(counted), repeats
    return None


def race(problem, path, finalists):
    """The time of each contestant that finishes."""
    times, repeats = {}, None
    for name, tol in [*finalists.items(), ("fastlr", NEAR)]:
        if result := apart(name, best_time, path, problem, tol, repeats):
            times[name], repeats = result
    print(f"{problem}:", ", ".join(f"{n} {report.duration(t)}" for n, t in times.items()))
    assert "fastlr" in times, f"fastlr did not reach the optimum of {problem}"
    return times


def write(results):
    sections, summary, everything = [], [], []
    for title, (problems, each, mean) in GROUPS.items():
        timings = report.compared(
            report.Timing(str(p), seconds, name, (p.target or each) if name == "fastlr" else None)
            for p in problems
            for name, seconds in reversed(results.get(str(p), {}).items())
        )
        if ratios := [timing.ratio for timing in timings if timing.rival]:
            sections += [f"## {title}", report.table(timings)]
            everything += timings
            summary.append(
                {
                    "Problems": f"{title} ({len(ratios)})",
                    "Geometric mean": report.against_target(geometric_mean(ratios), mean),
                    "Worst": report.against_target(min(ratios), each),
                    "Best": f"{report.rounded(max(ratios))}x",
                }
            )
    if summary:
        print(report.markdown(summary))
        report.replace_region("race", report.markdown(summary))
        report.write_page("race", __doc__, "\n\n".join(sections), everything)


def main():
    parser = argparse.ArgumentParser(description="Race LogisticRegression against its peers.")
    parser.add_argument("--only", default="", help="problems whose name or group has this text")
    parser.add_argument("--resume", action="store_true", help="keep the problems already timed")
    parser.add_argument("--dry", action="store_true", help="leave the docs as they are")
    parser.add_argument(
        "--search", nargs="*", metavar="PEER", help="find the fastest of all peers, or of these"
    )
    arguments = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = str(race_peers.THREADS)
    RESULTS.parent.mkdir(exist_ok=True)
    results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    finalists = json.loads(FINALISTS.read_text())
    problems = [
        problem
        for title, (group, *_) in GROUPS.items()
        for problem in group
        if arguments.only in f"{title}: {problem}"
        and not (arguments.resume and str(problem) in results)
    ]
    if arguments.search is None:
        # So that a run that is cut short resumes without older figures.
        results = {name: t for name, t in results.items() if name not in map(str, problems)}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data.pickle")
        for problem in problems:
            try:
                path.write_bytes(pickle.dumps(problem.load()))
            except MissingData as error:
                print(f"{problem} is skipped: {error}")
                continue
            if arguments.search is None:
                results[str(problem)] = race(problem, path, finalists[str(problem)])
                RESULTS.write_text(json.dumps(results))
            else:
                names = [*finalists.get(str(problem), ()), *(arguments.search or race_peers.PEERS)]
                finalists[str(problem)] = search(problem, path, dict.fromkeys(names))
                FINALISTS.write_text(json.dumps(finalists, indent=2) + "\n")
    if arguments.search is None and not arguments.dry:
        write(results)


if __name__ == "__main__":
    main()
