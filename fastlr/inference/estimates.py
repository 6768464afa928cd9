"""Named estimates with their errors: as arrays, a table, a data frame or a plot."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from fastlr.data.matrix import FloatArray
from fastlr.data.names import printable
from fastlr.inference.table import Table

INCHES_A_LINE = 0.24


@dataclass(frozen=True, eq=False, repr=False)
class Estimates:
    """Figures with standard errors. Print them, or show them in a notebook.

    Attributes
    ----------
    names : list of str
    outputs : list of str
        The classes or targets. If there are several, each array has a row for each.
    coef, std_err, statistic, p_value : ndarray
        An entry for each name. The test is two-sided, against no effect. An estimate that is held
        fixed, or that the data do not determine, has an error of NaN.
    degrees_of_freedom : float
        Those of Student's t; infinite where the statistic is normal.
    title, notes : str, list of str
        What is printed above and below the table.
    """

    title: str
    quantity: str
    names: list[str]
    outputs: list[str]
    coef: FloatArray
    std_err: FloatArray
    degrees_of_freedom: float
    notes: list[str]

    @cached_property
    def statistic(self) -> FloatArray:
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.coef / self.std_err

    @cached_property
    def p_value(self) -> FloatArray:
        tail = special.stdtr(self.degrees_of_freedom, -np.abs(self.statistic))
        return 2 * np.asarray(tail, dtype=np.float64)

    def conf_int(self, alpha: float = 0.05) -> FloatArray:
        """Intervals for `coef` at the level 1 - alpha, with (low, high) along a last axis."""
        return self._interval(self.coef, self.std_err, alpha)

    def to_frame(self, alpha: float = 0.05) -> Any:
        """A pandas frame of `coef`, `std_err`, `statistic`, `p_value`, `low` and `high`.

        Its index is the name, or (output, name) if there are several outputs.
        """
        import pandas as pd  # type: ignore[import-untyped]

        index = pd.Index(self.names, name="name")
        if self.coef.ndim == 2:
            index = pd.MultiIndex.from_product([self.outputs, index], names=["output", "name"])
        columns = ["coef", "std_err", "statistic", "p_value", "low", "high"]
        return pd.DataFrame(self._figures(alpha).reshape(-1, 6), index, columns)

    def plot(self, alpha: float = 0.05, most: int = 40) -> Any:
        """Draw the intervals on a new Matplotlib figure, and return it.

        The intercept is left out, and so are all but the `most` names with the largest statistics.
        """
        from matplotlib import pyplot

        figures = self._figures(alpha)
        strengths = np.nan_to_num(np.abs(figures[..., 2])).max(axis=0)[: self._features]
        shown = np.sort(np.argsort(-strengths, kind="stable")[:most])
        height = 1.5 + INCHES_A_LINE * len(shown) * (1 + len(figures)) / 2
        figure, axes = pyplot.subplots(figsize=(7.5, min(height, 40)), layout="constrained")
        lines = []
        for number, (coef, error, _, _, low, high) in enumerate(figures[:, shown].swapaxes(1, 2)):
            places = np.arange(len(shown)) + 0.7 * ((number + 0.5) / len(figures) - 0.5)
            known, colour = ~np.isnan(error), f"C{number}"
            axes.hlines(places[known], low[known], high[known], colour)
            lines += axes.plot(coef[known], places[known], "o", color=colour, markersize=4)
            # A hollow point is a reference level, or a coefficient that is held at 0.
            held = ~known & (coef == self._no_effect)
            axes.plot(coef[held], places[held], "o", color=colour, markersize=4, fillstyle="none")
            for place in places[~known & ~held]:
                style: Any = {"va": "center", "size": 8, "transform": axes.get_yaxis_transform()}
                axes.text(0.02, place, "not determined", color=colour, **style)
        axes.axvline(self._no_effect, color="0.5", linewidth=0.8, zorder=0)
        labels = [printable(self.names[k]) for k in shown]
        axes.set_yticks(range(len(shown)), labels, parse_math=False)
        axes.set_ylim(len(shown) - 0.4, -0.6)
        axes.grid(alpha=0.25)
        some = f"; the {most} strongest of {len(strengths):,}" * (most < len(strengths))
        axes.set_xlabel(f"{self.quantity}, with {100 * (1 - alpha):g}% interval{some}")
        figure.suptitle(printable(self.title), size=10, parse_math=False)
        if len(figures) > 1:
            # Names are set afterwards, as a legend leaves out those that begin with an underscore.
            legend = figure.legend(lines, ["name"] * len(lines), loc="outside right center")
            for text, name in zip(legend.get_texts(), self.outputs, strict=True):
                text.set(text=printable(name), parse_math=False)
        return figure

    @property
    def _no_effect(self) -> float:
        return 0.0

    @property
    def _features(self) -> int:
        return len(self.names) - (self.names[-1:] == ["intercept"])

    def _interval(self, centre: FloatArray, errors: FloatArray, alpha: float) -> FloatArray:
        if not 0 < alpha < 1:
            raise ValueError(f"alpha is {alpha!r}; give a number between 0 and 1, such as 0.05")
        margin = -special.stdtrit(self.degrees_of_freedom, alpha / 2) * errors
        return np.stack([centre - margin, centre + margin], axis=-1)

    def _figures(self, alpha: float) -> FloatArray:
        """The table's numbers, as (outputs, names, 6)."""
        tests = np.stack([self.coef, self.std_err, self.statistic, self.p_value], axis=-1)
        return np.concatenate([tests, self.conf_int(alpha)], axis=-1).reshape(
            -1, len(self.names), 6
        )

    def _table(self) -> Table:
        letter = "z" if self.degrees_of_freedom == np.inf else "t"
        heads = [self.quantity, "std err", letter, f"P>|{letter}|", "2.5%", "97.5%"]
        labels = self.outputs if self.coef.ndim == 2 else [""]
        sections = list(zip(labels, self._figures(0.05), strict=True))
        return Table(self.title, heads, self.names, sections, self.notes)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> FloatArray:
        return np.array(self.coef, dtype=dtype, copy=copy)

    def __repr__(self) -> str:
        return self._table().text()

    def _repr_html_(self) -> str:
        return self._table().html()


@dataclass(frozen=True, eq=False, repr=False)
class Ratios(Estimates):
    """The exponentials of `logs`. Their tests and intervals are made on the log scale."""

    logs: Estimates

    @cached_property
    def statistic(self) -> FloatArray:
        return self.logs.statistic

    @np.errstate(over="ignore")
    def conf_int(self, alpha: float = 0.05) -> FloatArray:
        return np.exp(self.logs.conf_int(alpha))

    def plot(self, alpha: float = 0.05, most: int = 40) -> Any:
        from matplotlib.ticker import LogLocator, NullFormatter

        figure = super().plot(alpha, most)
        axes = figure.axes[0]
        axes.set_xscale("log")
        low, high = axes.get_xlim()
        if 10 < high / low < 1e4:
            axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter("{x:g}" if high / low <= 10 else NullFormatter())
        return figure

    @property
    def _no_effect(self) -> float:
        return 1.0
