"""The Summary of a linear or a logistic model, on the rows that it was fitted to."""

from typing import Any

import numpy as np

from fastlr.backends.threads import serial_blas
from fastlr.data.matrix import FloatArray, outputs_of
from fastlr.data.names import listed
from fastlr.inference.contrasts import Contrasts
from fastlr.inference.inputs import MOST_COEFFICIENTS, Rows
from fastlr.inference.optimum import Checker, Constraints, Optimum
from fastlr.inference.sandwich import Errors
from fastlr.inference.summary import Summary, Target
from fastlr.model import Model
from fastlr.problem.information import undetermined

# Targets that each need a covariance of their own may hold this many such matrices in all.
MOST_MATRICES = 8


def summarise(model: Model, rows: Rows, tol: float, errors: Any, cluster: Any) -> Summary:
    likelihoods, limits = rows.likelihoods, rows.limits
    regression, width = model.classes_ is None, len(model.weights)
    kind = Errors.of(errors, cluster, rows.weights, regression)
    if len(limits) * width**2 > MOST_MATRICES * MOST_COEFFICIENTS**2 and not (
        regression and kind.kind == "model"
    ):
        raise ValueError(
            f"summary would need {len(limits):,} covariances of {width:,} columns each, which is "
            "over its limit; fit fewer targets at a time"
        )
    intercept = bool(limits[0].lower[-1] < limits[0].upper[-1])
    penalised = any(each.l2.any() for each in limits)
    weights = model.weights.reshape(width, -1)
    starts = np.hsplit(
        np.vstack([weights, np.resize(model.offsets, weights.shape[1])]), len(limits)
    )
    checker = Checker(rows.X, tol)
    count = rows.weights.sum()
    with serial_blas():
        optima = list(map(checker.optimum, likelihoods, limits, starts))
        used = np.array(list(map(_effective_parameters, optima, limits)))
        losses = np.array([optimum.terms.loss for optimum in optima])
        spare = np.where(count > used, count - used, np.nan)
        noise = np.sqrt(2 * losses / spare) if regression else np.ones(len(optima))
        targets = [_target(kind, *each) for each in zip(optima, used, noise, strict=True)]
        contrasts = Contrasts.of(model, rows.X, rows.weights, intercept)
        names = model.coef_names_ + ["intercept"] * intercept
        coef = np.hstack([contrasts(it.parameters) for it in optima]).T[:, : len(names)]
        std_err = np.hstack([it.errors(contrasts) for it in targets]).T[:, : len(names)]
    with np.errstate(divide="ignore", invalid="ignore"):
        likelihood = (
            -count / 2 * (np.log(4 * np.pi * losses / count) + 1) if regression else -losses
        )
        r_squared = 1 - losses / [each.null_loss(intercept) for each in likelihoods]
    aic, bic = 2 * used - 2 * likelihood, np.log(count) * used - 2 * likelihood
    separating = sorted({int(column) for optimum in optima for column in optimum.separating})
    dependent = [
        [names[column] for column in columns]
        for columns in _dependent(optima, contrasts)
        if not set(columns) <= set(separating)
    ]

    notes = [
        f"Log-likelihood {_figures(likelihood)}. AIC {_figures(aic)}. BIC {_figures(bic)}. "
        + ("R-squared" if regression else "McFadden's R-squared")
        + f" {_figures(r_squared, 4)}."
        + regression
        * f" Noise standard deviation {_figures(noise)}, on {_figures(np.unique(count - used))} "
        "degrees of freedom.",
        _method(kind, regression, penalised, bool(separating)),
    ]
    if kind.kind == "model" and count < kind.rows and count <= used.max():
        notes[-1] += " A weight counts repeats of its row; for survey weights, use errors='HC1'."
    held = np.flatnonzero(np.any([~it.free[:-1].all(axis=1) for it in optima], axis=0))
    for heading, columns in (
        ("Reference levels, held at 0", contrasts.references),
        ("Held at a bound, and taken as known", np.setdiff1d(held, contrasts.references)),
        ("No finite estimate, as the classes are separated by", separating),
    ):
        notes += [f"{heading}: {listed([names[k] for k in columns])}."] * (len(columns) > 0)
    for each in dependent:
        fault = "is always 0" if len(each) == 1 else "depend on each other"
        notes.append(f"Not determined: {listed(each)} {fault}.")

    title, outputs = _labels(model, rows, penalised)
    is_student = regression and not penalised and kind.kind == "model"
    return Summary(
        title,
        "coef",
        names,
        outputs,
        _lone(coef),
        _lone(std_err),
        float(spare.min()) if is_student else np.inf,
        notes,
        log_likelihood=_lone(likelihood),
        aic=_lone(aic),
        bic=_lone(bic),
        r_squared=_lone(r_squared),
        noise_std=_lone(noise),
        dependent=dependent,
        separating=[names[column] for column in separating],
        model=model,
        _targets=targets,
        _contrasts=contrasts,
        _rows=(rows.X, rows.weights),
    )


