"""One column's values in each of two groups, which may be matched in pairs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from mle_vs_bayes.annotation import Predictor
from mle_vs_bayes.errors import InputError, list_choices
from mle_vs_bayes.inputs.columns import categories, select


@dataclass(frozen=True)
class TwoGroups:
    """The complete rows of a table.

    Attributes
    ----------
    values, groups
        Each row's value, and its group as one of two categories.
    dropped, notes
        The number of rows that were left out, and remarks for the report.
    """

    values: pd.Series
    groups: pd.Series
    dropped: int = 0
    notes: tuple[str, ...] = ()

    @property
    def labels(self) -> list[str]:
        """The first group's label, and then the second's."""
        return [str(label) for label in self.groups.cat.categories]

    @property
    def second(self) -> np.ndarray:
        """1 in the rows of the second group, and 0 in those of the first."""
        return self.groups.cat.codes.to_numpy(dtype=float)

    def split(self, values: Any) -> list[np.ndarray]:
        """Return the first group's part of an array, and then the second's."""
        return [np.asarray(values)[self.second == code] for code in (0, 1)]

    def predictor(
        self, response: str, observed: np.ndarray, outcome: str | None = None
    ) -> Predictor:
        """Let a model predict, from its `pm.Data` ``second`` and its Deterministic ``expected``."""
        name, levels = str(self.groups.name), self.groups.cat.categories

        def encode(new: pd.DataFrame) -> dict[str, np.ndarray]:
            column = categories.known_levels(select.find_column(new, name), levels)
            return {"second": column.cat.codes.to_numpy(dtype=float)}

        return Predictor(self.groups.to_frame(), response, observed, encode, "expected", outcome)

    def only(self, kept: np.ndarray) -> Self:
        """Keep the rows at these positions, and count the rest as dropped."""
        dropped = self.dropped + len(self.values) - len(kept)
        values, groups = self.values.iloc[kept], self.groups.iloc[kept]
        return replace(self, values=values, groups=groups, dropped=dropped)


def read_two_groups(
    table: pd.DataFrame,
    column: str | None,
    group: str | None,
    *,
    read: Callable[[pd.Series], pd.Series] = select.numbers,
    pairs: str | None = None,
    instead: str = "linear",
) -> TwoGroups:
    """Read a table that has a row for each value.

    Parameters
    ----------
    table, column, group
        The data, the column of values, and the column with each row's group.
    read
        Reads the values.
    pairs
        The column that names each row's pair. The result then has only the complete pairs, and
        each group has them in the same order.
    instead
        The model to recommend if there are not two groups.
    """
    if column is None or group is None:
        raise InputError(
            "Name the column of values with --column, and the column that gives each row's group "
            f"with --group. {list_choices('', table)} For paired values in two columns, use the "
            'model linear with --formula "I(after - before) ~ 1" --null Intercept=0.'
        )
    names = [column, group, *filter(None, [pairs])]
    found = [select.find_column(table, name) for name in names]
    if len({select.positions(table, name)[0] for name in names}) < len(names):
        raise InputError(f"Each option needs a column of its own, but they are {', '.join(names)}.")
    columns = [read(found[0]), *map(categories.labels, found[1:])]
    frame = select.complete_rows(dict(zip(names, columns, strict=True)))
    groups = frame[group].cat.remove_unused_categories()
    if len(groups.cat.categories) != 2:
        raise InputError(_not_two(column, groups, instead))
    notes = tuple(categories.level_notes(groups))
    both = TwoGroups(frame[column], groups, len(table) - len(frame), notes)
    return both if pairs is None else _in_pairs(both, frame[pairs], columns[2].nunique())


def read_two_counts(
    events: Sequence[int] | None, trials: Sequence[int] | None
) -> tuple[TwoGroups, np.ndarray]:
    """Check the options of these names. Return the events in groups A and B, and the trials."""
    if events is None or trials is None or not np.shape(events) == np.shape(trials) == (2,):
        raise InputError(
            "Give two numbers for each of --events and --trials, as in --events 27,52 --trials "
            "295,307, or else a data file with a row for each trial."
        )
    k = np.array([select.count(value, "events") for value in events])
    n = np.array([select.count(value, "trials") for value in trials])
    for label, seen, tried in zip("AB", k, n, strict=True):
        if tried < max(seen, 1):
            raise InputError(
                f"Group {label} has {seen:,} events in {tried:,} trials. --trials counts all of a "
                "group, with the event or without, and must be at least 1."
            )
    return TwoGroups(pd.Series(k), pd.Series(["A", "B"], name="group", dtype="category")), n


def _not_two(column: str, groups: pd.Series, instead: str) -> str:
    labels = groups.cat.categories
    shown = ", ".join(repr(str(label)) for label in labels[:5]) + ", ..." * (len(labels) > 5)
    y, x = (name if name.isidentifier() else f"`{name}`" for name in (column, str(groups.name)))
    problem = f"Column {groups.name!r} should hold two labels, but the complete rows have"
    if len(labels) == 1:
        return f'{problem} only {shown}. For one group, use {instead} with --formula "{y} ~ 1".'
    return (
        f"{problem} {len(labels):,}: {shown}. To compare them all, use the model {instead} with "
        f'--formula "{y} ~ C({x})". To compare two, keep only their rows. For a column of values '
        "in each group, put one below the other, beside a column of labels."
    )


def _in_pairs(both: TwoGroups, pairs: pd.Series, named: int) -> TwoGroups:
    places = pd.DataFrame({"pair": pairs.cat.codes.to_numpy(), "second": both.second})
    if (again := places.duplicated().to_numpy()).any():
        raise InputError(
            f"Column {pairs.name!r} has {select.first(pairs.astype('str'), again)} for the second "
            f"time where {both.groups.name} is {str(both.groups[again].iloc[0])!r}, but a pair has "
            "one row in each group. For repeated rows, use the model linear with the group term "
            f"(1 | {pairs.name})."
        )
    complete = places[places["pair"].duplicated(keep=False)].sort_values("pair", kind="stable")
    if (count := len(complete) // 2) < 2:
        raise InputError(
            f"Pairs can be compared only if two or more have a value in both groups, and by "
            f"{pairs.name!r} there is {'only one' if count else 'none'}. If the groups are "
            "independent, leave out --pairs."
        )
    kept, lost = both.only(complete.index.to_numpy()), named - count
    left_out = f"{lost:,} incomplete {'pair is' if lost == 1 else 'pairs are'} left out."
    return replace(kept, notes=(*kept.notes, *[left_out] * bool(lost)))
