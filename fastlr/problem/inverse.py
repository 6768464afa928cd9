"""The inverse of a Hessian, in which a direction is null only if it is null in the rows.

Cholesky's factorisation of X'DX cannot tell a short combination of the columns from rounding once
it is under about 1e-5 of their lengths. Such combinations are multiplied by the rows themselves,
which squares nothing, and are then made orthogonal to the others in the Hessian's inner product.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack

from fastlr.data.design import EPSILON
from fastlr.data.matrix import FloatArray, IntArray
from fastlr.kernels.newton import PLAIN_PIVOT
from fastlr.problem.objective import Objective

Operator = Callable[[FloatArray], FloatArray]

# The smallest squared pivot of an equilibrated matrix that is trusted with pivoting.
SMALLEST_PIVOT = 1e-10
# The relative rounding of a product with the rows.
COMPUTED_NOISE = 16 * EPSILON
# Each refinement of a direction gains at least five digits.
REFINEMENTS = 3


class Inverse:
    """For a positive semi-definite `matrix`, which is overwritten. It is blind to units.

    `times` is the same matrix's product, found from the rows; without it, directions that the
    matrix cannot resolve are left out. `noise` is each column's relative rounding error. `known`
    directions have been found to be null before, and need no second look if there are no more.
    """

    def __init__(
        self,
        matrix: FloatArray,
        times: Operator | None = None,
        noise: FloatArray | float = 0.0,
        known: int = 0,
    ) -> None:
        entries = matrix.diagonal()
        used = entries > 1e-300
        self.scales = scales = used / np.sqrt(entries + ~used)
        matrix *= scales
        matrix *= scales[:, None]
        matrix.reshape(-1)[:: len(matrix) + 1] = 1.0
        # Gradients' rounding errors are magnified by the root of this.
        self.magnification = 0.0
        self.basic: IntArray | None = None
        self.nulls = np.empty((len(matrix), 0))
        self.factor, failed = lapack.dpotrf(matrix.T, clean=False)
        if not len(matrix) or not (failed or self.factor.diagonal().min() ** 2 < PLAIN_PIVOT):
            return
        factor, order, rank, _ = lapack.dpstrf(matrix.T, SMALLEST_PIVOT)
        self.basic, dependent = np.split(order.astype(np.int64) - 1, [rank])
        self.factor, self.short = (
            np.asfortranarray(factor[:rank, :rank]),
            np.empty((len(matrix), 0)),
        )
        self.nulls = np.zeros((len(matrix), len(dependent)))
        if len(dependent):
            self.nulls[self.basic] = -lapack.dtrtrs(self.factor, factor[:rank, rank:])[0]
            self.nulls[dependent, np.arange(len(dependent))] = 1.0
            if times is not None and len(dependent) > known:
                self._resolve(lambda it: scales * times(scales * it), COMPUTED_NOISE + noise)
            self.nulls = np.linalg.qr(self.nulls).Q

    def _resolve(self, times: Operator, noise: FloatArray | float) -> None:
        """Move the candidates that the rows do not take to zero from `nulls` to `short`."""

        def refined(direction: FloatArray) -> tuple[FloatArray, float]:
            """Also its curvature, or 0 if that is only rounding."""
            for _ in range(REFINEMENTS):
                product = times(direction)
                removed = self._solve(product)
                direction = direction - removed
                curvature, lost = float(direction @ product), float(removed @ product)
                if curvature + lost <= np.square(noise * direction).sum():
                    return direction, 0.0
                if lost < 1e-6 * curvature:
                    break
            return direction, curvature * (curvature > np.square(noise * direction).sum())

        # Most often all are null, which one mixture of them shows.
        count = self.nulls.shape[1]
        if count > 1 and not refined(self.nulls @ (2.0 + np.cos(np.arange(count) ** 2)))[1]:
            return
        kept = np.ones(count, dtype=bool)
        for k in range(count):
            self.nulls[:, k], curvature = refined(self.nulls[:, k])
            if curvature:
                kept[k], unit = False, self.nulls[:, k] / np.sqrt(curvature)
                self.short = np.column_stack([self.short, unit])
                self.magnification += float(unit @ unit)
        self.nulls = self.nulls[:, kept]

    def _solve(self, target: FloatArray) -> FloatArray:
        result = self.short @ (target @ self.short)
        result[self.basic] += lapack.dpotrs(self.factor, target[self.basic])[0]
        return result

    def __call__(self, target: FloatArray) -> FloatArray:
        """The solution that is shortest in the columns' own scales."""
        if self.basic is None:
            return self.scales * lapack.dpotrs(self.factor, self.scales * target)[0]
        result = self._solve(self.scales * target)
        return self.scales * (result - self.nulls @ (result @ self.nulls))


