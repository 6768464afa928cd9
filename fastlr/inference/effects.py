"""Average marginal effects of a logistic model, and their slopes for the delta method.

With W = diag(p) - p p' for a row, column j moves class k's probability by sum_l W[k, l] b[j, l].
"""

import numpy as np

from fastlr.data.matrix import FloatArray, Matrix


def average_effects(
    X: Matrix, weights: FloatArray, probabilities: FloatArray, slopes: FloatArray, moves: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """The effects, as (columns, classes), and how they change with each of `moves`.

    Parameters
    ----------
    probabilities : ndarray of shape (classes, rows)
    slopes : ndarray of shape (columns, classes - 1, 1 + any)
        The coefficients against the first class, and then their change with each move.
    moves : ndarray of shape (columns + 1, classes - 1, any)
        Changes in the parameters that make the scores, against the first class.
    """
    p, shares, classes = probabilities, weights / weights.sum(), len(probabilities)
    unit = np.eye(classes)[:, :, None]
    mean = np.diag(p @ shares) - (p * shares) @ p.T
    direct = np.einsum("kl,jlr->jkr", mean[:, 1:], slopes)
    effects, changes = direct[..., 0], direct[..., 1:]
    for k in range(classes):
        # The mean of W[k, l], for each later class l, moves with the score of each class m.
        moved = np.empty((classes - 1, moves.shape[2]))
        for l in range(1, classes):  # noqa: E741
            third = p[k] * ((unit[k] - p) * (unit[k, l] - p[l]) - p[l] * (unit[l] - p))[1:] * shares
            sums = np.vstack([X.transposed_times(np.ascontiguousarray(third.T)), third.sum(axis=1)])
            moved[l - 1] = np.tensordot(sums, moves, 2)
        changes[:, k] += slopes[..., 0] @ moved
    return effects, changes
