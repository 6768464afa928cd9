"""LogisticRegressionCV."""

import warnings
from dataclasses import replace
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import get_config
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import check_scoring, get_scorer_names
from sklearn.model_selection import check_cv
from sklearn.utils import _safe_indexing
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.metadata_routing import UNUSED, MetadataRouter, MethodMapping, process_routing

from fastlr.backends.threads import serial_blas
from fastlr.data.features import is_frame
from fastlr.data.inputs import is_sparse
from fastlr.data.matrix import FloatArray
from fastlr.data.targets import as_sample_weight
from fastlr.estimators.logistic import ExactClassifier, LogisticRegression
from fastlr.model import Model
from fastlr.progress import progress
from fastlr.training.logistic import Fit, prepare
from fastlr.training.logistic_path import fit_paths

# The folds' fits only rank the values of C, so by default they stop at this gap.
FOLD_TOL = 1e-4


class LogisticRegressionCV(ExactClassifier):
    """`LogisticRegression`, with C and `l1_ratio` chosen by cross-validation.

    Parameters
    ----------
    Cs : int or sequence of float, default=10
        The values of C, or how many to spread evenly in log from 1e-4 to 1e4.
    l1_ratios : sequence of float or None, default=None
        None means pure L2.
    cv : int, splitter, iterable of (train, test) or None, default=None
        None means five stratified folds.
    scoring : str, callable or None, default="neg_log_loss"
        One of scikit-learn's scorers. None means accuracy. `score` uses it too.
    refit : bool, default=True
        Fit all rows with the best settings. Otherwise average each fold's best model.
    tol : float or None, default=None
        As for `LogisticRegression`, except that None means 1e-4 on the folds.
    penalty, fit_intercept, class_weight, random_state, solver, max_iter, verbose, n_jobs, \
backend, dual, intercept_scaling
        As for `LogisticRegression`.

    Attributes
    ----------
    C_, l1_ratio_ : float
    Cs_, l1_ratios_ : ndarray
    scores_, n_iter_ : ndarray of shape (n_folds, n_l1_ratios, n_Cs)
    coefs_paths_ : ndarray of shape (n_folds, n_l1_ratios, n_Cs, n_outputs, n_features + 1)
        The intercept is last, and left out without `fit_intercept`.
    coef_, intercept_, classes_, gap_, solver_, history_
        As for `LogisticRegression`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from fastlr import LogisticRegressionCV
    >>> LogisticRegressionCV(Cs=[0.01, 10.0]).fit(*load_iris(return_X_y=True)).C_
    10.0
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **ExactClassifier._parameter_constraints,
        "penalty": [StrOptions({"auto", "l1", "l2", "elasticnet"})],
        "Cs": [Interval(Integral, 1, None, closed="left"), "array-like"],
        "l1_ratios": ["array-like", None],
        "cv": ["cv_object"],
        "scoring": [StrOptions(set(get_scorer_names())), callable, None],
        "refit": ["boolean"],
        "use_legacy_attributes": [bool],
    }
    # `score` only passes its weights on, so weights that the scorer does not take are an error.
    __metadata_request__score: ClassVar[dict[str, str]] = {"sample_weight": UNUSED}

    def __init__(
        self,
        *,
        Cs: Any = 10,
        l1_ratios: Any = None,
        cv: Any = None,
        scoring: Any = "neg_log_loss",
        refit: bool = True,
        penalty: str = "auto",
        tol: float | None = None,
        fit_intercept: bool = True,
        class_weight: Any = None,
        random_state: Any = None,
        solver: str = "auto",
        max_iter: int | None = None,
        verbose: int = 0,
        n_jobs: int | None = None,
        backend: str | None = None,
        dual: bool = False,
        intercept_scaling: float = 1.0,
        use_legacy_attributes: bool = False,
    ) -> None:
        self.Cs = Cs
        self.l1_ratios = l1_ratios
        self.cv = cv
        self.scoring = scoring
        self.refit = refit
        self.penalty = penalty
        self.tol = tol
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.random_state = random_state
        self.solver = solver
        self.max_iter = max_iter
        self.verbose = verbose
        self.n_jobs = n_jobs
        self.backend = backend
        self.dual = dual
        self.intercept_scaling = intercept_scaling
        self.use_legacy_attributes = use_legacy_attributes

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Fit and score every setting on every fold. `params` are routed to `cv` and `scoring`."""
        self._validate_params()
        Cs, ratios = self._grid()
        y = self._target(y)
        base = self._settings(Cs[0], ratios.max())
        on_folds = replace(base, tol=FOLD_TOL if self.tol is None else self.tol)
        rising = np.argsort(Cs, kind="stable")
        paths = [[replace(on_folds, C=C, l1_ratio=r) for C in Cs[rising]] for r in ratios]
        splitting, scoring = self._routed("fit", sample_weight, params)
        with serial_blas():
            problem = prepare(X, y, replace(base, C=Cs.min()), sample_weight)
            X = X.tocsr() if is_sparse(X) else X if is_frame(X) else np.asarray(X)
            splits = check_cv(self.cv, y, classifier=True).split(X, y, **splitting)
            folds = [[np.arange(len(y))[rows] for rows in fold] for fold in splits]
            if not folds:
                raise ValueError("cv gave no folds; an iterator of folds can be used only once")
            if any((y[train] == y[train[:1]]).all() for train, _ in folds):
                raise ValueError(
                    "a fold of cv trains on only one class; use stratified or shuffled folds"
                )
            shape = len(folds), len(ratios), len(Cs)
            with progress(bool(self.verbose), "cross-validate", int(np.prod(shape))) as advance:
                fitted = fit_paths(problem, [train for train, _ in folds], paths, advance)
            fits = np.array(fitted, dtype=object).reshape(shape)[:, :, np.argsort(rising)]
            scores = np.array(
                [self._scores(fits[k], X, y, test, scoring) for k, (_, test) in enumerate(folds)]
            )
            if messages := [fit.warning for fit in fits.flat if fit.warning]:
                warnings.warn(f"On a fold: {messages[0]}", ConvergenceWarning, stacklevel=2)

            ranked = np.nan_to_num(scores, nan=-np.inf).reshape(len(folds), -1)
            best = (
                np.full(len(folds), ranked.sum(axis=0).argmax()) if self.refit else ranked.argmax(1)
            )
            ratio_at, C_at = np.unravel_index(best, shape[1:])
            chosen = fits[np.arange(len(folds)), ratio_at, C_at]
            C, ratio = Cs[C_at].mean(), ratios[ratio_at].mean()
            final = Fit(_average([fit.model for fit in chosen]), np.inf, [], None)
            if self.refit:
                C, ratio = Cs[C_at[0]], ratios[ratio_at[0]]
                final = problem.solve(replace(base, C=C, l1_ratio=ratio), chosen[0].model)
        coefs = np.array([self._coefficients(fit.model) for fit in fits.flat])
        return self._adopt(
            final,
            C_=float(C),
            l1_ratio_=float(ratio),
            Cs_=Cs,
            l1_ratios_=ratios,
            scores_=scores,
            n_iter_=np.reshape([len(fit.history) for fit in fits.flat], shape),
            coefs_paths_=coefs.reshape(*shape, *coefs.shape[1:]),
        )

    def _grid(self) -> tuple[FloatArray, FloatArray]:
        if self.use_legacy_attributes:
            raise ValueError("use_legacy_attributes must be False: only the new shapes exist here")
        spread = isinstance(self.Cs, Integral)
        Cs = np.logspace(-4, 4, self.Cs) if spread else np.array(self.Cs, dtype=np.float64)
        if Cs.ndim != 1 or not len(Cs) or not (Cs > 0).all():
            raise ValueError(f"Cs is {self.Cs!r}; give a count, or a list of positive numbers")
        ratios = np.array([0.0] if self.l1_ratios is None else self.l1_ratios, dtype=np.float64)
        if ratios.ndim != 1 or not len(ratios) or not ((ratios >= 0) & (ratios <= 1)).all():
            raise ValueError(f"l1_ratios is {self.l1_ratios!r}; give a list of numbers in [0, 1]")
        if self.penalty in ("l1", "l2") or self.l1_ratios is None:
            ratios = np.array([self._l1_ratio(None)])
        return Cs, ratios

    def _coefficients(self, model: Model) -> FloatArray:
        return np.c_[model.coef_, model.offsets] if self.fit_intercept else model.coef_

    def _scores(self, fits: Any, X: Any, y: Any, test: Any, params: dict[str, Any]) -> FloatArray:
        """The score of each of one fold's fits on its test rows."""
        scorer, estimator = (
            self._scorer(),
            LogisticRegression(n_jobs=self.n_jobs, backend=self.backend),
        )
        held_out, scores = _safe_indexing(X, test), []
        params = {
            name: np.asarray(value)[test] if np.shape(value)[:1] == y.shape else value
            for name, value in params.items()
        }
        # A fold's test rows may lack a class, which the scorers of probabilities must be told.
        if self.scoring in ("neg_log_loss", "neg_brier_score"):
            scorer._kwargs = {**scorer._kwargs, "labels": fits.flat[0].model.classes_}
        for fit in fits.flat:
            estimator._model = fit.model
            scores.append(scorer(estimator, held_out, y[test], **params))
        return np.reshape(scores, fits.shape)

    def score(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> float:
        """The score that `scoring` gives."""
        return self._scorer()(self, X, y, **self._routed("score", sample_weight, params)[1])

    def _scorer(self) -> Any:
        scorer = check_scoring(self, self.scoring or "accuracy")
        # A name cannot carry a request, so it weighs the rows as it does with routing off.
        if get_config()["enable_metadata_routing"] and not callable(self.scoring):
            scorer.set_score_request(sample_weight=True)
        return scorer

    def _routed(
        self, method: str, sample_weight: Any, params: dict[str, Any]
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """The metadata for the splitter, and for the scorer."""
        rows = np.asarray(sample_weight).shape[:1]
        weights = {"sample_weight": as_sample_weight(sample_weight, *rows)} if rows else {}
        if get_config()["enable_metadata_routing"]:
            routed = process_routing(self, method, **weights, **params)
            return routed.splitter.get("split", {}), routed.scorer.score
        if params:
            raise ValueError(
                f"Passing extra keyword arguments to {type(self).__name__}.{method} is only "
                f"supported if enable_metadata_routing=True; got {sorted(params)}"
            )
        return {}, weights

    def get_metadata_routing(self) -> Any:
        """Route metadata to the splitter and the scorer."""
        scoring = (
            MethodMapping().add(caller="score", callee="score").add(caller="fit", callee="score")
        )
        return (
            MetadataRouter(owner=type(self).__name__)
            .add_self_request(self)
            .add(splitter=self.cv, method_mapping=MethodMapping().add(caller="fit", callee="split"))
            .add(scorer=self._scorer(), method_mapping=scoring)
        )


def _average(models: list[Model]) -> Model:
    weights = np.mean([model.weights for model in models], axis=0)
    return replace(models[0], weights=weights, offsets=np.mean([m.offsets for m in models], axis=0))
