"""One weight at a time under the elastic net with bounds: its step, its urgency and its gap."""

from typing import NamedTuple

from fastlr.kernels.intrinsics import copysign, fabs, index, isfinite, sqrt
from fastlr.kernels.types import Ints, IntVector, Reals, Vector, entry

# Stands for infinity.
HUGE = 1e300
# Added to each curvature, relatively, so that dependent columns have a finite Newton step.
JITTER = 1e-12
# The relative rounding error allowed for in a column's product with the residuals.
PRODUCT_ROUNDING = 1e-14
# A longer change in a score, in radii, leaves a dual point no margin for rounding.
LONGEST_CHANGE = 0.99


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
    up = -slope - (l1 if weight >= 0.0 else -l1) if weight < upper else -HUGE
    down = slope - (l1 if weight <= 0.0 else -l1) if weight > lower else -HUGE
    return max(up, down)


def is_moving(weight: float, l1: float, lower: float, upper: float) -> bool:
    return lower < weight and weight < upper and (weight != 0.0 or l1 == 0.0)


def coordinate_step(
    c: Coordinates, j: int, weight: float, slope: float, curvature: float, relaxation: float
) -> tuple[float, float, float, bool]:
    """The proximal step: the new weight, the move, its gain, and whether the face is the same.

    The move may be finer than the weight's last digit, as a large column's slope needs.
    """
    l1, step = c.l1[j], relaxation / curvature
    pull = slope + copysign(l1, weight)
    best, lower, upper = weight - step * pull, c.lower[j], c.upper[j]
    stays: bool = (best > 0.0) == (weight > 0.0) or l1 == 0.0
    if stays and is_moving(weight, l1, lower, upper) and is_moving(best, l1, lower, upper):
        return best, -step * pull, step * pull * pull * (1.0 - 0.5 * relaxation), True
    free = weight - step * slope
    best = min(max(copysign(max(fabs(free) - step * l1, 0.0), free), lower), upper)
    move = best - weight
    gain = l1 * (fabs(weight) - fabs(best)) - move * (slope + 0.5 * curvature * move)
    return best, move, max(gain, 0.0), False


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
    drift: float,
    chosen: IntVector,
    priorities: Vector,
) -> tuple[int, int, int, float]:
    """List these columns' weights that are moving, or nearly want to.

    Nearly is within `margin` x l1 + `drift` x the column's norm. Returns how many are listed, how
    many of those are moving, how many more want to, and the moving ones' sum of rate over norm.
    """
    count = moving = violating = index(0)
    total = 0.0
    for column in range(first, last):
        own = column * penalties.stride
        l1, lower, upper = penalties.l1[own], penalties.lower[own], penalties.upper[own]
        near = margin * l1 + drift * norms[column]
        for j in range(column * outputs, (column + 1) * outputs):
            if weights[j] != 0.0 or fabs(gradient[j]) >= l1 - near:
                slope = gradient[j] + penalties.l2[own] * weights[j]
                rate = descent_rate(weights[j], slope, l1, lower, upper)
                if rate >= -near and (norms[column] > 0.0 or rate > 0.0):
                    chosen[count] = j
                    if weights[j] != 0.0 and is_moving(weights[j], l1, lower, upper):
                        priorities[count] = HUGE
                        moving += 1
                        total += rate / (norms[column] + 1e-100)
                    else:
                        priorities[count] = rate / (norms[column] + 1e-100)
                        violating += 1 if rate > 0.0 else 0
                    count += 1
    return count, moving, violating, total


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
def duality_gap(
    count: int,
    chosen: Ints,
    columns: Ints,
    c: Coordinates,
    width: int,
    outputs: int,
    penalties: Penalties,
    weights: Reals,
    products: Vector,
    loss: float,
    rows: float,
) -> float:
    """The bound of solvers/proximal/certificate.py, given X'u and the rows' part.

    First each of the `chosen` products is made exact, if it is within its rounding of a value that
    the penalty allows at the weights of `c`.
    """
    for j in range(count):
        own, rounding = columns[j] * penalties.stride, 2.0 * c.tolerances[j]
        l1, pull = penalties.l1[own], penalties.l2[own] * c.weights[j]
        slope = products[chosen[j]] + pull
        if c.weights[j] != 0.0 and fabs(slope + copysign(l1, c.weights[j])) <= rounding:
            products[chosen[j]] = -copysign(l1, c.weights[j]) - pull
        elif fabs(fabs(slope) - l1) <= rounding:
            products[chosen[j]] = copysign(l1, slope) - pull
    gap, scale = penalty_gap(width, outputs, penalties, weights, products, 1.0)
    total = rows + gap if gap >= 0.0 else HUGE
    if scale < 1.0 or gap < 0.0:
        scale *= 1.0 - 1e-15
        gap = penalty_gap(width, outputs, penalties, weights, products, scale)[0]
        total = min(total, (1.0 - scale) * loss + scale * rows + gap if gap >= 0.0 else HUGE)
    return total if total < HUGE else HUGE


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
