"""Check that a model is the optimum of some rows, and find the curvature there.

The test is Newton's decrement: with gradient g and Hessian H, the objective is about g' H^-1 g / 2
above its minimum. A model that passes is refined by Newton's steps, so that what is reported does
not depend on the solver's tolerance.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from fastlr.data.matrix import FloatArray, IntArray, Matrix
from fastlr.inference.likelihoods import Categorical, Gaussian, Likelihood, Terms
from fastlr.problem.information import Information, Mask, information, scores_of
from fastlr.problem.separation import Separation, alone, together

# The relative gap that is accepted of any fit, and the factor by which the decrement may overrate.
DEFAULT_GAP, MARGIN = 1e-6, 2.0
# Refinement ends at this relative gap, which is about 1e-7 standard errors.
FINISHED, MOST_STEPS = 1e-18, 30
# The relative rounding of a score's terms.
SCORE_NOISE = 2e-15
# On separable rows, Newton's step keeps moving some margin by about 1.
SUSPECT_STEP = 0.1


@dataclass(frozen=True, eq=False)
class Constraints:
    """The L2 penalty and the bounds, for each column of [X 1]. No intercept is one held at 0."""

    l2: FloatArray
    lower: FloatArray
    upper: FloatArray


@dataclass(frozen=True, eq=False)
class Optimum:
    """Parameters, with a row for each column of [X 1] and a column for each output.

    `whole` is the information before any separated rows were set aside.
    """

    parameters: FloatArray
    free: Mask
    terms: Terms
    information: Information
    whole: Information
    separating: IntArray


@dataclass(frozen=True, eq=False)
class Step:
    terms: Terms
    objective: float
    free: Mask
    information: Information
    direction: FloatArray
    gain: float


@dataclass(frozen=True, eq=False)
class Checker:
    """Finds the optimum of each target of one X."""

    X: Matrix
    tol: float
    # Least squares has one Hessian for all targets and steps.
    _shared: dict[bytes, Information] = field(default_factory=dict)

    def optimum(self, likelihood: Likelihood, limits: Constraints, start: FloatArray) -> Optimum:
        parameters, separating, misfit = start, np.arange(0), False
        step = first = self._step(likelihood, limits, parameters)
        if isinstance(likelihood, Categorical) and self._may_separate(step, limits):
            scores = likelihood.class_scores(scores_of(self.X, parameters))
            rows = self.X, likelihood.shares, likelihood.weights
            free, whole = step.free.any(axis=1) & (limits.l2 == 0), likelihood

            def limit(found: Separation) -> tuple[Categorical, Step]:
                gone = found.vanishing | (whole.shares @ whole.weights == 0)[:, None]
                rest = replace(whole, vanishing=gone)
                return rest, self._step(rest, limits, start)

            if len((found := alone(*rows, free)).columns):
                likelihood, step = limit(found)
            if self._may_separate(step, limits):
                found, known = together(*rows, scores, free, found), found
                if (found.vanishing != known.vanishing).any():
                    likelihood, step = limit(found)
            separating = found.columns
            misfit = bool((found.vanishing & (scores == scores.max(axis=0))).any())

        curvatures = step.terms.curvatures(0, 0)
        squares = np.append(self.X.squares(curvatures), curvatures.sum())
        rounding = SCORE_NOISE**2 * np.square(np.sqrt(squares) @ np.abs(parameters)).sum()
        # An exact fit has an objective of 0, so a little of the targets' own spread is added.
        scale = step.objective + DEFAULT_GAP * likelihood.null_loss(True)
        allowed = MARGIN * max(self.tol, DEFAULT_GAP) * scale + rounding
        if (
            not step.gain <= allowed
            or (misfit and first.objective - step.objective > allowed)
            or ((limits.lower > start.T) | (limits.upper < start.T)).any()
        ):
            raise _not_the_optimum()
        for _ in range(MOST_STEPS):
            if step.gain <= FINISHED * scale + rounding:
                break
            moved = np.clip((parameters + step.direction).T, limits.lower, limits.upper).T
            after = self._step(likelihood, limits, moved)
            if not after.gain < step.gain:
                if step.gain > MARGIN * DEFAULT_GAP * scale + rounding:
                    raise _not_the_optimum()
                break
            parameters, step = moved, after
        before = (first if len(separating) else step).information
        return Optimum(parameters, step.free, step.terms, step.information, before, separating)

    def _step(self, likelihood: Likelihood, limits: Constraints, parameters: FloatArray) -> Step:
        terms = likelihood.terms(scores_of(self.X, parameters))
        pull = limits.l2[:, None] * parameters
        sums = self.X.transposed_times(np.ascontiguousarray(terms.residuals.T))
        descent = np.vstack([sums, terms.residuals.sum(axis=1)]) - pull
        at_lower, at_upper = (limits.lower >= parameters.T).T, (limits.upper <= parameters.T).T
        free = ~((at_lower & (descent <= 0)) | (at_upper & (descent >= 0)))
        key = limits.l2.tobytes() + free.tobytes()
        found = self._shared.get(key) or information(self.X, terms.curvatures, limits.l2, free)
        if isinstance(likelihood, Gaussian):
            self._shared[key] = found
        basis = found.basis
        slopes = basis.lowered(descent)
        # The sums of X would cancel in the columns that stand for its near dependences.
        slopes[len(basis.kept) :] = basis.extra @ terms.residuals.T - basis.combinations.T @ pull
        with np.errstate(over="ignore", invalid="ignore"):
            whitened = np.tensordot(slopes, found.root, 2)
            direction, gain = basis.lifted(found.root @ whitened), float(whitened @ whitened) / 2
        objective = terms.loss + float(np.vdot(pull, parameters)) / 2
        return Step(terms, objective, free, found, direction, gain)

    def _may_separate(self, step: Step, limits: Constraints) -> bool:
        if not (step.free.any(axis=1) & (limits.l2 == 0))[:-1].any() or not np.isfinite(step.gain):
            return False
        probabilities = step.terms.probabilities
        assert probabilities is not None
        # Rows that are fitted to within rounding have no say in the step.
        if ((probabilities > 0) & (probabilities < 1e-20)).any():
            return True
        return bool(np.abs(scores_of(self.X, step.direction)).max() > SUSPECT_STEP)


def _not_the_optimum() -> ValueError:
    return ValueError(
        "the model is not the optimum of these rows, so their standard errors would not be its "
        "own. Give summary the X, y, sample_weight and offset that fit had, with the estimator's "
        "parameters unchanged; if the fit stopped short, fit again with a larger max_iter"
    )
