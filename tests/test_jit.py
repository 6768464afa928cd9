import numpy as np
import pytest

from fastlr import jit, reference


@pytest.mark.parametrize("stride", [1, 2])
def test_numba_row_kernels_match_the_reference(stride):
    values, columns = np.float32([9, 1.5, -2]).repeat(stride), np.int32([1, 2, 0]).repeat(stride)
    row, x = (values[::stride], columns[::stride], 1, 3), {2: 1.5, 0: -2.0}
    w, expected = np.array([0.5, 1.0, -1.0]).repeat(stride)[::stride], [0.5, 1.0, -1.0]
    assert jit.row_dot(*row, w) == reference.sparse_dot(x, expected)
    jit.row_add(*row, w, 2.0)
    reference.sparse_add(x, expected, 2.0)
    assert jit.row_sgd_step(*row, w, 0, 0.1) == pytest.approx(
        reference.sgd_step(x, 0, expected, 0.1)
    )
    assert w == pytest.approx(expected)
