"""A model as one of scikit-learn's own estimators, which ONNX, MLflow and SHAP know."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, LogisticRegression, SGDClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import LabelBinarizer


def to_sklearn(
    coef: NDArray[Any], intercept: NDArray[Any], classes: NDArray[Any] | None, link: str | None
) -> Any:
    """Only the fitted attributes are set: the parameters say nothing of how the model was found."""
    intercept = np.broadcast_to(intercept, coef.shape[:-1] or 1).copy()
    if classes is None:
        estimator = LinearRegression()
    elif link and link.startswith("multilabel"):
        each = link.removeprefix("multilabel").lstrip("_") or "logit"
        parts = [
            to_sklearn(coef[[label]], intercept[[label]], np.arange(2), each)
            for label in range(len(classes))
        ]
        estimator = OneVsRestClassifier(clone(parts[0]))
        estimator.label_binarizer_ = LabelBinarizer()
        estimator.label_binarizer_.fit(np.ones((2, len(classes)), dtype=int))
        estimator.estimators_ = parts
    else:
        estimator = LogisticRegression() if link == "logit" else SGDClassifier(link or "hinge")
    if not isinstance(estimator, OneVsRestClassifier):
        estimator.coef_ = np.array(coef, order="C")
        estimator.intercept_ = intercept if coef.ndim == 2 else intercept[0]
    if classes is not None:
        estimator.classes_ = classes.copy()
    estimator.n_features_in_ = coef.shape[-1]
    return estimator
