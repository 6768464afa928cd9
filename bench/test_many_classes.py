"""Dense float32 rows with many classes, as in a probe on embeddings. Both sides have their default
settings, and a lower objective is nearer the optimum. The synthetic rows are a class's centre plus
noise whose spectrum decays, about a common offset; they are not normalised.
"""

from functools import lru_cache

import numpy as np
import pytest
from sklearn import linear_model

import fastlr
from bench.apart import peak_megabytes
from bench.race_problems import Problem, named
from bench.test_logistic import at_defaults, both

pytestmark = pytest.mark.filterwarnings("ignore")


@lru_cache(maxsize=1)
def embeddings(rows, columns, classes):
    rng = np.random.default_rng(0)
    y = rng.permutation(rows) % classes
    latent = 0.25 * rng.normal(size=(classes, columns))[y] + rng.normal(size=(rows, columns))
    mixing = np.linalg.qr(rng.normal(size=(columns, columns)))[0]
    spectrum = 4 / np.sqrt(np.arange(1, columns + 1))
    return ((latent * spectrum) @ mixing + rng.normal(0, 0.3, columns)).astype(np.float32), y


@both
def test_real_embeddings(measure, contestant):
    [problem] = named("clinc150_minilm float32, L2, C=10")
    at_defaults(measure, problem, *problem.load(), contestant, 3, 1)


@both
def test_a_hundred_classes(measure, contestant):
    problem = Problem("20,000 x 768, 100 classes", 1)
    at_defaults(measure, problem, *embeddings(20_000, 768, 100), contestant, 1, 1)


@both
def test_a_thousand_classes(measure, contestant):
    X, y = embeddings(8000, 256, 1000)
    at_defaults(measure, Problem("8,000 x 256, 1,000 classes", 1), X, y, contestant, 1, 1)
    if contestant == "fastlr":
        # scikit-learn allocates all that it needs in its first iterations.
        theirs = peak_megabytes(linear_model.LogisticRegression(max_iter=3).fit, X, y)
        measure.note(scikit_learn_peak_MB=theirs)
        measure.limit(
            "peak MB", peak_megabytes(fastlr.LogisticRegression().fit, X, y), 1.5 * theirs
        )
