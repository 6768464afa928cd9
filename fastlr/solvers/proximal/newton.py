"""Proximal Newton with working sets (Lee, Sun and Saunders, 2014; Yuan, Ho and Lin, 2012).

Each iteration takes the weights that are moving and those that most want to, minimises a quadratic
model of the loss plus the penalty over them, and searches the line. The model is a matrix where
that is cheap; otherwise columns of X, or on a cluster products with the Hessian.

Stopping: the duality gap of certificate.py. Models are minimised roughly until a step is short
enough to give a proof, and that one is minimised until its own gap is within the goal.
"""

from collections.abc import Iterator

import numpy as np

from fastlr.data.matrix import FloatArray, IntArray
from fastlr.kernels import coordinate
from fastlr.kernels.coordinate import Stop
from fastlr.problem.objective import Objective
from fastlr.solvers import costs
from fastlr.solvers.goal import Goal, Iterate
from fastlr.solvers.line_search import FAR, SUFFICIENT, TRIALS, VALUE_ROUNDING
from fastlr.solvers.proximal.certificate import lower_bound
from fastlr.solvers.proximal.gram import GramModel, distinct_columns
from fastlr.solvers.proximal.iterative import block_cost
from fastlr.solvers.proximal.model import Model
from fastlr.solvers.proximal.plain import plain_steps
from fastlr.solvers.proximal.products import ProductModel
from fastlr.solvers.proximal.state import State
from fastlr.solvers.proximal.sweeps import SweptModel
from fastlr.solvers.proximal.working_set import WorkingSet, choose

# A rough minimum is one where rounds x the last gain is below this share of the whole gain.
FORCING = 0.5
# The shares of the goal's gap that go to the model's own gap, to the projection, and to the
# difference between the model and the loss.
MODEL_GAP, PROJECTION_GAP, REMAINDER_GAP = 0.4, 0.25, 0.3
# Sweeps read each entry about so many times in an iteration.
SWEEPS = 12
# The most weights whose Hessian is sent from a cluster in each round: 8 MB.
SENT_SIDE = 1000
# Iterations in a row with no measurable progress, after which rounding has won.
STALLS = 6


def proximal_newton(objective: Objective, start: FloatArray, goal: Goal) -> Iterator[Iterate]:
    if objective.loss.local is not None and costs.fits_one_kernel(objective.loss):
        yield from plain_steps(objective, objective.loss.local, start := start.copy(), goal)
    state, small = State(objective, start), costs.is_small(objective.loss)
    lower, gap, strictness, stalls, first = 0.0, np.inf, 1.0, 0, True
    # The last step's largest change of a score, in radii, and its model's decrease.
    change, earlier = 1.0 / state.radius, 0.0
    while stalls < STALLS:
        indices, complete = choose(state, first)
        model, allowed = _model(state, indices, small), goal.gap / (1.0 + goal.gap) * state.scale
        working, first, before = model.working, False, state.value
        own_gap = MODEL_GAP * strictness * allowed
        decrease = model.minimise(working.coordinates, Stop(FORCING, own_gap))
        # The model misses the loss's decrease by about the share that it changes a curvature.
        expected = change * abs(decrease / earlier) ** 0.5 if earlier > 0.0 else min(change, 1.0)
        remainder = decrease * (expected + model.inexactness + 1e-3)
        proving = gap > goal.gap and complete and model.provable and expected <= 1.0
        proving = proving and remainder <= REMAINDER_GAP * allowed
        if proving and not model.solved:
            decrease += model.minimise(working.coordinates, Stop(0.0, own_gap))
        moves = working.coordinates.weights - working.start
        direction, changes = working.direction(moves, model.intercepts), model.score_changes()
        if proving:
            lower = max(lower, lower_bound(model, PROJECTION_GAP * strictness * allowed))
        length, moved = _search(working, direction, changes)
        change = model.largest_change(moved) / state.radius
        if lower:
            # The new value has the rounding of the step's scores.
            lower -= 0.1 * length * float(working.coordinates.tolerances @ np.abs(moves))
        gap = objective.relative(state.value - lower + 0.1 * VALUE_ROUNDING * before, state.value)
        met = gap <= goal.gap and (
            goal.coordinate_step is None
            # Exact steps that go on gaining nothing are rounding.
            or (model.solved and stalls >= STALLS - 2)
            or goal.met(objective, state.point(), gap, moved if small and model.solved else None)
        )
        yield Iterate(state.parameters, state.value, gap, met)
        state.note_step(length, change, decrease)
        # A sampled Hessian serves until a proof is in sight, or until it slows the last steps.
        slow = 0.2 * earlier < decrease < 1e-3 * state.value
        state.sampled &= decrease > 100.0 * allowed and not (slow or state.ill_conditioned)
        stalled = before - state.value <= VALUE_ROUNDING * state.scale and length * change < 0.5
        stalls, earlier = stalls + 1 if stalled else 0, decrease
        del model, working  # Before the next ones are made.
        strictness *= 0.5 if proving or gap <= goal.gap else 1.0


