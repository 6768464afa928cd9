"""A Dask cluster on this machine, and arrays for it."""

from contextlib import contextmanager
from itertools import pairwise

import dask
import dask.array as da
from distributed import Client, LocalCluster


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
