"""The subproblem of proximal Newton: a quadratic model of the loss, plus the penalty.

Each class takes the chosen coordinates, as flat indices into the weights, and minimises over them
and the intercepts. `damping` is added to their curvatures.
`improve` does a little work and returns how far the model fell.
"""

import numpy as np
from scipy.linalg import lapack

from fastlr.data.matrix import FloatArray, IntArray
from fastlr.kernels import coordinate
from fastlr.problem.objective import Objective, Point
from fastlr.solvers import costs
from fastlr.solvers.visits import Visits

# Added to each curvature, relatively, so that dependent columns have a finite Newton step.
JITTER = 1e-12
# Sweeps over a Gram matrix between Newton steps on the weights that are not zero.
GRAM_SWEEPS = 10
# Starting on a column costs as much as this many entries.
VISIT_COST = 20
# Frequent columns settle at once and cost the most, so they may be visited this seldom.
FEWEST_VISITS = 0.05


class GramQuadratic:
    """Works on the Hessian of the chosen columns, so it needs no rows.

    Coordinate descent finds which weights are zero. Newton steps on the others get through
    correlated columns, where coordinate descent alone would crawl. `solved` says that the last
    one reached its minimum with no weight meeting zero.
    """

    def __init__(
        self,
        objective: Objective,
        point: Point,
        chosen: IntArray,
        damping: FloatArray,
        sampled: bool,
    ) -> None:
        self.point, self.chosen, self.l1 = point, chosen, objective.penalty.l1
        self.sweeps = objective.loss.backend(coordinate.gram_sweeps)
        features, outputs = objective.loss.features, objective.loss.outputs
        columns, places = costs.columns_of(chosen, outputs)
        share = costs.sampled_share(objective.loss, len(columns)) if sampled else 1.0
        if 2 * len(columns) > features:  # Not worth a copy of the columns.
            hessian, places = objective.loss_hessian(share)[0], chosen
        else:
            hessian = objective.loss_hessian(share, columns)[0]
            places = places * outputs + chosen % outputs
        # The intercepts are eliminated: they follow the weights to their best values.
        coupling, own = hessian[-outputs:, places], hessian[-outputs:, -outputs:]
        inverse = _pseudo_inverse(own) * objective.intercept
        self.follow, self.offsets = -inverse @ coupling, -inverse @ point.gradient[-1]
        self.hessian = hessian.take(places, 0).take(places, 1)
        entries = self.hessian.reshape(-1)[:: len(places) + 1]
        entries += JITTER * entries + objective.penalty.l2 + damping
        self.hessian += coupling.T @ self.follow
        self.weights = point.parameters.reshape(-1)[chosen]
        self.slopes = point.gradient.reshape(-1)[chosen] + self.offsets @ coupling
        self.head_start = -0.5 * float(self.offsets @ point.gradient[-1])

    def improve(self) -> float:
        size = len(self.weights)
        gain = self.sweeps(size, GRAM_SWEEPS, self.hessian, self.l1, self.weights, self.slopes)
        return gain + self._newton_step()

    def _newton_step(self) -> float:
        """Toward the minimum with today's signs, as far as the model keeps falling."""
        active, self.solved = np.flatnonzero(self.weights), True
        if not len(active):
            return 0.0
        weights, lines = self.weights[active], self.hessian.take(active, 0)
        hessian = lines.take(active, 1)
        slopes = self.slopes[active] + self.l1 * np.sign(weights)
        _, move, failed = lapack.dposv(hessian, -slopes)
        slope, curvature = float(slopes @ move), float(move @ hessian @ move)
        if failed or not slope < 0.0 < curvature:
            return 0.0
        # Along the line the model is convex, and its slope jumps up where a weight crosses zero.
        crossing = np.flatnonzero(weights * move < 0.0)
        kinks = -weights[crossing] / move[crossing]
        order = np.argsort(kinks)
        crossing, kinks = crossing[order], kinks[order]
        jumps = np.cumsum(np.append(slope, 2.0 * self.l1 * np.abs(move[crossing])))
        step = float(np.minimum(np.append(kinks, np.inf), -jumps / curvature).max())
        moved, self.solved = weights + step * move, not (kinks <= step).any()
        moved[crossing[kinks == step]] = 0.0
        move = moved - weights
        gain = self.l1 * (np.abs(weights) - np.abs(moved)).sum()
        gain -= move @ (self.slopes[active] + 0.5 * (hessian @ move))
        self.weights[active] = moved
        self.slopes += move @ lines
        return float(gain)

    def direction(self) -> FloatArray:
        move = self.weights - self.point.parameters.reshape(-1)[self.chosen]
        return _direction(self.point, self.chosen, move, self.offsets + self.follow @ move)


