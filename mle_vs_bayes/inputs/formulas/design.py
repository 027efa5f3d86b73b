"""From a table and a formula to the response and design matrix of a regression."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import pymc as pm

from mle_vs_bayes.annotation import Design, Predictor, Term, Untransformed, annotate
from mle_vs_bayes.errors import InputError
from mle_vs_bayes.inputs.columns import categories, select
from mle_vs_bayes.inputs.formulas.expressions import Expression, parse_expression
from mle_vs_bayes.inputs.formulas.groups import GROUP_SUM, Grouping, GroupTerm, check_terms
from mle_vs_bayes.inputs.formulas.matrix import Cells, Expansion, expand
from mle_vs_bayes.inputs.formulas.quoting import Names, split_formula
from mle_vs_bayes.inputs.formulas.responses import (
    refuse_on_both_sides,
    untransformed,
    work_out_response,
)
from mle_vs_bayes.inputs.formulas.roles import (
    Encoder,
    encode_by_role,
    extras_to_predict,
    variables_by_role,
)
from mle_vs_bayes.inputs.formulas.terms import Terms, parse_terms

type Reader = Callable[[pd.Series], pd.Series]

# Exposures that differ by a factor of e to this power were meant to be logged.
WIDEST_OFFSET = 50


@dataclass(frozen=True)
class ModelMatrices:
    """The complete rows of a table, as a regression sees them.

    Attributes
    ----------
    response
        The left side of the formula, named as it was written.
    X, terms
        The design matrix and the name of each of its columns.
    formula_terms
        The terms as they were written, each with its columns.
    intercepts
        Which columns add up to 1 in every row: the intercept, or the levels that replace it.
    offset
        The sum of the ``offset()`` terms, if there are any.
    extras
        The other columns that were asked for, by role.
    rows, dropped, notes
        The predictor columns, the number of incomplete rows, and remarks for the report.
    encode
        Turns new rows into ``X``, any ``offset``, and the data of the group terms.
    groups, group_columns
        The terms such as ``(1 | g)``, and those columns of `rows` that only name their groups.
    transformed
        The columns that the left side puts on another scale.
    gaps
        If most rows are incomplete, what they lack, to begin a message about the rest.
    formula
        As it was written.
    """

    response: pd.Series
    X: np.ndarray
    terms: list[str]
    formula_terms: tuple[Term, ...]
    intercepts: np.ndarray
    offset: np.ndarray | None
    extras: Mapping[str, pd.Series]
    rows: pd.DataFrame
    dropped: int
    notes: list[str]
    encode: Encoder
    groups: tuple[GroupTerm, ...] = ()
    group_columns: tuple[str, ...] = ()
    transformed: tuple[Untransformed, ...] = ()
    gaps: str = ""
    formula: str = ""

    @property
    def trials(self) -> pd.Series | None:
        """The column of trials, if one was named."""
        return self.extras.get("trials")

    @property
    def slopes(self) -> list[str]:
        """The names of the columns that are no intercept."""
        return [name for name, one in zip(self.terms, self.intercepts, strict=True) if not one]

    def least_squares(self, values: np.ndarray) -> np.ndarray:
        """Return coefficients that bring the linear predictor near these values, for a start."""
        sizes = np.abs(self.X).max(axis=0).clip(min=np.finfo(float).tiny)
        offset = 0 if self.offset is None else self.offset
        return np.linalg.lstsq(self.X / sizes, values - offset, rcond=1e-8)[0] / sizes

    def require_repeats(self, noise: str, measured: np.ndarray | None = None) -> None:
        """Refuse group intercepts that leave nothing to show each row's own `noise`.

        A response that is `measured`, and not counted, must also vary within the groups.
        """
        for group in (group for group in self.groups if group.intercepts.any()):
            name = group.grouping.name
            if len(group.grouping.levels) == len(self.X):
                raise InputError(
                    f"{self.gaps}Each of the {len(self.X):,} groups of {name} has "
                    f"only one row, so differences between groups cannot be told from {noise}. "
                    "Leave that group term out, or group by a column whose values repeat."
                )
            values = None if measured is None else pd.Series(measured).groupby(group.index)
            if values is not None and values.nunique().max() == 1:
                raise InputError(
                    f"{self.response.name} never varies within a group of {name}, so nothing shows "
                    f"{noise}. Keep one row for each group, and leave that group term out."
                )

    def annotate(
        self,
        model: pm.Model,
        *,
        observed: np.ndarray,
        outcome: str | None = None,
        classes: Sequence[str] = (),
        label: str | None = None,
        notes: Sequence[str] = (),
        link: str = "identity",
        ratio: str = "",
        names: Mapping[str, str] | None = None,
        shown: Mapping[str, Sequence[str]] | None = None,
    ) -> pm.Model:
        """Declare a regression's `Design`, label its rows, and let it predict.

        Parameters
        ----------
        model
            It has the `pm.Data` ``X``, the coefficients ``beta``, the Deterministic ``expected``
            and the observed ``y``. Any ``offset`` or extra column is a `pm.Data` named for its
            role, and any scale of the noise is ``sigma``.
        observed, outcome, classes
            Those of `Predictor`.
        label, notes
            The name of the response's axis, and sentences about how the data were read.
        link, ratio
            Those of `Design`.
        names
            The model's own names for any of those variables, as in ``{"beta": "weights"}``.
        shown
            For a parameter, the variables or rows that take its place in the table.
        """
        if link != "identity" and self.offset is not None and np.ptp(self.offset) > WIDEST_OFFSET:
            raise InputError(
                f"The offset runs from {self.offset.min():.6g} to {self.offset.max():.6g}, but it "
                f"is added on the {link} scale. For an exposure, write offset(log(exposure))."
            )
        required = ["X", "beta", "expected", "y", *["offset"] * (self.offset is not None)]
        names = {"y": outcome or "y", **(names or {})}
        own = variables_by_role(model, names, required, ["sigma", *self.extras])
        needed = extras_to_predict(model, own, self.extras, outcome)
        added = {str(cells.name): cells for cells in needed.values() if cells.name not in self.rows}
        rows = self.rows.assign(**added)
        design = Design(
            response=own["y"],
            matrices={own["beta"]: own["X"]},
            offset=own.get("offset", 0.0),
            link=link,
            ratio=ratio,
            terms=self.formula_terms,
            predictors=tuple(column for column in rows if column not in self.group_columns),
            groups=tuple(group.declared for group in self.groups),
            group_sum=GROUP_SUM if self.groups else "",
            extras={role: own.get(role, cells.to_numpy()) for role, cells in self.extras.items()},
            noise=(own["sigma"],) if "sigma" in own else (),
            formula=self.formula,
        )
        if self.groups or shown:
            # With three terms or more, the correlations stand in for the partial ones.
            hidden = [group.latent for group in design.groups]
            shown = {f"{g.stem}_partial": [f"{g.stem}_cor"] for g in self.groups} | {
                **(shown or {})
            }
            free = [rv.name for rv in model.free_RVs if rv.name not in hidden]
            listed = [row for name in free for row in shown.get(name, [name])]
            annotate(model, var_names=listed, latent=hidden or None)
        name, predictor = str(self.response.name), None
        if rows.shape[1]:
            columns = {role: str(cells.name) for role, cells in needed.items()}
            encode = partial(encode_by_role, own, self.encode, columns)
            predictor = Predictor(
                rows, label or name, observed, encode, own["expected"], outcome, tuple(classes)
            )
        labels = {variable: texts for g in self.groups for variable, texts in g.labels.items()}
        return annotate(
            model,
            labels={own["beta"]: self.terms, own["y"]: [name], **labels},
            notes=(*notes, *self.notes),
            rows_used=len(rows),
            row_labels=rows.index,
            rows_dropped=self.dropped,
            priors_from_data=True,
            design=design,
            transformed=self.transformed,
            predictor=predictor,
        )


def read_design(
    table: pd.DataFrame,
    formula: str | None,
    *,
    response: Reader = select.numbers,
    extras: Mapping[str, str | tuple[str, Reader]] | None = None,
    trials: str | None = None,
    offsets: bool = False,
    intercept: bool = True,
    groups: bool = False,
    reserved: Collection[str] = (),
) -> ModelMatrices:
    """Apply a formula such as ``harvest ~ rain + soil`` to the complete rows of a table.

    Parameters
    ----------
    table, formula
        The data and the formula.
    response
        Reads the response, where it is a bare column.
    extras
        Other columns that each row must have, by role, as in ``{"exposure": "years"}``. They are
        read as numbers, unless a reader comes too: ``{"status": ("died", outcomes)}``.
    trials
        The extra column of that role. A row then stands for many, and may be a category by itself.
    offsets, intercept, groups
        Whether the model can use ``offset()`` terms, an intercept, and terms such as ``(1 | g)``.
    reserved
        The model's other parameters. A term with one of these names is labelled ``name (term)``.
    """
    left, right = split_formula(formula, table, "y ~ x")
    outcome, given = _read_left(table, left, response)
    asked = {**(extras or {}), **({} if trials is None else {"trials": trials})}
    readers = {role: (c, select.numbers) if isinstance(c, str) else c for role, c in asked.items()}
    given |= {name: read(select.find_column(table, name)) for name, read in readers.values()}
    terms = _read_right(table, right if intercept else f"{right} - 1", taken=given)
    if terms.bars and not groups:
        raise InputError(
            "This model takes no group term such as (1 | group). The regressions linear, logistic, "
            "poisson, negative-binomial, robust, gamma and ordinal do."
        )
    # A column may group the rows and be a predictor too, so each use has a key of its own.
    by = {name: f"{name} as a group" for bar, _ in terms.bars for name in bar.columns}
    refuse_on_both_sides(outcome, [*terms.columns.values(), *by], table)

    predictors = {key: _read_predictor(table, terms, key) for key in terms.columns}
    as_they_are = {terms.names.by_stand_in[key] for key in terms.categorical}
    for name, key in by.items():
        read = categories.codes if name in as_they_are else categories.labels
        given[key] = read(select.find_column(table, name))
    frame = select.complete_rows(given | predictors)
    gaps = _gaps(given | predictors, len(frame))
    labels = {name: frame[key].rename(name) for name, key in by.items()}
    try:
        predictors, notes = _used_predictors(frame, terms, grouped="trials" in asked)
        varying = list(_group_terms(terms, predictors, labels, frame))
    except InputError as error:
        raise InputError(f"{gaps}{error}") from None
    levels = {key: c.cat.categories for key, c in predictors.items() if c.dtype == "category"}

    fixed, values = expand(terms, predictors, frame)
    is_offset = fixed.is_offset
    if is_offset.any() and not offsets:
        raise InputError("This model takes no offset() term.")
    if is_offset.all():
        but = " but SDs. Keep the intercept, or add a term" if by else ""
        raise InputError(f"The formula {formula!r} leaves nothing to estimate{but}.")
    notes += [note for column in labels.values() for note in categories.level_notes(column)]
    if re.search(r"(?<![\w.])\.(?![\w.])", right):  # Only a dot would have taken them in.
        row_names = table.columns[: -select.variables(table).shape[1]]
        notes += [f"The column {name!r} is taken for row names." for name in row_names]
    check_terms([group for group, _ in varying])

    def arrays(values: np.ndarray) -> dict[str, np.ndarray]:
        if not is_offset.any():
            return {"X": values}
        X = np.ascontiguousarray(values[:, ~is_offset])
        return {"X": X, "offset": values[:, is_offset].sum(axis=1)}

    def encode(new: pd.DataFrame) -> dict[str, np.ndarray]:
        cells = {key: _read_new(new, name, levels.get(key)) for key, name in terms.columns.items()}
        encoded = arrays(fixed.values(cells, new))
        for group, expansion in varying:
            encoded[str(group.declared.Z)] = expansion.values(cells, new) - group.origin
            encoded[str(group.declared.index)] = group.grouping.locate(new)
        return encoded

    fitted, names, intercepts = arrays(values), fixed.labels(reserved), fixed.intercepts(values)
    for group, _ in varying:
        group.check_against(fitted["X"], names)
    rows: dict[str, pd.Series] = {}
    for key, name in terms.columns.items():
        if name not in rows or key in levels:  # Of a number and a category, keep the category.
            rows[name] = predictors[key]
    only_labels = {name: column for name, column in labels.items() if name not in rows}
    return ModelMatrices(
        response=work_out_response(outcome, frame),
        X=fitted["X"],
        terms=names,
        formula_terms=tuple(fixed.declared(names, intercepts)),
        intercepts=intercepts,
        offset=fitted.get("offset"),
        extras={role: frame[name] for role, (name, _) in readers.items()},
        rows=pd.DataFrame(rows | only_labels, index=frame.index),
        dropped=len(table) - len(frame),
        notes=list(dict.fromkeys(notes)),
        encode=encode,
        groups=tuple(group for group, _ in varying),
        group_columns=tuple(only_labels),
        transformed=tuple(untransformed(outcome, frame)),
        gaps=gaps,
        formula=formula or "",
    )


def _read_left(
    table: pd.DataFrame, left: str, response: Reader
) -> tuple[Expression, dict[str, pd.Series]]:
    """Return the left side of a formula, and the columns that it names."""
    if response is not select.numbers and (wrapped := re.fullmatch(r"C\((.+)\)", left)):
        left, response = wrapped[1], categories.codes
    if re.search("[<>=]", Names().hide(left, table.columns, ["I"])):
        # A condition means what it would on the right, and becomes a column of its own.
        terms = parse_terms(f"0 + I({left})", table.columns, ())
        cells = {key: _read_predictor(table, terms, key) for key in terms.columns}
        known = pd.DataFrame(cells).notna().all(axis=1).to_numpy()
        met = pd.Series(np.nan, table.index, name=left.replace("`", ""))
        met[known] = expand(terms, {k: c[known] for k, c in cells.items()}, table[known])[1][:, 0]
        taken = [*terms.columns.values(), str(met.name)]
        return parse_expression(f"`{met.name}`", ()), dict.fromkeys(taken, met)
    outcome = parse_expression(left, table.columns)
    read = response if outcome.is_name else select.numbers
    return outcome, {name: read(select.find_column(table, name)) for name in outcome.variables}


def _read_right(table: pd.DataFrame, right: str, *, taken: Collection[str]) -> Terms:
    """Return the right side of a formula, whose dot leaves out the columns already `taken`."""
    folded, columns = set(map(select.fold, taken)), select.variables(table).items()
    others = [name for name, cells in columns if select.fold(name) not in folded and cells.count()]
    terms = parse_terms(right, table.columns, others)
    for name in terms.names.by_stand_in.values():
        if not select.namesakes(name, table.columns):
            select.find_column(table, name)  # Says so, even of a name that is only subtracted.
    return terms


def _gaps(columns: Cells, complete: int) -> str:
    column = min(columns.values(), key=pd.Series.count)
    return (
        f"{column.isna().sum():,} of {len(column):,} rows lack {column.name}, and are left out. If "
        "a value also holds for the rows below it, fill it in there. Otherwise: "
    ) * (2 * complete <= len(column))


def _used_predictors(
    frame: pd.DataFrame, terms: Terms, *, grouped: bool
) -> tuple[dict[str, pd.Series], list[str]]:
    """Return the predictors of the complete rows, with just the levels that occur, and notes."""
    predictors, notes = {}, []
    for key, name in terms.columns.items():
        column = frame[key].rename(name)
        if column.dtype == "category":
            column = categories.used_levels(column, grouped=grouped)
            notes += categories.level_notes(column)
        else:
            notes += categories.code_notes(column)
        predictors[key] = column
    return predictors, notes


def _group_terms(
    terms: Terms, predictors: Cells, labels: Cells, frame: pd.DataFrame
) -> Iterator[tuple[GroupTerm, Expansion]]:
    stems = []
    for bar, varying in terms.bars:
        grouping, index = Grouping.of([labels[name] for name in bar.columns])
        if len(bar.columns) == 1 and bar.columns[0] in varying.columns.values():
            raise InputError(
                f"{grouping.name} is on both sides of a |, but it has only one value in each of "
                f"its own groups, so they can have no slope on it. Write (1 | {grouping.name})."
            )
        expansion, Z = expand(varying, predictors, frame)
        if expansion.is_offset.any() or not Z.size:
            raise InputError(
                f"The group term for {grouping.name} needs something with a coefficient before its "
                f"|, as in (1 | {grouping.name}). An offset() has none."
            )
        stem = re.sub(r"\W+", "_", grouping.name, flags=re.ASCII).strip("_0123456789") or "group"
        stems.append(stem)
        stem += f"_{stems.count(stem)}" * (stems.count(stem) > 1)
        names, intercepts = expansion.labels(), expansion.intercepts(Z)
        term = GroupTerm(stem, grouping, index, Z, names, intercepts, bar.correlated)
        yield term.centred(), expansion


def _read_predictor(table: pd.DataFrame, terms: Terms, key: str) -> pd.Series:
    column = select.find_column(table, terms.columns[key])
    if key in terms.categorical:
        return categories.codes(column)
    return categories.numbers_or_categories(column)


def _read_new(table: pd.DataFrame, name: str, levels: pd.Index | None) -> pd.Series:
    column = select.find_column(table, name)
    if levels is None:
        return select.require_complete(select.numbers(column))
    return categories.known_levels(column, levels)
