import errno
import json
import os
import pickle
import random
import signal
import subprocess
import sys
import zlib
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fastlr
from fastlr import model_file
from fastlr.model_file import CHECKSUM, MAGIC, PREFIX

FRAME = pd.DataFrame({"size": [1.0, 2.0, 3.0] * 3, "job": ["a", "b", None] * 3})
LABELS = ["x", "y", "z"] * 3


@pytest.fixture
def path(tmp_path):
    estimator = fastlr.SGDClassifier(random_state=np.random.RandomState(0), class_weight={"x": 2})
    estimator.partial_fit(FRAME, LABELS, classes=LABELS).save(tmp_path / "model")
    return tmp_path / "model"


def parts(path):
    content = path.read_bytes()
    end = PREFIX.size + PREFIX.unpack_from(content)[2]
    return json.loads(content[PREFIX.size : end]), content[end : -CHECKSUM.size]


def forge(path, tree, arrays, version=2):
    """Write a file by the documented layout, with a right checksum."""
    text = json.dumps(tree).encode()
    content = PREFIX.pack(MAGIC, version, len(text), len(arrays)) + text + arrays
    path.unlink()  # Writing over a file makes some file systems wait for the disk.
    path.write_bytes(content + CHECKSUM.pack(zlib.crc32(content)))


def test_values_come_back_as_they_were(tmp_path):
    state = {
        "plain": [None, True, 2**100, 0.1, "é\ud800", float("-inf"), (1, (2,))],
        "keys": [{0: 1.0, (1, 2): "a"}, {"$array": 1}],
        "others": [b"\xff", Decimal("0.10"), date(2020, 1, 2), datetime(2020, 1, 2, 3), {"a"}],
        "features": {
            ("a", "b"): fastlr.Category(hash_bits=3),
            "c": fastlr.Text(ngram_range=(1, 2)),
        },
        "arrays": [
            np.eye(20, dtype=np.float32),
            np.where(np.arange(100) == 7, np.nan, 0),
            np.arange(6.0).reshape(2, 3).T,
            np.zeros((4, 0)),
            np.array(3, np.int8),
            np.array(["a", "ßß"]),
            np.array([b"a"]),
            np.array(["a", None], object),
            np.array(["2020-01-01"], "M8[D]"),
        ],
    }
    model_file.write(tmp_path / "state", state, model_file.read)
    assert repr(model_file.read(tmp_path / "state")) == repr(state | {"version": 2})


def test_the_size_follows_the_non_zeros(tmp_path):
    weights = np.zeros((900_000, 3))
    weights[::1500] = [1.5, -0.0, -2.0]
    fastlr.Model(weights, np.zeros(3)).save(tmp_path / "model")
    assert (tmp_path / "model").stat().st_size < 1200 * 12 + 500
    np.testing.assert_array_equal(fastlr.load(tmp_path / "model").weights, weights)


@pytest.mark.parametrize("array", [["<f8", [2**50], 0], ["<f8", [2], 1], ["<f8", [2], -1]])
def test_a_false_sparse_array_is_refused(path, array):
    forge(path, {"model": {"$sparse": array}}, b"\xff" * 12 * max(array[2], 0))
    with pytest.raises(ValueError, match="corrupt"):
        fastlr.load(path)


def test_a_model_that_would_not_load_leaves_the_old_one(path):
    before = path.read_bytes()
    model = fastlr.Model(np.ones((2, 1)), np.ones(1), np.array([1j, 2j], dtype=object))
    with pytest.raises(ValueError, match=r"model was not written.*the class 1j"):
        model.save(path)
    assert (path.read_bytes(), os.listdir(path.parent)) == (before, ["model"])


def test_every_cut_and_every_changed_byte_is_noticed(path):
    content = path.read_bytes()
    for k in range(0, len(content), 7):
        for damaged in (content[:k], content[:k] + bytes([content[k] ^ 1]) + content[k + 1 :]):
            path.unlink()
            path.write_bytes(damaged)
            with pytest.raises(ValueError, match=r"model (is|has) (trunc|corrupt|not a|format)"):
                fastlr.load(path)


