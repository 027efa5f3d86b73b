"""The progress bar, shown in a terminal or in a notebook that has ipywidgets."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec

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
    drawable = find_spec("ipywidgets") is not None if console.is_jupyter else console.is_terminal
    bar = progress.Progress(*columns, console=console, transient=True, refresh_per_second=2)
    task = bar.add_task("", total=total, completed=done)
    if not (shown and drawable):
        yield lambda: None
        return
    with bar:
        yield lambda: bar.advance(task)
