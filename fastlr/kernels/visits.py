"""A shuffled order in which some items come more often than others."""

from fastlr.kernels.intrinsics import index, whole
from fastlr.kernels.types import Ints, IntVector, Reals, Vector, entry

MOST_VISITS = 3


@entry
def draw_visits(
    items: Ints,
    count: int,
    urges: Reals,
    scale: float,
    fewest: float,
    credits: Vector,
    uniforms: Reals,
    offset: int,
    order: IntVector,
) -> int:
    """Shuffle each item into `order` about `scale` times its urge. Return the number of visits.

    `credits` carries the fractions over. `uniforms` holds `count` random numbers in [0, 1).
    """
    total = index(0)
    for i in range(count):
        rate = scale * urges[items[i]]
        credit = credits[i] + (min(rate, MOST_VISITS - 1e-9) if rate > fewest else fewest)
        visits = whole(credit)
        credits[i] = credit - visits
        # Always writing the most visits saves a branch that could not be predicted.
        for k in range(MOST_VISITS):
            order[total + k] = items[i]
        total += visits
    for k in range(1, total):
        offset = offset + 1 if offset + 1 < count else 0
        other = whole(uniforms[offset] * (k + 1))
        order[k], order[other] = order[other], order[k]
    return total
