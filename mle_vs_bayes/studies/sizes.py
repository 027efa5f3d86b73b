"""The same model at another sample size, derived from its graph. The priors stay as they are.

A single count gets another number of trials. Any other observed variable gets another number of
rows or groups, each like one of its own.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from mle_vs_bayes.annotation import annotate, annotation_of
from mle_vs_bayes.errors import InputError
from mle_vs_bayes.fit.backend.functions import Tensor, Values, constant
from mle_vs_bayes.fit.backend.graphs import inputs_of
from mle_vs_bayes.fit.likelihood.base import Likelihood
from mle_vs_bayes.fit.model.factors import MOST_EFFECTS, FactoredModel
from mle_vs_bayes.fit.model.families import family, parameters
from mle_vs_bayes.fit.model.surgery import private_copy
from mle_vs_bayes.results.study import Counted
from mle_vs_bayes.studies.enrolment import LARGEST_BLOCK, Enrolment
from mle_vs_bayes.studies.reindexing import CANNOT_REBUILD, Reindexing, Selection, shapes
from mle_vs_bayes.studies.units import ROWS, Groupings

MOST_SIZE = 10_000_000
# A search fits a thousand data sets at the size that it finds.
MOST_SEARCHED_ROWS = 100_000
LEAST_GROUPS = 3


@dataclass(frozen=True)
class Resized:
    """A model whose observations are stand-ins, with the turn at which each of their rows joins."""

    model: pm.Model
    size: int = 0
    turns: Values = field(default_factory=dict)


@dataclass(frozen=True)
class Span:
    """The sizes that a search may try: multiples of `block`. `own` is that of the user's data."""

    own: int
    least: int
    most: int = MOST_SEARCHED_ROWS
    block: int = 1

    def nearest(self, size: float) -> int:
        """Return the closest of them."""
        blocks = min(round(size / self.block), self.most // self.block)
        return self.block * max(blocks, -(-self.least // self.block))


def is_example(model: pm.Model) -> bool:
    """Is this a built-in model on its example, whose arms say nothing of the user's plans?"""
    return bool((about := annotation_of(model)).source and about.build)


def sizes_of(likelihood: Likelihood, unit: str | None, *, ask: bool) -> "Trials | Rows":
    """Return what changes a model's size. `ask` is for planning, where groups need a `unit`."""
    factors = likelihood.factors
    counts = all(_is_single_count(factors, rv) for rv in factors.model.observed_RVs)
    return Trials(factors) if counts and unit is None else Rows(likelihood, unit, ask=ask)


class Trials:
    """Gives each of a model's single counts another number of trials."""

    growing: Collection[str] = ()

    def __init__(self, factors: FactoredModel) -> None:
        self._factors, observed = factors, factors.model.observed_RVs
        each = " in each group" if len(observed) > 1 else ""
        own = [np.sum(trials) for trials in constant([parameters(rv)[0] for rv in observed])]
        account = f"The sample size is the number of trials{each}."
        self.counted = Counted(f"trials{each}", account, evened=bool(np.ptp(own) > 0.1 * max(own)))
        self.span = Span(round(np.mean(own)), 1, MOST_SIZE)

    def at(self, size: int) -> Resized:
        """Return the model for this many trials."""
        new = {}
        for rv in self._factors.model.observed_RVs:
            rng, shape, _, chance = rv.owner.inputs
            counts = np.zeros_like(self._factors.observed[rv.name].get_value())
            counts.flat[0] = size
            node = rv.owner.op.make_node(rng, shape, pt.constant(np.int64(size)), chance)
            new[rv.name] = node.outputs[1], counts
        return Resized(_rebuilt(self._factors, new, {}), size)

    def arms(self, size: int, row: str) -> Mapping[str, int]:
        return {}


class Rows:
    """Gives a model another number of rows or, with a `unit`, of groups with their rows.

    Attributes
    ----------
    growing
        The latent variables that get more elements with more units.
    """

    def __init__(self, likelihood: Likelihood, unit: str | None, *, ask: bool) -> None:
        self._likelihood, self._shape = likelihood, shapes()
        self._factors = factors = likelihood.factors
        groupings = Groupings(likelihood, self._shape)
        if ask and unit is None and groupings.groups:
            raise InputError(f"What should a sample size count? {groupings.choices}")
        by_row = unit is None or (unit == ROWS and ROWS not in groupings.names.values())
        units = None if by_row else groupings.units(str(unit))
        self.growing = [] if units is None else groupings.within(units)
        try:
            self._enrolments = self._enrol(
                units, groupings.columns, even=ask and is_example(factors.model)
            )
        except CANNOT_REBUILD as error:
            raise _refusal() from error
        first = next(iter(self._enrolments.values()))
        own = round(np.mean([len(enrolment.turns) for enrolment in self._enrolments.values()]))
        kept = {name for v, name in groupings.names.items() if v not in self.growing}
        if units is None:
            self.counted = _counted_rows(self._noun(), sorted(kept))
            self.span = Span(own, likelihood.space.size + 1, block=first.block)
        else:
            self.counted = _counted_units(str(unit), np.bincount(units), sorted(kept))
            effects = sum(factors.start[name].size for name in likelihood.latent)
            most = own * min(MOST_SEARCHED_ROWS / len(units), 0.9 * MOST_EFFECTS / effects)
            self.span = Span(own, LEAST_GROUPS, int(most), first.block)

    def _noun(self) -> str:
        """A model's row may stand for several of the file's, as a pair does."""
        (count, *others), about = self._enrolments, annotation_of(self._factors.model)
        own = [f"{noun}s" for noun, n in about.counts.items() if n == count != about.rows_used]
        return "rows of each observed variable" if others else [*own, ROWS][0]

    def _enrol(
        self, units: np.ndarray | None, known: list[np.ndarray], *, even: bool
    ) -> dict[int, Enrolment]:
        """Order the rows of the observed variables. Those of one length share their rows."""
        surveys: dict[int, Reindexing] = {}
        for rv in self._factors.model.observed_RVs:
            data = self._factors.observed_values[rv.name]
            if data.ndim <= rv.owner.op.ndim_supp:
                raise NotImplementedError("The observation is not a stack of rows.")
            survey = surveys.setdefault(len(data), Reindexing(self._factors, (), self._shape))
            survey.take(rv, Selection.of_all(len(data)))
        return {
            count: Enrolment.of(
                np.column_stack([np.zeros(count), *survey.columns(), *known]),
                np.arange(count) if units is None else units,
                even=even,
            )
            for count, survey in surveys.items()
        }

    def at(self, size: int) -> Resized:
        """Return the model for this many rows or units, or raise `InputError`."""
        factors = self._factors
        if size * max(len(e.units) / len(e.turns) for e in self._enrolments.values()) > MOST_SIZE:
            raise InputError(f"A size of {size:,} makes more than the limit of {MOST_SIZE:,} rows.")
        samples = {
            count: Selection(count, *e.sample(size)) for count, e in self._enrolments.items()
        }
        rows = {name: samples[len(data)] for name, data in factors.observed_values.items()}
        graph = Reindexing(factors, self.growing, self._shape)
        try:
            observed = {
                name: (graph.take(factors.model[name], rows[name]), data[rows[name].chosen])
                for name, data in factors.observed_values.items()
            }
            effects = {
                name: (rv, np.take(factors.start[name], groups.chosen, axis))
                for name, (rv, groups, axis) in graph.effects.items()
            }
            model = _rebuilt(factors, observed, effects)
            faithful = self._agrees(model, rows, graph.effects)
        except CANNOT_REBUILD as error:
            raise _refusal() from error
        if not faithful:
            raise _refusal()
        return Resized(model, size, {name: selection.units for name, selection in rows.items()})

    def arms(self, size: int, row: str) -> Mapping[str, int]:
        """Count a sample's units at each level of the factor that a row compares, if it has one."""
        about = annotation_of(self._factors.model)
        terms = [t for t in about.design.terms if row in t.rows] or about.design.terms
        table = about.predictor.rows if about.predictor else None
        if table is None or not (enrolment := self._enrolments.get(len(table))):
            return {}
        chosen, turns = enrolment.sample(size)
        for column in [c for term in terms for c in term.columns] or table.columns[:1]:
            pairs = table[[column]].iloc[chosen].set_axis(["level"], axis=1).assign(turn=turns)
            counts = pairs.drop_duplicates()["level"].value_counts().sort_index()
            if counts.sum() == size and len(counts) <= LARGEST_BLOCK:
                levels = (f"{v:g}" if isinstance(v, float) else v for v in counts.index)
                return {f"{column} = {v}": int(n) for v, n in zip(levels, counts, strict=True)}
        return {}

    def _agrees(
        self, model: pm.Model, rows: Mapping[str, Selection], effects: Mapping[str, Any]
    ) -> bool:
        """Does each new row and effect have the log density of the one that it copies?"""
        old, space, rng = self._factors, self._likelihood.space, np.random.default_rng(0)
        x = space.unconstrain(old.start)
        moved = x + 1e-3 * rng.normal(size=x.size) * (1 + np.abs(x))
        point = {**old.start, **space.constrain(moved, space.state_of(old.start))}
        for name in (name for name in effects if not old.is_discrete([name])):
            point[name] = point[name] + 1e-3 * rng.random(point[name].shape)
        picks = {name: (selection.chosen, 0) for name, selection in rows.items()}
        picks |= {name: (groups.chosen, axis) for name, (_, groups, axis) in effects.items()}
        copied = point | {name: np.take(point[name], *picks[name]) for name in effects}
        before, after = (
            one.evaluate([(one.likelihood_terms | one.prior_terms)[name] for name in picks], at)
            for one, at in ((old, point), (FactoredModel(private_copy(model), old.roles), copied))
        )
        return all(
            new.shape == (wanted := np.take(original, *pick)).shape
            and np.allclose(new, wanted, rtol=1e-9, equal_nan=True)
            for original, new, pick in zip(before, after, picks.values(), strict=True)
        )


def _counted_rows(noun: str, groupings: list[str]) -> Counted:
    account = (
        f"The sample size is the number of {noun}. They copy the fitted rows' predictors, in "
        "balance, and every outcome is drawn anew."
    )
    return Counted(noun, account, same_groups=tuple(groupings))


def _counted_units(unit: str, rows: np.ndarray, groupings: list[str]) -> Counted:
    each = " to ".join(dict.fromkeys([f"{rows.min():,}", f"{rows.max():,}"]))
    account = (
        f"The sample size is the number of groups of {unit}. "
        f"Each has the predictors of a fitted one, with its {each} "
        f"row{'s' * (each != '1')}, and effects and outcomes that are drawn anew."
    )
    return Counted("groups", account, unit, tuple(groupings))


def _refusal() -> InputError:
    return InputError(
        "This model's sample size cannot be changed from its graph, which must show a single "
        "count or rows that are independent given the parameters. In Python, pass a function that "
        "builds the model for n observations: mvb.study(model_of_size, sizes=[10, 100], truth=...)."
    )


def _is_single_count(factors: FactoredModel, rv: Tensor) -> bool:
    if family(rv) not in ("Binomial", "Multinomial"):
        return False
    data, trials = factors.observed[rv.name].get_value(), factors.rvs_to_values(parameters(rv)[0])
    single = np.prod(data.shape[: data.ndim - rv.owner.op.ndim_supp]) == 1
    others = inputs_of(map(factors.rvs_to_values, parameters(rv)), factors.observed)
    return bool(single) and not others and not inputs_of([trials], factors.values)


def _rebuilt(
    factors: FactoredModel,
    observed: Mapping[str, tuple[Tensor, np.ndarray]],
    effects: Mapping[str, tuple[Tensor, np.ndarray]],
) -> pm.Model:
    """Register the model's own parameters in another model, beside new effects and observations."""
    old = factors.model
    replaced = {name: old[name] for name in (*observed, *effects)}
    with pm.Model(model=None, coords={k: v for k, v in old.coords.items() if v}) as model:

        def dims(name: str) -> tuple[str | None, ...] | None:
            named = None if name in effects else old.named_vars_to_dims.get(name)
            return named and tuple(dim if dim in model.coords else None for dim in named)

        for rv in old.free_RVs:
            name, transform = rv.name, old.rvs_to_transforms[rv]
            new, start = effects.get(name, (rv, factors.start[name]))
            model.register_rv(
                new, name, dims=dims(name), default_transform=transform, initval=start
            )
        for name, (rv, data) in observed.items():
            model.register_rv(rv, name, observed=data)
        if inputs_of(model.basic_RVs, replaced):
            raise NotImplementedError("Some of the model still rests on the old rows or groups.")
        for kind in ("deterministics", "potentials"):
            for variable in getattr(old, kind):
                if not inputs_of([variable], replaced):
                    getattr(model, kind).append(variable)
                    model.add_named_variable(variable, dims(variable.name))
                elif kind == "potentials" and inputs_of([variable], {n: old[n] for n in effects}):
                    raise NotImplementedError("A Potential ties the groups together.")
    about = annotation_of(old)
    labels = {name: texts for name, texts in about.labels.items() if name not in effects}
    return annotate(model, **vars(about) | {"labels": labels})
