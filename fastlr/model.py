"""A fitted linear model, and how it scores rows."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fastlr import _single, model_file
from fastlr.atomic import PathLike
from fastlr.data.encoding import Encoding
from fastlr.data.features import encoded_matrix, encoded_row
from fastlr.data.inputs import as_matrix, contiguous, is_lazy, is_sparse
from fastlr.data.lazy import map_rows
from fastlr.data.matrix import FloatArray, outputs_of
from fastlr.data.products import direct_product
from fastlr.kernels import links
from fastlr.model_file import State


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
        if is_lazy(X):
            return self._lazily(Model.decision_function, X)
        if self._is_sparse_row(X):
            scores = _single.scores(X, self.weights, self.offsets)
            scores = scores[None] if self.weights.ndim == 2 else scores
        else:
            scores = self._scores(X)
        return scores[:, 0] if self.classes_ is not None and scores.shape[1:] == (1,) else scores

    def predict(self, X: Any) -> NDArray[Any]:
        """The likeliest class of each row, or its predicted target."""
        if is_lazy(X):
            return self._lazily(Model.predict, X)
        if self.classes_ is None:
            return self.decision_function(X)
        if self._is_sparse_row(X):
            best = _single.best_class(X, self.weights, self.offsets)
            return self.classes_[best : best + 1].copy()
        scores = self.decision_function(X)
        return self.classes_.take(scores > 0 if scores.ndim == 1 else scores.argmax(axis=1))

    def predict_proba(self, X: Any) -> FloatArray:
        """The probability of each class for each row, in the order of `classes_`."""
        if self.probabilistic and self._is_sparse_row(X):
            return _single.probabilities(X, self.weights, self.offsets)[None]
        return self._linked(X, links.probabilities)

    def predict_log_proba(self, X: Any) -> FloatArray:
        """The logarithm of `predict_proba`, accurate in the tails."""
        return self._linked(X, links.log_probabilities)

    def predict_one(self, x: Any) -> Any:
        """`predict` for one row, at a cost that follows the row and not the model.

        `x` is an `{index: value}` dict, a SparseVector, or a sparse or dense row. A model fitted
        on a frame also takes a `{column name: cell}` dict, or a frame of one row.
        """
        if not (self._takes_dicts and type(x) is dict):
            x = self._row(x)
        if self.classes_ is not None:
            return self.classes_[_single.best_class(x, self.weights, self.offsets)]
        scores = _single.scores(x, self.weights, self.offsets)
        return scores if self.weights.ndim == 2 else scores.item()

    def predict_proba_one(self, x: Any) -> FloatArray:
        """`predict_proba` for one row, in any form that `predict_one` takes."""
        if not (self._takes_dicts and self.probabilistic and type(x) is dict):
            self._require_probabilities()
            x = self._row(x)
        return _single.probabilities(x, self.weights, self.offsets)

    def _row(self, x: Any) -> Any:
        self.check()
        return encoded_row(x, self.encoding)

    def save(self, path: PathLike) -> None:
        """Write the model to a file that `fastlr.load` reads, atomically."""
        write_model(path, estimator_state(None, {}, self))

    def check(self, finite: bool = False) -> None:
        """Raise if the parts do not fit together, as when they are set by hand.

        `finite` also reads every weight.
        """
        if self._problem:
            raise ValueError(self._problem)
        if finite and not (np.isfinite(self.weights).all() and np.isfinite(self.offsets).all()):
            raise ValueError("coef_ and intercept_ must be finite")

    @cached_property
    def _problem(self) -> str | None:
        weights, classes = self.weights, self.classes_
        if any(array.dtype != np.float64 for array in (weights, self.offsets)):
            return "the weights and offsets of a Model must be float64"
        if weights.ndim not in (1, 2) or 0 in weights.shape[1:]:
            return f"coef_ has shape {self.coef_.shape}; it must have a row for each output"
        outputs, given = outputs_of(weights), f"coef_ has shape {self.coef_.shape}"
        if self.offsets.shape not in ((1,), (outputs,)):
            return f"{given}, so intercept_ needs shape ({outputs},), not {self.offsets.shape}"
        if classes is None and self.probabilistic:
            return "classes_ is not set; a classifier needs it beside coef_"
        if classes is not None and classes.shape == (1,):
            return f"classes_ is only {classes.tolist()}; a finished model needs a second class"
        if classes is not None and classes.shape != (max(outputs, 2),):
            return f"{given}, so classes_ needs shape ({max(outputs, 2)},), not {classes.shape}"
        if self.encoding is not None and self.encoding.width != len(weights):
            return f"{given}, but the frame's columns make {self.encoding.width} features"
        return None

    @cached_property
    def _takes_dicts(self) -> bool:
        """Whether a dict can go straight to the compiled code."""
        return self._problem is None and self.encoding is None

    def _is_sparse_row(self, X: Any) -> bool:
        return (
            is_sparse(X)
            and X.shape == (1, len(self.weights))
            and X.format == "csr"
            and self._problem is None
        )

    def _require_probabilities(self) -> None:
        if not self.probabilistic:
            raise ValueError("this model was not fitted with log loss, so it has no probabilities")

    def _linked(self, X: Any, link: Callable[..., None]) -> FloatArray:
        self._require_probabilities()
        if is_lazy(X):
            return self._lazily(partial(Model._linked, link=link), X)
        scores, outputs = self._scores(X), outputs_of(self.weights)
        matrix = as_matrix(scores.reshape(-1, outputs), self.backend, self.n_jobs)
        result = np.empty((len(scores), max(outputs, 2)))
        run = matrix.backend(link)
        matrix.each_row_range(
            lambda first, last: run(first, last, scores, outputs, result), outputs
        )
        return result

    def _lazily(self, method: Callable[..., Any], X: Any) -> Any:
        """The model is copied, because training may go on before Dask gets to the rows."""
        return map_rows(partial(method, replace(deepcopy(self), n_jobs=self.n_jobs or 1)), X)

    def _scores(self, X: Any) -> FloatArray:
        self.check()
        run = self.backend, self.n_jobs
        if is_sparse(X) and (product := direct_product(X, self.weights, False, *run)) is not None:
            product += self.offsets
            return product
        matrix = encoded_matrix(X, self.encoding, *run)
        require_width(matrix.shape[1], len(self.weights))
        return matrix.times(self.weights, self.offsets)

    def state(self) -> State:
        """The model as arrays and plain values, for its file or its pickle."""
        return {
            "weights": self.weights,
            "offsets": self.offsets,
            "classes": self.classes_,
            "probabilistic": self.probabilistic,
            "encoding": None if self.encoding is None else self.encoding.state(),
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        classes, encoding = state["classes"], state["encoding"]
        return cls(
            contiguous(state["weights"]),
            contiguous(state["offsets"]),
            None if classes is None else np.asarray(classes),
            bool(state["probabilistic"]),
            encoding=None if encoding is None else Encoding.from_state(encoding),
        )

    def __getstate__(self) -> State:
        running = {"backend": self.backend, "n_jobs": self.n_jobs}
        return {"version": model_file.VERSION, **estimator_state(None, running, self)}

    def __setstate__(self, state: State) -> None:
        model_file.require_version(state.get("version"), "this pickle")
        vars(self).update(vars(self.from_state(state["model"])), **state["settings"])


def estimator_state(
    estimator: str | None,
    settings: State,
    model: Model | None,
    attributes: State | None = None,
    learner: State | None = None,
) -> State:
    """What a model file or a pickle holds.

    That is an estimator's class name and parameters, its model, its other fitted attributes, and
    the raw state from which SGD goes on.
    """
    return {
        "estimator": estimator,
        "settings": settings,
        "model": None if model is None else model.state(),
        "attributes": attributes or {},
        "learner": learner,
    }


def write_model(path: PathLike, state: State) -> None:
    """Write a state that `read_model` will accept, atomically."""
    _checked_model(state)
    model_file.write(path, state)


def _checked_model(state: State) -> Model:
    model = Model.from_state(state["model"])
    model.check(finite=True)
    return model


def read_model(path: PathLike) -> tuple[Model, State]:
    """The checked model in a file, and all that the file holds."""
    state = model_file.read(path)
    with model_file.blamed(path):
        model = _checked_model(state)
        if not isinstance(state["estimator"], str | None):
            raise ValueError("its estimator has no name")
        if not isinstance(state["learner"], dict | None):
            raise ValueError("its SGD state is not a table")
        for part in ("settings", "attributes"):
            if not all(name.isidentifier() for name, _ in state[part].items()):
                raise ValueError(f"its {part} have bad names")
    return model, state


def load(path: PathLike) -> Model:
    """Read a model for serving. This runs no code from the file, and imports no scikit-learn.

    Parameters
    ----------
    path : str or path-like
        A file written by an estimator's `save`, or by `fastlr train`.

    Returns
    -------
    Model
        Its arrays are read-only.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     Model(np.array([2.0, 3.0]), np.array([1.0])).save(f"{folder}/line.fastlr")
    ...     load(f"{folder}/line.fastlr").predict_one({1: 10.0})
    31.0
    """
    model, _ = read_model(path)
    for array in (model.weights, model.offsets, model.classes_):
        if array is not None:
            array.setflags(write=False)
    return model


def require_width(width: int, expected: int) -> None:
    if width != expected:
        raise ValueError(
            f"X has {width} features, but Model is expecting {expected} features as input. "
            f"If X comes from load_svmlight, pass n_features={expected} to it."
        )
