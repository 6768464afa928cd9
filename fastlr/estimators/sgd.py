"""SGDClassifier and SGDRegressor."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import RegressorMixin
from sklearn.utils._param_validation import StrOptions

from fastlr.data.matrix import FloatArray
from fastlr.data.targets import as_labels, encode_labels
from fastlr.data.weights import LOSSES
from fastlr.estimators.base import LinearClassifier
from fastlr.estimators.online import OnlineModel
from fastlr.training.online import distinct

# A third of scikit-learn's, which underfits tf-idf rows. Much less overfits crossed categories.
ALPHA = 3e-5


class SGDClassifier(OnlineModel, LinearClassifier):
    """Binary and softmax classification by stochastic gradient descent.

    Minimises ``sum(weight * loss) / sum(weight) + alpha * R(w)``, where ``R(w)`` is
    ``r * |w|_1 + (1 - r) * |w|^2 / 2``. A step costs only its row's non-zeros.

    Parameters
    ----------
    loss : {"log_loss", "squared_error", "sigmoid_squared"}, default="log_loss"
        "squared_error" regresses on labels of -1 and 1, and gives no probabilities.
        "sigmoid_squared" is (y - sigmoid(score))^2, for two classes.
    penalty : {"l2", "l1", "elasticnet", None}, default="l2"
        Sets r to 0, 1 or `l1_ratio`, or drops the penalty. The intercept is never penalised.
    alpha : float, default=3e-5
    l1_ratio : float, default=0.15
    fit_intercept : bool, default=True
    max_iter : int, default=1000
        The most epochs that `fit` runs.
    tol : float or None, default=1e-3
        `fit` stops after `n_iter_no_change` epochs in a row whose loss is not this much below
        the best before them. None runs all of `max_iter`.
    shuffle : bool, default=True
    verbose : int, default=0
        Show a progress bar.
    n_jobs : int or None, default=None
        Threads for checking and scoring matrices. The steps are taken in order, on one.
    random_state : int, RandomState or None, default=None
    learning_rate : {"auto", "gentle", "constant", "invscaling", "optimal"}, default="auto"
        "auto" gives each feature its own step size, and needs neither tuning nor scaled columns.
        "gentle" is the same with shorter steps, for a single pass over two classes.
        The others are ``eta0``, ``eta0 / t**power_t`` and ``1 / (alpha * (t0 + t))``.
    eta0 : float, default=0.01
    power_t : float, default=0.5
    early_stopping : bool, default=False
        Judge `tol` by the loss on held-out rows.
    validation_fraction : float, default=0.1
    n_iter_no_change : int, default=5
    class_weight : dict, "balanced" or None, default=None
        Multiplies the sample weights.
    warm_start : bool, default=False
        `fit` goes on from the present model.
    average : bool or int, default=False
        The model is the mean of the weights after each step; from this step on, if an integer.
    grow : bool, default=False
        Add new classes and columns as they arrive.
    backend : {"cython", "numba", "python"} or None, default=None

    Attributes
    ----------
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
        Read-only; assign a new array to change it.
    intercept_ : ndarray of shape (1,) or (n_classes,)
    classes_ : ndarray of shape (n_classes,)
    n_iter_ : int
    t_ : float
    history_ : list of dict
        For each epoch of the last `fit` or `partial_fit`: "epoch", "seconds", "loss" (the mean
        over rows, each just before its step) and, with early stopping, "validation_loss".

    Examples
    --------
    >>> model = SGDClassifier(grow=True)
    >>> for x, y in [({0: 1.0}, "ham"), ({7: 2.0}, "spam")] * 10:
    ...     model = model.learn_one(x, y)
    >>> print(model.predict_one({7: 1.0}))
    spam
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **OnlineModel._parameter_constraints,
        "loss": [StrOptions(set(LOSSES))],
        "class_weight": [dict, StrOptions({"balanced"}), None],
    }

    def __init__(
        self,
        loss: str = "log_loss",
        *,
        penalty: str | None = "l2",
        alpha: float = ALPHA,
        l1_ratio: float = 0.15,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 1e-3,
        shuffle: bool = True,
        verbose: int = 0,
        n_jobs: int | None = None,
        random_state: Any = None,
        learning_rate: str = "auto",
        eta0: float = 0.01,
        power_t: float = 0.5,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        class_weight: Any = None,
        warm_start: bool = False,
        average: bool | int = False,
        grow: bool = False,
        backend: str | None = None,
    ) -> None:
        self._keep(locals())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = self.loss != "sigmoid_squared"
        return tags

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Make one pass over a batch. The first call needs all the `classes`, unless `grow`."""
        self._learn_batch(X, y, classes, sample_weight)
        return self

    def predict_one(self, x: Any) -> Any:
        """`predict` for one row: an `{index: value}` dict, a SparseVector, or a matrix's row."""
        learner = self._learner
        if learner is None or learner.classes is None:
            return super().predict_one(x)
        scores = self._scores_of(learner, x, False)
        best = int(scores.argmax()) if len(scores) > 1 else int(scores.item() > 0)
        return learner.classes[min(best, len(learner.classes) - 1)]

    def predict_proba_one(self, x: Any) -> FloatArray:
        """`predict_proba` for one row, in any form that `predict_one` takes."""
        learner = self._learner
        if learner is None or learner.classes is None or learner.settings.loss == "squared_error":
            return super().predict_proba_one(x)
        probabilities = self._scores_of(learner, x, True)
        return probabilities if len(learner.classes) > 1 else np.ones(1)

    @property
    def classes_(self) -> NDArray[Any] | None:
        return self._learner.classes if self._learner else self._fitted().classes_

    @classes_.setter
    def classes_(self, classes: Any) -> None:
        self._assign(classes_=np.asarray(classes))

    def _has_probabilities(self) -> bool:
        return self.loss != "squared_error"

    def _classes_in(self, y: Any, rows: int) -> NDArray[Any]:
        return self._enough(encode_labels(as_labels(y, rows))[0], "y")

    def _first_classes(self, classes: Any) -> NDArray[Any]:
        if classes is not None:
            return self._enough(distinct(classes), "classes")
        if not self.grow:
            raise ValueError(
                "classes must be passed on the first call to partial_fit, or grow=True"
            )
        return np.array([])

    def _enough(self, classes: NDArray[Any], name: str) -> NDArray[Any]:
        if len(classes) < 2 and not self.grow:
            raise ValueError(
                f"{name} has only one class, {classes.tolist()}; a classifier needs at least two"
            )
        return classes


