"""From the labels that the vector functions take, to the mean loss."""

from fastlr.kernels.intrinsics import index, whole
from fastlr.kernels.slopes import slopes
from fastlr.kernels.types import Reals, Vector, entry


@entry
def read_labels(labels: Vector, count: int, classes: int) -> int:
    """Replace each label by its target. Returns the first row with an unknown one, or -1.

    Labels are whole numbers below `classes`; or if that is 1, either 0 and 1 or -1 and 1.
    """
    lowest = 0.0
    if classes == 1:
        negatives = index(0)
        for row in range(count):
            negatives += 1 if labels[row] == -1.0 else 0
        lowest = -1.0 if negatives > 0 else 0.0
    for row in range(count):
        label = labels[row]
        if classes == 1:
            if (label != 1.0) & (label != lowest):
                return row
            labels[row] = max(label, 0.0)
        elif not (0.0 <= label < classes and whole(label) == label):
            return row
    return -1


@entry
def scaled_slopes(
    first: int,
    last: int,
    kind: int,
    targets: Reals,
    scores: Vector,
    outputs: int,
    scale: float,
    losses: Vector,
) -> float:
    """Replace these rows' scores by `scale` times the loss's derivatives. Returns their loss."""
    slopes(first, last, kind, targets, scores, outputs, losses)
    for k in range(first * outputs, last * outputs):
        scores[k] *= scale
    total = 0.0
    for row in range(first, last):
        total += losses[row]
    return total
