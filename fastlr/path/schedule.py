"""Run several chains of fits on the threads, so that all the threads end together."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator

from fastlr.backends.threads import run_parts


def run_chains(
    chains: Callable[[Callable[[object], None]], Iterable[Iterator[object]]], threads: int
) -> None:
    """Exhaust each iterator. No two threads are in the same one, so none affects a result.

    `chains` is given a function that they should call often, which ends them after Ctrl-C or an
    error on another thread.
    """
    stopped, lock = threading.Event(), threading.Lock()

    def check(_: object) -> None:
        if stopped.is_set():
            raise _Stopped

    waiting = deque(chains(check))

    def work(_: int) -> None:
        chain = None
        try:
            while True:
                check(None)
                with lock:
                    # The last few take turns. Until then, few are begun, as each holds memory.
                    if chain is not None and len(waiting) < threads:
                        waiting.append(chain)
                        chain = None
                    if chain is None and not waiting:
                        return
                    chain = chain or waiting.popleft()
                if next(chain, _ENDED) is _ENDED:
                    chain = None
        except _Stopped:
            pass
        except BaseException:
            stopped.set()
            raise

    try:
        run_parts(work, range(threads))
    finally:
        stopped.set()


_ENDED = object()


class _Stopped(Exception):
    pass
