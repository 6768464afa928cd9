"""Seeded exact fits of every kind, on awkward columns, against tests/witness.py.

Every problem has a finite optimum. So a fit must not warn, must end within its `tol`, and must
report a `gap_` no smaller than the true gap. `python -m tests.test_differential SEED` shows one.
"""

import os
import sys
import warnings
from dataclasses import dataclass, replace

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from scipy.special import expit, softmax
from sklearn.base import clone

import fastlr
from tests.witness import MOST_MOVED, Long, Objective

FITS = int(os.environ.get("FASTLR_DIFFERENTIAL_FITS", "200"))
BATCH = 50
# One fit in so many is on Dask blocks.
DASK_EVERY = int(os.environ.get("FASTLR_DIFFERENTIAL_DASK", "25"))
SOLVERS = ("dual", "quasi-newton", "cholesky", "cg")


def pick(rng, *options):
    return options[rng.integers(len(options))]


# Each kind of awkward columns gives them, and the signal that they carry.
def plain(rng, rows):
    X = rng.normal(size=(rows, 2))
    return X, X


def timestamps(rng, rows):
    origin, span, wait = pick(rng, (1.7e9, 3e7, 0.2), (1.7e9, 1e3, 10), (1.7e12, 3e10, 6e5))
    start, waits = origin + span * rng.random(rows), rng.exponential(size=rows)
    return np.c_[start, start + wait * waits], waits[:, None] - 1


def powers_of_a_year(rng, rows):
    years, powers = 1990 + rng.permutation(31)[np.arange(rows) % 31, None], pick(rng, 1, 2, 3)
    return years ** np.arange(1.0, powers + 1), ((years - 2005) / 12) ** np.arange(1, powers + 1)


def huge_cell(rng, rows):
    """The cell is put in once the targets are drawn."""
    return plain(rng, rows)


def duplicates(rng, rows):
    a, b = np.round(64 * rng.normal(size=(2, rows))) / 64
    return np.c_[a, b, pick(rng, a, -2 * a, a + b, 0 * a, 0 * a + 3)], np.c_[a, b]


def near_duplicates(rng, rows):
    a, b = rng.normal(size=(2, rows))
    return np.c_[a, a + pick(rng, 1e-2, 1e-5, 1e-8) * b], np.c_[a, b]


def units(rng, rows):
    X = rng.normal(size=(rows, 3))
    return (X + rng.choice([0, 10, 1e5], 3)) * 10.0 ** rng.integers(-6, 9, 3), X


def levels(rng, rows):
    X = np.eye(3)[np.arange(rows) % 3]
    return X, X


KINDS = plain, timestamps, powers_of_a_year, huge_cell, duplicates, near_duplicates, units, levels
# Rows, ordinary columns, and the share of those that is filled.
SHAPES = {"tall": (90, 4, 0.7), "wide": (12, 14, 0.4), "large": (300, 700, 0.02)}


@dataclass
class Case:
    name: str
    model: object
    X: object
    y: object
    arguments: dict
    objective: Objective


def draw_targets(rng, family, outputs, shares, signal, anchors):
    """A row of targets for each row. The anchors, repeated at the end, get every class in turn."""
    scores = signal @ rng.normal(size=(signal.shape[1], outputs))
    scores *= pick(rng, 0.5, 2, 5) / scores.std()
    if family == "gaussian":
        return (scores + rng.normal(size=scores.shape) + pick(rng, 0, 100)) * pick(rng, 1, 1e3)
    trials = 4 if shares else 1
    if family == "binomial":
        targets = rng.binomial(trials, expit(scores - pick(rng, 0, 3))) / trials
    else:
        targets = rng.multinomial(trials, softmax(scores, axis=1)) / trials
    classes = np.eye(outputs) if family == "multinomial" else np.outer([0, 1], np.ones(outputs))
    targets[:anchors] = classes[0]
    targets[len(targets) - anchors * (len(classes) - 1) :] = classes[1:].repeat(anchors, axis=0)
    return targets


def draw_penalty(rng, family, penalised, total_weight):
    """An estimator, and its L1 and L2 strengths against the weighted sum of the losses."""
    ratio, strength = pick(rng, 0.0, 0.0, 0.5, 1.0), pick(rng, 0.01, 1.0, 1.0, 10.0) * penalised
    if family != "gaussian":
        model = fastlr.LogisticRegression(C=1 / strength if strength else np.inf, l1_ratio=ratio)
    elif not strength:
        model = fastlr.LinearRegression()
    elif ratio == 0:
        model = fastlr.Ridge(strength)
    elif ratio == 1:
        model = fastlr.Lasso(strength / total_weight)
    else:
        model = fastlr.ElasticNet(strength / total_weight, l1_ratio=ratio)
    return model, strength * ratio, strength * (1 - ratio)


