"""Bytes that the main kernels move a second, against what this machine's memory can deliver.

python -m bench.bandwidth
"""

import numpy as np

import fastlr
from bench.datasets import synthetic
from bench.report import duration, markdown, replace_region
from bench.sweep import best_time
from fastlr.backends.threads import run_parts, serial_blas, thread_count
from fastlr.data.inputs import as_matrix
from fastlr.objectives.logistic import log_loss
from fastlr.objectives.objective import Objective
from fastlr.objectives.penalty import Penalty
from fastlr.solvers.dual import dual_ascent
from fastlr.solvers.goal import Goal

# Seconds to spend on each figure.
BUDGET = 0.4


def read_rate(array, threads):
    """Bytes a second of the quicker of two plain streaming reads."""
    parts = np.array_split(array.reshape(-1), threads)
    reads = lambda part: np.dot(part, part), np.max
    return array.nbytes / min(best_time(lambda r=r: run_parts(r, parts), BUDGET) for r in reads)


def passes(X, y, threads):
    """Each pass over X, with the threads that it can use."""
    matrix, w = as_matrix(X, n_jobs=threads), np.zeros(X.shape[1])
    loss = log_loss(matrix.checked(), y, np.ones(len(y)), 2)
    start, residuals = np.zeros((X.shape[1] + 1, 1)), y - 0.5
    loss.move_to(start)
    yield "input check", matrix.checked, threads
    yield "X w", lambda: matrix.times(w), threads
    yield "X' r", lambda: matrix.transposed_times(residuals), threads
    yield "Hessian product", lambda: loss.hessian_times(start), threads
    objective = Objective(loss, Penalty(0.0, 1.0), True)
    yield "first dual epoch", lambda: next(dual_ascent(objective, start, Goal(1e-9), 0)), 1
    order = np.random.default_rng(0).permutation(len(y))
    yield "shuffled sgd_epoch", lambda: fastlr.sgd_epoch(X, y, w, 1e-4, order=order), 1


def main():
    sparse, y = synthetic(200_000, 100_000, 150, 2)
    dense = np.random.default_rng(0).random((len(y), 200))
    sizes = sparse.data.nbytes + sparse.indices.nbytes, dense.nbytes
    lines = []
    with serial_blas():
        limits = {threads: read_rate(dense, threads) for threads in (1, thread_count())}
        for name, X, size in zip(("CSR", "dense"), (sparse, dense), sizes, strict=True):
            for work, call, threads in passes(X, y, thread_count()):
                seconds = best_time(call, BUDGET)
                lines.append(
                    {
                        "Pass": f"{work}, {name}, {size / 1e6:.0f} MB",
                        "Threads": threads,
                        "Time": duration(seconds),
                        "GB/s": f"{size / seconds / 1e9:.1f}",
                        "Of the limit": f"{size / seconds / limits[threads]:.0%}",
                    }
                )
    rates = " and ".join(f"{rate / 1e9:.0f} GB/s on {count}" for count, rate in limits.items())
    print(text := f"A plain read of memory runs at {rates} threads.\n\n{markdown(lines)}")
    replace_region("bandwidth", text)


if __name__ == "__main__":
    main()
