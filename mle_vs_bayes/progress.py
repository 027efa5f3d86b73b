"""Show the stage of a long fit, and the share of it that is done."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rich import progress as bars

# Whether to show it, or else a function to call with the name of each stage.
type Progress = bool | Callable[[str], object] | None

# Seconds. A fit that is over by the first needs no bar, which is redrawn after each of the second.
PATIENCE, FRAME = 3.0, 0.25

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

    text = bars.TextColumn("{task.description}{task.fields[remark]}", markup=False)
    columns = text, bars.BarColumn(20), bars.TaskProgressColumn(), bars.TimeElapsedColumn()
    with drawn(columns, shown=progress is not False, after=0 if at_once else PATIENCE) as bar:
        if bar is None:
            yield lambda _: None
            return
        task = bar.add_task(title, total=1, remark="")
        # A task that is complete would stop its clock.
        token = _ADVANCE.set(lambda share: bar.update(task, completed=min(share, 0.99)))
        remarks = _REMARK.set(lambda text: bar.update(task, remark=f" ({text})"))
        try:
            yield lambda stage: bar.update(
                task, description=f"{title}: {stage}".lstrip(": "), completed=0, remark=""
            )
        finally:
            _ADVANCE.reset(token)
            _REMARK.reset(remarks)


@contextmanager
def drawn(
    columns: Sequence["bars.ProgressColumn"], *, shown: bool, after: float = 0
) -> Iterator["bars.Progress | None"]:
    """Yield a bar that appears `after` some seconds and is erased at the end, if it can be seen."""
    from rich import progress as bars
    from rich.console import Console

    console, over = Console(stderr=True), threading.Event()
    if not (shown and (console.is_jupyter or console.file.isatty())):
        yield None
        return
    bar = bars.Progress(*columns, console=console, transient=True, refresh_per_second=1 / FRAME)

    def draw() -> None:
        if after and over.wait(after):
            return
        if not console.is_jupyter:
            with bar:
                over.wait()
            return
        from IPython.display import DisplayHandle  # Rich's own way needs ipywidgets.

        output: Any = DisplayHandle()
        output.display(bar.make_tasks_table(bar.tasks))
        while not over.wait(FRAME):
            output.update(bar.make_tasks_table(bar.tasks))
        output.update({"text/plain": ""}, raw=True)

    thread = threading.Thread(target=draw)
    thread.start()
    try:
        yield bar
    finally:
        over.set()
        thread.join()
