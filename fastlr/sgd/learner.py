"""A model that learns from one batch or one row at a time, and can grow as they come."""

from collections.abc import Set
from dataclasses import asdict
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fastlr.backends import load_backend
from fastlr.data.inputs import is_sparse
from fastlr.data.matrix import FloatArray, IntArray, Matrix
from fastlr.data.memory import require_scores_fit
from fastlr.data.targets import (
    as_labels,
    as_reals,
    as_sample_weight,
    as_shares,
    class_factors,
    class_totals,
    codes_among,
    encode_labels,
    require_indicators,
)
from fastlr.encoders.encoding import Encoding
from fastlr.families.family import offset_table
from fastlr.kernels import sgd
from fastlr.kernels.sgd_state import TOTAL_WEIGHT, Rule
from fastlr.model import Model, require_width
from fastlr.sgd.descent import Descent, Targets
from fastlr.sgd.settings import CLASS_LOSSES, REGRESSION_LOSSES, Settings

# A score at which the second class's probability is exactly zero.
CERTAIN = -1000.0
# Weights within this factor of 1 leave room for a sum, or a mean, over any number of rows.
WEIGHT_RANGE = 1e280


class Learner:
    """SGD's whole state: settings, classes, raw weights and the generator that shuffles.

    `classes` is None for a regression. A classifier may start with an empty array of them, and
    then the first batch gives them, and shows whether a row has several labels.

    Examples
    --------
    >>> from fastlr.data.inputs import as_matrix
    >>> learner, X = Learner(Settings(), 2, np.array([]), seed=0), as_matrix(np.eye(2)).checked()
    >>> losses = learner.descent.run(X, np.arange(20) % 2, learner.prepare(X, ["a", "b"]))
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
        multilabel: bool = False,
    ) -> None:
        self.settings, self.classes, self.encoding = settings, classes, encoding
        self.multilabel = multilabel
        self.descent = Descent(self.rule, features, _outputs(settings, classes, multilabel))
        self.generator = np.random.default_rng(seed)
        # What `model` last gave. Whoever then steps `descent` must clear it.
        self.snapshot: Model | None = None

    @property
    def rule(self) -> Rule:
        return self.settings.rule(self.classes is None, self.multilabel)

    def export(self) -> dict[str, Any]:
        """Everything but the encoding, as copied arrays and JSON values."""
        return {
            "settings": asdict(self.settings),
            "classes": self.classes,
            "multilabel": self.multilabel,
            "generator": self.generator.bit_generator.state,
            **{name: array.copy() for name, array in self.descent.arrays().items()},
        }

    @classmethod
    def restore(cls, state: dict[str, Any], encoding: Encoding | None = None) -> Self:
        """A copy of the learner that was exported. The state may be corrupt, and is checked."""
        classes, multilabel = state["classes"], bool(state.get("multilabel"))
        if classes is not None and distinct(classes).tolist() != classes.tolist():
            raise ValueError("SGD's classes are not sorted and distinct")
        learner = cls(Settings(**state["settings"]), 0, classes, 0, encoding, multilabel)
        descent = Descent.from_arrays(learner.rule, state)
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
        learner = cls(settings, 0, model.classes_, seed, model.encoding, model.multilabel)
        weights = model.weights if model.weights.ndim == 2 else model.weights[:, None]
        if weights.shape[1] != learner.descent.outputs:
            raise ValueError(f"coef_ has {weights.shape[1]} rows, not {learner.descent.outputs}")
        learner.descent = Descent.starting_at(learner.rule, weights, model.offsets)
        return learner

    def adopt(self, settings: Settings) -> None:
        """Go on under these settings; from the coefficients alone, if the raw state cannot."""
        if settings == self.settings:
            return
        _outputs(settings, self.classes, self.multilabel)
        rule = settings.rule(self.classes is None, self.multilabel)
        if not self.descent.suits(rule):
            self.descent = self.descent.under(rule, load_backend())
        self.settings, self.descent.rule, self.snapshot = settings, rule, None

    def model(self, backend: str | None = None, n_jobs: int | None = None) -> Model:
        """The model as it stands, in read-only arrays: no change to them would be learnt."""
        if self.snapshot is None:
            weights, offsets = self.descent.coefficients(load_backend(backend))
            link = None if self.classes is None else self.settings.link(self.multilabel)
            if self.classes is None:
                weights = weights[:, 0]
            elif len(self.classes) == 1 and not self.multilabel:
                weights[:], offsets[:] = 0.0, CERTAIN
            weights.flags.writeable = offsets.flags.writeable = False
            running: dict[str, Any] = {"backend": backend, "n_jobs": n_jobs}
            self.snapshot = Model(
                weights, offsets, self.classes, encoding=self.encoding, link=link, **running
            )
        return self.snapshot

    def shuffled(self, rows: IntArray, X: Matrix) -> IntArray:
        """A copy in random order. NumPy's own shuffle would take a fifth of a short row's step."""
        X.backend(sgd.shuffle)(order := rows.copy(), len(rows), self.generator.random(len(rows)))
        return order

    def extend(self, width: int, encoding: Encoding | None) -> None:
        """Take in new features, and the encoding that names them."""
        self.descent.widen(width)
        self.encoding, self.snapshot = encoding, None

    def prepare(
        self,
        X: Matrix,
        y: Any,
        sample_weight: Any = None,
        offset: Any = None,
        class_weight: Any = None,
        grow: bool = False,
        declared: Any = None,
        encoding: Encoding | None = None,
    ) -> Targets:
        """The targets of a batch that `encoding` made. Only when all is checked does it grow."""
        (rows, width), encoding = X.shape, encoding or self.encoding
        if encoding is not None or not grow:
            require_width(width, self.descent.width if encoding is None else encoding.width)
        weights = None if sample_weight is None else as_sample_weight(sample_weight, rows, True)
        classes, multilabel, soft = self.classes, False, self.settings.targets == "probabilities"
        if classes is None:
            targets = as_reals(y, "y", rows)
            if targets.ndim != 1:
                raise ValueError(f"y should be a 1d array, got shape {targets.shape} instead")
        elif soft:
            targets = as_shares(y, rows)
            classes = self._classes_with(np.arange(targets.shape[1]), grow, declared)
            if targets.shape[1] != len(classes):
                raise ValueError(f"y has shares of {targets.shape[1]} classes, not {len(classes)}")
        elif multilabel := self.multilabel or (not len(classes) and np.ndim(y) == 2):
            targets, classes = self._indicators(X, y, class_weight, grow)
        else:
            present, codes = encode_labels(labels := as_labels(y, rows))
            classes = self._classes_with(present, grow, declared)
            codes = codes if np.array_equal(present, classes) else codes_among(labels, classes)
            targets = self.class_targets(len(classes))[codes]
        if class_weight is not None and classes is not None:
            weights = np.ones(rows) if weights is None else weights
            totals = weights @ targets if soft else class_totals(codes, weights, len(classes))
            factors = _factors(class_weight, classes, totals, grow)
            scales = targets @ factors if soft else factors[codes]
            if soft:
                targets = targets * factors / np.where(scales > 0, scales, 1)[:, None]
            weights = weights * scales
        if weights is not None:
            _require_summable(weights, self.descent.clock[TOTAL_WEIGHT])
        outputs = _outputs(self.settings, classes, multilabel)
        if offset is not None:
            offset = as_reals(
                np.full(rows, offset) if np.ndim(offset) == 0 else offset, "offset", rows
            )
            offset = offset_table(offset, outputs, shared=multilabel)
        self._take_classes(classes, outputs, multilabel)
        self.extend(width, encoding)
        return Targets(targets[:, -1].copy() if soft and outputs == 1 else targets, weights, offset)

    def _classes_with(self, present: NDArray[Any], grow: bool, declared: Any) -> NDArray[Any]:
        """The classes that a batch with these labels, and this `classes` argument, leads to."""
        known: Any = self.classes
        listed = None if declared is None else distinct(declared)
        if grow:
            return merged(merged(known, present), present if listed is None else listed)
        if not len(known):
            known, name = (present, "y") if listed is None else (listed, "classes")
            if len(known) < 2:
                raise ValueError(
                    f"{name} has only one class, {known.tolist()}; a classifier needs at least two"
                )
        elif listed is not None and listed.tolist() != known.tolist():
            raise ValueError(
                f"classes={declared!r} is not the same as on the first call, {known.tolist()}; "
                "pass grow=True to add classes"
            )
        return np.asarray(known)

    def _indicators(
        self, X: Matrix, y: Any, class_weight: Any, grow: bool
    ) -> tuple[FloatArray, NDArray[Any]]:
        """The targets and the labels, when y has a column for each label."""
        if class_weight is not None:
            raise ValueError(
                "class_weight needs one label for each row, and y has a column a label"
            )
        require_scores_fit(X, np.shape(y)[-1])
        table = require_indicators(y.toarray() if is_sparse(y) else y, X.shape[0])
        given, known = table.shape[1], self.descent.outputs * self.multilabel
        if known and given != known and not grow:
            raise ValueError(f"y has {given} labels, but the model has {known}; pass grow=True")
        table = np.pad(table, [(0, 0), (0, known - given)]) if known > given else table
        signed = self.settings.loss == "squared_error"
        return 2 * table - 1 if signed else table, np.arange(table.shape[1])

    def labels(self, class_weight: Any, grow: bool) -> dict[Any, tuple[float, float]] | None:
        """Each class's target and weight, for a Stepper. None means that y is the target."""
        if self.classes is None:
            return None
        if self.multilabel or self.settings.targets != "labels" or class_weight == "balanced":
            return {}
        count = len(self.classes)
        factors = _factors(class_weight, self.classes, np.ones(count), grow)
        pairs = zip(self.class_targets(count).tolist(), factors.tolist(), strict=False)
        return dict(zip(self.classes.tolist(), pairs, strict=True))

    def class_targets(self, count: int) -> FloatArray:
        """The kernels' target for each of this many classes."""
        if count > 2:
            return np.arange(count, dtype=np.float64)
        return np.array([-1.0 if self.settings.loss == "squared_error" else 0.0, 1.0])

    def _take_classes(self, classes: NDArray[Any] | None, outputs: int, multilabel: bool) -> None:
        """Take these sorted classes, which include the present ones. New ones start at zero."""
        if classes is None or self.classes is None or len(classes) == len(self.classes):
            return
        if not len(self.classes):
            self.multilabel = multilabel
            if outputs > 1 or multilabel:
                self.descent = Descent(self.rule, self.descent.width, outputs)
        else:
            old, places = self.descent.outputs, codes_among(self.classes, classes)
            mixing = np.zeros((old, outputs))
            if old > 1 or multilabel:
                mixing[np.arange(old), places] = 1.0
            elif outputs > 1:
                half = 1.0 if self.descent.rule.separate else 0.5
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


