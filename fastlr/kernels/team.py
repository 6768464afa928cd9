"""Let several threads run one kernel, in phases with a barrier after each.

A phase has `parts` tasks. They belong to the data, not to the threads: a member takes the task
of its own number, and then any that is unclaimed. So one thread alone can run them all, to the
same bits, and nobody waits for a thread that has no core unless it is inside a task. A kernel
must therefore keep what passes from one task to the next in arrays, never in locals:

    phase, part = next_task(team, member)
    while part >= 0:
        ...
        finish_task(team, phase, part)
        phase, part = next_task(team, member)

`backends.threads.run_team` makes `team` and starts the members.
"""

from fastlr.kernels.intrinsics import (
    compare_exchange,
    index,
    load_acquire,
    pause,
    store_release,
    yield_core,
)
from fastlr.kernels.types import IntVector

# `team` starts with the numbers of parts and of phases. Then each part has a counter: 2 * phase
# while its task is free, and one more while it runs. They lie two cache lines apart.
PARTS = 0
PHASES = 1
SPACING = 16
# A member that has waited this many turns, some microseconds, offers its core at each further one.
SPINS = 200


def next_task(team: IntVector, member: int) -> tuple[int, int]:
    """Wait for a task that may start, and claim it. Return its phase and part, or -1 at the end."""
    parts, turns = team[PARTS], index(0)
    while True:
        lowest, part = load_acquire(team, SPACING * (member + 1)), member
        for step in range(1, parts):
            other = member + step if member + step < parts else member + step - parts
            counter = load_acquire(team, SPACING * (other + 1))
            if counter < lowest:
                lowest, part = counter, other
        # Counters only rise, so every task of the phases before this one has finished.
        phase = lowest >> 1
        if phase >= load_acquire(team, PHASES):
            return index(-1), index(-1)
        if lowest & 1 == 0:
            if compare_exchange(team, SPACING * (part + 1), lowest, lowest + 1):
                return index(phase), index(part)
        elif turns < SPINS:
            pause()
            turns += 1
        else:
            yield_core()


def finish_task(team: IntVector, phase: int, part: int) -> None:
    store_release(team, SPACING * (part + 1), 2 * phase + 2)


def end_after(team: IntVector, phase: int) -> None:
    """From inside a task: make this phase the last."""
    store_release(team, PHASES, phase + 1)
