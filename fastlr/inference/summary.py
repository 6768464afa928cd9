"""A fitted model's coefficients with their uncertainty, and intervals for its predictions."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from fastlr.data.features import encoded_matrix
from fastlr.data.matrix import FloatArray, Matrix
from fastlr.inference import table
from fastlr.inference.covariance import Covariance
from fastlr.model import Model

# Numbers held at a time while the rows' variances are found.
BATCH_ENTRIES = 1 << 21


@dataclass(frozen=True, eq=False, repr=False)
class Summary:
    """What an estimator's `summary` gives. Print it, or show it in a notebook.

    Arrays have an entry for each of `names`. With three or more classes they have a row for each
    class after the first, and describe its difference from the first. With several targets they
    have a row for each. A coefficient that the data do not determine has an error of NaN.

    Attributes
    ----------
    names : list of str
        The features, and then "intercept" if there is one.
    coef, std_err, statistic, p_value : ndarray
        The test is two-sided, against zero.
    log_likelihood : float, or ndarray for several targets
        Of the rows given, without any penalty.
    dependent : list of list of str
        Sets of columns that depend on each other.
    degrees_of_freedom : float
        Those of Student's t; infinite where the statistic is normal.
    noise_std : float, or ndarray for several targets
        A regression's estimate of the noise's standard deviation. It is 1 for a classifier.
    title, notes : str, list of str
        What is printed above and below the table.
    """

    model: Model
    covariance: Covariance
    fit_intercept: bool
    log_likelihood: Any
    title: str
    method: str
    degrees_of_freedom: float = np.inf
    noise_std: Any = 1.0

    @cached_property
    def names(self) -> list[str]:
        return self.model.coef_names_ + ["intercept"] * self.fit_intercept

    @cached_property
    def coef(self) -> FloatArray:
        rows = parameters_of(self.model)
        if self.model.classes_ is not None and len(rows) > 1:
            rows = rows[1:] - rows[0]
        return (rows[0] if len(rows) == 1 else rows)[..., : len(self.names)]

    @cached_property
    def std_err(self) -> FloatArray:
        errors = np.linalg.norm(self.covariance.root, axis=2).T * np.c_[self.noise_std]
        errors[:, self.covariance.nulls.any(axis=1)] = np.nan
        return errors[:, : len(self.names)].reshape(self.coef.shape)

    @cached_property
    def statistic(self) -> FloatArray:
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.coef / self.std_err

    @cached_property
    def p_value(self) -> FloatArray:
        return 2 * np.asarray(
            special.stdtr(self.degrees_of_freedom, -np.abs(self.statistic)), float
        )

    @cached_property
    def dependent(self) -> list[list[str]]:
        nulls = self.covariance.nulls
        sets = [np.flatnonzero(null) for null in nulls.T[~nulls[self._references].any(axis=0)]]
        return [[self.names[column] for column in columns] for columns in sets]

    @property
    def notes(self) -> list[str]:
        notes = [self.method]
        if len(self._references):
            listed = ", ".join(self.names[column] for column in self._references)
            notes.append(f"Reference levels, held at 0: {listed}.")
        for names in self.dependent:
            fault = "is always 0" if len(names) == 1 else "depend on each other"
            notes.append(f"Not determined: {', '.join(names)} {fault}.")
        return notes

    @property
    def _references(self) -> Any:
        encoding = self.model.encoding
        return np.flatnonzero([] if encoding is None else encoding.is_reference)

    def conf_int(self, alpha: float = 0.05) -> FloatArray:
        """Intervals for `coef` at the level 1 - alpha, with (low, high) along a last axis."""
        return self._interval(self.coef, self.std_err, alpha)

    def predict_interval(self, X: Any, alpha: float = 0.05, noise: bool = True) -> FloatArray:
        """Intervals at the level 1 - alpha, with (low, high) along a last axis.

        For a regression they are for a new y, or for its mean if `noise` is false. For two
        classes they are for the second one's probability, and for more, for each one's. A row
        whose prediction the data do not determine gets the widest interval.
        """
        model = self.model
        scores = model.decision_function(X)
        matrix = encoded_matrix(X, model.encoding, model.backend, model.n_jobs).checked()
        if model.classes_ is None:
            variances = self._variances(matrix, None)[:, 0] + noise
            errors = np.multiply.outer(np.sqrt(variances), self.noise_std)
            return self._interval(scores, errors.reshape(scores.shape), alpha)
        if scores.ndim == 1:
            errors = np.sqrt(self._variances(matrix, None)[:, 0])
            return special.expit(self._interval(scores, errors, alpha))
        rivals = np.column_stack(
            [special.logsumexp(np.delete(scores, k, 1), axis=1) for k in range(scores.shape[1])]
        )
        errors = np.sqrt(self._variances(matrix, scores))
        return special.expit(self._interval(scores - rivals, errors, alpha))

    def _variances(self, X: Matrix, scores: FloatArray | None) -> FloatArray:
        """Of each row's score; or, by the delta method, of its classes' log odds."""
        root, nulls = self.covariance.root, self.covariance.nulls
        flat = root.reshape(len(root), -1)
        outputs = 1 if scores is None else root.shape[1] + 1
        variances = np.empty((X.shape[0], outputs))
        step = 1 + BATCH_ENTRIES // (flat[0].size + nulls[0].size + outputs**2)
        for first in range(0, X.shape[0], step):
            rows = np.arange(first, min(first + step, X.shape[0]))
            batch = X.take_rows(rows)
            errors = batch.times(flat[:-1], flat[-1]).reshape(len(rows), *root.shape[1:])
            if scores is not None:
                errors = _log_odds_slopes(scores[rows])[:, :, 1:] @ errors
            variances[rows] = np.einsum("ikr,ikr->ik", errors, errors)
            if nulls.size:
                strays = np.abs(batch.times(nulls[:-1], nulls[-1])) > self.covariance.slack
                variances[rows[strays.any(axis=1)]] = np.inf
        return variances

    def _interval(self, centre: FloatArray, errors: FloatArray, alpha: float) -> FloatArray:
        if not 0 < alpha < 1:
            raise ValueError(f"alpha is {alpha!r}; give a number between 0 and 1, such as 0.05")
        reach = -special.stdtrit(self.degrees_of_freedom, alpha / 2) * errors
        return np.stack([centre - reach, centre + reach], axis=-1)

    def _table(self) -> table.Table:
        letter = "z" if self.degrees_of_freedom == np.inf else "t"
        heads = ["coef", "std err", letter, f"P>|{letter}|", "2.5%", "97.5%"]
        columns = [self.coef, self.std_err, self.statistic, self.p_value]
        figures = np.concatenate([np.stack(columns, axis=-1), self.conf_int()], axis=-1)
        classes = self.model.classes_
        if figures.ndim == 2:
            sections = [("", figures)]
        elif classes is None:
            sections = [(f"target {k}", part) for k, part in enumerate(figures)]
        else:
            labels = [f"{label} against {classes[0]}" for label in classes[1:]]
            sections = list(zip(labels, figures, strict=True))
        return table.Table(self.title, heads, self.names, sections, self.notes)

    def __repr__(self) -> str:
        return self._table().text()

    def _repr_html_(self) -> str:
        return self._table().html()


def parameters_of(model: Model) -> FloatArray:
    """A row for each output: its weights, and then its intercept."""
    weights = model.weights.reshape(len(model.weights), -1)
    return np.vstack([weights, np.resize(model.offsets, weights.shape[1])]).T.copy()


def _log_odds_slopes(scores: FloatArray) -> FloatArray:
    """For each row, the derivative of class k's log odds in class l's score."""
    own = np.eye(scores.shape[1])
    return own - special.softmax(np.where(own, -np.inf, scores[:, None, :]), axis=2)
