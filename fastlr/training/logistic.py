"""Fit logistic regression to its optimum."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlr.backends.threads import serial_blas
from fastlr.data import packing
from fastlr.data.encoding import Encoding
from fastlr.data.features import training_matrix
from fastlr.data.layouts import row_major, sparse_if_thin
from fastlr.data.lazy import is_distributed
from fastlr.data.matrix import FloatArray, IntArray, Matrix
from fastlr.data.memory import require_model_fits
from fastlr.data.targets import (
    as_labels,
    as_sample_weight,
    class_factors,
    class_totals,
    encode_labels,
)
from fastlr.model import Model
from fastlr.objectives.logistic import log_loss
from fastlr.objectives.loss import Loss
from fastlr.objectives.objective import GAP_FLOOR, Objective
from fastlr.objectives.penalty import Penalty
from fastlr.progress import progress
from fastlr.solvers.choose import Solution, minimise
from fastlr.solvers.goal import Goal

DEFAULT_GOAL = Goal(gap=1e-6, coordinate_step=1e-3)
# The intercept of a class with no weight, below the others'. Its probability rounds to zero.
ABSENT = -1000.0
# Copies of the model that a solver may hold.
WORKSPACE = 12
# Unused columns are dropped, at the cost of copying the indices, when they are more than this share
# of the columns, and their weights are not few beside the entries.
UNUSED = 0.4
LARGEST_SQUARES = 1e280


@dataclass(frozen=True)
class Settings:
    """LogisticRegression's parameters, with `penalty` resolved into `C` and `l1_ratio`."""

    C: float = 1.0
    l1_ratio: float = 0.0
    fit_intercept: bool = True
    class_weight: Any = None
    solver: str = "auto"
    tol: float | None = None
    max_iter: int | None = None
    seed: int = 0
    verbose: bool = False
    backend: str | None = None
    n_jobs: int | None = None

    @property
    def penalty(self) -> Penalty:
        return Penalty(self.l1_ratio / self.C, (1.0 - self.l1_ratio) / self.C)

    @property
    def goal(self) -> Goal:
        if self.tol is None:
            return DEFAULT_GOAL
        # Asking for a smaller gap than the default must not give fewer digits than it does.
        step = DEFAULT_GOAL.coordinate_step if self.tol < DEFAULT_GOAL.gap else None
        return Goal(max(self.tol, GAP_FLOOR), step)


@dataclass(frozen=True, eq=False)
class Fit:
    model: Model
    gap: float
    # For each iteration: solver, seconds, objective and gap.
    history: list[dict[str, Any]]
    # Why the model is not the optimum, if it is not.
    warning: str | None

    @property
    def solver(self) -> str:
        return "+".join(dict.fromkeys(record["solver"] for record in self.history))


@dataclass(frozen=True, eq=False)
class Problem:
    """Data made ready for any number of fits."""

    loss: Loss
    classes: NDArray[Any]
    # Which of the classes have weight. The loss knows only those.
    present: NDArray[np.bool_]
    changes: tuple[packing.Change, ...] = ()
    encoding: Encoding | None = None
    guess: Callable[[Objective], FloatArray] = Objective.origin

    def solve(
        self,
        settings: Settings,
        start: Model | None = None,
        report: Callable[[dict[str, Any]], None] = lambda record: None,
    ) -> Fit:
        objective = Objective(self.loss, settings.penalty, settings.fit_intercept)
        first = self.guess(objective) if start is None else self._parameters(start, objective)
        solution = minimise(
            objective,
            first,
            settings.goal,
            settings.solver,
            settings.max_iter,
            settings.seed,
            report,
        )
        for record in solution.history if objective.penalty else ():
            record["objective"] *= settings.C
        model = self._model(solution.parameters, settings)
        return Fit(model, solution.gap, solution.history, _warning(solution, settings))

    def _model(self, parameters: FloatArray, settings: Settings) -> Model:
        for change in reversed(self.changes):
            parameters = change.unpack(parameters)
        if parameters.shape[1] > 1:
            parameters[-1] -= parameters[-1].mean()
        if not self.present.all():
            known = parameters if parameters.shape[1] > 1 else parameters * [-0.5, 0.5]
            parameters = np.zeros((len(known), len(self.classes)))
            parameters[-1] = known[-1].min() + ABSENT
            parameters[:, self.present] = known
        weights, offsets = np.ascontiguousarray(parameters[:-1]), parameters[-1].copy()
        run = settings.backend, settings.n_jobs
        return Model(weights, offsets, self.classes, True, *run, self.encoding)

    def _parameters(self, model: Model, objective: Objective) -> FloatArray:
        """An earlier model as a start, if it has this problem's shape and is better than none."""
        origin = objective.origin()
        width = self.changes[0].width if self.changes else self.loss.features
        if not self.present.all() or model.weights.shape != (width, self.loss.outputs):
            return origin
        parameters = np.vstack([model.weights, np.resize(model.offsets, self.loss.outputs)])
        if not (objective.intercept and np.isfinite(parameters).all()):
            parameters = np.nan_to_num(parameters, posinf=0.0, neginf=0.0)
            parameters[-1] = 0.0
        if self.loss.outputs > 1 and not objective.penalty.l1:
            parameters -= parameters.mean(axis=1, keepdims=True)
        for change in self.changes:
            parameters = change.pack(parameters)
        # A column that is empty now has no curvature, so no solver would move its weight.
        parameters[:-1][self.loss.column_squares() == 0.0] = 0.0
        return parameters if objective.beats_origin(parameters) else origin


