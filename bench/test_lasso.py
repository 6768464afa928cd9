"""`Lasso` beside celer, skglm and scikit-learn, to within 1e-6 of the optimum.

Alpha is a share of the largest that leaves any weight. The dense data is 5,000 x 2,000, standard
normal, with a correlation of 0.8 between neighbouring columns and 100 true weights. fastlr gets
`tol=1e-6` and X by rows. Each peer gets X by columns, converted beforehand, and the loosest
tolerance, in half decades, that reaches the optimum; skglm is compiled beforehand.
"""

from functools import lru_cache

import numpy as np
import pytest
import scipy.sparse as sp

import fastlr
from bench.datasets import load

NEAR = 1e-6
PEERS = {"celer": "celer", "skglm": "skglm", "scikit-learn": "sklearn.linear_model"}
# Data, and alpha's share: the tolerance of each peer, as found by `python -m bench.test_lasso`.
WORK = {
    ("imdb:tfidf", 0.05): (10**-1.5, 1e-5, 10**-2.5),
    ("imdb:tfidf", 0.005): (1e-2, 10**-5.5, 1e-2),
    ("dense", 0.05): (1e-2, 10**-1.5, 1e-3),
    ("dense", 0.005): (10**-3.5, 10**-3.5, 1e-4),
}


@lru_cache(maxsize=1)
def data(name):
    """X by rows and by columns, y, and the largest alpha."""
    if name == "dense":
        rng = np.random.default_rng(0)
        lines = rng.normal(size=(2000, 5000))
        for j in range(1, len(lines)):
            lines[j] = 0.8 * lines[j - 1] + 0.6 * lines[j]
        X, columns = lines.T.copy(), lines.T
        y = rng.normal(size=100) @ lines[rng.choice(len(lines), 100, replace=False)]
        y += rng.normal(size=len(y)) * y.std() / 3
    else:
        X, labels = load(name)
        columns, y = sp.csc_matrix(X), labels.astype(float)
    return X, columns, y, np.abs(X.T @ (y - y.mean())).max() / len(y)


def objective(model, X, y):
    residuals = y - X @ model.coef_ - model.intercept_
    return np.mean(residuals**2) / 2 + model.alpha * np.abs(model.coef_).sum()


@lru_cache
def optimum(name, share):
    X, _, y, largest = data(name)
    return objective(fastlr.Lasso(share * largest, tol=1e-9).fit(X, y), X, y)


def peer(contestant, alpha, tol, columns, y):
    model = pytest.importorskip(PEERS[contestant]).Lasso(alpha=alpha, tol=tol)
    if contestant == "skglm":
        few = columns[:200, :200]
        type(model)(alpha=alpha / 10).fit(few if sp.issparse(few) else few.copy("F"), y[:200])
    return model


@pytest.mark.parametrize("contestant", ["fastlr", *PEERS])
@pytest.mark.parametrize(("name", "share"), WORK)
def test_fit(measure, name, share, contestant):
    X, columns, y, largest = data(name)
    work = f"Lasso, {name.replace(':', ' ')}, {share:g} of the largest alpha"
    if contestant == "fastlr":
        model = fastlr.Lasso(share * largest, tol=NEAR)
        measure(work, contestant, model.fit, X, y, target=2, rounds=1)
    else:
        tol = WORK[name, share][list(PEERS).index(contestant)]
        model = peer(contestant, share * largest, tol, columns, y)
        measure(work, contestant, model.fit, columns, y, rounds=1)
    distance = objective(model, X, y) / optimum(name, share) - 1
    measure.note(above_optimum=f"{distance:.1e}", weights=int(np.count_nonzero(model.coef_)))
    assert distance <= NEAR


if __name__ == "__main__":
    for name, share in WORK:
        X, columns, y, largest = data(name)
        for contestant in PEERS:
            # skglm's tolerance is on the slopes, so it has alpha's units.
            unit = 10.0 ** np.ceil(np.log10(share * largest)) if contestant == "skglm" else 1.0
            for tol in unit * 10.0 ** -np.arange(1, 12, 0.5):
                model = peer(contestant, share * largest, tol, columns, y).fit(columns, y)
                if objective(model, X, y) / optimum(name, share) - 1 <= NEAR:
                    break
            print(name, share, contestant, f"{tol:.2g}", flush=True)
