"""Every exact fit: from data, a family and a penalty to a Model."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from fastlr.backends.threads import serial_blas
from fastlr.cluster.arrays import computed, is_distributed
from fastlr.cluster.shards import opened
from fastlr.data.design import Design
from fastlr.data.layouts import sparse_if_thin
from fastlr.data.matrix import FloatArray
from fastlr.data.memory import require_model_fits
from fastlr.data.names import listed
from fastlr.data.shards import Shard, Shards
from fastlr.encoders.encoding import Encoding
from fastlr.encoders.features import training_matrix
from fastlr.families.family import Family, Response
from fastlr.model import Model
from fastlr.problem import certificate
from fastlr.problem.inverse import centred
from fastlr.problem.local import LocalLoss
from fastlr.problem.loss import Loss
from fastlr.problem.objective import GAP_FLOOR, Objective
from fastlr.problem.penalty import Penalty
from fastlr.problem.regularisation import Regularisation
from fastlr.problem.separation import separating_columns
from fastlr.problem.sharded import ShardedLoss
from fastlr.progress import progress
from fastlr.solvers import costs
from fastlr.solvers.averaging import averaged_fits
from fastlr.solvers.driver import History, Report, Solution, minimise, plan
from fastlr.solvers.goal import Goal, Iterate

# What `tol=None` asks for: a gap, and the most that one weight's own step may move a score.
DEFAULT_GAP, COORDINATE_STEP = 1e-6, 1e-3
# Smooth least squares gets more digits, which are cheap. With no penalty it needs them: the weights
# can be far off at a small gap.
RIDGE_GAP, PLAIN_GAP = 1e-7, 1e-10
# Under this many stored entries it gets all the digits that there are.
FEW_ENTRIES = 20_000
# Copies of the model that a solver may hold.
WORKSPACE = 12
TINY, EXACT_SLACK = 2000, 1e3


class Data(NamedTuple):
    """The arguments of an estimator's `fit`, and its `features`."""

    X: Any
    y: Any
    sample_weight: Any = None
    offset: Any = None
    features: Any = None


class Options(NamedTuple):
    """The estimators' parameters of these names."""

    fit_intercept: bool = True
    solver: str = "auto"
    tol: float | None = None
    max_iter: int | None = None
    seed: int = 0
    verbose: bool = False
    backend: str | None = None
    n_jobs: int | None = None


@dataclass(frozen=True, eq=False)
class Fit:
    model: Model
    gap: float
    history: History
    # Why the model is not the optimum, if it is not.
    warning: str | None
    # As the solvers see them: in the design's columns.
    parameters: FloatArray
    # One count, or one for each target that was solved alone.
    iterations: list[int]
    rank: int | None = None

    @property
    def solver(self) -> str:
        return "+".join(dict.fromkeys(record["solver"] for record in self.history))


def fit(
    data: Data,
    family: Response,
    penalty: Regularisation,
    options: Options,
    start: Model | None = None,
) -> Fit:
    """Minimise the family's loss on the data, plus the penalty, perhaps from an earlier model."""
    with prepared(data, family, penalty, options) as problem:
        if not options.verbose:
            return problem.solve(penalty, options, start)
        with progress(True, "fit") as advance:
            return problem.solve(
                penalty, options, start, lambda it: advance(solver=it["solver"], gap=it["gap"])
            )


@contextmanager
def prepared(
    data: Data, family: Response, penalty: Regularisation, options: Options
) -> Iterator["Problem"]:
    """The data, checked and conditioned for this penalty or any stronger one of its kind."""
    running = options.backend, options.n_jobs
    # BLAS never starts threads on a tiny array, and limiting them would be a tenth of the time.
    tiny = type(data.X) is np.ndarray and data.X.size < TINY
    with nullcontext() if tiny else serial_blas():
        if is_distributed(data.X):
            if data.features is not None:
                raise ValueError("features needs rows in memory, and X is a Dask array")
            with opened(*data[:4], *running) as shards:
                yield Problem.of(shards, None, family, penalty, options.fit_intercept)
        else:
            bounded = penalty.positive or penalty.bounds is not None
            reference = options.fit_intercept and not (penalty or bounded)
            X, encoding = training_matrix(data.X, *running, reference, features=data.features)
            shard = Shard.of(sparse_if_thin(X), computed(data.y), *data[2:4])
            yield Problem.of(shard, encoding, family, penalty, options.fit_intercept)


