"""Load the training files, and fit to the optimum."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

import fastlr
from fastlr.cli import terminal
from fastlr.cli.arguments import Options
from fastlr.cli.cluster import read_on_workers
from fastlr.cli.training_files import TrainingFiles
from fastlr.io.streams import on_terminal
from fastlr.model import estimator_state
from fastlr.model_file import State

# Ridge's candidates under --cv. They mirror LogisticRegressionCV's values of C.
ALPHAS = np.logspace(-4, 4, 10).tolist()


def fit(files: TrainingFiles, options: Options) -> tuple[State, dict[str, Any]]:
    """The model file's state, and the results to print."""
    with read_on_workers(files, options) if options.scheduler else _read(files) as (X, y):
        if options.cv:
            state = _cross_validated(X, y, options)
        else:
            state = (_least_squares if options.regression else _logistic)(X, y, options)
    fitted, settings = state["attributes"], state["settings"]
    results = {"solver": fitted["solver_"], "gap": fitted["gap_"]}
    if options.cv:
        results["C"] = 1 / settings["alpha"] if options.regression else fitted["C_"]
    return state, results


@contextmanager
def _read(files: TrainingFiles) -> Iterator[tuple[Any, Any]]:
    batch = files.whole()
    files.require_room()
    yield batch.X, batch.y


def _logistic(X: Any, y: Any, options: Options) -> State:
    from fastlr.training.logistic import Settings, fit_logistic

    settings = {"C": options.C or 1.0, "l1_ratio": options.l1_ratio or 0.0, "tol": options.tol}
    running = Settings(**settings, n_jobs=options.threads, verbose=on_terminal())
    result = fit_logistic(X, y, running)
    iterations = np.array([len(result.history)], dtype=np.int32)
    return _state("LogisticRegression", settings, result, n_iter_=iterations)


def _least_squares(X: Any, y: Any, options: Options) -> State:
    from fastlr.training.least_squares import SquaresSettings, fit_least_squares

    settings = {"alpha": 1 / (options.C or 1.0), "tol": options.tol}
    running = SquaresSettings(**settings, n_jobs=options.threads, verbose=on_terminal())
    result = fit_least_squares(X, y, running)
    return _state("Ridge", settings, result, n_iter_=result.iterations, rank_=result.rank)


def _state(estimator: str, settings: State, result: Any, **attributes: Any) -> State:
    if result.warning:
        terminal.warn(result.warning)
    attributes |= {"gap_": result.gap, "solver_": result.solver, "history_": result.history}
    return estimator_state(estimator, settings, result.model, attributes)


def _cross_validated(X: Any, y: Any, options: Options) -> State:
    """Folds are shuffled, as files are often sorted. Only this imports scikit-learn."""
    from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold

    splitter = KFold if options.regression else StratifiedKFold
    folds = splitter(options.cv, shuffle=True, random_state=0)
    common = {"tol": options.tol, "n_jobs": options.threads}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        if options.regression:
            grid, scoring = {"alpha": ALPHAS}, "neg_mean_squared_error"
            search = GridSearchCV(fastlr.Ridge(**common), grid, scoring=scoring, cv=folds)
            estimator = search.set_params(error_score="raise").fit(X, y).best_estimator_
        else:
            estimator = fastlr.LogisticRegressionCV(
                cv=folds,
                l1_ratios=[options.l1_ratio or 0.0],
                verbose=on_terminal(),
                **common,
            ).fit(X, y)
            estimator.set_params(cv=options.cv, verbose=0)
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        terminal.warn(message)
    return estimator.set_params(n_jobs=None)._state()
