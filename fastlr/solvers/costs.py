"""Rough costs of the solvers and their parts, from which the choices follow.

The unit is a sparse multiply-add. A fit costs a step times a count, whose logarithm is linear in
the problem's `traits`. A wrong choice is not fatal: a solver that has spent what the next would
cost hands over. `python -m bench.costs` measures the table.
"""

import math

import numpy as np

from fastlr.data.dense import BLAS_COST, blas_cost
from fastlr.data.matrix import EXP_WORK, THREAD_WORK
from fastlr.data.sparse import block_cost
from fastlr.problem.loss import Loss
from fastlr.problem.objective import Objective

# The table. Each solver's coefficient for: 1, stiffness, stiffness x tallness, tallness, density,
# outputs and rows.
COUNTS = {
    "dual": (2.08, 0.11, 0.11, -0.67, 1.12, -0.17, -0.13),
    "quasi-newton": (1.82, 0.02, 0.11, 0.6, 0.13, 0.09, -0.1),
    "cholesky": (0.82, 0.04, 0.01, 0.57, 0.31, -0.01, -0.15),
    "cg": (2.72, 0.27, 0.04, -0.71, 0.42, -0.02, 0.23),
}
# What the interpreter adds to a call; a pass over one weight; a dual step's work for a row's score.
CALL, WEIGHT, DUAL_SCORE = 20_000, 10, 40

# The most parameters whose Hessian is ever formed: 72 MB, and a factorisation of about 0.15 s.
GRAM_SIDE = 3000
# The most elements in a matrix that least squares factors: 200 MB, and some seconds.
LARGEST_FACTOR = 25_000_000
# Rows for each feature in a sampled Hessian. Fewer make it cheaper, and the steps worse.
SAMPLED_ROWS = 40
# The dense multiply-adds in the longest Newton step that is left to one kernel.
KERNEL_STEP = 3e6
# Multiply-adds that are spent on a factorisation without trying to iterate. With no penalty it
# is worth more, because it gives the rank.
CHEAP_RIDGE, CHEAP_PLAIN = 3e6, 2e8
# A solver that the user names gets this many times the budget.
PATIENT = 10.0


def traits(objective: Objective) -> tuple[float, ...]:
    """Stiffness is a typical row's curvature along itself against the penalty's, as a logarithm."""
    loss, l2, free = objective.loss, objective.least_l2, objective.free
    if isinstance(l2, np.ndarray) or len(free) or not l2:
        ratios = loss.design.squares / np.maximum(l2, 1e-12 * loss.design.squares + 1e-300)
        total = float(ratios.sum() - ratios[free].sum()) + len(free) * loss.rows
    else:
        total = loss.design.total_squares / l2
    curvature = 1.0 if loss.family.quadratic else 0.15
    stiffness = math.log1p(min(curvature * max(total, 0.0) / loss.rows, 1e6))
    tallness = loss.rows / (loss.rows + 2.0 * loss.features)
    size = math.log(loss.rows / 1000.0)
    return 1.0, stiffness, stiffness * tallness, tallness, loss.dense, math.log(loss.outputs), size


