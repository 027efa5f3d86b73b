"""What a model's graph cannot say about itself: its names, its data's story, how to predict."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm

from mle_vs_bayes.results.comparison import Meaning
from mle_vs_bayes.results.recipe import Build

_ATTRIBUTE = "_mle_vs_bayes_annotation"
_DATA_ATTRIBUTE = "_mle_vs_bayes_annotated_data"
_REPLACED = "The data were replaced after the model was built. Its priors are still the first ones."

# Values by row: the name of a `pm.Data`, an array, a constant, or several of those side by side.
type Columns = str | np.ndarray | float | tuple[Columns, ...]


@dataclass(frozen=True)
class Term:
    """A term as the formula writes it, with the table's `rows` for its coefficients.

    An `intercept` adds up to 1 in every row, as do the levels of a factor that replace it.
    `factors` are what an interaction multiplies, and `columns` the predictors that they use.
    """

    name: str
    rows: tuple[str, ...]
    intercept: bool = False
    factors: tuple[str, ...] = field(default=(), compare=False)
    columns: tuple[str, ...] = field(default=(), compare=False)

    def contains(self, other: "Term") -> bool:
        """Is this an interaction of the other term with something more?"""
        return bool(other.factors) and set(other.factors) < set(self.factors)


@dataclass(frozen=True)
class GroupEffects:
    """A term such as ``(1 + days | subject)``, whose effects are normal around 0.

    Attributes
    ----------
    grouping, kinds
        What it groups by, and a name for the effects on each column of `Z`: ``days | subject``.
    index, Z
        The position of each row's group, and the columns that its effects multiply.
    correlated
        Whether a group's effects may be correlated with each other.
    latent, parameters
        The variable that has a row for each group, and those that set the SDs and correlations.
    root
        The Deterministic for which the effects are ``latent @ root.T``. Predictions need it.
    centred
        Whether `latent` is instead the effects themselves, which are then uncorrelated.
    """

    grouping: str
    kinds: tuple[str, ...]
    index: Columns
    Z: Columns
    correlated: bool
    latent: str
    parameters: tuple[str, ...]
    root: str = ""
    centred: bool = False

    @property
    def keys(self) -> tuple[str, str]:
        """The names under which a `Predictor` encodes `index` and `Z`."""
        if isinstance(self.index, str) and isinstance(self.Z, str):
            return self.index, self.Z
        return f"{self.latent} index", f"{self.latent} Z"


@dataclass(frozen=True)
class Design:
    """Which variable plays which part in a regression. Any other model's is empty.

    Nesting, default tests, ratios, predictions and checks read this, and assume no names. It names
    `pm.Data` where it can, so it stays true when their values are replaced.

    Attributes
    ----------
    response
        The observed variable whose distribution follows the linear predictor.
    matrices, offset
        For each variable of coefficients, the columns that it multiplies; and what is added.
    link, ratio
        The scale of the linear predictor, and what the exponential of a slope is called there, such
        as ``"odds ratio"``.
    terms, predictors
        The fixed terms, and the table's columns that predict, other than by naming a group.
    groups, group_sum
        The group terms, and the Deterministic that holds the sum of each row's effects.
    extras
        What else the model reads in each row, by its role, such as ``"trials"``.
    noise
        The parameters that set the scale of the noise.
    formula
        As it was written, for the methods.
    """

    response: str = ""
    matrices: Mapping[str, Columns] = field(default_factory=dict)
    offset: Columns = 0.0
    link: str = "identity"
    ratio: str = ""
    terms: tuple[Term, ...] = ()
    predictors: tuple[str, ...] = ()
    groups: tuple[GroupEffects, ...] = ()
    group_sum: str = ""
    extras: Mapping[str, Columns] = field(default_factory=dict)
    noise: tuple[str, ...] = ()
    formula: str = ""

    @property
    def slopes(self) -> tuple[str, ...]:
        """The rows of every term but the intercept."""
        return tuple(row for term in self.terms if not term.intercept for row in term.rows)

    def partners(self, term: Term) -> tuple[str, ...]:
        """The other predictors in the interactions that contain a term."""
        columns = (c for other in self.terms if other.contains(term) for c in other.columns)
        return tuple(c for c in dict.fromkeys(columns) if c not in term.columns)

    def covariates(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Leave out the columns that only name groups."""
        return rows.filter(self.predictors) if self.groups else rows


