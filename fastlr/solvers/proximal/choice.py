"""Which form a working set's model takes."""

from fastlr.data.matrix import IntArray
from fastlr.solvers import costs
from fastlr.solvers.proximal.gram import GramModel, distinct_columns
from fastlr.solvers.proximal.iterative import block_cost
from fastlr.solvers.proximal.model import Model
from fastlr.solvers.proximal.products import ProductModel
from fastlr.solvers.proximal.state import State
from fastlr.solvers.proximal.sweeps import DENSE_COST, SweptModel
from fastlr.solvers.proximal.working_set import WorkingSet

# Sweeps read each entry about so many times in an iteration, and make so many passes over the rows.
SWEEPS, ROW_PASSES = 12, 20
COPY_PASSES = 4
# The most weights whose Hessian is sent from a cluster in each round: 8 MB.
SENT_SIDE = 1000


def model_of(state: State, indices: IntArray) -> Model:
    """A matrix if it costs less than sweeps should, or than they have so far."""
    loss = state.loss
    whole = loss.family.quadratic and len(indices) == loss.features <= SENT_SIDE
    if state.small or whole or not len(indices):
        return GramModel(WorkingSet(state, indices), 1.0)
    columns = distinct_columns(indices, loss.outputs)[0]
    share = costs.sampled_share(loss, len(columns)) if state.sampled else 1.0
    if loss.local is None:
        working = WorkingSet(state, indices)
        sent = len(columns) * loss.outputs <= SENT_SIDE
        return GramModel(working, share) if sent else ProductModel(working)
    entries = float(loss.column_counts[indices // loss.outputs].sum()) * loss.rows / loss.weight
    sweep = entries * (DENSE_COST if loss.dense else 1.0) + 30 * len(indices) + costs.CALL
    budget = max(SWEEPS * sweep + ROW_PASSES * loss.rows * loss.outputs, state.effort, state.swept)
    # The matrix needs a copy of its columns each time, where a path's sweeps keep theirs.
    if not (state.cold or loss.dense or 2 * len(columns) > loss.features):
        budget -= COPY_PASSES * loss.entries
    if block_cost(state.objective, columns, len(indices), share) < budget:
        return GramModel(WorkingSet(state, indices), share)
    return SweptModel(state, loss.local, indices)
