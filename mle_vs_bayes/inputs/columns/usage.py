"""Which of a table's columns a model reads, so that a saved result need hold no others."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_USED: ContextVar[dict[str, bool]] = ContextVar("used")


@contextmanager
def recording() -> Iterator[dict[str, bool]]:
    """Yield the names that are read meanwhile, each with whether its text counts as written."""
    token = _USED.set({})
    try:
        yield _USED.get()
    finally:
        _USED.reset(token)


def record(name: object, *, as_written: bool = False) -> None:
    """Note that a column was read."""
    used = _USED.get({})
    used[str(name)] = as_written or used.get(str(name), False)