class SGDRegressor(RegressorMixin, OnlineModel):
    """Least squares by stochastic gradient descent.

    The loss is half the squared error. The parameters and attributes are those of
    `SGDClassifier`, without `class_weight` and `classes_`; `power_t` is 0.25 by default, and
    `coef_` is a vector.

    Examples
    --------
    >>> X = np.arange(0.0, 1000.0, 10.0)[:, None]
    >>> model = SGDRegressor(random_state=0).fit(X, 2 * X[:, 0] + 1)
    >>> round(model.predict_one([500.0]))
    1001
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **OnlineModel._parameter_constraints,
        "loss": [StrOptions({"squared_error"})],
    }

    def __init__(
        self,
        loss: str = "squared_error",
        *,
        penalty: str | None = "l2",
        alpha: float = ALPHA,
        l1_ratio: float = 0.15,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 1e-3,
        shuffle: bool = True,
        verbose: int = 0,
        n_jobs: int | None = None,
        random_state: Any = None,
        learning_rate: str = "auto",
        eta0: float = 0.01,
        power_t: float = 0.25,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        warm_start: bool = False,
        average: bool | int = False,
        grow: bool = False,
        backend: str | None = None,
    ) -> None:
        self._keep(locals())

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Make one pass over a batch."""
        self._learn_batch(X, y, None, sample_weight)
        return self

    def predict_one(self, x: Any) -> Any:
        """`predict` for one row: an `{index: value}` dict, a SparseVector, or a matrix's row."""
        if self._learner is None:
            return super().predict_one(x)
        return self._scores_of(self._learner, x, False).item()

    @property
    def intercept_(self) -> FloatArray:
        """Of shape (1,), as in scikit-learn's SGDRegressor."""
        return self._fitted().offsets

    @intercept_.setter
    def intercept_(self, intercept: Any) -> None:
        self._assign(offsets=np.array(intercept, dtype=np.float64, ndmin=1))
