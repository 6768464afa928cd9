"""Progress bars, on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress(
    show: bool, label: str, total: float | None = None, unit: str = "it"
) -> Iterator[Callable[..., None]]:
    """Gives `advance(amount, **figures)`. tqdm is imported only when a bar is shown."""
    if not show:
        yield lambda amount=1, **figures: None
        return
    from tqdm.auto import tqdm

    with tqdm(desc=label, total=total, unit=unit, unit_scale=unit in ("B", "row")) as bar:

        def advance(amount: float = 1, **figures: object) -> None:
            bar.set_postfix(figures, refresh=False)
            bar.update(amount)

        yield advance
