"""Blocks of rows that Dask holds, and sums over them.

Each sum is one round: a graph with a task for each part, which is some blocks on one worker, and
a tree of additions. Every task can be run again from the graph, so Dask alone recovers from the
loss of a worker.
"""

import pickle
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import reduce
from itertools import chain
from typing import Any, Self
from uuid import uuid4

import dask
from dask.base import annotate, compute, get_scheduler, persist
from dask.delayed import delayed

from fastlr.backends.threads import serial_blas
from fastlr.data.memory import memory_limit

# Results added by one task, or by the client. More would make the tree shallower, and the one
# that adds them busier.
FAN_IN = 4
# The share of a thread's memory that one part may take. Larger parts mean fewer model-sized
# results a round, but a part is spilled and read back whole.
PART_SHARE = 0.05
# A worker with this much more than its share of the bytes gives blocks away.
OVERLOAD = 1.1
# With no cluster, blocks that would fill more of the memory than this are read again each round.
KEPT_SHARE = 0.4
# A round's graph holds a model-sized vector on purpose.
SETTINGS = {"distributed.admin.large-graph-warning-threshold": "1 TB"}
# Dask's settings are the process's, so fits that overlapped would restore each other's.
_submitting = threading.Lock()


class Part:
    """Blocks that one task works on. They may keep caches, so tasks take turns."""

    def __init__(self, blocks: Iterable[Any]) -> None:
        self.blocks, self.lock = list(blocks), threading.Lock()

    def __sizeof__(self) -> int:
        """Dask decides by this what to spill."""
        buffers: list[pickle.PickleBuffer] = []
        rest = pickle.dumps(self.blocks, 5, buffer_callback=buffers.append)
        return len(rest) + sum(buffer.raw().nbytes for buffer in buffers)

    def __reduce__(self) -> tuple[Any, ...]:
        # Dask may spill a part that a task is changing.
        with self.lock:
            # Dask's own frames would give back arrays that are not aligned.
            return _unpickled, (pickle.dumps(self.blocks, 5),)