def _require_summable(weights: FloatArray, earlier: float) -> None:
    """A stream's weights are summed for as long as it runs, and divided by their mean."""
    largest = weights.max(initial=0)
    if largest > WEIGHT_RANGE or 0 < largest + earlier < 1 / WEIGHT_RANGE:
        raise ValueError(
            f"the largest of sample_weight times class_weight is {largest:g}; "
            f"scale them so that it is from {1 / WEIGHT_RANGE:g} to {WEIGHT_RANGE:g}"
        )


def _factors(
    class_weight: Any, classes: NDArray[Any], totals: FloatArray, grow: bool
) -> FloatArray:
    if grow and isinstance(class_weight, dict):  # It may name classes that are yet to come.
        class_weight = {label: class_weight.get(label, 1.0) for label in classes.tolist()}
    return class_factors(class_weight, classes, totals)


def _outputs(settings: Settings, classes: NDArray[Any] | None, multilabel: bool) -> int:
    allowed = REGRESSION_LOSSES if classes is None else CLASS_LOSSES
    if settings.loss not in allowed:
        raise ValueError(f"loss is {settings.loss!r}; for these targets choose {tuple(allowed)}")
    if classes is None or (len(classes) <= 2 and not multilabel):
        return 1
    if settings.loss == "sigmoid_squared" and not multilabel:
        raise ValueError(
            "Only binary classification is supported by loss='sigmoid_squared', but there are "
            f"{len(classes)} classes; use log_loss"
        )
    return len(classes)
