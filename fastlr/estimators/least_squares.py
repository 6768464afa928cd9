"""LinearRegression and Ridge."""

import warnings
from numbers import Integral, Real
from typing import Any, ClassVar, Self

from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils._param_validation import Interval, StrOptions

from fastlr.estimators.base import LinearModel
from fastlr.estimators.summaries import Summarised
from fastlr.training.least_squares import SquaresSettings, fit_least_squares

SOLVER_NAMES = {"auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs"}


class LeastSquares(Summarised, MultiOutputMixin, RegressorMixin, LinearModel):
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **LinearModel._parameter_constraints,
        "tol": [Interval(Real, 0, None, closed="left"), None],
        "max_iter": [Interval(Integral, 1, None, closed="left"), None],
        "copy_X": ["boolean"],
        "positive": ["boolean"],
    }
    tol: float | None
    max_iter: int | None
    positive: bool

    def _alpha(self) -> Any:
        return 0.0

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Find the coefficients.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_samples, n_features)
        y : array of shape (n_samples,) or (n_samples, n_targets)
        sample_weight : array of shape (n_samples,), optional
            A weight counts repeats of its row.
        """
        self._validate_params()
        if self.positive:
            raise ValueError("positive=True is not supported; use scikit-learn's estimator for it")
        settings = SquaresSettings(
            self._alpha(),
            self.fit_intercept,
            self.tol,
            self.max_iter,
            self.backend,
            self.n_jobs,
            self.verbose,
        )
        result = fit_least_squares(X, self._target(y, several=True), settings, sample_weight)
        if result.warning:
            warnings.warn(result.warning, ConvergenceWarning, stacklevel=2)
        self.solver_, self.n_iter_, self.gap_ = result.solver, result.iterations, result.gap
        self.rank_, self.history_, self._model = result.rank, result.history, result.model
        return self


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
        The most iterations for each target.
    copy_X, positive, random_state
        Accepted for scikit-learn's sake. X is never changed, `positive` must be False, and
        nothing is random.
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
        Which of "cholesky", "qr", "dual", "dual-cd" and "cg" ran, joined by "+".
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

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float | None = None,
        max_iter: int | None = None,
        positive: bool = False,
        n_jobs: int | None = None,
        backend: str | None = None,
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self.fit_intercept, self.copy_X, self.positive = fit_intercept, copy_X, positive
        self.tol, self.max_iter, self.random_state = tol, max_iter, random_state
        self.n_jobs, self.backend, self.verbose = n_jobs, backend, verbose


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
        n_jobs: int | None = None,
        backend: str | None = None,
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self.alpha, self.solver = alpha, solver
        self.fit_intercept, self.copy_X, self.positive = fit_intercept, copy_X, positive
        self.tol, self.max_iter, self.random_state = tol, max_iter, random_state
        self.n_jobs, self.backend, self.verbose = n_jobs, backend, verbose

    def _alpha(self) -> Any:
        return self.alpha

    def _target(self, y: Any, several: bool = False) -> Any:
        """scikit-learn's Ridge takes a lone column as a vector, unlike its LinearRegression."""
        y = super()._target(y, several)
        return y[:, 0] if y.shape[1:] == (1,) else y
