"""SGDClassifier and SGDRegressor."""

from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.metaestimators import available_if

from fastlr.data.matrix import FloatArray
from fastlr.estimators.base import LinearClassifier, LinearRegressor
from fastlr.estimators.online import OnlineModel
from fastlr.estimators.parameters import Interval, StrOptions
from fastlr.model import Model
from fastlr.sgd.settings import CLASS_LOSSES, LINKS, REGRESSION_LOSSES, TARGETS

# A third of scikit-learn's, which underfits tf-idf rows. Much less overfits crossed categories.
ALPHA = 3e-5


class SGDClassifier(OnlineModel, LinearClassifier):
    """Binary, softmax and multi-label classification by stochastic gradient descent.

    Minimises ``sum(weight * loss) / sum(weight) + alpha * R(w)``, where ``R(w)`` is
    ``r * |w|_1 + (1 - r) * |w|^2 / 2``. A step costs only its row's non-zeros.

    Parameters
    ----------
    loss : str, default="log_loss"
        "log_loss" is softmax for three or more classes. "hinge", "squared_hinge",
        "modified_huber" and "squared_error" (on labels of -1 and 1) are one-vs-rest.
        "sigmoid_squared" is (y - sigmoid(score))^2, for two classes.
    penalty : {"l2", "l1", "elasticnet", None}, default="l2"
        Sets r to 0, 1 or `l1_ratio`, or drops the penalty. The intercept is never penalised.
    alpha : float, default=3e-5
    l1_ratio : float, default=0.15
    fit_intercept : bool, default=True
    max_iter : int, default=1000
        The most epochs that `fit` runs.
    tol : "auto", float or None, default="auto"
        With "auto", `fit` stops once more epochs would only learn noise. With a number, it stops
        after `n_iter_no_change` epochs in a row whose loss is not this much below the best
        before them. None runs all of `max_iter`.
    shuffle : bool, default=True
    verbose : int, default=0
        Show a progress bar.
    n_jobs : int or None, default=None
        Threads for checking and scoring matrices. The steps are taken in order, on one.
    random_state : int, RandomState or None, default=None
    learning_rate : {"auto", "gentle", "constant", "invscaling", "optimal"}, default="auto"
        "auto" gives each feature its own step size, and needs neither tuning nor scaled columns.
        "gentle" is the same, but slower to trust a rare feature.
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
        Add new classes, columns, levels, tokens and named keys as they arrive.
    targets : {"labels", "probabilities"}, default="labels"
        With "probabilities", y is a share in [0, 1], or rows that sum to 1. With "labels", a 0/1
        matrix as y gives a multi-label model.
    features : description or dict, optional
        How texts, or a frame's columns, become features: `Text`, `Category`, `Number` or "drop".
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
        "loss": [StrOptions(set(CLASS_LOSSES))],
        "targets": [StrOptions(set(TARGETS))],
        "class_weight": [dict, StrOptions({"balanced"}), None],
    }

    targets: str

    def __init__(
        self,
        loss: str = "log_loss",
        *,
        penalty: str | None = "l2",
        alpha: float = ALPHA,
        l1_ratio: float | None = 0.15,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | str | None = "auto",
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
        targets: str = "labels",
        features: Any = None,
        backend: str | None = None,
    ) -> None:
        self._keep(locals())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = self.loss != "sigmoid_squared"
        tags.classifier_tags.multi_label = True
        return tags

    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None, offset: Any = None
    ) -> Self:
        """Make one pass over a batch. Unless `grow`, a first call with labels needs `classes`."""
        y = self._target(y, X=X)
        listed = classes is not None or self.targets != "labels" or y.ndim == 2
        if not (listed or self.grow or self.__sklearn_is_fitted__()):
            raise ValueError(
                "classes must be passed on the first call to partial_fit, or grow=True"
            )
        return self._learn_batch(X, y, classes, sample_weight, offset)

    def predict_one(self, x: Any, offset: Any = None) -> Any:
        """`predict` for one row, in any form that `learn_one` takes. None before any class."""
        with self._lock:
            learner = self._learner
            if learner is None or learner.classes is None:
                return None if self._is_blank() else super().predict_one(x, offset)
            if offset is not None or learner.multilabel:
                return self._row_model(learner, x).predict([[0.0]], _one_row(offset))[0]
            scores = self._scores_of(learner, x, False)
            best = int(scores.argmax()) if len(scores) > 1 else int(scores.item() > 0)
            return learner.classes[min(best, len(learner.classes) - 1)]

    def predict_proba_one(self, x: Any, offset: Any = None) -> FloatArray:
        """`predict_proba` for one row. A stream that has learnt nothing gives even odds."""
        if offset is None and (predictor := self._predictor) is not None:
            return predictor.scores(x, True)
        with self._lock:
            learner = self._learner
            if learner is None or learner.classes is None:
                blank = self._is_blank()
                return _untaught(1, offset)[0] if blank else super().predict_proba_one(x, offset)
            if offset is not None or learner.descent.rule.separate:
                return self._row_model(learner, x).predict_proba([[0.0]], _one_row(offset))[0]
            probabilities = self._scores_of(learner, x, True)
            if len(learner.classes) == 1:
                return np.ones(1)
            self.__dict__["_predictor"] = self._scorer if learner.encoding is None else None
            return probabilities

    @available_if(lambda self: self._has_probabilities())
    def predict_proba(self, X: Any, offset: Any = None) -> FloatArray:
        """The probability of each class for each row, in the order of `classes_`."""
        if self._is_blank():
            return _untaught(X.shape[0] if hasattr(X, "shape") else len(X), offset)
        return self._fitted().predict_proba(X, offset)

    @property
    def classes_(self) -> NDArray[Any] | None:
        return learner.classes if (learner := self._learner) else self._fitted().classes_

    @classes_.setter
    def classes_(self, classes: Any) -> None:
        self._assign(classes_=np.asarray(classes))

    def _has_probabilities(self) -> bool:
        return self.loss in LINKS

    def _link(self) -> str | None:
        return LINKS[self.loss][0] if self.loss in LINKS else None


class SGDRegressor(OnlineModel, LinearRegressor):
    """Least squares, or Huber regression, by stochastic gradient descent.

    The loss is half the squared error; with ``loss="huber"`` it is linear beyond a residual of
    `epsilon`. The other parameters and attributes are those of `SGDClassifier`, without
    `class_weight`, `targets` and `classes_`; `power_t` is 0.25 by default, and `coef_` is a vector.

    Examples
    --------
    >>> X = np.arange(0.0, 1000.0, 10.0)[:, None]
    >>> model = SGDRegressor(random_state=0).fit(X, 2 * X[:, 0] + 1)
    >>> round(model.predict_one([500.0]))
    1001
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **OnlineModel._parameter_constraints,
        "loss": [StrOptions(set(REGRESSION_LOSSES))],
        "epsilon": [Interval(Real, 0, None, closed="left")],
    }

    def __init__(
        self,
        loss: str = "squared_error",
        *,
        penalty: str | None = "l2",
        alpha: float = ALPHA,
        l1_ratio: float | None = 0.15,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | str | None = "auto",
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
        epsilon: float = 0.1,
        features: Any = None,
        backend: str | None = None,
    ) -> None:
        self._keep(locals())

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """Make one pass over a batch."""
        return self._learn_batch(X, self._target(y, X=X), None, sample_weight, offset)

    def predict_one(self, x: Any, offset: Any = None) -> Any:
        """`predict` for one row, in any form that `learn_one` takes. 0 before any is learnt."""
        with self._lock:
            if (learner := self._learner) is None:
                return float(offset or 0) if self._is_blank() else super().predict_one(x, offset)
            if offset is not None:
                return self._row_model(learner, x).predict([[0.0]], _one_row(offset)).item()
            return self._scores_of(learner, x, False).item()

    @property
    def intercept_(self) -> FloatArray:
        """Of shape (1,), as in scikit-learn's SGDRegressor."""
        return self._fitted().offsets

    @intercept_.setter
    def intercept_(self, intercept: Any) -> None:
        self._assign(offsets=np.array(intercept, dtype=np.float64, ndmin=1))


def _untaught(rows: int, offset: Any) -> FloatArray:
    """The probabilities of a model of zeros: even odds, but for the offset."""
    model = Model(np.zeros((1, 1)), np.zeros(1), np.arange(2), link="logit")
    return model.predict_proba(np.zeros((rows, 1)), offset)


def _one_row(offset: Any) -> Any:
    return None if offset is None else np.reshape(offset, (1, -1))
