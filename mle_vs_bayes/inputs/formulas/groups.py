"""Which group each row is in, and what varies between the groups."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Self

import numpy as np
import pandas as pd

from mle_vs_bayes.annotation import GroupEffects
from mle_vs_bayes.errors import InputError
from mle_vs_bayes.inputs.columns import categories, select
from mle_vs_bayes.inputs.limits import MOST_TERMS
from mle_vs_bayes.numerics.least_squares import factorise

GROUP_SUM = "group_effects"  # The Deterministic that holds the sum of each row's effects.
NEW = -1  # The index of a group that the fitted rows do not have.
# With 0 this many SDs from a column's values, its slopes all but fix the intercepts out there.
FAR_FROM_ZERO = 20
# And this far, sums of squares of the column keep too few digits to find a slope.
TOO_FAR_FROM_ZERO = 50_000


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
    origin
        What has been subtracted from each column of `Z`.
    """

    stem: str
    grouping: Grouping
    index: np.ndarray
    Z: np.ndarray
    terms: list[str]
    intercepts: np.ndarray
    correlated: bool
    origin: np.ndarray | float = 0.0

    def centred(self) -> Self:
        """Take the intercepts amid years or the like. With correlations, that is the same model."""
        far = _distance_from_zero(self.Z) > FAR_FROM_ZERO
        if not (self.correlated and self.terms[0] == "Intercept" and far.any()):
            return self
        origin = np.where(far, np.quantile(self.Z, 0.5, axis=0, method="lower"), 0)
        places = " and ".join(f"{self.terms[i]} = {origin[i]:.15g}" for i in np.flatnonzero(far))
        terms = [f"Intercept at {places}", *self.terms[1:]]
        return replace(self, Z=self.Z - origin, terms=terms, origin=origin)

    def check_against(self, X: np.ndarray, names: Sequence[str]) -> None:
        """Refuse fixed terms that leave the groups nothing to explain, or rounding everything."""
        group, count = self.grouping.name, len(self.grouping.levels)
        for name, column, distance in zip(names, X.T, _distance_from_zero(X), strict=True):
            if distance > TOO_FAR_FROM_ZERO:
                raise InputError(
                    f"The values of {name} differ too little for their size to be fitted beside "
                    f"group terms. Count from the first, as in I({name} - {column.min():.15g})."
                )
        firsts = self.Z[np.unique(self.index, return_index=True)[1]]
        for term, z, first in zip(self.terms, self.Z.T, firsts.T, strict=True):
            splits_groups = len(np.unique(first)) == 2 and np.array_equal(z, first[self.index])
            if splits_groups and self.pairs:
                raise InputError(
                    f"{term} has one value in each group of {group}, so no group shows a slope on "
                    f"it. Write (1 | {group}), or for an SD in each of its categories "
                    f"(0 + C(column) || {group})."
                )
        if count > X.shape[1]:
            return
        rank, members = factorise(X).rank, self.index[:, None] == np.arange(count)
        for term, z in zip(self.terms, self.Z.T, strict=True):
            if z.any() and factorise(np.column_stack([X, members * z[:, None]])).rank == rank:
                what = "a level" if np.ptp(z) == 0 else f"a slope on {term}"
                raise InputError(
                    f"The fixed terms already give each of the {count:,} groups of {group} {what} "
                    f"of its own, which leaves nothing to estimate their SD from. Take {group}, or "
                    "what tells its groups apart, as a fixed term or as a grouping, but not both."
                )

    @property
    def pairs(self) -> list[tuple[int, int]]:
        """The positions of the terms that have a correlation."""
        return list(combinations(range(len(self.terms)), 2)) if self.correlated else []

    @property
    def declared(self) -> GroupEffects:
        """The names that `group_effects` gives its variables."""
        stem, group = self.stem, self.grouping.name
        partial = f"{stem}_partial" if len(self.pairs) > 1 else f"{stem}_cor"
        return GroupEffects(
            group,
            kinds=tuple(f"{term} | {group}" for term in self.terms),
            index=f"{stem}_index",
            Z=f"{stem}_Z",
            correlated=bool(self.pairs),
            latent=f"{stem}_z",
            parameters=(f"{stem}_sd", partial) if self.pairs else (f"{stem}_sd",),
            root=f"{stem}_root",
        )

    @property
    def labels(self) -> Mapping[str, list[str]]:
        """The names of the rows of each of its variables."""
        group, terms = self.grouping.name, self.terms
        cells = [""] if terms == ["Intercept"] else [f", {term}" for term in terms]
        labels = {
            f"{self.stem}_effect": [
                f"{group}[{g}{c}]" for g in self.grouping.labels for c in cells
            ],
            f"{self.stem}_sd": [f"sd({kind})" for kind in self.declared.kinds],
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


def _distance_from_zero(X: np.ndarray) -> np.ndarray:
    """Return how many SDs each column's mean is from 0, or 0 if it is constant."""
    sds = X.std(axis=0)
    return np.abs(X.mean(axis=0)) / np.where(sds > 1e-13 * np.abs(X).max(axis=0), sds, np.inf)


def check_terms(groups: Sequence[GroupTerm]) -> None:
    """Refuse an effect that is there twice, and more SDs and correlations than can be fitted."""
    seen = set()
    for group in groups:
        for term in group.terms:
            term = "Intercept" if term.startswith("Intercept at ") else term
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
