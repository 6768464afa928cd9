"""The model of a stream that is still growing."""

from dataclasses import fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlr.data.matrix import FloatArray
from fastlr.model import Model
from fastlr.solvers.sgd import lengthened


class GrowingModel(Model):
    """Scores a matrix of any width, as a column not yet seen has no weight; even with one class."""

    @classmethod
    def of(cls, model: Model) -> Model:
        return cls(**_parts(model))

    def decision_function(self, X: Any) -> FloatArray:
        return self._suiting(X).decision_function(X)

    def predict(self, X: Any) -> NDArray[Any]:
        return self._suiting(X).predict(X)

    def predict_proba(self, X: Any) -> FloatArray:
        return self._known(self._suiting(X).predict_proba(X))

    def predict_log_proba(self, X: Any) -> FloatArray:
        return self._known(self._suiting(X).predict_log_proba(X))

    def _known(self, table: FloatArray) -> FloatArray:
        return table if self.classes_ is None else table[:, : len(self.classes_)]

    def _suiting(self, X: Any) -> Model:
        parts, shape = _parts(self), np.shape(X)
        if self.encoding is None and len(shape) == 2 and shape[1] != len(self.weights):
            parts["weights"] = lengthened(self.weights, shape[1])
        if self.classes_ is not None and len(self.classes_) == 1:
            parts["classes_"] = self.classes_.repeat(2)
        return Model(**parts)


def _parts(model: Model) -> dict[str, Any]:
    return {field.name: getattr(model, field.name) for field in fields(model)}
