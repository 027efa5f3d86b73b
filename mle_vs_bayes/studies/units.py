"""Which subjects or clusters a model's rows belong to, read from its group effects."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

import numpy as np
from pytensor.compile import SharedVariable
from pytensor.graph.traversal import ancestors

from mle_vs_bayes.annotation import annotation_of
from mle_vs_bayes.errors import InputError
from mle_vs_bayes.fit.likelihood.base import Likelihood
from mle_vs_bayes.inputs.columns.select import fold
from mle_vs_bayes.studies.reindexing import CANNOT_REBUILD, Reindexing, Selection, Shapes

ROWS = "rows"


class Groupings:
    """The latent variables that can be given more groups.

    Attributes
    ----------
    groups
        For each of them, the group of each row.
    columns
        What the model knows of each row's groups, such as the arm that a cluster is in.
    """

    def __init__(self, likelihood: Likelihood, shape: Shapes) -> None:
        self._factors = factors = likelihood.factors
        self.groups: dict[str, np.ndarray] = {}
        self.columns: list[np.ndarray] = []
        self._axes: dict[str, int] = {}
        lengths = {np.shape(values)[:1] for values in factors.observed_values.values()}
        for name in likelihood.latent if len(lengths) == 1 else ():
            with suppress(*CANNOT_REBUILD):  # Its elements are tied, as a random walk's are.
                # With every row a unit of its own, each takes a copy of just its own group.
                rows, survey = Selection.of_all(*min(lengths)), Reindexing(factors, [name], shape)
                for rv in factors.model.observed_RVs:
                    survey.take(rv, rows)
                if name in survey.effects and len(survey.effects[name][1].chosen) == rows.available:
                    _, selection, self._axes[name] = survey.effects[name]
                    self.groups[name] = selection.chosen
                    self.columns += survey.columns()

    @property
    def names(self) -> Mapping[str, str]:
        """Each latent variable's usual name: its column, or else its dimension or its own."""
        return {variable: next(self._names(variable)) for variable in self.groups}

    def units(self, unit: str) -> np.ndarray:
        """Return each row's unit, numbered from 0, or raise `InputError`."""
        for variable, groups in self.groups.items():
            if fold(unit) in map(fold, self._names(variable)):
                return np.unique(groups, return_inverse=True)[1]
        if self.groups:
            raise InputError(f"The model has no group effects for {unit!r}. {self.choices}")
        raise InputError(
            f"The model has no independent group effects to draw for each new {unit}. If several "
            f"rows share one, add a term such as (1 | {unit}). If each row or pair is one, "
            "leave out --unit."
        )

    def within(self, units: np.ndarray) -> list[str]:
        """Name the latent variables each of whose groups lies in one unit."""
        return [
            variable
            for variable, groups in self.groups.items()
            if np.unique([groups, units], axis=1).shape[1] == np.unique(groups).size
        ]

    @property
    def choices(self) -> str:
        """A sentence on what a size can count."""
        flags = " or ".join(f"--unit {name}" for name in dict.fromkeys(self.names.values()))
        return f"Give {flags} for more groups, or --unit {ROWS} for more rows in the same groups."

    def _names(self, variable: str) -> Iterator[str]:
        model = self._factors.model
        for term in annotation_of(model).design.groups:
            if term.latent == variable:  # Classes within schools are school:class.
                yield from (term.grouping, term.grouping.rpartition(":")[2])
        if dims := model.named_vars_to_dims.get(variable):
            yield from filter(None, [dims[self._axes[variable]]])
        for data in ancestors(model.observed_RVs):
            named = isinstance(data, SharedVariable) and data in model.data_vars
            if named and np.array_equal(data.get_value(), self.groups[variable]):
                yield data.name
        yield variable
