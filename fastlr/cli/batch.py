"""Load the training files, and fit to the optimum."""

import warnings
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np

import fastlr
from fastlr import fit as core
from fastlr.cli import terminal
from fastlr.cli.arguments import Options
from fastlr.cli.cluster import read_on_workers
from fastlr.families.classes import Logistic
from fastlr.families.gaussian import Gaussian
from fastlr.io.streams import on_terminal
from fastlr.model import estimator_state
from fastlr.model_file import State
from fastlr.problem.regularisation import Regularisation

RIDGE_ALPHAS = np.logspace(-4, 4, 17)


def fit(files: Any, options: Options) -> tuple[State, dict[str, Any]]:
    """The model file's state, and the results to print. `summary` and `figure` are calls."""
    with ExitStack() as stack:
        if options.scheduler:
            data = core.Data(*stack.enter_context(read_on_workers(files, options)))
        else:
            X, y, weights, offset, _ = files.whole()
            data = core.Data(X, y, weights, offset, files.features)
            files.require_room(data.y)
        weight = files.rows if data.sample_weight is None else float(data.sample_weight.sum())
        # Importing scikit-learn takes longer than most fits, so a plain fit does without it.
        route = _by_estimator if options.cv or options.summary else _directly
        state, results = route(data, options, weight)
    fitted = state["attributes"]
    return state, {"solver": fitted["solver_"], "gap": fitted["gap_"], **results}


def _estimator(options: Options, weight: float) -> tuple[str, State]:
    """The class that means what the options do, and its parameters."""
    C, ratio = options.C or 1.0, options.l1_ratio or 0.0
    if not options.regression:
        return "LogisticRegression", {"C": C, "l1_ratio": ratio}
    if not ratio:
        return "Ridge", {"alpha": 1 / C}
    alpha = {"alpha": 1 / (C * (weight or 1))}
    return ("Lasso", alpha) if ratio == 1 else ("ElasticNet", {**alpha, "l1_ratio": ratio})


def _directly(data: core.Data, options: Options, weight: float) -> tuple[State, dict[str, Any]]:
    name, settings = _estimator(options, weight)
    C, ratio = options.C or 1.0, options.l1_ratio or 0.0
    if options.regression:
        penalty = Regularisation(2 * ratio / C, 2 * (1 - ratio) / C, 2.0)
    else:
        penalty = Regularisation(ratio, 1 - ratio, C) if np.inf > C else Regularisation(0, 0, 1.0)
    running = core.Options(tol=options.tol, verbose=on_terminal(), n_jobs=options.threads)
    result = core.fit(data, Gaussian() if options.regression else Logistic(), penalty, running)
    if result.warning:
        terminal.warn(result.warning)
    settings |= {"tol": options.tol, "features": data.features}
    attributes: State = {"gap_": result.gap, "solver_": result.solver, "history_": result.history}
    attributes["n_iter_"] = np.array(result.iterations, dtype=np.int32)
    if name == "Ridge":
        attributes["rank_"] = result.rank
    return estimator_state(name, settings, result.model, attributes), {}


def _by_estimator(data: core.Data, options: Options, weight: float) -> tuple[State, dict[str, Any]]:
    name, settings = _estimator(options, weight)
    if options.cv:
        name, ratio = f"{name}CV", settings.get("l1_ratio")
        settings = {"cv": _folds(options, data.y)}
        if name == "RidgeCV":
            settings |= {"alphas": RIDGE_ALPHAS, "scoring": "neg_mean_squared_error"}
        if ratio is not None:
            settings |= {"l1_ratio": ratio} if options.regression else {"l1_ratios": [ratio]}
    running = {"n_jobs": options.threads, "verbose": on_terminal()}
    estimator = getattr(fastlr, name)(
        **settings, **running, tol=options.tol, features=data.features
    )
    rows = {"X": data.X, "y": data.y, "sample_weight": data.sample_weight, "offset": data.offset}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        estimator.fit(**rows)
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        terminal.warn(message)
    results: dict[str, Any] = {}
    if options.cv:
        scale = weight if options.l1_ratio else 1
        results["C"] = 1 / (scale * estimator.alpha_) if options.regression else estimator.C_
        results["figure"] = estimator.plot
    if options.summary:
        results["summary"] = partial(estimator.summary, **rows)
    state = estimator._saved_state()
    state["settings"] |= {"n_jobs": None, "verbose": 0} | ({"cv": options.cv} if options.cv else {})
    return state, results


def _folds(options: Options, y: Any) -> Any:
    """Shuffled, as files are often sorted."""
    from sklearn.model_selection import KFold, StratifiedKFold

    splitter = KFold if options.regression or y.ndim == 2 else StratifiedKFold
    return splitter(options.cv, shuffle=True, random_state=0)
