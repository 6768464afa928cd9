import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal

from fastlr.data.column_major import ColumnMajor
from fastlr.data.inputs import as_matrix


def cells(held):
    result, values = np.zeros((len(held.rows), len(held.columns))), held.values.reshape(-1)
    for j, part in np.ndindex(held.spans.shape[:2]):
        span, (first, last) = slice(*held.spans[j, part]), held.cuts[part : part + 2]
        rows = np.arange(first, last) if held.dense else held.numbers[span]
        assert ((first <= rows) & (rows < last)).all()
        result[rows, j] = values[span] if len(values) else 1.0
    return result


@pytest.mark.parametrize("layout", [np.array, sp.csr_array])
@pytest.mark.parametrize(("dtype", "largest"), [("f8", 5), ("f4", 5), ("f8", 1)])
def test_the_copy_has_the_chosen_cells_before_and_after_rows_are_dropped(layout, dtype, largest):
    rng = np.random.default_rng(0)
    A = (rng.integers(1, largest + 1, (30, 8)) * (rng.random((30, 8)) < 0.4)).astype(dtype)
    rows, columns = np.arange(2, 30), np.array([5, 0, 3])
    held = ColumnMajor(as_matrix(layout(A), "python").checked(), rows, columns, 3)
    assert_array_equal(cells(held), A[rows][:, columns])
    assert held.values.dtype in (dtype, bool)
    for kept in (rng.random(28) < 0.7) & (rows > 12), None:
        kept = np.arange(len(rows)) % 2 == 0 if kept is None else kept
        held.keep(kept)
        rows = rows[kept]
        assert_array_equal(cells(held), A[rows][:, columns])
