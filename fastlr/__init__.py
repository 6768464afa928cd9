"""Fast logistic regression and least squares on sparse data."""

import importlib
from typing import Any

__version__ = "0.1.0"

# Each public name and its module. Modules load on first use, so that a program which only scores
# a saved model does not wait for scikit-learn.
_MODULES = {
    "vectors": "SparseVector dot sparse_dot sparse_add sparse_sub matvec rmatvec loss gradient "
    "sgd_step sgd_epoch gradient_descent one_hot get_backend show_config",
    "model": "Model load",
    "io": "load_svmlight iter_svmlight dump_svmlight",
    "estimators.sgd": "SGDClassifier SGDRegressor",
    "estimators.logistic": "LogisticRegression",
    "estimators.logistic_cv": "LogisticRegressionCV",
    "estimators.least_squares": "LinearRegression Ridge",
}
_HOMES = {name: f"fastlr.{home}" for home, names in _MODULES.items() for name in names.split()}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fastlr' has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(_HOMES[name]), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
