"""Show the stage of a long fit, and the share of it that is done."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.util import find_spec

# Whether to show it, or else a function to call with the name of each stage.
type Progress = bool | Callable[[str], object] | None

# Seconds. A fit that is over by then needs no bar.
PATIENCE = 3.0

_ADVANCE: ContextVar[Callable[[float], None] | None] = ContextVar("advance", default=None)
_REMARK: ContextVar[Callable[[str], None] | None] = ContextVar("remark", default=None)


def remark(text: str) -> None:
    """Say why the current stage begins again."""
    if show := _REMARK.get():
        show(text)


def advancer() -> Callable[[float], None] | None:
    """Return the function that sets the stage's share from any thread, if there is a bar."""
    return _ADVANCE.get()


def counted[T](items: Sequence[T]) -> Iterator[T]:
    """Yield the items, as the steps of the current stage."""
    for done, item in enumerate(items):
        if advance := advancer():
            advance(done / len(items))
        yield item


@contextmanager
def stages(
    progress: Progress = True, title: str = "", *, at_once: bool = False
) -> Iterator[Callable[[str], object]]:
    """Yield the function that names each stage. A terminal or a notebook shows them in a bar."""
    if callable(progress):
        yield progress
        return
    from rich import progress as bars
    from rich.console import Console

    console = Console(stderr=True)
    if progress is False or not (console.is_jupyter or console.file.isatty()):
        yield lambda _: None
        return
    if console.is_jupyter and find_spec("ipywidgets") is None:
        console = Console(stderr=True, force_jupyter=False, force_terminal=True)
    text = bars.TextColumn("{task.description}{task.fields[remark]}", markup=False)
    columns = text, bars.BarColumn(20), bars.TaskProgressColumn(), bars.TimeElapsedColumn()
    bar = bars.Progress(*columns, console=console, transient=True, refresh_per_second=4)
    task = bar.add_task(title, total=1, remark="")
    timer = threading.Timer(0 if at_once else PATIENCE, bar.start)
    # A task that is complete would stop its clock.
    token = _ADVANCE.set(lambda share: bar.update(task, completed=min(share, 0.99)))
    remarks = _REMARK.set(lambda text: bar.update(task, remark=f" ({text})"))
    timer.start()
    try:
        yield lambda stage: bar.update(
            task, description=f"{title}: {stage}".lstrip(": "), completed=0, remark=""
        )
    finally:
        timer.cancel()
        timer.join()
        _ADVANCE.reset(token)
        _REMARK.reset(remarks)
        if bar.live.is_started:
            bar.stop()
