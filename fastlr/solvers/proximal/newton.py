"""Proximal Newton with working sets (Lee, Sun and Saunders, 2014; Yuan, Ho and Lin, 2012).

Each iteration takes the weights that are moving and those that most want to, minimises a quadratic
model of the loss plus the penalty over them, and searches the line. The model is a matrix where
that is cheap; otherwise columns of X, or on a cluster products with the Hessian.

Stopping: the duality gap of certificate.py. Models are minimised roughly until a step is short
enough to give a proof, and that one is minimised until its own gap is within the goal.
"""

from collections.abc import Iterator

from fastlr.data.matrix import FloatArray
from fastlr.kernels.coordinate import Stop
from fastlr.problem.objective import Objective
from fastlr.solvers import costs
from fastlr.solvers.goal import Goal, Iterate
from fastlr.solvers.line_search import VALUE_ROUNDING
from fastlr.solvers.newton import RUNAWAY_GAIN, Runaway
from fastlr.solvers.proximal.certificate import lower_bound
from fastlr.solvers.proximal.choice import model_of
from fastlr.solvers.proximal.model import Model
from fastlr.solvers.proximal.plain import plain_steps
from fastlr.solvers.proximal.search import Line
from fastlr.solvers.proximal.state import State
from fastlr.solvers.proximal.working_set import choose

# A rough minimum is one where rounds x the last gain is below this share of the whole gain.
FORCING = 0.5
# The shares of the goal's gap that go to the model's own gap, to the projection, and to the
# difference between the model and the loss.
MODEL_GAP, PROJECTION_GAP, REMAINDER_GAP = 0.4, 0.25, 0.3
# Iterations in a row with no measurable progress, after which rounding has won.
STALLS = 6


def proximal_newton(objective: Objective, start: FloatArray, goal: Goal) -> Iterator[Iterate]:
    if objective.loss.local is not None and costs.fits_one_kernel(objective.loss):
        yield from plain_steps(objective, objective.loss.local, start := start.copy(), goal)
    state, runaway = State(objective, start), Runaway(objective, RUNAWAY_GAIN)
    while state.stalls < STALLS:
        yield _iterate(state, goal, runaway)


def _iterate(state: State, goal: Goal, runaway: Runaway) -> Iterate:
    state.settle()
    indices, complete = choose(state)
    model, allowed = model_of(state, indices), goal.gap / (1.0 + goal.gap) * state.scale
    weights, before = model.working.coordinates, state.value
    own_gap = MODEL_GAP * state.strictness * allowed
    decrease = model.minimise(weights, Stop(FORCING, own_gap))
    proving = complete and state.gap > goal.gap and _is_short(model, decrease, allowed)
    if proving and not model.solved:
        decrease += model.minimise(weights, Stop(0.0, own_gap))
    line = Line(model)
    if proving:
        bound = lower_bound(model, PROJECTION_GAP * state.strictness * allowed)
        state.lower = max(state.lower, bound)
    step = line.search()
    state.lower = max(state.lower - step.rounding - 0.1 * VALUE_ROUNDING * before, 0.0)
    state.note_step(step.length, step.change / state.radius, decrease, before)
    if state.change > 0.5 and line.runs_off():
        state.settle()
        if runaway.after(state.parameters, state.value, decrease):
            return Iterate(state.parameters, state.value, state.gap, separable=True)
    # A sampled Hessian serves until a proof is in sight.
    state.sampled &= decrease > 100.0 * allowed
    met = (gap := state.gap) <= goal.gap
    if met and goal.coordinate_step is not None:
        # Exact steps that go on gaining nothing are rounding.
        change = step.change if state.small and model.solved else None
        met = _is_exact(model) or (model.solved and state.stalls > STALLS - 2)
        met = met or goal.met(state.objective, state.point(), gap, change)
    if proving or gap <= goal.gap:
        state.strictness /= 2.0
    return Iterate(state.parameters, state.value, gap, met)


def _is_exact(model: Model) -> bool:
    """Whether the model is the whole problem, and is at its minimum."""
    return model.solved and model.working.whole and model.working.state.loss.family.quadratic


def _is_short(model: Model, decrease: float, allowed: float) -> bool:
    """Whether a step is likely to give a proof.

    The model misses the loss's decrease by about the share by which the step changes a curvature.
    """
    state = model.working.state
    if _is_exact(model):
        return True
    change = state.change * abs(decrease / state.decrease) ** 0.5 if state.decrease > 0.0 else 1.0
    change *= state.radius < float("inf")
    remainder = decrease * (change + model.inexactness + 1e-3)
    return model.provable and change <= 1.0 and remainder <= REMAINDER_GAP * allowed
