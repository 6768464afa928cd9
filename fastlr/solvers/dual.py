"""Damped dual coordinate ascent, for an L2 penalty on rows in memory.

Each row has a dual variable, its class probabilities a, and the weights follow from them:
w = -X' (a - y) / l2. A visit to a row solves for its a exactly (Shalev-Shwartz and Zhang, 2013).
That is quick unless frequent or large columns make the rows stiff, and it cannot leave the
intercept free.

So each weight is also tied to a centre, by a term damping * size * (w - centre)^2 / 2, where size
is its column's sum of squares. After each epoch the centres move toward the weights, as in the
proximal point method, and the damping shrinks as far as the progress allows. At the solution the
term is zero. The intercept is one more weight, with a tie and no penalty.

Rows are visited more often the more they gained last time, so settled rows cost little.

Stopping: the duality gap of the undamped problem, computed when running estimates say that it
will pass.
"""

from collections.abc import Iterator

import numpy as np

from fastlr.data.matrix import FloatArray
from fastlr.data.sparse import block_cost
from fastlr.kernels import dual as kernels
from fastlr.kernels.dual import GAIN, LABEL, MOST_VISITS, SCORES, WEIGHT
from fastlr.objectives.logistic import LogLoss
from fastlr.objectives.objective import Objective
from fastlr.solvers.goal import Goal, Iterate

P = {
    "eps": 0.05,
    "pull": 0.8,
    "bpull": 0.5,
    "B": 0.03,
    "floor": 0.2,
    "gam": 0.3,
    "decay": 0.7,
    "fast": 0.3,
    "k": 0.3,
    "trig": 3.0,
    "stiff": 0.5,
    "v": 0,
}


def dual_ascent(
    objective: Objective, start: FloatArray, goal: Goal, seed: int
) -> Iterator[Iterate]:
    state = _State(objective, start, np.random.default_rng(seed))
    estimates: list[float] = []
    caution = 1.0
    while True:
        state.epoch()
        value, rows_gap, lag_gap = state.estimates()
        estimates.append(rows_gap / P["trig"] + lag_gap)
        if P["v"]:
            print(
                len(estimates),
                f"{state.work:.1f} rows {rows_gap:.1e} lag {lag_gap:.1e} damping {state.damping:.1e}",
            )
        if estimates[-1] * caution > goal.gap:
            yield Iterate(
                state.parameters, value, estimates[-1], prove=lambda: state.certify(goal).gap
            )
        else:
            iterate = state.certify(goal)
            if P["v"]:
                print(f"   cert {iterate.gap:.1e}")
            P["work"] = state.work
            yield iterate
            caution = max(iterate.gap, 2.0 * goal.gap) / max(estimates[-1], 1e-300) / 1.5
        if len(estimates) > 12 and not min(estimates[-8:]) < min(estimates[:-8]) / 3:
            return
        excess = lag_gap / (P["k"] * rows_gap * max(rows_gap / goal.gap, 1.0) ** P["gam"] + 1e-300)
        state.recentre(max(P["fast"], P["decay"] * excess**-0.25) if excess > 1.0 else 1.0)


