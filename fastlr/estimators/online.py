"""What SGDClassifier and SGDRegressor share: a Learner, and the ways of feeding it."""

import time
import warnings
from dataclasses import fields
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval, StrOptions

from fastlr._row import as_vector
from fastlr._stepper import Stepper
from fastlr.backends import load_backend
from fastlr.data.features import encoded_matrix, encoded_row, is_frame, training_matrix
from fastlr.data.inputs import require_data
from fastlr.data.matrix import FloatArray
from fastlr.estimators.base import LinearModel
from fastlr.model import Model
from fastlr.model_file import State
from fastlr.solvers.sgd import PENALTIES, SCHEDULES
from fastlr.training.growing import GrowingModel
from fastlr.training.online import Learner, Settings
from fastlr.training.sgd import Epochs, run_epochs


class OnlineModel(LinearModel):
    """The truth is `_learner`, from which `_model` is read when it is needed.

    After coefficients are set by hand there is only `_given`, until training goes on from it.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **LinearModel._parameter_constraints,
        "penalty": [StrOptions(set(filter(None, PENALTIES))), None],
        "alpha": [Interval(Real, 0, None, closed="left")],
        "l1_ratio": [Interval(Real, 0, 1, closed="both")],
        "learning_rate": [StrOptions(set(SCHEDULES))],
        "eta0": [Interval(Real, 0, None, closed="left")],
        "power_t": [Interval(Real, 0, None, closed="left")],
        "max_iter": [Interval(Integral, 1, None, closed="left")],
        "tol": [Interval(Real, 0, None, closed="left"), None],
        "n_iter_no_change": [Interval(Integral, 1, None, closed="left")],
        "validation_fraction": [Interval(Real, 0, 1, closed="neither")],
        "average": [Interval(Integral, 0, None, closed="left"), "boolean"],
        **{name: ["boolean"] for name in ("early_stopping", "shuffle", "warm_start", "grow")},
    }
    _rebuilt = ("_given", "_learner", "_stepper")
    _given: Model
    _learner: Learner | None = None
    _stepper: Stepper | None = None
    loss: str
    shuffle: bool
    warm_start: bool
    grow: bool

    def _keep(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's arguments under their names."""
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    def __setattr__(self, name: str, value: Any) -> None:
        # The stepper was made for the parameters and the learner as they were.
        self.__dict__.pop("_stepper", None)
        super().__setattr__(name, value)

    def __sklearn_is_fitted__(self) -> bool:
        return self._learner is not None or "_given" in vars(self)

    @property
    def _model(self) -> Model:
        return self._learner.model(self.backend, self.n_jobs) if self._learner else self._given

    @_model.setter
    def _model(self, model: Model) -> None:
        self._given, self._learner = model, None

    def _fitted(self) -> Model:
        return GrowingModel.of(super()._fitted()) if self.grow else super()._fitted()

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
        if self._learner is None:
            raise AttributeError("t_ exists only after training")
        return self._learner.descent.steps + 1.0

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train for up to `max_iter` epochs. If this fails, the earlier model stays.

        Parameters
        ----------
        X : sparse matrix, array or data frame of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
            A row of weight 3 counts as three such rows would.
        """
        settings, y = self._settings(), self._target(y)
        if self.warm_start and self.__sklearn_is_fitted__():
            matrix, learner = self._batch(X), self._warm_learner(settings)
        else:
            matrix, encoding = training_matrix(X, self.backend, self.n_jobs)
            classes = self._classes_in(y, matrix.shape[0])
            learner = Learner(settings, matrix.shape[1], classes, self._seed(), encoding)
        class_weight = getattr(self, "class_weight", None)
        targets, weights = learner.prepare(matrix, y, sample_weight, class_weight, self.grow)
        epochs = Epochs(**{field.name: getattr(self, field.name) for field in fields(Epochs)})
        history, converged = run_epochs(learner, matrix, targets, weights, epochs)
        if epochs.tol is not None and not converged:
            message = f"the loss was still falling after max_iter={epochs.max_iter} epochs"
            warnings.warn(f"{message}; raise max_iter", ConvergenceWarning, stacklevel=2)
        return self._adopt(learner, history)

    def learn_one(self, x: Any, y: Any) -> Self:
        """Take one step, at a cost that follows the row. `x` is as for `predict_one`."""
        stepper, learner = self._stepper, self._learner
        if learner is not None and learner.encoding is not None:
            x = encoded_row(x, learner.encoding)
        if learner is not None and stepper is not None and stepper.learn(x, y):
            learner.snapshot = None
        else:
            self._learn_slowly(x, y)
        return self

    def _learn_slowly(self, x: Any, y: Any) -> None:
        """Do what the stepper cannot, as a batch of one row. Then make it ready for the next."""
        import scipy.sparse

        if not (self.grow or self.__sklearn_is_fitted__()):
            raise NotFittedError(
                f"This {type(self).__name__} is not fitted yet, so learn_one does not know its "
                "shape; pass grow=True, or call fit or partial_fit first"
            )
        if self._learner is None and self.__sklearn_is_fitted__():
            x = encoded_row(x, self._given.encoding)
        if not is_frame(x):
            width = self._fixed_width()
            row = as_vector(x, width)
            arrays = row.values, row.indices, [0, len(row)]
            x = scipy.sparse.csr_array(arrays, (1, width or max(1, row.size)))
        learner = self._learn_batch(x, [y], None, None)
        if load_backend(self.backend).name == "cython":
            labels = learner.labels(getattr(self, "class_weight", None), self.grow)
            self._stepper = Stepper(learner.descent, labels, learner.widens(self.grow))

    def _fixed_width(self) -> int | None:
        """The number of features, unless more may arrive."""
        if learner := self._learner:
            return None if learner.widens(self.grow) else learner.descent.width
        if not self.__sklearn_is_fitted__() or (self.grow and self._given.encoding is None):
            return None
        return len(self._given.weights)

    def _learn_batch(self, X: Any, y: Any, classes: Any, sample_weight: Any) -> Learner:
        began, settings, y = time.perf_counter(), self._settings(), self._target(y)
        class_weight = getattr(self, "class_weight", None)
        if class_weight == "balanced":
            raise ValueError(
                "class_weight 'balanced' is not supported for partial_fit, as one batch does not "
                "show the balance; pass a dict"
            )
        if self.__sklearn_is_fitted__():
            matrix = self._batch(X)
            learner = self._learner or Learner.starting_at(settings, self._model, self._seed())
        else:
            matrix, encoding = training_matrix(X, self.backend, self.n_jobs, declared=True)
            first = self._first_classes(classes)
            learner = Learner(settings, matrix.shape[1], first, self._seed(), encoding)
        self._stepper = None  # The learner may grow, even if a step then diverges.
        learner.adopt(settings)
        loss = learner.learn(
            matrix, y, sample_weight, class_weight, self.shuffle, self.grow, classes
        )
        self._adopt(learner, [{"epoch": 1, "loss": loss, "seconds": time.perf_counter() - began}])
        return learner

    def _scores_of(self, learner: Learner, x: Any, as_probabilities: bool) -> FloatArray:
        stepper = self._stepper
        if stepper is None:  # With no labels, it only scores.
            stepper = self._stepper = Stepper(learner.descent, {}, learner.widens(self.grow))
        if learner.encoding is not None:
            x = encoded_row(x, learner.encoding)
        return stepper.scores(x, as_probabilities)

    def _settings(self) -> Settings:
        self._validate_params()
        return Settings(**{field.name: getattr(self, field.name) for field in fields(Settings)})

    def _seed(self) -> int:
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**31))

    def _batch(self, X: Any) -> Any:
        encoding = (self._learner or self._model).encoding
        matrix = encoded_matrix(X, encoding, self.backend, self.n_jobs).checked()
        require_data(matrix)
        return matrix

    def _warm_learner(self, settings: Settings) -> Learner:
        """Adaptive steps go on as they were. A schedule starts again, as in scikit-learn."""
        if self._learner is None or not settings.rule().adaptive:
            return Learner.starting_at(settings, self._model, self._seed())
        learner = Learner.restore(self._learner.export(), self._learner.encoding)
        learner.adopt(settings)
        return learner

    def _adopt(self, learner: Learner, history: list[dict[str, Any]]) -> Self:
        self.__dict__.pop("_given", None)
        self.__dict__.update(
            _learner=learner, _stepper=None, history_=history, n_iter_=len(history)
        )
        return self

    def _classes_in(self, y: Any, rows: int) -> NDArray[Any] | None:
        """The classes of a whole data set; None for a regression."""
        return None

    def _first_classes(self, classes: Any) -> NDArray[Any] | None:
        """The classes with which a stream starts; None for a regression."""
        return None
