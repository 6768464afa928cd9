"""A fitted model's coefficients with their uncertainty, and what follows from them."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from fastlr.data.matrix import FloatArray, IntArray, Matrix
from fastlr.data.names import listed
from fastlr.inference.contrasts import Contrasts, against_first_class
from fastlr.inference.effects import average_effects
from fastlr.inference.estimates import Estimates, Ratios
from fastlr.model import Model
from fastlr.problem.information import BATCH_ENTRIES, Mask, undetermined

# A direction in which a covariance is under this share of the model's own has no variance.
SINGULAR = 1e-6


@dataclass(frozen=True, eq=False)
class Target:
    """One target or label, or all classes of a softmax model.

    Its parameters' errors are `scale * root` times independent standard normals. `nulls` are
    directions of which nothing is known, as in `Information`.
    """

    parameters: FloatArray
    # A root of the inverse Hessian, whichever errors were asked for.
    inverse_root: FloatArray
    root: FloatArray
    scale: float
    nulls: FloatArray
    probabilities: FloatArray | None = None
    separating: tuple[int, ...] = ()

    def unknown(self, contrasts: Contrasts) -> Mask:
        """Which of the contrasts are held fixed, or are not determined."""
        inverse_root = contrasts(self.inverse_root)
        return undetermined(inverse_root, contrasts(self.nulls)) | ~inverse_root.any(axis=2)

    def errors(self, contrasts: Contrasts) -> FloatArray:
        errors = self.scale * np.linalg.norm(contrasts(self.root), axis=2)
        return np.where(self.unknown(contrasts), np.nan, errors)


class WaldTest(NamedTuple):
    """A joint test that `degrees_of_freedom` coefficients are all 0.

    The statistic is F where the summary has t, and chi-squared where it has z. With several targets
    or labels, each field is an array.
    """

    statistic: Any
    p_value: Any
    degrees_of_freedom: Any


@dataclass(frozen=True, eq=False, repr=False)
class Summary(Estimates):
    """What an estimator's `summary` gives: `Estimates` of the coefficients, and these.

    With three or more classes, arrays have a row for each class after the first, and describe its
    difference from the first. With several targets or labels they have a row for each, and the
    figures of fit are arrays. A categorical column's levels are differences from its reference.

    Attributes
    ----------
    names : list of str
        The features, and then "intercept" if there is one.
    covariance : ndarray
        That of `coef.ravel()`; with several targets or labels, a matrix for each.
    log_likelihood, aic, bic : float
        Without any penalty. The criteria count the effective number of coefficients.
    r_squared : float
        The share of variance explained; for a classifier, McFadden's.
    noise_std : float
        A regression's estimate of the noise's standard deviation. It is 1 for a classifier.
    dependent : list of list of str
        Sets of columns that depend on each other.
    separating : list of str
        The columns that separate the classes.
    """

    log_likelihood: Any
    aic: Any
    bic: Any
    r_squared: Any
    noise_std: Any
    dependent: list[list[str]]
    separating: list[str]
    model: Model
    _targets: list[Target]
    _contrasts: Contrasts
    # X and its weights, which version 1 did not keep.
    _rows: tuple[Matrix, FloatArray] | None

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state if "_targets" in state else _from_version_1(state))

    @cached_property
    def covariance(self) -> FloatArray:
        matrices = []
        for target in self._targets:
            root = target.scale * self._contrasts(target.root)[: len(self.names)].swapaxes(0, 1)
            flat = root.reshape(len(root) * len(self.names), root.shape[2])
            matrices.append(flat @ flat.T)
        unknown = np.isnan(self.std_err).reshape(len(matrices), -1)
        stacked = np.where(unknown[:, None] | unknown[:, :, None], np.nan, matrices)
        return stacked[0] if len(matrices) == 1 else stacked

    def odds_ratios(self) -> Ratios:
        """The factor by which one unit of each column multiplies the odds, with its interval."""
        if self.model.classes_ is None:
            raise ValueError("odds ratios need a classifier, and this model is a regression")
        with np.errstate(over="ignore"):
            ratios = np.exp(self.coef)
            figures = ratios, ratios * self.std_err, np.inf, self.notes
        return Ratios(self.title, "odds ratio", self.names, self.outputs, *figures, self)

    def marginal_effects(self) -> Estimates:
        """The slope of the prediction in each column, averaged over the rows, with its error.

        As in statsmodels' `get_margeff()`, a level's is a slope too. A softmax model has a row for
        every class, the first included.
        """
        width, outputs = len(self.model.weights), self.outputs
        coef, errors = self.coef[..., :width], self.std_err[..., :width]
        if self.model.classes_ is not None:
            coef, errors = np.hstack([self._effects(target) for target in self._targets])
            if len(coef) > len(outputs):
                outputs = [str(label) for label in self.model.classes_]
            elif len(coef) == 1:
                coef, errors = coef[0], errors[0]
        figures = coef, errors, self.degrees_of_freedom, self.notes
        return Estimates(self.title, "marginal effect", self.names[:width], outputs, *figures)

    def _effects(self, target: Target) -> FloatArray:
        parameters, probabilities = target.parameters, target.probabilities
        if self._rows is None or probabilities is None:
            raise ValueError("this summary was stored without its rows; call `summary` again")
        slopes = self._contrasts(np.dstack([parameters, target.root]))[:-1]
        moves = against_first_class(target.root)
        effects, changes = average_effects(*self._rows, probabilities, slopes, moves)
        errors = np.linalg.norm(changes, axis=2)
        # Such a slope only tells where the solver stopped.
        effects[list(target.separating)] = errors[list(target.separating)] = np.nan
        is_open = undetermined(self._contrasts(target.inverse_root), self._contrasts(target.nulls))
        errors[is_open[:-1].any(axis=1) | target.unknown(self._contrasts)[:-1].all(axis=1)] = np.nan
        return np.stack([effects.T, errors.T])[:, int(len(probabilities) == 2) :]

    def wald_test(self, column: Any) -> WaldTest:
        """Test that a column has no effect: all its levels together, in all classes.

        `column` is a column of the frame, one of `names`, a feature's number, or a list of these.
        Coefficients that have no standard error are left out. If one separates, the test is NaN.
        """
        places = np.unique(np.concatenate([self._places(it) for it in _as_list(column)]))
        tests = [self._wald(target, places, column) for target in self._targets]
        return tests[0] if len(tests) == 1 else WaldTest(*map(np.array, zip(*tests, strict=True)))

    def _places(self, column: Any) -> IntArray:
        spans = {} if self.model.encoding is None else self.model.encoding.spans
        if column in spans:
            return np.asarray(spans[column], dtype=np.int64)
        if column in self.names:
            return np.array([self.names.index(column)])
        if isinstance(column, int | np.integer) and 0 <= column < len(self.model.weights):
            return np.array([column])
        raise ValueError(f"there is no column {column!r}; give a column of X, or one of `names`")

    def _wald(self, target: Target, places: IntArray, column: Any) -> WaldTest:
        known = ~target.unknown(self._contrasts)[places]
        coef, root, inverse_root = (
            self._contrasts(array)[places][known]
            for array in (target.parameters, target.root, target.inverse_root)
        )
        separates = np.isin(places, target.separating).any()
        if separates or not len(coef) or not np.isfinite(root).all():
            return WaldTest(np.nan, np.nan, len(coef))
        # Whitened by the model's own errors, so that units and correlations cannot hide the rank.
        lower = np.transpose(np.linalg.qr(inverse_root.T, mode="r"))
        left, sizes, _ = np.linalg.svd(np.linalg.solve(lower, root), full_matrices=False)
        if (rank := np.count_nonzero(sizes > SINGULAR * sizes.max(initial=0.0))) < len(coef):
            raise ValueError(
                f"{column!r} has {len(coef)} coefficients, but their robust covariance has rank "
                f"{rank}, so they have no joint test; it needs more clusters than coefficients"
            )
        whitened = np.linalg.solve(lower, coef) @ left / sizes
        with np.errstate(divide="ignore"):
            statistic, count = float(whitened @ whitened / np.square(target.scale)), len(coef)
        if self.degrees_of_freedom == np.inf:
            return WaldTest(statistic, float(special.chdtrc(count, statistic)), count)
        p_value = special.fdtrc(count, self.degrees_of_freedom, statistic / count)
        return WaldTest(statistic / count, float(p_value), count)

    def predict_interval(
        self, X: Any, alpha: float = 0.05, noise: bool = True, offset: Any = None
    ) -> FloatArray:
        """Intervals at the level 1 - alpha, with (low, high) along a last axis.

        For a regression they are for a new y, or for its mean if `noise` is false. For two
        classes they are for the second one's probability, and for more classes or for labels, for
        each one's. A row whose prediction the data do not determine gets the widest interval.
        """
        scores = self.model.decision_function(X, offset)
        matrix = self.model._matrix(X).checked()
        if self._targets[0].root.shape[1] > 1:
            errors = _score_errors(self._targets[0], matrix, scores)
            rivals = [special.logsumexp(np.delete(scores, k, 1), 1) for k in range(scores.shape[1])]
            return special.expit(self._interval(scores - np.transpose(rivals), errors, alpha))
        errors = np.hstack([_score_errors(target, matrix, None) for target in self._targets])
        if self.model.classes_ is not None:
            return special.expit(self._interval(scores, errors.reshape(scores.shape), alpha))
        errors = np.hypot(errors, noise * self.noise_std)
        return self._interval(scores, errors.reshape(scores.shape), alpha)


def _from_version_1(state: dict[str, Any]) -> dict[str, Any]:
    """The same figures. Those that version 1 did not find are NaN."""
    model, noise = state["model"], np.atleast_1d(state["noise_std"])
    weights, classes = model.weights.reshape(len(model.weights), -1), model.classes_
    parts = np.hsplit(np.vstack([weights, np.resize(model.offsets, weights.shape[1])]), len(noise))
    root, nulls = state["covariance"].directions(parts[0].shape[1])
    targets = [Target(it, root, root, scale, nulls) for it, scale in zip(parts, noise, strict=True)]
    held = np.flatnonzero([] if model.encoding is None else model.encoding.is_reference)
    contrasts = Contrasts([], np.array([len(weights)]), held)
    names = model.coef_names_ + ["intercept"] * state["fit_intercept"]
    coef = np.hstack([contrasts(it) for it in parts]).T[:, : len(names)]
    std_err = np.hstack([it.errors(contrasts) for it in targets]).T[:, : len(names)]
    sets = [np.flatnonzero(it) for it in state["covariance"].nulls.T if not it[held].any()]
    dependent = [[names[column] for column in columns] for columns in sets]
    outputs = [f"target {k}" for k in range(len(parts))]
    if classes is not None:
        outputs = [f"{label} against {classes[0]}" for label in classes[1:]]
    notes = [f"Reference levels, held at 0: {listed([names[k] for k in held])}."] * (len(held) > 0)
    notes += [f"Not determined: {listed(each)}." for each in dependent]
    kept = "title", "model", "log_likelihood", "degrees_of_freedom", "noise_std"
    return {
        **{name: state[name] for name in kept},
        **dict.fromkeys(("aic", "bic", "r_squared"), np.nan),
        "quantity": "coef",
        "names": names,
        "outputs": outputs,
        "coef": coef[0] if len(coef) == 1 else coef,
        "std_err": std_err[0] if len(coef) == 1 else std_err,
        "notes": [state["method"], *notes],
        "dependent": dependent,
        "separating": [],
        "_targets": targets,
        "_contrasts": contrasts,
        "_rows": None,
    }


def _as_list(column: Any) -> list[Any]:
    """A tuple is one column, a cross."""
    is_several = isinstance(column, Iterable) and not isinstance(column, str | tuple)
    columns = list(column) if is_several else [column]
    if not columns:
        raise ValueError("column is an empty list; name at least one column")
    return columns


def _score_errors(target: Target, X: Matrix, scores: FloatArray | None) -> FloatArray:
    """Of each row's score; or, by the delta method, of its classes' log odds."""
    # With robust errors, the model's own root is needed only to judge the nulls.
    judge = target.inverse_root if target.nulls.size else target.nulls
    moves = np.dstack([target.root, judge, target.nulls])
    flat, outputs = moves.reshape(len(moves), -1), moves.shape[1]
    errors = np.zeros((X.shape[0], outputs))
    step = 1 + BATCH_ENTRIES // (flat.shape[1] + outputs**2)
    for first in range(0, X.shape[0] if flat.size else 0, step):
        rows = np.arange(first, min(first + step, X.shape[0]))
        changes = X.take_rows(rows).times(flat[:-1], flat[-1]).reshape(len(rows), outputs, -1)
        if scores is not None:
            own = np.eye(outputs)
            others = special.softmax(np.where(own, -np.inf, scores[rows, None, :]), axis=2)
            changes = (own - others) @ changes
        root, *rest = np.split(changes, np.cumsum([target.root.shape[2], judge.shape[2]]), axis=2)
        lengths = target.scale * np.linalg.norm(root, axis=2)
        errors[rows] = np.where(undetermined(*rest), np.inf, lengths)
    return errors
