"""What SGDClassifier and SGDRegressor share: a Learner, and the ways of feeding it."""

import threading
import time
import warnings
from dataclasses import fields
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils import check_random_state

from fastlr._row import as_vector
from fastlr._stepper import Stepper
from fastlr.backends import load_backend
from fastlr.data.inputs import as_matrix, require_data
from fastlr.data.matrix import FloatArray, Matrix
from fastlr.encoders.encoding import Encoding
from fastlr.encoders.features import (
    encoded_matrix,
    encoded_row,
    grown_matrix,
    grown_row,
    is_raw,
    training_matrix,
)
from fastlr.estimators.base import LinearModel, require_aligned
from fastlr.estimators.parameters import Interval, StrOptions
from fastlr.model import Model
from fastlr.model_file import State
from fastlr.sgd.epochs import Epochs, run_epochs
from fastlr.sgd.growing import GrowingModel
from fastlr.sgd.learner import Learner
from fastlr.sgd.settings import PENALTIES, SCHEDULES, Settings

STEPPERS = ("_stepper", "_scorer", "_predictor")


class OnlineModel(LinearModel):
    """The truth is `_learner`, from which `_model` is read when it is needed.

    After coefficients are set by hand there is only `_given`, until training goes on from it.
    Whatever reads or steps the learner holds `_lock`. A Model, once read, never changes.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **LinearModel._parameter_constraints,
        "penalty": [StrOptions(set(filter(None, PENALTIES))), None],
        "alpha": [Interval(Real, 0, None, closed="left")],
        "l1_ratio": [Interval(Real, 0, 1, closed="both"), None],
        "learning_rate": [StrOptions(set(SCHEDULES))],
        "eta0": [Interval(Real, 0, None, closed="left")],
        "power_t": [Interval(Real, 0, None, closed="left")],
        "max_iter": [Interval(Integral, 1, None, closed="left")],
        "tol": [Interval(Real, 0, None, closed="left"), StrOptions({"auto"}), None],
        "n_iter_no_change": [Interval(Integral, 1, None, closed="left")],
        "validation_fraction": [Interval(Real, 0, 1, closed="neither")],
        "average": [Interval(Integral, 0, None, closed="left"), "boolean"],
        **{name: ["boolean"] for name in ("early_stopping", "shuffle", "warm_start", "grow")},
    }
    _rebuilt = ("_given", "_learner", *STEPPERS)
    __slots__ = ("_lock",)
    _lock: threading.RLock
    _given: Model
    _learner: Learner | None = None
    _stepper: Stepper | None = None
    _scorer: Stepper | None = None
    # The scorer, where its probabilities need nothing done before or after.
    _predictor: Stepper | None = None
    loss: str
    shuffle: bool
    warm_start: bool
    grow: bool

    def _keep(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's arguments under their names."""
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})
        self._own_lock()

    def _own_lock(self) -> threading.RLock:
        """Made with the first attribute, however that comes. A slot keeps it out of `vars`."""
        if not hasattr(self, "_lock"):
            object.__setattr__(self, "_lock", threading.RLock())
        return self._lock

    def _restore(self, state: State) -> None:
        with self._own_lock():
            super()._restore(state)

    def __setattr__(self, name: str, value: Any) -> None:
        with self._own_lock():  # Steppers are made for the parameters and learner as they were.
            for stale in STEPPERS:
                self.__dict__.pop(stale, None)
            super().__setattr__(name, value)

    def __sklearn_is_fitted__(self) -> bool:
        return self._learner is not None or "_given" in vars(self)

    def _is_blank(self) -> bool:
        """Whether this is a stream that has learnt nothing yet."""
        return self.grow and not self.__sklearn_is_fitted__()

    @property
    def _model(self) -> Model:
        with self._lock:
            return self._learner.model(self.backend, self.n_jobs) if self._learner else self._given

    @_model.setter
    def _model(self, model: Model) -> None:
        self._given, self._learner = model, None

    def _fitted(self) -> Model:
        return GrowingModel.of(super()._fitted()) if self.grow else super()._fitted()

    def _state(self) -> State:
        with self._lock:
            return super()._state()

    def __getstate__(self) -> State:
        with self._lock:
            return super().__getstate__()

    def _export_learner(self) -> State | None:
        return None if self._learner is None else self._learner.export()

    def _import_learner(self, learner: State) -> None:
        restored = Learner.restore(learner, self._model.encoding)
        if restored.descent.width != len(self._model.weights) or not np.array_equal(
            np.asarray(restored.classes), np.asarray(self._model.classes_)
        ):
            raise ValueError("SGD's state does not belong to its model")
        self._learner = restored
        del self._given

    @property
    def t_(self) -> float:
        """One more than the number of steps taken, as in scikit-learn."""
        if (learner := self._learner) is None:
            raise AttributeError("t_ exists only after training")
        return learner.descent.steps + 1.0

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """Train for up to `max_iter` epochs. Until that has succeeded, the earlier model stays.

        Parameters
        ----------
        X : sparse matrix, array, data frame, or list of dicts or of texts
        y : array-like of shape (n_samples,), or (n_samples, n_classes) for many labels or shares
        sample_weight : array-like of shape (n_samples,), optional
            A row of weight 3 counts as three such rows would.
        offset : array-like of shape (n_samples,) or (n_samples, n_classes), optional
            Added to each row's scores.
        """
        settings, y = self._settings(), self._target(y, X=X)
        require_aligned(X, sample_weight=sample_weight, offset=offset)
        if self.warm_start and self.__sklearn_is_fitted__():
            learner = self._warm_learner(settings)
            matrix, encoding = self._warm_matrix(X, learner)
        else:
            matrix, encoding = self._first_matrix(X, declared=False)
            learner = self._new_learner(settings, matrix)
        weighting = sample_weight, offset, getattr(self, "class_weight", None)
        targets = learner.prepare(matrix, y, *weighting, self.grow, None, encoding)
        epochs = Epochs(**{field.name: getattr(self, field.name) for field in fields(Epochs)})
        history, converged = run_epochs(learner, matrix, targets, epochs)
        if epochs.tol is not None and not converged:
            message = f"the loss was still falling after max_iter={epochs.max_iter} epochs"
            warnings.warn(f"{message}; raise max_iter", ConvergenceWarning, stacklevel=2)
        return self._adopt(learner, history)

    def learn_one(self, x: Any, y: Any, offset: Any = None) -> Self:
        """Take one step, at a cost that follows the row.

        `x` is an `{index: value}` dict, a SparseVector, or a matrix's row; or else a
        `{column: cell}` dict or a text, for a model that has such features or may grow them.
        """
        with self._lock:
            learner, stepper = self._learner, self._stepper
            if learner is not None and learner.descent.width:
                learner.snapshot, stepper = None, stepper or self._new_stepper(learner)
                if learner.encoding is None:
                    if stepper.learn(x, y, offset):
                        return self
                elif stepper.takes(y, offset):
                    row, encoding = self._row(x, learner.encoding)
                    if encoding is not None and encoding is not learner.encoding:
                        learner.extend(encoding.width, encoding)
                    stepper.learn(row, y, offset)
                    return self
            return self._learn_slowly(x, y, offset)

    def _learn_slowly(self, x: Any, y: Any, offset: Any) -> Self:
        """Do what a stepper cannot, as a batch of one row."""
        import scipy.sparse

        if not (self.grow or self.__sklearn_is_fitted__()):
            raise NotFittedError(
                f"This {type(self).__name__} is not fitted yet, so learn_one does not know its "
                "shape; pass grow=True, or call fit or partial_fit first"
            )
        x, encoding = self._row(x, self._encoding())
        width = None if encoding is None else encoding.width
        row = as_vector(x, width := width if width or self.grow else self._width())
        arrays = row.values, row.indices, [0, len(row)]
        X = scipy.sparse.csr_array(arrays, (1, width or row.size))
        encoded = as_matrix(X, self.backend).checked(), encoding
        offsets = None if offset is None else [offset]
        return self._learn_batch(None, self._target([y]), None, None, offsets, encoded)

    def _learn_batch(
        self,
        X: Any,
        y: Any,
        classes: Any,
        sample_weight: Any,
        offset: Any,
        encoded: tuple[Matrix, Encoding | None] | None = None,
    ) -> Self:
        began, settings = time.perf_counter(), self._settings()
        require_aligned(X, sample_weight=sample_weight, offset=offset)
        if (class_weight := getattr(self, "class_weight", None)) == "balanced":
            raise ValueError(
                "class_weight 'balanced' is not supported for partial_fit, as one batch does not "
                "show the balance; pass a dict"
            )
        with self._lock:
            if self.__sklearn_is_fitted__():
                matrix, encoding = encoded or self._next_matrix(X, self._encoding())
                learner = self._learner or Learner.starting_at(settings, self._given, self._seed())
            else:
                matrix, encoding = encoded or self._first_matrix(X, declared=True)
                learner = self._new_learner(settings, matrix)
            self._stepper = None  # The learner may grow, even if a step then diverges.
            learner.adopt(settings)
            weighting = sample_weight, offset, class_weight
            targets = learner.prepare(matrix, y, *weighting, self.grow, classes, encoding)
            order = learner.shuffled(targets.rows, matrix) if self.shuffle else targets.rows
            record = {"epoch": 1, "loss": learner.descent.run(matrix, order, targets).loss}
            return self._adopt(learner, [record | {"seconds": time.perf_counter() - began}])

    def _new_stepper(self, learner: Learner) -> Stepper:
        learner.adopt(self._settings())
        labels = learner.labels(getattr(self, "class_weight", None), self.grow)
        self._stepper = self._bound(learner, labels)
        return self._stepper

    def _bound(self, learner: Learner, labels: dict[Any, tuple[float, float]] | None) -> Stepper:
        widens = self.grow and learner.encoding is None
        return Stepper(learner.descent, load_backend(self.backend), labels, widens, self._lock)

    def _scores_of(self, learner: Learner, x: Any, as_probabilities: bool) -> FloatArray:
        if learner.encoding is not None:
            x = encoded_row(x, learner.encoding)
        scorer = self._scorer
        if scorer is None:
            scorer = self.__dict__["_scorer"] = self._bound(learner, {})
        return scorer.scores(x, as_probabilities)

    def _row_model(self, learner: Learner, x: Any) -> Model:
        """A model of one idle feature whose intercepts are x's scores, for any link and offset."""
        scores, classes = self._scores_of(learner, x, False), learner.classes
        link = None if classes is None else learner.settings.link(learner.multilabel)
        return GrowingModel(np.zeros((1, len(scores))), scores, classes, link=link)

    def _encoding(self) -> Encoding | None:
        return (self._learner or self._given).encoding if self.__sklearn_is_fitted__() else None

    def _width(self) -> int:
        return self._learner.descent.width if self._learner else len(self._given.weights)

    def _row(self, x: Any, encoding: Encoding | None) -> tuple[Any, Encoding | None]:
        if self.grow and (encoding is not None or self._is_blank() or not self._width()):
            return grown_row(x, encoding, self.features)
        return encoded_row(x, encoding), encoding

    def _first_matrix(self, X: Any, declared: bool) -> tuple[Matrix, Encoding | None]:
        running = self.backend, self.n_jobs
        if not self.grow:
            return training_matrix(X, *running, declared=declared, features=self.features)
        matrix, encoding = grown_matrix(X, None, *running, self.features)
        require_data(matrix)
        return matrix, encoding

    def _next_matrix(self, X: Any, encoding: Encoding | None) -> tuple[Matrix, Encoding | None]:
        running = self.backend, self.n_jobs
        if self.grow and (encoding is not None or not hasattr(X, "columns")):
            matrix, encoding = grown_matrix(X, encoding, *running, self.features)
        else:
            matrix = encoded_matrix(X, encoding, *running, self._width()).checked()
        require_data(matrix)
        return matrix, encoding

    def _warm_matrix(self, X: Any, learner: Learner) -> tuple[Matrix, Encoding | None]:
        """Raw rows are encoded anew, and the learner's features are moved to suit, by name."""
        is_text = isinstance(X, list | tuple) or np.ndim(X) == 1
        if self.grow or learner.encoding is None or not (is_raw(X) or is_text):
            return self._next_matrix(X, learner.encoding)
        matrix, encoding = self._first_matrix(X, declared=False)
        if encoding is None:
            return self._next_matrix(X, learner.encoding)
        positions = encoding.positions_of(learner.encoding)
        learner.descent = learner.descent.moved(positions, encoding.width)
        return matrix, encoding

    def _new_learner(self, settings: Settings, X: Matrix) -> Learner:
        classes = np.array([]) if isinstance(self, ClassifierMixin) else None
        return Learner(settings, X.shape[1], classes, self._seed())

    def _warm_learner(self, settings: Settings) -> Learner:
        """Adaptive steps go on as they were. A schedule starts again, as in scikit-learn."""
        with self._lock:
            if self._learner is None or not settings.rule().adaptive:
                return Learner.starting_at(settings, self._model, self._seed())
            learner = Learner.restore(self._learner.export(), self._learner.encoding)
        learner.adopt(settings)
        return learner

    def _settings(self) -> Settings:
        self._validate_params()
        names = (field.name for field in fields(Settings))
        return Settings(**{name: getattr(self, name) for name in names if hasattr(self, name)})

    def _seed(self) -> int:
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**31))

    def _adopt(self, learner: Learner, history: list[dict[str, Any]]) -> Self:
        with self._lock:
            self.__dict__.update(dict.fromkeys(STEPPERS), _learner=learner)
            self.__dict__.update(history_=history, n_iter_=len(history))
            self.__dict__.pop("_given", None)
        return self
