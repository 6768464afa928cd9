"""One weight at a time under the elastic net with bounds: its step, its urgency and its gap."""

from typing import NamedTuple

from fastlr.kernels.intrinsics import copysign, fabs, index, isfinite, sqrt
from fastlr.kernels.types import Ints, IntVector, Reals, Vector, entry

# The priority of a weight that is neither at zero nor at a bound, and must be in the working set.
MOVING = 1e300


class Penalties(NamedTuple):
    """Column j's penalty is at `j * stride`, so a stride of 0 gives all columns the same."""

    l1: Reals
    l2: Reals
    lower: Reals
    upper: Reals
    stride: int


class Coordinates(NamedTuple):
    """The variables of a quadratic model plus l1 |w|, for lower <= w <= upper.

    `ridges` is the diagonal curvature that does not come from the rows. A weight stays where it is
    while its smallest subgradient is within its tolerance.
    """

    weights: Vector
    slopes: Vector
    l1: Vector
    ridges: Vector
    lower: Vector
    upper: Vector
    tolerances: Vector


class Stop(NamedTuple):
    """Stop when rounds x the last one's gain <= forcing x the whole gain, or the gap <= `gap`."""

    forcing: float
    gap: float


def descent_rate(weight: float, slope: float, l1: float, lower: float, upper: float) -> float:
    """How fast the objective falls along a weight's better direction. Negative if it rises."""
    up = -slope - (l1 if weight >= 0.0 else -l1) if weight < upper else -MOVING
    down = slope - (l1 if weight <= 0.0 else -l1) if weight > lower else -MOVING
    return max(up, down)


def is_moving(weight: float, l1: float, lower: float, upper: float) -> bool:
    return lower < weight and weight < upper and (weight != 0.0 or l1 == 0.0)


def best_weight(c: Coordinates, j: int, weight: float, slope: float, step: float) -> float:
    """The proximal step of length `step`, which is exact at 1 / curvature."""
    free = weight - step * slope
    return min(max(copysign(max(fabs(free) - step * c.l1[j], 0.0), free), c.lower[j]), c.upper[j])


def step_gain(l1: float, weight: float, best: float, slope: float, curvature: float) -> float:
    move = best - weight
    return l1 * (fabs(weight) - fabs(best)) - move * (slope + 0.5 * curvature * move)


def gap_share(rate: float, weight: float, best: float, ridge: float) -> float:
    """About what a weight that has this descent rate adds to the duality gap."""
    size = max(fabs(weight), fabs(best)) + 1e-100
    return rate * (size if 2.0 * ridge * size <= rate else 0.5 * rate / ridge)


@entry
def select(
    first: int,
    last: int,
    outputs: int,
    weights: Reals,
    gradient: Reals,
    norms: Reals,
    penalties: Penalties,
    margin: float,
    chosen: IntVector,
    priorities: Vector,
) -> tuple[int, int, int]:
    """List these columns' weights that are moving, or within `margin` x l1 of wanting to.

    Returns how many are listed, how many of those are moving, and how many more want to.
    """
    count = moving = violating = index(0)
    for column in range(first, last):
        own = column * penalties.stride
        l1, lower, upper = penalties.l1[own], penalties.lower[own], penalties.upper[own]
        for j in range(column * outputs, (column + 1) * outputs):
            if weights[j] != 0.0 or fabs(gradient[j]) >= (1.0 - margin) * l1:
                slope = gradient[j] + penalties.l2[own] * weights[j]
                rate = descent_rate(weights[j], slope, l1, lower, upper)
                if rate >= -margin * l1 and (norms[column] > 0.0 or rate > 0.0):
                    chosen[count] = j
                    if weights[j] != 0.0 and is_moving(weights[j], l1, lower, upper):
                        priorities[count] = MOVING
                        moving += 1
                    else:
                        priorities[count] = rate / (norms[column] + 1e-100)
                        violating += 1 if rate > 0.0 else 0
                    count += 1
    return count, moving, violating


