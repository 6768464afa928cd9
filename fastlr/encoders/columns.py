"""One column of a data frame, as numbers or as categories."""

from typing import Any, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from fastlr.encoders.encoding import NUMBER_TYPES, Level, as_level

Column: TypeAlias = nw.Series[Any]


def holds_numbers(dtype: Any) -> bool:
    return bool(dtype.is_numeric() or dtype == nw.Boolean)


def holds_categories(column: Column) -> bool:
    """Whether to one-hot encode this column. A column of objects is judged by what it holds."""
    if column.dtype in (nw.String, nw.Categorical, nw.Enum):
        return True
    return column.dtype == nw.Object and any(isinstance(cell, str) for cell in column.to_list())


def numbers(column: Column) -> NDArray[Any]:
    """The column as real numbers, with NaN for a missing one."""
    if column.dtype.is_temporal() or column.dtype.is_nested():
        raise TypeError(
            f"column {column.name!r} of X has the type {column.dtype}; "
            "convert it to numbers or to strings"
        )
    array = column.to_numpy()
    if array.dtype.kind in "biuf" and column.dtype not in (nw.Categorical, nw.Enum):
        return array
    cells = np.where(column.is_null().to_numpy(), np.nan, array.astype(object))
    for row, cell in enumerate(cells):
        if not isinstance(cell, NUMBER_TYPES):
            raise ValueError(
                f"column {column.name!r} of X must hold numbers, but has {cell!r} in row {row}"
            )
    return cells.astype(np.float64)


def categories(column: Column) -> tuple[NDArray[Any], list[Level]]:
    """Each row's code, and the level of each code. The last, also known as -1, is None."""
    if column.implementation.is_pandas_like():
        # Narwhals has no factorize, and its nearest calls take several times as long on pandas.
        try:
            codes, distinct = column.to_native().array.factorize()
        except TypeError as error:
            raise TypeError(f"column {column.name!r} of X cannot be categories: {error}") from None
        return codes, [*map(as_level, distinct.tolist()), None]
    if column.dtype in (nw.Categorical, nw.Enum):
        column = column.cast(nw.String)
    found = column.unique().to_list()
    distinct = [level for level in found if level is not None]
    if not distinct:
        return np.full(len(column), -1), [None]
    coded = column.replace_strict(distinct, list(range(len(distinct))), return_dtype=nw.Int32)
    coded = coded.fill_null(-1) if len(distinct) < len(found) else coded
    return coded.to_numpy(), [*map(as_level, distinct), None]


def declared_levels(column: Column) -> list[Level]:
    """The levels that the column's type lists, in its order."""
    if isinstance(column.dtype, nw.Enum):
        return [as_level(level) for level in column.dtype.categories]
    if column.implementation.is_pandas_like():
        return [as_level(level) for level in getattr(column.to_native().dtype, "categories", ())]
    return []
