"""Fits on Dask: on its local scheduler, and on one cluster of two worker processes."""

import gzip
import logging
import os
import pickle
import socket
import time
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import product

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import fastlr
from bench import datasets
from bench.clusters import in_blocks, local_cluster, rounds
from fastlr import LinearRegression, LogisticRegression, Ridge, cli
from fastlr.cli import cluster as cli_cluster
from fastlr.cluster import blocks
from fastlr.solvers import costs
from tests import nist

pytestmark = pytest.mark.xdist_group("dask")


@pytest.fixture(scope="module")
def cluster():
    settings = {"distributed.admin.large-graph-warning-threshold": "1 GB"}
    with (
        dask.config.set(settings),
        local_cluster(silence_logs=logging.CRITICAL) as client,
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
    l1, l2 = np.abs(model.coef_).sum(), np.sum(model.coef_**2) / 2
    return model.C * losses.sum() + model.l1_ratio * l1 + (1 - model.l1_ratio) * l2


@pytest.mark.parametrize(("classes", "form"), [(2, np.asarray), (3, sp.csr_matrix)])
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


@pytest.mark.parametrize(
    ("model", "targets"),
    [
        (LogisticRegression(penalty_factor=np.arange(8) % 3, standardize=True), "labels"),
        (LogisticRegression(l1_ratio=1, bounds=(-0.2, np.arange(8) / 10)), "classes"),
        (LogisticRegression(targets="probabilities"), "shares"),
        (LogisticRegression(targets="probabilities", class_weight="balanced"), "rows of shares"),
        (LogisticRegression(), "many labels"),
        (LogisticRegression(l1_ratio=0.5), "many labels, sparse"),
        (Ridge(positive=True, standardize=True), "shares"),
        (fastlr.Lasso(0.01, penalty_factor=np.arange(8) % 3), "shares"),
        (fastlr.ElasticNet(0.01, bounds=(-0.05, 0.05)), "rows of shares"),
    ],
    ids=lambda it: it if isinstance(it, str) else type(it).__name__,
)
def test_targets_offsets_and_penalties_give_the_same_model(model, targets):
    form = sp.csr_matrix if targets in ("labels", "shares", "many labels") else np.asarray
    (X, codes), rng = sample(3), np.random.default_rng(1)
    shares = (np.eye(3)[codes] + rng.dirichlet(np.ones(3), len(X))) / 2
    y = {"labels": codes > 0, "classes": codes, "shares": shares[:, 0], "rows of shares": shares}
    y = y.get(targets, (shares > 0.25).astype(int))
    offset = rng.normal(size=shares.shape if targets == "classes" else y.shape)
    expected = clone(model).set_params(tol=1e-10).fit(X, y, offset=offset)
    lazy = sp.csr_array(y) if targets.endswith("sparse") else da.from_array(y, 70)
    model = clone(expected).fit(uneven(form(X)), lazy, offset=da.from_array(offset, 110))
    assert_allclose(parameters(model), parameters(expected), atol=1e-4)
    assert model.gap_ <= 1e-10
    predictions = model.predict(uneven(form(X)), offset=da.from_array(offset, 110))
    assert_allclose(predictions.compute(), model.predict(X, offset=offset))


@pytest.mark.parametrize("dtype", ["str", "category", "Int64", "boolean", "Float64"])
def test_labels_from_a_dask_frame_keep_their_values(dtype):
    frames = pytest.importorskip("dask.dataframe")
    X, y = sample()
    labels = pd.Series(y).astype(dtype)
    expected, lazy = LogisticRegression().fit(X, labels), frames.from_pandas(labels, 3)
    with warnings.catch_warnings(action="ignore"):
        boxed = lazy.to_dask_array()
    for rows, targets in product([X, da.from_array(X, 100)], [lazy, boxed]):
        model = LogisticRegression().fit(rows, targets)
        assert_allclose(parameters(model), parameters(expected), atol=1e-8)
        assert model.classes_.tolist() == expected.classes_.tolist()


def test_shifts_unused_columns_weightless_classes_and_warm_starts(form):
    X, y = sample(3)
    X = np.c_[1.7e9 + 86400 * X[:, 0], X[:, 1:], np.zeros((len(X), 20))]
    model = LogisticRegression(class_weight={1: 0.0}, warm_start=True)
    expected = LogisticRegression(class_weight={1: 0.0}).fit(X, y).predict_proba(X)
    assert_allclose(model.fit(uneven(form(X)), y).predict_proba(X), expected, atol=1e-6)
    model.set_params(class_weight=None).fit(X, y)
    assert model.fit(uneven(form(X)), y).n_iter_ == 1


@pytest.mark.parametrize("classes", [2, 3])
def test_constant_columns_get_no_weight_with_no_penalty(classes, form):
    X, y = sample(classes)
    X, weights = np.c_[X, np.tile([0.1, 0.7, 2020.3], (len(X), 1))], np.arange(len(y)) % 4 / 3
    expected = parameters(LogisticRegression(C=np.inf).fit(X, y, weights))
    model = LogisticRegression(C=np.inf).fit(uneven(form(X)), y, weights)
    assert_allclose(parameters(model), expected, atol=1e-8)


@pytest.mark.parametrize("factored", [True, False])
@pytest.mark.parametrize("model", [LinearRegression(), Ridge([1.0, 5.0])], ids=repr)
def test_least_squares_finds_the_same_model(model, factored, form, monkeypatch):
    X, y = sample()
    X, y = np.c_[X, X[:, 0] + X[:, 1], 2020 + X[:, 2] ** 2], np.c_[y, X[:, 3] ** 2]
    weights = np.arange(len(y)) // 100
    expected, rank = parameters(model.fit(X, y, weights)), model.rank_
    if not factored:
        monkeypatch.setattr(costs, "LARGEST_FACTOR", 0)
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
    counted = da.from_array(X, ((0, 100, 100, 100), -1)).map_blocks(
        lambda it: reads.append(1) or it, meta=X[:0]
    )
    expected = parameters(LogisticRegression().fit(counted, y))
    assert len(reads) == 4
    monkeypatch.setattr(blocks, "memory_limit", lambda: 50_000)
    assert_allclose(parameters(LogisticRegression().fit(counted, y)), expected)
    assert len(reads) > 15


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
        ((uneven(X), y, None, y[1:]), "X and offset have inconsistent"),
        ((uneven(X), y, None, np.where(y, np.inf, 0)), "block .*offset"),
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


@pytest.mark.parametrize("classes", [2, 3])
def test_a_workers_memory_follows_the_documented_model(classes, monkeypatch):
    (X, y), sizes, total = sample(classes, rows=5000), [], blocks.Blocks.total

    def weighed(self, *call):
        result = total(self, *call)
        sizes.append(sum(dask.compute(*blocks._sizes(self._parts))))
        return result

    monkeypatch.setattr(blocks.Blocks, "total", weighed)
    model = LogisticRegression().fit(da.from_array(X), y)
    assert 0.8 < (max(sizes) - X.nbytes) / len(y) / (24 + 56 * len(model.coef_)) < 1.05


@pytest.mark.parametrize(("l1_ratio", "intercept", "classes"), [(1.0, True, 2), (0.5, False, 3)])
def test_a_large_working_set_sends_no_matrix(l1_ratio, intercept, classes, monkeypatch):
    X, y = datasets.synthetic(1500, 3000, 20, classes)
    settings = {"C": 2.0, "l1_ratio": l1_ratio, "fit_intercept": intercept}
    best = objective(LogisticRegression(tol=1e-10, **settings).fit(X, y), X, y)
    monkeypatch.setattr("fastlr.solvers.proximal.choice.SENT_SIDE", 100)
    record = rounds(monkeypatch)
    model = LogisticRegression(tol=1e-6, **settings).fit(da.from_array(X, (750, -1)), y)
    assert objective(model, X, y) == pytest.approx(best, rel=1e-6)
    assert np.max(record) < 4 * model.coef_.nbytes
    assert np.mean(model.coef_ == 0) > 0.4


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


@pytest.mark.parametrize(("classes", "form"), [(2, sp.csr_matrix), (3, np.asarray)])
def test_tall_blocks_start_near_the_optimum_unless_they_differ(classes, form):
    X, y = sample(classes, rows=40_000, columns=5)
    mixed = np.random.default_rng(0).permutation(len(y))
    best = objective(LogisticRegression(tol=1e-10).fit(X, y), X, y)
    first = []
    for order in (mixed, np.arange(len(y))):
        model = LogisticRegression(solver="cholesky", tol=1e-8)
        model.fit(da.from_array(X[order], (10_000, -1)).map_blocks(form), y[order])
        assert objective(model, X, y) == pytest.approx(best, rel=1e-8)
        first.append(model.history_[0]["objective"] / best - 1)
    assert first[0] < 2e-4 < first[1]


def test_blocks_of_the_sparse_package_are_taken():
    X, y = sample()
    tiled = da.from_array(X, (100, 3)).map_blocks(pytest.importorskip("sparse").COO)
    model = Ridge().fit(tiled, y)
    assert_allclose(model.predict(tiled), Ridge().fit(X, y).predict(X))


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


def test_a_part_is_not_spilled_while_a_task_changes_it():
    part = blocks.Part([["old", "old"]])
    with ThreadPoolExecutor(1) as pool:
        with part.lock:
            part.blocks[0][0] = "new"
            spilled = pool.submit(pickle.dumps, part)
            wait([spilled], 0.1)
            part.blocks[0][1] = "new"
        assert pickle.loads(spilled.result()).blocks == [["new", "new"]]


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


def test_the_clients_memory_does_not_grow_with_the_rows(client):
    def peak(rows):
        X = da.random.default_rng(0).normal(size=(rows, 2), chunks=(rows // 2, 2))
        tracemalloc.start()
        try:
            LogisticRegression(tol=0.1).fit(X, X[:, 0] > 0, abs(X[:, 1]))
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(500_000) < peak(1000) + 1_000_000


def test_blocks_stay_on_their_workers_and_concurrent_fits_leave_dasks_settings(client):
    halves = []
    for seed, worker in enumerate(client.nthreads()):
        half = da.random.default_rng(seed).normal(size=(20_000, 10), chunks=(5000, 10))
        halves.append(client.persist(half, workers=[worker]))
    X = da.concatenate(halves)
    y, (setting,) = X[:, 0] + da.sin(100 * X[:, 1]) > 0, blocks.SETTINGS

    def sent():
        return sum(
            client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total).values()
        )

    def fit(C):
        with client.as_current():
            return LogisticRegression(C=C).fit(X, y)

    before, threshold = sent(), dask.config.get(setting)
    with ThreadPoolExecutor(3) as pool:
        assert all(model.gap_ <= 1e-6 for model in pool.map(fit, [0.1, 1, 10]))
    assert dask.config.get(setting) == threshold
    assert sent() - before < X.nbytes / 2


def test_data_larger_than_the_workers_memory_is_spilled():
    X = da.random.default_rng(0).random((12_000, 20), chunks=(1000, 20))
    # Only the blocks count against the limit, and not the interpreter.
    unwatched = {f"distributed.worker.memory.{it}": False for it in ("spill", "pause", "terminate")}
    with (
        dask.config.set(unwatched),
        local_cluster(
            1, processes=False, protocol="tcp", memory_limit=X.nbytes, silence_logs=logging.ERROR
        ) as client,
        client.as_current(),
    ):
        model = LinearRegression().fit(X, 3 * X[:, 0] + 1)
        y = X[:, 0] + X[:, 1] > 1 + da.sin(1e4 * X[:, 2])
        classifier = LogisticRegression().fit(X, y)
        metrics = client.cluster.workers[0].data.cumulative_metrics
        assert metrics["disk-read", "bytes"] > X.nbytes / 2
    assert_allclose(parameters(model), [3] + [0] * 19 + [1], atol=1e-9)
    expected = LogisticRegression().fit(X.compute(), y.compute())
    assert_allclose(parameters(classifier), parameters(expected), atol=1e-2)


@pytest.mark.parametrize(("name", "C"), [("sms_spam:tfidf", 10), ("a9a", 1)])
def test_public_data_reaches_the_optimum(name, C, data_folder, monkeypatch):
    X, y = datasets.load(name)
    best = objective(LogisticRegression(C=C, tol=1e-8).fit(X, y), X, y)
    order = np.argsort(y, kind="stable")
    record = rounds(monkeypatch)
    # Few blocks, as each adds a model-sized vector to every round.
    lazy = in_blocks(X[order], [0, len(y) // 3])
    model = LogisticRegression(C=C, tol=1e-6).fit(lazy, y[order])
    assert objective(model, X, y) == pytest.approx(best, rel=1e-6)
    assert len(record) <= 8 + 15 * model.n_iter_[0]


def train(capsys, *arguments):
    status = cli.main(["train", *map(str, arguments)])
    return status, capsys.readouterr().err


@pytest.mark.parametrize(
    ("label", "options"),
    [("{0}", []), ("{0}", ["--regression"]), ("{0}:{1}.5", ["--weighted"]), ("{0},{1}", [])],
)
def test_the_command_has_the_workers_read_the_files(label, options, cluster, tmp_path, capsys):
    X, y = sample(3, rows=3000)
    X[:2000, -1] = 0
    lines = [
        label.format(y[i], 3 + i % 2 + i // 2500)
        + "".join(f" {j}:{value}" for j, value in enumerate(row) if value)
        + "\n"
        for i, row in enumerate(X)
    ]
    files = [tmp_path / name for name in ("large.svm", "small.svm.gz", "empty.svm")]
    files[0].write_text("".join(lines[:2000]))
    files[1].write_bytes(gzip.compress("".join(lines[2000:]).encode()))
    files[2].touch()
    assert files[0].stat().st_size > 2 * cli_cluster.SHORTEST_SPAN
    scheduler = "--scheduler", cluster.scheduler.address
    said = train(capsys, *files, "-o", tmp_path / "here", *options)
    assert said == (0, f"fastlr: warning: {files[2]} is empty: it has no rows\n")
    assert train(capsys, *files, "-o", tmp_path / "there", *options, *scheduler) == said
    (here, state), (there, remote) = (
        fastlr.model.read_model(tmp_path / name) for name in ("here", "there")
    )
    assert_allclose(parameters(there), parameters(here), atol=1e-3)
    np.testing.assert_equal(remote["files"], state["files"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"1 0:1\n0 1:1\n" * 10_000 + b"1 3:x\n", "bad.svm, line 20001: "),
        (b"1 0:1\n", "only one class"),
        (gzip.compress(b"", mtime=0), "bad.svm, line 1: "),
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


@pytest.mark.parametrize("fault", ["closed", "silent", "no port", "a worker"])
def test_an_unreachable_scheduler_is_named(fault, cluster, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(cli_cluster, "CONNECT_TIMEOUT", 0.3)
    (tmp_path / "data.svm").write_text("1 0:1\n0 1:1\n")
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        if fault == "silent":
            held.listen()
        others = {"no port": "127.0.0.1:x", "a worker": min(cluster.nthreads())}
        address = others.get(fault, f"tcp://127.0.0.1:{held.getsockname()[1]}")
        arguments = tmp_path / "data.svm", "-o", tmp_path / "model", "--scheduler", address
        status, error = train(capsys, *arguments)
        assert status == 1
        assert f"cannot reach a Dask scheduler at {address}" in error
        assert train(capsys, *arguments, "--online")[0] == 2


def test_what_needs_rows_in_memory_does_not_fetch_them_unasked():
    X, y = da.ones((20, 2), chunks=(5, 2)), np.arange(20) % 2
    for call in (fastlr.SGDClassifier().fit, fastlr.LogisticRegressionCV().fit, fastlr.rmatvec):
        with pytest.raises(TypeError, match=r"X.compute\(\)"):
            call(X, y)