@dataclass(frozen=True, eq=False)
class Problem:
    """Data made ready for any number of fits. `unit` is the penalty at l1 = l2 = 1."""

    design: Design
    family: Family
    unit: Penalty
    encoding: Encoding | None
    # What the family was prepared from.
    source: tuple[Response, Shard | None]

    @classmethod
    def of(
        cls,
        shards: Shards,
        encoding: Encoding | None,
        response: Response,
        regularisation: Regularisation,
        intercept: bool,
    ) -> Self:
        source = response, shards.local
        family, shards = response.prepare(shards)
        require_model_fits(shards.shape[1], family.outputs)
        design = Design.of(shards, intercept, family.outputs)
        require_model_fits(design.shards.shape[1], family.outputs, WORKSPACE)
        if regularisation.standardize or not regularisation:
            design.require_squares()
        unit = regularisation.unit_penalty(design, encoding)
        problem = cls(design, family, unit, encoding, source)
        objective = problem.objective(regularisation)
        penalty = objective.penalty
        rotatable: Any = True
        if not penalty.smooth:
            unbounded = (penalty.lower == -np.inf) & (penalty.upper == np.inf)
            rotatable = np.reshape(unbounded & (penalty.l1 == 0.0), -1)
        elif family.quadratic and costs.direct_fit(objective) == 0.0:
            # A factorisation works on the rows as they are, and centres dense ones as it goes.
            if design.dense:
                return problem
            rotatable = False
        # Exact Newton steps bear worse columns, and a tiny fit has no time to look at them.
        slack = EXACT_SLACK if penalty.smooth and costs.fits_one_kernel(problem.loss) else 1.0
        conditioned = design.conditioned(slack * objective.least_l2, rotatable)
        return problem if conditioned is design else replace(problem, design=conditioned)

    def reweighted(self, factors: FloatArray, threads: int | None = None) -> Self:
        """The rows in memory with their weights multiplied, as for a fold. X is not copied."""
        shard, (response, given) = self.design.shards.local, self.source
        assert shard is not None
        assert given is not None
        X = shard.X if threads is None else replace(shard.X, threads=threads)
        family, shard = self.family, replace(shard, X=X, weights=shard.weights * factors)
        shards: Shards = shard
        if not family.suits(shard):
            unweighted = replace(response, class_weight=None)  # type: ignore[type-var]
            family, shards = unweighted.prepare(replace(shard, y=given.y, offsets=given.offsets))
        return replace(self, design=replace(self.design, shards=shards), family=family)

    @cached_property
    def loss(self) -> Loss:
        return (LocalLoss if self.design.shards.local else ShardedLoss)(self.design, self.family)

    def objective(self, regularisation: Regularisation) -> Objective:
        if isinstance(l2 := regularisation.l2, np.ndarray) and len(l2) != self.family.outputs:
            raise ValueError(
                f"Number of targets and number of penalties do not correspond: alpha has "
                f"{len(l2)} entries, and y has {self.family.outputs} column(s)"
            )
        return Objective(self.loss, regularisation.penalty(self.unit, self.design.weight))

    def solve(
        self,
        regularisation: Regularisation,
        options: Options,
        start: Model | Fit | None = None,
        report: Report | None = None,
    ) -> Fit:
        """`start` is any earlier model, or a Fit of this problem or of a reweighted one."""
        objective = self.objective(regularisation)
        goal = _goal(objective, options.tol, options.seed)
        solutions = _solutions(objective, self._start(objective, start), goal, options, report)
        found = [it.last.parameters for _, it in solutions]
        parameters = np.ascontiguousarray(found[0]) if len(found) == 1 else np.hstack(found)
        whole, errors = self.design.to_user(parameters)
        gaps, warnings, history = [], [], list[dict[str, Any]]()
        for k, (own, solution) in enumerate(solutions):
            last, records = solution.last, solution.history
            share = errors if errors is None or len(found) == 1 else errors[:, k : k + 1]
            gaps.append(certificate.rounded(own, *last[:3], share) if records else last.gap)
            if records and not own.penalty.smooth:
                gaps[-1] = max(gaps[-1], min(certificate.forgiven(own, *last[:3]), goal.gap))
            if last.separable:
                warnings.append(self._separation(own, parameters))
            elif warning := _shortfall(solution, gaps[-1], goal, options.max_iter, own):
                warnings.append(warning)
            for record in records[-1:]:
                record.update(objective=last.value, gap=gaps[-1])
            history += records
        for record in history:
            record["objective"] *= regularisation.scale(self.design.weight)
        model = self._model(whole, regularisation, options)
        iterations, warning = [len(it.history) for _, it in solutions], min(warnings, default=None)
        return Fit(model, max(gaps), history, warning, parameters, iterations, last.rank)

    def _separation(self, objective: Objective, parameters: FloatArray) -> str:
        local, given, names = self.loss.local, self.source[1], list[str]()
        if local is not None and given is not None and self.family.classes is not None:
            free = np.append(np.zeros(self.design.width, dtype=bool), objective.intercept)
            free[self.design.numbers] = objective.column_l2 == 0.0
            y, scores = local.shard.y, local.scores(parameters)
            labels = [(y, scores)] if self.family.coupled else zip(y.T, scores.T, strict=True)
            found = (separating_columns(given.X, it, local.weights, z, free) for it, z in labels)
            known = self.encoding.names if self.encoding else None
            names = [known[j] if known else f"x{j}" for j in np.unique(np.concatenate([*found]))]
        return (
            f"The classes are separable, wholly or in part{f', by {listed(names)}' * bool(names)}. "
            "So with no penalty no finite optimum exists, and the size of some coefficients means "
            "nothing. Use a finite C."
        )

    def _model(self, whole: FloatArray, regularisation: Regularisation, options: Options) -> Model:
        whole = self.family.expanded(whole)
        if regularisation.bounds is not None:  # Columns and classes that were left out are at 0.
            bounds = regularisation.bounds_of(self.design.width, self.encoding)
            whole[:-1] = np.clip(whole[:-1].T, *bounds).T
        return Model(
            np.ascontiguousarray(whole[:-1]),
            np.array(whole[-1], ndmin=1),
            self.family.classes,
            backend=options.backend,
            n_jobs=options.n_jobs,
            encoding=self.encoding,
            link=self.family.link,
        )

    def _start(self, objective: Objective, start: Model | Fit | None) -> FloatArray:
        """An earlier model, if it suits this problem and is better than none."""
        if not self.family.outputs:
            return np.zeros(objective.shape)
        if isinstance(start, Fit):
            same = start.parameters.shape == objective.shape
            return start.parameters if same else objective.origin()
        if start is None or (parameters := self._matched(start)) is None:
            return objective.origin() if self.loss.local else averaged_fits(objective)
        parameters = np.nan_to_num(parameters, posinf=0.0, neginf=0.0)
        if self.family.coupled and objective.penalty.smooth:
            parameters = centred(parameters)
        parameters = self.design.from_user(parameters)
        parameters[-1] *= objective.intercept
        # A column that is empty now has no curvature, so no solver would move its weight.
        parameters[:-1][self.design.squares == 0.0] = 0.0
        parameters[:-1] = np.clip(parameters[:-1], self.unit.lower, self.unit.upper)
        better = objective.at(parameters).value < objective.null_value
        return parameters if better else objective.origin()

    def _matched(self, model: Model) -> FloatArray | None:
        """The model's parameters in this problem's columns, which are matched by name."""
        weights = model.weights.reshape(len(model.weights), -1)
        if self.encoding is not None and model.encoding is not None:
            places = self.encoding.positions_of(model.encoding)
            earlier, weights = weights, np.zeros((self.design.width, weights.shape[1]))
            weights[places[places >= 0]] = earlier[places >= 0]
        if len(weights) != self.design.width:
            return None
        intercepts = np.resize(model.offsets, weights.shape[1])
        return self.family.narrowed(np.vstack([weights, intercepts]))


