"""The `Shards` of rows that Dask holds. The rows never come to this process."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cached_property
from typing import Any, NamedTuple

from fastlr.backends import Backend, load_backend
from fastlr.cluster.arrays import Piece, blaming, pieces
from fastlr.data.inputs import as_matrix, is_lazy, require_shape
from fastlr.data.shards import Shard, Sum
from fastlr.data.targets import as_sample_weight


class Named(NamedTuple):
    """Errors in the shard begin with its name."""

    name: str
    shard: Any


class ClusterShards:
    local = None

    def __init__(self, blocks: Any, backend: Backend) -> None:
        self.blocks, self.backend = blocks, backend

    @cached_property
    def _sizes(self) -> tuple[int, int, float, list[int]]:
        return self.total(_sizes)

    @property
    def shape(self) -> tuple[int, int]:
        rows, _, _, widths = self._sizes
        return rows, widths[0]

    @property
    def entries(self) -> int:
        return self._sizes[1]

    def total(self, method: Callable[..., Sum], *arguments: Any) -> Sum:
        return self.blocks.total(_result, method, *arguments)

    def mapped(self, method: Callable[..., Any], *arguments: Any) -> "ClusterShards":
        return ClusterShards(self.blocks.mapped(_changed, method, *arguments), self.backend)

    def check(self) -> None:
        """What no block can tell alone."""
        *_, weight, widths = self._sizes
        if len(set(widths)) > 1:
            raise ValueError(f"the blocks of X differ in width: {sorted(set(widths))}")
        require_shape(self.shape)
        as_sample_weight([weight], 1)


@contextmanager
def opened(
    X: Any, y: Any, sample_weight: Any, offset: Any, backend: str | None, n_jobs: int | None
) -> Iterator[ClusterShards]:
    """X is a Dask array; or open `Blocks` of `Piece`s, which are used up."""
    from fastlr.cluster.blocks import Blocks

    runner = load_backend(backend)
    with Blocks(pieces(X, y, sample_weight, offset)) if is_lazy(X) else nullcontext(X) as blocks:
        # Dask has a task on each of its threads already.
        shards = ClusterShards(blocks.mapped(_checked, runner.name, n_jobs or 1), runner)
        shards.check()
        yield shards


def _checked(piece: Piece, backend: str, threads: int) -> Named:
    def check() -> Shard:
        X = as_matrix(piece.X, backend, threads).checked()
        return Shard.of(X, piece.y, piece.sample_weight, piece.offset, allow_zero=True)

    return Named(piece.name, blaming(piece.name, check))


def _sizes(shard: Shard) -> tuple[int, int, float, list[int]]:
    return shard.shape[0], shard.entries, shard.weight(), [shard.shape[1]]


def _result(block: Named, method: Callable[..., Any], *arguments: Any) -> Any:
    return blaming(block.name, method, block.shard, *arguments)


def _changed(block: Named, method: Callable[..., Any], *arguments: Any) -> Named:
    return Named(block.name, _result(block, method, *arguments))