class HessianInverse:
    """Of a smooth objective at the loss's current point, on `columns` (or all) and the intercepts.

    `share` and `rough` are those of `Loss.hessian`.
    """

    def __init__(
        self,
        objective: Objective,
        columns: IntArray | None = None,
        share: float = 1.0,
        rough: bool = False,
    ) -> None:
        loss, self.coupled = objective.loss, objective.loss.family.coupled
        self.objective, hessian = objective, objective.loss_hessian(share, columns, rough)
        self.rows = np.append(np.arange(loss.features) if columns is None else columns, -1)
        side, outputs = len(self.rows), loss.outputs
        self.l2 = np.append(np.broadcast_to(objective.least_l2, loss.features)[self.rows[:-1]], 0.0)
        moves = self.moves = np.ones((side, outputs), dtype=bool)
        moves[-1] = objective.intercept
        if self.coupled:
            # Shifting all classes alike changes no probability, and a minimum has no such shift.
            # So each column's most curved class stays still, and the step is centred afterwards.
            blocks = np.einsum("jajb->jab", hessian.reshape(side, outputs, side, outputs))
            moves[np.arange(side), np.einsum("jaa->ja", blocks).argmax(axis=1)] = False
            blocks += self.l2[:, None, None] * (np.eye(outputs) - 1.0 / outputs)
            still = np.flatnonzero(~moves)
            hessian[0, still] = hessian[0][:, still] = 0.0
            self.places, matrices = [np.arange(moves.size)], [hessian[0]]
        else:
            np.einsum("bii->bi", hessian)[:] += self.l2
            size = side if objective.intercept else side - 1
            self.places = [np.arange(size) * outputs + output for output in range(outputs)]
            matrices = [np.ascontiguousarray(it[:size, :size]) for it in hessian]
        noise, exact = np.zeros(side), share >= 1.0 and not rough
        if exact and side > 1:
            lengths = np.sqrt(loss.design.squares[self.rows[:-1]])
            noise[:-1] = loss.design.noise[self.rows[:-1]] / np.maximum(lengths, 1e-300)
        known = min(objective.nullities, default=0) if columns is None else 0
        self.inverses = [
            Inverse(matrix, self._times(places) if exact else None, noise[places // outputs], known)
            for matrix, places in zip(matrices, self.places, strict=True)
        ]
        if exact and columns is None:
            objective.nullities.append(min(it.nulls.shape[1] for it in self.inverses))

    def _times(self, places: IntArray) -> Operator:
        def times(moves: FloatArray) -> FloatArray:
            direction = np.zeros(self.objective.shape)
            own = np.zeros((len(self.rows), direction.shape[1]))
            own.flat[places] = moves
            direction[self.rows] = own
            product = self.objective.loss.hessian_times(direction)[self.rows]
            own = centred(own) if self.coupled else own
            return (product + self.l2[:, None] * own).take(places)

        return times

    @property
    def rounding(self) -> float:
        """The share of the objective by which rounding in the gradient may hide a gain."""
        return 4.0 * EPSILON**2 * sum(inverse.magnification for inverse in self.inverses)

    @property
    def regular(self) -> bool:
        """Whether no column is near the span of the others."""
        return all(inverse.basic is None for inverse in self.inverses)

    def reaches(self, gradient: FloatArray) -> bool:
        """False if a parameter has a slope but no curvature, as when a row is utterly wrong."""
        pairs, gradient = zip(self.inverses, self.places, strict=True), gradient * self.moves
        return not any(
            (np.abs(gradient.take(places[it.scales == 0.0])) > 1e-200).any() for it, places in pairs
        )

    def __call__(self, target: FloatArray) -> FloatArray:
        result = np.zeros(target.shape)
        for inverse, places in zip(self.inverses, self.places, strict=True):
            if len(places):
                result.put(places, inverse(target.take(places)))
        return centred(result) if self.coupled else result


def centred(parameters: FloatArray) -> FloatArray:
    """Without any shift of all classes alike."""
    return parameters - parameters @ np.full((parameters.shape[1], 1), 1.0 / parameters.shape[1])