def draw(seed):
    rng = np.random.default_rng(seed)
    family, outputs = pick(
        rng,
        *[("binomial", 1)] * 3,
        *[("gaussian", 1), ("multinomial", 3)] * 2,
        ("binomial", 2),
        ("gaussian", 2),
    )
    kind, shape = pick(rng, *KINDS), rng.choice(list(SHAPES), p=[0.72, 0.24, 0.04])
    options = {
        name
        for name in ("weights", "offset", "shares", "factors", "bounds", "standardize", "float32")
        if rng.random() < 0.2
    }
    options -= {"shares"} if family == "gaussian" or (family, outputs) == ("binomial", 2) else set()
    options -= {"float32"} if kind in (timestamps, near_duplicates, units) else set()
    penalised = (
        rng.random() < 0.75 or shape == "large" or (shape == "wide" and family != "gaussian")
    )

    # The anchors span every column that has no penalty, so that no direction separates the classes.
    rows, ordinary, filled = SHAPES[shape]
    anchors = 0 if family == "gaussian" else 6 if penalised else 12
    awkward, signal = kind(rng, rows)
    others = (
        rng.normal(size=(rows, ordinary))
        if rng.random() < 0.7
        else rng.poisson(2, (rows, ordinary)) + 1.0
    )
    others[0 if penalised else anchors :] *= (
        rng.random((rows, ordinary))[0 if penalised else anchors :] < filled
    )
    order = np.r_[:rows, np.tile(np.arange(anchors), 2 if family == "multinomial" else 1)]
    X, signal = np.c_[awkward, others][order], np.c_[signal, others][order]
    shares = "shares" in options
    targets = draw_targets(rng, family, outputs, shares, signal, anchors)
    if kind is huge_cell:
        # Beyond 1e9, softmax may need differences of coefficients that float64 cannot hold.
        X[rows - 1, 0] = pick(rng, 1e6, -1e9, *[1e12, -1e17] * (family != "multinomial"))
    X = X.astype(np.float32 if "float32" in options else float)

    arguments, weights, offset = {}, np.ones(len(X)), np.zeros(targets.shape)
    if "weights" in options:
        arguments["sample_weight"] = weights = rng.lognormal(0, pick(rng, 0.5, 2), len(X))
        weights[rows - 4 : rows - 2] = 0
    if "offset" in options:
        offset = rng.normal(pick(rng, 0, -4), 1, targets.shape)
        arguments["offset"] = offset[:, 0] if outputs == 1 else offset

    model, l1, l2 = draw_penalty(rng, family, penalised, weights.sum())
    model.set_params(
        tol=pick(rng, None, None, 1e-2, 1e-4, 1e-8),
        fit_intercept=rng.random() < 0.8,
        n_jobs=pick(rng, 1, 2),
    )
    if family != "gaussian" and l2 and not l1 and not options & {"factors", "bounds"}:
        model.set_params(solver=pick(rng, "auto", "auto", *SOLVERS))
    width = X.shape[1]
    factors, spreads, (low, high) = (
        np.ones(width),
        np.ones(width),
        np.outer([-1, 1], [np.inf] * width),
    )
    if "factors" in options and penalised:
        factors = rng.choice([0.1, 1.0, 5.0], width)
        factors[: awkward.shape[1]] *= rng.random(awkward.shape[1]) < 0.5
        model.set_params(penalty_factor=factors)
    if "bounds" in options:
        boxes = np.array([[-np.inf, np.inf], [0, np.inf], [-np.inf, 0], [-0.3, 0.2], [0.1, 1]])
        # The last box leaves out 0, which only an ordinary column can bear.
        low, high = boxes[rng.integers(np.where(np.arange(width) < 3, 4, 5))].T
        model.set_params(bounds=(low, high))
    if "standardize" in options and penalised:
        varied = np.sqrt(np.average((X - np.average(X.astype(Long), 0, weights)) ** 2, 0, weights))
        if (varied > 1e-12 * abs(X).max(axis=0)).all():
            spreads = varied
            model.set_params(standardize=True)
    if shares:
        model.set_params(targets="probabilities")

    def with_intercept(values, first):
        return np.r_[first, values].astype(Long)[1 - model.fit_intercept :, None]

    objective = Objective(
        family,
        np.c_[np.ones(len(X)), X].astype(Long)[:, 1 - model.fit_intercept :],
        targets,
        weights.astype(Long),
        offset,
        with_intercept(l1 * factors * spreads, 0),
        with_intercept(l2 * factors * spreads**2, 0),
        with_intercept(low, -np.inf),
        with_intercept(high, np.inf),
    )
    y = targets[:, 0] if outputs == 1 else targets
    if family == "multinomial" and not shares:
        y = targets.argmax(axis=1)
    layouts = [sp.csr_array, sp.csr_array, sp.csc_array, np.array, np.array, np.asfortranarray]
    X = pick(rng, *layouts)(X)
    if seed % DASK_EVERY == DASK_EVERY - 1:
        X = da.from_array(X, ((0, 7, len(y) - 7), -1), name=False, asarray=False)
    settings = {k: v for k, v in model.get_params().items() if k in SHOWN}
    name = f"{family} x {outputs}, {kind.__name__}, {shape}, {type(X).__name__}, {sorted(options)}"
    return Case(f"{type(model).__name__} {settings}, {name}", model, X, y, arguments, objective)


