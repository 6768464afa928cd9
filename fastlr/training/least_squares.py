"""Least squares, with or without a ridge penalty: from data and settings to a Model."""

import time
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastlr.backends.threads import serial_blas
from fastlr.data.encoding import Encoding
from fastlr.data.features import is_frame, training_matrix
from fastlr.data.inputs import as_matrix, is_sparse, require_data
from fastlr.data.lazy import is_distributed
from fastlr.data.matrix import FloatArray, IntArray, Matrix
from fastlr.data.memory import require_model_fits
from fastlr.data.targets import as_reals, as_sample_weight
from fastlr.model import Model
from fastlr.objectives.squares import Rows, Squares
from fastlr.progress import progress
from fastlr.solvers.squares import choose
from fastlr.solvers.squares.fit import Settings

# Arrays as large as the model that a fit holds at once.
MODEL_COPIES = 4


@dataclass(frozen=True)
class SquaresSettings:
    """The parameters of `Ridge`. `alpha` is a number, or has one for each target."""

    alpha: Any = 0.0
    fit_intercept: bool = True
    tol: float | None = None
    max_iter: int | None = None
    backend: str | None = None
    n_jobs: int | None = None
    verbose: int = 0


@dataclass(frozen=True, eq=False)
class SquaresFit:
    """A model and how it was found. `warning` is set if the solver stopped short."""

    model: Model
    solver: str
    iterations: IntArray
    gap: float
    rank: int | None
    history: list[dict[str, Any]]
    warning: str | None


def fit_least_squares(
    X: Any, y: Any, settings: SquaresSettings, sample_weight: Any = None
) -> SquaresFit:
    """Minimise sum(s (y - X w - b)^2) + alpha |w|^2 for each column of y."""
    alphas = as_alphas(settings.alpha)
    if is_distributed(X):
        from fastlr.training.blocks import squares_on

        with squares_on(X, y, settings, sample_weight) as (blocks, shape):
            return _train(blocks, shape, alphas, None, settings)
    matrix, encoding = _matrix(X, settings, settings.fit_intercept and not alphas.any())
    rows = squares_of(matrix, y, sample_weight)
    return _train(rows, np.shape(y)[1:], alphas, encoding, settings)


def squares_of(X: Matrix, y: Any, sample_weight: Any, allow_zero: bool = False) -> Squares:
    targets = as_reals(y, "y", X.shape[0])
    if targets.ndim > 2 or 0 in targets.shape[1:]:
        raise ValueError(f"y has shape {targets.shape}; give a vector, or a column for each target")
    weights = as_sample_weight(sample_weight, X.shape[0], allow_zero)
    return Squares(X, targets if targets.ndim == 2 else targets[:, None], weights)


def as_alphas(alpha: Any) -> FloatArray:
    alphas = np.array(alpha, dtype=np.float64, ndmin=1)
    if alphas.ndim != 1 or not (np.isfinite(alphas) & (alphas >= 0)).all():
        raise ValueError(f"alpha is {alpha!r}; give a finite number from 0 up, or one a target")
    return alphas


def _matrix(X: Any, settings: SquaresSettings, reference: bool) -> tuple[Matrix, Encoding | None]:
    if is_frame(X) or is_sparse(X):
        return training_matrix(X, settings.backend, settings.n_jobs, reference)
    # The first sums show any bad value, which saves a pass over a dense array.
    matrix = as_matrix(X, settings.backend, settings.n_jobs)
    require_data(matrix)
    return matrix, None


def _train(
    rows: Rows,
    target_shape: tuple[int, ...],
    alphas: FloatArray,
    encoding: Encoding | None,
    settings: SquaresSettings,
) -> SquaresFit:
    (targets,) = target_shape or (1,)
    if len(alphas) not in (1, targets):
        raise ValueError(
            f"Number of targets and number of penalties do not correspond: alpha has "
            f"{len(alphas)} entries, and y has {targets} column(s)"
        )
    require_model_fits(rows.shape[1], targets, MODEL_COPIES)
    history: list[dict[str, Any]] = []
    started = time.perf_counter()
    with serial_blas(), progress(bool(settings.verbose), "least squares") as advance:

        def report(objective: float, gap: float, solver: str) -> None:
            seconds = time.perf_counter() - started
            history.append(
                {"solver": solver, "seconds": seconds, "objective": float(objective), "gap": gap}
            )
            advance(solver=solver, gap=gap)

        goal = Settings(settings.fit_intercept, settings.tol, settings.max_iter, report)
        fits = choose.solve(rows, np.broadcast_to(alphas, targets), goal)
    table = np.column_stack([fit.weights for fit in fits])
    weights, offsets = table[:-1].reshape(-1, *target_shape), table[-1]
    model = Model(weights, offsets, None, False, settings.backend, settings.n_jobs, encoding)
    iterations, gap = np.array([fit.iterations for fit in fits]), max(fit.gap for fit in fits)
    warning = None
    if not all(fit.converged for fit in fits):
        warning = (
            f"least squares stopped after {iterations.max()} iterations at a relative gap of "
            f"{gap:.1e}; raise max_iter, tol or alpha"
        )
    solver = "+".join(dict.fromkeys(record["solver"] for record in history))
    return SquaresFit(model, solver, iterations, gap, fits[0].rank, history, warning)
