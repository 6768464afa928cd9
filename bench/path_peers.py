"""The peers' paths, each in a process of its own, as adelie needs NumPy 1.

    python bench/path_peers.py WORK PEER FILE

prepares the data in FILE, prints a line, waits for one, does the work, and prints its result.
It imports nothing of fastlr's.
"""

import json
import multiprocessing
import sys
import warnings
from functools import partial

import numpy as np
import scipy.sparse as sp

FOLDS, THREADS = 5, 2


def read(path):
    with np.load(path) as file:
        if "X" in file:
            return np.asfortranarray(file["X"]), file["y"], file["grid"]
        X = sp.csr_matrix((file["data"], file["indices"], file["indptr"]), file["shape"])
        return X.tocsc(), file["y"], file["grid"]


def adelie_path(X, glm, grid, tol):
    import adelie

    matrix = adelie.matrix.sparse(X) if sp.issparse(X) else X
    options = {"early_exit": False, "progress_bar": False}
    state = adelie.grpnet(matrix, glm, lmda_path=grid, tol=tol, irls_tol=tol, **options)
    return state.betas, state.intercepts


def adelie_lasso(X, y, grid):
    import adelie

    return adelie_path(X, adelie.glm.gaussian(y), grid, 1e-5 if sp.issparse(X) else 1e-6)


def celer_lasso(X, y, grid):
    from celer import celer_path

    mean, level = np.asarray(X.mean(axis=0)).ravel(), y.mean()
    centring = {"X_offset": mean, "X_scale": np.ones(len(mean))} if sp.issparse(X) else {}
    X = X if centring else X - mean
    weights = celer_path(X, y - level, "lasso", alphas=grid, tol=1e-4, prune=1, **centring)[1].T
    return weights, level - weights @ mean


PARTS = []


def fold_errors(path, grid, fold):
    X, y, X_test, y_test = PARTS[fold]
    weights, intercepts = path(X, y, grid)
    scores = X_test @ weights.T
    scores = scores.toarray() if sp.issparse(scores) else scores
    return np.square(y_test[:, None] - scores - intercepts).mean(axis=0)


def lasso_by_folds(path, X, y, grid):
    """For a peer whose own cross-validation takes no grid, or does not run beside scikit-learn's.

    Cutting the folds is not timed, and they run in two processes.
    """
    layout = sp.csc_matrix if sp.issparse(X) else np.asfortranarray
    for test in np.array_split(np.arange(len(y)), FOLDS):
        train = np.setdiff1d(np.arange(len(y)), test)
        PARTS.append((layout(X[train]), y[train], X[test], y[test]))
    path(X, y, grid[:1])
    pool = multiprocessing.get_context("fork").Pool(THREADS)

    def work():
        with pool:
            errors = pool.map(partial(fold_errors, path, grid), range(FOLDS), chunksize=1)
        best = int(np.mean(errors, axis=0).argmin())
        path(X, y, grid[[0, best // 2 + 1, best]])
        return {"alpha": float(grid[best])}

    return work


lasso_by_adelie = partial(lasso_by_folds, adelie_lasso)
lasso_by_celer = partial(lasso_by_folds, celer_lasso)


def lasso_by_scikit_learn(X, y, grid):
    from sklearn.linear_model import LassoCV

    model = LassoCV(alphas=grid, cv=FOLDS, tol=1e-4, n_jobs=THREADS)
    return lambda: {"alpha": float(model.fit(X, y).alpha_)}


def last_objective(X, y, C, weights, intercept):
    losses = np.logaddexp(0, (1.0 - 2.0 * y) * (X @ weights + intercept))
    return {"last_objective": f"{C * losses.sum() + np.abs(weights).sum():.7g}"}


def logistic_by_adelie(X, y, Cs):
    import adelie

    def work():
        weights, intercepts = adelie_path(X, adelie.glm.binomial(y), 1 / (len(y) * Cs), 1e-5)
        return last_objective(X, y, Cs[-1], weights[-1].toarray()[0], intercepts[-1])

    return work


def logistic_by_glum(X, y, Cs):
    from glum import GeneralizedLinearRegressor

    model = GeneralizedLinearRegressor(
        family="binomial", l1_ratio=1, alpha_search=True, alpha=list(1 / (len(y) * Cs))
    )
    return lambda: last_objective(X, y, Cs[-1], model.fit(X, y).coef_, model.intercept_)


def logistic_by_liblinear(X, y, Cs):
    """It has no warm start under L1. -R leaves the intercept free."""
    from liblinear import liblinearutil

    problem = liblinearutil.problem(y, X.tocsr())

    def work():
        for C in Cs:
            model = liblinearutil.train(problem, f"-s 6 -B 1 -R -e 0.003 -m {THREADS} -q -c {C}")
        weights, intercept = model.get_decfun(model.get_labels().index(1))
        return last_objective(X, y, Cs[-1], np.array(weights), intercept)

    return work


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    work, peer, path = sys.argv[1:]
    prepared = globals()[f"{work}_by_{peer.lower().replace('-', '_')}"](*read(path))
    print("ready", flush=True)
    input()
    print(json.dumps(prepared()), flush=True)
