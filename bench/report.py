"""Run the benchmarks, and write their results into the docs.

    python -m bench.report [NAME ...]

Each bench/test_NAME.py, and each script bench/NAME.py in SCRIPTS, has a page of tables,
docs/performance/NAME.md, and a row in docs/performance.md. Its docstring is the page's method.
With no names, all are run.
"""

import ast
import json
import platform
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import version
from pathlib import Path
from statistics import median

from cpuinfo import get_cpu_info

from fastlr.backends import NAMES
from fastlr.backends.threads import thread_count

BENCH = Path(__file__).parent
PAGE = BENCH.parent / "docs" / "performance.md"
SCRIPTS = ("race", "choice", "sweep", "sweep_calls", "bandwidth")
LIBRARIES = ("numpy", "scipy", "scikit-learn", "numba")
MISSES_SHOWN = 3


@dataclass
class Timing:
    work: str
    seconds: float
    contestant: str
    target: float | None = None
    against: str | None = None
    figures: dict = field(default_factory=dict)
    # Figures that have a target of their own: the name, the value and the most allowed.
    limits: list = field(default_factory=list)
    rival: "Timing | None" = None

    @property
    def ours(self):
        return self.contestant in (*NAMES, "reference") or self.contestant.startswith("fastlr")

    @property
    def label(self):
        return self.work + f" ({self.contestant})" * (self.contestant != "fastlr")

    @property
    def ratio(self):
        return self.rival.seconds / self.seconds

    def targets(self):
        """For each target that could be judged: whether it is met, and its figures in words."""
        if self.target and self.rival:
            yield self.ratio >= self.target, f"{rounded(self.ratio)}x for {self.target:.3g}x"
        for name, value, most in self.limits:
            yield value <= most, f"{name} {rounded(value)} for at most {rounded(most)}"


def best_time(call, budget=0.02):
    """Of two or more runs, unless one is long."""
    times = []
    while sum(times) < budget or (len(times) < 2 and times[0] < 0.2):
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    return min(times)


def regions(name, page):
    """The page's text before, between and after its marks for `name`."""
    begin, end = f"<!-- begin {name} -->\n", f"<!-- end {name} -->"
    before, _, rest = page.read_text().partition(begin)
    inside, _, after = rest.partition(end)
    return before + begin, inside, end + after


def replace_region(name, text, page=PAGE):
    before, _, after = regions(name, page)
    page.write_text(f"{before}{text.strip()}\n{after}")


def compared(timings):
    """The timings, work by work, with each of ours given its rival."""
    groups = defaultdict(list)
    for timing in timings:
        groups[timing.work].append(timing)
    for group in groups.values():
        for timing in (t for t in group if t.ours):
            named = [t for t in group if t.contestant == timing.against]
            rivals = named if timing.against else [t for t in group if not t.ours]
            timing.rival = min(rivals, key=lambda t: t.seconds, default=None)
    return [timing for group in groups.values() for timing in group]


def duration(seconds):
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= size:
            return f"{rounded(seconds / size)} {unit}"
    return f"{seconds * 1e9:.0f} ns"


def rounded(number):
    return f"{number:,.0f}" if abs(number) >= 100 else f"{number:.3g}"


def markdown(lines):
    """A table of dicts, whose keys are the columns."""
    names = list({name: None for line in lines for name in line})
    rows = [names, ["---"] * len(names), *([line.get(n, "") for n in names] for line in lines)]
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in rows)


def against_target(ratio, target):
    return f"{rounded(ratio)}x; target {target:g}x, {'met' if ratio >= target else '**missed**'}"


def verdicts(timing):
    """The speed and target cells of one row."""
    if timing.rival is None:
        return "", f"{timing.target:.3g}x, no rival ran" if timing.target else ""
    ratio, rival = timing.ratio, timing.rival.contestant
    speed = f"{rounded(ratio)}x {rival}"
    if ratio < 1:
        speed = f"**{rounded(1 / ratio)}x slower** than {rival}"
    if timing.target is None:
        return speed, ""
    return speed, f"{timing.target:.3g}x, {'met' if ratio >= timing.target else '**missed**'}"


