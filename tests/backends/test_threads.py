"""The pool, teams in a kernel, and BLAS's limits."""

import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest

from fastlr.backends import blas
from fastlr.backends.threads import in_order, run_parts, run_team, serial_blas, thread_count
from fastlr.kernels.team import end_after, finish_task, next_task


def on_two_threads():
    meeting = threading.Barrier(2, timeout=30)
    return run_parts(lambda part: (meeting.wait(), threading.get_ident())[1], [0, 1])


def test_parts_run_at_once_and_their_results_keep_their_order():
    assert len(set(on_two_threads())) == 2
    nested = run_parts(lambda a: run_parts(lambda b: a * b, range(9)), range(9))
    np.testing.assert_array_equal(nested, np.outer(range(9), range(9)))


def test_an_error_on_another_thread_reaches_the_caller_and_spares_the_pool():
    meeting = threading.Barrier(2, timeout=30)
    with pytest.raises(ZeroDivisionError):
        run_parts(lambda part: (meeting.wait(), 1 / part), [1, 0])
    assert len(set(on_two_threads())) == 2


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_a_lazy_map_keeps_its_order_and_reads_only_a_little_ahead(threads):
    parts = iter(range(100))
    results = in_order(lambda part: 1 / (40 - part), parts, threads)
    assert [next(results) for _ in range(40)] == [1 / (40 - part) for part in range(40)]
    with pytest.raises(ZeroDivisionError):
        next(results)
    assert next(parts) <= 41 + 2 * threads


def test_parts_run_after_the_main_thread_has_returned():
    code = (
        "import threading; from fastlr.backends.threads import run_parts, thread_count\n"
        "def serve():\n"
        "    threading.main_thread().join()\n"
        "    print(run_parts(abs, [-1, -2, -3]), thread_count(-99))\n"
        "threading.Thread(target=serve).start()"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[1, 2, 3] 1\n"


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")
def test_a_fork_finds_none_of_our_threads_and_both_sides_start_new_ones():
    on_two_threads()
    ours = [thread for thread in threading.enumerate() if thread.name == "fastlr"]
    if not (child := os.fork()):
        os._exit(len(set(on_two_threads())))
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 2
    assert ours
    assert not any(thread.is_alive() for thread in ours)
    assert len(set(on_two_threads())) == 2


@pytest.mark.parametrize(("setting", "limit"), [("1", 1), ("1,1", 1), (" 1 ,4", 1), ("x", 10**6)])
def test_the_default_count_is_joblibs_within_openmps_limit(monkeypatch, setting, limit):
    monkeypatch.setenv("OMP_NUM_THREADS", setting)
    assert thread_count() == min(limit, joblib.cpu_count())


def record_tasks(team, member, log, last):
    phase, part = next_task(team, member)
    while part >= 0:
        log.append((phase, part))
        time.sleep(0.001 * (part == phase % 3))
        log.append((phase, part))
        if phase == last:
            end_after(team, phase)
        finish_task(team, phase, part)
        phase, part = next_task(team, member)


@pytest.mark.parametrize(("phases", "last"), [(10, 99), (99, 9)])
def test_a_team_runs_each_task_once_and_ends_a_phase_before_the_next(phases, last):
    log = []
    run_team(record_tasks, 5, log, last, phases=phases)
    assert sorted(log) == sorted([(phase, part) for phase in range(10) for part in range(5)] * 2)
    assert log == sorted(log, key=lambda task: task[0])


def test_a_team_does_not_wait_for_a_member_that_raised_in_its_task():
    def kernel(team, member):
        while (task := next_task(team, member))[1] >= 0:
            if task == (3, 1):
                raise IndexError
            finish_task(team, *task)

    with pytest.raises(IndexError):
        run_team(kernel, 2)


def test_limits_that_belong_to_a_thread_are_restored_by_each_of_two_overlapping_fits(monkeypatch):
    class OpenMpBlas(threading.local):
        num_threads = 8

        def set_num_threads(self, threads):
            self.num_threads = threads

    library = OpenMpBlas()
    libraries = blas._libraries()._replace(per_thread=[library])
    monkeypatch.setattr(blas, "_libraries", lambda: libraries)
    first, second, meeting = serial_blas(), serial_blas(), threading.Barrier(2, timeout=30)
    with ThreadPoolExecutor(1) as other:

        def limits():
            return library.num_threads, other.submit(lambda: library.num_threads).result()

        with first:
            other.submit(second.__enter__).result()
            assert limits() == (1, 1)
            assert run_parts(lambda _: (meeting.wait(), library.num_threads)[1], [0, 1]) == [1, 1]
        other.submit(second.__exit__).result()
        assert limits() == (8, 8)
