"""The dual solver's step on a row, for each family. docs/dual.md derives it.

A row's dual is kept as scores t, at which the family's mean is a. Given the row's scores z and its
stiffness q, a step solves t = z - q (a(t) - a_old). Its change, weight * (a_old - a), is what
the weights then move by along the row.

Steps on several outputs read a line of products: the row's score for each output, and then
x' diag(step sizes) x. They return their ascent, the sum of change * (t_old - z), which is about
twice the rise of the dual objective.
"""

from typing import NamedTuple

from fastlr.kernels.elementary import decay, log1p_unit
from fastlr.kernels.intrinsics import at, copysign, dense_dot, fabs, index, log, prefetch
from fastlr.kernels.losses import sigmoid, softplus
from fastlr.kernels.types import Ints, Reals, Vector

BINOMIAL = 0
MULTINOMIAL = 1
GAUSSIAN = 2

# A row's record: its weight, its part in the duality gap before its last step, and its curvature,
# summed over outputs. `binomial_step` also keeps the lesser of the dual's two probabilities.
WEIGHT = 0
GAP = 1
CURVATURE = 2
LESSER = 3
RECORD = 4

# Newton's iteration ends when its error, or its step, in the scores is below this.
SETTLED = 0.3
NEWTON_STEPS = 50
# Each step takes a row to be this share as stiff as it is, and so overshoots a little.
OVERRELAXATION = 0.8
# A dual further than this from its score adds no more to the gap than the change in its mean does.
LARGEST_MISS = 8.0
# A step's scratch space, in numbers for each row and output.
SCRATCH = 9


class DualRows(NamedTuple):
    """`duals`, `targets` and `offsets` are (rows, outputs). Hard classes are in `labels`."""

    family: int
    outputs: int
    records: Vector
    duals: Vector
    has_labels: bool
    labels: Ints
    targets: Reals
    has_offsets: bool
    offsets: Reals


def prefetch_dual(rows: DualRows, row: int) -> None:
    prefetch(rows.records, RECORD * row)
    prefetch(rows.duals, rows.outputs * row)
    if rows.has_offsets:
        prefetch(rows.offsets, rows.outputs * row)


def gaussian_step(rows: DualRows, row: int, score: float, square: float) -> float:
    """For one output. Returns the change."""
    record, miss = at(rows.records, RECORD * row), rows.duals[row] - score
    weight = record[WEIGHT]
    step = miss / (1.0 + OVERRELAXATION * weight * square)
    rows.duals[row] -= step
    record[GAP], record[CURVATURE] = 0.5 * weight * miss * miss, weight
    return weight * step


def binomial_steps(
    rows: DualRows,
    order: Ints,
    first: int,
    size: int,
    outputs: int,
    products: Reals,
    changes: Vector,
    scratch: Vector,
) -> float:
    """Steps on `size` rows from `order[first]` on, whose first Newton iteration uses SIMD.

    Signs are flipped so that each old logit is negative, where probabilities keep their digits.
    """
    count = size * outputs
    logits, scores, stiffnesses = scratch, at(scratch, count), at(scratch, 2 * count)
    olds, news, guesses = at(scratch, 3 * count), at(scratch, 4 * count), at(scratch, 5 * count)
    old_softpluses, softpluses = at(scratch, 6 * count), at(scratch, 7 * count)
    signs = at(scratch, 8 * count)
    for slot in range(size):
        row, line = order[first + slot], at(products, slot * (outputs + 1))
        stiffness = OVERRELAXATION * rows.records[RECORD * row + WEIGHT] * line[outputs]
        for c in range(outputs):
            k, logit = slot * outputs + c, rows.duals[row * outputs + c]
            sign = copysign(1.0, -logit)
            signs[k], logits[k], scores[k] = sign, sign * logit, sign * line[c]
            stiffnesses[k] = stiffness
    for k in range(count):
        odds = decay(-logits[k])
        olds[k], old_softpluses[k] = odds / (1.0 + odds), log1p_unit(odds)
    for k in range(count):
        softpluses[k] = softplus(scores[k])
    for k in range(count):
        guesses[k] = _first_guess(logits[k], olds[k], scores[k], stiffnesses[k])
    for k in range(count):
        news[k] = sigmoid(guesses[k])
    ascent = 0.0
    for slot in range(size):
        row = order[first + slot]
        record = at(rows.records, RECORD * row)
        weight = record[WEIGHT]
        gap = curvature = 0.0
        for c in range(outputs):
            k = slot * outputs + c
            sign, old, score = signs[k], olds[k], scores[k]
            miss = logits[k] - score
            logit, new = _settled(guesses[k], news[k], old, score, stiffnesses[k], miss)
            rows.duals[row * outputs + c] = sign * logit
            changes[slot * outputs + c] = sign * weight * (old - new)
            ascent += weight * (old - new) * miss
            gap += old * miss + softpluses[k] - old_softpluses[k]
            curvature += new * (1.0 - new)
        record[GAP], record[CURVATURE] = weight * max(gap, 0.0), weight * curvature
    return ascent


