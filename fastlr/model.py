"""A fitted linear model, and how it scores rows."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fastlr import _single, model_file
from fastlr.atomic import PathLike
from fastlr.cluster.arrays import as_target, map_rows
from fastlr.data.dense import DenseMatrix
from fastlr.data.inputs import contiguous, is_lazy, is_sparse
from fastlr.data.matrix import FloatArray, Matrix, outputs_of
from fastlr.data.products import direct_product
from fastlr.data.scores import aligned, defined, huber_probabilities, logit_probabilities, shifted
from fastlr.encoders.encoding import Encoding
from fastlr.encoders.features import encoded_matrix, encoded_row
from fastlr.model_file import State

LINKS = ("logit", "modified_huber", None)
MULTILABEL_LINKS = ("multilabel", "multilabel_modified_huber", "multilabel_hinge")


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
    backend, n_jobs
        How matrices are scored; see the estimators' parameters of these names.
    encoding : Encoding or None
        How raw columns or texts map to the features, if the model was fitted on such.
    link : str or None
        How scores become probabilities: "logit" is the sigmoid or softmax, "modified_huber" is as
        under that loss, and None gives none. "multilabel", "multilabel_modified_huber" and
        "multilabel_hinge" do the same for each of several labels on its own.
    """

    weights: FloatArray
    offsets: FloatArray
    classes_: NDArray[Any] | None = None
    _: KW_ONLY
    link: str | None = None
    encoding: Encoding | None = None
    backend: str | None = None
    n_jobs: int | None = None

    @property
    def probabilistic(self) -> bool:
        """Whether `predict_proba` has a meaning."""
        return self.link not in (None, "multilabel_hinge")

    @property
    def multilabel(self) -> bool:
        return self.link in MULTILABEL_LINKS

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

    def encode(self, X: Any) -> Any:
        """The matrix that `coef_` applies to: an array, or CSR if X is sparse or has levels."""
        matrix: Any = self._matrix(X).checked()
        return matrix.array if isinstance(matrix, DenseMatrix) else matrix.to_scipy()

    def to_sklearn(self) -> Any:
        """A fitted estimator of scikit-learn's own that predicts the same from `encode(X)`."""
        from fastlr.export import to_sklearn

        self.check()
        return to_sklearn(self.coef_, self.offsets, self.classes_, self.link)

    def decision_function(self, X: Any, offset: Any = None) -> FloatArray:
        """The linear scores of each row: a vector for two classes or one target.

        `offset` is added to them. It is a number, a number for each row, or one for each score.
        """
        if offset is None and self._is_sparse_row(X):
            scores = _single.scores(X, self.weights, self.offsets)
            return scores if self._has_one_score else scores[None]
        return self._scored(Model._decisions, X, offset)

    def predict(self, X: Any, offset: Any = None) -> NDArray[Any]:
        """The likeliest class of each row, its labels as 0 and 1, or its predicted target."""
        if offset is None and self._classes_compete and self._is_sparse_row(X):
            best = _single.best_class(X, self.weights, self.offsets)
            return self.classes_[best : best + 1].copy()  # type: ignore[index]
        return self._scored(Model._predictions, X, offset)

    def predict_proba(self, X: Any, offset: Any = None) -> FloatArray:
        """The probability of each class or label for each row, in the order of `classes_`."""
        if offset is None and self.link == "logit" and self._is_sparse_row(X):
            return _single.probabilities(X, self.weights, self.offsets)[None]
        self._require_probabilities()
        return self._scored(Model._probabilities, X, offset)

    def predict_log_proba(self, X: Any, offset: Any = None) -> FloatArray:
        """The logarithm of `predict_proba`, accurate in the tails."""
        self._require_probabilities()
        return self._scored(partial(Model._probabilities, log=True), X, offset)

    def predict_one(self, x: Any, offset: Any = None) -> Any:
        """`predict` for one row, at a cost that follows the row and not the model.

        `x` is an `{index: value}` dict, a SparseVector, or a sparse or dense row. A model fitted
        on a frame also takes a `{column name: cell}` dict, or a frame of one row; and one fitted
        on texts takes a string.
        """
        if not (self._takes_dicts and type(x) is dict):
            x = self._row(x)
        if offset is None and self._classes_compete:
            return self.classes_[_single.best_class(x, self.weights, self.offsets)]  # type: ignore[index]
        if offset is None and self.weights.ndim == 1 and self.classes_ is None:
            return _single.scores(x, self.weights, self.offsets).item()
        return self._predictions(self._row_scores(x, offset))[0]

    def predict_proba_one(self, x: Any, offset: Any = None) -> FloatArray:
        """`predict_proba` for one row, in any form that `predict_one` takes."""
        if not (self._takes_dicts and type(x) is dict):
            x = self._row(x)
        if offset is None and self.link == "logit":
            return _single.probabilities(x, self.weights, self.offsets)
        self._require_probabilities()
        return self._probabilities(self._row_scores(x, offset))[0]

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
        if self.link not in LINKS + MULTILABEL_LINKS:
            return f"the link is {self.link!r}, not one of {LINKS + MULTILABEL_LINKS}"
        if classes is None and self.probabilistic:
            return "classes_ is not set; a classifier needs it beside coef_"
        if classes is not None and classes.shape == (1,):
            return f"classes_ is only {classes.tolist()}; a finished model needs a second class"
        count = outputs if self.multilabel else max(outputs, 2)
        if classes is not None and classes.shape != (count,):
            return f"{given}, so classes_ needs shape ({count},), not {classes.shape}"
        if self.encoding is not None and self.encoding.width != len(weights):
            return f"{given}, but the frame's columns make {self.encoding.width} features"
        return None

    @cached_property
    def _takes_dicts(self) -> bool:
        """Whether a dict can go straight to the compiled code."""
        return self._problem is None and self.encoding is None

    @cached_property
    def _classes_compete(self) -> bool:
        return self.classes_ is not None and not self.multilabel

    @cached_property
    def _has_one_score(self) -> bool:
        return self.weights.ndim == 1 or (self._classes_compete and self.weights.shape[1] == 1)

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

    def _scored(self, finish: Callable[[Any, FloatArray], Any], X: Any, offset: Any) -> Any:
        """`finish` applied to X's scores. For a Dask array, all of it is put off."""
        if not is_lazy(X):
            return finish(self, shifted(self._scores(X), offset))
        # The model is copied, because training may go on before Dask gets to the rows.
        model = replace(deepcopy(self), n_jobs=self.n_jobs or 1)
        scores = map_rows(model._scores, X)
        if offset is not None:
            scores = scores + aligned(as_target(offset), scores.shape)
        return map_rows(partial(finish, model), scores)

    def _matrix(self, X: Any) -> Matrix:
        self.check()
        matrix = encoded_matrix(X, self.encoding, self.backend, self.n_jobs, len(self.weights))
        require_width(matrix.shape[1], len(self.weights))
        return matrix

    def _scores(self, X: Any) -> FloatArray:
        """A row for each of X's, and a column for each output."""
        if self._is_sparse_row(X):
            return self._row_scores(X, None)
        self.check()
        run = self.backend, self.n_jobs
        if is_sparse(X) and (scores := direct_product(X, self.weights, False, *run)) is not None:
            scores += self.offsets
        else:
            scores = self._matrix(X).times(self.weights, self.offsets)
        return scores if scores.ndim == 2 else scores[:, None]

    def _row_scores(self, x: Any, offset: Any) -> FloatArray:
        scores = _single.scores(x, self.weights, self.offsets)[None]
        return scores if offset is None else shifted(scores, np.reshape(offset, (1, -1)))

    def _decisions(self, scores: FloatArray) -> FloatArray:
        return defined(scores)[:, 0] if self._has_one_score else defined(scores)

    def _predictions(self, scores: FloatArray) -> NDArray[Any]:
        scores = self._decisions(scores)
        if self.classes_ is None:
            return scores
        if self.multilabel:
            return (scores > 0).astype(np.int64)
        return self.classes_.take(scores > 0 if scores.ndim == 1 else scores.argmax(axis=1))

    def _probabilities(self, scores: FloatArray, log: bool = False) -> FloatArray:
        if self.link in ("logit", "multilabel"):
            run = self.backend, self.n_jobs
            return logit_probabilities(defined(scores), self.multilabel, log, *run)
        return huber_probabilities(defined(scores), self.multilabel, log)

    def state(self) -> State:
        """The model as arrays and plain values, for its file or its pickle."""
        return {
            "weights": self.weights,
            "offsets": self.offsets,
            "classes": self.classes_,
            "link": self.link,
            "encoding": None if self.encoding is None else self.encoding.state(),
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        classes, encoding = state["classes"], state["encoding"]
        return cls(
            contiguous(state["weights"]),
            contiguous(state["offsets"]),
            None if classes is None else np.asarray(classes),
            link="logit" if state.get("probabilistic") else state.get("link"),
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


def write_model(path: PathLike, state: State, check: Callable[[str], object] | None = None) -> None:
    """Write a state that `check`, or else `read_model`, can read back; atomically."""
    _checked_model(state)
    model_file.write(path, state, check or read_model)


def _checked_model(state: State) -> Model:
    model = Model.from_state(state["model"])
    model.check(finite=True)
    if model.classes_ is not None and model.classes_.dtype == object:
        for label in model.classes_:
            if isinstance(label, model_file.Unsaved):
                raise ValueError(f"a file cannot hold the class {label.text}; use words or numbers")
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
