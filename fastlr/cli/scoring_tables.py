"""A table's rows as a model takes them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from fastlr.backends.threads import in_order
from fastlr.cli import terminal
from fastlr.cli.arguments import Options, UsageError
from fastlr.cli.batches import Batch
from fastlr.cli.layout import Layout, label_matrix
from fastlr.io.cells import column_key
from fastlr.io.tables import Part, TableFile
from fastlr.model import Model


def layout_of(model: Model, saved: dict[str, Any] | None, options: Options) -> Layout:
    """What training settled, or else what a model from Python implies; then the options."""
    layout = Layout(**saved) if saved else _implied(model, options.texts)
    given = {name: getattr(options, name, None) for name in ("target", "weight", "offset")}
    layout = replace(layout, **{name: it for name, it in given.items() if it})
    if options.columns:
        layout.columns = options.columns.split(",")
    if layout.target is None and options.verb != "predict":
        raise UsageError("the model does not say which column is the target; pass --target")
    return layout


def batches(
    model: Model, labels: list[str], layout: Layout, file: TableFile, labelled: bool
) -> Iterator[tuple[Batch, int]]:
    """Each batch, and how many of its several labels are not among `labels`."""
    names = layout.columns or []
    bare = [name for name in names if name not in (layout.target, layout.weight)]
    layout = replace(layout) if labelled else replace(layout, target=None, weight=None)
    known = replace(layout, weight=None).needed

    is_bare = model.encoding is not None and None in model.encoding.kinds

    def choose(columns: list[str]) -> list[str]:
        if layout.weight and column_key(layout.weight) not in map(column_key, columns):
            terminal.warn(f"{file.name} has no column {layout.weight!r}, so its rows count alike")
            layout.weight = None
        return layout.needed

    def converted(part: Part) -> tuple[Batch, int, int]:
        batch, rows = layout.batch(part)
        y, unseen = batch.y, 0
        if labelled:
            y, unseen = label_matrix(y, labels) if model.multilabel else (y.to_numpy(), 0)
        return (
            batch._replace(X=batch.X.column(0) if is_bare else batch.X, y=y),
            unseen,
            len(part.cells) - len(rows),
        )

    parts, unlabelled = file.parts(known, choose, [names, bare] if names else []), 0
    for batch, unseen, skipped in in_order(converted, parts, file.threads):
        unlabelled += skipped
        if len(batch.X):
            yield batch, unseen
    if unlabelled:
        terminal.warn(f"left out {unlabelled:,} row(s) with no {layout.target!r}")


def _implied(model: Model, texts: str | None) -> Layout:
    kinds: Any = dict(model.encoding.kinds)  # type: ignore[union-attr]
    if None in kinds:
        if texts is None:
            raise UsageError("the model was fitted on a list of strings; name them with --text")
        kinds = {texts: kinds[None]}
    is_words = model.classes_ is not None and model.classes_.dtype.kind in "OUT"
    return Layout(kinds, None, None if model.multilabel else "category" if is_words else "number")
