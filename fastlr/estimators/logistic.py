"""LogisticRegression."""

import math
import warnings
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval, StrOptions

from fastlr.estimators.base import LinearClassifier
from fastlr.estimators.summaries import Summarised
from fastlr.solvers import choose
from fastlr.training.logistic import Fit, Settings, fit_logistic

# These all mean "auto".
SKLEARN_SOLVERS = ("lbfgs", "liblinear", "newton-cg", "newton-cholesky", "sag", "saga")


class ExactClassifier(Summarised, LinearClassifier):
    """What LogisticRegression and LogisticRegressionCV share."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **LinearClassifier._parameter_constraints,
        "penalty": [StrOptions({"auto", "l1", "l2", "elasticnet"}), None],
        "class_weight": [dict, StrOptions({"balanced"}), None],
        "solver": [StrOptions({"auto", *choose.NAMES, *SKLEARN_SOLVERS})],
        "tol": [Interval(Real, 0, None, closed="left"), None],
        "max_iter": [Interval(Integral, 0, None, closed="left"), None],
        "dual": ["boolean"],
        "intercept_scaling": [Interval(Real, 0, None, closed="neither")],
    }
    penalty: str | None
    class_weight: Any
    solver: str
    tol: float | None
    max_iter: int | None

    def _l1_ratio(self, given: float | None) -> float:
        """`penalty` wins over the ratio."""
        if self.penalty == "elasticnet" and given is None:
            raise ValueError("l1_ratio must be specified when penalty is 'elasticnet'")
        return {"l1": 1.0, "l2": 0.0}.get(self.penalty or "l2", float(given or 0.0))

    def _settings(self, C: float, l1_ratio: float) -> Settings:
        # The optimum does not depend on the seed, so with none given, fits repeat exactly.
        seed = self.random_state or 0
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31)
        return Settings(
            C=math.inf if self.penalty is None else float(C),
            l1_ratio=l1_ratio,
            fit_intercept=bool(self.fit_intercept),
            class_weight=self.class_weight,
            solver="auto" if self.solver in SKLEARN_SOLVERS else self.solver,
            tol=self.tol,
            max_iter=self.max_iter,
            seed=int(seed),
            verbose=bool(self.verbose),
            backend=self.backend,
            n_jobs=self.n_jobs,
        )

    def _adopt(self, fit: Fit, **attributes: Any) -> Self:
        # The warning comes first: where it is an error, the earlier model stays.
        if fit.warning:
            warnings.warn(fit.warning, ConvergenceWarning, stacklevel=3)
        self.__dict__.update(
            attributes, _model=fit.model, gap_=fit.gap, solver_=fit.solver, history_=fit.history
        )
        return self


class LogisticRegression(ExactClassifier):
    """Binary and softmax logistic regression, fitted to its optimum.

    Minimises ``C * sum(weight * log loss) + l1_ratio * |w|_1 + (1 - l1_ratio) * |w|^2 / 2``.
    The intercept is never penalised.

    Parameters
    ----------
    penalty : {"auto", "l1", "l2", "elasticnet", None}, default="auto"
        "auto" and "elasticnet" read `l1_ratio`. The others override it. None means no penalty.
    C : float, default=1.0
        The inverse strength of the penalty. `numpy.inf` means no penalty.
    l1_ratio : float, default=0.0
        The share of L1 in the penalty.
    tol : float or None, default=None
        A limit on `gap_`. None means 1e-6, and also that no coefficient's own Newton step would
        move a typical score by more than 1e-3. A number below 1e-6 keeps that second test.
    fit_intercept : bool, default=True
    class_weight : dict, "balanced" or None, default=None
        Multiplies the sample weights.
    random_state : int, RandomState or None, default=None
        Seeds the order in which rows or columns are visited. None is a fixed seed.
    solver : str, default="auto"
        scikit-learn's names also mean "auto". To start with a given method, name it: "dual",
        "quasi-newton", "cholesky", "cg" or "proximal".
    max_iter : int or None, default=None
        A limit on the outer iterations of all solvers together.
    verbose : int, default=0
        Show a progress bar.
    warm_start : bool, default=False
        Start from the last fit, if it has the same shape.
    n_jobs : int or None, default=None
        Threads. None means the cores that this process may use.
    backend : {"cython", "numba", "python"} or None, default=None
    dual, intercept_scaling
        Accepted so that programs written for scikit-learn run. They have no effect.

    Attributes
    ----------
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
    intercept_ : ndarray of shape (1,) or (n_classes,)
    classes_ : ndarray of shape (n_classes,)
    gap_ : float
        A bound on (objective - minimum) / minimum. With pure L1, and with no penalty on many
        columns, it is an estimate.
    solver_ : str
        The solvers that ran, joined by "+".
    n_iter_ : ndarray of shape (1,)
    history_ : list of dict
        `solver`, `seconds`, `objective` and `gap` for each iteration.

    Examples
    --------
    >>> from fastlr import LogisticRegression
    >>> model = LogisticRegression().fit([[2020], [2020], [2021], [2021], [2021]], [0, 0, 0, 1, 1])
    >>> model.predict_proba([[2021]]).round(2)
    array([[0.54, 0.46]])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **ExactClassifier._parameter_constraints,
        "C": [Interval(Real, 0, None, closed="right")],
        "l1_ratio": [Interval(Real, 0, 1, closed="both"), None],
        "warm_start": ["boolean"],
    }

    def __init__(
        self,
        penalty: str | None = "auto",
        *,
        C: float = 1.0,
        l1_ratio: float | None = 0.0,
        tol: float | None = None,
        fit_intercept: bool = True,
        class_weight: Any = None,
        random_state: Any = None,
        solver: str = "auto",
        max_iter: int | None = None,
        verbose: int = 0,
        warm_start: bool = False,
        n_jobs: int | None = None,
        backend: str | None = None,
        dual: bool = False,
        intercept_scaling: float = 1.0,
    ) -> None:
        self.penalty = penalty
        self.C = C
        self.l1_ratio = l1_ratio
        self.tol = tol
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.random_state = random_state
        self.solver = solver
        self.max_iter = max_iter
        self.verbose = verbose
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.backend = backend
        self.dual = dual
        self.intercept_scaling = intercept_scaling

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to a dense or sparse matrix, or a data frame. A weight counts repeats of its row."""
        self._validate_params()
        self._warn_of_overridden()
        settings = self._settings(self.C, self._l1_ratio(self.l1_ratio))
        start = self._model if self.warm_start and self.__sklearn_is_fitted__() else None
        fit = fit_logistic(X, self._target(y), settings, sample_weight, start)
        return self._adopt(fit, n_iter_=np.array([len(fit.history)], dtype=np.int32))

    def _warn_of_overridden(self) -> None:
        """A search over a parameter that `penalty` overrides would fit one model many times."""
        if self.penalty is None and self.C not in (1.0, math.inf):
            message = f"Setting penalty=None will ignore the C of {self.C}; leave one of them out"
            warnings.warn(message, stacklevel=3)
        elif self.l1_ratio and self.penalty and self.l1_ratio != self._l1_ratio(self.l1_ratio):
            message = (
                f"Inconsistent values: penalty={self.penalty} with l1_ratio={self.l1_ratio}. "
                "The penalty wins; leave it out to use l1_ratio"
            )
            warnings.warn(message, stacklevel=3)
