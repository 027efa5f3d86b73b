"""The reference levels that the user chose, which hold wherever a model reads categories."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from mle_vs_bayes.errors import InputError, list_choices
from mle_vs_bayes.inputs.columns.select import namesakes


@dataclass(frozen=True)
class _Chosen:
    levels: Mapping[str, Any] = field(default_factory=dict)
    used: set[str] = field(default_factory=set)


_CHOSEN: ContextVar[_Chosen] = ContextVar("references")


@contextmanager
def choosing(levels: Mapping[str, Any]) -> Iterator[None]:
    """Put each column's level first meanwhile, and refuse one that the model never read."""
    token = _CHOSEN.set(chosen := _Chosen(levels))
    try:
        yield
    finally:
        _CHOSEN.reset(token)
    for name in sorted(levels.keys() - chosen.used):
        raise InputError(
            f"--reference names {name!r}, which the model does not take as categories. If its "
            f"numbers are codes, write C({name}) in the formula."
        )


def reference_first(column: pd.Series) -> pd.Series:
    """Return a column of categories with any level that was chosen for it first."""
    chosen = _CHOSEN.get(_Chosen())
    if not (names := namesakes(str(column.name), chosen.levels)):
        return column
    chosen.used.update(names)
    levels, wanted = column.cat.categories, str(chosen.levels[names[0]])
    texts = levels.astype("str").tolist()
    found = namesakes(wanted, texts)
    if not found and levels.dtype.kind in "iuf":
        number = pd.to_numeric(wanted, errors="coerce")
        found = [text for text, level in zip(texts, levels, strict=True) if level == number]
    if len(found) != 1:
        raise InputError(
            f"The reference level of {column.name!r} cannot be {wanted!r}: no row that is used has "
            f"it. {list_choices(wanted, texts)}"
        )
    first = texts.index(found[0])
    return column.cat.reorder_categories(levels.delete(first).insert(0, levels[first]))