@dataclass(frozen=True)
class Untransformed:
    """A column of which the `response` is a monotone function, with the log of its slope by row."""

    response: str
    values: np.ndarray
    log_jacobian: np.ndarray


@dataclass(frozen=True)
class Weights:
    """What each row's log density is multiplied by, and the `distribution` that it is from."""

    values: np.ndarray
    distribution: Any


@dataclass(frozen=True)
class Predictor:
    """How a model predicts new rows.

    Attributes
    ----------
    rows
        The predictor columns of the rows that were fitted. Numeric columns are drawn as
        continuous, all others as categories.
    response
        The name of what is predicted.
    observed
        Its value in each of `rows`, on the scale of `expected`; with `classes`, the class's index.
    encode
        Turns a table with the columns of `rows` into values for the model's `pm.Data`.
    expected
        The `pm.Deterministic` that holds each row's expected response. With `classes` it holds
        log(class share x density of the row in that class), one column per class.
    outcome
        The observed variable, where a new observation of it is on the scale of `expected`.
    classes
        The labels, if the model is a classifier.
    contrast
        A label and another `pm.Deterministic` like `expected`, drawn at the MLE for comparison.
    variables
        Given the model, returns the tensors that these names stand for, if they are not its own.
    """

    rows: pd.DataFrame
    response: str
    observed: np.ndarray
    encode: Callable[[pd.DataFrame], Mapping[str, np.ndarray]]
    expected: str
    outcome: str | None = None
    classes: tuple[str, ...] = ()
    contrast: tuple[str, str] | None = None
    variables: Callable[[pm.Model], Mapping[str, Any]] | None = None


@dataclass(frozen=True)
class Annotation:
    """Everything that `annotate` can attach to a model.

    Attributes
    ----------
    title, intro, source
        The report's heading, its opening paragraphs, and the credit for the data.
    notes
        Sentences about how the data were read, such as which label is the event.
    caveats
        Sentences that every reader of the estimates needs. They stand under the table.
    rows_used, rows_dropped
        Rows that both fits use, and rows left out for missing values.
    row_labels
        The index of the rows that are used, by which an outlier is named. A `predictor` has it too.
    summary_rows
        The rows of the file that were left out as totals or the like, as in ``Total (line 12)``.
    labels
        For a variable, the names of its rows in the table (in C order), in place of ``name[i]``.
        For an observed variable, one name: what its figure calls it.
    var_names
        The variables that get rows, or single rows, in order. By default, every free variable.
    stored
        The Deterministics whose draws are kept however large they are.
    derived
        For each Deterministic that ``derived=`` added, its arithmetic. These always get rows.
    potentials
        For each `pm.Potential`, ``"prior"`` or ``"likelihood"``.
    bounds
        For a row or variable, a range that belongs to the model and not to its prior.
    latent
        The variables to integrate out of the likelihood. By default they are found from the graph.
    priors_from_data
        Whether the priors' scales were taken from the data.
    default_priors
        Whether the priors are defaults, which stand for nobody's knowledge.
    default_variables
        The variables that have such priors, if only some do.
    design
        A regression's `Design`. A mapping stands for one that has only its `matrices`.
    transformed
        The columns that a response such as ``log(y)`` puts on another scale.
    predictor
        How to predict new rows.
    recipe
        The arguments of ``mle-vs-bayes report`` that build this model.
    covariates
        The predictor columns of the rows that are used, by which the checks name a fault. A
        `predictor` has them too.
    unused
        Codes for those of the table's other columns that may group or order the rows.
    weights
        The weights of the rows, if the observed variable's density has them.
    build
        What a built-in model was built from, for a saved result to keep.
    focus
        The row that the verdict is about, unless the user names another.
    null
        The values to test, by row, unless the user gives others.
    meanings
        For a row, a noun phrase such as ``"the pooled effect"``, or a `Meaning`. A regression's
        coefficients need none.
    response
        What the sentences call the response or its event, as in "the odds of a higher rating".
    counts
        What else the first page counts beside the rows, by a singular noun: ``{"event": 59}``.
    kind
        The kind of model, such as ``"Linear regression"``. By default, a model file's title.
    rename
        What is shown in place of the name of a column or a row.
    levels
        What is shown in place of a column's levels, or of a variable's labels:
        ``{"sex": {"1": "Male"}}``.
    """

    title: str = ""
    intro: str = ""
    source: str = ""
    notes: Sequence[str] = ()
    rows_used: int | None = None
    rows_dropped: int = 0
    summary_rows: Sequence[str] = ()
    labels: Mapping[str, Sequence[str]] = field(default_factory=dict)
    var_names: Sequence[str] | None = None
    potentials: Mapping[str, str] = field(default_factory=dict)
    bounds: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    latent: Sequence[str] | None = None
    priors_from_data: bool = False
    default_priors: bool = False
    predictor: Predictor | None = None
    recipe: Sequence[str] = ()
    row_labels: pd.Index | None = None
    caveats: Sequence[str] = ()
    stored: Sequence[str] = ()
    transformed: Sequence[Untransformed] = ()
    derived: Mapping[str, str] = field(default_factory=dict)
    covariates: pd.DataFrame | None = None
    unused: pd.DataFrame | None = None
    weights: Weights | None = None
    default_variables: Sequence[str] = ()
    design: Design = field(default_factory=Design)
    build: Build | None = field(default=None, compare=False)
    focus: str = ""
    null: Mapping[str, float] = field(default_factory=dict)
    meanings: Mapping[str, str | Meaning] = field(default_factory=dict)
    response: str = ""
    counts: Mapping[str, int] = field(default_factory=dict)
    kind: str = ""
    rename: Mapping[str, str] = field(default_factory=dict)
    levels: Mapping[str, Mapping[str, str]] = field(default_factory=dict)


