"""The bytes of X that a pass reads, against a plain streaming read on as many threads. A sparse
pass also reads or writes a weight at random for each entry, which is not counted. Shuffled passes
jump between rows, and each step waits for the one before it.
"""

import numpy as np

import fastlr
from bench.datasets import synthetic
from bench.report import best_time, duration, markdown, write_page
from fastlr.backends.threads import run_parts, serial_blas, thread_count
from fastlr.data.inputs import as_matrix

# Seconds to spend on each figure.
BUDGET = 0.2


def read_rate(array, threads):
    """Bytes a second of the quicker of two plain streaming reads."""
    parts = np.array_split(array.reshape(-1), threads)
    reads = lambda part: np.dot(part, part), np.max
    return array.nbytes / min(best_time(lambda r=r: run_parts(r, parts), BUDGET) for r in reads)


def passes(X, y, threads):
    """Each pass over X, with its time and the threads that it can use."""
    matrix, w = as_matrix(X, n_jobs=threads), np.zeros(X.shape[1])
    residuals, order = y - 0.5, np.random.default_rng(0).permutation(len(y))
    yield "input check", best_time(lambda: as_matrix(X, n_jobs=threads).checked(), BUDGET), threads
    yield "X w", best_time(lambda: matrix.times(w), BUDGET), threads
    yield "X' r", best_time(lambda: matrix.transposed_times(residuals), BUDGET), threads
    history = fastlr.LogisticRegression(C=0.01, solver="dual", tol=1e-4).fit(X, y).history_
    yield "dual epoch", np.diff([record["seconds"] for record in history]).min(), threads
    epoch = best_time(lambda: fastlr.sgd_epoch(X, y, w, 1e-4, order=order), BUDGET)
    yield "shuffled sgd_epoch", epoch, 1


def main():
    sparse, y = synthetic(200_000, 100_000, 150, 2)
    dense = np.random.default_rng(0).random((len(y), 200))
    sizes = sparse.data.nbytes + sparse.indices.nbytes, dense.nbytes
    lines = []
    with serial_blas():
        limits = {threads: read_rate(dense, threads) for threads in (1, thread_count())}
        for name, X, size in zip(("CSR", "dense"), (sparse, dense), sizes, strict=True):
            for work, seconds, threads in passes(X, y, thread_count()):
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
    write_page("bandwidth", __doc__, text)


if __name__ == "__main__":
    main()
