"""The rows' second derivatives: along a line, and times a direction.

`hessians` is as in families/family.py: weighted curvatures, or probabilities if `coupled`.
"""

from fastlr.kernels.dense import group_add, group_at, group_times
from fastlr.kernels.intrinsics import at, dense_dot, fabs, index
from fastlr.kernels.rows import add_scaled, block_add, block_dot, prefetch_stream, row_add, row_dot
from fastlr.kernels.types import Csr, Reals, Values, Vector, entry


@entry
def move_scores(
    first: int, last: int, scores: Reals, changes: Reals, step: float, moved: Vector
) -> None:
    for k in range(first, last):
        moved[k] = scores[k] + step * changes[k]


@entry
def along(
    first: int,
    last: int,
    changes: Reals,
    residuals: Reals,
    hessians: Reals,
    weights: Reals,
    outputs: int,
    coupled: bool,
) -> tuple[float, float]:
    """The loss's slope and curvature, as the scores move by `changes`."""
    slope = curvature = 0.0
    if not coupled:
        for k in range(first * outputs, last * outputs):
            slope += changes[k] * residuals[k]
            curvature += changes[k] * changes[k] * hessians[k]
        return slope, curvature
    for row in range(first, last):
        pull = mean = square = 0.0
        for k in range(row * outputs, (row + 1) * outputs):
            pull += changes[k] * residuals[k]
            mean += changes[k] * hessians[k]
        for k in range(row * outputs, (row + 1) * outputs):
            square += (changes[k] - mean) * (changes[k] - mean) * hessians[k]
        slope += pull
        curvature += weights[row] * square
    return slope, curvature


@entry
def largest_change(
    first: int,
    last: int,
    changes: Reals,
    hessians: Reals,
    weights: Reals,
    outputs: int,
    coupled: bool,
) -> float:
    """The most that `changes` move a score that has curvature; if `coupled`, two scores apart."""
    largest = 0.0
    if not coupled:
        for k in range(first * outputs, last * outputs):
            largest = max(largest, fabs(changes[k]) if hessians[k] > 0.0 else 0.0)
        return largest
    for row in range(first, last):
        lowest, highest = 1e300, -1e300
        for k in range(row * outputs, (row + 1) * outputs):
            lowest = min(lowest, changes[k] if hessians[k] > 0.0 else 1e300)
            highest = max(highest, changes[k] if hessians[k] > 0.0 else -1e300)
        largest = max(largest, highest - lowest if weights[row] > 0.0 else 0.0)
    return largest


def row_hessian_times(
    hessian: Reals, weight: float, outputs: int, coupled: bool, change: Vector
) -> None:
    """Multiply a change in one row's scores by the row's Hessian."""
    mean, scale = 0.0, weight if coupled else 1.0
    if coupled:
        # The mean is taken twice, as a class that is all but certain would keep only its rounding.
        first = dense_dot(hessian, 0, change, outputs)
        for c in range(outputs):
            change[c] -= first
        mean = dense_dot(hessian, 0, change, outputs)
    for c in range(outputs):
        change[c] = scale * hessian[c] * (change[c] - mean)


@entry
def rows_hessian_times(
    first: int,
    last: int,
    hessians: Reals,
    weights: Reals,
    outputs: int,
    coupled: bool,
    changes: Vector,
) -> None:
    for row in range(first, last):
        own = at(hessians, row * outputs)
        row_hessian_times(own, weights[row], outputs, coupled, at(changes, row * outputs))


@entry
def sparse_hessian_times(
    X: Csr,
    first: int,
    last: int,
    hessians: Reals,
    weights: Reals,
    outputs: int,
    coupled: bool,
    direction: Reals,
    total: Vector,
    change: Vector,
) -> None:
    """total += [X 1]' D [X 1] direction, in one pass. `change` is scratch for one row's scores."""
    intercept = 0.0
    for row in range(first, last):
        start, stop = X.starts[row], X.starts[row + 1]
        if outputs == 1:
            if hessians[row] != 0.0:
                prefetch_stream(X, start, stop)
                score = row_dot(X.values, X.columns, start, stop, direction) + direction[X.width]
                row_add(X.values, X.columns, start, stop, total, hessians[row] * score)
                intercept += hessians[row] * score
        elif weights[row] != 0.0:
            for c in range(outputs):
                change[c] = direction[X.width * outputs + c]
            block_dot(X.values, X.columns, start, stop, direction, outputs, change)
            row_hessian_times(at(hessians, row * outputs), weights[row], outputs, coupled, change)
            block_add(X.values, X.columns, start, stop, total, outputs, change)
            add_scaled(at(total, X.width * outputs), 1.0, change, outputs)
    total[X.width * outputs] += intercept


@entry
def dense_hessian_times(
    block: Values,
    rows: int,
    width: int,
    hessians: Reals,
    weights: Reals,
    outputs: int,
    coupled: bool,
    direction: Reals,
    total: Vector,
    changes: Vector,
) -> None:
    """The same for dense rows. `changes` is scratch for four rows' scores.

    `direction` and `total` are (outputs, width), followed by the intercepts.
    """
    row, intercepts = index(0), outputs * width
    while row < rows:
        size, stride = group_at(row, rows, width)
        group_times(block, row * width, stride, width, direction, outputs, changes)
        for r in range(size):
            change = at(changes, r * outputs)
            if outputs == 1:
                change[0] = hessians[row + r] * (change[0] + direction[intercepts])
                total[intercepts] += change[0]
            else:
                add_scaled(change, 1.0, at(direction, intercepts), outputs)
                own = at(hessians, (row + r) * outputs)
                row_hessian_times(own, weights[row + r], outputs, coupled, change)
                add_scaled(at(total, intercepts), 1.0, change, outputs)
        group_add(block, row * width, stride, width, changes, outputs, False, total)
        row += size


@entry
def thin(rows: int, scales: Reals, stride: float, kept: Vector) -> None:
    """Keep scales of `stride` or more. Of the others keep one for each `stride` of their sum."""
    credit = 0.5 * stride
    for row in range(rows):
        small: bool = scales[row] < stride
        credit += scales[row] if small else 0.0
        taken = stride if credit >= stride else 0.0
        credit -= taken
        kept[row] = taken if small else scales[row]
