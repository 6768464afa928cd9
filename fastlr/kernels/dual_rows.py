"""The dual solver's work on its rows between passes."""

from fastlr.kernels.dual_steps import (
    BINOMIAL,
    CURVATURE,
    GAP,
    GAUSSIAN,
    LESSER,
    RECORD,
    WEIGHT,
    DualRows,
)
from fastlr.kernels.intrinsics import at, fabs, log, sqrt
from fastlr.kernels.losses import sigmoid, softmax, softplus
from fastlr.kernels.types import Reals, Vector, entry

# A probability of zero has this logarithm, and any other has at least about as much.
LOG_ZERO = 60.0
ZERO = 1e-26
GROUP = 64


@entry
def totals(
    rows: DualRows, first: int, last: int, scratch: Vector
) -> tuple[float, float, float, float]:
    """The sums of the rows' gaps, of their roots, of the curvatures and of the losses at the duals.

    `scratch` has room for the duals of GROUP rows.
    """
    gaps = roots = curvatures = losses = 0.0
    for group in range((last - first + GROUP - 1) // GROUP):
        start = first + group * GROUP
        size = min(GROUP, last - start)
        _losses(rows, start, size, scratch)
        for slot in range(size):
            record = at(rows.records, RECORD * (start + slot))
            gaps += record[GAP]
            roots += sqrt(record[GAP])
            curvatures += record[CURVATURE]
            losses += record[WEIGHT] * scratch[slot]
    return gaps, roots, curvatures, losses


def _losses(rows: DualRows, first: int, size: int, losses: Vector) -> None:
    outputs = rows.outputs
    duals = at(rows.duals, first * outputs)
    if rows.has_labels:
        for slot in range(size):
            losses[slot] = -duals[slot * outputs + rows.labels[first + slot]]
        return
    targets = at(rows.targets, first * outputs)
    if rows.family == BINOMIAL:
        for k in range(size * outputs):
            losses[k] = softplus(duals[k]) - targets[k] * duals[k]
    elif rows.family == GAUSSIAN:
        for k in range(size * outputs):
            losses[k] = 0.5 * (duals[k] - targets[k]) * (duals[k] - targets[k])
    else:
        for k in range(size * outputs):
            losses[k] = -targets[k] * duals[k]
    for slot in range(size if outputs > 1 else 0):
        total = 0.0
        for c in range(outputs):
            total += losses[slot * outputs + c]
        losses[slot] = total


@entry
def shrink_residuals(rows: DualRows, first: int, last: int, weights: Reals, share: float) -> None:
    """Start the records, and move each dual's mean to target + share (mean - target).

    With a share of zero the duals are not read.
    """
    outputs = rows.outputs
    for row in range(first, last):
        record, duals = at(rows.records, RECORD * row), at(rows.duals, outputs * row)
        record[WEIGHT], record[GAP] = weights[row], 0.0
        if rows.family == GAUSSIAN:
            for c in range(outputs):
                target = rows.targets[outputs * row + c]
                duals[c] = target + share * (duals[c] - target) if share else target
        elif rows.family == BINOMIAL:
            for c in range(outputs):
                duals[c] = _shrunk_logit(duals[c], rows.targets[outputs * row + c], share)
            record[LESSER] = sigmoid(-fabs(duals[0])) if fabs(duals[0]) < LOG_ZERO else 0.0
        else:
            _shrink_logs(rows, row, duals, share)


def _shrunk_logit(logit: float, target: float, share: float) -> float:
    if share == 0.0 and target * (1.0 - target) == 0.0:
        return LOG_ZERO * (2.0 * target - 1.0)
    one, other = (1.0 - share) * target + ZERO, (1.0 - share) * (1.0 - target) + ZERO
    if share:
        one, other = one + share * sigmoid(logit), other + share * sigmoid(-logit)
    return log(one / other)


def _shrink_logs(rows: DualRows, row: int, logs: Vector, share: float) -> None:
    classes = rows.outputs
    if share == 0.0 and rows.has_labels:
        for c in range(classes):
            logs[c] = -LOG_ZERO
        logs[rows.labels[row]] = 0.0
        return
    if share:
        softmax(logs, classes, logs)
    for c in range(classes):
        if rows.has_labels:
            target = 1.0 if c == rows.labels[row] else 0.0
        else:
            target = rows.targets[classes * row + c]
        mean = share * logs[c] + (1.0 - share) * target if share else target
        logs[c] = log(min(mean + ZERO, 1.0))
