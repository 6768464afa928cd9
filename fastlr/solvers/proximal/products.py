"""The model as products with the Hessian, for large working sets of rows on a cluster.

Each weight keeps its sign, or takes the one that its slope asks for. The L1 term is then linear,
and what is left is a quadratic with bounds, for L-BFGS-B. A weight that stops at zero may cross it
the next time.
"""

from typing import Any

import numpy as np

from fastlr.data.matrix import FloatArray, IntArray
from fastlr.kernels.coordinate import JITTER, Stop
from fastlr.problem.objective import Objective
from fastlr.problem.penalty import Penalty
from fastlr.solvers import costs
from fastlr.solvers.proximal.iterative import BURST, IterativeModel
from fastlr.solvers.proximal.records import Coordinates
from fastlr.solvers.proximal.working_set import WorkingSet

# Products that count as one round of coordinate descent.
PRODUCTS = 5


class ProductModel(IterativeModel):
    """Vectors have the working set's weights, and then the intercepts."""

    def __init__(self, working: WorkingSet) -> None:
        super().__init__(working)
        state, size, outputs = working.state, working.size, working.state.loss.outputs
        self.places = np.append(working.indices, state.loss.features * outputs + np.arange(outputs))
        self.classes, self.round_cost = (
            working.indices % outputs,
            PRODUCTS * costs.gradient(state.loss),
        )
        sums, squares = (each.take(self.places) for each in state.loss.moments())
        working.damp(squares[:size])
        totals = np.maximum(sums[size:], 1e-300)
        self.means = state.objective.intercept * sums[:size] / totals[self.classes]
        spreads = squares[:size] * (1.0 + JITTER) - self.means * sums[:size] + 1e-200
        spreads += working.coordinates.ridges
        self.scales = np.append(spreads**-0.5, state.objective.intercept / np.sqrt(totals))
        # The Hessian times the moves so far.
        self.bent, self._intercepts = np.zeros(len(self.places)), np.zeros(outputs)

    @property
    def intercepts(self) -> FloatArray:
        return self._intercepts.copy()

    def objective(self) -> Objective:
        return self.state.objective

    def slopes(self, c: Coordinates, head: IntArray) -> tuple[FloatArray, FloatArray]:
        return c.slopes[head] + self.bent[head], self.state.gradient[-1] + self.bent[
            len(c.slopes) :
        ]

    def move(self, head: IntArray, moves: FloatArray, intercepts: FloatArray) -> None:
        step = np.zeros(len(self.places))
        step[head], step[self.working.size :] = moves, intercepts
        self.bent += self._times(step)
        self._intercepts += intercepts

    def _times(self, step: FloatArray) -> FloatArray:
        return (
            self.state.loss.hessian_among(self.places, step) if step.any() else np.zeros_like(step)
        )

    def _centred(self, variables: FloatArray) -> FloatArray:
        """The step for which scaled variables stand, with the intercepts following the weights."""
        step, size = variables * self.scales, self.working.size
        step[size:] -= np.bincount(self.classes, self.means * step[:size], len(step) - size)
        return step

    def descend(
        self, c: Coordinates, stop: Stop, earlier: tuple[int, float]
    ) -> tuple[float, int, bool]:
        from scipy.optimize import Bounds, minimize  # Slow to import, and seldom needed.

        size, penalty = self.working.size, Penalty(c.l1, 0.0, c.lower, c.upper)
        start = np.append(*self.slopes(c, np.arange(size)))
        signs = np.sign(np.where(c.weights == 0.0, -start[:size], c.weights)) * (c.l1 > 0.0)
        lowest = np.where(signs > 0.0, np.maximum(c.lower, 0.0), c.lower)
        highest = np.where(signs < 0.0, np.minimum(c.upper, 0.0), c.upper)
        free = np.full(len(start) - size, np.inf)
        low, high = ((end - c.weights) / self.scales[:size] for end in (lowest, highest))
        linear, values, latest, met = (
            start + np.append(c.l1 * signs, 0 * np.isinf(free)),
            [0.0],
            {},
            False,
        )

        def weights_at(variables: FloatArray) -> FloatArray:
            own = variables[:size]
            inside = np.clip(c.weights + own * self.scales[:size], lowest, highest)
            return np.where(own <= low, lowest, np.where(own >= high, highest, inside))

        def gap(variables: FloatArray, bent: FloatArray) -> float:
            weights = weights_at(variables)
            rates = np.abs(penalty.subgradient(weights, (start + bent)[:size]))
            sizes = np.minimum(
                np.abs(weights) + rates * self.scales[:size] ** 2, rates / (2.0 * c.ridges + 1e-100)
            )
            return float((rates * sizes) @ (rates > c.tolerances))

        def model(variables: FloatArray) -> tuple[float, FloatArray]:
            step = self._centred(variables)
            latest["bent"] = bent = self._times(step)
            bent[:size] += c.ridges * step[:size]
            slopes = linear + bent
            slopes[:size] -= self.means * slopes[size:][self.classes]
            return float(step @ (linear + bent / 2.0)), slopes * self.scales

        def check(intermediate_result: Any) -> None:
            nonlocal met
            values.append(intermediate_result.fun)
            rounds = earlier[0] + len(values) / PRODUCTS
            gain = values[max(0, len(values) - 1 - PRODUCTS)] - values[-1]
            met = len(values) > PRODUCTS and rounds * gain < stop.forcing * (
                earlier[1] - values[-1]
            )
            if met := met or gap(intermediate_result.x, latest["bent"]) <= stop.gap:
                raise StopIteration

        origin = np.zeros(len(start))
        if gap(origin, origin) <= stop.gap and (earlier[0] or self.rounds):
            return 0.0, 1, True
        result = minimize(
            model,
            origin,
            jac=True,
            method="L-BFGS-B",
            bounds=Bounds(np.append(low, -free), np.append(high, free)),
            callback=check,
            options={"maxfun": BURST * PRODUCTS, "ftol": 0.0, "gtol": 0.0},
        )
        step = self._centred(result.x)
        c.weights[:] = weights_at(result.x)
        c.slopes[:] += c.ridges * step[:size]
        self.moves += step[:size]
        self.move(np.arange(size), step[:size], step[size:])
        return -float(result.fun), 2 + result.nfev // PRODUCTS, met
