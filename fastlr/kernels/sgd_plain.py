"""The textbook step, with one step size for every feature.

    w <- shrunk((1 - rate l2) w - rate gradient, rate l1)

The weights are kept as scale x table, so that L2 costs one multiplication a step (Bottou,
"Stochastic gradient descent tricks", 2012).
"""

from fastlr.kernels.intrinsics import (
    at,
    dense_dot,
    isfinite,
    power,
    prefetch,
    square_sum,
    value_at,
)
from fastlr.kernels.losses import sigmoid
from fastlr.kernels.rows import block_add, block_dot, row_add, row_dot
from fastlr.kernels.sgd_state import ACCRUED, SCALE, STEPS, Rule, State, damped_slopes, fold
from fastlr.kernels.sgd_visit import Visit, load_columns, load_lines, load_values
from fastlr.kernels.slopes import output_terms
from fastlr.kernels.types import Indices, Reals, Values, Vector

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
    rate: float,
) -> float:
    """One log-loss update on a CSR row. Returns the probability of class 1 before it.

    The label is 1, or else 0 or -1.
    """
    probability = sigmoid(row_dot(values, columns, start, stop, weights))
    miss = (1.0 if label > 0.0 else 0.0) - probability
    row_add(values, columns, start, stop, weights, rate * miss)
    return probability


def dot_and_norm(
    values: Values, columns: Indices, visit: Visit, weights: Reals
) -> tuple[float, float]:
    """The row's product with the weights, and with itself. A later row's values load meanwhile."""
    a = b = squares = more_squares = 0.0
    k, later = visit.start, visit.later
    while k + 4 <= visit.stop:
        prefetch(values, min(later, visit.later_stop))
        p, q = value_at(values, k), value_at(values, k + 1)
        r, s = value_at(values, k + 2), value_at(values, k + 3)
        a += p * weights[columns[k]] + q * weights[columns[k + 1]]
        b += r * weights[columns[k + 2]] + s * weights[columns[k + 3]]
        squares += p * p + q * q
        more_squares += r * r + s * s
        k += 4
        later += 8
    while k < visit.stop:
        a += value_at(values, k) * weights[columns[k]]
        squares += value_at(values, k) * value_at(values, k)
        k += 1
    load_values(values, later, visit.later_stop + 7)
    return a + b, squares + more_squares


def step_size(rule: Rule, steps: float) -> float:
    slowing = 1.0 + rule.decay * steps
    return rule.rate / (slowing if rule.exponent == 1.0 else power(slowing, rule.exponent))


def penalise(rule: Rule, state: State, rate: float) -> float:
    """Apply one step's penalty, lazily. Returns the scale of the table."""
    clock = state.clock
    clock[SCALE] *= max(1.0 - rate * rule.l2, 0.0)
    if clock[SCALE] < (SMALLEST_AVERAGED_SCALE if rule.average > 0 else SMALLEST_SCALE):
        fold(rule, state)
    if rule.l1 > 0.0:
        clock[ACCRUED] += rate * rule.l1 / clock[SCALE]
    return clock[SCALE]


def plain_step(
    values: Values, columns: Indices, visit: Visit, rule: Rule, state: State
) -> tuple[bool, float]:
    """For one output. Returns whether the step was finite, and so was taken, and the loss."""
    start, count, table = visit.start, visit.stop - visit.start, state.table
    if visit.dense:
        product, squares = dense_dot(values, start, table, count), square_sum(values, start, count)
    else:
        product, squares = dot_and_norm(values, columns, visit, table)
        load_columns(columns, visit.later, visit.later_stop)
    score = (state.bias[0] + visit.offset) + state.clock[SCALE] * product
    loss, slope, _ = output_terms(rule.loss, rule.epsilon, visit.target, score)
    rate = step_size(rule, state.clock[STEPS])
    step = rate * visit.weight
    # A change whose square is finite is far too small to make any weight overflow.
    if not isfinite(loss + step * step * slope * slope * (1.0 + squares)):
        return False, loss
    change = slope * (-step / penalise(rule, state, rate))
    if rule.fit_intercept:
        state.bias[0] -= step * slope
    if visit.dense:
        for j in range(count):
            table[j] += change * value_at(values, start + j)
    else:
        row_add(values, columns, start, visit.stop, table, change)
        load_lines(columns, visit.near, visit.near_stop, table, 1)
    return True, loss


def plain_block_step(visit: Visit, rule: Rule, state: State) -> tuple[bool, float]:
    """`plain_step` for several outputs, and a row in the state's room."""
    outputs, scores, values, count = state.outputs, state.scores, state.values, visit.stop
    products = at(scores, outputs)
    for c in range(outputs):
        products[c] = 0.0
    block_dot(values, state.columns, 0, count, state.table, outputs, products)
    for c in range(outputs):
        scores[c] += state.bias[c] + state.clock[SCALE] * products[c]
    loss, _, steepness = damped_slopes(rule, state, 0.0)
    rate = step_size(rule, state.clock[STEPS])
    step = rate * visit.weight
    if not isfinite(loss + step * step * steepness * (1.0 + square_sum(values, 0, count))):
        return False, loss
    factor = -step / penalise(rule, state, rate)
    for c in range(outputs):
        state.bias[c] -= step * scores[c] if rule.fit_intercept else 0.0
        scores[c] *= factor
    block_add(values, state.columns, 0, count, state.table, outputs, scores)
    return True, loss
