"""The model of a stream that is still growing."""

from dataclasses import fields, replace
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlr.data.matrix import FloatArray
from fastlr.encoders.features import is_raw
from fastlr.model import Model
from fastlr.sgd.descent import lengthened


class GrowingModel(Model):
    """Scores a matrix of any width, as a column not yet seen has no weight; even with one class."""

    @classmethod
    def of(cls, model: Model) -> Model:
        return cls(**_parts(model))

    def decision_function(self, X: Any, offset: Any = None) -> FloatArray:
        return self._suiting(X).decision_function(X, offset)

    def predict(self, X: Any, offset: Any = None) -> NDArray[Any]:
        return self._suiting(X).predict(X, offset)

    def predict_proba(self, X: Any, offset: Any = None) -> FloatArray:
        return self._known(self._suiting(X).predict_proba(X, offset))

    def predict_log_proba(self, X: Any, offset: Any = None) -> FloatArray:
        return self._known(self._suiting(X).predict_log_proba(X, offset))

    def _known(self, table: FloatArray) -> FloatArray:
        return table if self.classes_ is None else table[:, : len(self.classes_)]

    def _suiting(self, X: Any) -> Model:
        model = Model(**_parts(self))
        if self.encoding is None and (width := _width(X)) not in (None, len(self.weights)):
            model = replace(model, weights=lengthened(self.weights, max(width, 1)))
        if self.classes_ is not None and len(self.classes_) == 1 and not self.multilabel:
            model = replace(model, classes_=self.classes_.repeat(2))
        return model


def _width(X: Any) -> Any:
    """The columns of a matrix, or those that a list of {index: value} dicts needs."""
    if isinstance(X, list | tuple) and is_raw(X):
        return 1 + max((key for row in X for key in row if isinstance(key, Integral)), default=0)
    return shape[1] if len(shape := np.shape(X)) == 2 else None


def _parts(model: Model) -> dict[str, Any]:
    return {field.name: getattr(model, field.name) for field in fields(model)}
