"""A fitted linear model, and how it scores rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlr.data.encoding import Encoding
from fastlr.data.features import encoded_matrix
from fastlr.data.matrix import FloatArray, Matrix, outputs_of
from fastlr.kernels import links


@dataclass(frozen=True, eq=False)
class Model:
    """A fitted model. Scoring changes nothing in it, so threads may share one.

    Attributes
    ----------
    weights : ndarray of shape (n_features,) or (n_features, n_outputs)
        C-order float64, so that one feature's weights lie together. A regression on one target
        has a vector, and a classifier of two classes has one output.
    offsets : ndarray of shape (n_outputs,)
        The intercepts.
    classes_ : ndarray or None
        The sorted labels of a classifier; None for a regression.
    probabilistic : bool
        Whether the scores are log odds, so that `predict_proba` has a meaning.
    backend, n_jobs
        How matrices are scored; see the estimators' parameters of these names.
    encoding : Encoding or None
        How a data frame's columns map to the features, if the model was fitted on one.
    """

    weights: FloatArray
    offsets: FloatArray
    classes_: NDArray[Any] | None = None
    probabilistic: bool = False
    backend: str | None = None
    n_jobs: int | None = None
    encoding: Encoding | None = None

    @property
    def coef_(self) -> FloatArray:
        """The weights in scikit-learn's shape."""
        return self.weights.T

    @property
    def intercept_(self) -> Any:
        return self.offsets if self.weights.ndim == 2 else self.offsets[0]

    @property
    def n_features_in_(self) -> int:
        """The columns of X. A frame's categorical column counts once."""
        return len(self.weights if self.encoding is None else self.encoding.columns)

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        """The column names of the frame that the model was fitted on."""
        names = None if self.encoding is None else self.encoding.feature_names
        if names is None:
            raise AttributeError("feature_names_in_ needs a fit on a frame with named columns")
        return names

    @property
    def coef_names_(self) -> list[str]:
        """A name for each feature of `coef_`: `age` and `job=clerk` for a frame, else `x0`."""
        if self.encoding is None:
            return [f"x{column}" for column in range(len(self.weights))]
        return self.encoding.names

    def decision_function(self, X: Any) -> FloatArray:
        """The linear scores of each row: a vector for two classes or one target."""
        scores = self._matrix(X).times(self.weights, self.offsets)
        return scores[:, 0] if self.classes_ is not None and scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> NDArray[Any]:
        """The likeliest class of each row, or its predicted target."""
        scores = self.decision_function(X)
        if self.classes_ is None:
            return scores
        return self.classes_.take(scores > 0 if scores.ndim == 1 else scores.argmax(axis=1))

    def predict_proba(self, X: Any) -> FloatArray:
        """The probability of each class for each row, in the order of `classes_`."""
        return self._linked(X, links.probabilities)

    def predict_log_proba(self, X: Any) -> FloatArray:
        """The logarithm of `predict_proba`, accurate in the tails."""
        return self._linked(X, links.log_probabilities)

    def _linked(self, X: Any, link: Callable[..., None]) -> FloatArray:
        if not self.probabilistic:
            raise ValueError("this model was not fitted with log loss, so it has no probabilities")
        matrix, outputs = self._matrix(X), outputs_of(self.weights)
        scores = matrix.times(self.weights, self.offsets)
        result = np.empty((len(scores), max(outputs, 2)))
        run = matrix.backend(link)
        matrix.each_row_range(
            lambda first, last: run(first, last, scores, outputs, result), outputs
        )
        return result

    def _matrix(self, X: Any) -> Matrix:
        matrix = encoded_matrix(X, self.encoding, self.backend, self.n_jobs)
        require_width(matrix.shape[1], len(self.weights))
        return matrix


def require_width(width: int, expected: int) -> None:
    if width != expected:
        raise ValueError(
            f"X has {width} features, but the model is expecting {expected} features as input. "
            f"If X comes from load_svmlight, pass n_features={expected} to it."
        )