class Blocks:
    """Use it in a `with` statement, which frees the cluster's memory however it ends.

    Each of `sources` is a delayed list of blocks. A change of the blocks is sent with the next
    sum, so it costs no round of its own.
    """

    def __init__(self, sources: list[Any]) -> None:
        self._parts = [_task(Part, source) for source in sources]
        self._client: Any = getattr(get_scheduler(collections=self._parts), "__self__", None)
        self._kept = self._changed = True
        self._futures, self._results = list[Any](), list[Any]()

    def __enter__(self) -> Self:
        try:
            if self._client is None:
                self._kept = self._estimated_bytes() < KEPT_SHARE * memory_limit()
            else:
                self._gather_into_parts()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *error: object) -> None:
        self._parts = []
        self._hold([], [])

    def total(self, method: Callable[..., Any], *arguments: Any) -> Any:
        """The sum of `method(block, *arguments)`. Tuples add up by item, and None absorbs all."""
        call = self._call(method, arguments)
        sums = [_task(_sum_over, part, call) for part in self._parts]
        while len(sums) > FAN_IN:
            groups = (sums[first : first + FAN_IN] for first in range(0, len(sums), FAN_IN))
            sums = [_task(_sum, *group) for group in groups]
        return _sum(*self._round(sums))

    def mapped(self, method: Callable[..., Any], *arguments: Any) -> Self:
        """Replace each block by `method(block, *arguments)`."""
        call = self._call(method, arguments)
        self._parts = [_task(_map_over, part, call) for part in self._parts]
        self._changed = True
        return self

    def _round(self, tasks: list[Any]) -> list[Any]:
        """The tasks' results. The same graph makes and keeps the parts, if they have changed."""
        new = self._parts if self._changed and self._kept else []
        start: Any = persist if self._client is None else _submit
        started = start(*new, *tasks, optimize_graph=False)
        if new:
            self._parts, self._changed = list(started[: len(new)]), False
        if self._client is None:
            return list(compute(*started[len(new) :], scheduler="sync"))
        futures = [self._client.futures_of(task)[0] for task in started[len(new) :]]
        # The client sends its messages at intervals, so a release just before a graph delays it.
        self._hold(self._client.futures_of(self._parts) if new else self._futures, futures)
        return list(self._client.gather(futures))

    def _hold(self, parts: list[Any], results: list[Any]) -> None:
        """Release all other futures, which a traceback would keep alive."""
        earlier = self._results + ([] if parts is self._futures else self._futures)
        self._futures, self._results = parts, results
        for future in earlier:
            future.release()

    def _estimated_bytes(self) -> int:
        """Read the first, middle and last parts, and take all to be like the largest."""
        places = list({0, len(self._parts) // 2, len(self._parts) - 1})
        read = persist(*(self._parts[place] for place in places))
        for place, part in zip(places, read, strict=True):
            self._parts[place] = part
        return max(compute(*_sizes(read))) * len(self._parts)

    def _call(self, method: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        """Many tasks share one copy, which the workers fetch from each other."""
        call = pickle.dumps((method, arguments), 5)
        return delayed(call, traverse=False) if len(self._parts) > FAN_IN else call

    def _gather_into_parts(self) -> None:
        """Even out the workers' bytes, and join each one's blocks into as few parts as is safe."""
        sizes = self._round(_sizes(self._parts))
        homes = self._client.who_has(self._futures)
        workers = self._client.scheduler_info(n_workers=-1)["workers"]
        if not workers:  # All were lost just now. Dask waits for more.
            return
        loads = {(name, k): 0 for name, it in workers.items() for k in range(it["nthreads"])}
        most = OVERLOAD * sum(sizes) / len(loads)
        groups: dict[tuple[str, int], list[list[int]]] = defaultdict(lambda: [[]])
        for place in sorted(range(len(sizes)), key=sizes.__getitem__, reverse=True):
            room = most - sizes[place]
            home = homes.get(self._parts[place].key, ())
            near = [slot for slot in loads if slot[0] in home and loads[slot] <= room]
            slot = min(near or loads, key=loads.__getitem__)
            loads[slot] += sizes[place]
            worker = workers[slot[0]]
            limit = PART_SHARE * (worker["memory_limit"] or memory_limit()) / worker["nthreads"]
            if sizes[place] + sum(sizes[other] for other in groups[slot][-1]) > limit:
                groups[slot].append([])
            groups[slot][-1].append(place)
        parts = []
        for (name, _), members in groups.items():
            with annotate(workers=[name], allow_other_workers=True):
                parts += [_task(_joined, *(self._parts[k] for k in it)) for it in members if it]
        self._parts, self._changed = parts, True


def _task(function: Callable[..., Any], *arguments: Any) -> Any:
    """In a group of its own. Dask deals out a large group's tasks with no regard to their data."""
    return delayed(function)(*arguments, dask_key_name=(f"{function.__name__}-{uuid4().hex}", 0))


def _submit(*tasks: Any, **options: Any) -> Any:
    with _submitting, dask.config.set(SETTINGS):
        return persist(*tasks, **options)


def _sizes(parts: Iterable[Any]) -> list[Any]:
    return [_task(Part.__sizeof__, part) for part in parts]


def _unpickled(blocks: bytes) -> Part:
    return Part(pickle.loads(blocks))


def _joined(*parts: Part) -> Part:
    return Part(chain.from_iterable(part.blocks for part in parts))


def _map_over(part: Part, call: bytes) -> Part:
    method, arguments = pickle.loads(call)
    with part.lock, serial_blas():
        return Part(method(block, *arguments) for block in part.blocks)


def _sum_over(part: Part, call: bytes) -> Any:
    method, arguments = pickle.loads(call)
    with part.lock, serial_blas():
        return reduce(_add, (method(block, *arguments) for block in part.blocks))


def _sum(*terms: Any) -> Any:
    return reduce(_add, terms)


def _add(left: Any, right: Any) -> Any:
    if left is None or right is None:
        return None
    return tuple(map(_add, left, right)) if type(left) is tuple else left + right