def fit_logistic(
    X: Any, y: Any, settings: Settings, sample_weight: Any = None, start: Model | None = None
) -> Fit:
    with serial_blas(), progress(settings.verbose, "fit") as advance, ExitStack() as stack:
        if is_distributed(X):
            from fastlr.training.blocks import problem_on

            problem = stack.enter_context(problem_on(X, y, settings, sample_weight))
        else:
            problem = prepare(X, y, settings, sample_weight)
        return problem.solve(
            settings, start, lambda record: advance(solver=record["solver"], gap=record["gap"])
        )


def prepare(X: Any, y: Any, settings: Settings, sample_weight: Any = None) -> Problem:
    """Check the data, weigh the rows, and simplify the columns."""
    unpenalised = settings.fit_intercept and not settings.penalty
    matrix, encoding = training_matrix(X, settings.backend, settings.n_jobs, unpenalised)
    classes, labels = encode_labels(as_labels(y, matrix.shape[0]))
    weights = as_sample_weight(sample_weight, matrix.shape[0])
    if settings.class_weight is not None:
        totals = class_totals(labels, weights, len(classes))
        weights = weights * class_factors(settings.class_weight, classes, totals)[labels]
    outputs = 1 if len(classes) == 2 else len(classes)
    require_model_fits(matrix.shape[1], outputs)

    changes, matrix = [], sparse_if_thin(matrix)
    problem = weighted_problem(matrix, labels, weights, classes)
    width = matrix.shape[1]
    tolerated = max(UNUSED * width, matrix.entries / (4 * outputs))
    thin = width > matrix.entries or np.sum(problem.loss.column_squares() == 0.0) > tolerated
    if thin and (change := packing.without_unused_columns(matrix)):
        changes.append(change)
        matrix = change.X
        problem = weighted_problem(matrix, labels, weights, classes)
    require_model_fits(matrix.shape[1], outputs, WORKSPACE)
    squares = problem.loss.column_squares()
    if not squares.max() < LARGEST_SQUARES:
        raise ValueError(
            "X has values that, with their weights, are too large to square in float64; rescale X"
        )
    rotate = not settings.penalty.l1
    if change := packing.without_offsets(matrix, weights, squares, settings.fit_intercept, rotate):
        changes.append(change)
        problem = weighted_problem(row_major(change.X), labels, weights, classes)
    elif (ordered := row_major(matrix)) is not matrix:
        problem = weighted_problem(ordered, labels, weights, classes)
    return replace(problem, changes=tuple(changes), encoding=encoding)


def weighted_problem(
    X: Matrix, labels: IntArray, weights: FloatArray, classes: NDArray[Any]
) -> Problem:
    loss = log_loss(X, labels, weights, len(classes))
    present = present_classes(classes, loss.class_weights())
    if not present.all():
        labels = np.maximum(np.cumsum(present) - 1, 0)[labels]
        loss = log_loss(X, labels, weights, int(present.sum()))
    return Problem(loss, classes, present)


def present_classes(classes: NDArray[Any], totals: FloatArray) -> NDArray[np.bool_]:
    present = totals > 0.0
    if np.count_nonzero(present) < 2:
        which = "the data contains" if len(classes) < 2 else "the weights leave"
        raise ValueError(
            f"logistic regression needs samples of at least 2 classes, but {which} only one "
            f"class or none: {classes[present].tolist()}"
        )
    return present


def _warning(solution: Solution, settings: Settings) -> str | None:
    if solution.separable:
        return (
            "The classes are separable, wholly or in part, so with no penalty no finite optimum "
            "exists, and the size of some coefficients means nothing. Use a finite C."
        )
    if solution.converged:
        return None
    reached = f"at a relative gap of {solution.gap:.3g}, where the limit is {settings.goal.gap:g}"
    if solution.gap <= settings.goal.gap:
        reached += ", but some coefficients had not settled"
    if len(solution.history) == settings.max_iter:
        return f"The fit stopped at max_iter={settings.max_iter}, {reached}. Raise max_iter."
    return f"The fit could not converge further, {reached}. Lower C, or rescale the columns."