def test_a_pickle_is_refused_and_not_run(tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (tmp_path / "ran",)

    (tmp_path / "model").write_bytes(pickle.dumps(Payload()))
    with pytest.raises(ValueError, match="not a fastlr model"):
        fastlr.load(tmp_path / "model")
    assert not (tmp_path / "ran").exists()


def test_a_newer_file_says_so(path):
    forge(path, *parts(path), version=3)
    with pytest.raises(ValueError, match=r"version 3.*upgrade"):
        fastlr.load(path)


@pytest.mark.parametrize("array", [["<f8", [2**40, 3]], ["|O", [12]], ["<f8", [-4, -3]]])
def test_a_false_array_is_refused_before_it_is_allocated(path, array):
    tree, arrays = parts(path)
    tree["model"]["weights"] = {"$array": array}
    forge(path, tree, arrays)
    with pytest.raises(ValueError, match=r"corrupt: .*array of"):
        fastlr.load(path)


def places(node):
    for key in list(node) if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


def test_a_forged_file_is_refused_or_safe_to_use(path, fuzz_rounds):
    rng, (tree, arrays), refused = random.Random(0), parts(path), 0
    strays = [None, True, -1, 0, 1, 3, 2**40, 2**70, 0.5, "", "<i8", "<U2", ">f8", [], [1], {}]
    strays += [{"$float": "nan"}, {"$objects": [[], 1]}, {"$array": ["<f8", [0, 2**40]]}]
    for _ in range(fuzz_rounds // 4):
        copy, damaged = json.loads(json.dumps(tree)), bytearray(arrays)
        node, key = rng.choice(list(places(copy)))
        if (kind := rng.randrange(6)) == 0:
            damaged[rng.randrange(len(damaged))] = rng.choice([0, 0x7F, 0xFF])
        elif kind == 1:
            del node[key]
        else:
            node[key] = (
                node[key][::-1] if kind == 2 and type(node[key]) is list else rng.choice(strays)
            )
        forge(path, copy, damaged)
        try:
            estimator = fastlr.SGDClassifier.load(path)
        except ValueError:
            refused += 1
            continue
        with suppress(ValueError, TypeError), np.errstate(all="ignore"):
            assert fastlr.load(path).predict_proba(FRAME).shape == (9, 3)
            estimator.learn_one({3: 1.0}, "x").learn_one({3: 1.0}, "y").predict_one({3: 1.0})
            estimator.partial_fit(FRAME, LABELS).predict(FRAME)
    assert 0 < refused < fuzz_rounds // 4


def test_a_full_disk_leaves_the_old_model(path, monkeypatch):
    def fail(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match=r"No space.*model"):
        fastlr.Model(np.ones(2), np.ones(1)).save(path)
    assert (path.read_bytes(), os.listdir(path.parent)) == (before, ["model"])


def test_a_kill_while_saving_leaves_the_old_model(path):
    before = path.read_bytes()
    script = (
        "import resource, signal, sys, numpy, fastlr\n"
        "model = fastlr.Model(numpy.ones(10**5), numpy.ones(1))\n"
        "signal.signal(signal.SIGXFSZ, signal.SIG_DFL)\n"
        "resource.setrlimit(resource.RLIMIT_CORE, (0, 0))\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (10**5, 10**5))\n"
        "model.save(sys.argv[1])"
    )
    assert subprocess.call([sys.executable, "-c", script, path]) == -signal.SIGXFSZ
    assert path.read_bytes() == before


def test_saving_keeps_a_link_and_the_permissions(path):
    path.chmod(0o600)
    (link := Path(f"{path}-link")).symlink_to(path)
    fastlr.Model(np.ones(2), np.ones(1)).save(link)
    assert (link.is_symlink(), path.stat().st_mode & 0o777) == (True, 0o600)
    assert fastlr.load(path).n_features_in_ == 2
