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
from fastlr.kernels.coordinate import LONGEST_CHANGE
from fastlr.solvers.proximal.model import EXACT, Model
from fastlr.solvers.proximal.records import Coordinates

# Changes are cut back to this many radii, which leaves room for the projection's.
SHORTENED = 0.8


def lower_bound(model: Model, allowed: float) -> float:
    """The projection may cost about `allowed`. It moves the model on, but not the working set."""
    working, state, loss = model.working, model.working.state, model.working.state.loss
    if not model.solved:
        model.shorten(SHORTENED * state.radius)
        _project(model, allowed)
    change, rows, products = model.dual_step()
    products += state.gradient
    # Rounding in the intercepts' slopes is forgiven, as that in the weights' is.
    rounding = 2.0 * working.rounding * (loss.weight * loss.outputs) ** 0.5
    unbalanced = state.objective.intercept and not np.abs(products[-1]).max() <= rounding
    if unbalanced or not change <= LONGEST_CHANGE * state.radius:
        return 0.0
    own = working.size, working.indices, working.columns, working.coordinates, loss.features
    gap = loss.backend(coordinate.duality_gap)(
        *own, loss.outputs, state.penalties, state.parameters, products, state.loss_value, rows
    )
    return max(0.0, state.value - gap)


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
