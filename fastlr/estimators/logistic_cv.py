"""LogisticRegressionCV."""

from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.metrics import get_scorer_names
from sklearn.utils.metadata_routing import UNUSED

from fastlr.data.matrix import FloatArray, IntArray, outputs_of
from fastlr.data.targets import as_sample_weight
from fastlr.estimators.cross_validated import COUNT, CrossValidated
from fastlr.estimators.logistic import ExactClassifier, LogisticRegression
from fastlr.estimators.parameters import StrOptions
from fastlr.estimators.scoring import Scorer, with_offsets
from fastlr.fit import Data, Fit
from fastlr.path.grid import Grid, as_ratios, as_values, entry_range
from fastlr.path.metrics import Truth
from fastlr.path.models import Packed
from fastlr.path.selection import Curve
from fastlr.path.validation import Rows
from fastlr.problem.regularisation import Regularisation


class LogisticRegressionCV(CrossValidated, ExactClassifier):
    """`LogisticRegression`, with C and `l1_ratio` chosen by cross-validation.

    Parameters
    ----------
    Cs : int or sequence of float, default=10
        The values of C, or how many to spread evenly in log. Under L2 they go from 1e-4 to 1e4.
        Under L1 they start at the C that just zeroes every weight.
    alphas : int, sequence of float or None, default=None
        In place of `Cs`: values of `LogisticRegression`'s `alpha`, or a count.
    eps : float, default=1e-4
        Under L1, the last penalty of a count, as a share of the one at which the column most
        correlated with y enters.
    l1_ratios : sequence of float or None, default=None
        None means pure L2.
    cv : int, splitter, iterable of (train, test) or None, default=None
        None means five folds, stratified if y holds one label a row.
    scoring : str, callable or None, default="neg_log_loss"
        One of scikit-learn's scorers. None means accuracy. `score` uses it too.
    select : {"best", "1se"}, default="best"
        "1se" takes the strongest penalty within one standard error of the best score.
    refit : bool, default=True
        Fit all rows with the chosen penalty. Otherwise average each fold's best model.
    tol : float or None, default=None
        As for `LogisticRegression`, except that None means 1e-4 on the folds.
    penalty, fit_intercept, class_weight, targets, penalty_factor, bounds, standardize, features, \
random_state, solver, max_iter, verbose, n_jobs, backend, dual, intercept_scaling, multi_class
        As for `LogisticRegression`.

    Attributes
    ----------
    C_, l1_ratio_ : float
    Cs_, l1_ratios_ : ndarray
    alpha_, alphas_
        Only if `alphas` was given.
    scores_, n_iter_ : ndarray of shape (n_folds, n_l1_ratios, n_Cs)
    coefs_paths_ : ndarray of shape (n_folds, n_l1_ratios, n_Cs, n_outputs, n_features + 1)
        Made when it is read, from models that are held sparsely. The intercept is last, and left
        out without `fit_intercept`. A saved file does not have it.
    coef_, intercept_, classes_, gap_, solver_, history_
        As for `LogisticRegression`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from fastlr import LogisticRegressionCV
    >>> LogisticRegressionCV(Cs=[0.01, 10.0, 1e6]).fit(*load_iris(return_X_y=True)).C_
    10.0
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **ExactClassifier._parameter_constraints,
        **CrossValidated._parameter_constraints,
        "penalty": [StrOptions({"auto", "l1", "l2", "elasticnet"})],
        "Cs": [COUNT, "array-like"],
        "alphas": [COUNT, "array-like", None],
        "l1_ratios": ["array-like", None],
        "scoring": [StrOptions(set(get_scorer_names())), callable, None],
        "refit": ["boolean"],
        "use_legacy_attributes": [bool],
    }
    _fold_tol = 1e-4
    # `score` only passes its weights on, so weights that the scorer does not take are an error.
    __metadata_request__score: ClassVar[dict[str, str]] = {"sample_weight": UNUSED}

    def __init__(
        self,
        *,
        Cs: Any = 10,
        alphas: Any = None,
        eps: float = 1e-4,
        l1_ratios: Any = None,
        cv: Any = None,
        scoring: Any = "neg_log_loss",
        select: str = "best",
        refit: bool = True,
        penalty: str = "auto",
        tol: float | None = None,
        fit_intercept: bool = True,
        class_weight: Any = None,
        targets: str = "labels",
        penalty_factor: Any = None,
        bounds: Any = None,
        standardize: bool = False,
        features: Any = None,
        random_state: Any = None,
        solver: str = "auto",
        max_iter: int | None = None,
        verbose: int = 0,
        n_jobs: int | None = None,
        backend: str | None = None,
        dual: bool = False,
        intercept_scaling: float = 1.0,
        multi_class: str = "auto",
        use_legacy_attributes: bool = False,
    ) -> None:
        self.Cs, self.alphas, self.eps, self.l1_ratios = Cs, alphas, eps, l1_ratios
        self.cv, self.scoring, self.select, self.refit = cv, scoring, select, refit
        self.penalty, self.fit_intercept, self.class_weight = penalty, fit_intercept, class_weight
        self.penalty_factor, self.bounds, self.standardize = penalty_factor, bounds, standardize
        self.targets, self.features, self.random_state = targets, features, random_state
        self.solver, self.tol, self.max_iter, self.verbose = solver, tol, max_iter, verbose
        self.n_jobs, self.backend, self.use_legacy_attributes = (
            n_jobs,
            backend,
            use_legacy_attributes,
        )
        self.dual, self.intercept_scaling, self.multi_class = dual, intercept_scaling, multi_class

    def _grid(self, rows: Rows | None) -> Grid:
        if self.use_legacy_attributes:
            raise ValueError("use_legacy_attributes must be False: only the new shapes exist here")
        ratios = as_ratios([0.0] if self.l1_ratios is None else self.l1_ratios, "l1_ratios")
        if self.penalty in ("l1", "l2") or self.l1_ratios is None:
            ratios = np.array([self._l1_ratio(None)])
        name, given = ("C", self.Cs) if self.alphas is None else ("alpha", self.alphas)
        if name == "alpha" and not (isinstance(self.Cs, Integral) and self.Cs == 10):
            raise ValueError("Cs and alphas are both given; give only one of them")
        if not isinstance(given, Integral):
            return Grid.of(name, as_values(given, name), ratios)
        Cs, derived = np.logspace(-4, 4, int(given)), bool(ratios.any())
        if rows is None:
            return Grid.of(name, Cs if name == "C" else 1e-6 / Cs, ratios)
        if derived:
            first, leading = entry_range(rows.problem, self._penalty_at(1.0, 1.0), self._options())
            ends = ratios[ratios > 0].min() / first, ratios.max() / (self.eps * leading)
            Cs = np.geomspace(*ends, int(given))
        values = Cs if name == "C" else 1 / (Cs * rows.problem.design.weight)
        return Grid.of(name, values, ratios, derived)

    def _fitted_grid(self) -> tuple[Grid, float, float]:
        own, name = vars(self), "alpha" if "alphas_" in vars(self) else "C"
        return Grid.of(name, own[f"{name}s_"], own["l1_ratios_"]), own[f"{name}_"], own["l1_ratio_"]

    def _penalty(self) -> Regularisation:
        return self._penalty_at(vars(self)["C_"], vars(self)["l1_ratio_"])

    def _at(self, value: float, ratio: float) -> Regularisation:
        if self.alphas is None:
            return self._penalty_at(value, ratio)
        return self._elastic_net(value, ratio)

    def _plain(self, value: float, ratio: float) -> LogisticRegression:
        strength: Any = {"C" if self.alphas is None else "alpha": value}
        return LogisticRegression(l1_ratio=ratio, **strength)

    def _results(self, rows: Rows, grid: Grid, value: float, ratio: float) -> dict[str, Any]:
        values = grid.as_given(grid.values[0])
        results = {"C_": value, "Cs_": values, "l1_ratio_": ratio, "l1_ratios_": grid.ratios}
        if self.alphas is not None:
            with np.errstate(divide="ignore"):
                C, *Cs = 1 / (np.append(value, values) * rows.problem.design.weight)
            results |= {"C_": float(C), "Cs_": np.array(Cs), "alpha_": value, "alphas_": values}
        return results

    def _more_results(self, curve: Curve, iterations: IntArray) -> dict[str, Any]:
        return {"n_iter_": iterations}

    def _attributes(self, result: Fit) -> dict[str, Any]:
        return {}

    def _scoring(self) -> Any:
        return self.scoring or "accuracy"

    def _folds(
        self, data: Data, rows: Rows, splitting: dict[str, Any]
    ) -> list[tuple[IntArray, IntArray]]:
        folds, y = super()._folds(data, rows, splitting), data.y
        if y.ndim == 1 and self.targets == "labels":
            for train, _ in folds:
                if (y[train] == y[train[0]]).all():
                    raise ValueError(
                        "a fold of cv trains on only one class; use stratified or shuffled folds"
                    )
        return folds

    @property
    def coefs_paths_(self) -> FloatArray:
        like, own = self._fitted(), vars(self)
        if "coefs_paths_" in own:  # As version 1 stored it.
            return own["coefs_paths_"]
        if "_paths" not in own:
            raise AttributeError("coefs_paths_ is not saved in a model file; pickle keeps it")
        grid, width = self._fitted_grid()[0], len(like.weights)
        shape = outputs_of(like.weights), width + bool(self.fit_intercept)
        table = np.empty((*self.scores_.shape, *shape))
        for fold, path, place in np.ndindex(self.scores_.shape):
            model = Packed(*own["_paths"][fold][path][place]).model(like)
            cells = table[fold, path, grid.order[place]]
            cells[:, :width], cells[:, width:] = model.coef_, model.offsets[:, None]
        return table

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None, **params: Any
    ) -> float:
        """The score that `scoring` gives."""
        data = self._data(X, y, sample_weight, offset)
        weights = as_sample_weight(sample_weight, data.y.shape[0])
        params = self._routed("score", sample_weight is not None, weights, params)[1]
        model, scorer = self._fitted(), Scorer(self._scoring(), self._wrapped)
        if self._scoring() == "accuracy":
            return super().score(X, y, sample_weight, offset)
        if not isinstance(self.scoring, str):
            own = self if offset is None else self._wrapped(with_offsets(model, offset))
            return scorer.of_rows(own, X, y, params)
        scores = np.asarray(model.decision_function(X, offset))
        weights = as_sample_weight(sample_weight, len(scores))
        truth = Truth.of(data.y, weights, model, self.targets == "probabilities")
        return scorer.of_scores(truth, scores.reshape(len(scores), -1), params)
