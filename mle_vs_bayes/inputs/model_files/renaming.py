"""Finding what each name given to `rename` stands for: a column, a row, or a column's level."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

import pandas as pd
import pymc as pm

from mle_vs_bayes.annotation import annotate, annotation_of
from mle_vs_bayes.errors import InputError, list_choices
from mle_vs_bayes.inputs.columns.categories import as_written
from mle_vs_bayes.inputs.columns.select import namesakes

_INDEXED = re.compile(r"(.+?)\[(.+)\]")


def by_own_names(flag: str, name: str, known: Iterable[Any], hint: str = "") -> list[str]:
    """Spell a name as the data or the model do, and refuse one that is unknown."""
    texts = list(dict.fromkeys(map(str, known)))
    if not (own := namesakes(name, texts)):
        choices = list_choices(name, texts) if texts else "It needs a data file's column."
        raise InputError(f"{flag} names {name!r}, which is unknown. {choices}{hint}")
    return own


def rename(
    model: pm.Model, given: Mapping[str, str], table: pd.DataFrame | None, read: Collection[str]
) -> None:
    """Annotate a model with the words `given`. It has `read` some columns, if that is known."""
    own, columns = annotation_of(model), _Columns(model, table, read)
    rows = [label for labels in own.labels.values() for label in labels]
    known = [*columns.every, *rows, *model.named_vars]
    names, levels = dict(own.rename), defaultdict[str, dict[str, str]](dict)
    for name, words in given.items():
        if not namesakes(name, columns.every) and (found := columns.level(name, known)):
            levels[found[0]][found[1]] = words
        elif name.partition("[")[0] in model.named_vars:
            names[name] = words
        else:
            hint = ' For a level, write COLUMN[LEVEL], as in "sex[1]=Male".'
            names |= dict.fromkeys(by_own_names("--rename", name, known, hint), words)
    for column, chosen in levels.items():
        if len({chosen.get(v, v) for v in columns.levels[column]}) < len(columns.levels[column]):
            raise InputError(
                f"--rename would show two levels of {column!r} under one name. It does not merge "
                "them: to do that, change the data."
            )
    for variable, labels in _indices(model) if levels else ():
        alike = [column for column, values in columns.levels.items() if set(values) == labels]
        if len(alike) == 1 and alike[0] in levels and variable not in columns.every:
            levels[variable] |= levels[alike[0]]
    annotate(model, rename=names, levels={**own.levels, **levels})


class _Columns:
    """The columns behind a model, which has some of its own if it was made from counts."""

    def __init__(self, model: pm.Model, table: pd.DataFrame | None, read: Collection[str]) -> None:
        own, table = annotation_of(model), pd.DataFrame() if table is None else table
        fitted = own.predictor.rows if own.predictor else pd.DataFrame()
        self.every = [*dict.fromkeys(map(str, [*table, *fitted]))]
        used = [name for name in table if not read or namesakes(name, read)]
        self._others = table.filter([name for name in used if not namesakes(name, list(fitted))])
        self._fitted, self._rows = fitted, own.row_labels

    @cached_property
    def levels(self) -> dict[str, list[str]]:
        """The values of each column that the model uses, as the report would write them."""
        kept = slice(None) if self._rows is None else self._others.index.isin(self._rows)
        columns = {name: as_written(cells)[kept] for name, cells in self._others.items()}
        return {
            str(name): [f"{v:.10g}" if isinstance(v, float) else str(v) for v in values.tolist()]
            for name, cells in (columns | dict(self._fitted.items())).items()
            for values in [cells.dropna().drop_duplicates()]
        }

    def level(self, name: str, known: Collection[Any]) -> tuple[str, str] | None:
        """Return the column and the level that a name such as ``RT`` or ``sex[1]`` stands for."""
        if (indexed := _INDEXED.fullmatch(name)) and (own := namesakes(indexed[1], self.levels)):
            if found := namesakes(indexed[2], self.levels[own[0]]):
                return own[0], found[0]
            if name not in known:
                choices = list_choices(indexed[2], self.levels[own[0]])
                raise InputError(f"--rename: {own[0]!r} has no level {indexed[2]!r}. {choices}")
        if name in known:
            return None
        places = [
            (c, level) for c, values in self.levels.items() for level in namesakes(name, values)
        ]
        if places[1:]:
            forms = " or ".join(f'"{column}[{level}]=…"' for column, level in places[:3])
            raise InputError(f"--rename names {name!r}, which several columns have. Write {forms}.")
        return places[0] if places else None


def _indices(model: pm.Model) -> Iterator[tuple[str, set[str]]]:
    """Yield what stands before the brackets of rows such as ``sd[A]``, and what may be in them."""
    labelled = defaultdict[str, set[str]](set)
    for labels in annotation_of(model).labels.values():
        for indexed in filter(None, map(_INDEXED.fullmatch, map(str, labels))):
            labelled[indexed[1]].update(indexed[2].split("|"))
    yield from labelled.items()
    for variable, dims in model.named_vars_to_dims.items():
        for dim in dims:
            # A threshold between two ratings is labelled with both.
            yield (
                variable,
                {p for label in model.coords.get(dim) or () for p in str(label).split("|")},
            )
