"""Least-squares residuals and gradients in twice the working precision.

A number is held as a pair whose sum it is. The method is Dot2 of Ogita, Rump and Oishi,
"Accurate sum and dot product" (2005).
"""

from fastlr.kernels.intrinsics import at, fma, index, value_at
from fastlr.kernels.types import Csr, Reals, Vector, entry


def add_product(high: float, low: float, a: float, b: float) -> tuple[float, float]:
    """The pair (high, low) plus a b."""
    # A plain a * b could be fused into the sums below, which need it rounded.
    product = fma(a, b, 0.0)
    total = high + product
    taken = total - high
    lost = (high - (total - taken)) + (product - taken)
    return total, low + (lost + fma(a, b, -product))


@entry
def residual_sums(
    X: Csr, rows: int, targets: Reals, row_weights: Reals, weights: Reals, pairs: Vector
) -> None:
    """With r = targets - [X 1] weights, add the weighted sums of [X 1 r]' r to `pairs`."""
    for row in range(rows):
        start, stop = X.starts[row], X.starts[row + 1]
        high, low = add_product(targets[row], 0.0, -1.0, weights[X.width])
        for k in range(start, stop):
            high, low = add_product(high, low, -value_at(X.values, k), weights[X.columns[k]])
        residual = high + low
        scale = row_weights[row] * residual
        for k in range(start, stop):
            add_to_pair(at(pairs, 2 * index(X.columns[k])), scale, value_at(X.values, k))
        add_to_pair(at(pairs, 2 * X.width), scale, 1.0)
        add_to_pair(at(pairs, 2 * X.width + 2), scale, residual)


def add_to_pair(pair: Vector, a: float, b: float) -> None:
    high, low = add_product(pair[0], pair[1], a, b)
    pair[0] = high
    pair[1] = low