@entry
def gather(
    count: int,
    chosen: Ints,
    columns: Ints,
    weights: Reals,
    gradient: Reals,
    penalties: Penalties,
    c: Coordinates,
) -> None:
    for j in range(count):
        own = columns[j] * penalties.stride
        c.weights[j], c.l1[j], c.ridges[j] = (
            weights[chosen[j]],
            penalties.l1[own],
            penalties.l2[own],
        )
        c.slopes[j] = gradient[chosen[j]] + c.ridges[j] * c.weights[j]
        c.lower[j], c.upper[j] = penalties.lower[own], penalties.upper[own]


@entry
def damp(
    count: int,
    columns: Ints,
    diagonal: Reals,
    sizes: Reals,
    caution: float,
    rounding: float,
    c: Coordinates,
) -> None:
    """Add the curvature that keeps each weight's own step from moving a score by 1 / caution.

    Also set each tolerance to the rounding of the slope.
    """
    for j in range(count):
        rate = descent_rate(c.weights[j], c.slopes[j], c.l1[j], c.lower[j], c.upper[j])
        c.ridges[j] = max(c.ridges[j], rate * sizes[columns[j]] * caution - diagonal[j])
        c.tolerances[j] = rounding * sqrt(max(diagonal[j], 0.0)) + 1e-15 * c.l1[j]


@entry
def penalty_along(
    count: int,
    columns: Ints,
    penalties: Penalties,
    start: Reals,
    end: Reals,
    step: float,
    weights: Vector,
) -> float:
    """Write the weights part of the way from `start` to `end`. Return how much the penalty rose."""
    total = 0.0
    for j in range(count):
        own = columns[j] * penalties.stride
        weight = end[j] if step == 1.0 else start[j] + step * (end[j] - start[j])
        weights[j] = weight = min(max(weight, penalties.lower[own]), penalties.upper[own])
        total += penalties.l1[own] * (fabs(weight) - fabs(start[j]))
        total += 0.5 * penalties.l2[own] * (weight - start[j]) * (weight + start[j])
    return total


@entry
def forgive(
    count: int,
    chosen: Ints,
    columns: Ints,
    penalties: Penalties,
    weights: Reals,
    rounding: Reals,
    products: Vector,
) -> None:
    """Make exact each of X'u that is within its rounding of a value that the penalty allows."""
    for j in range(count):
        own, product = columns[j] * penalties.stride, products[chosen[j]]
        l1, pull = penalties.l1[own], penalties.l2[own] * weights[j]
        if fabs(fabs(product + pull) - l1) <= rounding[j]:
            # When rounding exceeds l1 either sign is as near, and the weight's own leaves no gap.
            sign = product + pull
            if weights[j] != 0.0 and fabs(product + pull + copysign(l1, weights[j])) <= rounding[j]:
                sign = -weights[j]
            products[chosen[j]] = copysign(l1, sign) - pull


@entry
def penalty_gap(
    width: int, outputs: int, penalties: Penalties, weights: Reals, products: Reals, scale: float
) -> tuple[float, float]:
    """Fenchel and Young's gap, how far penalty(w) + scale products . w is above its minimum.

    That is negative if there is no minimum. Also returns the scale at which L1 alone gives one.
    """
    total, feasible, unbounded = 0.0, 1.0, index(0)
    for column in range(width):
        own = column * penalties.stride
        l1, l2 = penalties.l1[own], penalties.l2[own]
        for j in range(column * outputs, (column + 1) * outputs):
            weight, slope = weights[j], scale * products[j]
            if weight != 0.0 or not fabs(slope) <= l1:
                best, excess = 0.0, fabs(slope) - l1
                if not excess <= 0.0:
                    best = penalties.lower[own] if slope > 0.0 else penalties.upper[own]
                    if l1 > 0.0 and not isfinite(best):
                        feasible = min(feasible, (l1 + l2 * fabs(weight)) / fabs(products[j]))
                    best = copysign(excess / l2, -slope) if l2 > 0.0 else best
                best = min(max(best, penalties.lower[own]), penalties.upper[own])
                if isfinite(best):
                    total += (weight - best) * (slope + 0.5 * l2 * (weight + best))
                    total += l1 * (fabs(weight) - fabs(best))
                else:
                    unbounded += 1
    return -1.0 if unbounded > 0 else max(total, 0.0), feasible
