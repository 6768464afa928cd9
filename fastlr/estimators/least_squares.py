"""LinearRegression and Ridge."""

from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from sklearn.base import MultiOutputMixin

from fastlr.estimators.base import LinearRegressor
from fastlr.estimators.exact import ExactModel
from fastlr.estimators.parameters import Interval, StrOptions
from fastlr.families.gaussian import Gaussian
from fastlr.fit import Fit
from fastlr.problem.regularisation import Regularisation

SOLVER_NAMES = {"auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs"}


class LeastSquares(MultiOutputMixin, ExactModel, LinearRegressor):
    """What the exact regressors share."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **ExactModel._parameter_constraints,
        "max_iter": [Interval(Integral, 1, None, closed="left"), None],
        "copy_X": ["boolean"],
        "positive": ["boolean"],
    }
    # In scikit-learn only LinearRegression keeps a lone column of targets as a column.
    _keeps_column = False

    def _family(self) -> Gaussian:
        return Gaussian()

    def _attributes(self, result: Fit) -> dict[str, Any]:
        iterations = np.resize(result.iterations, result.parameters.shape[1])
        return {"n_iter_": iterations, "rank_": result.rank}

    def _target(self, y: Any, several: bool = True, X: Any = None) -> Any:
        y = super()._target(y, True, X)
        return y[:, 0] if y.shape[1:] == (1,) and not self._keeps_column else y


class LinearRegression(LeastSquares):
    """Ordinary least squares: minimises sum(s (y - X w - b)^2), for sample weights s.

    If the columns depend on each other, or outnumber the rows, it gives the shortest such w.

    Parameters
    ----------
    fit_intercept : bool, default=True
    tol : float, optional
        The relative gap to the optimum at which an iterative solver stops. None asks for 1e-10,
        and for a test on each coefficient. A factorisation always gives all the digits it can.
    max_iter : int, optional
        The most outer iterations for each target.
    positive : bool, default=False
        Keep every coefficient at 0 or above.
    bounds, features
        As in `LogisticRegression`.
    copy_X, random_state
        Accepted for scikit-learn's sake. X is never changed, and the optimum is not random.
    n_jobs : int, optional
        Threads. None means the cores that the process may use.
    backend : {"cython", "numba", "python"}, optional
    verbose : int, default=0
        Whether to show a progress bar.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    intercept_ : float or ndarray of shape (n_targets,)
    rank_ : int or None
        The rank of X, once centred if there is an intercept. None after an iterative solver.
    solver_ : str
        Which of "cholesky", "qr", "rows", "dual", "cg" and "proximal" ran, joined by "+".
    gap_ : float
        How far the objective may be above its minimum, as a share of it.
    n_iter_ : ndarray of shape (n_targets,)
    history_ : list of dict
        `solver`, `seconds`, `objective` and `gap` for each iteration, one target after another.

    Examples
    --------
    >>> model = LinearRegression().fit([[1.0, 2.0], [2.0, 4.0], [3.0, 6.0]], [6.0, 11.0, 16.0])
    >>> model.coef_.round(9), model.rank_
    (array([1., 2.]), 1)
    """

    _keeps_column = True

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float | None = None,
        max_iter: int | None = None,
        positive: bool = False,
        bounds: Any = None,
        features: Any = None,
        n_jobs: int | None = None,
        backend: str | None = None,
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self.fit_intercept, self.copy_X, self.positive = fit_intercept, copy_X, positive
        self.tol, self.max_iter, self.random_state = tol, max_iter, random_state
        self.n_jobs, self.backend, self.verbose = n_jobs, backend, verbose
        self.bounds, self.features = bounds, features

    def _penalty(self) -> Regularisation:
        return self._regularisation(0.0, 0.0, 2.0)


class Ridge(LeastSquares):
    """Minimises sum(s (y - X w - b)^2) + alpha |w|^2, for sample weights s.

    The other parameters and the attributes are those of `LinearRegression`.

    Parameters
    ----------
    alpha : float or array of shape (n_targets,), default=1.0
    tol : float, optional
        The relative gap to the optimum at which an iterative solver stops. None asks for 1e-7,
        and for a test on each coefficient.
    solver : str, default="auto"
        scikit-learn's names are accepted, and all mean "auto".
    penalty_factor, standardize
        As in `LogisticRegression`.

    Examples
    --------
    >>> Ridge(alpha=2.0).fit([[-1.0], [1.0]], [-2.0, 2.0]).coef_.round(9)
    array([1.])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **LeastSquares._parameter_constraints,
        "alpha": [Interval(Real, 0, None, closed="left"), "array-like"],
        "solver": [StrOptions(SOLVER_NAMES)],
    }

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float | None = None,
        max_iter: int | None = None,
        solver: str = "auto",
        positive: bool = False,
        penalty_factor: Any = None,
        standardize: bool = False,
        bounds: Any = None,
        features: Any = None,
        n_jobs: int | None = None,
        backend: str | None = None,
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self.alpha, self.solver = alpha, solver
        self.penalty_factor, self.standardize = penalty_factor, standardize
        self.fit_intercept, self.copy_X, self.positive = fit_intercept, copy_X, positive
        self.tol, self.max_iter, self.random_state = tol, max_iter, random_state
        self.n_jobs, self.backend, self.verbose = n_jobs, backend, verbose
        self.bounds, self.features = bounds, features

    def _penalty(self) -> Regularisation:
        alphas = np.array(self.alpha, dtype=np.float64, ndmin=1)
        if alphas.ndim != 1 or not (np.isfinite(alphas) & (alphas >= 0)).all():
            raise ValueError(
                f"alpha is {self.alpha!r}; give a finite number from 0 up, or one for each target"
            )
        return self._regularisation(0.0, 2.0 * (alphas.item() if len(alphas) == 1 else alphas), 2.0)
