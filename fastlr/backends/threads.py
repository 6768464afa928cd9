"""Python threads over GIL-free work, combined in a fixed order so that results repeat."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import suppress
from functools import cache, partial
from numbers import Integral
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

import numpy as np

from fastlr.backends.blas import serial_blas
from fastlr.kernels.team import PARTS, PHASES, SPACING

__all__ = ["in_order", "run_parts", "run_team", "serial_blas", "thread_count"]

Part = TypeVar("Part")
Result = TypeVar("Result")


@cache
def _usable(allowed: int | None) -> int:
    """The cores within a container's limits. joblib is slow, so it is asked once an affinity."""
    try:
        import joblib
    except RuntimeError:  # It cannot be imported once the main thread has returned.
        return 1
    return int(joblib.cpu_count())


def _cores() -> int:
    return _usable(len(os.sched_getaffinity(0)) if sys.platform == "linux" else None)


def thread_count(n_jobs: int | None = None) -> int:
    """The threads that `n_jobs` asks for. Negative numbers count back from all cores."""
    if n_jobs is None:
        # joblib and Dask tell each worker its share of the cores through this variable, which
        # may go on to list the threads of nested levels.
        share = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
        return max(1, min(_cores(), int(share))) if share.isdecimal() else _cores()
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs is {n_jobs!r}; give a non-zero integer or None")
    return int(n_jobs) if n_jobs > 0 else max(1, _cores() + 1 + int(n_jobs))


class _Task(Generic[Result]):
    """One call, which the first thread to claim it makes."""

    __slots__ = "error", "finished", "result", "unclaimed"

    def __init__(self, call: Callable[[], Result]) -> None:
        # Popping this list is the claim. A task that stays in a queue then holds no arrays.
        self.unclaimed = [call]
        self.error: BaseException | None = None
        self.finished = threading.Lock()
        self.finished.acquire()

    def run_if_unclaimed(self, caught: type[BaseException] | tuple[()] = ()) -> None:
        try:
            call = self.unclaimed.pop()
        except IndexError:
            return
        try:
            self.result = call()
        except caught as error:
            self.error = error
        del call
        self.finished.release()

    def outcome(self) -> Result:
        """A task that no thread has started runs here, so a busy pool cannot block its callers."""
        self.run_if_unclaimed()
        self.finished.acquire()
        if self.error is not None:
            raise self.error
        return self.result


class _Pool:
    """Threads that help with tasks when they are free. Nobody waits for one to start a task."""

    def __init__(self) -> None:
        self.tasks: SimpleQueue[_Task[Any] | None] = SimpleQueue()
        self.threads: list[threading.Thread] = []

    def offer(self, tasks: Sequence[_Task[Any]], threads: int) -> None:
        if len(self.threads) < threads:
            # No thread can start while the interpreter shuts down, or past the system's limit.
            with suppress(RuntimeError):
                while len(self.threads) < min(threads, max(1, _cores() - 1)):
                    thread = threading.Thread(target=self._serve, name="fastlr", daemon=True)
                    thread.start()
                    self.threads.append(thread)
        for task in tasks if self.threads and threads else ():
            self.tasks.put(task)

    def _serve(self) -> None:
        while task := self.tasks.get():
            serial_blas.limit_this_thread()
            task.run_if_unclaimed(BaseException)
            del task

    def close(self) -> None:
        for _ in self.threads:
            self.tasks.put(None)
        for thread in self.threads:
            # One that is busy with another thread's fit ends later, by itself.
            if thread is not threading.current_thread():
                thread.join(0.1 / len(self.threads))


_pool = cache(_Pool)


def run_parts(work: Callable[[Part], Result], parts: Sequence[Part]) -> list[Result]:
    """`work` on every part at once, the first on this thread."""
    if len(parts) == 1:
        return [work(parts[0])]
    tasks = [_Task(partial(work, part)) for part in parts[1:]]
    try:
        _pool().offer(tasks, len(tasks))
        first = work(parts[0])
        for task in tasks:
            task.run_if_unclaimed()
        return [first, *(task.outcome() for task in tasks)]
    finally:
        for task in tasks:
            task.unclaimed.clear()


def in_order(
    work: Callable[[Part], Result], parts: Iterable[Part], threads: int
) -> Generator[Result, None, None]:
    """A lazy `map` that works up to twice `threads` parts ahead. The caller is one of them."""
    ahead: deque[_Task[Result]] = deque()

    def oldest() -> Result:
        for task in ahead:  # While another thread is on the oldest, this one works on the rest.
            if ahead[0].finished.locked():
                task.run_if_unclaimed(Exception)
        return ahead.popleft().outcome()

    try:
        for part in parts:
            ahead.append(_Task(partial(work, part)))
            _pool().offer([ahead[-1]], threads - 1)
            if len(ahead) > 2 * (threads - 1):
                yield oldest()
        while ahead:
            yield oldest()
    finally:
        for task in ahead:
            task.unclaimed.clear()


def run_team(
    kernel: Callable[..., None],
    parts: int,
    *arguments: Any,
    phases: int = 1 << 60,
    members: int | None = None,
) -> None:
    """Call `kernel(team, member, *arguments)` on up to `members` threads: see kernels/team.py."""
    team = np.zeros(SPACING * (parts + 1), dtype=np.int64)
    team[PARTS], team[PHASES] = parts, phases

    def join(member: int) -> None:
        try:
            kernel(team, member, *arguments)
        finally:
            # If the interpreter raised inside a task, the others must not wait for it.
            team[PHASES] = 0

    run_parts(join, range(members or parts))


def _close_pool() -> None:
    """End the threads: a fork copies none of them, and Python warns of any that it finds."""
    pool = _pool()
    _pool.cache_clear()
    pool.close()


os.register_at_fork(before=_close_pool, after_in_child=_pool.cache_clear)
