"""From raw text to a fitted model, and scoring one text with it, all at default settings.

The data is the training part of 20 Newsgroups, with its 20 classes, and with `comp.*` against the
rest. The peers are `TfidfVectorizer` with scikit-learn's `LogisticRegression`, and fastText's
`train_supervised` on two threads. Writing fastText's input file, in lower case and with its
punctuation set apart, is not timed. Accuracy is on the test part.
"""

import re

import numpy as np
import pytest
from sklearn import linear_model
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline

import fastlr
from bench.tables import load_news

pytestmark = pytest.mark.filterwarnings("ignore")
TARGETS = {"scikit-learn": 15, "fastText": 3}


def news(classes):
    texts, labels, is_test = load_news()
    texts, y = np.array(texts, dtype=object), np.array(labels)
    y = y if classes == 20 else np.char.startswith(y, "comp.").astype(str)
    return texts[~is_test].tolist(), y[~is_test], texts[is_test].tolist(), y[is_test]


def pipeline(contestant):
    if contestant == "fastlr":
        return fastlr.LogisticRegression(features=fastlr.Text())
    return make_pipeline(TfidfVectorizer(), linear_model.LogisticRegression())


@pytest.mark.parametrize(
    ("contestant", "peer"), [*(("fastlr", it) for it in TARGETS), ("scikit-learn", "scikit-learn")]
)
@pytest.mark.parametrize("classes", [2, 20])
def test_fit(measure, classes, contestant, peer):
    (texts, y, test_texts, test_y), model = news(classes), pipeline(contestant)
    work, target = (
        f"{classes} classes, beside {peer}",
        TARGETS[peer] if contestant != peer else None,
    )
    model.fit(texts[:200], y[:200])  # Either side's imports.
    measure(work, contestant, model.fit, texts, y, target=target, rounds=1)
    measure.note(test_accuracy=model.score(test_texts, test_y))


@pytest.mark.parametrize("classes", [2, 20])
def test_fit_by_fasttext(measure, classes, tmp_path):
    fasttext = pytest.importorskip("fasttext")
    texts, y, test_texts, test_y = news(classes)
    for name, part in {"train": (texts, y), "test": (test_texts, test_y)}.items():
        words = (" ".join(re.findall(r"\w+|\S", text.lower())) for text in part[0])
        lines = (f"__label__{label} {text}\n" for text, label in zip(words, part[1], strict=True))
        (tmp_path / name).write_text("".join(lines))

    def fit():
        return fasttext.train_supervised(str(tmp_path / "train"), thread=2, verbose=0)

    model = measure(f"{classes} classes, beside fastText", "fastText", fit, rounds=1)
    measure.note(test_accuracy=model.test(str(tmp_path / "test"))[1])


@pytest.mark.parametrize("contestant", ["fastlr", "scikit-learn"])
def test_one_text(measure, contestant, tmp_path):
    texts, y, test_texts, _ = news(2)
    model, text = pipeline(contestant).fit(texts, y), test_texts[0][-200:]
    work = "score one text of 200 characters"
    if contestant == "fastlr":
        model.save(tmp_path / "model")
        measure(
            work, "fastlr.load", fastlr.load(tmp_path / "model").predict_proba_one, text, target=40
        )
    else:
        measure(work, contestant, model.predict_proba, [text])
