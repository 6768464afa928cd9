"""ElasticNetCV and LassoCV."""

from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np

from fastlr.data.matrix import FloatArray
from fastlr.estimators.cross_validated import COUNT, CrossValidated
from fastlr.estimators.lasso import ElasticNet
from fastlr.estimators.least_squares import LeastSquares
from fastlr.estimators.parameters import Interval, StrOptions
from fastlr.path.grid import Grid, as_ratios, as_values, entry_range
from fastlr.path.validation import Rows
from fastlr.problem.regularisation import Regularisation


class ElasticNetCV(CrossValidated, LeastSquares):
    """`ElasticNet`, with `alpha` and `l1_ratio` chosen by the folds' mean squared error.

    The other parameters and attributes are those of `ElasticNet`.

    Parameters
    ----------
    l1_ratio : float or sequence of float, default=0.5
    alphas : int or sequence of float, default=100
        The values, or how many to spread evenly in log from the one that just zeroes every weight.
    eps : float, default=1e-3
        The last alpha of a count, as a share of the first.
    cv : int, splitter, iterable of (train, test) or None, default=None
        None means five folds.
    select : {"best", "1se"}, default="best"
        "1se" takes the largest alpha within one standard error of the best score.
    n_alphas : int, optional
        The count, as older versions of scikit-learn take it.

    Attributes
    ----------
    alpha_, l1_ratio_ : float
    l1_ratios_ : ndarray
    alphas_ : ndarray of shape (n_alphas,) or (n_l1_ratios, n_alphas)
        Falling. A count makes a row for each ratio.
    mse_path_ : ndarray of shape (n_alphas, n_folds) or (n_l1_ratios, n_alphas, n_folds)
    scores_ : ndarray of shape (n_folds, n_l1_ratios, n_alphas)
        The same errors, negated.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> model = ElasticNetCV(l1_ratio=[0.5, 1.0]).fit(*load_diabetes(return_X_y=True))
    >>> model.l1_ratio_, round(model.alpha_, 4)
    (1.0, 0.0038)
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **ElasticNet._parameter_constraints,
        **CrossValidated._parameter_constraints,
        "l1_ratio": [Interval(Real, 0, 1, closed="both"), "array-like"],
        "alphas": [COUNT, "array-like", None],
        "n_alphas": [COUNT, None],
        "precompute": [StrOptions({"auto"}), "boolean", "array-like"],
    }
    _attributes: Any = ElasticNet._attributes

    def __init__(
        self,
        *,
        l1_ratio: Any = 0.5,
        alphas: Any = 100,
        eps: float = 1e-3,
        cv: Any = None,
        select: str = "best",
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
        n_alphas: int | None = None,
        copy_X: bool = True,
        precompute: Any = "auto",
        selection: str = "cyclic",
    ) -> None:
        self.l1_ratio, self.alphas, self.eps, self.n_alphas = l1_ratio, alphas, eps, n_alphas
        self.cv, self.select, self.fit_intercept = cv, select, fit_intercept
        self.tol, self.max_iter, self.positive = tol, max_iter, positive
        self.penalty_factor, self.bounds, self.standardize = penalty_factor, bounds, standardize
        self.features, self.n_jobs, self.backend, self.verbose = features, n_jobs, backend, verbose
        self.random_state, self.copy_X = random_state, copy_X
        self.precompute, self.selection = precompute, selection

    def _grid(self, rows: Rows | None) -> Grid:
        ratios = as_ratios(np.atleast_1d(self.l1_ratio), "l1_ratio")
        if not isinstance(self.alphas, Integral | None):
            return Grid.of("alpha", -np.sort(-as_values(self.alphas, "alpha")), ratios)
        if not ratios.all():
            raise ValueError(
                "with l1_ratio=0 no alpha zeroes every weight, so a count of alphas has no start; "
                "give a list of alphas, or use RidgeCV"
            )
        first = 1e-6
        if rows is not None:
            first, _ = entry_range(rows.problem, self._at(1.0, 1.0), self._options())
        shares = np.geomspace(1.0, self.eps, self.n_alphas or int(self.alphas or 100))
        return Grid.of("alpha", np.outer(first / ratios, shares), ratios, derived=True)

    def _fitted_grid(self) -> tuple[Grid, float, float]:
        own = vars(self)
        return Grid.of("alpha", own["alphas_"], own["l1_ratios_"]), own["alpha_"], own["l1_ratio_"]

    def _at(self, value: float, ratio: float) -> Regularisation:
        return self._elastic_net(value, ratio)

    def _results(self, rows: Rows, grid: Grid, value: float, ratio: float) -> dict[str, Any]:
        alphas = grid.values if grid.derived and len(grid.ratios) > 1 else grid.values[0].copy()
        return {"alpha_": value, "l1_ratio_": ratio, "alphas_": alphas, "l1_ratios_": grid.ratios}

    @property
    def mse_path_(self) -> FloatArray:
        return -np.squeeze(np.moveaxis(self.scores_, 0, 2))


class LassoCV(ElasticNetCV):
    """`Lasso`, with `alpha` chosen by cross-validation: `ElasticNetCV` at ``l1_ratio=1``.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> [int(LassoCV(select=rule).fit(X, y).coef_.astype(bool).sum()) for rule in ("best", "1se")]
    [9, 6]
    """

    def __init__(
        self,
        *,
        alphas: Any = 100,
        eps: float = 1e-3,
        cv: Any = None,
        select: str = "best",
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
        n_alphas: int | None = None,
        copy_X: bool = True,
        precompute: Any = "auto",
        selection: str = "cyclic",
    ) -> None:
        given = {name: it for name, it in locals().items() if name not in ("self", "__class__")}
        super().__init__(l1_ratio=1.0, **given)

    # A file holds only this class's parameters.
    l1_ratio = 1.0
