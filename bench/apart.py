"""Fits in another process: by an earlier release, or confined to one core.

This file imports fastlr only once that process has been set up.
"""

import multiprocessing
import os
import sys
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial

from bench.datasets import MissingData

EARLIER = "version 0.1.0"
_held = {}


def peak_megabytes(function, *arguments):
    """The most that Python and NumPy hold for a call."""
    tracemalloc.start()
    try:
        function(*arguments)
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


@contextmanager
def fitting(X, y, settings, contestant="fastlr", one_core=False):
    """Gives a function that fits a LogisticRegression there; with `peak=True`, for its memory."""
    folder = os.environ.get("FASTLR_EARLIER") if contestant == EARLIER else None
    if contestant == EARLIER and not folder:
        raise MissingData("FASTLR_EARLIER is not set to a folder with fastlr 0.1.0 installed")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        process.submit(_set_up, X, y, settings, folder, one_core).result()
        yield lambda peak=False: process.submit(_fit, peak).result()


def _set_up(X, y, settings, folder, one_core):
    sys.path[:0] = [folder] if folder else []
    if one_core:
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    import fastlr

    assert not folder or fastlr.__version__ == "0.1.0"
    fastlr.LogisticRegression().fit([[0], [1]], [0, 1])
    _held["fit"] = partial(fastlr.LogisticRegression(**settings).fit, X, y)


def _fit(peak):
    return peak_megabytes(_held["fit"]) if peak else _held["fit"]().gap_
