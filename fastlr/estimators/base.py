"""What every estimator shares: common parameters, prediction through a Model, and saving."""

import inspect
import warnings
from dataclasses import replace
from functools import cache
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import DataConversionWarning, NotFittedError
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils.metaestimators import available_if

from fastlr import backends, model_file
from fastlr.atomic import PathLike
from fastlr.cluster.arrays import as_target
from fastlr.data.inputs import is_sparse
from fastlr.data.matrix import FloatArray
from fastlr.encoders.encoding import Encoding
from fastlr.estimators.parameters import StrOptions, validate
from fastlr.model import Model, estimator_state, read_model, write_model
from fastlr.model_file import State


class LinearModel(BaseEstimator):
    """Subclasses set `_model` once, at the end of a fit, so a failed fit changes nothing.

    `save` and pickle keep the parameters, the model, and every attribute whose name ends in `_`.
    A file holds those that are numbers, strings, plain arrays, and lists and dicts of these.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "fit_intercept": ["boolean"],
        "n_jobs": [Integral, None],
        "backend": [StrOptions(set(backends.NAMES)), None],
        "verbose": ["verbose"],
        "random_state": ["random_state"],
        "features": [object],  # The encoders check it, as they can name the column at fault.
    }
    # Private attributes that `_state` replaces, and so are left out of a pickle.
    _rebuilt: ClassVar[tuple[str, ...]] = ("_model",)
    # Fitted attributes that a pickle keeps and a file leaves out, such as the folds' models.
    _unsaved: ClassVar[tuple[str, ...]] = ("coefs_paths_",)
    _model: Model
    fit_intercept: bool
    n_jobs: int | None
    backend: str | None
    verbose: int
    random_state: Any
    features: Any

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _validate_params(self) -> None:
        validate(self)

    def _fitted(self) -> Model:
        """The model, set to run as this estimator's parameters now say."""
        try:
            model = self._model
        except AttributeError:
            message = f"This {type(self).__name__} is not fitted yet; call fit first"
            raise NotFittedError(message) from None
        if model.backend != self.backend or model.n_jobs != self.n_jobs:
            return replace(model, backend=self.backend, n_jobs=self.n_jobs)
        return model

    @property
    def coef_(self) -> FloatArray:
        return self._fitted().coef_

    @coef_.setter
    def coef_(self, coef: Any) -> None:
        dense = coef.toarray() if is_sparse(coef) else np.asarray(coef)
        self._assign(weights=np.array(dense.T, dtype=np.float64, order="C"))

    @property
    def intercept_(self) -> Any:
        return self._fitted().intercept_

    @intercept_.setter
    def intercept_(self, intercept: Any) -> None:
        self._assign(offsets=np.array(intercept, dtype=np.float64, ndmin=1))

    @property
    def n_features_in_(self) -> int:
        return self._fitted().n_features_in_

    @n_features_in_.setter
    def n_features_in_(self, count: int) -> None:
        """Code written for scikit-learn sets this beside `coef_`, from which it follows."""
        if self.__sklearn_is_fitted__() and self.n_features_in_ not in (0, count):
            raise ValueError(f"n_features_in_ is {count}, but coef_ has {self.n_features_in_}")

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        return self._fitted().feature_names_in_

    @feature_names_in_.setter
    def feature_names_in_(self, names: Any) -> None:
        self._assign(encoding=Encoding.of_numbers(tuple(map(str, names))))

    @property
    def coef_names_(self) -> list[str]:
        return self._fitted().coef_names_

    def _assign(self, **fields: Any) -> None:
        """Set parts of the model by hand, as people do to load coefficients from elsewhere."""
        if self.__sklearn_is_fitted__():
            model = self._model
        else:
            model = Model(np.zeros(0), np.zeros(1), link=self._link())
        self._model = replace(model, **fields)

    def _link(self) -> str | None:
        """The link of a model that is set by hand."""
        return "logit" if hasattr(self, "predict_proba") else None

    def encode(self, X: Any) -> Any:
        """The matrix that `coef_` applies to: an array, or CSR if X is sparse or has levels."""
        return self._fitted().encode(X)

    def to_sklearn(self) -> Any:
        """A fitted estimator of scikit-learn's own that predicts the same from `encode(X)`.

        That is the way to ONNX, MLflow and SHAP. It holds a copy of the coefficients, and not the
        settings that found them.

        Examples
        --------
        >>> from fastlr import LogisticRegression
        >>> ours = LogisticRegression().fit([[0.0], [1.0]], ["no", "yes"])
        >>> ours.to_sklearn().predict(ours.encode([[2.0]])).tolist()
        ['yes']
        """
        return self._fitted().to_sklearn()

    def predict(self, X: Any, offset: Any = None) -> NDArray[Any]:
        """The likeliest class of each row, its labels as 0 and 1, or its predicted target.

        `offset` is added to the scores: a number, a number for each row, or one for each score.
        """
        return self._fitted().predict(X, offset)

    def predict_one(self, x: Any, offset: Any = None) -> Any:
        """`predict` for one row: an `{index: value}` dict, a SparseVector, or a matrix's row.

        After a fit on a frame it may also be a `{column name: cell}` dict.
        """
        return self._fitted().predict_one(x, offset)

    def save(self, path: PathLike) -> None:
        """Write the fitted estimator to a file with no pickle in it, atomically.

        `fastlr.load` reads it for serving, and this class's `load` gives the estimator again.
        A parameter that is code, such as a splitter, is kept only as text.
        """
        self._fitted()
        write_model(path, self._saved_state(), self.load)

    def _saved_state(self) -> State:
        state = self._state()
        for name in self._unsaved:
            state["attributes"].pop(name, None)
        return state

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """The estimator that `save` or `fastlr train` wrote, able to go on training."""
        _, state = read_model(path)
        if (name := state["estimator"]) != cls._saved_class().__name__:
            remedy = f"{name}.load or fastlr.load" if name else "fastlr.load"
            raise ValueError(
                f"{path} holds a {name or 'Model'}, not a {cls.__name__}; use {remedy}"
            )
        estimator = cls.__new__(cls)
        with model_file.blamed(path):
            if strays := [
                *(name for name in state["settings"] if name not in cls._saved_parameters()),
                *(name for name in state["attributes"] if not _is_fitted_name(name)),
            ]:
                raise ValueError(f"{cls.__name__} has no {strays[0]!r}")
            estimator._restore(state)
        return estimator

    @classmethod
    def _saved_class(cls) -> type:
        """This class, or the one of ours that a user's class derives from."""
        return next(base for base in cls.__mro__ if base.__module__.startswith("fastlr."))

    @classmethod
    @cache
    def _saved_parameters(cls) -> dict[str, inspect.Parameter]:
        """Those of both classes, as a user's constructor may hide some of ours."""
        ours, own = (inspect.signature(each).parameters for each in (cls._saved_class(), cls))
        return dict(sorted({**ours, **own}.items()))

    def _export_learner(self) -> State | None:
        """The raw state from which training goes on, as arrays and plain values."""
        return None

    def _import_learner(self, learner: State) -> None:
        """Take that state back, after the parameters and `_model`. It may be corrupt."""
        raise ValueError(f"{type(self).__name__} has no SGD state")

    def _state(self) -> State:
        own, names = vars(self), self._saved_parameters()
        return estimator_state(
            self._saved_class().__name__,
            {name: own[name] for name in names if name in own},
            self._fitted() if self.__sklearn_is_fitted__() else None,
            {name: value for name, value in own.items() if _is_fitted_name(name)},
            self._export_learner(),
        )

    def _restore(self, state: State) -> None:
        # Parameters that came after the state was written take their defaults.
        parameters = self._saved_parameters().values()
        defaults = {
            each.name: each.default for each in parameters if each.default is not each.empty
        }
        self.__dict__.update(defaults | state["settings"] | state["attributes"])
        if state["model"] is not None:
            model = Model.from_state(state["model"])
            self._model = replace(model, backend=self.backend, n_jobs=self.n_jobs)
        if state["learner"] is not None:
            self._import_learner(state["learner"])

    def __getstate__(self) -> State:
        state = self._state()
        held = {*state["settings"], *state["attributes"], *self._rebuilt}
        others = {name: value for name, value in vars(self).items() if name not in held}
        return {"version": model_file.VERSION, **state, "others": others}

    def __setstate__(self, state: State) -> None:
        model_file.require_version(state.get("version"), "this pickle")
        self.__dict__.update(state["others"])
        self._restore(state)

    def _target(self, y: Any, several: bool = False, X: Any = None) -> Any:
        """y as scikit-learn takes it: required, and a lone column counts as a vector.

        A classifier's sparse matrix of labels stays as it is. X is only compared by its index.
        """
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        require_aligned(X, y=y)
        if is_sparse(y):
            if isinstance(self, ClassifierMixin) and y.ndim == 2 and y.shape[1] > 1:
                return y
            raise ValueError("y is sparse; pass it as a dense array")
        given, y = y, as_target(y)
        if isinstance(given, list | tuple) and y.dtype.kind == "U" and y.ndim == 1:
            # NumPy would make a class "nan" of a missing label among strings.
            is_text = all(issubclass(kind, str) for kind in set(map(type, given)))
            y = y if is_text else np.array(given, dtype=object)
        if y.ndim == 2 and y.shape[1] == 1 and not several:
            message = "A column-vector y was passed when a 1d array was expected; use y.ravel()"
            warnings.warn(message, DataConversionWarning, stacklevel=3)
            return y[:, 0]
        return y


