"""Draw a validation curve, and above it the coefficients along the path."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import pyplot

from fastlr.data.matrix import FloatArray, outputs_of
from fastlr.data.names import printable
from fastlr.model import Model
from fastlr.path.grid import Grid
from fastlr.path.models import Packed, mean_model
from fastlr.path.selection import Curve

# The coefficients that are drawn, and those of them that are coloured and named.
DRAWN, NAMED = 200, 10


def draw(
    curve: Curve,
    grid: Grid,
    chosen: tuple[int, int],
    score: str,
    folds: Sequence[Sequence[tuple[Any, ...]]],
    like: Model,
) -> Any:
    """`folds` have each fold's models along the chosen path, if they are known."""
    (path, place), grids, penalty = chosen, grid.values, grid.name
    models = [[Packed(*it) for it in each] for each in zip(*folds, strict=True)]
    paths = [f"l1_ratio={ratio:g}" for ratio in grid.ratios]
    paths = paths if len(paths) > 1 else ["mean, with standard error"]
    size = 8, 7 if models else 4
    figure, panels = pyplot.subplots(
        1 + bool(models), sharex=True, figsize=size, layout="constrained"
    )
    axes = panels[-1] if models else panels
    for values, means, errors, label in zip(grids, curve.means, curve.errors, paths, strict=True):
        (line,) = axes.plot(values, means, ".-", label=label, markersize=4)
        axes.fill_between(
            values, means - errors, means + errors, color=line.get_color(), alpha=0.2, lw=0
        )
    best = curve.best()
    axes.plot(grids[best], curve.means[best], "k*", label=f"best: {grids[best]:.3g}")
    for panel in figure.axes:
        panel.grid(alpha=0.25)
        line = panel.axvline(grids[path, place], color="k", linestyle="--", linewidth=1)
    line.set_label(f"chosen: {grids[path, place]:.3g}")
    axes.set(xscale="log", xlabel=f"{penalty} (the penalty weakens to the right)")
    axes.set_ylabel(f"{score}, held out", parse_math=False)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=8)
    if grids[path, 0] > grids[path, -1]:
        axes.invert_xaxis()
    if models:
        _draw_path(panels[0], grids[path], models, place, like)
    return figure


def _draw_path(
    axes: Any, grid: FloatArray, models: Sequence[Sequence[Packed]], place: int, like: Model
) -> None:
    def weights(folds: Sequence[Packed]) -> FloatArray:
        return mean_model(folds, like).weights.reshape(-1)

    # The largest at the chosen penalty come first, and then the largest at the weakest.
    order = np.lexsort((-np.abs(weights(models[-1])), -np.abs(weights(models[place]))))[:DRAWN]
    paths = np.array([weights(folds)[order] for folds in models])
    axes.plot(grid, paths[:, NAMED:], color="0.8", linewidth=0.6)
    lines = axes.plot(grid, paths[:, :NAMED], linewidth=1.4)
    outputs, names = outputs_of(like.weights), like.coef_names_
    kinds = range(outputs) if like.classes_ is None else like.classes_
    labels = [
        printable(names[at // outputs] + (f" ({kinds[at % outputs]})" if outputs > 1 else ""))
        for at in order[:NAMED]
    ]
    # Names are set afterwards, as a legend leaves out those that begin with an underscore.
    style = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False, "fontsize": 8}
    texts = axes.legend(lines, ["name"] * len(lines), **style).get_texts()
    for text, label in zip(texts, labels, strict=True):
        text.set(text=label, parse_math=False)
    axes.set_ylabel("coefficient" + ", mean over the folds" * (len(models[0]) > 1))
    top, shown = (
        axes.secondary_xaxis("top"),
        np.unique(np.linspace(0, len(grid) - 1, 8).astype(int)),
    )
    counts = [np.mean([np.count_nonzero(it.values) for it in models[k]]) for k in shown]
    top.set_xticks(grid[shown], [f"{count:,.0f}" for count in counts])
    top.minorticks_off()
    top.set_xlabel("coefficients that are not 0")
