"""What users pass as `features=`: how to encode each column."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields, replace
from numbers import Integral, Real
from typing import Any, Self, TypeAlias

import numpy as np

MAX_HASH_BITS = 28
MAX_NGRAM = 16
ANALYZERS = ("word", "char", "char_wb")
NORMS = (None, "l1", "l2")


class Description:
    """Settings only: what is learnt from the data is kept in the model."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The settings by name, so that a grid search can try `features__ngram_range`."""
        return dict(vars(self))

    def set_params(self, **settings: Any) -> Self:
        vars(self).update(vars(replace(self, **settings)))  # type: ignore[type-var]
        return self

    def state(self) -> dict[str, Any]:
        """The kind and the settings, as plain values."""
        return {"kind": type(self).__name__.lower(), **vars(self)}

    @staticmethod
    def from_state(state: Mapping[str, Any]) -> "Description":
        settings = dict(state)
        return KINDS[settings.pop("kind")](**settings)

    def __repr__(self) -> str:
        settings = ((it, getattr(self, it.name)) for it in fields(self))  # type: ignore[arg-type]
        changed = (
            f"{it.name}={value!r}" for it, value in settings if repr(value) != repr(it.default)
        )
        return f"{type(self).__name__}({', '.join(changed)})"

    def _require(self, name: str, is_valid: object, expected: str) -> None:
        if not is_valid:
            value = getattr(self, name)
            raise ValueError(f"{type(self).__name__}'s {name} is {value!r}; give {expected}")

    def _require_frequency(self, name: str) -> None:
        value = getattr(self, name)
        is_share = isinstance(value, Real) and 0 <= float(value) <= 1
        is_valid = _is_count(value) if isinstance(value, Integral) else is_share
        self._require(name, is_valid, "a count of rows, or a share of them between 0.0 and 1.0")

    def _require_hashing(self, *excluded: str) -> None:
        if (bits := vars(self)["hash_bits"]) is None:
            return
        is_valid = _is_count(bits) and bits <= MAX_HASH_BITS
        self._require("hash_bits", is_valid, f"None, or an integer from 1 to {MAX_HASH_BITS}")
        for name in self.changed(*excluded):
            self._require(name, False, "it or hash_bits, which keeps no vocabulary, but not both")

    def changed(self, *names: str) -> list[str]:
        """Which of these settings are not at their default. A count of 1 is not the share 1.0."""
        pairs = ((name, getattr(self, name), getattr(type(self), name)) for name in names)
        return [
            name
            for name, value, default in pairs
            if value != default or isinstance(value, Integral) != isinstance(default, Integral)
        ]