def step(solver: str, loss: Loss) -> float:
    """The time of the work that a solver repeats, on the threads that there are."""
    threads = 1 if loss.local is None else loss.local.X.threads
    threads = max(1, min(threads, int(_products(loss)) // (2 * THREAD_WORK)))
    weights = WEIGHT * loss.features * loss.outputs
    if solver == "dual":
        steps = DUAL_SCORE * loss.rows * (2 + loss.outputs)
        products = (1 if loss.dense and loss.outputs > 4 else 2) * _products(loss)
        return (products + steps + weights / 4) / threads**0.7 + 10 * CALL
    if solver == "cg":
        return gradient(loss, threads) + weights
    if solver == "cholesky":
        return gradient(loss, threads) + hessian(loss, threads=threads)
    return quasi_newton_fit(loss, threads)[0] / 10


def fit(solver: str, objective: Objective) -> float:
    exponent = sum(a * b for a, b in zip(COUNTS[solver], traits(objective), strict=True))
    return math.exp(exponent) * step(solver, objective.loss)


def dual_epoch(loss: Loss) -> float:
    return step("dual", loss)


def _products(loss: Loss) -> float:
    """Two products with X."""
    return 2 * loss.entries * (blas_cost(loss.outputs) if loss.dense else block_cost(loss.outputs))


def gradient(loss: Loss, threads: int = 1) -> float:
    """A step's two products with X, and the rows' losses along it."""
    return (_products(loss) + 2 * EXP_WORK * loss.rows * loss.outputs) / threads + 5 * CALL


def hessian(
    loss: Loss,
    share: float = 1.0,
    columns: int | None = None,
    length: float = np.inf,
    threads: int = 1,
) -> float:
    """Forming and factorising the Hessian on a share of the rows, with `length` entries each."""
    width = loss.features if columns is None else columns
    length = min(length, width, loss.entries / loss.rows)
    row = length * (BLAS_COST * (10 + length / 4) if loss.dense else 2 + length * 0.75)
    coupled = loss.outputs if loss.family.coupled else 1
    grams, side = max(loss.outputs, coupled * (coupled - 1) // 2), (width + 1) * coupled
    factors = loss.outputs // coupled * side**2 * (WEIGHT + BLAS_COST * side / 6)
    return grams * (loss.rows * (share * row / threads + 5) + CALL) + factors


def is_small(loss: Loss, precise: bool = False) -> bool:
    """Whether exact Newton steps cost too little to matter. `precise` fits allow them more."""
    return hessian(loss) < (50 if precise else 12) * CALL


def _kernel_step(loss: Loss) -> float:
    """The multiply-adds of a Newton step on dense columns, in kernels/newton.py."""
    side, moving = loss.features + 1, max(1, loss.outputs - 1)
    return loss.rows * (side + 8) ** 2 * moving * (moving + 1) / 4 + (side * moving) ** 3 / 3


def fits_one_kernel(loss: Loss) -> bool:
    """Whether a Newton step is so short that BLAS and threads would not repay the interpreter."""
    plain = loss.family.link == "logit" and loss.local is not None
    return plain and _kernel_step(loss) < KERNEL_STEP


def sampled_share(loss: Loss, columns: int | None = None) -> float:
    """The share of the rows that a Hessian needs."""
    share = SAMPLED_ROWS * ((loss.features if columns is None else columns) + 10) / loss.rows
    return 1.0 if share > 0.4 or is_small(loss) else share


def rough_hessian(loss: Loss, share: float, threads: int = 1) -> float:
    return hessian(loss, share * (0.5 if loss.dense else 1.0), threads=threads)


def quasi_newton_fit(loss: Loss, threads: int = 1) -> tuple[float, float]:
    """The least cost of a fit, and the share of the rows in its Hessians that gives it.

    With m rows for each feature, a step divides the distance to the minimum by about m. A class's
    part in the Hessian is a sum over its pairs, so each pair needs fewer.
    """
    one = (loss.features + 10) / loss.rows / max(1.0, loss.outputs / 2 * loss.family.coupled)
    shares = {m: min(1.0, m * one) for m in (6, 12, 25, 50, 100)}
    each = gradient(loss, threads)
    return min(
        (2 * rough_hessian(loss, share, threads) + (3 + 14 / math.log(m)) * each, share)
        for m, share in shares.items()
    )


def row_space_fits(objective: Objective) -> bool:
    """Whether least squares may factor X X', which needs one penalty for all columns."""
    loss, alike = objective.loss, np.shape(objective.penalty.l2)[:1] in ((), (1,))
    wide = loss.rows < loss.features and loss.rows**2 <= LARGEST_FACTOR
    return wide and alike and loss.dense and loss.local is not None


def refining_pays(loss: Loss) -> bool:
    """Whether a scatter matrix in single precision saves more than two refinements cost."""
    large = loss.entries > 100 * CALL and loss.rows > 4 * loss.features
    return (
        large and loss.dense and loss.local is not None and loss.outputs == 1 and loss.features > 48
    )


def factors_rows(objective: Objective) -> bool:
    """With no penalty, QR of a few rows needs no matrix as large as the columns' scatter."""
    return objective.loss.rows < objective.loss.features and not objective.penalty


def factor_size(objective: Objective) -> int:
    loss = objective.loss
    return loss.features * (loss.rows if factors_rows(objective) else loss.features)


def direct_fit(objective: Objective) -> float:
    """Zero if iterating is not worth a thought, and infinite if no factorisation fits."""
    loss, size = objective.loss, factor_size(objective)
    if row_space_fits(objective) or (loss.dense and loss.features**2 <= LARGEST_FACTOR):
        return 0.0
    if size > LARGEST_FACTOR:
        return np.inf
    if factors_rows(objective):
        work = 10 * BLAS_COST * size * loss.rows
    else:
        work = BLAS_COST * size * loss.features + loss.entries**2 / loss.rows / 2
    return 0.0 if work < (CHEAP_RIDGE if objective.penalty else CHEAP_PLAIN) else work


def gram_fits(loss: Loss) -> bool:
    side = (loss.features + 1) * (loss.outputs if loss.family.coupled else 1)
    return side * (loss.features + 1) * loss.outputs <= GRAM_SIDE**2
