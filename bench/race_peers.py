"""The contestants of the race, each on its preferred layout.

A contestant takes (X, y, problem) and prepares the data, which is not timed. It gives a function
from a tolerance to (coef, intercept), or None if it cannot fit the problem.
"""

from functools import partial

import numpy as np
import scipy.sparse as sp

THREADS = 2
MANY = 100_000


def fitted(make, X, y):
    def run(tol):
        model = make(tol=tol).fit(X, y)
        return model.coef_, getattr(model, "intercept_", 0.0)

    return run


def shared(problem):
    return {"C": problem.C, "l1_ratio": problem.l1_ratio, "fit_intercept": problem.intercept}


def is_binary(y):
    return len(np.unique(y)) == 2


def fastlr(X, y, problem):
    from fastlr import LogisticRegression

    return fitted(partial(LogisticRegression, n_jobs=THREADS, **shared(problem)), X, y)


def sklearn(X, y, problem, solver, **options):
    from sklearn.linear_model import LogisticRegression

    classes = len(np.unique(y))
    if problem.l1_ratio and (solver not in ("liblinear", "saga") or options.get("dual")):
        return None
    if solver == "liblinear" and classes > 2:
        return None
    if solver == "newton-cholesky" and X.shape[1] * (classes if classes > 2 else 1) > 10_000:
        return None
    options.update(shared(problem), solver=solver, max_iter=MANY, random_state=0)
    return fitted(partial(LogisticRegression, **options), X, y)


def intelex(X, y, problem):
    from sklearnex.linear_model import LogisticRegression

    if problem.l1_ratio or sp.issparse(X):
        return None
    return fitted(partial(LogisticRegression, max_iter=MANY, **shared(problem)), X, y)


def liblinear(X, y, problem, solver, bias=1):
    from liblinear.liblinearutil import parameter, train
    from liblinear.liblinearutil import problem as convert

    if not is_binary(y) or (solver == 6) != (problem.l1_ratio == 1):
        return None
    data = convert((y == y.max()).astype(np.float64), sp.csr_matrix(X))
    flags = f"-q -s {solver} -c {problem.C}" + f" -m {THREADS}" * (solver != 7)
    if problem.intercept:
        flags += f" -B {bias}" + " -R" * (solver != 7)

    def run(tol):
        model = train(data, parameter(f"{flags} -e {tol}"))
        weights = np.ctypeslib.as_array(model.w, (X.shape[1] + problem.intercept,))
        weights = weights * (1.0 if model.label[0] == 1 else -1.0)
        return weights[: X.shape[1]], bias * weights[-1] * problem.intercept

    return run


def snapml(X, y, problem, dual, scaling=1.0):
    from snapml import LogisticRegression

    if not is_binary(y) or (dual and problem.l1_ratio):
        return None
    X = X.astype(np.float32)
    if not dual:
        X = X.tocsc() if sp.issparse(X) else np.asfortranarray(X)
    make = partial(
        LogisticRegression,
        regularizer=1.0 / problem.C,
        penalty="l1" if problem.l1_ratio else "l2",
        dual=dual,
        fit_intercept=problem.intercept,
        intercept_scaling=scaling,
        n_jobs=THREADS,
        max_iter=MANY,
        random_state=0,
    )
    return fitted(make, X, y)


def cyanure(X, y, problem):
    from cyanure.estimators import Classifier

    make = partial(
        Classifier,
        loss="logistic" if is_binary(y) else "multiclass-logistic",
        penalty="l1" if problem.l1_ratio else "l2",
        lambda_1=1.0 / (problem.C * len(y)),
        fit_intercept=problem.intercept,
        n_threads=THREADS,
        max_iter=MANY,
        verbose=False,
    )
    run = fitted(make, X, np.unique(y, return_inverse=True)[1])

    def transposed(tol):
        coef, intercept = run(tol)
        return coef.T, intercept

    return transposed


def skglm(X, y, problem):
    from skglm import SparseLogisticRegression

    if not is_binary(y) or not problem.l1_ratio:
        return None
    alpha = 1.0 / (problem.C * len(y))
    make = partial(SparseLogisticRegression, alpha, fit_intercept=problem.intercept, max_iter=MANY)
    run = fitted(make, X.tocsc() if sp.issparse(X) else X, y)
    run(1.0)  # Compile.
    return run


def glum(X, y, problem):
    from glum import GeneralizedLinearRegressor

    if not is_binary(y) or X.shape[1] > 10_000:
        return None

    def make(tol):
        return GeneralizedLinearRegressor(
            family="binomial",
            alpha=1.0 / (problem.C * len(y)),
            l1_ratio=problem.l1_ratio,
            fit_intercept=problem.intercept,
            gradient_tol=tol,
        )

    return fitted(make, X.tocsc() if sp.issparse(X) else X, (y == y.max()).astype(np.float64))


# The dual solvers penalise the intercept. A larger constant column weakens that, at some cost.
PEERS = {
    "LIBLINEAR -s 0": partial(liblinear, solver=0),
    "LIBLINEAR -s 6": partial(liblinear, solver=6),
    "Snap ML dual": partial(snapml, dual=True),
    "LIBLINEAR -s 7": partial(liblinear, solver=7),
    "glum": glum,
    "scikit-learn-intelex": intelex,
    "scikit-learn saga": partial(sklearn, solver="saga"),
    "scikit-learn newton-cg": partial(sklearn, solver="newton-cg"),
    "scikit-learn lbfgs": partial(sklearn, solver="lbfgs"),
    "scikit-learn newton-cholesky": partial(sklearn, solver="newton-cholesky"),
    "scikit-learn sag": partial(sklearn, solver="sag"),
    "scikit-learn liblinear": partial(sklearn, solver="liblinear"),
    "scikit-learn liblinear, scaling 10": partial(
        sklearn, solver="liblinear", intercept_scaling=10
    ),
    "scikit-learn liblinear dual": partial(sklearn, solver="liblinear", dual=True),
    "Snap ML dual, scaling 3": partial(snapml, dual=True, scaling=3.0),
    "Snap ML primal": partial(snapml, dual=False),
    "cyanure": cyanure,
    "skglm": skglm,
}
