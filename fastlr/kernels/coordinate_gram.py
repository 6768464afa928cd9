"""Minimise a quadratic model plus the penalty, given the model's Hessian as a matrix."""

from fastlr.kernels.coordinate import (
    Coordinates,
    Stop,
    coordinate_step,
    descent_rate,
    gap_share,
    is_moving,
)
from fastlr.kernels.intrinsics import at, copysign, dense_dot, fabs, index, sqrt
from fastlr.kernels.rows import add_scaled
from fastlr.kernels.types import Ints, IntVector, Reals, Vector, entry


@entry
def submatrix(
    size: int, places: Ints, matrix: Reals, side: int, added: Reals, result: Vector
) -> None:
    """These rows and columns of a matrix, with `added[places]` on the diagonal."""
    for a in range(size):
        line, target = at(matrix, places[a] * side), at(result, a * size)
        for b in range(size):
            target[b] = line[places[b]]
        target[a] += added[places[a]]


@entry
def gram_sweeps(
    size: int,
    hessian: Reals,
    jitter: Reals,
    c: Coordinates,
    stop: Stop,
    rounds: int,
    face: IntVector,
    moves: Vector,
) -> tuple[float, bool, int, int]:
    """Coordinate descent, which keeps the slopes current. `hessian` lacks the ridges.

    Returns the gain, whether `stop` was met, how many weights started or stopped moving, and the
    size of `face`, which lists those that are moving.
    """
    total, changes = 0.0, index(0)
    met: bool = False
    for turn in range(1, rounds + 1):
        gain = gap = 0.0
        for j in range(size):
            weight, slope, line = c.weights[j], c.slopes[j], at(hessian, j * size)
            rate = descent_rate(weight, slope, c.l1[j], c.lower[j], c.upper[j])
            if rate > c.tolerances[j]:
                curvature = max(line[j], jitter[j]) + c.ridges[j]
                best, move, own, stays = coordinate_step(c, j, weight, slope, curvature, 1.0)
                gain, gap = gain + own, gap + gap_share(rate, weight, best, c.ridges[j])
                add_scaled(c.slopes, move, line, size)
                c.slopes[j] += c.ridges[j] * move
                c.weights[j], moves[j] = best, moves[j] + move
                changes += 0 if stays else 1
        total += gain
        met = gap <= stop.gap or turn * gain < stop.forcing * total
        if met:
            break
    count = index(0)
    for j in range(size):
        face[count] = j
        count += 1 if is_moving(c.weights[j], c.l1[j], c.lower[j], c.upper[j]) else 0
    return total, met, changes, count


@entry
def face_newton(
    size: int, face: Ints, factor: Vector, c: Coordinates, most: int, work: Vector, moves: Vector
) -> tuple[float, bool]:
    """Up to `most` Newton steps on the moving weights, each as far as the model keeps falling.

    A weight that stops a step, at zero or at a bound, leaves the face. `factor` is upper
    triangular, R'R is the face's Hessian, and `work` holds three vectors. The weights move and
    `moves` records it, but the slopes are left as they were. Returns the gain, and whether the
    last step reached the face's minimum.
    """
    targets, step, spare, gain = work, at(work, size), at(work, 2 * size), 0.0
    for a in range(size):
        targets[a] = -c.slopes[face[a]] - copysign(c.l1[face[a]], c.weights[face[a]])
    for _ in range(most):
        decrement = _solve(size, factor, face, c.tolerances, targets, step)
        length, leaving, end = _line_minimum(size, face, c, step, decrement, spare)
        gain += length * (1.0 - 0.5 * length) * decrement
        tied: bool = False
        for a in range(size):
            j = face[a]
            weight = end if a == leaving else c.weights[j] + length * step[a]
            targets[a] *= 1.0 - length
            if weight != 0.0 and (weight > 0.0) != (c.weights[j] > 0.0):
                targets[a] += 2.0 * copysign(c.l1[j], c.weights[j])
                gain -= 2.0 * c.l1[j] * fabs(weight)
            elif weight == 0.0 and a != leaving and c.l1[j] * step[a] != 0.0:
                tied = True
            # The slopes follow the step itself, which may be finer than the weight's last digit.
            moves[j] += length * step[a]
            c.weights[j] = min(max(weight, c.lower[j]), c.upper[j])
        if tied:  # A second weight came to zero, where it has no sign.
            break
        if leaving >= 0:
            _remove(size, factor, leaving, spare)
        elif length == 1.0:
            return gain, True
    return gain, False


def _line_minimum(
    size: int, face: Ints, c: Coordinates, step: Reals, decrement: float, kinks: Vector
) -> tuple[float, int, float]:
    """Its length; and the place and last value of the weight that stops it, if one does.

    The model's slope is decrement (length - 1), and jumps up wherever a weight crosses zero.
    """
    longest, leaving, end = 1.0, index(-1), 0.0
    for a in range(size):
        j = face[a]
        bound = c.upper[j] if step[a] > 0.0 else c.lower[j]
        if fabs(bound - c.weights[j]) < longest * fabs(step[a]):
            longest, leaving, end = fabs((bound - c.weights[j]) / step[a]), a, bound
        crossing: bool = (
            c.l1[j] > 0.0 and step[a] != 0.0 and (c.weights[j] > 0.0) != (step[a] > 0.0)
        )
        kinks[a] = fabs(c.weights[j] / step[a]) if crossing else 2.0
    level = 1.0
    while True:
        nearest = index(0)
        for a in range(size):
            nearest = a if kinks[a] < kinks[nearest] else nearest
        if not kinks[nearest] < min(level, longest):
            return min(level, longest), leaving if longest <= level else index(-1), end
        level -= 2.0 * c.l1[face[nearest]] * fabs(step[nearest]) / (decrement + 1e-300)
        if level <= kinks[nearest]:
            return kinks[nearest], nearest, 0.0
        kinks[nearest] = 2.0


def _solve(
    size: int, factor: Reals, face: Ints, tolerances: Reals, targets: Reals, step: Vector
) -> float:
    """Solve R'R step = targets, and return their product.

    What is left of a target once the earlier ones are met is ignored if it is mere rounding, which
    a nearly null direction would magnify.
    """
    total = 0.0
    for a in range(size):
        step[a] = targets[a]
    for a in range(size):
        line = at(factor, a * size + a)
        if line[0] == 0.0 or fabs(step[a]) <= 0.25 * tolerances[face[a]]:
            step[a] = 0.0
        else:
            step[a] /= line[0]
            add_scaled(at(step, a + 1), -step[a], at(line, 1), size - a - 1)
            total += step[a] * step[a]
    for back in range(size):
        a = size - 1 - back
        if factor[a * size + a] != 0.0:
            later = dense_dot(factor, a * size + a + 1, at(step, a + 1), back)
            step[a] = (step[a] - later) / factor[a * size + a]
    return total


def _remove(size: int, factor: Vector, gone: int, spare: Vector) -> None:
    """Rotate a variable's row into those below it. A diagonal of zero marks it as gone."""
    for b in range(gone + 1, size):
        spare[b] = factor[gone * size + b]
    factor[gone * size + gone] = 0.0
    for a in range(gone + 1, size):
        line = at(factor, a * size)
        if line[a] != 0.0 and spare[a] != 0.0:
            inverse = 1.0 / sqrt(line[a] * line[a] + spare[a] * spare[a])
            cosine, sine = line[a] * inverse, spare[a] * inverse
            for b in range(a, size):
                own, other = line[b], spare[b]
                line[b], spare[b] = cosine * own + sine * other, cosine * other - sine * own
