"""Coordinate descent on a quadratic model of the loss, plus the elastic-net penalty.

A sweep visits the coordinates `order` once, and returns how far the model fell. `columns` is X
transposed. fastlr/solvers/quadratics.py says what the other arrays hold.
"""

from fastlr.kernels.intrinsics import at, copysign, fabs, index, value_at
from fastlr.kernels.rows import add_scaled, prefetch_rows
from fastlr.kernels.types import Csr, Ints, Reals, Vector, entry


def coordinate_step(
    weight: float, slope: float, curvature: float, l1: float
) -> tuple[float, float]:
    """The best value of one weight, and what moving there gains."""
    if curvature <= 0.0:
        return weight, 0.0
    free = weight - slope / curvature
    best = copysign(max(fabs(free) - l1 / curvature, 0.0), free)
    move = best - weight
    return best, l1 * (fabs(weight) - fabs(best)) - move * (slope + 0.5 * curvature * move)


@entry
def gram_sweeps(
    size: int, sweeps: int, hessian: Reals, l1: float, weights: Vector, slopes: Vector
) -> float:
    total = 0.0
    for _ in range(sweeps):
        for j in range(size):
            best, gain = coordinate_step(weights[j], slopes[j], hessian[j * size + j], l1)
            if best != weights[j]:
                add_scaled(slopes, best - weights[j], at(hessian, j * size), size)
                weights[j] = best
                total += gain
    return total


@entry
def binary_sweep(
    columns: Csr,
    order: Ints,
    places: Ints,
    count: int,
    l1: float,
    model: Reals,
    weights: Vector,
    gains: Vector,
    rows: Vector,
) -> float:
    """The intercept, which is the last entry of `rows`, follows each step to its best value."""
    total, intercept = 0.0, rows[2 * columns.width]
    for position in range(count):
        prefetch_rows(columns, order, position, count)
        start, stop = columns.starts[order[position]], columns.starts[order[position] + 1]
        j = places[position]
        terms = at(model, 5 * j)
        a = b = c = d = 0.0
        k = index(start)
        while k + 4 <= stop:
            a += value_at(columns.values, k) * rows[2 * index(columns.columns[k])]
            b += value_at(columns.values, k + 1) * rows[2 * index(columns.columns[k + 1])]
            c += value_at(columns.values, k + 2) * rows[2 * index(columns.columns[k + 2])]
            d += value_at(columns.values, k + 3) * rows[2 * index(columns.columns[k + 3])]
            k += 4
        while k < stop:
            a += value_at(columns.values, k) * rows[2 * index(columns.columns[k])]
            k += 1
        slope = terms[0] + terms[2] * weights[j] + terms[3] * intercept + (a + b) + (c + d)
        best, gain = coordinate_step(weights[j], slope, terms[1], l1)
        move, gains[j] = best - weights[j], 0.5 * (gains[j] + max(gain, 0.0))
        if move != 0.0:
            weights[j] = best
            total += gain
            intercept -= move * terms[4]
            for k in range(start, stop):
                row = at(rows, 2 * index(columns.columns[k]))
                row[0] += move * value_at(columns.values, k) * row[1]
    rows[2 * columns.width] = intercept
    return total


@entry
def softmax_sweep(
    columns: Csr,
    order: Ints,
    places: Ints,
    count: int,
    l1: float,
    model: Reals,
    weights: Vector,
    gains: Vector,
    rows: Vector,
    means: Vector,
) -> float:
    """One class's coordinates. `means` links it to the others: it is each row's mean change."""
    total = 0.0
    for position in range(count):
        prefetch_rows(columns, order, position, count)
        start, stop = columns.starts[order[position]], columns.starts[order[position] + 1]
        j = places[position]
        slope = model[5 * j] + model[5 * j + 2] * weights[j]
        for k in range(start, stop):
            i = index(columns.columns[k])
            slope += value_at(columns.values, k) * rows[3 * i + 1] * (rows[3 * i] - means[i])
        best, gain = coordinate_step(weights[j], slope, model[5 * j + 1], l1)
        move, gains[j] = best - weights[j], 0.5 * (gains[j] + max(gain, 0.0))
        if move != 0.0:
            weights[j] = best
            total += gain
            for k in range(start, stop):
                i, change = index(columns.columns[k]), move * value_at(columns.values, k)
                rows[3 * i] += change
                means[i] += change * rows[3 * i + 2]
    return total


@entry
def column_moments(
    columns: Csr, features: Ints, classes: Ints, count: int, curvatures: Reals, moments: Vector
) -> None:
    """Each coordinate's sums of curvature times x and x^2. `curvatures` is (outputs, rows)."""
    for j in range(count):
        own = at(curvatures, classes[j] * columns.width)
        total = squares = 0.0
        for k in range(columns.starts[features[j]], columns.starts[features[j] + 1]):
            value = value_at(columns.values, k)
            total += own[columns.columns[k]] * value
            squares += own[columns.columns[k]] * value * value
        moments[2 * j], moments[2 * j + 1] = total, squares
