"""The `measure` fixture, by which a benchmark tells bench/report.py what it timed."""

import pytest

from bench.apart import peak_megabytes
from bench.datasets import MissingData


class Measure:
    """Times one contestant at one piece of work. A test uses it once."""

    def __init__(self, benchmark):
        self.benchmark = benchmark

    def __call__(self, work, contestant, function, *args, target=None, against=None, rounds=None):
        """Time `function(*args)`, and return its result.

        Parameters
        ----------
        work : str
            What is done. Benchmarks of the same work are compared.
        contestant : str
            Ours are a backend's name, "reference", or begin with "fastlr". Others are peers.
        target : float, optional
            How many times as fast as its rival this contestant of ours should be.
        against : str, optional
            The rival, if it is not the fastest peer.
        rounds : int, optional
            Run exactly this often, with no warm-up. For slow calls.
        """
        self.benchmark.group = work
        self.benchmark.extra_info.update(contestant=contestant, target=target, against=against)
        if rounds:
            return self.benchmark.pedantic(function, args, rounds=rounds)
        return self.benchmark(function, *args)

    @property
    def seconds(self):
        return self.benchmark.stats["min"]

    def note(self, **figures):
        """Show figures beside the time: `note(test_log_loss=0.31)`."""
        self.benchmark.extra_info.setdefault("figures", {}).update(figures)

    def limit(self, name, value, most):
        """Show a figure that has a target of its own: `limit("peak MB", 120, 150)`."""
        self.benchmark.extra_info.setdefault("limits", []).append((name, value, most))

    def note_peak_memory(self, function, *args):
        """Run `function(*args)` again, and note the most that Python and NumPy held for it."""
        self.note(peak_MB=peak_megabytes(function, *args))


@pytest.fixture
def measure(benchmark):
    return Measure(benchmark)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    try:
        return (yield)
    except MissingData as error:
        pytest.skip(str(error))


pytest_runtest_setup = pytest_runtest_call
