"""Names that come from users' data, made fit to show."""

from collections.abc import Sequence

LISTED_NAMES = 20


def printable(text: str) -> str:
    """On one line, and unable to steer a terminal."""
    if text.isprintable():
        return text
    return "".join(it if it.isprintable() else repr(it)[1:-1] for it in text)


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - LISTED_NAMES:,} more" if len(names) > LISTED_NAMES else ""
    return ", ".join(map(printable, names[:LISTED_NAMES])) + more