SHOWN = "C", "alpha", "l1_ratio", "tol", "fit_intercept", "solver"


def fitted(case):
    """A named solver need not suit the problem."""
    try:
        return case.model.fit(case.X, case.y, **case.arguments)
    except ValueError as error:
        if "cannot fit this problem" not in str(error):
            raise
    return case.model.set_params(solver="auto").fit(case.X, case.y, **case.arguments)


def coefficients(model):
    W = np.atleast_2d(model.coef_).T
    return (np.vstack([model.intercept_, W]) if model.fit_intercept else W).astype(Long)


def true_gap(case):
    """A lower limit on (F - min F) / min F for the fitted model, and the witness."""
    objective, W = case.objective, coefficients(case.model)
    starts, steps = [W], 60
    if W.size > MOST_MOVED:
        with warnings.catch_warnings(action="ignore"):
            tight = clone(case.model).set_params(tol=1e-11).fit(case.X, case.y, **case.arguments)
        starts, steps = [min(W, coefficients(tight), key=objective.ceiling)], 4
    # Newton's steps crawl where one row has nearly all the curvature, so start without it too.
    sizes = abs(objective.X).max(axis=1)
    if (usual := sizes < 1e4 * np.median(sizes) + 1e4).mean() < 1:
        starts.append(
            replace(objective, weights=objective.weights * usual).minimise(starts[0], steps)
        )
    best = min((objective.minimise(it, steps) for it in starts), key=objective.ceiling)
    least = objective.ceiling(best)
    # An exact fit has a minimum of 0.
    scale = max(least, 1e-9 * objective.ceiling(0 * W))
    return float((objective.limits(W)[0] - least) / scale), best


def fault(case):
    """What is wrong with the fit, if anything."""
    model, objective = case.model, case.objective
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fitted(case)
    W, claimed, tol = coefficients(model), np.max(model.gap_), model.tol or 1e-6
    if not ((objective.low <= W) & (objective.high >= W)).all():
        return "out of bounds"
    gap = true_gap(case)[0]
    figures = f"true gap {gap:.2g}, gap_ {claimed:.2g}, by {model.solver_}"
    if gap > claimed + 1e-13:
        return f"{'silent miss' if gap > tol and not caught else 'gap_ too low'}: {figures}"
    # An exact fit of large columns may need more digits than float64 coefficients have.
    if objective.limits(W)[0] < 1e-9 * objective.ceiling(0 * W) and (gap < -tol or not caught):
        return None
    if caught:
        return f"{'miss' if gap > tol else 'false warning'}: {figures}: {caught[0].message}"
    return None if claimed <= tol else f"gap_ above tol with no warning: {figures}"


@pytest.mark.parametrize("first", range(0, FITS, BATCH))
def test_fits_reach_the_optimum_and_their_certificates_are_true(first):
    cases = {seed: draw(seed) for seed in range(first, first + BATCH)}
    faults = [f"seed {s}: {found}: {c.name}" for s, c in cases.items() if (found := fault(c))]
    assert not faults, "\n".join(faults)


def test_a_huge_cell_in_an_unpenalised_column_of_softmax_is_proved():
    case = draw(3666)
    assert "multinomial x 3, huge_cell" in case.name
    assert fault(case) is None


@pytest.mark.parametrize("seed", range(8))
def test_the_witness_finds_the_optimum_unaided(seed):
    case = draw(seed)
    case.model.set_params(tol=1e-8)
    W = coefficients(fitted(case))
    found = case.objective.minimise(0 * W, iterations=300)
    assert case.objective.ceiling(found) <= case.objective.ceiling(W) * (1 + 1e-7) + 1e-9


if __name__ == "__main__":
    case = draw(int(sys.argv[1]))
    print(case.name, fault(case) or "no fault", *case.model.history_[-20:], sep="\n")
    W = coefficients(case.model)
    print("fit, witness:", np.c_[W, true_gap(case)[1]][:12].astype(float), sep="\n")
