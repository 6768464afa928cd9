"""Fast logistic regression and least squares on sparse data."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fastlr.encoders.descriptions import Category as Category
    from fastlr.encoders.descriptions import Number as Number
    from fastlr.encoders.descriptions import Text as Text
    from fastlr.estimators.encoder import Encoder as Encoder
    from fastlr.estimators.lasso import ElasticNet as ElasticNet
    from fastlr.estimators.lasso import Lasso as Lasso
    from fastlr.estimators.lasso_cv import ElasticNetCV as ElasticNetCV
    from fastlr.estimators.lasso_cv import LassoCV as LassoCV
    from fastlr.estimators.least_squares import LinearRegression as LinearRegression
    from fastlr.estimators.least_squares import Ridge as Ridge
    from fastlr.estimators.logistic import LogisticRegression as LogisticRegression
    from fastlr.estimators.logistic_cv import LogisticRegressionCV as LogisticRegressionCV
    from fastlr.estimators.ridge_cv import RidgeCV as RidgeCV
    from fastlr.estimators.sgd import SGDClassifier as SGDClassifier
    from fastlr.estimators.sgd import SGDRegressor as SGDRegressor
    from fastlr.io import dump_svmlight as dump_svmlight
    from fastlr.io import iter_svmlight as iter_svmlight
    from fastlr.io import load_svmlight as load_svmlight
    from fastlr.model import Model as Model
    from fastlr.model import load as load
    from fastlr.vectors import SparseVector as SparseVector
    from fastlr.vectors import dot as dot
    from fastlr.vectors import get_backend as get_backend
    from fastlr.vectors import gradient as gradient
    from fastlr.vectors import gradient_descent as gradient_descent
    from fastlr.vectors import loss as loss
    from fastlr.vectors import matvec as matvec
    from fastlr.vectors import one_hot as one_hot
    from fastlr.vectors import rmatvec as rmatvec
    from fastlr.vectors import sgd_epoch as sgd_epoch
    from fastlr.vectors import sgd_step as sgd_step
    from fastlr.vectors import show_config as show_config
    from fastlr.vectors import sigmoid as sigmoid
    from fastlr.vectors import softmax as softmax
    from fastlr.vectors import sparse_add as sparse_add
    from fastlr.vectors import sparse_dot as sparse_dot
    from fastlr.vectors import sparse_sub as sparse_sub

__version__ = "0.2.0"

# Each public name and its module. Modules load on first use, so that a program which only scores
# a saved model does not wait for scikit-learn.
_MODULES = {
    "vectors": "SparseVector dot sparse_dot sparse_add sparse_sub matvec rmatvec loss gradient "
    "sgd_step sgd_epoch gradient_descent one_hot sigmoid softmax get_backend show_config",
    "model": "Model load",
    "encoders.descriptions": "Text Category Number",
    "io": "load_svmlight iter_svmlight dump_svmlight",
    "estimators.encoder": "Encoder",
    "estimators.sgd": "SGDClassifier SGDRegressor",
    "estimators.logistic": "LogisticRegression",
    "estimators.logistic_cv": "LogisticRegressionCV",
    "estimators.least_squares": "LinearRegression Ridge",
    "estimators.lasso": "Lasso ElasticNet",
    "estimators.lasso_cv": "LassoCV ElasticNetCV",
    "estimators.ridge_cv": "RidgeCV",
}
_HOMES = {name: f"fastlr.{home}" for home, names in _MODULES.items() for name in names.split()}
if not TYPE_CHECKING:  # A type checker would take a computed list for an empty one.
    __all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in ("jit", "reference"):
        return importlib.import_module(f"fastlr.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'fastlr' has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(_HOMES[name]), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
