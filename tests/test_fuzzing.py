"""Files damaged byte by byte. `make sanitize` runs these for longer, and sees any stray access."""

import io
import random
import zlib
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest

import fastlr
from fastlr.model_file import CHECKSUM, MAGIC, PREFIX, VERSION

TEXT = (
    b"\xef\xbb\xbf+1 qid:7 0:1 1:1 9:1.7976931348623157e308 2147483646:4.9e-324 # note\r\n"
    b"-2.5e-3\t12345678:0.1234567890123456789012345 3:-.5 1:9007199254740993\n\n0\n1 5:1"
)
FRAME = pd.DataFrame({"size": np.arange(12.0), "job": ["a", "b", None] * 4})


def damaged(content, rng):
    content = bytearray(content)
    for _ in range(rng.randrange(1, 4)):
        at, source = rng.randrange(len(content) + 1), rng.randrange(len(content) + 1)
        piece = content[source : source + rng.randrange(30)]
        digit = str(rng.randrange(10)).encode()
        content[at : at + rng.choice([0, 1, 1, 1, 9])] = rng.choice(
            [b"", rng.randbytes(1), digit, digit, digit * rng.randrange(400), piece]
        )
    return bytes(content)


def test_any_text_is_refused_or_survives_a_round_trip(fuzz_rounds):
    rng, refused = random.Random(0), 0
    for _ in range(fuzz_rounds // 2):
        text, again = damaged(TEXT, rng)[: rng.randrange(3 * len(TEXT))], io.BytesIO()
        try:
            X, y = fastlr.load_svmlight(io.BytesIO(text))
        except ValueError:
            refused += 1
            continue
        X.check_format()
        fastlr.dump_svmlight(X, y, again)
        twin, labels = fastlr.load_svmlight(io.BytesIO(again.getvalue()))
        assert [a.tolist() for a in (twin.data, twin.indices, twin.indptr, labels)] == [
            a.tolist() for a in (X.data, X.indices, X.indptr, y)
        ]
    assert 0 < refused < fuzz_rounds // 2


@pytest.mark.parametrize(
    "estimator",
    [
        fastlr.LogisticRegression(),
        fastlr.Ridge(),
        fastlr.SGDClassifier(penalty="elasticnet", tol=None, max_iter=2, random_state=0),
        fastlr.SGDRegressor(
            learning_rate="invscaling", average=True, tol=None, max_iter=2, random_state=0
        ),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_a_damaged_model_with_a_right_checksum_is_refused_or_safe(tmp_path, estimator, fuzz_rounds):
    rng, path, refused = random.Random(0), tmp_path / "model", 0
    estimator.fit(FRAME, [0, 1, 2] * 4).save(path)
    whole = path.read_bytes()[: -CHECKSUM.size]
    end = PREFIX.size + PREFIX.unpack_from(whole)[2]
    for _ in range(fuzz_rounds // 16):
        text, arrays = whole[PREFIX.size : end], bytearray(whole[end:])
        if rng.randrange(4):
            text = damaged(text, rng)
        else:
            arrays[rng.randrange(len(arrays))] = rng.choice([0x43, 0x7F, 0xC1, 0xFF])
        content = PREFIX.pack(MAGIC, VERSION, len(text), len(arrays)) + text + arrays
        path.write_bytes(content + CHECKSUM.pack(zlib.crc32(content)))
        try:
            model, loaded = fastlr.load(path), type(estimator).load(path)
        except ValueError:
            refused += 1
            continue
        with suppress(ValueError, TypeError), np.errstate(all="ignore"):
            assert len(model.predict(FRAME)) == len(FRAME)
            model.predict_one({3: 1.0})
            if hasattr(loaded, "learn_one"):
                loaded.learn_one({3: 1.0}, 1).predict(FRAME)
    assert 0 < refused < fuzz_rounds // 16