def binomial_step(rows: DualRows, row: int, score: float, square: float) -> float:
    """The same on one row and output, with a cheaper guess at the gap. Returns the change."""
    record, sign = at(rows.records, RECORD * row), copysign(1.0, -rows.duals[row])
    weight, old, logit, score = record[WEIGHT], record[LESSER], sign * rows.duals[row], sign * score
    stiffness, miss = OVERRELAXATION * weight * square, logit - score
    logit = _first_guess(logit, old, score, stiffness)
    logit, new = _settled(logit, sigmoid(logit), old, score, stiffness, miss)
    change, slack = weight * (old - new), 1.0 + stiffness * old * (1.0 - old)
    rows.duals[row], record[LESSER] = sign * logit, min(new, 1.0 - new)
    record[GAP] = 0.5 * fabs(change) * min(fabs(miss), LARGEST_MISS) * slack
    record[CURVATURE] = weight * new * (1.0 - new)
    return sign * change


def _first_guess(logit: float, old: float, score: float, stiffness: float) -> float:
    """A Newton step from the old logit, kept within the root's bracket."""
    guess = logit - (logit - score) / (1.0 + stiffness * old * (1.0 - old))
    return min(max(guess, score - stiffness * (1.0 - old)), score + stiffness * old)


def _settled(
    logit: float, new: float, old: float, score: float, stiffness: float, miss: float
) -> tuple[float, float]:
    """Bracketed Newton steps from a logit and its probability. Return the last of each."""
    low, high = score - stiffness * (1.0 - old), score + stiffness * old
    tolerance = SETTLED * min(fabs(miss), 1.0) + 1e-12
    for steps in range(NEWTON_STEPS):
        error = logit - score + stiffness * (new - old)
        if fabs(error) <= tolerance:
            break
        high, low = (logit if error > 0.0 else high), (low if error > 0.0 else logit)
        logit -= error / (1.0 + stiffness * new * (1.0 - new))
        # Newton's steps can circle around the sigmoid's bend, so late ones alternate with halving.
        if logit < low or logit > high or (steps > 2 and steps % 2 == 0):
            logit = 0.5 * (low + high)
        new = sigmoid(logit)
    return logit, new


def multinomial_step(
    rows: DualRows, row: int, scores: Reals, changes: Vector, scratch: Vector
) -> float:
    classes, record = rows.outputs, at(rows.records, RECORD * row)
    logs, weight = at(rows.duals, classes * row), record[WEIGHT]
    old, new, ones = scratch, at(scratch, classes), at(scratch, 2 * classes)
    misses, highest = at(scratch, 3 * classes), _highest(scores, classes)
    for c in range(classes):
        new[c], ones[c] = decay(highest - scores[c]), 1.0
    normaliser = highest + log(dense_dot(new, 0, ones, classes))
    for c in range(classes):
        old[c] = new[c] = decay(-logs[c])
    for c in range(classes):
        misses[c] = logs[c] - (scores[c] - normaliser)
    stiffness = OVERRELAXATION * weight * scores[classes]
    _solve_multinomial(scores, stiffness, classes, logs, old, new, ones, at(scratch, 4 * classes))
    for c in range(classes):
        changes[c] = weight * (old[c] - new[c])
    record[GAP] = weight * max(dense_dot(old, 0, misses, classes), 0.0)
    record[CURVATURE] = weight * max(1.0 - dense_dot(new, 0, new, classes), 0.0)
    return dense_dot(changes, 0, misses, classes)


def _highest(scores: Reals, count: int) -> float:
    a = b = scores[count - 1]
    for c in range(0, count - 1, 2):
        a, b = max(a, scores[c]), max(b, scores[c + 1])
    return max(a, b)


def _solve_multinomial(
    scores: Reals,
    stiffness: float,
    classes: int,
    logs: Vector,
    old: Reals,
    new: Vector,
    ones: Reals,
    scratch: Vector,
) -> None:
    """Newton's method in the log probabilities. The Jacobian is diagonal plus rank one."""
    steps, inverses = scratch, at(scratch, classes)
    # Below this log probability a class hardly feels the stiffness, so it may move freely.
    # Above it Newton's steps overshoot on the way up, so they are cut short.
    soft = -log(stiffness) if stiffness > 1.0 else 0.0
    for _ in range(NEWTON_STEPS):
        for c in range(classes):
            inverse = 1.0 / (1.0 + stiffness * new[c])
            steps[c] = (scores[c] - logs[c] - stiffness * (new[c] - old[c])) * inverse
            inverses[c] = inverse
        shift = dense_dot(new, 0, steps, classes) / dense_dot(new, 0, inverses, classes)
        unsettled = index(0)
        for c in range(classes):
            before = logs[c]
            after = min(before + steps[c] - shift * inverses[c], max(before, soft) + 1.0)
            distance = fabs(after - before) if max(before, after) > soft - 2.0 else 0.0
            unsettled += 1 if distance > SETTLED else 0
            logs[c] = after
        for c in range(classes):
            new[c] = decay(1.0 - logs[c])
        total = max(dense_dot(new, 0, ones, classes), 1e-300)
        normaliser, share = 1.0 + log(total), 1.0 / total
        for c in range(classes):
            logs[c] = min(logs[c] - normaliser, 0.0)
            new[c] *= share
        if unsettled == 0:
            break
