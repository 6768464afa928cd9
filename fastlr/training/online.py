"""A model that learns from one batch or one row at a time, and can grow as they come."""

from collections.abc import Set
from dataclasses import asdict
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fastlr.backends import load_backend
from fastlr.data.encoding import Encoding
from fastlr.data.matrix import FloatArray, IntArray, Matrix
from fastlr.data.targets import (
    as_labels,
    as_reals,
    as_sample_weight,
    class_factors,
    class_totals,
    codes_among,
    encode_labels,
)
from fastlr.model import Model, require_width
from fastlr.solvers.sgd import Descent, Settings

__all__ = ["Learner", "Settings"]

# A score at which the second class's probability is exactly zero.
CERTAIN = -1000.0


class Learner:
    """SGD's whole state: settings, classes, raw weights and the generator that shuffles.

    `classes` is None for a regression. A stream that grows may start with no features and an
    empty array of classes.

    Examples
    --------
    >>> from fastlr.data.inputs import as_matrix
    >>> learner = Learner(Settings(), 0, np.array([]), seed=0)
    >>> loss = learner.learn(as_matrix(np.eye(2)).checked(), ["a", "b"], grow=True)
    >>> print(Learner.restore(learner.export()).model().predict_one({1: 1.0}))
    b
    """

    def __init__(
        self,
        settings: Settings,
        features: int,
        classes: NDArray[Any] | None = None,
        seed: int | None = None,
        encoding: Encoding | None = None,
    ) -> None:
        self.settings, self.classes, self.encoding = settings, classes, encoding
        self.descent = Descent(settings.rule(), features, _outputs(settings, classes))
        self.generator = np.random.default_rng(seed)
        # What `model` last gave. Whoever then steps `descent` must clear it.
        self.snapshot: Model | None = None

    def export(self) -> dict[str, Any]:
        """Everything but the encoding, as arrays and JSON values. The arrays are not copies."""
        return {
            "settings": asdict(self.settings),
            "classes": self.classes,
            "generator": self.generator.bit_generator.state,
            **self.descent.arrays(),
        }

    @classmethod
    def restore(cls, state: dict[str, Any], encoding: Encoding | None = None) -> Self:
        """A copy of the learner that was exported. The state may be corrupt, and is checked."""
        classes = state["classes"]
        if classes is not None and distinct(classes).tolist() != classes.tolist():
            raise ValueError("SGD's classes are not sorted and distinct")
        learner = cls(Settings(**state["settings"]), 0, classes, 0, encoding)
        descent = Descent.from_arrays(learner.descent.rule, state)
        if descent.outputs != learner.descent.outputs:
            raise ValueError(f"SGD's {descent.outputs} outputs do not suit its classes")
        learner.descent = descent
        learner.generator.bit_generator.state = state["generator"]
        return learner

    @classmethod
    def starting_at(cls, settings: Settings, model: Model, seed: int | None = None) -> Self:
        """A new learner whose coefficients are the model's."""
        model.check(finite=True)
        if model.classes_ is not None and (model.classes_[1:] <= model.classes_[:-1]).any():
            raise ValueError(f"classes_ is {model.classes_.tolist()}; training needs it sorted")
        learner = cls(settings, 0, model.classes_, seed, model.encoding)
        weights = model.weights if model.weights.ndim == 2 else model.weights[:, None]
        if weights.shape[1] != learner.descent.outputs:
            raise ValueError(f"coef_ has {weights.shape[1]} rows, not {learner.descent.outputs}")
        learner.descent = Descent.starting_at(settings.rule(), weights, model.offsets)
        return learner

    def adopt(self, settings: Settings) -> None:
        """Go on under these settings; from the coefficients alone, if the raw state cannot."""
        rule, old = settings.rule(), self.descent.rule
        _outputs(settings, self.classes)
        # Adaptive steps apply the penalty as the weights are read, so a new one would move them.
        if not self.descent.suits(rule) or (
            old.adaptive and (old.l1, old.l2) != (rule.l1, rule.l2)
        ):
            self.descent = Descent.starting_at(rule, *self.descent.coefficients(load_backend()))
        self.settings, self.descent.rule, self.snapshot = settings, rule, None

    def model(self, backend: str | None = None, n_jobs: int | None = None) -> Model:
        """The model as it stands, in read-only arrays: no change to them would be learnt."""
        if self.snapshot is None:
            weights, offsets = self.descent.coefficients(load_backend(backend))
            if self.classes is None:
                weights = weights[:, 0]
            elif len(self.classes) == 1:
                weights[:], offsets[:] = 0.0, CERTAIN
            weights.flags.writeable = offsets.flags.writeable = False
            probabilistic = self.settings.loss != "squared_error"
            self.snapshot = Model(
                weights, offsets, self.classes, probabilistic, backend, n_jobs, self.encoding
            )
        return self.snapshot

    def learn(
        self,
        X: Matrix,
        y: Any,
        sample_weight: Any = None,
        class_weight: Any = None,
        shuffle: bool = False,
        grow: bool = False,
        classes: Any = None,
    ) -> float:
        """One pass over a checked matrix. Returns the mean of each row's loss before its step."""
        targets, weights = self.prepare(X, y, sample_weight, class_weight, grow, classes)
        rows = np.arange(len(targets)) if weights is None else np.flatnonzero(weights)
        return self.descent.run(X, self.ordered(rows, shuffle), targets, weights)

    def ordered(self, rows: IntArray, shuffle: bool) -> IntArray:
        return self.generator.permutation(rows) if shuffle else rows

    def widens(self, grow: bool) -> bool:
        """Whether new features may arrive. A frame's columns are fixed by its encoding."""
        return grow and self.encoding is None

    def prepare(
        self,
        X: Matrix,
        y: Any,
        sample_weight: Any,
        class_weight: Any,
        grow: bool,
        declared: Any = None,
    ) -> tuple[FloatArray, FloatArray | None]:
        """The targets and weights of a batch. Only when all is checked does the model grow."""
        (rows, width), self.snapshot = X.shape, None
        if not self.widens(grow):
            require_width(width, self.descent.width)
        weights = None if sample_weight is None else as_sample_weight(sample_weight, rows, True)
        if self.classes is None:
            targets = as_reals(y, "y", rows)
            if targets.ndim != 1:
                raise ValueError(f"y should be a 1d array, got shape {targets.shape} instead")
            self.descent.widen(width)
            return targets, weights
        labels = as_labels(y, rows)
        classes = merged(self.classes, encode_labels(labels)[0]) if grow else self.classes
        if declared is not None and grow:
            classes = merged(classes, distinct(declared))
        elif declared is not None and distinct(declared).tolist() != classes.tolist():
            raise ValueError(
                f"classes={declared!r} is not the same as on the first call, {classes.tolist()}; "
                "pass grow=True to add classes"
            )
        codes = codes_among(labels, classes)
        if class_weight is not None:
            totals = class_totals(
                codes, np.ones(rows) if weights is None else weights, len(classes)
            )
            factors = _factors(class_weight, classes, totals, grow)[codes]
            weights = factors if weights is None else factors * weights
        _outputs(self.settings, classes)
        self.descent.widen(width)
        self.add_classes(classes)
        return self.class_targets()[codes], weights

    def labels(self, class_weight: Any, grow: bool) -> dict[Any, tuple[float, float]] | None:
        """Each class's target and weight, for a Stepper."""
        if self.classes is None:
            return None
        factors = _factors(class_weight, self.classes, np.ones(len(self.classes)), grow)
        pairs = zip(self.class_targets().tolist(), factors.tolist(), strict=False)
        return dict(zip(self.classes.tolist(), pairs, strict=True))

    def class_targets(self) -> FloatArray:
        """The kernels' target for each class."""
        if self.descent.outputs > 1:
            return np.arange(self.descent.outputs, dtype=np.float64)
        return np.array([-1.0 if self.settings.loss == "squared_error" else 0.0, 1.0])

    def add_classes(self, classes: NDArray[Any]) -> None:
        """Take these sorted classes, which include the present ones. New ones start at zero."""
        if self.classes is None or len(classes) == len(self.classes):
            return
        old, new = self.descent.outputs, _outputs(self.settings, classes)
        places, mixing = codes_among(self.classes, classes), np.zeros((old, new))
        if old > 1:
            mixing[np.arange(old), places] = 1.0
        elif new > 1:
            half = 1.0 if self.settings.loss == "squared_error" else 0.5
            mixing[0, places] = (-half, half)[: len(places)]
        else:  # A lone class was learnt as the first of two.
            mixing[0, 0] = -1.0 if places.any() else 1.0
        if mixing.shape != (1, 1) or mixing[0, 0] != 1.0:
            self.descent = self.descent.remix(mixing)
        self.classes = classes


