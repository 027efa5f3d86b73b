"""The names that a user gives a report: its title, its columns' words and its reference levels."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from mle_vs_bayes.errors import InputError


@dataclass(frozen=True)
class Naming:
    """The keywords of `build` that every model takes.

    Attributes
    ----------
    title
        The report's heading.
    rename
        Words to show in place of a column, a row or a level, as in "age=Age (years)" or
        "RT=Red-tailed". To say which column's level, write "sex[1]=Male". The CSV files and the
        other options keep the old names. Repeatable.
    reference
        The level of a column that the others are compared with, as in arm=placebo. Repeatable.
    """

    title: str | None = None
    rename: Mapping[str, str] = field(default_factory=dict)
    reference: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not isinstance(self.title, str | None):
            raise InputError(f"title takes text, not {self.title!r}.")
        if not isinstance(self.rename, Mapping) or not all(
            isinstance(part, str) and part.strip() for pair in self.rename.items() for part in pair
        ):
            raise InputError("rename takes text by name, such as {'age': 'Age (years)'}.")
        if not isinstance(self.reference, Mapping) or not all(
            isinstance(name, str) for name in self.reference
        ):
            raise InputError("reference takes a level by column, such as {'arm': 'placebo'}.")


NAMING_OPTIONS = tuple(option.name for option in fields(Naming))
UNNAMED = Naming()
