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

# `team` starts with the numbers of parts and of phases. Then each part has two counters, which lie
# two cache lines apart: of its finished tasks, which all members watch, and of its claimed ones,
# which they leave to its owner if they can. Each is twice the count, plus 1 if the last was stolen.
PARTS = 0
PHASES = 1
SPACING = 32
CLAIMS = 16
# A member that has waited so many turns, of some tens of nanoseconds each, looks for a task to
# steal; and after so many it offers its core at each further turn.
STEALING_TURN = 40
YIELDING_TURN = 200


def next_task(team: IntVector, member: int) -> tuple[int, int]:
    """Wait for a task that may start, and claim it. Return its phase and part, or -1 at the end."""
    parts, turns = team[PARTS], index(0)
    while True:
        # Counters only rise, so every task of the phases before this one has finished.
        phase = load_acquire(team, SPACING) >> 1
        for part in range(1, parts):
            phase = min(phase, load_acquire(team, SPACING * (part + 1)) >> 1)
        if phase >= load_acquire(team, PHASES):
            return index(-1), index(-1)
        for step in range(parts):
            part = member + step if member + step < parts else member + step - parts
            finished, stolen = load_acquire(team, SPACING * (part + 1)), index(step > 0)
            if finished >> 1 == phase and (finished & 1 >= stolen or turns >= STEALING_TURN):
                place = SPACING * (part + 1) + CLAIMS
                if load_acquire(team, place) == finished and compare_exchange(
                    team, place, finished, 2 * phase + 2 + stolen
                ):
                    return index(phase), index(part)
        turns += 1
        if turns < YIELDING_TURN:
            pause()
        else:
            yield_core()


def finish_task(team: IntVector, phase: int, part: int) -> None:
    stolen = load_acquire(team, SPACING * (part + 1) + CLAIMS) & 1
    store_release(team, SPACING * (part + 1), 2 * phase + 2 + stolen)


def end_after(team: IntVector, phase: int) -> None:
    """From inside a task: make this phase the last."""
    store_release(team, PHASES, phase + 1)
