"""The covariance in a Summary that version 1 pickled, which names this module and this class."""

import numpy as np

from fastlr.data.matrix import FloatArray


class Covariance:
    """`root` is against the first class; `nulls` may change a score by `slack` through rounding."""

    root: FloatArray
    nulls: FloatArray
    slack: FloatArray

    def directions(self, outputs: int) -> tuple[FloatArray, FloatArray]:
        """The root and the nulls, as `Information` has them."""
        root = np.pad(self.root, [(0, 0), (outputs - self.root.shape[1], 0), (0, 0)])
        nulls = np.kron(self.nulls / np.maximum(self.slack, 1e-100), np.eye(outputs))
        return root, np.asarray(nulls, np.float64).reshape(len(root), outputs, -1)
