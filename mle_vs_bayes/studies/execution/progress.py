"""The bar that counts a study's replicates."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress
from rich.console import Console

from mle_vs_bayes.progress import drawn


@contextmanager
def progress_bar(total: int, done: int, note: str, *, shown: bool) -> Iterator[Callable[[], None]]:
    """Print any note, show the bar, and yield the function that counts one more replicate."""
    if shown and note:
        Console(stderr=True).print(note, markup=False, highlight=False, soft_wrap=True)
    columns = (
        progress.TextColumn("Replicates"),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("gone,"),
        progress.TimeRemainingColumn(),
        progress.TextColumn("left"),
    )
    with drawn(columns, shown=shown) as bar:
        if bar is None:
            yield lambda: None
            return
        task = bar.add_task("", total=total, completed=done)
        yield lambda: bar.advance(task)
