"""Warm-started paths over C and l1_ratio, on folds of data that is prepared once."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from fastlr.backends.threads import run_parts
from fastlr.data.matrix import IntArray
from fastlr.objectives.logistic import LogLoss
from fastlr.training.logistic import Fit, Problem, Settings, weighted_problem


def fit_paths(
    problem: Problem,
    folds: Sequence[IntArray],
    paths: Sequence[Sequence[Settings]],
    advance: Callable[[], None],
) -> list[list[Fit]]:
    """For each fold's training rows and each path, in that order, the fits along the path.

    The paths share the threads, since the dual and proximal solvers can use only one each.
    """
    loss = problem.loss
    assert isinstance(loss, LogLoss)
    tasks = [(rows, path) for rows in folds for path in paths]
    threads = min(loss.X.threads, len(tasks))
    X = replace(loss.X, threads=loss.X.threads // threads)
    labels = np.flatnonzero(problem.present)[loss.labels]
    results: list[list[Fit]] = [[] for _ in tasks]
    queue, stopped = iter(zip(tasks, results, strict=True)), threading.Event()
    lock = threading.Lock()

    def check(record: object) -> None:
        if stopped.is_set():
            raise _Stopped

    def work(_: int) -> None:
        while True:
            with lock:
                task = next(queue, None)
            if task is None:
                return
            (rows, path), fits = task
            # The rows held out get no weight, so no fold copies X.
            weights = loss.weights * np.bincount(rows, minlength=loss.rows)
            part = weighted_problem(X, labels, weights, problem.classes)
            part = replace(part, changes=problem.changes, encoding=problem.encoding)
            for settings in path:
                fits.append(part.solve(settings, fits[-1].model if fits else None, check))
                advance()

    try:
        run_parts(work, range(threads))
    finally:
        stopped.set()
    return results


class _Stopped(Exception):
    """Ends a thread's path after Ctrl-C, or after an error on another thread."""
