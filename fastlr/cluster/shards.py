"""The `Shards` of rows that Dask holds. The rows never come to this process."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple

from fastlr.backends import Backend, load_backend
from fastlr.cluster.arrays import Piece, blaming, pieces
from fastlr.data.inputs import as_matrix, is_lazy, require_shape
from fastlr.data.shards import Shard, Sum
from fastlr.data.targets import as_sample_weight

Method = Callable[..., Any]
# So many columns' statistics are small, however few entries a block has.
FEW_COLUMNS = 10_000


class Named(NamedTuple):
    """Errors in the shard begin with its name."""

    name: str
    shard: Any


class ClusterShards:
    """A round takes milliseconds however little it does, so the first also fetches `facts`."""

    local = None

    def __init__(self, blocks: Any, backend: Backend, facts: tuple[Method, ...]) -> None:
        self.blocks, self.backend, self._facts = blocks, backend, facts
        self._known: dict[Method, Any] = {}

    @property
    def shape(self) -> tuple[int, int]:
        rows, _, widths = self.total(_sizes)
        return rows, widths[0]

    @property
    def entries(self) -> int:
        return self.total(_sizes)[1]

    def total(self, method: Callable[..., Sum], *arguments: Any) -> Sum:
        if not self._known:
            calls = dict.fromkeys(self._facts, ()) | {method: arguments}
            results = dict(zip(calls, self.blocks.total(_results, calls), strict=True))
            self._known = {fact: results[fact] for fact in self._facts}
            self._check()
            return results[method]
        if method is Shard.statistics and self._known.get(_few_statistics):
            return self._known[_few_statistics]
        if method in self._facts:
            return self._known[method]
        return self.blocks.total(_result, method, *arguments)

    def mapped(self, method: Method, *arguments: Any) -> "ClusterShards":
        blocks = self.blocks.mapped(_changed, method, *arguments)
        return ClusterShards(blocks, self.backend, (*FACTS, _few_statistics))

    def _check(self) -> None:
        """What no block can tell alone."""
        if len(widths := set(self._known[_sizes][2])) > 1:
            raise ValueError(f"the blocks of X differ in width: {sorted(widths)}")
        require_shape(self.shape)
        as_sample_weight([self._known[Shard.weight]], 1)


@contextmanager
def opened(
    X: Any, y: Any, sample_weight: Any, offset: Any, backend: str | None, n_jobs: int | None
) -> Iterator[ClusterShards]:
    """X is a Dask array; or open `Blocks` of `Piece`s, which are used up."""
    from fastlr.cluster.blocks import Blocks

    runner = load_backend(backend)
    with Blocks(pieces(X, y, sample_weight, offset)) if is_lazy(X) else nullcontext(X) as blocks:
        # Dask has a task on each of its threads already.
        yield ClusterShards(blocks.mapped(_checked, runner.name, n_jobs or 1), runner, FACTS)


def _checked(piece: Piece, backend: str, threads: int) -> Named:
    def check() -> Shard:
        X = as_matrix(piece.X, backend, threads).checked()
        return Shard.of(X, piece.y, piece.sample_weight, piece.offset, allow_zero=True)

    return Named(piece.name, blaming(piece.name, check))


def _sizes(shard: Shard) -> tuple[int, int, list[int]]:
    return shard.shape[0], shard.entries, [shard.shape[1]]


def _few_statistics(shard: Shard) -> Any:
    """A very wide matrix drops its unused columns first."""
    return shard.statistics() if shard.shape[1] <= max(shard.entries, FEW_COLUMNS) else None


FACTS = _sizes, Shard.weight, Shard.sparse_entries


def _results(block: Named, calls: dict[Method, tuple[Any, ...]]) -> tuple[Any, ...]:
    return tuple(_result(block, method, *arguments) for method, arguments in calls.items())


def _result(block: Named, method: Method, *arguments: Any) -> Any:
    return blaming(block.name, method, block.shard, *arguments)


def _changed(block: Named, method: Method, *arguments: Any) -> Named:
    return Named(block.name, _result(block, method, *arguments))