def _goal(objective: Objective, tol: float | None, seed: int) -> Goal:
    if tol is not None:
        # Asking for a smaller gap than the default must not give fewer digits than it does.
        return Goal(max(tol, GAP_FLOOR), COORDINATE_STEP if tol < DEFAULT_GAP else None, seed)
    if objective.loss.family.quadratic and objective.penalty.smooth:
        gap = RIDGE_GAP if objective.penalty else PLAIN_GAP
        return Goal(
            GAP_FLOOR if objective.loss.entries < FEW_ENTRIES else gap, COORDINATE_STEP, seed
        )
    return Goal(DEFAULT_GAP, COORDINATE_STEP, seed)


def _solutions(
    objective: Objective, start: FloatArray, goal: Goal, options: Options, report: Report | None
) -> list[tuple[Objective, Solution]]:
    """Targets with units of their own each need their own gap. Only a factorisation shares them."""
    loss, penalty = objective.loss, objective.penalty
    if not loss.outputs:
        return [(objective, Solution(Iterate(start, 0.0, GAP_FLOOR, converged=True), []))]
    solvers = plan(objective, goal, options.solver)
    if loss.outputs == 1 or not loss.family.quadratic:
        return [(objective, minimise(objective, start, goal, solvers, options.max_iter, report))]
    if solvers[0][0] == "direct":
        solution = minimise(objective, start, goal, solvers[:1], options.max_iter, report)
        if solution.history:
            return [(objective, solution)]
    solutions = []
    for k in range(loss.outputs):
        l2 = penalty.l2[:, [k]] if np.shape(penalty.l2)[1:] == (loss.outputs,) else penalty.l2  # type: ignore[index]
        own = Objective(loss.for_output(k), replace(penalty, l2=l2))
        solutions += _solutions(own, start[:, [k]], goal, options, report)
    return solutions


def _shortfall(
    solution: Solution, gap: float, goal: Goal, max_iter: int | None, objective: Objective
) -> str | None:
    last = solution.last
    # Rounding the model to float64 may cost more than a very small tol, or than an exact fit.
    if last.converged and gap <= max(goal.gap, DEFAULT_GAP):
        return None
    if not solution.limited and last.value < objective.floor:
        return None
    reached = f"at a relative gap of {gap:.3g}, where the limit is {goal.gap:g}"
    if gap <= goal.gap:
        reached += ", but some coefficients had not settled"
    if not solution.limited:
        return (
            f"The fit could not converge further, {reached}. Use a stronger penalty, or rescale "
            "the columns."
        )
    limit = f"max_iter={max_iter}"
    if max_iter is None:
        limit = f"the default limit of {len(solution.history):,} iterations"
    return f"The fit stopped at {limit}, {reached}. Raise max_iter."
