"""Dask arrays as blocks of whole rows."""

import sys
from collections.abc import Callable
from itertools import accumulate
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from fastlr.data.inputs import is_lazy, is_sparse, require_unmasked, shape_of


class Piece(NamedTuple):
    """One block of the caller's data, not yet checked. Errors in it begin with `name`."""

    name: str
    X: Any
    y: Any
    sample_weight: Any = None
    offset: Any = None


def is_distributed(X: Any) -> bool:
    """Whether X is a Dask array, or blocks that the workers have read already."""
    module = sys.modules.get("fastlr.cluster.blocks")
    return is_lazy(X) or (module is not None and isinstance(X, module.Blocks))


def as_target(y: Any) -> Any:
    """y as an array, without computing it if it is Dask's."""
    if hasattr(type(y), "to_dask_array"):
        # Dask's own conversion warns of pandas' categories and nullable types.
        return y.map_partitions(np.asarray)
    require_unmasked(y, "y")
    return y if is_lazy(y) or is_sparse(y) else np.asarray(y)


def computed(y: Any) -> Any:
    """y in memory, for rows that are."""
    return _unboxed(y.compute()) if is_lazy(y) else y


def pieces(X: Any, y: Any, sample_weight: Any, offset: Any = None) -> list[Any]:
    """A delayed Piece for each block of X's rows."""
    from dask.delayed import delayed

    X = _whole_rows(X)
    given = {"y": y, "sample_weight": sample_weight, "offset": offset}
    columns = [_split_like(X, column, name) for name, column in given.items()]
    names = map(_name, range(X.numblocks[0]), accumulate(X.chunks[0], initial=0))
    return [delayed(_piece)(*it) for it in zip(names, X.to_delayed()[:, 0], *columns, strict=True)]


def map_rows(function: Callable[[Any], Any], X: Any) -> Any:
    """The Dask array of `function`'s results, which have a row for each row of X."""
    from dask.delayed import delayed

    X = _whole_rows(X)
    empty = function(np.empty((0, X.shape[1])))
    rest = [(size,) for size in empty.shape[1:]]
    return X.map_blocks(
        _apply,
        delayed(_Callable(function)),
        chunks=(X.chunks[0], *rest),
        drop_axis=[] if rest else [1],
        meta=empty,
    )


class _Callable:
    """Dask would take a bare function in a graph for a task."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self.function = function


def _apply(block: Any, wrapped: _Callable, block_id: tuple[int, ...] = (0,)) -> Any:
    return blaming(f"block {block_id[0]}", wrapped.function, _usable(block))


def blaming(name: str, function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function whose errors count rows from the start of the block `name`."""
    try:
        return function(*arguments)
    except (ValueError, TypeError) as error:
        kind = ValueError if isinstance(error, ValueError) else TypeError
        raise kind(f"{name}: {error}") from None


def _piece(name: str, X: Any, y: Any, sample_weight: Any, offset: Any) -> list[Piece]:
    return [Piece(name, _usable(X), _unboxed(_usable(y)), sample_weight, offset)]


def _unboxed(y: Any) -> Any:
    """Dask gives pandas' categories and nullable numbers as objects."""
    if y is None or is_sparse(y) or (y := np.asarray(y)).dtype != object:
        return y
    if not y.size:
        # The type that changes no other when the blocks' classes are joined.
        return y.astype(bool)
    return np.array(y.tolist()) if all(isinstance(it, Real | np.bool_) for it in y.flat) else y


def _usable(block: Any) -> Any:
    """Convert the `sparse` package's blocks. Realign those that came by network, once for all."""
    if hasattr(block, "to_scipy_sparse"):
        return block.to_scipy_sparse()
    return block.copy() if isinstance(block, np.ndarray) and not block.flags.aligned else block


def _name(block: int, first: float) -> str:
    return f"block {block}" + ("" if np.isnan(first) else f", which starts at row {first}")


def _whole_rows(X: Any) -> Any:
    if X.ndim != 2:
        shape_of(X)
    if np.isnan(X.shape[1]):
        raise ValueError("X has an unknown number of columns; call X.compute_chunk_sizes() first")
    return X.rechunk({1: -1}) if X.numblocks[1] > 1 else X


def _split_like(X: Any, column: Any, name: str) -> list[Any]:
    """A block of `column` for each of X's."""
    import dask.array

    if column is None or np.isscalar(column):
        return [column] * X.numblocks[0]
    if not is_lazy(column := as_target(column)):
        column = column.toarray() if is_sparse(column) else column
        column = dask.array.from_array(column, chunks=-1, name=False)
    if column.ndim not in (1, 2):
        raise ValueError(f"{name} has shape {column.shape}; it needs an entry for each row of X")
    if not np.isnan(X.shape[0] + column.shape[0]):
        if len(column) != len(X):
            raise ValueError(
                f"X and {name} have inconsistent numbers of samples: X has {len(X)} rows, and "
                f"{name} has shape {column.shape}"
            )
        column = column.rechunk({0: X.chunks[0]})
    elif column.numblocks[0] != X.numblocks[0]:
        raise ValueError(
            f"X has {X.numblocks[0]} blocks of rows and {name} has {column.numblocks[0]}, and some "
            "have unknown sizes, so they cannot be matched; call compute_chunk_sizes() on them"
        )
    return list((column.rechunk({1: -1}) if column.ndim == 2 else column).to_delayed().flat)
