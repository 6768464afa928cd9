"""Run the benchmarks, and write their tables and charts into docs/performance.md.

    python -m bench.report [NAME ...]

Each bench/test_NAME.py, and each script bench/NAME.py in SCRIPTS, has the marked region NAME in
the page. With no names, all are run.
"""

import json
import subprocess
import sys
import tempfile
from collections import defaultdict
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path

from fastlr.backends import NAMES
from fastlr.backends.threads import thread_count

BENCH = Path(__file__).parent
PAGE = BENCH.parent / "docs" / "performance.md"
SCRIPTS = ("race", "sweep", "bandwidth")
LIBRARIES = ("numpy", "scipy", "scikit-learn", "numba")


@dataclass
class Timing:
    work: str
    seconds: float
    contestant: str
    target: float | None = None
    against: str | None = None
    figures: dict = field(default_factory=dict)
    rival: "Timing | None" = None

    @property
    def ours(self):
        return self.contestant in (*NAMES, "reference") or self.contestant.startswith("fastlr")

    @property
    def ratio(self):
        return self.rival.seconds / self.seconds


def replace_region(name, text, page=PAGE):
    """Put `text` between the page's marks for `name`, which are added if they are not there."""
    begin, end = f"<!-- begin {name} -->", f"<!-- end {name} -->"
    whole = page.read_text()
    if begin not in whole:
        whole += f"\n## {name.replace('_', ' ').capitalize()}\n\n{begin}\n{end}\n"
    before, after = whole.partition(begin)[0], whole.partition(end)[2]
    page.write_text(f"{before}{begin}\n{text.strip()}\n{end}{after}")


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
    """A table of dicts, whose columns are the first one's keys."""
    names = list(lines[0])
    rows = [names, ["---"] * len(names), *([line.get(n, "") for n in names] for line in lines)]
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in rows)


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
        figures = ", ".join(
            f"{name.replace('_', ' ')} {rounded(value) if isinstance(value, float) else value}"
            for name, value in timing.figures.items()
        )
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
    axes.set_yticks(places, [f"{t.work} ({t.contestant})" for t in timings], fontsize=8)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set(xlabel="speed; ticks are targets, red misses", ylim=(len(timings) - 0.4, -0.6))
    path.parent.mkdir(exist_ok=True)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "fastlr"}):
        figure.savefig(path, metadata={"Date": None})


def write_region(name, results, page=PAGE):
    """Write one file's region from pytest-benchmark's JSON."""
    timings = compared(
        Timing(run["group"], run["stats"]["min"], **run["extra_info"])
        for run in results["benchmarks"]
    )
    machine = results["machine_info"]
    parts = [
        f"`make bench ONLY={name}` on {machine['cpu'].get('brand_raw', machine['machine'])}, "
        f"{thread_count()} threads, {machine['system']}; Python {machine['python_version']}, "
        + ", ".join(f"{library} {version(library)}" for library in LIBRARIES)
        + "."
    ]
    if charted := [timing for timing in timings if timing.target and timing.rival]:
        draw(charted, page.parent / "charts" / f"{name}.svg")
        parts.append(f"![Speed against the targets](charts/{name}.svg)")
    replace_region(name, "\n\n".join([*parts, table(timings)]), page)


def main(names):
    failed = []
    suites = sorted(path.stem.removeprefix("test_") for path in BENCH.glob("test_*.py"))
    for name in names or [*suites, *SCRIPTS]:
        if name in SCRIPTS:
            failed += [name] if subprocess.call([sys.executable, "-m", f"bench.{name}"]) else []
            continue
        with tempfile.TemporaryDirectory() as folder:
            raw = Path(folder, "raw.json")
            arguments = [BENCH / f"test_{name}.py", "-q", "--benchmark-quiet", "--benchmark-json"]
            if subprocess.call([sys.executable, "-m", "pytest", *arguments, raw]):
                failed.append(name)
            elif raw.stat().st_size:
                write_region(name, json.loads(raw.read_text()))
    return f"these benchmarks failed, and keep their old figures: {failed}" if failed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
