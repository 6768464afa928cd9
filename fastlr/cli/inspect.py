"""`fastlr inspect`."""

from typing import Any

import numpy as np

from fastlr.cli import terminal
from fastlr.cli.arguments import Options
from fastlr.cli.scoring import Scorer
from fastlr.model import Model

SHOWN_WEIGHTS = 10


def run(options: Options) -> None:
    scorer = Scorer.load(options.model)
    model, state = scorer.model, scorer.state
    fitted = {name: it for name, it in state["attributes"].items() if np.isscalar(it)}
    results = {
        "estimator": state["estimator"] or "Model",
        "format_version": state["version"],
        "features": len(model.weights),
        **({"classes": scorer.labels} if scorer.labels else {}),
        "nonzero_weights": int(np.count_nonzero(model.weights)),
        "intercept": model.offsets.tolist(),
        "settings": {name: _plain(value) for name, value in state["settings"].items()},
        "fit": {name.rstrip("_"): _plain(value) for name, value in fitted.items()},
        "largest_weights": _largest(model),
    }
    terminal.report(results, options.json)


def _plain(value: Any) -> Any:
    return value if isinstance(value, int | float | str | None) else " ".join(repr(value).split())


def _largest(model: Model) -> dict[str, Any]:
    """By feature name or index: a weight for each output."""
    sizes = np.abs(model.weights).max(axis=tuple(range(1, model.weights.ndim)))
    used = np.flatnonzero(sizes)
    if len(used) > SHOWN_WEIGHTS:
        used = used[np.argpartition(-sizes[used], SHOWN_WEIGHTS)[:SHOWN_WEIGHTS]]
    names = range(len(sizes)) if model.encoding is None else model.encoding.names
    order = sorted(used, key=lambda feature: -sizes[feature])
    return {str(names[feature]): model.weights[feature].tolist() for feature in order}