def require_aligned(X: Any, **columns: Any) -> None:
    """Refuse a pandas column that has X's rows in another order: rows go by position."""
    rows: Any = getattr(X, "index", None)
    if not hasattr(rows, "equals"):
        return
    for name, column in columns.items():
        index: Any = getattr(column, "index", None)
        if not hasattr(index, "equals") or len(index) != len(rows) or index.equals(rows):
            continue
        if index.isin(rows).all() and rows.isin(index).all():
            raise ValueError(
                f"{name} has X's index in another order, and rows are matched by position; pass "
                f"{name}.loc[X.index] to match them by index, or {name}.to_numpy() if they are "
                "in the right order already"
            )


def _is_fitted_name(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")


class LinearClassifier(ClassifierMixin, LinearModel):
    def _has_probabilities(self) -> bool:
        return True

    @property
    def classes_(self) -> NDArray[Any] | None:
        return self._fitted().classes_

    @classes_.setter
    def classes_(self, classes: Any) -> None:
        self._assign(classes_=np.asarray(classes))

    def decision_function(self, X: Any, offset: Any = None) -> FloatArray:
        """The linear scores of each row: a vector for two classes, else a column a class."""
        return self._fitted().decision_function(X, offset)

    @available_if(lambda self: self._has_probabilities())
    def predict_proba(self, X: Any, offset: Any = None) -> FloatArray:
        """The probability of each class for each row, in the order of `classes_`."""
        return self._fitted().predict_proba(X, offset)

    @available_if(lambda self: self._has_probabilities())
    def predict_log_proba(self, X: Any, offset: Any = None) -> FloatArray:
        """The logarithm of `predict_proba`, accurate in the tails."""
        return self._fitted().predict_log_proba(X, offset)

    def predict_proba_one(self, x: Any, offset: Any = None) -> FloatArray:
        """`predict_proba` for one row, in any form that `predict_one` takes."""
        try:  # The call to `_fitted` would be a tenth of the time.
            model = self._model
        except AttributeError:
            model = self._fitted()
        return model.predict_proba_one(x, offset)

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """The accuracy. If the targets are shares, it is the share of trials that are right."""
        require_aligned(X, y=y, sample_weight=sample_weight, offset=offset)
        if getattr(self, "targets", None) != "probabilities":
            return accuracy_score(y, self.predict(X, offset), sample_weight=sample_weight)
        shares, predicted = np.asarray(y, dtype=np.float64), np.asarray(self.predict(X, offset))
        if predicted.shape == shares.shape:
            right = np.where(predicted == 1, shares, 1 - shares).reshape(len(shares), -1).prod(1)
        else:
            right = (shares * (predicted[:, None] == self.classes_)).sum(axis=1)
        return float(np.average(right, weights=sample_weight))


class LinearRegressor(RegressorMixin, LinearModel):
    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """R², the share of y's variance that the predictions explain."""
        require_aligned(X, y=y, sample_weight=sample_weight, offset=offset)
        return r2_score(y, self.predict(X, offset), sample_weight=sample_weight)
