"""What every estimator shares: common parameters, and prediction through a Model."""

import warnings
from dataclasses import replace
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import DataConversionWarning, NotFittedError
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.metaestimators import available_if

from fastlr import backends
from fastlr.data.inputs import is_sparse
from fastlr.data.matrix import FloatArray
from fastlr.model import Model


class LinearModel(BaseEstimator):
    """Subclasses set `_model` once, at the end of a fit, so a failed fit changes nothing."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "fit_intercept": ["boolean"],
        "n_jobs": [Integral, None],
        "backend": [StrOptions(set(backends.NAMES)), None],
        "verbose": ["verbose"],
        "random_state": ["random_state"],
    }
    _model: Model
    fit_intercept: bool
    n_jobs: int | None
    backend: str | None
    verbose: int
    random_state: Any

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _fitted(self) -> Model:
        """The model, set to run as this estimator's parameters now say."""
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet; call fit first")
        model = self._model
        if model.backend != self.backend or model.n_jobs != self.n_jobs:
            return replace(model, backend=self.backend, n_jobs=self.n_jobs)
        return model

    @property
    def coef_(self) -> FloatArray:
        return self._fitted().coef_

    @coef_.setter
    def coef_(self, coef: Any) -> None:
        self._assign(weights=np.array(np.asarray(coef).T, dtype=np.float64, order="C"))

    @property
    def intercept_(self) -> Any:
        return self._fitted().intercept_

    @intercept_.setter
    def intercept_(self, intercept: Any) -> None:
        self._assign(offsets=np.array(intercept, dtype=np.float64, ndmin=1))

    @property
    def n_features_in_(self) -> int:
        return self._fitted().n_features_in_

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        return self._fitted().feature_names_in_

    @property
    def coef_names_(self) -> list[str]:
        return self._fitted().coef_names_

    def _assign(self, **fields: Any) -> None:
        """Set parts of the model by hand, as people do to load coefficients from elsewhere."""
        if self.__sklearn_is_fitted__():
            model = self._model
        else:
            model = Model(np.zeros(0), np.zeros(1), probabilistic=hasattr(self, "predict_proba"))
        self._model = replace(model, **fields)

    def predict(self, X: Any) -> NDArray[Any]:
        """The likeliest class of each row, or its predicted target."""
        return self._fitted().predict(X)

    def _target(self, y: Any, several: bool = False) -> Any:
        """y as scikit-learn takes it: required, and a lone column counts as a vector."""
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        if is_sparse(y):
            raise ValueError("y is sparse; pass it as a dense array")
        y = np.asarray(y)
        if y.ndim == 2 and y.shape[1] == 1 and not several:
            message = "A column-vector y was passed when a 1d array was expected; use y.ravel()"
            warnings.warn(message, DataConversionWarning, stacklevel=3)
            return y[:, 0]
        return y


class LinearClassifier(ClassifierMixin, LinearModel):
    def _has_probabilities(self) -> bool:
        return True

    @property
    def classes_(self) -> NDArray[Any] | None:
        return self._fitted().classes_

    @classes_.setter
    def classes_(self, classes: Any) -> None:
        self._assign(classes_=np.asarray(classes))

    def decision_function(self, X: Any) -> FloatArray:
        """The linear scores of each row: a vector for two classes, else a column a class."""
        return self._fitted().decision_function(X)

    @available_if(lambda self: self._has_probabilities())
    def predict_proba(self, X: Any) -> FloatArray:
        """The probability of each class for each row, in the order of `classes_`."""
        return self._fitted().predict_proba(X)

    @available_if(lambda self: self._has_probabilities())
    def predict_log_proba(self, X: Any) -> FloatArray:
        """The logarithm of `predict_proba`, accurate in the tails."""
        return self._fitted().predict_log_proba(X)
