"""The order of the dual solver's visits: ROUNDS shuffled rounds, each with a row at most once."""

from typing import NamedTuple

from fastlr.kernels.dual_steps import GAP, RECORD, WEIGHT
from fastlr.kernels.intrinsics import at, index, sqrt, whole
from fastlr.kernels.types import IntVector, Reals, Vector, entry

ROUNDS = 3
# Neighbouring rows go to one bucket, since they share cache lines.
RUN = 16


class Buckets(NamedTuple):
    """Runs of rows are dealt to a `number` of buckets, so that threads can shuffle one each.

    `visits` is (ROUNDS, number, room), and `lengths` is (ROUNDS, number). `credits` carries each
    row's fraction of a visit. `uniforms` holds 2 * room numbers in [0, 1).
    """

    rows: int
    number: int
    room: int
    records: Reals
    credits: Vector
    uniforms: Reals
    visits: IntVector
    lengths: IntVector


@entry
def draw(buckets: Buckets, first: int, last: int, scale: float, fewest: float, offset: int) -> None:
    """Give a row scale * sqrt(gap) visits on average, within `fewest` and ROUNDS, evenly spaced."""
    visits, apart = buckets.visits, buckets.number * buckets.room
    for bucket in range(first, last):
        start, run = bucket * buckets.room, bucket * RUN
        a, b, c = start, start + apart, start + 2 * apart
        while run < buckets.rows:
            for row in range(run, min(run + RUN, buckets.rows)):
                record = at(buckets.records, RECORD * row)
                rate = max(scale * sqrt(record[GAP]), fewest if record[WEIGHT] else 0.0)
                rate, credit = min(rate * (1 / ROUNDS), 1.0 - 1e-9), buckets.credits[row]
                one, two = whole(credit + rate), whole(credit + 2.0 * rate)
                three = whole(credit + 3.0 * rate)
                buckets.credits[row] = credit + 3.0 * rate - three
                # Writing to every round, and keeping some, saves branches.
                visits[a] = visits[b] = visits[c] = row
                a, b, c = a + one, b + two - one, c + three - two
            run += RUN * buckets.number
        for k in range(ROUNDS):
            number = k * buckets.number + bucket
            length = (a if k == 0 else b if k == 1 else c) - number * buckets.room
            buckets.lengths[number] = length
            uniforms = at(buckets.uniforms, (offset + number * RUN) % buckets.room)
            _shuffle(visits, number * buckets.room, length, uniforms)


def _shuffle(items: IntVector, start: int, count: int, uniforms: Reals) -> None:
    for k in range(1, count):
        own, other = start + k, start + index(whole(uniforms[k] * (k + 1)))
        items[own], items[other] = items[other], items[own]


@entry
def interleave(buckets: Buckets, first: int, last: int, order: IntVector) -> None:
    """Write the visits `first` to `last` of every bucket and round to their places in `order`.

    One bucket after another would be block Gauss-Seidel, which crawls on frequent columns.
    """
    start = index(0)
    for k in range(ROUNDS):
        lowest, highest, place = k * buckets.number, (k + 1) * buckets.number, start
        longest = index(0)
        for number in range(lowest, highest):
            length = index(buckets.lengths[number])
            start, place, longest = start + length, place + min(length, first), max(longest, length)
        for position in range(first, min(last, longest)):
            for number in range(lowest, highest):
                if position < buckets.lengths[number]:
                    order[place] = buckets.visits[number * buckets.room + position]
                    place += 1
