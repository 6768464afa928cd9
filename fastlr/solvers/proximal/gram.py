"""The model as a matrix, for working sets whose Hessian is cheap. It needs no rows.

Coordinate descent finds which weights are moving. Newton steps on those get through correlated
columns, where coordinate descent alone would crawl: an active-set method, whose Cholesky factor is
updated as weights stop at zero or at a bound.
"""

from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from fastlr.data.dense import BLAS_COST
from fastlr.data.matrix import SLICE_WORK, FloatArray, IntArray
from fastlr.kernels import coordinate_gram
from fastlr.kernels.coordinate import JITTER, Stop
from fastlr.problem.inverse import centred
from fastlr.problem.objective import Objective
from fastlr.solvers import costs
from fastlr.solvers.proximal.model import EXACT, Model
from fastlr.solvers.proximal.records import Coordinates
from fastlr.solvers.proximal.root import square_root
from fastlr.solvers.proximal.state import State
from fastlr.solvers.proximal.working_set import WorkingSet

MOST_FACTORISATIONS = 50
# The jitter matters once it is this share of the curvature along a Newton step.
HELD_BACK = 1e-4
# This share of each curvature is added to a sampled Hessian, which may be wrongly flat.
SAMPLING_ERROR = 0.002


def distinct_columns(indices: IntArray, outputs: int) -> tuple[IntArray, IntArray]:
    """The columns of these flat indices, which are in order, and each one's place among them."""
    if outputs == 1:
        return indices, np.arange(len(indices))
    return np.unique(indices // outputs, return_inverse=True)


def factorisation_cost(size: int) -> float:
    return size * size * (2 + BLAS_COST * size / 6)


class Block:
    """The Hessian of `objective`'s loss on some sorted flat indices, less the intercepts' part."""

    def __init__(self, state: State, objective: Objective, indices: IntArray, share: float) -> None:
        self.state, self.loss, self.indices = state, objective.loss, indices
        self.size = size = len(indices)
        outputs, self.exact = self.loss.outputs, share >= 1.0
        whole, self.free = self._hessian(objective, share)
        self.diagonal = whole.diagonal()[:size].copy()
        self.jitter = JITTER * self.diagonal + 1e-300
        self.whole, self.coupling, own = whole, whole[size:, :size], whole[size:, size:]
        # The intercepts are damped as the weights are.
        least = np.abs(state.gradient[-1, self.free]) * state.caution + 1e-300
        if outputs == 1:
            self.inverse = 1.0 / np.maximum(own, least)
        else:
            added = np.maximum(least - own.diagonal(), 1e-15 * own.diagonal())
            self.inverse = np.linalg.inv(own + np.diag(added))
        self.follow = -self.inverse @ self.coupling
        self.hessian = self.coupling.T @ self.follow
        self.hessian += whole[:size, :size]
        self.face, self.work = np.empty(size + 1, dtype=np.int64), np.empty(3 * size)

    def _hessian(self, objective: Objective, share: float) -> tuple[FloatArray, IntArray]:
        """On the weights and then the intercepts that can move; and which those are."""
        loss, outputs = self.loss, self.loss.outputs
        columns, places = distinct_columns(self.indices, outputs)
        # A copy of some columns is not always worth making.
        if 2 * len(columns) > loss.features or self.state.small or self.state.hessian is not None:
            known, places = self.state.hessian, self.indices // outputs
            blocks = objective.loss_hessian(share) if known is None else known
            self.state.hessian = blocks if loss.family.quadratic else None
        else:
            blocks = objective.loss_hessian(share, columns)
        side, free = blocks.shape[1], np.arange(outputs if objective.intercept else 0)
        if loss.family.coupled:
            # Shifting all intercepts alike changes nothing, so the most curved one stays still.
            free = free[free != blocks[0].diagonal()[-outputs:].argmax()]
            places = np.concatenate(
                [places * outputs + self.indices % outputs, side - outputs + free]
            )
        elif outputs == 1:
            places = np.concatenate([places, free + (side - 1)])
        else:
            places, own = (
                np.append(places, 0 * free + side - 1),
                np.append(self.indices % outputs, free),
            )
            return blocks[own[:, None], places[:, None], places] * (own[:, None] == own), free
        return blocks[0].take(places, 0).take(places, 1), free

    def centre(self, c: Coordinates, slopes: FloatArray) -> tuple[FloatArray, float]:
        """Move the intercepts, which have these slopes, to their best. Also return the gain."""
        moves = -self.inverse @ slopes[self.free]
        c.slopes[:] += moves @ self.coupling
        return moves, -0.5 * float(moves @ slopes[self.free])

    def intercepts(self, centring: FloatArray, moves: FloatArray) -> FloatArray:
        result = np.zeros(self.loss.outputs)
        result[self.free] = centring + self.follow @ moves
        return result

    def minimise(self, c: Coordinates, stop: Stop, moves: FloatArray) -> tuple[float, bool]:
        """Add the weights' moves to `moves`. Return the gain, and whether the end is exact."""
        sweeps, total, whole = self.loss.backend(coordinate_gram.gram_sweeps), 0.0, False
        # Sweeps get about the time of a factorisation.
        rounds = min(4 + self.size // 25, 1 + 16 * SLICE_WORK // (1 + self.size**2))
        for _ in range(MOST_FACTORISATIONS):
            gain, met, changes, count = sweeps(
                self.size, self.hessian, self.jitter, c, stop, rounds, self.face, moves
            )
            total += gain
            if met or (whole and not changes):
                return total, stop is EXACT or not met or not gain
            gain, whole = self._newton(c, self.face[:count], moves, total) if count else (0.0, True)
            total += gain
        return total, False

    @cached_property
    def _root(self) -> FloatArray:
        root = square_root(self.whole, self._times)
        return root[:, : self.size] + root[:, self.size :] @ self.follow

    def _times(self, moves: FloatArray) -> FloatArray:
        """Through the rows. A shift of all classes alike would only add rounding, so it goes."""
        loss = self.loss
        flat = np.concatenate([self.indices, loss.features * loss.outputs + self.free])
        if not loss.family.coupled:
            return loss.hessian_among(flat, moves)
        columns, places = distinct_columns(flat, loss.outputs)
        step, own = np.zeros((len(columns), loss.outputs)), (places, flat % loss.outputs)
        step[own] = moves
        every = (columns[:, None] * loss.outputs + np.arange(loss.outputs)).reshape(-1)
        product = loss.hessian_among(every, centred(step).reshape(-1))
        return np.asarray(centred(product.reshape(step.shape))[own])

    def _newton(
        self, c: Coordinates, face: IntArray, total: FloatArray, earlier: float
    ) -> tuple[float, bool]:
        run, size, precise = self.loss.backend, len(face), self.state.ill_conditioned and self.exact
        if precise:
            stacked = np.vstack([self._root[:, face], np.diag(np.sqrt(c.ridges[face]))])
            factor = np.ascontiguousarray(np.linalg.qr(stacked, mode="r"))
        else:
            factor, added = np.empty((size, size)), self.jitter + c.ridges
            run(coordinate_gram.submatrix)(size, face, self.hessian, self.size, added, factor)
            if lapack.dpotrf(factor.T, lower=True, clean=False, overwrite_a=True)[1]:
                self.state.ill_conditioned = True
                return 0.0, not self.exact
        moves, most = np.zeros(self.size), 4 + 8 * SLICE_WORK // size**2
        gain, whole = run(coordinate_gram.face_newton)(
            size, face, factor, c, most, self.work, moves
        )
        bent = (self._root @ moves) @ self._root if precise else self.hessian @ moves
        c.slopes[:] += bent + c.ridges * moves
        total += moves
        if not precise and (self.jitter * moves) @ moves > HELD_BACK * (earlier + gain) > 0.0:
            self.state.ill_conditioned = True
            return gain, whole and not self.exact
        return gain, whole


class GramModel(Model):
    def __init__(self, working: WorkingSet, share: float) -> None:
        state, self.working, self.moves = working.state, working, np.zeros(working.size)
        self.block, self.provable = (
            Block(state, state.objective, working.indices, share),
            share >= 1,
        )
        working.damp(self.block.diagonal)
        if state.ill_conditioned:
            working.anchor_shifts()
        if not self.provable:
            working.coordinates.ridges[:] += SAMPLING_ERROR * self.block.diagonal
        self.centring, self.gain = self.block.centre(working.coordinates, state.gradient[-1])
        self.cheap = 4 * factorisation_cost(working.size) < costs.gradient(state.loss)
        self.cheap |= state.ill_conditioned or (state.loss.family.quadratic and working.whole)

    @property
    def intercepts(self) -> FloatArray:
        return self.block.intercepts(self.centring, self.moves)

    def minimise(self, c: Coordinates, stop: Stop) -> float:
        gain, self.solved = self.block.minimise(c, EXACT if self.cheap else stop, self.moves)
        gain, self.gain = gain + self.gain, 0.0
        return gain + self.working.shift_classes() if c is self.working.coordinates else gain
