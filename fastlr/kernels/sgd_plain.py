"""The textbook step, with one step size for every feature.

    w <- shrunk((1 - rate l2) w - rate gradient, rate l1)

The weights are kept as scale x table, so that L2 costs one multiplication a step (Bottou,
"Stochastic gradient descent tricks", 2012).
"""

from fastlr.kernels.intrinsics import isfinite, power, value_at
from fastlr.kernels.losses import sigmoid
from fastlr.kernels.rows import block_add, block_dot, row_add, row_dot
from fastlr.kernels.sgd_state import ACCRUED, SCALE, STEPS, Rule, State, fold
from fastlr.kernels.slopes import row_slopes
from fastlr.kernels.types import Indices, Values, Vector

# Below this the scale is folded into the table, which costs a pass over the model.
SMALLEST_SCALE = 1e-100
# The average loses as many digits as the scale has shrunk by, so it needs folding sooner.
SMALLEST_AVERAGED_SCALE = 1e-6


def row_sgd_step(
    values: Values,
    columns: Indices,
    start: int,
    stop: int,
    weights: Vector,
    label: float,
    learning_rate: float,
) -> float:
    """One log-loss update on a CSR row. Returns the probability of class 1 before it.

    The label is 1, or else 0 or -1.
    """
    probability = sigmoid(row_dot(values, columns, start, stop, weights))
    miss = (1.0 if label > 0.0 else 0.0) - probability
    row_add(values, columns, start, stop, weights, learning_rate * miss)
    return probability


def squared_norm(values: Values, start: int, stop: int) -> float:
    a = b = c = d = 0.0
    k = start
    while k + 4 <= stop:
        a += value_at(values, k) * value_at(values, k)
        b += value_at(values, k + 1) * value_at(values, k + 1)
        c += value_at(values, k + 2) * value_at(values, k + 2)
        d += value_at(values, k + 3) * value_at(values, k + 3)
        k += 4
    while k < stop:
        a += value_at(values, k) * value_at(values, k)
        k += 1
    return (a + b) + (c + d)


def plain_step(
    values: Values,
    columns: Indices,
    start: int,
    stop: int,
    target: float,
    weight: float,
    rule: Rule,
    state: State,
) -> tuple[bool, float]:
    """Returns whether the step was finite, and so was taken, and the loss before it."""
    outputs, scores, clock = state.outputs, state.scores, state.clock
    if outputs == 1:
        scores[0] = row_dot(values, columns, start, stop, state.table)
    else:
        for c in range(outputs):
            scores[c] = 0.0
        block_dot(values, columns, start, stop, state.table, outputs, scores)
    for c in range(outputs):
        scores[c] = clock[SCALE] * scores[c] + state.bias[c]
    loss, _, steepness = row_slopes(rule.loss, target, scores, outputs)

    slowing = 1.0 + rule.decay * clock[STEPS]
    rate = rule.rate / (slowing if rule.exponent == 1.0 else power(slowing, rule.exponent))
    step = rate * weight
    # A change whose square is finite is far too small to make any weight overflow.
    if not isfinite(loss + step * step * steepness * (1.0 + squared_norm(values, start, stop))):
        return False, loss

    clock[SCALE] *= max(1.0 - rate * rule.l2, 0.0)
    if clock[SCALE] < (SMALLEST_AVERAGED_SCALE if rule.average > 0 else SMALLEST_SCALE):
        fold(rule, state)
    for c in range(outputs):
        if rule.fit_intercept:
            state.bias[c] -= step * scores[c]
        scores[c] *= -step / clock[SCALE]
    if outputs == 1:
        row_add(values, columns, start, stop, state.table, scores[0])
    else:
        block_add(values, columns, start, stop, state.table, outputs, scores)
    if rule.l1 > 0.0:
        clock[ACCRUED] += rate * rule.l1 / clock[SCALE]
    return True, loss
