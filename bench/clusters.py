"""A Dask cluster on this machine, and arrays for it."""

import pickle
from contextlib import contextmanager
from itertools import pairwise

import dask
import dask.array as da
from distributed import Client, LocalCluster

from fastlr.cluster import blocks


@contextmanager
def local_cluster(workers=2, **options):
    """A client, not the default one, of worker processes on loopback with no dashboard."""
    with (
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            # The scheduler's health checks need a port even so. Take any that is free.
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            dashboard_address=None,
            **options,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def in_blocks(X, cuts):
    """X as a Dask array, split before each of these rows."""
    bounds = pairwise([0, *cuts, X.shape[0]])
    return da.concatenate(
        [
            da.from_delayed(dask.delayed(X[a:b], traverse=False), (b - a, X.shape[1]), meta=X[:0])
            for a, b in bounds
        ]
    )


def rounds(monkeypatch, before=lambda count: None):
    """Record the bytes that go out, and that come back, in each round."""
    total, record = blocks.Blocks.total, []

    def recorded(self, *call):
        before(len(record))
        result = total(self, *call)
        record.append((len(pickle.dumps(call)), len(pickle.dumps(result))))
        return result

    monkeypatch.setattr(blocks.Blocks, "total", recorded)
    return record
