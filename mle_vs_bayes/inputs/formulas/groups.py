"""Which group each row is in, and what varies between the groups."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from mle_vs_bayes.errors import InputError
from mle_vs_bayes.inputs.columns import categories, select
from mle_vs_bayes.inputs.limits import MOST_TERMS

NEW = -1  # The index of a group that the fitted rows do not have.


@dataclass(frozen=True)
class Grouping:
    """The `levels`: those combinations of some columns' values that the fitted rows have."""

    levels: pd.MultiIndex

    @classmethod
    def of(cls, columns: Sequence[pd.Series]) -> tuple["Grouping", np.ndarray]:
        """Return the grouping by some complete categories, and the index of each row's group."""
        rows = pd.MultiIndex.from_arrays([c.cat.remove_unused_categories() for c in columns])
        grouping = cls(rows.unique().sort_values())
        if len(grouping.levels) == 1:
            raise InputError(
                f"{grouping.name} is {grouping.labels[0]!r} in every row that is used, so there is "
                "only one group. How much groups differ can be estimated only from two or more."
            )
        return grouping, grouping.levels.get_indexer(rows)

    @property
    def name(self) -> str:
        return ":".join(map(str, self.levels.names))

    @property
    def labels(self) -> list[str]:
        return [":".join(map(str, level)) for level in self.levels]

    def locate(self, table: pd.DataFrame) -> np.ndarray:
        """Return each row's group, which is `NEW` if its label is unknown, empty or not given."""
        names = [str(name) for name in self.levels.names]
        if not all(select.namesakes(name, table.columns) for name in names):
            return np.full(len(table), NEW)
        codes = [
            categories.level_positions(select.find_column(table, name), pd.Index(list(level)))
            for name, level in zip(names, self.levels.levels, strict=True)
        ]
        known = pd.MultiIndex.from_arrays(self.levels.codes)
        return known.get_indexer(pd.MultiIndex.from_arrays(codes))


@dataclass(frozen=True)
class GroupTerm:
    """One term such as ``(1 + x | g)``.

    Attributes
    ----------
    stem
        Begins the names of its variables in the model.
    grouping, index
        The groups, and the position of each row's among them.
    Z, terms, intercepts
        The design matrix of what varies, as `ModelMatrices` has `X`.
    correlated
        Whether a group's effects may be correlated with each other.
    """

    stem: str
    grouping: Grouping
    index: np.ndarray
    Z: np.ndarray
    terms: list[str]
    intercepts: np.ndarray
    correlated: bool

    @property
    def pairs(self) -> list[tuple[int, int]]:
        """The positions of the terms that have a correlation."""
        return list(combinations(range(len(self.terms)), 2)) if self.correlated else []

    @property
    def labels(self) -> Mapping[str, list[str]]:
        """The names of the rows of each of its variables."""
        group, terms = self.grouping.name, self.terms
        cells = [""] if terms == ["Intercept"] else [f", {term}" for term in terms]
        labels = {
            f"{self.stem}_effect": [
                f"{group}[{g}{c}]" for g in self.grouping.labels for c in cells
            ],
            f"{self.stem}_sd": [f"sd({term} | {group})" for term in terms],
        }
        if self.pairs:
            labels[f"{self.stem}_cor"] = [
                f"cor({terms[i]}, {terms[j]} | {group})" for i, j in self.pairs
            ]
        if len(self.pairs) > 1:
            labels[f"{self.stem}_partial"] = [
                f"{'partial ' * (i > 0)}cor({terms[i]}, {terms[j]} | {group})"
                for i, j in self.pairs
            ]
        return labels


def check_terms(groups: Sequence[GroupTerm]) -> None:
    """Refuse an effect that is there twice, and more SDs and correlations than can be fitted."""
    seen = set()
    for group in groups:
        for term in group.terms:
            if (key := (term, frozenset(group.grouping.levels.names))) in seen:
                raise InputError(
                    f"{term} varies by {group.grouping.name} in two group terms, whose SDs could "
                    "not be told apart. A term has an intercept unless it begins with 0, as in "
                    "(1 | group) + (0 + x | group)."
                )
            seen.add(key)
    if (count := sum(len(group.terms) + len(group.pairs) for group in groups)) > MOST_TERMS:
        raise InputError(
            f"The group terms need {count:,} SDs and correlations. The limit is {MOST_TERMS:,}."
        )