def _model(state: State, indices: IntArray, small: bool) -> Model:
    loss = state.loss
    if small:
        return GramModel(WorkingSet(state, indices), 1.0)
    columns = distinct_columns(indices, loss.outputs)[0]
    share = costs.sampled_share(loss, len(columns)) if state.sampled else 1.0
    if loss.local is None:
        matrix = len(columns) * loss.outputs <= SENT_SIDE
    else:
        entries = float(loss.column_counts[indices // loss.outputs].sum()) * loss.rows / loss.weight
        sweeps = SWEEPS * (entries * (0.3 if loss.dense else 1.0) + 30 * len(indices) + costs.CALL)
        sweeps += 20 * loss.rows * loss.outputs
        matrix = block_cost(state.objective, columns, len(indices), share) < max(
            sweeps, state.effort, state.swept
        )
    if matrix or not len(indices):
        return GramModel(WorkingSet(state, indices), share)
    if loss.local is None:
        return ProductModel(WorkingSet(state, indices))
    return SweptModel(state, loss.local, indices)


def _search(
    working: WorkingSet, direction: FloatArray, changes: FloatArray | None
) -> tuple[float, float]:
    """Backtrack until the objective falls enough, and go there.

    Return the length, which is 0 if none will do, and the most that the whole step moves a score.
    """
    state, loss, weights = working.state, working.state.loss, np.empty(working.size)
    if changes is not None and loss.local is not None:
        loss.local.set_line(direction, changes)
    along, ends = (
        loss.backend(coordinate.penalty_along),
        (working.start, working.coordinates.weights),
    )
    slope = float(state.gradient.take(working.indices) @ (ends[1] - ends[0]))
    slope, length = slope + float(state.gradient[-1] @ direction[-1]), 1.0
    for trial in range(TRIALS):
        rise = along(working.size, working.columns, state.penalties, *ends, length, weights)
        probe = loss.probe(direction, length)
        if not trial:
            predicted = min(slope + rise, 0.0)
        excess = probe.value - state.loss_value + rise
        if excess <= SUFFICIENT * length * predicted + VALUE_ROUNDING * state.scale:
            state.loss_value, state.gradient = loss.advance(direction, length)
            state.parameters.put(working.indices, weights)
            state.parameters[-1] += length * direction[-1]
            state.penalty_value += rise
            if length * probe.change > FAR * state.objective.score_unit(state.value):
                state.loss_value, state.gradient = loss.move_to(state.parameters)
                state.penalty_value = state.objective.penalty.value(state.parameters[:-1])
            return length, probe.change
        # A step within the radius cannot be far too long, so one far beyond it is cut by more.
        length /= max(2.0, (length * probe.change / state.radius) ** 0.5 / 2.0)
    return 0.0, probe.change