def distinct(labels: Any) -> NDArray[Any]:
    """The sorted classes among these labels."""
    listed = list(labels) if isinstance(labels, Set) else labels
    return encode_labels(as_labels(listed, len(listed)))[0]


def merged(classes: NDArray[Any], present: NDArray[Any]) -> NDArray[Any]:
    if not len(classes):
        return present
    if set(present.tolist()) <= set(classes.tolist()):
        return classes
    if (present.dtype.kind in "OUT") != (classes.dtype.kind in "OUT"):
        raise ValueError(
            f"y has the label {present.tolist()[0]!r}, but the classes are {classes.tolist()}; "
            "labels must be all strings or all numbers"
        )
    return np.union1d(classes, present)


def _factors(
    class_weight: Any, classes: NDArray[Any], totals: FloatArray, grow: bool
) -> FloatArray:
    if grow and isinstance(class_weight, dict):  # It may name classes that are yet to come.
        class_weight = {label: class_weight.get(label, 1.0) for label in classes.tolist()}
    return class_factors(class_weight, classes, totals)


def _outputs(settings: Settings, classes: NDArray[Any] | None) -> int:
    if classes is None and settings.loss != "squared_error":
        raise ValueError(f"loss={settings.loss!r} is for classes; a regression needs squared_error")
    if classes is None or len(classes) <= 2:
        return 1
    if settings.loss == "sigmoid_squared":
        raise ValueError(
            "Only binary classification is supported by loss='sigmoid_squared', but there are "
            f"{len(classes)} classes; use log_loss"
        )
    return len(classes)
