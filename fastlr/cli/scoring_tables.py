"""A table's rows as a model takes them."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from fastlr.backends.threads import in_order
from fastlr.cli import terminal
from fastlr.cli.arguments import Options, UsageError
from fastlr.cli.batches import Batch
from fastlr.cli.layout import Layout, label_matrix
from fastlr.encoders.encoding import Encoding
from fastlr.encoders.features import encoded_matrix
from fastlr.io.cells import MISSING, column_key
from fastlr.io.tables import Part, TableFile
from fastlr.model import Model


class TableRows:
    """Encodes a file's rows, and then says what in them the model could not use.

    `saved` is the layout that `train` kept, if it made the model.
    """

    def __init__(
        self, model: Model, labels: list[str], saved: dict[str, Any] | None, options: Options
    ) -> None:
        assert model.encoding is not None
        self.model, self.encoding, self.labels = model, model.encoding, labels
        layout = Layout(**saved) if saved else _implied(model, model.encoding, options.texts)
        given = {name: getattr(options, name, None) for name in ("target", "weight", "offset")}
        given["columns"] = options.columns and options.columns.split(",")
        self.layout = layout = replace(layout, **{name: it for name, it in given.items() if it})
        names = layout.columns or []
        bare = [name for name in names if name not in (layout.target, layout.weight)]
        self.headless = [names, bare] if names else []
        if options.verb == "predict":
            layout.target = layout.weight = None
        elif layout.target is None:
            raise UsageError("the model does not say which column is the target; pass --target")
        # A category with a reference level refuses an unseen one by itself.
        is_reference = self.encoding.is_reference
        self.spans = {
            name: span
            for name, span in self.encoding.categories.items()
            if isinstance(name, str) and not is_reference[span].any()
        }
        self.unseen_labels = 0

    def batches(self, file: TableFile) -> Iterator[Batch]:
        layout, notes = self.layout, Counter[str]()

        def choose(columns: list[str]) -> list[str]:
            if layout.weight and column_key(layout.weight) not in map(column_key, columns):
                terminal.warn(f"{file.name} has no column {layout.weight!r}; its rows count alike")
                layout.weight = None
            return layout.needed

        parts = file.parts(replace(layout, weight=None).needed, choose, self.headless)
        for batch, counts in in_order(self._encoded, parts, file.threads):
            self.unseen_labels += counts.pop("", 0)
            notes += counts
            if batch.X.shape[0]:
                yield batch
        if file.blank and layout.target is None:
            notes["have only empty cells, and get no prediction"] = file.blank
        for note, count in notes.items():
            terminal.warn(f"{file.name}: {count:,} row(s) {note}")

    def _encoded(self, part: Part) -> tuple[Batch, Counter[str]]:
        """A batch, and how many rows each note applies to; under "", the unseen labels."""
        batch, rows = self.layout.batch(part)
        table, y = batch.X, batch.y
        counts = Counter(
            {f"have no {self.layout.target!r}, and are left out": len(part.cells) - len(rows)}
        )
        for name, mean in self.layout.means.items():
            if count := table[name].null_count:
                counts[f"lack {name!r}, and take its mean in training"] = count
                place = table.schema.get_field_index(name)
                table = table.set_column(place, name, table[name].fill_null(mean))
        if y is not None:
            y, counts[""] = (
                label_matrix(y, self.labels) if self.model.multilabel else (y.to_numpy(), 0)
            )
        try:
            X = encoded_matrix(table, self.encoding, n_jobs=1)
        except ValueError as error:
            problem = re.sub(
                r"(?<= in row )\d+",
                lambda it: str(part.first + 1 + rows[int(it[0])]),
                str(error),
                count=1,
            )
            raise ValueError(f"{part.name}: {problem}") from None
        totals = X.transposed_times(np.ones(len(rows))) if self.spans else np.zeros(0)
        for name, span in self.spans.items():
            note = f"have a level of {name!r} that training did not see, which adds nothing"
            counts[note] = len(rows) - round(totals[span].sum())
        return batch._replace(X=X, y=y), counts


def _implied(model: Model, encoding: Encoding, texts: str | None) -> Layout:
    """The layout of a model that was fitted in Python."""
    kinds: Any = {
        name: "number" if kind == "numeric_category" else kind
        for name, kind in encoding.kinds.items()
    }
    if encoding.is_lone:
        if texts is None:
            raise UsageError("the model was fitted on a list of strings; name them with --text")
        kinds = {texts: kinds[None]}
    if not all(isinstance(name, str) for name in kinds):
        raise ValueError("the model's columns have no names, so a table cannot be matched to them")
    is_words = model.classes_ is not None and model.classes_.dtype.kind in "OUT"
    layout = Layout(kinds, None, None if model.multilabel else "category" if is_words else "number")
    for name, held in encoding.levels_among([*MISSING, None]).items():
        # A file writes a missing cell as an empty one, so that stays missing if the model has both.
        kept = [it for it in held if it or (it == "" and None not in held)]
        layout.levels[str(texts if name is None else name)] = kept
    if model.classes_ is not None:
        layout.levels[""] = [it for it in model.classes_.tolist() if it and it in MISSING]
    return layout