def _effective_parameters(optimum: Optimum, limits: Constraints) -> float:
    """The trace of the hat matrix, which without a penalty is the rank."""
    root = optimum.whole.lifted_root
    return float(root.shape[2] - limits.l2 @ np.einsum("jkr,jkr->j", root, root))


def _target(kind: Errors, optimum: Optimum, used: float, noise: float) -> Target:
    found = optimum.information
    root, nulls = found.lifted_root, found.nulls
    if kind.kind != "model":
        root, blind = kind.root(optimum, used)
        nulls, noise = np.dstack([nulls, blind]), 1.0
    classes = optimum.terms.probabilities, tuple(optimum.separating.tolist())
    return Target(optimum.parameters, found.lifted_root, root, noise, nulls, *classes)


def _dependent(optima: list[Optimum], contrasts: Contrasts) -> list[tuple[int, ...]]:
    sets = set()
    for found in {optimum.whole for optimum in optima}:
        root, nulls = contrasts(found.lifted_root), contrasts(found.nulls)
        involved = undetermined(root[:, :, None], nulls[..., None]).any(axis=1)
        sets |= {
            tuple(np.flatnonzero(null).tolist()) for null in np.transpose(involved) if null.any()
        }
    return sorted(sets)


def _method(kind: Errors, regression: bool, penalised: bool, separated: bool) -> str:
    if kind.kind != "model":
        return kind.note + penalised * " They leave out the bias that the L2 penalty brings."
    if penalised:
        posterior = "exact Gaussian" if regression else "Laplace approximation to the"
        return f"Errors are those of the {posterior} posterior, with the L2 penalty as the prior."
    if regression:
        return "Errors assume independent noise of one variance."
    if separated:
        return "The likelihood has no maximum. Errors are Wald's, from the rows not separated."
    return "Errors and tests are Wald's, at the maximum of the likelihood."


def _labels(model: Model, rows: Rows, penalised: bool) -> tuple[str, list[str]]:
    """The title, and a name for each row of the coefficients."""
    classes, outputs = model.classes_, outputs_of(model.weights)
    name = rows.names[0] if len(rows.names) == 1 else "y"
    if classes is not None and model.link == "logit":
        labels = [f"{label} against {classes[0]}" for label in classes[1:]]
        title = f"Softmax regression of {name}"
        if outputs == 1:
            title = f"Logistic regression of {name} = {labels[0]}"
    else:
        word = "target" if classes is None else "label"
        labels = rows.names or [f"{word} {k}" for k in range(outputs)]
        method = "Ridge regression" if penalised else "Least squares regression"
        subject = name if outputs == 1 else f"{outputs:,} {word}s"
        title = f"{method if classes is None else 'Logistic regression'} of {subject}"
    title += f", on {np.count_nonzero(rows.weights):,} rows"
    if not np.isin(rows.weights, (0, 1)).all():
        title += f" of total weight {rows.weights.sum():,.7g}"
    return title, labels


def _lone(values: FloatArray) -> Any:
    return values[0] if len(values) == 1 else values


def _figures(values: Any, digits: int = 7) -> str:
    return listed([f"{value:.{digits}g}" for value in values])