def table(timings):
    lines = ["| Work | Contestant | Time | Speed | Target | Figures |", "|---|---|--:|---|---|---|"]
    previous = None
    for timing in timings:
        notes = [
            f"{name.replace('_', ' ')} {rounded(value) if isinstance(value, float) else value}"
            for name, value in timing.figures.items()
        ]
        for name, value, most in timing.limits:
            verdict = "met" if value <= most else "**missed**"
            notes.append(f"{name} {rounded(value)} (at most {rounded(most)}, {verdict})")
        figures = ", ".join(notes)
        work, previous = "" if timing.work == previous else timing.work, timing.work
        cells = work, timing.contestant, duration(timing.seconds), *verdicts(timing), figures
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def draw(timings, path):
    """A bar for each timing, from parity to its ratio, and a tick at its target."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 0.9 + 0.22 * len(timings)), layout="constrained")
    axes, places = figure.subplots(), range(len(timings))
    colours = ["tab:blue" if t.ratio >= t.target else "tab:red" for t in timings]
    axes.barh(places, [t.ratio - 1 for t in timings], left=1, color=colours)
    axes.plot([t.target for t in timings], places, "k|", markersize=12)
    axes.set_yticks(places, [t.label for t in timings], fontsize=8)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set(xlabel="speed; ticks are targets, red misses", ylim=(len(timings) - 0.4, -0.6))
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "fastlr"}):
        figure.savefig(path, metadata={"Date": None})


@cache
def processor():
    return get_cpu_info().get("brand_raw", platform.machine())


def write_page(name, method, tables, timings=(), page=PAGE, chart=True):
    """Write a benchmark's own page, and its row in the summary."""
    folder, title = page.with_suffix(""), name.replace("_", " ").capitalize()
    folder.mkdir(exist_ok=True)
    title = title.upper() if name == "sgd" else title
    parts = [
        f"# {title}",
        method.strip(),
        f"Measured by `make bench ONLY={name}`, with [the common method](../{page.name}#method), "
        f"on {processor()}, {thread_count()} threads, "
        f"{platform.system()}; Python {platform.python_version()}, "
        + ", ".join(f"{library} {version(library)}" for library in LIBRARIES)
        + ".",
    ]
    if chart and (charted := [timing for timing in timings if timing.target and timing.rival]):
        draw(charted, folder / f"{name}.svg")
        parts.append(f"![Speed against the targets]({name}.svg)")
    (folder / f"{name}.md").write_text("\n\n".join([*parts, tables]) + "\n")

    link = f"[{title}]({folder.name}/{name}.md)"
    lines = [line for line in regions("summary", page)[1].splitlines() if link not in line]
    rows = sorted([*lines[2:], f"| {link} | {' | '.join(summary(timings))} |"])
    replace_region("summary", "\n".join([*lines[:2], *rows]), page)


def summary(timings):
    """The cells for the speeds, the count of targets met, and the worst misses."""
    rivalled = sorted((t for t in timings if t.rival), key=lambda t: t.ratio / (t.target or 1))
    ratios = [t.ratio for t in [t for t in rivalled if t.target] or rivalled]
    judged = [
        (t, *it) for t in rivalled + [t for t in timings if not t.rival] for it in t.targets()
    ]
    misses = [f"{t.label}: {words}" for t, met, words in judged if not met]
    more = [f"and {len(misses) - MISSES_SHOWN} more"] * (len(misses) > MISSES_SHOWN)
    return (
        ", ".join(f"{rounded(of(ratios))}x" for of in (min, median, max) if ratios),
        f"{len(judged) - len(misses)} of {len(judged)}" if judged else "",
        "<br>".join(misses[:MISSES_SHOWN] + more),
    )


def write_suite(name, method, results, page=PAGE):
    """Write one file's page from pytest-benchmark's JSON."""
    timings = compared(
        Timing(run["group"], run["stats"]["min"], **run["extra_info"])
        for run in results["benchmarks"]
    )
    write_page(name, method, table(timings), timings, page)


def run(name):
    """Whether the benchmark passed."""
    if name in SCRIPTS:
        return not subprocess.call([sys.executable, "-m", f"bench.{name}"])
    with tempfile.TemporaryDirectory() as folder:
        source, raw = BENCH / f"test_{name}.py", Path(folder, "raw.json")
        arguments = [source, "-q", "--benchmark-quiet", "--benchmark-json", raw]
        if subprocess.call([sys.executable, "-m", "pytest", *arguments]):
            return False
        if raw.stat().st_size:
            method = ast.get_docstring(ast.parse(source.read_text()))
            write_suite(name, method, json.loads(raw.read_text()))
    return True


def main(names):
    failed = []
    suites = sorted(path.stem.removeprefix("test_") for path in BENCH.glob("test_*.py"))
    for name in names or [*suites, *SCRIPTS]:
        began = time.perf_counter()
        failed += [] if run(name) else [name]
        print(f"{name} took {time.perf_counter() - began:.0f} s", flush=True)
    return f"these benchmarks failed, and keep their old figures: {failed}" if failed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
