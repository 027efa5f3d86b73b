"""The progress bar, shown in a terminal or a notebook."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress
from rich.console import Console


@contextmanager
def progress_bar(total: int, done: int, note: str, *, shown: bool) -> Iterator[Callable[[], None]]:
    """Print any note, show the bar, and yield the function that counts one more replicate."""
    console = Console(stderr=True)
    if shown and note:
        console.print(note, markup=False, highlight=False, soft_wrap=True)
    columns = (
        progress.TextColumn("Replicates"),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("gone,"),
        progress.TimeRemainingColumn(),
        progress.TextColumn("left"),
    )
    hidden = not (shown and (console.is_terminal or console.is_jupyter))
    bar = progress.Progress(
        *columns, console=console, transient=True, disable=hidden, refresh_per_second=2
    )
    task = bar.add_task("", total=total, completed=done)
    if hidden:
        yield lambda: None
        return
    with bar:
        yield lambda: bar.advance(task)
