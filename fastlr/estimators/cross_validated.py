"""What the estimators that choose their penalty share: scikit-learn's side of fastlr.path."""

import warnings
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import get_config
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning, UndefinedMetricWarning
from sklearn.metrics import get_scorer
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from fastlr.backends.threads import serial_blas
from fastlr.data.matrix import FloatArray, IntArray
from fastlr.data.targets import as_sample_weight
from fastlr.estimators.exact import ExactModel
from fastlr.estimators.parameters import Interval, StrOptions
from fastlr.estimators.scoring import Scorer
from fastlr.fit import Data, Fit, Options
from fastlr.model import Model
from fastlr.path.fitting import Path, fit_paths
from fastlr.path.grid import Grid
from fastlr.path.metrics import Truth
from fastlr.path.models import Models, mean_model
from fastlr.path.selection import Curve
from fastlr.path.validation import Rows
from fastlr.problem.regularisation import Regularisation

COUNT = Interval(Integral, 1, None, closed="left")
# Attributes that only some fits have.
OPTIONAL = {"alpha_", "alphas_", "coefs_paths_", "cv_results_", "score_errors_"}


class CrossValidated(ExactModel):
    """A subclass gives its grid, the penalty at each of its points, and its attributes.

    The folds' models are in `_paths`, which a pickle keeps and a file does not.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "cv": ["cv_object"],
        "select": [StrOptions({"best", "1se"})],
        "eps": [Interval(Real, 0, 1, closed="right")],
    }
    # What `tol=None` means on the folds, whose fits only rank the penalties.
    _fold_tol: ClassVar[float | None] = None
    cv: Any
    select: str
    scores_: FloatArray

    def _grid(self, rows: Rows | None) -> Grid:
        """Before there are `rows`, any grid that is as weak as the true one in L2."""
        raise NotImplementedError

    def _fitted_grid(self) -> tuple[Grid, float, float]:
        """From the attributes: the grid, and the value and the `l1_ratio` that were chosen."""
        raise NotImplementedError

    def _at(self, value: Any, ratio: float) -> Regularisation:
        raise NotImplementedError

    def _plain(self, value: float, ratio: float) -> ExactModel:
        """The estimator of one penalty, as a scorer sees it."""
        raise NotImplementedError

    def _results(self, rows: Rows, grid: Grid, value: Any, ratio: float) -> dict[str, Any]:
        """The attributes that tell of the grid and the choice."""
        raise NotImplementedError

    def _scoring(self) -> Any:
        return "neg_mean_squared_error"

    def _penalty(self) -> Regularisation:
        return self._at(*self._fitted_grid()[1:])

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None, **params: Any
    ) -> Self:
        """Score every penalty on every fold, and fit all rows with the one that is chosen.

        `params`, such as `groups`, go to `cv` and `scoring` by scikit-learn's metadata routing.
        """
        self._validate_params()
        data, options = self._data(X, y, sample_weight, offset), self._options()
        rows, grid = self._prepared(data, options)
        routed = self._routed("fit", sample_weight is not None, rows.given.weights, params)
        result, attributes = self._search(data, rows, grid, options, *routed)
        self._adopt(result, **self._attributes(result) | attributes)
        for stale in OPTIONAL - attributes.keys():
            self.__dict__.pop(stale, None)
        return self

    def fit_path(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Models:
        """Fit all rows at every penalty of the grid, with no folds. The estimator is not changed.

        Returns
        -------
        fastlr.path.models.Models
            A sequence of `Model`, strongest first for each `l1_ratio` in turn, and held sparsely.
            Its `penalties` and `l1_ratios` have an entry for each.

        Examples
        --------
        >>> from fastlr import LassoCV
        >>> path = LassoCV(alphas=3, eps=0.25).fit_path([[-1.0], [1.0]], [-2.0, 2.0])
        >>> path.penalties.round(6), [model.coef_.round(6).item() for model in path]
        (array([2. , 1. , 0.5]), [0.0, 1.0, 1.5])
        """
        self._validate_params()
        data, options = self._data(X, y, sample_weight, offset), self._options()
        rows, grid = self._prepared(data, options)
        (paths,) = fit_paths(rows.problem, [None], grid.penalties(self._at), options)
        for message in [path.warning for path in paths if path.warning][:1]:
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        models = [model for path in paths for model in path.models]
        ratios = grid.ratios.repeat(grid.values.shape[1])
        return Models(models, paths[0].like, grid.values.ravel(), ratios)

    def _prepared(self, data: Data, options: Options) -> tuple[Rows, Grid]:
        with serial_blas():
            rows = Rows.of(data, self._family(), self._grid(None).weakest(self._at), options)
            return rows, self._grid(rows)

    def _search(
        self,
        data: Data,
        rows: Rows,
        grid: Grid,
        options: Options,
        splitting: dict[str, Any],
        scoring: dict[str, Any],
    ) -> tuple[Fit, dict[str, Any]]:
        """The final fit, and the attributes."""
        folds = self._folds(data, rows, splitting)
        loose = options._replace(tol=self._fold_tol) if options.tol is None else options
        paths = fit_paths(rows.problem, [it for it, _ in folds], grid.penalties(self._at), loose)
        like, scorer = paths[0][0].like, Scorer(self._scoring(), self._wrapped)
        weights = scoring.get("sample_weight")
        weights = as_sample_weight(weights, len(rows.given.weights))
        truth = Truth.of(data.y, weights, like, getattr(self, "targets", "") == "probabilities")
        tables = [
            scorer.of_fold(data, rows, truth, test, own, grid, scoring)
            for (_, test), own in zip(folds, paths, strict=True)
        ]
        neg_losses, scores = np.stack(tables, axis=1)
        curve = scorer.curve(scores, neg_losses)
        for message in [path.warning for own in paths for path in own if path.warning][:1]:
            warnings.warn(f"On a fold: {message}", ConvergenceWarning, stacklevel=3)
        if curve.dropped:
            message = f"{curve.dropped} of {len(folds)} folds have no score; the others chose"
            warnings.warn(f"{message} the penalty", UndefinedMetricWarning, stacklevel=3)
        self._warn_of_edge(curve, grid)
        if getattr(self, "refit", True):
            path, place = curve.chosen(self.select)
            value, ratio = grid.values[path, place], grid.ratios[path]
            start = mean_model([own[path].models[place] for own in paths], like)
            with serial_blas():
                result = rows.problem.solve(self._at(value, ratio), options, start)
        else:
            result, value, ratio = _averaged(paths, scores, neg_losses, grid, self.select)
        attributes = self._results(rows, grid, float(value), float(ratio))
        attributes["scores_"] = grid.as_given(scores)
        attributes["_paths"] = [
            [[tuple(it) for it in each.models] for each in own] for own in paths
        ]
        counts = np.array([[each.iterations for each in own] for own in paths], dtype=np.int32)
        return result, attributes | self._more_results(curve, grid.as_given(counts))

    def _more_results(self, curve: Curve, iterations: IntArray) -> dict[str, Any]:
        return {}

    def _folds(
        self, data: Data, rows: Rows, splitting: dict[str, Any]
    ) -> list[tuple[IntArray, IntArray]]:
        splitter = check_cv(self.cv, data.y, classifier=is_classifier(self))
        return rows.folds(list(splitter.split(data.X, data.y, **splitting)))

    def _wrapped(self, model: Model, value: float = 1.0, ratio: float = 0.0) -> ExactModel:
        estimator = self._plain(value, ratio)
        own = {name: vars(self)[name] for name in vars(estimator) if name in vars(self)}
        own.pop("l1_ratio", None)
        estimator.__dict__.update(own, _model=model)
        return estimator

    def _warn_of_edge(self, curve: Curve, grid: Grid) -> None:
        if message := grid.edge_warning(*curve.best()):
            warnings.warn(message, stacklevel=4)

    def plot(self) -> Any:
        """Draw the coefficients along the path, and the validation curve, on a new figure.

        An estimator from a file has no fold models, so it draws only the curve.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from fastlr.path.plot import draw

        like = self._fitted()
        grid, value, ratio = self._fitted_grid()
        scores, chosen = grid.as_sorted(self.scores_), grid.nearest(value, ratio)
        is_chosen = np.zeros_like(scores)
        is_chosen[:, *chosen] = 1.0
        curve = Curve.of(scores, is_chosen)
        if "score_errors_" in vars(self):
            curve = replace(curve, errors=grid.as_sorted(vars(self)["score_errors_"])[None])
        folds = [own[chosen[0]] for own in vars(self).get("_paths", [])]
        name = self._scoring() if isinstance(self._scoring(), str) else "score"
        return draw(curve, grid, chosen, name, folds, like)

    def _routed(
        self, method: str, weighted: bool, weights: FloatArray, params: dict[str, Any]
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """The metadata for the splitter, and for the scorer."""
        given = {"sample_weight": weights} if weighted else {}
        if get_config()["enable_metadata_routing"]:
            routed = process_routing(self, method, **given, **params)
            return routed.splitter.get("split", {}), routed.scorer.score
        if params:
            raise ValueError(
                f"Passing extra keyword arguments to {type(self).__name__}.{method} is only "
                f"supported if enable_metadata_routing=True; got {sorted(params)}"
            )
        return {}, given

    def get_metadata_routing(self) -> Any:
        """Route metadata to the splitter and the scorer."""
        scorer = get_scorer(self._scoring())
        # A name cannot carry a request, so it weighs the rows as it does with routing off.
        if get_config()["enable_metadata_routing"] and isinstance(self._scoring(), str):
            scorer.set_score_request(sample_weight=True)
        scoring = MethodMapping().add(caller="fit", callee="score")
        if is_classifier(self):
            scoring.add(caller="score", callee="score")
        return (
            MetadataRouter(owner=type(self).__name__)
            .add_self_request(self)
            .add(splitter=self.cv, method_mapping=MethodMapping().add(caller="fit", callee="split"))
            .add(scorer=scorer, method_mapping=scoring)
        )


def _averaged(
    paths: list[list[Path]], scores: FloatArray, neg_losses: FloatArray, grid: Grid, rule: str
) -> tuple[Fit, float, float]:
    """The mean of each fold's best model, and of their penalties."""
    if rule != "best":
        raise ValueError("select='1se' needs refit=True, as one fold's score has no standard error")
    folds = np.flatnonzero(np.isfinite(scores).any(axis=(1, 2)))
    best = [Curve.of(scores[[k]], neg_losses[[k]]).best() for k in folds]
    models = [paths[k][path].models[place] for k, (path, place) in zip(folds, best, strict=True)]
    result = Fit(mean_model(models, paths[0][0].like), np.inf, [], None, np.empty((0, 1)), [0])
    path, place = np.transpose(best)
    return result, grid.values[path, place].mean(), grid.ratios[path].mean()
