"""CSV, TSV and Parquet training files."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict
from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastlr.backends.threads import in_order
from fastlr.cli import terminal
from fastlr.cli.arguments import Options, UsageError
from fastlr.cli.batches import Batch, TrainingData
from fastlr.cli.layout import Layout, cell_error, label_matrix, label_names
from fastlr.encoders.descriptions import Category, Number, Text
from fastlr.encoders.features import training_matrix
from fastlr.io.cells import (
    Kind,
    as_category,
    column_key,
    holds_codes,
    holds_long_ids,
    holds_numbers,
    is_list,
)
from fastlr.io.tables import Part, TableFile
from fastlr.model_file import State

REMEDY = ". If the column does not hold numbers, name it with --category, --text or --drop"
JUDGED_ROWS = 10_000


class TrainingTables(TrainingData):
    """A column's kind is judged from all its rows, or in a stream from the first batch."""

    def __init__(self, options: Options, verbose: bool | None) -> None:
        self.files = [
            TableFile(terminal.source(it), options.threads, verbose) for it in options.files
        ]
        super().__init__(options, [it.name for it in self.files], [it.size for it in self.files])
        self.options, self.threads = options, self.files[0].threads
        self.layout = Layout(columns=options.columns and options.columns.split(","))
        self.named: dict[str, list[str]] = {}
        self.crosses: list[tuple[str, ...]] = []
        self.wanted: list[str] = []
        self.lists: list[str] = []
        self.passes = 0

    def batches(self) -> Iterator[Batch]:
        parts = self._parts()
        first = list(islice(parts, 1))
        if first and not self.layout.kinds:
            self._settle(first, streaming=True)
            self._describe([it for it, kind in self.layout.kinds.items() if kind == "number"])
        yield from self._converted(chain(first, parts))

    def whole(self) -> Batch:
        if parts := list(self._parts()):
            self._settle(parts, streaming=False)
        if self.multilabel:
            lists = (self.layout.batch(part, REMEDY)[0].y for part in parts)
            names = {it for each in lists for it in pc.unique(label_names(each)).to_pylist() if it}
            by_number = sorted(names, key=lambda it: (len(it) if it.isdigit() else np.inf, it))
            self.labels = dict(enumerate(by_number))
        # Each part's text is let go as soon as it is converted.
        X, y, weights, offsets, _ = zip(
            *self._converted(parts.pop(0) for _ in parts[:]), strict=True
        )
        table = pa.concat_tables(X, promote_options="permissive")
        self._describe(self._review(table))
        return Batch(table, *map(_joined, (y, weights, offsets)))

    def state(self) -> State:
        return super().state() | {"table": asdict(self.layout)}

    def _parts(self) -> Iterator[Part]:
        options = self.options
        given = [options.target, *options.text, *options.category, *options.drop]
        known = self.layout.columns or [*given, *",".join(given).split(",")]
        for file in self.files:
            count = 0
            for part in file.parts(known, self._choose, list(filter(None, [self.layout.columns]))):
                count += len(part.cells)
                yield part
            self.note_if_empty(file.name, count)

    def _choose(self, columns: list[str]) -> list[str]:
        """The columns to read. The first file's header says which there are."""
        if self.wanted:
            return self.wanted
        options, layout = self.options, self.layout
        spelled = {column_key(name): name for name in columns} | {it: it for it in columns}

        def own(name: str) -> str:
            return spelled.get(name) or spelled.get(column_key(name), name)

        def listed(text: str) -> list[str]:
            return [own(text)] if own(text) in columns else [own(it) for it in text.split(",")]

        for role in ("target", "weight", "offset", "text", "category", "drop"):
            given = getattr(options, role) or []
            texts = [own(given)] if isinstance(given, str) else chain(*map(listed, given))
            self.named[role] = list(dict.fromkeys(texts))
        self.crosses = [tuple(map(own, cross.split(","))) for cross in options.cross]
        layout.target, layout.weight, layout.offset = (
            next(iter(self.named[role]), None) for role in ("target", "weight", "offset")
        )
        named, crossed = list(chain(*self.named.values())), list(chain(*self.crosses))
        for name in named:
            roles = [f"--{role}" for role, names in self.named.items() if name in names]
            roles += ["--cross"] * (name in crossed and name in layout.needed)
            if len(roles) > 1:
                raise UsageError(f"column {name!r} is given to both {roles[0]} and {roles[1]}")
        # A dropped column is not read, unless a cross needs it or its name is wrong.
        dropped = set(self.named["drop"]).intersection(columns).difference(crossed)
        self.wanted = [
            it for it in dict.fromkeys([*columns, *named, *crossed]) if it not in dropped
        ]
        return self.wanted

    def _settle(self, parts: list[Part], streaming: bool) -> None:
        layout, typed = self.layout, all(part.typed for part in parts)
        cells = {name: [part.cells[name] for part in parts] for name in self.wanted}
        target = cells[layout.target or ""]
        self.lists = [name for name in cells if is_list(cells[name][0])]
        self.multilabel |= is_list(target[0]) and self.has_classes
        if not self.has_classes or _are_quantities(target, typed):
            layout.target_kind = "number"
        else:
            layout.target_kind = "code" if holds_codes(target, typed) else "category"
        layout.target_kind = None if self.multilabel else layout.target_kind

        def kind_of(name: str) -> Kind | None:
            if name in self.named["text"]:
                return "text"
            if name in self.named["category"] or name in self.named["drop"]:
                # Later rows of a CSV stream may hold anything, so its levels stay text.
                may_be_codes = typed or not streaming
                return "code" if may_be_codes and holds_codes(cells[name], typed) else "category"
            numeric = holds_numbers(cells[name], typed)
            crossed = any(name in cross for cross in self.crosses)
            if numeric and crossed and holds_long_ids(cells[name]):
                self.named["category"].append(name)
                return kind_of(name)
            if numeric is False and self.options.hash_bits and name not in self.lists:
                # The encoder takes a hashed column on trust, so it first judges a sample unhashed.
                sample = as_category(cells[name][0][:JUDGED_ROWS])
                training_matrix(pa.table({name: sample}), n_jobs=1)
            return None if numeric is None else "number" if numeric else "category"

        names = [name for name in self.wanted if name not in layout.needed]
        for name, kind in zip(names, in_order(kind_of, names, self.threads), strict=True):
            if kind or any(name in cross for cross in self.crosses):
                layout.kinds[name] = kind or "category"
            else:
                where = f" in its first {len(parts[0].cells):,} rows" * streaming
                terminal.warn(f"column {name!r} has no values{where}, so it is left out")
        if not layout.kinds:
            raise ValueError(f"{self.name}: there are no columns to fit but {layout.target!r}")

    def _describe(self, with_gaps: list[str]) -> None:
        """A category that no option names is left to the encoder, which refuses free text."""
        bits, features = self.options.hash_bits, dict[Any, Any]()
        for name, kind in self.layout.kinds.items():
            if name in self.named["drop"]:
                features[name] = "drop"
            elif kind == "text":
                features[name] = Text(hash_bits=bits)
            elif kind == "number":
                features |= {name: Number("mean")} if name in with_gaps else {}
            elif bits or name in self.named["category"] or name in self.lists:
                features[name] = Category(hash_bits=bits)
        features |= {cross: Category(hash_bits=bits) for cross in self.crosses}
        self.features = features or None

    def _review(self, table: Any) -> list[str]:
        """Say what may be a slip in the table. Returns the numeric columns that have gaps."""
        gaps = []
        for name, kind in self.layout.kinds.items():
            if kind == "number" and (count := table[name].null_count):
                gaps.append(name)
                terminal.warn(f"column {name!r} lacks {count:,} number(s); they take its mean")
            elif kind == "number":
                self.layout.means[name] = pc.mean(table[name]).as_py()
            is_unnamed = kind == "category" and name not in self.named["category"]
            if is_unnamed and name not in self.lists and (twins := _twins(table[name])):
                terminal.warn(f"column {name!r} has both {twins}, which count as two levels")
        return gaps

    def _converted(self, parts: Iterable[Part]) -> Iterator[Batch]:
        self.rows = 0
        read = 0

        def converted(part: Part) -> tuple[Part, Batch, Any]:
            return part, *self.layout.batch(part, REMEDY)

        for part, batch, rows in in_order(converted, parts, self.threads):
            read += len(part.cells)
            if len(rows):
                y = self._label_matrix(batch.y) if self.multilabel else batch.y.to_numpy()
                self._count(y, partial(self._spelling, part, rows, y))
                yield batch._replace(y=y)
        if read > self.rows and not self.passes:
            terminal.warn(f"left out {read - self.rows:,} row(s) with no {self.layout.target!r}")
        self.passes += 1
        self.require_enough()

    def _label_matrix(self, lists: Any) -> Any:
        known = set(self.labels.values())
        for name in pc.unique(label_names(lists)).drop_null().to_pylist():
            if name not in known:
                self.labels[len(self.labels)] = name
        return label_matrix(lists, list(self.labels.values()))[0]

    def _spelling(self, part: Part, rows: Any, y: Any, row: int) -> str:
        target = self.layout.target
        text = str(part.cells[target][rows[row]].as_py())
        if y.dtype.kind == "f" and not y[row].is_integer():
            problem = f"is {text!r}, which is not a whole number, so not a class; pass --regression"
            raise cell_error(part, target, rows[row], problem)
        if text == target and not part.typed and len(self.labels) > 1:
            raise cell_error(part, target, rows[row], "repeats the header; remove that row")
        return text


def _are_quantities(parts: list[Any], typed: bool) -> bool:
    """Whether a target holds numbers but not plain codes: +1 or 2.5. True is a word."""
    first = str(next((it.drop_null()[0] for it in parts if it.null_count < len(it)), ""))
    is_word = first.lower() in ("true", "false")
    return bool(holds_numbers(parts, typed)) and not (is_word or holds_codes(parts, typed))


def _twins(cells: Any) -> str | None:
    """Two levels that differ only in case, width or a last full stop."""
    levels = pc.unique(cells).drop_null()
    keys = pc.utf8_rtrim(pc.utf8_lower(pc.utf8_normalize(levels, "NFKC")), ".")
    counts = pc.value_counts(keys)
    if len(counts) == len(levels):
        return None
    key = counts.field("values").filter(pc.greater(counts.field("counts"), 1))[0]
    return " and ".join(map(repr, levels.filter(pc.equal(keys, key)).to_pylist()[:2]))


def _joined(parts: tuple[Any, ...]) -> Any:
    if parts[0] is None or isinstance(parts[0], np.ndarray):
        return None if parts[0] is None else np.concatenate(parts)
    import scipy.sparse

    return scipy.sparse.vstack(parts, format="csr")
