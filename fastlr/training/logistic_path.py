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
    # The paths of a last, short round are dealt out in strands, so that no thread is idle.
    left = len(tasks) % threads
    counts = [1] * (len(tasks) - left) + [threads // max(left, 1)] * left
    queue = iter([(task, k, count) for task, count in enumerate(counts) for k in range(count)])
    fits: dict[tuple[int, int], Fit] = {}
    stopped, lock = threading.Event(), threading.Lock()

    def check(record: object) -> None:
        if stopped.is_set():
            raise _Stopped

    def work(_: int) -> None:
        while True:
            with lock:
                strand = next(queue, None)
            if strand is None:
                return
            task, first, stride = strand
            (rows, path), model = tasks[task], None
            # The rows held out get no weight, so no fold copies X.
            weights = loss.weights * np.bincount(rows, minlength=loss.rows)
            part = weighted_problem(X, labels, weights, problem.classes)
            part = replace(part, changes=problem.changes, encoding=problem.encoding)
            for place in range(first, len(path), stride):
                fits[task, place] = part.solve(path[place], model, check)
                model = fits[task, place].model
                advance()

    try:
        run_parts(work, range(threads))
    finally:
        stopped.set()
    return [[fits[task, k] for k in range(len(path))] for task, (_, path) in enumerate(tasks)]


class _Stopped(Exception):
    """Ends a thread's path after Ctrl-C, or after an error on another thread."""
