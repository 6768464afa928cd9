"""Fits on Dask: on its local scheduler, and on one cluster of two worker processes."""

import gzip
import logging
import os
import pickle
import socket
import time
import tracemalloc

import dask
import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import fastlr
from bench import datasets
from bench.clusters import local_cluster
from fastlr import LinearRegression, LogisticRegression, Ridge, cli
from fastlr.cli import cluster as cli_cluster
from fastlr.data import blocks
from fastlr.solvers.squares import choose
from tests import nist

pytestmark = pytest.mark.xdist_group("dask")
WORKER_MEMORY = 600_000_000


@pytest.fixture(scope="module")
def cluster():
    settings = {"distributed.admin.large-graph-warning-threshold": "1 GB"}
    with (
        dask.config.set(settings),
        local_cluster(memory_limit=WORKER_MEMORY, silence_logs=logging.CRITICAL) as client,
    ):
        yield client


@pytest.fixture
def client(cluster):
    """The cluster as the default scheduler. A test must leave it empty."""
    with cluster.as_current():
        yield cluster
    eventually(lambda: not cluster.cluster.scheduler.tasks)


def eventually(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture(params=[np.asarray, sp.csr_matrix], ids=["dense", "sparse"])
def form(request):
    return request.param


def sample(classes=2, rows=300, columns=8):
    """Sorted by class, so that blocks lack some."""
    rng = np.random.default_rng(0)
    X = rng.normal(1, 1, (rows, columns)) * (rng.random((rows, columns)) < 0.5)
    scores = (X - 0.5) @ rng.normal(size=(columns, classes)) / 2
    y = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    return X[np.argsort(y)], np.sort(y)


def uneven(X):
    """Seven blocks, of which two are empty."""
    rows = X.shape[0]
    sizes = np.diff([0, 0, 1, rows // 10, rows // 10, rows // 3, rows // 2, rows])
    return da.from_array(X, (tuple(sizes.tolist()), -1), name=False, asarray=False)


def parameters(model):
    return np.append(model.coef_, model.intercept_)


def objective(model, X, y):
    losses = -model.predict_log_proba(X)[np.arange(len(y)), np.searchsorted(model.classes_, y)]
    return model.C * losses.sum() + np.sum(model.coef_**2) / 2


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "settings",
    [
        {"class_weight": "balanced"},
        {"solver": "cg", "fit_intercept": False},
        {"solver": "quasi-newton"},
        {"C": np.inf},
        {"l1_ratio": 0.5, "C": 0.1},
        {"l1_ratio": 1.0, "C": 0.1},
    ],
    ids=str,
)
def test_logistic_regression_finds_the_same_model(settings, classes, form):
    X, y = sample(classes)
    y, weights = np.array(["no", "some", "yes"])[y], np.arange(len(y)) % 3
    expected = LogisticRegression(tol=1e-10, **settings).fit(X, y, weights)
    model = LogisticRegression(tol=1e-10, **settings)
    model.fit(uneven(form(X)), da.from_array(y, 70), da.from_array(weights, 110))
    assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-4)
    assert_array_equal(model.coef_ == 0, expected.coef_ == 0)
    assert_array_equal(model.classes_, expected.classes_)
    assert model.gap_ <= 1e-10


def test_offsets_unused_columns_weightless_classes_and_warm_starts(form):
    X, y = sample(3)
    X = np.c_[1.7e9 + 86400 * X[:, 0], X[:, 1:], np.zeros((len(X), 20))]
    model = LogisticRegression(class_weight={1: 0.0}, warm_start=True)
    expected = LogisticRegression(class_weight={1: 0.0}).fit(X, y).predict_proba(X)
    assert_allclose(model.fit(uneven(form(X)), y).predict_proba(X), expected, atol=1e-6)
    model.set_params(class_weight=None).fit(X, y)
    assert model.fit(uneven(form(X)), y).n_iter_ == 1


@pytest.mark.parametrize("factored", [True, False])
@pytest.mark.parametrize("model", [LinearRegression(), Ridge([1.0, 5.0])], ids=repr)
def test_least_squares_finds_the_same_model(model, factored, form, monkeypatch):
    X, y = sample()
    X, y = np.c_[X, X[:, 0] + X[:, 1], 2020 + X[:, 2] ** 2], np.c_[y, X[:, 3] ** 2]
    weights = np.arange(len(y)) // 100
    expected, rank = parameters(model.fit(X, y, weights)), model.rank_
    if not factored:
        monkeypatch.setattr(choose, "LARGEST_FACTOR", 0)
    model.fit(uneven(form(X)), da.from_array(y, (50, 1)), weights)
    assert_allclose(parameters(model), expected, rtol=1e-6)
    assert model.rank_ == (rank if factored else None)


@pytest.mark.parametrize("name", ["Filip", "Longley", "Wampler5"])
def test_sums_over_blocks_keep_nists_digits(name, data_folder):
    X, y, _, certified = nist.read(data_folder, name)
    assert_allclose(parameters(LinearRegression().fit(uneven(X), y)), certified[:, 0], rtol=1e-7)


def test_column_chunks_and_unknown_sizes_are_taken(form):
    X, y = sample()
    expected = parameters(LogisticRegression().fit(X, y))
    tiled = da.from_array(X, (100, 3)).map_blocks(form)
    assert_allclose(parameters(LogisticRegression().fit(tiled, y)), expected)
    kept = da.ones(len(y), chunks=100, dtype=bool)
    unknown = da.from_array(X, (100, 3))[kept], da.from_array(y, 100)[kept]
    assert_allclose(parameters(LogisticRegression().fit(*unknown)), expected)
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        LogisticRegression().fit(unknown[0], y)


def test_blocks_that_would_fill_the_memory_are_read_again(monkeypatch):
    (X, y), reads = sample(), []
    counted = da.from_array(X, (150, -1)).map_blocks(lambda it: reads.append(1) or it, meta=X[:0])
    expected = parameters(LogisticRegression().fit(counted, y))
    assert len(reads) == 2
    monkeypatch.setattr(blocks, "memory_limit", lambda: 1000)
    assert_allclose(parameters(LogisticRegression().fit(counted, y)), expected)
    assert len(reads) > 10


@pytest.mark.parametrize("classes", [2, 3])
def test_predictions_are_lazy(classes, form):
    (X, y), reads = sample(classes), []
    lazy = uneven(form(X)).map_blocks(lambda it: reads.append(1) or it, meta=form(X[:0]))
    model = LogisticRegression().fit(X, y.astype(str))
    names = "predict", "predict_proba", "predict_log_proba", "decision_function"
    methods = [getattr(model, name) for name in names]
    methods += [Ridge().fit(X, target).predict for target in (y, X[:, :2])]
    results = [(method(lazy), method(X)) for method in methods]
    model.coef_[:] = 0.0
    assert not reads
    for result, expected in results:
        assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
        (assert_allclose if expected.dtype == float else assert_array_equal)(
            result.compute(), expected
        )
    with pytest.raises(ValueError, match="X has 3 features"):
        model.predict(lazy[:, :3])


@pytest.mark.parametrize("model", [LogisticRegression(), Ridge()], ids=repr)
def test_bad_shapes_and_weights_are_refused(model):
    X, y = sample()
    for arguments, message in [
        ((uneven(X), y[1:]), "inconsistent numbers of samples"),
        ((da.from_array(y), y), "Expected 2D array"),
        ((uneven(X)[:0], y[:0]), "0 sample"),
        ((uneven(X), y, np.zeros(len(y))), "zero for every row"),
        ((uneven(X), y, 200 - np.arange(len(y))), "block 6, .* row 150: Negative .* row 51"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(*arguments)


@pytest.mark.parametrize("model", [LogisticRegression(), Ridge()], ids=repr)
def test_a_bad_value_on_a_worker_comes_back_with_its_block(model, client):
    X, y = sample()
    model.fit(X, y)
    X[105, 2] = np.nan
    with pytest.raises(ValueError, match=r"block 5, which starts at row 100: .*NaN in row 5, col"):
        model.fit(uneven(X), y)
    with pytest.raises(ValueError, match="block 5: Input X contains NaN in row 5"):
        model.predict(uneven(X)).compute()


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


def test_rounds_and_bytes_follow_the_documented_model(monkeypatch):
    X, y = datasets.synthetic(3000, 4000, 40, 2)
    record, vector = rounds(monkeypatch), 8 * X.shape[1]
    model = LogisticRegression().fit(uneven(X), y)
    sent, received = np.transpose(record)
    assert sent.max() < 1.1 * vector
    assert np.median(received) < 1.1 * vector
    assert received.max() < 3.1 * vector
    assert len(record) <= 8 + 15 * model.n_iter_[0]
    X, y = sample()
    record.clear()
    model = LogisticRegression().fit(uneven(X), y)
    assert len(record) <= 8 + 3 * model.n_iter_[0]
    record.clear()
    Ridge().fit(uneven(np.tile(X, (50, 1))), np.tile(y, 50))
    assert len(record) <= 4


def test_a_killed_worker_changes_nothing(client, monkeypatch):
    X, y = sample(3)
    expected = LogisticRegression(solver="cg").fit(X, y)
    victim, process = next(iter(client.run(os.getpid).items()))

    def kill(count):
        if count == 12:
            assert client.has_what()[victim]
            os.kill(process, 9)

    record = rounds(monkeypatch, kill)
    model = LogisticRegression(solver="cg").fit(uneven(X), y)
    assert len(record) > 13
    assert_allclose(parameters(model), parameters(expected), atol=1e-8)
    eventually(lambda: victim not in client.nthreads() and len(client.nthreads()) == 2)


def test_ctrl_c_frees_the_cluster_while_its_traceback_lives(client, monkeypatch):
    X, y = sample()
    model, scheduler = LogisticRegression(), client.cluster.scheduler

    def interrupt(count):
        if count == 7:
            assert scheduler.tasks
            raise KeyboardInterrupt

    rounds(monkeypatch, interrupt)
    with pytest.raises(KeyboardInterrupt) as caught:
        model.fit(uneven(X), y)
    eventually(lambda: not scheduler.tasks)
    assert caught.traceback
    assert not hasattr(model, "coef_")


def test_the_callers_persisted_blocks_outlive_the_fit(client):
    X, y = sample()
    held = uneven(X).persist()
    held.sum().compute()
    assert Ridge().fit(held, y).score(X, y) == pytest.approx(Ridge().fit(X, y).score(X, y))
    assert_array_equal(held.compute(), X)


def test_data_larger_than_the_workers_spills_and_never_comes_to_the_client(client):
    X = da.random.default_rng(0).random((3_200_000, 50), chunks=(50_000, 50))
    assert X.nbytes > 2 * WORKER_MEMORY
    tracemalloc.start()
    try:
        model = LinearRegression().fit(X, 3 * X[:, 0] + 1)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert_allclose(parameters(model), [3] + [0] * 49 + [1], atol=1e-9)
    assert peak < 8 * len(X) / 2


@pytest.mark.parametrize(
    ("name", "C"), [("imdb:tfidf", 1), ("flights_cross2", 0.01), ("20news:tfidf", 0.1)]
)
def test_public_data_reaches_the_optimum(name, C, data_folder):
    X, y = datasets.load(name)
    best = objective(LogisticRegression(C=C, tol=1e-8).fit(X, y), X, y)
    order = np.argsort(y, kind="stable")
    model = LogisticRegression(C=C, tol=1e-6).fit(uneven(X[order]), y[order])
    assert objective(model, X, y) == pytest.approx(best, rel=1e-6)


def train(capsys, *arguments):
    status = cli.main(["train", *map(str, arguments)])
    return status, capsys.readouterr().err


@pytest.mark.parametrize("options", [[], ["--regression"]])
def test_the_command_has_the_workers_read_the_files(options, cluster, tmp_path, capsys):
    X, y = sample(3, rows=3000)
    X[:2000, -1] = 0
    files = [tmp_path / name for name in ("large.svm", "small.svm.gz", "empty.svm")]
    fastlr.dump_svmlight(X[:2000], y[:2000], files[0])
    fastlr.dump_svmlight(X[2000:], y[2000:], files[1])
    files[2].touch()
    assert files[0].stat().st_size > 2 * cli_cluster.SHORTEST_SPAN
    scheduler = "--scheduler", cluster.scheduler.address
    assert train(capsys, *files, "-o", tmp_path / "here", *options) == (0, "")
    assert train(capsys, *files, "-o", tmp_path / "there", *options, *scheduler) == (0, "")
    (here, state), (there, remote) = (
        fastlr.model.read_model(tmp_path / name) for name in ("here", "there")
    )
    assert_allclose(parameters(there), parameters(here), atol=1e-7)
    np.testing.assert_equal(remote["files"], state["files"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"1 0:1\n0 1:1\n" * 10_000 + b"1 3:x\n", "bad.svm, line 20001: "),
        (b"1 0:1\n", "only one class"),
        (gzip.compress(b""), "bad.svm, line 1: "),
    ],
    ids=["line", "class", "binary"],
)
def test_the_command_names_a_bad_file(text, message, cluster, tmp_path, capsys):
    (tmp_path / "bad.svm").write_bytes(text)
    scheduler = "--scheduler", cluster.scheduler.address
    status, error = train(capsys, tmp_path / "bad.svm", "-o", tmp_path / "model", *scheduler)
    assert status == 1
    assert message in error
    assert not (tmp_path / "model").exists()


def test_an_unreachable_scheduler_is_named(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(cli_cluster, "CONNECT_TIMEOUT", 0.3)
    (tmp_path / "data.svm").write_text("1 0:1\n0 1:1\n")
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{held.getsockname()[1]}"
        arguments = tmp_path / "data.svm", "-o", tmp_path / "model", "--scheduler", address
        status, error = train(capsys, *arguments)
        assert status == 1
        assert f"cannot reach a Dask scheduler at {address}" in error
        assert train(capsys, *arguments, "--online")[0] == 2
