"""A lower bound on the minimum, from a model's step.

Let L be the loss at the weights w, r its gradient in the scores and D its Hessian. A change d in
the scores, of at most m < 1 radii, gives a dual point u = r + D d. If u sums to zero, as an
intercept needs, then for any t in (0, 1] the objective at w is above the minimum by at most

    (1 - t) L + t (1 + m) d'D d / 2 + [penalty(w) + penalty*(-t X'u) + t w'X'u].

The last part is infinite unless |t X'u| <= l1 for every weight with no L2 term and no bound. A
Newton step nearly achieves that, and its gain cancels nearly all of the middle part. But one
slope that is off by a share of l1 would cost that share of L, and the largest error is hundreds
of times the mean. So u is first projected on the feasible set. That is the model's own problem
again, with the kinks moved to the present weights, and it is quick: only the violators move.
"""

import numpy as np

from fastlr.kernels import coordinate
from fastlr.kernels.coordinate import Coordinates
from fastlr.solvers.proximal.model import EXACT, Model

# A longer change, in radii, leaves no margin for rounding.
LONGEST_CHANGE = 0.9


def lower_bound(model: Model, allowed: float) -> float:
    """The projection may cost about `allowed`. It moves the model on, but not the working set."""
    working, state, loss = model.working, model.working.state, model.working.state.loss
    if not model.solved:
        _project(model, allowed)
    change, curvature, products = model.dual_step()
    products += state.gradient
    # Rounding in the intercepts' slopes is forgiven as that in the weights' is.
    roundings = working.rounding * (loss.weight * loss.outputs) ** 0.5 + 1e-13 * state.scale * (
        state.radius < np.inf
    )
    unbalanced = state.objective.intercept and not np.abs(products[-1]).max() <= roundings
    if unbalanced or not change <= LONGEST_CHANGE * state.radius:
        return 0.0
    c, gap = working.coordinates, loss.backend(coordinate.penalty_gap)
    loss.backend(coordinate.forgive)(
        working.size,
        working.indices,
        working.columns,
        state.penalties,
        c.weights,
        2.0 * c.tolerances,
        products,
    )
    rows = 0.5 * curvature * (1.0 + change / state.radius)
    point = loss.features, loss.outputs, state.penalties, state.parameters, products
    columns, scale = gap(*point, 1.0)
    total = rows + columns if columns >= 0.0 else np.inf
    if scale < 1.0 or columns < 0.0:
        scale *= 1.0 - 1e-15
        if (columns := gap(*point, scale)[0]) >= 0.0:
            total = min(total, (1.0 - scale) * state.loss_value + scale * rows + columns)
    return max(0.0, state.value - total) if total < np.inf else 0.0


def _project(model: Model, allowed: float) -> None:
    """Bring every slope that no bound answers for to within l1, or as near as the L2 term needs."""
    c, size = model.working.coordinates, model.working.size
    # Aiming a share inside the limit costs that share of the L1 term.
    share = min(allowed / (float(c.l1 @ np.abs(c.weights)) + 1e-300), 0.01)
    slack = np.sqrt(c.ridges * (allowed / max(size, 1)))
    margins = np.maximum(share * c.l1, 0.5 * slack)
    lower, upper = (np.where(np.isfinite(bound), 0.0, bound) for bound in (c.lower, c.upper))
    limits = c.l1 + slack - margins
    ahead = Coordinates(
        np.zeros(size),
        c.slopes.copy(),
        limits,
        c.ridges,
        lower,
        upper,
        0.9 * margins + c.tolerances,
    )
    model.minimise(ahead, EXACT)