@dataclass(repr=False, kw_only=True)
class Text(Description):
    """Tf-idf of words or characters: the matrix of scikit-learn's `TfidfVectorizer`.

    Parameters
    ----------
    analyzer : {"word", "char", "char_wb"}
        A word is two or more letters, digits or underscores. "char_wb" takes characters from
        within each run between white space, with a space at either end.
    ngram_range : (int, int)
        The shortest and longest n-grams, up to 16.
    lowercase : bool
    stop_words : "english", collection of str, or None
        Words to leave out before n-grams are formed.
    min_df, max_df : int or float
        Keep the terms that are in at least, and at most, this count or share of the rows.
    max_features : int, optional
        Keep only the most frequent terms.
    binary : bool
        Count a term once in a row.
    sublinear_tf : bool
        Take 1 + log(count).
    use_idf : bool
        Multiply by 1 + log((1 + rows) / (1 + rows with the term)).
    norm : {"l2", "l1", None}
        Scale each row's terms to a length of 1.
    hash_bits : int, optional
        Keep no vocabulary, and hash the terms into 2**hash_bits columns. At most 28.

    Examples
    --------
    >>> from fastlr import Encoder
    >>> Encoder(Text(ngram_range=(1, 2))).fit(["Free entry!"]).get_feature_names_out().tolist()
    ['entry', 'free', 'free entry']
    """

    analyzer: str = "word"
    ngram_range: tuple[int, int] = (1, 1)
    lowercase: bool = True
    stop_words: str | Collection[str] | None = None
    min_df: float = 1
    max_df: float = 1.0
    max_features: int | None = None
    binary: bool = False
    sublinear_tf: bool = False
    use_idf: bool = True
    norm: str | None = "l2"
    hash_bits: int | None = None

    def __post_init__(self) -> None:
        self._require("analyzer", self.analyzer in ANALYZERS, f"one of {ANALYZERS}")
        self._require("norm", self.norm in NORMS, f"one of {NORMS}")
        sizes, words = self.ngram_range, self.stop_words
        is_pair = isinstance(sizes, tuple | list) and len(sizes) == 2 and all(map(_is_count, sizes))
        is_range = is_pair and sizes[0] <= sizes[1] <= MAX_NGRAM
        self._require("ngram_range", is_range, f"(low, high) with 1 <= low <= high <= {MAX_NGRAM}")
        if words is not None:
            is_listed = isinstance(words, Collection) and all(isinstance(it, str) for it in words)
            is_valid = words == "english" if isinstance(words, str) else is_listed
            self._require("stop_words", is_valid, "'english', a list of strings, or None")
        for name in ("lowercase", "binary", "sublinear_tf", "use_idf"):
            self._require(name, isinstance(getattr(self, name), bool | np.bool_), "True or False")
        self._require_frequency("min_df")
        self._require_frequency("max_df")
        limit = self.max_features
        self._require("max_features", limit is None or _is_count(limit), "a positive integer")
        self._require_hashing("min_df", "max_df", "max_features")

    def state(self) -> dict[str, Any]:
        words = self.stop_words
        words = words if words is None or isinstance(words, str) else sorted(words)
        return super().state() | {"stop_words": words}


@dataclass(repr=False)
class Category(Description):
    """A 0/1 column for each distinct value. A list sets several, and a missing cell has its own.

    Under a tuple of columns, it encodes their combinations.

    Parameters
    ----------
    min_frequency : int or float
        Levels in fewer rows than this count or share are pooled in one column, `<infrequent>`,
        which then takes unseen levels too.
    reference : optional
        The level whose coefficient is held at 0, so that the others are measured from it. By
        default it is the first level in a fit with an intercept and no penalty, and else none.
    hash_bits : int, optional
        Keep no levels, and hash them into 2**hash_bits columns. At most 28.

    Examples
    --------
    >>> from fastlr import Encoder
    >>> rows = [{"zip": 10001, "tags": ["new", "sale"]}, {"zip": 94103, "tags": []}]
    >>> encoder = Encoder({"zip": Category(), "tags": Category()}).fit(rows)
    >>> encoder.get_feature_names_out().tolist()
    ['zip=10001', 'zip=94103', 'tags=new', 'tags=sale']
    """

    min_frequency: float = 1
    reference: Any = None
    hash_bits: int | None = None

    def __post_init__(self) -> None:
        self._require_frequency("min_frequency")
        self._require_hashing("min_frequency", "reference")


@dataclass(repr=False)
class Number(Description):
    """A column that is taken as it is.

    Parameters
    ----------
    missing : {"error", "mean"}
        With "mean", a missing cell takes the training mean, and sets a column of its own.

    Examples
    --------
    >>> from fastlr import Encoder
    >>> rows = [{"age": 20}, {"age": None}, {"age": 40}]
    >>> Encoder({"age": Number(missing="mean")}).fit_transform(rows).toarray().tolist()
    [[20.0, 0.0], [30.0, 1.0], [40.0, 0.0]]
    """

    missing: str = "error"

    def __post_init__(self) -> None:
        self._require("missing", self.missing in ("error", "mean"), "'error' or 'mean'")


KINDS: dict[str, type[Description]] = {"text": Text, "category": Category, "number": Number}
Features: TypeAlias = Description | Mapping[Any, Description | str] | None


def _is_count(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= 1
