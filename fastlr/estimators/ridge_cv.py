"""RidgeCV."""

from dataclasses import replace
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from sklearn.metrics import get_scorer_names

from fastlr.backends.threads import serial_blas
from fastlr.data.matrix import FloatArray, IntArray
from fastlr.estimators.cross_validated import CrossValidated
from fastlr.estimators.least_squares import LeastSquares, Ridge
from fastlr.estimators.parameters import Interval, StrOptions
from fastlr.estimators.scoring import Scorer
from fastlr.fit import Data, Fit, Options
from fastlr.path.grid import Grid, as_values
from fastlr.path.leave_one_out import left_out
from fastlr.path.metrics import Truth
from fastlr.path.models import Packed
from fastlr.path.selection import Curve
from fastlr.path.validation import Rows
from fastlr.problem.regularisation import Regularisation


class RidgeCV(CrossValidated, LeastSquares):
    """`Ridge`, with `alpha` chosen by exact leave-one-out errors, or by folds.

    The other parameters and attributes are those of `Ridge`.

    Parameters
    ----------
    alphas : sequence of float, default=(0.1, 1.0, 10.0)
    cv : int, splitter, iterable of (train, test) or None, default=None
        None means leave-one-out. It means five shuffled folds if there are bounds, or if X has
        over 4,000 rows and over 4,000 columns in use.
    scoring : str, callable or None, default=None
        None means the mean squared error if `cv` is None, and otherwise R².
    select : {"best", "1se"}, default="best"
        "1se" takes the largest alpha within one standard error of the best score.
    alpha_per_target, store_cv_results : bool, default=False
        For leave-one-out: choose for each target alone; keep `cv_results_`.
    gcv_mode
        Accepted for scikit-learn's sake. It has no effect.

    Attributes
    ----------
    alpha_, best_score_ : float, or ndarray with `alpha_per_target`
    alphas_ : ndarray
    scores_ : ndarray of shape (n_folds, 1, n_alphas)
        Leave-one-out counts as one fold, and has `score_errors_`, the scores' standard errors.
    cv_results_ : ndarray of shape (n_samples, n_alphas) or (n_samples, n_targets, n_alphas)
        Each row's weighted squared error, or with `scoring` its prediction.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> RidgeCV(alphas=[1e-4, 1e-2, 1.0]).fit(*load_diabetes(return_X_y=True)).alpha_
    0.01
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **LeastSquares._parameter_constraints,
        **CrossValidated._parameter_constraints,
        "alphas": ["array-like", Interval(Real, 0, None, closed="left")],
        "scoring": [StrOptions(set(get_scorer_names())), callable, None],
        "alpha_per_target": ["boolean"],
        "store_cv_results": ["boolean"],
        "gcv_mode": [StrOptions({"auto", "svd", "eigen"}), None],
    }
    _unsaved = ("cv_results_",)

    def __init__(
        self,
        alphas: Any = (0.1, 1.0, 10.0),
        *,
        cv: Any = None,
        scoring: Any = None,
        select: str = "best",
        alpha_per_target: bool = False,
        store_cv_results: bool = False,
        fit_intercept: bool = True,
        tol: float | None = None,
        max_iter: int | None = None,
        positive: bool = False,
        penalty_factor: Any = None,
        bounds: Any = None,
        standardize: bool = False,
        features: Any = None,
        n_jobs: int | None = None,
        backend: str | None = None,
        verbose: int = 0,
        random_state: Any = None,
        gcv_mode: str | None = None,
    ) -> None:
        self.alphas, self.cv, self.scoring, self.select = alphas, cv, scoring, select
        self.alpha_per_target, self.store_cv_results = alpha_per_target, store_cv_results
        self.fit_intercept, self.positive, self.tol = fit_intercept, positive, tol
        self.penalty_factor, self.bounds, self.standardize = penalty_factor, bounds, standardize
        self.features, self.n_jobs, self.backend, self.verbose = features, n_jobs, backend, verbose
        self.max_iter, self.random_state, self.gcv_mode = max_iter, random_state, gcv_mode

    def _grid(self, rows: Rows | None) -> Grid:
        alphas = as_values(np.atleast_1d(self.alphas), "alpha")
        if self.cv is None and not alphas.all():
            raise ValueError(f"alphas is {self.alphas!r}; with cv=None each must be above 0")
        return Grid.of("alpha", alphas, np.zeros(1))

    def _fitted_grid(self) -> tuple[Grid, Any, float]:
        return Grid.of("alpha", vars(self)["alphas_"], np.zeros(1)), vars(self)["alpha_"], 0.0

    def _at(self, value: Any, ratio: float) -> Regularisation:
        return self._regularisation(0.0, 2.0 * value, 2.0)

    def _plain(self, value: float, ratio: float) -> Ridge:
        return Ridge(value)

    def _results(self, rows: Rows, grid: Grid, value: Any, ratio: float) -> dict[str, Any]:
        return {"alpha_": value, "alphas_": grid.as_given(grid.values[0])}

    def _more_results(self, curve: Curve, iterations: IntArray) -> dict[str, Any]:
        return {"best_score_": float(curve.means[curve.chosen(self.select)])}

    def _scoring(self) -> Any:
        return self.scoring or ("neg_mean_squared_error" if self.cv is None else "r2")

    def _folds(
        self, data: Data, rows: Rows, splitting: dict[str, Any]
    ) -> list[tuple[IntArray, IntArray]]:
        if self.cv is not None:
            return super()._folds(data, rows, splitting)
        # Leave-one-out is blind to the rows' order, so what stands in for it must be too.
        random = np.random.default_rng(self._options().seed)
        fold = random.permutation(rows.given.shape[0]) % 5
        return rows.folds([(fold != k, fold == k) for k in np.unique(fold)])

    def _search(
        self,
        data: Data,
        rows: Rows,
        grid: Grid,
        options: Options,
        splitting: dict[str, Any],
        scoring: dict[str, Any],
    ) -> tuple[Fit, dict[str, Any]]:
        found = left_out(rows.problem, grid.values[0], options) if self.cv is None else None
        if found is None:
            if self.alpha_per_target or self.store_cv_results:
                raise ValueError(
                    "alpha_per_target and store_cv_results need leave-one-out errors, and so "
                    "cv=None, no bounds, and at most 4,000 rows or 4,000 columns"
                )
            return super()._search(data, rows, grid, options, splitting, scoring)
        models = found.models(self._at(1.0, 0.0), options)
        together, *each = curves = found.curves()
        stored = found.table() if self.store_cv_results or self.scoring else None
        if self.scoring is not None:
            truth = Truth.of(data.y, rows.given.weights, models[0])
            stored = truth.y[:, None] - stored
            together, *each = (
                self._scored(curve, truth, stored, [k - 1] if k else slice(None), scoring)
                if k == 0 or self.alpha_per_target
                else curve
                for k, curve in enumerate(curves)
            )
        judged = each if self.alpha_per_target and len(each) > 1 else [together]
        for curve in judged:
            self._warn_of_edge(curve, grid)
        places = [curve.chosen(self.select)[1] for curve in judged]
        scores = np.array([it.means[0, k] for it, k in zip(judged, places, strict=True)])
        value, best = (it if len(it) > 1 else it.item() for it in (grid.values[0, places], scores))
        with serial_blas():
            result = rows.problem.solve(self._at(value, 0.0), options, models[places[0]])
        attributes = self._results(rows, grid, value, 0.0) | {
            "best_score_": best,
            "scores_": grid.as_given(together.means[None]),
            "score_errors_": grid.as_given(together.errors[0]),
            "_paths": [[[tuple(Packed.of(model)) for model in models]]],
        }
        if self.store_cv_results and stored is not None:
            stored = stored if self.scoring else rows.given.weights[:, None, None] * stored**2
            table = grid.as_given(stored.swapaxes(1, 2))
            attributes["cv_results_"] = table[:, 0] if data.y.ndim == 1 else table
        return result, attributes

    def _scored(
        self, curve: Curve, truth: Truth, predictions: FloatArray, targets: Any, params: Any
    ) -> Curve:
        """The curve by `scoring`, which sees all the left-out predictions at once."""
        scorer, own = Scorer(self.scoring, self._wrapped), replace(truth, y=truth.y[:, targets])
        scores = [
            scorer.of_scores(own, it[:, targets], params) for it in predictions.swapaxes(0, 1)
        ]
        if self.scoring == "neg_mean_squared_error":
            return replace(
                curve, means=np.array([scores]), errors=curve.errors / truth.weights.mean()
            )
        return scorer.curve(np.array([[scores]]), curve.neg_losses[None])