class _State:
    """The duals, and the weights that follow from them."""

    def __init__(self, objective: Objective, start: FloatArray, rng: np.random.Generator) -> None:
        loss = objective.loss
        assert isinstance(loss, LogLoss)
        self.objective, self.loss, self.rng = objective, loss, rng
        self.l2, outputs, self.run = objective.penalty.l2, loss.outputs, loss.X.backend
        self.total = float(loss.weights.sum())
        self.sizes = loss.column_sums().squares
        self.centres = start.copy()
        self.table = np.empty((loss.features + 1, outputs + 1))
        self.parameters = self.table[:, :-1]
        self.duals = np.zeros((loss.rows, 8 if outputs == 1 else SCORES + 3 * outputs))
        self.duals[:, WEIGHT], self.duals[:, LABEL] = loss.weights, loss.labels
        self.chances = self.duals[:, SCORES + outputs : SCORES + 2 * outputs]
        logs = self.duals[:, SCORES + 2 * outputs : SCORES + 3 * outputs]
        logs[:] = -30.0
        if outputs > 1:
            self.chances[np.arange(loss.rows), loss.labels] = 1.0
            logs[np.arange(loss.rows), loss.labels] = 0.0
        self.counted = loss.weights > 0.0
        self.rates = self.counted.astype(np.float64)
        self.credits, self.uniforms = rng.random((2, loss.rows))
        self.order = np.empty(2 * loss.rows + MOST_VISITS * (1 + loss.rows), dtype=np.int64)
        self.curvature = 0.1 / outputs
        self.strength = P["eps"]
        # Damp no more than it takes to bring the typical row's stiffness down.
        self.damping = 0.0
        self.imbalance = np.zeros(outputs)
        self.table[:, :-1] = 0.0
        if start[:-1].any():
            self._resume(start, logs)
        self.intercept_damping = 0.0
        self.work = 0.0
        self.recentre(1.0, 0.0)
        self.table[-1, :-1] -= self.imbalance * self.table[-1, -1]

    def _resume(self, start: FloatArray, logs: FloatArray) -> None:
        """Take the start's own residuals as duals, shrunk so that they imply weights near it."""
        loss = self.loss
        slopes = loss.move_to(start)[1][:-1]
        share = -self.l2 * np.vdot(slopes, start[:-1]) / max(np.vdot(slopes, slopes), 1e-300)
        share = min(max(share, 0.0), 1.0)
        self.table[:-1, :-1] = slopes * (-share / self.l2)
        if loss.outputs == 1:
            wrong = np.abs(loss.terms.residuals) / np.maximum(loss.weights, 1e-300)[:, None]
            self.chances[:] = np.clip(share * wrong, 0.0, 1.0)
            logs[:] = np.log(self.chances + 1e-300) - np.log(1.0 - self.chances + 1e-300)
        else:
            self.chances += share * (loss.terms.bends - self.chances)
            logs[:] = np.log(self.chances + 1e-300)
        self.curvature = float(loss.curvatures(loss.terms.bends).sum()) / self.total / loss.outputs
        self.imbalance = share * loss.terms.residuals.sum(axis=0)

    def epoch(self) -> None:
        loss, outputs = self.loss, self.loss.outputs
        offset = int(self.rng.integers(loss.rows))
        count = self.run(kernels.draw_visits)(
            loss.rows, self.rates, self.credits, self.uniforms, offset, self.order
        )
        self.work += count / loss.rows
        for csr, order, rows in loss.X.in_order(self.order[:count], round(2 * block_cost(outputs))):
            visit = csr, order, rows, len(rows), self.duals, self.table
            if outputs == 1:
                self.run(kernels.binary_pass)(*visit)
            else:
                self.run(kernels.softmax_pass)(*visit, outputs, np.empty(3 * outputs))

    def estimates(self) -> tuple[float, float, float]:
        loss, outputs = self.loss, self.loss.outputs
        terms = loss.terms_at(np.ascontiguousarray(self.duals[:, SCORES : SCORES + outputs]))
        self.curvature = float(loss.curvatures(terms.bends).sum()) / self.total / outputs + 1e-300
        lags, squares = self.run(kernels.lag)(
            0, loss.features, self.table, self.centres, self.sizes, outputs
        )
        value = terms.value + 0.5 * self.l2 * squares
        gains = np.ascontiguousarray(self.duals[:, GAIN])
        rows_gap = float(gains.sum())
        np.sqrt(gains, out=gains)
        gains *= np.count_nonzero(self.counted) / max(gains.sum(), 1e-300)
        np.clip(gains, P["floor"], MOST_VISITS, out=self.rates)
        self.rates *= self.counted
        return value, rows_gap / value, self.damping**2 * lags / (2.0 * self.l2) / value

    def recentre(self, factor: float, pull: float | None = None) -> None:
        loss, outputs = self.loss, self.loss.outputs
        self.strength *= factor
        before, self.damping = self.damping, self.strength * self.curvature
        recentre = self.run(kernels.recentre)
        recentre(
            0,
            loss.features,
            self.table,
            self.centres,
            self.sizes,
            outputs,
            self.l2,
            before,
            self.damping,
            P["pull"] if pull is None else pull,
        )
        if self.objective.intercept:
            reach = max(
                float(self.sizes @ self.table[:-1, -1]) / self.total * P["B"],
                10 / self.total / self.curvature,
            )
            before, self.intercept_damping = self.intercept_damping, 1.0 / reach
            recentre(
                0,
                1,
                self.table[-1],
                self.centres[-1],
                np.ones(1),
                outputs,
                0.0,
                before,
                self.intercept_damping,
                P["bpull"] if pull is None else pull,
            )
        else:
            self.table[-1] = 0.0

    def residuals(self) -> FloatArray:
        loss = self.loss
        if loss.outputs == 1:
            return self.chances * (loss.weights * (1.0 - 2.0 * loss.labels))[:, None]
        residuals = self.chances * loss.weights[:, None]
        own = np.arange(loss.rows), loss.labels
        residuals[own] = 0.0
        residuals[own] = -residuals.sum(axis=1)
        return residuals

    def certify(self, goal: Goal) -> Iterate:
        objective, loss, residuals = self.objective, self.loss, self.residuals()
        parameters = self.parameters.copy()
        value = loss.terms_at(loss.scores(parameters)).value + objective.penalty.value(
            parameters[:-1]
        )
        dual = loss.dual(objective.balance(loss.flows(residuals)), residuals)
        gap = objective.duality_gap(parameters, value, *dual)
        met = gap <= goal.gap and (
            goal.coordinate_step is None or goal.met(objective, objective.at(parameters), gap)
        )
        return Iterate(parameters, value, gap, met)
