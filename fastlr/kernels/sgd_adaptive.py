"""The default step: FTRL-Proximal (McMahan and others, 2013), blind to each column's units.

After t steps a weight is shrunk(numerator, l1 t) / (stiffness + l2 t), so the penalty needs no
catching up. A step subtracts the gradient from the numerator, and raises the stiffness, the
inverse of the feature's step size, without moving the weight. The stiffness grows

- as AdaGrad's does, times the column's largest value and the row's norm in those units, so that a
  step moves the score about as far whatever the units and however many features share it; and
- by a little of the loss's curvature, so that the steps of common features end up falling as 1/t.

A feature's outputs share one stiffness. Last, the step is damped as an implicit step would be,
which keeps squared error stable.
"""

from fastlr.kernels.intrinsics import at, fabs, index, isfinite, prefetch, sqrt, value_at
from fastlr.kernels.sgd_state import STEPS, TINY, Rule, State, current_intercept, shrunk
from fastlr.kernels.sgd_visit import Visit, load_beside, load_columns, load_values
from fastlr.kernels.slopes import SQUARED_ERROR, row_slopes
from fastlr.kernels.types import Indices, Values, Vector

# A new feature's stiffness, over its value squared. More is slower to trust a rare feature.
PRIOR = 1.0
# About how far a step moves the score. More learns sooner; less ends nearer the optimum.
STRIDE = 1.2
# The intercept steps as would a feature with this largest value. Less finds the base rate sooner.
INTERCEPT_SCALE = 0.5
# The share of the curvature that is added. More is steadier; less is quicker on correlated columns.
CURVATURE_SHARE = 0.1
# The share of the implicit damping for losses with bounded slopes. More is safer, but learns later.
BOUNDED_DAMPING = 0.3
# Stands for the squared slope under squared error, so that the target's units do not matter.
SQUARED_STEEPNESS = 0.25
# A column's largest value may jump by this factor before its weights shrink to suit. Less guards
# better against an untypical first value; more forgets less.
TOLERATED_JUMP = 4.0
# Values are held within this range, so that their squares are neither zero nor infinite.
SMALLEST_VALUE = 1e-140
LARGEST_VALUE = 1e140


def rescale(
    line: Vector, outputs: int, size: float, prior: float, ridge: float, lasso: float
) -> None:
    """Make a feature ready for a value larger than any that it has had."""
    before, seen, size = line[outputs], line[outputs + 1], max(size, SMALLEST_VALUE)
    after = max(prior * size * size, before * (size / seen) if seen > 0.0 else 0.0)
    growth = (after + ridge) / (before + ridge) if before > 0.0 else 1.0
    if seen > 0.0:
        growth = min(growth, TOLERATED_JUMP)
    for c in range(outputs):
        excess = shrunk(line[c], lasso)
        line[c] = (line[c] - excess) + excess * growth
    line[outputs], line[outputs + 1] = after, size


def stiffen(
    line: Vector, outputs: int, size: float, pull: float, bend: float, ridge: float
) -> float:
    """Raise a feature's stiffness. Returns the share by which its numerators must follow."""
    give = 1.0 / (line[outputs] + ridge)
    push = pull * size * line[outputs + 1]
    # The first term is sqrt(stiffness^2 + push^2) - stiffness, nearly, without the root.
    added = min(push, push * (0.5 * push * give)) + bend * size * size
    line[outputs] += added
    return added * give


def adaptive_step(
    values: Values, columns: Indices, visit: Visit, rule: Rule, state: State
) -> tuple[bool, float]:
    """Returns whether the step was finite, and so was taken, and the loss before it."""
    outputs, scores, bias = state.outputs, state.scores, state.bias
    start, stop, weight = visit.start, visit.stop, visit.weight
    ridge, lasso = rule.l2 * state.clock[STEPS] + TINY, rule.l1 * state.clock[STEPS]
    for c in range(outputs):
        scores[c] = current_intercept(rule, state, c)
    # How far the score would move under a unit of slope.
    reach = 1.0 / bias[outputs] if rule.fit_intercept else 0.0
    squared_norm = 1.0
    score = 0.0
    for k in range(start, stop):
        prefetch(values, min(visit.later + 2 * (k - start), visit.later_stop))
        value, line = value_at(values, k), at(state.table, index(columns[k]) * (outputs + 2))
        if fabs(value) > line[outputs + 1]:
            if fabs(value) > LARGEST_VALUE:
                return False, 0.0
            rescale(line, outputs, fabs(value), PRIOR * rule.prior, ridge, lasso)
        share = value / (line[outputs] + ridge)
        reach += share * value
        relative = value / (line[outputs + 1] + TINY)
        squared_norm += relative * relative
        if outputs == 1:
            score += share * shrunk(line[0], lasso)
        else:
            for c in range(outputs):
                scores[c] += share * shrunk(line[c], lasso)
    scores[0] += score
    load_values(values, visit.later + 2 * (stop - start), visit.later_stop + 7)
    load_columns(columns, visit.later, visit.later_stop)
    loss, curvature, steepness = row_slopes(rule.loss, visit.target, scores, outputs)
    if not isfinite(loss):
        return False, loss

    squared: bool = rule.loss == SQUARED_ERROR
    damped = weight / (1.0 + (1.0 if squared else BOUNDED_DAMPING) * weight * curvature * reach)
    stride = STRIDE * rule.stride
    pull = weight * sqrt(squared_norm * (SQUARED_STEEPNESS if squared else steepness)) / stride
    bend = CURVATURE_SHARE * damped * curvature
    for c in range(outputs):
        scores[c] *= damped
    if outputs == 1:
        slope = scores[0]
        for k in range(start, stop):
            load_beside(columns, visit, k, state.table, 3)
            value, line = value_at(values, k), at(state.table, index(columns[k]) * 3)
            follow = stiffen(line, 1, fabs(value), pull, bend, ridge)
            line[0] += follow * shrunk(line[0], lasso) - value * slope
    else:
        for k in range(start, stop):
            load_beside(columns, visit, k, state.table, outputs + 2)
            value, line = value_at(values, k), at(state.table, index(columns[k]) * (outputs + 2))
            follow = stiffen(line, outputs, fabs(value), pull, bend, ridge)
            for c in range(outputs):
                line[c] += follow * shrunk(line[c], lasso) - value * scores[c]
    if rule.fit_intercept:
        follow = stiffen(bias, outputs, 1.0, pull, bend, 0.0)
        for c in range(outputs):
            bias[c] += follow * bias[c] - scores[c]
    return True, loss
