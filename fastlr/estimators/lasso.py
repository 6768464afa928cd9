"""ElasticNet and Lasso."""

from numbers import Real
from typing import Any, ClassVar

import numpy as np

from fastlr.estimators.least_squares import LeastSquares
from fastlr.estimators.parameters import Interval, StrOptions
from fastlr.fit import Fit
from fastlr.problem.regularisation import Regularisation


class ElasticNet(LeastSquares):
    """Least squares with L1 and L2 penalties, fitted to its optimum.

    Minimises ``mean((y - X w - b)^2) / 2 + alpha * (l1_ratio |w|_1 + (1 - l1_ratio) |w|^2 / 2)``,
    where the mean is weighted. The other parameters and attributes are those of `Ridge`.

    Parameters
    ----------
    alpha : float, default=1.0
    l1_ratio : float, default=0.5
    tol : float, optional
        A limit on `gap_`. None asks for 1e-6, and for a test on each coefficient.
    warm_start : bool, default=False
    precompute, selection
        Accepted for scikit-learn's sake. They have no effect.

    Attributes
    ----------
    gap_ : float
        A bound on (objective - minimum) / minimum.
    dual_gap_ : float
        The same bound, not divided by the minimum.
    n_iter_ : int, or a list with one for each target
    sparse_coef_ : sparse matrix of shape (n_targets, n_features)

    Examples
    --------
    >>> ElasticNet(alpha=1.0).fit([[-1.0], [1.0]], [-2.0, 2.0]).coef_.round(6)
    array([1.])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **LeastSquares._parameter_constraints,
        "alpha": [Interval(Real, 0, None, closed="left")],
        "l1_ratio": [Interval(Real, 0, 1, closed="both")],
        "precompute": ["boolean", "array-like"],
        "selection": [StrOptions({"cyclic", "random"})],
    }

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 0.5,
        fit_intercept: bool = True,
        tol: float | None = None,
        max_iter: int | None = None,
        warm_start: bool = False,
        positive: bool = False,
        penalty_factor: Any = None,
        bounds: Any = None,
        standardize: bool = False,
        features: Any = None,
        n_jobs: int | None = None,
        backend: str | None = None,
        verbose: int = 0,
        random_state: Any = None,
        copy_X: bool = True,
        precompute: Any = False,
        selection: str = "cyclic",
    ) -> None:
        self.alpha, self.l1_ratio, self.fit_intercept = alpha, l1_ratio, fit_intercept
        self.tol, self.max_iter, self.warm_start, self.positive = (
            tol,
            max_iter,
            warm_start,
            positive,
        )
        self.penalty_factor, self.bounds, self.standardize = penalty_factor, bounds, standardize
        self.features, self.n_jobs, self.backend, self.verbose = features, n_jobs, backend, verbose
        self.random_state, self.copy_X = random_state, copy_X
        self.precompute, self.selection = precompute, selection

    def _penalty(self) -> Regularisation:
        return self._elastic_net(float(self.alpha), float(self.l1_ratio))

    def _attributes(self, result: Fit) -> dict[str, Any]:
        counts = np.resize(result.iterations, result.parameters.shape[1]).tolist()
        value = max((record["objective"] for record in result.history[-1:]), default=0.0)
        dual_gap = value * min(result.gap, 1.0)
        return {"n_iter_": counts if len(counts) > 1 else counts[0], "dual_gap_": dual_gap}

    @property
    def sparse_coef_(self) -> Any:
        from scipy.sparse import csr_matrix

        return csr_matrix(np.atleast_2d(self.coef_))


class Lasso(ElasticNet):
    """Minimises ``mean((y - X w - b)^2) / 2 + alpha * |w|_1``: `ElasticNet` at ``l1_ratio=1``.

    Examples
    --------
    >>> Lasso(alpha=0.5).fit([[-1.0, 0.1], [1.0, -0.1]], [-2.0, 2.0]).coef_.round(6) + 0.0
    array([1.5, 0. ])
    """

    l1_ratio = 1.0

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        tol: float | None = None,
        max_iter: int | None = None,
        warm_start: bool = False,
        positive: bool = False,
        penalty_factor: Any = None,
        bounds: Any = None,
        standardize: bool = False,
        features: Any = None,
        n_jobs: int | None = None,
        backend: str | None = None,
        verbose: int = 0,
        random_state: Any = None,
        copy_X: bool = True,
        precompute: Any = False,
        selection: str = "cyclic",
    ) -> None:
        given = {
            name: value for name, value in locals().items() if name not in ("self", "__class__")
        }
        super().__init__(l1_ratio=1.0, **given)
