"""The row that a step is on, and loading what later steps need while it computes.

A shuffled pass waits on memory. Asking for much at once stalls too, as few misses can be in flight,
so the requests are spread through the loops of a step.
"""

from typing import NamedTuple

from fastlr.kernels.intrinsics import index, prefetch
from fastlr.kernels.types import Indices, Reals, Values


class Visit(NamedTuple):
    """Ranges of entries: this row's; a later row's, to load; a nearer row's, to load lines for.

    With several outputs, the targets and offsets are in the state. `pace` scales an adaptive step
    with its share of the penalty. A dense row has every column, in order.
    """

    start: int
    stop: int
    later: int
    later_stop: int
    near: int
    near_stop: int
    target: float
    offset: float
    weight: float
    pace: float
    dense: bool


def load_values(values: Values, start: int, stop: int) -> None:
    for k in range(start, stop, 8):
        prefetch(values, k)


def load_columns(columns: Indices, start: int, stop: int) -> None:
    for k in range(start, stop, 16):
        prefetch(columns, k)
    prefetch(columns, stop - 1)


def load_line(table: Reals, column: int, length: int) -> None:
    prefetch(table, column * length)
    if length > 2:
        prefetch(table, column * length + length - 1)
    if length > 9:
        prefetch(table, column * length + 8)


def load_lines(columns: Indices, start: int, stop: int, table: Reals, length: int) -> None:
    for k in range(start, stop):
        load_line(table, index(columns[k]), length)
