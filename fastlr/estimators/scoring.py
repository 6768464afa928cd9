"""Score a path's models on held-out rows, with any scorer of scikit-learn's."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
import sklearn.metrics
from sklearn import config_context
from sklearn.metrics import get_scorer

from fastlr.data.inputs import is_sparse
from fastlr.data.matrix import FloatArray, IntArray
from fastlr.data.targets import codes_among
from fastlr.fit import Data
from fastlr.model import Model
from fastlr.path import metrics
from fastlr.path.fitting import Path
from fastlr.path.grid import Grid
from fastlr.path.metrics import Truth
from fastlr.path.selection import Curve, NoScore
from fastlr.path.validation import Rows

# The names of the scorers whose metrics take `labels` begin so.
LABELLED = ("f1", "precision", "recall", "jaccard", "roc_auc", "top_k", "d2_log_loss", "d2_brier")
# Those that measure how far apart two labels are end so.
NUMERIC = ("_error", "_deviance", "r2", "explained_variance", "d2_absolute_error_score")


@dataclass(frozen=True, eq=False)
class Scorer:
    """`scoring` is a name or a callable. `wrapped(model, value, ratio)` makes an estimator."""

    scoring: Any
    wrapped: Callable[..., Any]
    # Why folds had no score.
    failures: list[ValueError] = field(default_factory=list)

    def of_fold(
        self,
        data: Data,
        rows: Rows,
        truth: Truth,
        test: IntArray,
        paths: list[Path],
        grid: Grid,
        params: dict[str, Any],
    ) -> FloatArray:
        """As `Rows.held_out`. A callable gets the held-out rows as they were given."""
        is_by_row = {name: np.shape(it)[:1] == truth.weights.shape for name, it in params.items()}
        params = {
            name: take_rows(it, test) if is_by_row[name] else it for name, it in params.items()
        }

        def metric(truth: Truth, scores: FloatArray) -> float:
            try:
                return self.of_scores(truth, scores, params)
            except ValueError as error:
                self.failures.append(error)
                return np.nan

        is_named = isinstance(self.scoring, str)
        is_loss = is_named and self._quick(truth) is metrics.neg_loss
        table = rows.held_out(truth, test, paths, metric if is_named and not is_loss else None)
        if not is_named and truth.weights[test].any():
            X, y, offsets = take_rows(data.X, test), take_rows(data.y, test), rows.given.offsets
            for path, place in np.ndindex(grid.values.shape):
                model = paths[path].models[place].model(paths[path].like)
                model = with_offsets(model, None if offsets is None else offsets[test])
                estimator = self.wrapped(model, grid.values[path, place], grid.ratios[path])
                table[1, path, place] = self.of_rows(estimator, X, y, params)
        return table

    def curve(self, scores: FloatArray, neg_losses: FloatArray) -> Curve:
        try:
            return Curve.of(scores, neg_losses)
        except NoScore:
            raise NoScore(repr(self.scoring), *self.failures[:1]) from None

    def _quick(self, truth: Truth) -> metrics.Metric | None:
        table = metrics.REGRESSORS if truth.link is None else metrics.CLASSIFIERS
        return table.get(self.scoring) if isinstance(self.scoring, str) else None

    def of_scores(self, truth: Truth, scores: FloatArray, params: dict[str, Any]) -> float:
        """From the rows' linear scores. The scorer sees classes as their numbers.

        So the second of two is the positive one, whatever it is called. A row of shares counts as
        a row for each class, weighted by its share. A regression's scorer sees numeric labels.
        """
        if quick := self._quick(truth):
            return quick(truth, scores)
        y, outputs = truth.y, scores.shape[1]
        count = outputs if truth.link == "multilabel" else max(outputs, 2)
        classes = None if truth.link is None else np.arange(count)
        identity = np.eye(outputs)
        if truth.link is None and outputs == 1:
            y, identity = y[:, 0], identity[0]
        elif truth.link == "logit" and y.ndim == 2:
            rows, y = np.nonzero(y)
            scores, params = (
                scores[rows],
                {"sample_weight": (truth.weights[rows] * truth.y[rows, y])},
            )
        if truth.classes is not None and str(self.scoring).endswith(NUMERIC):
            y, classes = truth.classes[y], truth.classes
        estimator = self.wrapped(Model(identity, np.zeros(outputs), classes, link=truth.link))
        if not isinstance(self.scoring, str):
            return self.of_rows(estimator, scores, y, params)
        if truth.link == "logit" and self.scoring.startswith(LABELLED):
            params = {**params, "labels": classes}
        with config_context(enable_metadata_routing=True):
            return float(get_scorer(self.scoring)(estimator, scores, y, **params))

    def of_rows(self, estimator: Any, X: Any, y: Any, params: dict[str, Any]) -> float:
        """For a callable. Held-out rows may lack a class, so a metric that takes them is told."""
        if not hasattr(self.scoring, "set_score_request"):
            takes = inspect.signature(self.scoring).parameters.values()
            if params and not any(it.name in params or it.kind is it.VAR_KEYWORD for it in takes):
                raise ValueError(
                    f"scoring is a function that does not take {', '.join(params)}, so the "
                    "held-out rows would be scored without it; add that parameter"
                )
            return float(self.scoring(estimator, X, y, **params))
        model, unset = estimator._fitted(), _unset_parameters(self.scoring)
        if model.link == "logit" and "labels" in unset:
            if len(model.classes_) == 2 and "pos_label" in unset:
                y = codes_among(np.asarray(y), model.classes_)
                estimator = self.wrapped(model := replace(model, classes_=np.arange(2)))
            params = {"labels": model.classes_, **params}
        with config_context(enable_metadata_routing=True):
            return float(self.scoring(estimator, X, y, **params))


def _unset_parameters(scorer: Any) -> set[str]:
    """Those that its metric takes, and that it was not made with. Only its repr tells the second.

    Older versions' routing does not list the first, so there the metric is found by its name.
    """
    text = repr(scorer)
    name = text.removeprefix("make_scorer(").partition(",")[0]
    takes = set(scorer.get_metadata_routing().score.requests)
    if not takes - {"sample_weight"} and name in sklearn.metrics.__all__:
        takes = set(inspect.signature(getattr(sklearn.metrics, name)).parameters)
    return {each for each in takes if f" {each}=" not in text}


@dataclass(frozen=True, eq=False)
class OffsetModel(Model):
    """Adds the held-out rows' offsets, which scorers do not pass to `predict`."""

    row_offsets: Any = field(default=None, kw_only=True)

    def _scored(self, finish: Callable[[Any, FloatArray], Any], X: Any, offset: Any) -> Any:
        return super()._scored(finish, X, self.row_offsets if offset is None else offset)


def with_offsets(model: Model, offsets: Any) -> Model:
    if offsets is None:
        return model
    own = {each.name: getattr(model, each.name) for each in fields(model) if each.init}
    return OffsetModel(**own, row_offsets=offsets)


def take_rows(table: Any, rows: IntArray) -> Any:
    """Of anything that `fit` takes as X or y, in its own type."""
    if isinstance(table, list | tuple):
        return [table[row] for row in rows]
    if is_sparse(table):
        return table.tocsr()[rows]
    if hasattr(table, "iloc"):
        return table.iloc[rows]
    if type(table).__module__.startswith("pyarrow"):
        return table.take(rows)
    return table[rows] if hasattr(table, "__getitem__") else np.asarray(table)[rows]