class ColumnQuadratic:
    """Works on the columns of X, keeping the change in each row's scores.

    A line of `model` holds a coordinate's slope, its curvature, the part of that which is not
    the loss's, its Hessian entry with the intercept, and its column's mean.
    """

    def __init__(
        self,
        objective: Objective,
        point: Point,
        chosen: IntArray,
        damping: FloatArray,
        rng: np.random.Generator,
    ) -> None:
        loss = objective.loss.local
        assert loss is not None
        self.objective, self.loss, self.point = objective, loss, point
        self.columns = columns = loss.transposed
        # By class, so that a sweep has one class's rows in the cache at a time.
        order = np.argsort(chosen % loss.outputs, kind="stable")
        self.chosen = chosen = chosen[order]
        self.features, classes = np.divmod(chosen, loss.outputs)
        self.classes = classes.astype(np.uint16 if loss.outputs < 2**16 else np.int64)
        lengths = columns.starts[self.features + 1] - columns.starts[self.features]
        everything = np.arange(len(chosen))
        self.visits = Visits(
            everything, len(chosen), loss.backend, rng, lengths + VISIT_COST, FEWEST_VISITS
        )
        curvatures = np.ascontiguousarray(
            loss.family.curvatures(loss.terms.hessians, loss.weights).T
        )
        self.totals = np.maximum(curvatures.sum(axis=1), 1e-300)
        moments, add = np.empty((len(chosen), 2)), loss.backend(coordinate.column_moments)
        columns.each_item_range(
            lambda a, b: add(
                columns.csr, self.features[a:b], classes[a:b], b - a, curvatures, moments[a:b]
            ),
            len(chosen),
            lengths.sum(),
        )
        sums, squares = moments.T
        self.weights = point.parameters.reshape(-1)[chosen]
        self.model = np.zeros((len(chosen), 5))
        self.model[:, 2] = ridge = objective.penalty.l2 + damping[order]
        self.model[:, 0] = point.gradient.reshape(-1)[chosen] - ridge * self.weights
        self.model[:, 1] = squares * (1.0 + JITTER) + ridge
        self.offsets = np.zeros(loss.outputs)
        self.head_start = 0.0
        bends = loss.terms.hessians
        if loss.outputs == 1:
            # For each row its curvature times its change, and its curvature; then the intercept.
            self.rows = np.zeros(2 * loss.rows + 1)
            self.rows[1::2] = bends[:, 0]
            if objective.intercept:
                self.model[:, 3] = sums
                self.model[:, 4] = self.model[:, 3] / self.totals
                self.model[:, 1] -= self.model[:, 3] * self.model[:, 4]
                self.rows[-1] = -point.gradient[-1, 0] / self.totals[0]
                self.head_start = -0.5 * self.rows[-1] * point.gradient[-1, 0]
        else:
            # For each class and row its change, its weighted probability, and its probability.
            self.rows = np.zeros((loss.outputs, loss.rows, 3))
            self.rows[:, :, 1], self.rows[:, :, 2] = bends.T * loss.weights, bends.T
            self.means = np.zeros(loss.rows)

    def improve(self) -> float:
        penalty, run, gain = self.objective.penalty, self.columns.backend, 0.0
        drawn = self.visits.draw()
        groups = [drawn]
        if self.loss.outputs > 1:
            classes = self.classes[drawn]
            ends = np.cumsum(np.bincount(classes, minlength=self.loss.outputs))
            groups = np.split(drawn[np.argsort(classes, kind="stable")], ends[:-1])
        for output, places in enumerate(groups):
            done = 0
            for csr, order, _ in self.columns.in_order(self.features[places], 2):
                common = csr, order, places[done : done + len(order)], len(order)
                state = penalty.l1, self.model, self.weights, self.visits.gains
                done += len(order)
                if self.loss.outputs == 1:
                    gain += run(coordinate.binary_sweep)(*common, *state, self.rows)
                else:
                    sweep = run(coordinate.softmax_sweep)
                    gain += sweep(*common, *state, self.rows[output], self.means)
            if self.loss.outputs > 1 and self.objective.intercept:
                gain += self._move_intercept(output)
        return gain

    def _move_intercept(self, output: int) -> float:
        changes, shares, chances = self.rows[output].T
        slope = self.point.gradient[-1, output] + shares @ (changes - self.means)
        move = -slope / self.totals[output]
        self.offsets[output] += move
        changes += move
        self.means += move * chances
        return float(-0.5 * move * slope)

    def direction(self) -> FloatArray:
        move = self.weights - self.point.parameters.reshape(-1)[self.chosen]
        offsets = self.rows[-1:] if self.loss.outputs == 1 else self.offsets - self.offsets.mean()
        return _direction(self.point, self.chosen, move, offsets)


Quadratic = GramQuadratic | ColumnQuadratic


def _pseudo_inverse(matrix: FloatArray) -> FloatArray:
    if len(matrix) == 1:
        return 1.0 / matrix if matrix[0, 0] > 1e-300 else np.zeros((1, 1))
    return np.asarray(np.linalg.pinv(matrix, rtol=1e-10, hermitian=True), dtype=np.float64)


def _direction(point: Point, chosen: IntArray, move: FloatArray, offsets: FloatArray) -> FloatArray:
    direction = np.zeros_like(point.parameters)
    direction.reshape(-1)[chosen] = move
    direction[-1] = offsets
    return direction
