"""LogisticRegression."""

import math
import warnings
from numbers import Real
from typing import Any, ClassVar

from fastlr.estimators.base import LinearClassifier
from fastlr.estimators.exact import ExactModel
from fastlr.estimators.parameters import Interval, StrOptions
from fastlr.families.classes import Logistic
from fastlr.fit import Options
from fastlr.problem.regularisation import Regularisation
from fastlr.solvers.driver import SOLVERS

# These all mean "auto".
SKLEARN_SOLVERS = {"lbfgs", "liblinear", "newton-cg", "newton-cholesky", "sag", "saga"}
SKLEARN_SOLVERS |= {"newton-cd", "newton-cd-gram"}


class ExactClassifier(ExactModel, LinearClassifier):
    """What LogisticRegression and LogisticRegressionCV share."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **ExactModel._parameter_constraints,
        "penalty": [StrOptions({"auto", "l1", "l2", "elasticnet"}), None],
        "class_weight": [dict, StrOptions({"balanced"}), None],
        "targets": [StrOptions({"labels", "probabilities"})],
        "solver": [StrOptions({"auto", *SOLVERS, *SKLEARN_SOLVERS})],
        "dual": ["boolean"],
        "intercept_scaling": [Interval(Real, 0, None, closed="neither")],
        "multi_class": [StrOptions({"auto", "deprecated", "multinomial", "ovr"})],
    }
    penalty: str | None
    class_weight: Any
    targets: str
    bounds: Any
    solver: str

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _family(self) -> Logistic:
        separate, bounded = getattr(self, "multi_class", "") == "ovr", self.bounds is not None
        return Logistic(self.targets, self.class_weight, separate, bounded)

    def _options(self) -> Options:
        options = super()._options()
        return options if self.solver in SKLEARN_SOLVERS else options._replace(solver=self.solver)

    def _l1_ratio(self, given: float | None) -> float:
        """`penalty` wins over the ratio."""
        if self.penalty == "elasticnet" and given is None:
            raise ValueError("l1_ratio must be specified when penalty is 'elasticnet'")
        return {"l1": 1.0, "l2": 0.0}.get(self.penalty or "l2", float(given or 0.0))

    def _penalty_at(self, C: float, l1_ratio: float) -> Regularisation:
        if self.penalty is None or math.isinf(C):
            return self._regularisation(0.0, 0.0, 1.0)
        return self._regularisation(l1_ratio, 1.0 - l1_ratio, float(C))


class LogisticRegression(ExactClassifier):
    """Binary, softmax and multi-label logistic regression, fitted to its optimum.

    Minimises ``C * sum(weight * log loss) + l1_ratio * |w|_1 + (1 - l1_ratio) * |w|^2 / 2``.
    The intercept is never penalised.

    Parameters
    ----------
    penalty : {"auto", "l1", "l2", "elasticnet", None}, default="auto"
        "auto" and "elasticnet" read `l1_ratio`. The others override it. None means no penalty.
    C : float, default=1.0
        The inverse strength of the penalty. `numpy.inf` means no penalty.
    alpha : float, optional
        scikit-learn's newer way to say it: the strength of the penalty beside the mean loss.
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
        Start from the last fit. A frame's columns and levels are matched by name.
    targets : {"labels", "probabilities"}, default="labels"
        With "labels", a 0/1 matrix as y has a column for each of several labels. With
        "probabilities", y is a share in [0, 1] or rows that sum to 1, and trials are weights.
    penalty_factor : array or dict, optional
        Multiplies each column's whole penalty; 0 frees it. A dict is ``{column: factor}``.
    bounds : tuple or dict, optional
        ``(low, high)`` of numbers, arrays or None, or ``{column: (low, high)}``.
    standardize : bool, default=False
        Penalise as if the columns had unit variance. `coef_` stays in their own units.
    features : description or dict, optional
        How raw text and columns are encoded; see `Text`, `Category` and `Number`.
    n_jobs : int or None, default=None
        Threads. None means the cores that this process may use.
    backend : {"cython", "numba", "python"} or None, default=None
    dual, intercept_scaling, multi_class
        Accepted so that programs written for scikit-learn run. They have no effect, and
        ``multi_class="ovr"`` is refused for more than two classes.

    Attributes
    ----------
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
    intercept_ : ndarray of shape (1,) or (n_classes,)
    classes_ : ndarray of shape (n_classes,)
    gap_ : float
        A bound on (objective - minimum) / minimum. With thousands of unpenalised columns it is
        an estimate.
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
        "alpha": [Interval(Real, 0, None, closed="left"), None],
    }

    def __init__(
        self,
        penalty: str | None = "auto",
        *,
        C: float = 1.0,
        alpha: float | None = None,
        l1_ratio: float | None = 0.0,
        tol: float | None = None,
        fit_intercept: bool = True,
        class_weight: Any = None,
        random_state: Any = None,
        solver: str = "auto",
        max_iter: int | None = None,
        verbose: int = 0,
        warm_start: bool = False,
        targets: str = "labels",
        penalty_factor: Any = None,
        bounds: Any = None,
        standardize: bool = False,
        features: Any = None,
        n_jobs: int | None = None,
        backend: str | None = None,
        dual: bool = False,
        intercept_scaling: float = 1.0,
        multi_class: str = "auto",
    ) -> None:
        self.penalty, self.C, self.alpha, self.l1_ratio = penalty, C, alpha, l1_ratio
        self.fit_intercept, self.class_weight, self.targets = fit_intercept, class_weight, targets
        self.penalty_factor, self.bounds, self.standardize = penalty_factor, bounds, standardize
        self.solver, self.tol, self.max_iter, self.warm_start = solver, tol, max_iter, warm_start
        self.features, self.random_state, self.verbose = features, random_state, verbose
        self.n_jobs, self.backend = n_jobs, backend
        self.dual, self.intercept_scaling, self.multi_class = dual, intercept_scaling, multi_class

    def _penalty(self) -> Regularisation:
        ratio = self._l1_ratio(self.l1_ratio)
        if self.alpha is None or self.penalty is None:
            return self._penalty_at(self.C, ratio)
        if self.C != 1.0:
            raise ValueError(f"alpha is {self.alpha} and C is {self.C}; give only one of them")
        return self._elastic_net(self.alpha, ratio)

    def _validate_params(self) -> None:
        super()._validate_params()
        self._warn_of_overridden()

    def _warn_of_overridden(self) -> None:
        """A search over a parameter that `penalty` overrides would fit one model many times."""
        if self.penalty is None and self.C not in (1.0, math.inf):
            message = f"Setting penalty=None will ignore the C of {self.C}; leave one of them out"
            warnings.warn(message, stacklevel=4)
        elif self.l1_ratio and self.penalty and self.l1_ratio != self._l1_ratio(self.l1_ratio):
            message = (
                f"Inconsistent values: penalty={self.penalty} with l1_ratio={self.l1_ratio}. "
                "The penalty wins; leave it out to use l1_ratio"
            )
            warnings.warn(message, stacklevel=4)
