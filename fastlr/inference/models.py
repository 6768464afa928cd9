"""The Summary of a linear or a logistic model, on the rows that it was fitted to."""

from typing import Any

import numpy as np

from fastlr.backends.threads import serial_blas
from fastlr.data.features import encoded_matrix
from fastlr.data.inputs import require_data
from fastlr.data.matrix import Matrix, outputs_of
from fastlr.data.targets import (
    as_labels,
    as_sample_weight,
    class_factors,
    class_totals,
    codes_among,
)
from fastlr.inference.covariance import softmax_covariance, weighted_covariance
from fastlr.inference.summary import Summary, parameters_of
from fastlr.model import Model, require_width
from fastlr.objectives.logistic import log_loss
from fastlr.objectives.squares import Squares
from fastlr.training.least_squares import as_alphas, squares_of
from fastlr.training.logistic import Settings

# The covariance of this many coefficients takes 130 MB and a few seconds.
MOST_COEFFICIENTS = 4000
# Rows that are fitted all but perfectly keep this curvature, so that their columns still count.
LEAST_CURVATURE = 1e-16


def summarise_least_squares(
    model: Model, X: Any, y: Any, sample_weight: Any, alpha: Any, fit_intercept: bool
) -> Summary:
    alpha, *others = np.unique(as_alphas(alpha))
    if others:
        raise ValueError("summary needs one alpha for all targets; fit the targets one at a time")
    rows = squares_of(_matrix(model, X, 1), y, sample_weight)
    parameters = parameters_of(model)
    if rows.y.shape[1] != len(parameters):
        raise ValueError(f"y has {rows.y.shape[1]} target(s), and the model has {len(parameters)}")
    with serial_blas():
        covariance = weighted_covariance(rows.X, rows.row_weights, alpha, fit_intercept)
    sums = [Squares.exact_residual_sums(rows, *each) for each in enumerate(parameters)]
    squares, count = np.squeeze([it.rounded()[-1] for it in sums])[()], rows.row_weights.sum()
    used = float(covariance.rank)
    if alpha:
        shrinkage = alpha * float(np.square(covariance.root[:-1]).sum())
        used = len(model.weights) + fit_intercept - shrinkage
    spare = count - used if count > used else np.nan
    with np.errstate(divide="ignore"):
        likelihood = -count / 2 * (np.log(2 * np.pi * squares / count) + 1)
    noise = np.sqrt(squares / spare)
    method = (
        f"Noise standard deviation {_figures(noise)}, on {count - used:.6g} degrees of freedom. "
    ) + (
        f"Errors are those of the exact Gaussian posterior under the L2 penalty alpha={alpha:g}, "
        "given that noise."
        if alpha
        else "Errors assume independent noise of one variance."
    )
    if count <= used and sample_weight is not None:
        method += " A weight counts repeats of its row; scale these to sum to the number of rows."
    title = _title("Ridge regression" if alpha else "Least squares", count, likelihood)
    freedom = np.inf if alpha else spare
    return Summary(model, covariance, fit_intercept, likelihood, title, method, freedom, noise)


def summarise_logistic(
    model: Model, X: Any, y: Any, sample_weight: Any, settings: Settings
) -> Summary:
    if settings.penalty.l1:
        raise ValueError(
            "summary is not available with an L1 penalty: it holds coefficients at exactly 0, so "
            "they have no Gaussian distribution. Use an L2 penalty, or none."
        )
    matrix, classes = _matrix(model, X, outputs_of(model.weights)), model.classes_
    assert classes is not None
    labels = codes_among(as_labels(y, matrix.shape[0]), classes)
    weights = as_sample_weight(sample_weight, matrix.shape[0])
    totals = class_totals(labels, weights, len(classes))
    weights = weights * class_factors(settings.class_weight, classes, totals)[labels]
    l2, intercept = settings.penalty.l2, settings.fit_intercept
    with serial_blas():
        scores = matrix.times(model.weights, model.offsets)
        terms = log_loss(matrix, labels, weights, len(classes)).terms_at(scores)
        if len(classes) == 2:
            curvatures = np.maximum(terms.bends[:, 0], LEAST_CURVATURE * weights)
            covariance = weighted_covariance(matrix, curvatures, l2, intercept)
        else:
            covariance = softmax_covariance(matrix, scores, weights, l2, intercept)
    method = (
        f"Errors are those of the Laplace approximation to the posterior under the L2 penalty "
        f"C={settings.C:g}, which is a Gaussian prior."
        if l2
        else "Errors and tests are Wald's, at the maximum of the likelihood."
    )
    kind = "Logistic" if len(classes) == 2 else "Softmax"
    title = _title(f"{kind} regression", weights.sum(), -terms.value)
    return Summary(model, covariance, intercept, -terms.value, title, method)


def _matrix(model: Model, X: Any, outputs: int) -> Matrix:
    model.check()
    width = len(model.weights)
    if width * outputs > MOST_COEFFICIENTS:
        raise ValueError(
            f"summary has a limit of {MOST_COEFFICIENTS:,} coefficients, because their covariance "
            f"is a dense matrix; this model has {width:,} columns x {outputs} output(s)"
        )
    matrix = encoded_matrix(X, model.encoding, model.backend, model.n_jobs)
    require_width(matrix.shape[1], width)
    require_data(matrix)
    return matrix.checked()


def _title(kind: str, count: float, likelihood: Any) -> str:
    return f"{kind} on {count:,.10g} rows, log-likelihood {_figures(likelihood)}"


def _figures(values: Any) -> str:
    return ", ".join(f"{value:.7g}" for value in np.atleast_1d(values))