def annotate(model: pm.Model, **fields: Any) -> pm.Model:
    """Attach fields of `Annotation` to a model, keeping those already there, and return it.

    Notes
    -----
    These fields shape the verdict. A regression's coefficients need none of them.

    `focus="ld50", meanings={"ld50": "the lethal dose"}`
        “The lethal dose is 4.2 (…)”.
    `meanings={"d": Meaning(predictor="arm", level="drug", reference="placebo")}`
        “On average, pain is 1.3 lower where arm is drug than where it is placebo (…)”, given
        `response="pain"`. With `ratio="hazard ratio"`, “The hazard is 0.62 times as high where …”.
        Odds, rate, risk and time ratios are known too, and any other is taken for a ratio of means.
    `counts={"event": 59}`
        “Fitted to 189 rows (59 events)”.
    """
    if isinstance(fields.get("design"), Mapping):
        fields["design"] = Design(matrices=fields["design"])
    setattr(model, _ATTRIBUTE, replace(annotation_of(model), **fields))
    setattr(model, _DATA_ATTRIBUTE, _data_of(model))
    return model


def annotation_of(model: pm.Model) -> Annotation:
    """Return what was attached to a model, less what `pm.set_data` has made untrue since."""
    about, then = vars(model).get(_ATTRIBUTE, Annotation()), vars(model).get(_DATA_ATTRIBUTE, {})
    now = _data_of(model) if then else {}
    if all(now[name] is then[name] or np.array_equal(now[name], then[name]) for name in then):
        return about
    return replace(
        about,
        source="",
        notes=(_REPLACED,) if about.recipe or about.rows_used is not None else about.notes,
        rows_used=None,
        rows_dropped=0,
        row_labels=None,
        summary_rows=(),
        counts={},
        priors_from_data=False,
        predictor=None,
        covariates=None,
        unused=None,
        transformed=(),
        recipe=(),
        build=None,
    )


def _data_of(model: pm.Model) -> dict[str, np.ndarray]:
    shared = (variable for variable in model.data_vars if hasattr(variable, "get_value"))
    return {variable.name: variable.get_value(borrow=True) for variable in shared}
