"""Turn a request for a study into jobs, refusing bad input before any replicate runs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pymc as pm

from mle_vs_bayes.annotation import annotate, annotation_of
from mle_vs_bayes.errors import InputError
from mle_vs_bayes.fit.context import fitting
from mle_vs_bayes.fit.effects.meanings import with_meanings
from mle_vs_bayes.fit.evidence.hypotheses.nulls import Null, read_nulls
from mle_vs_bayes.fit.likelihood.base import Likelihood
from mle_vs_bayes.fit.model.adapters.bambi_models import AnyModel, as_pymc
from mle_vs_bayes.fit.model.description import command_line, describe_model
from mle_vs_bayes.fit.model.quantities import parameter_quantities
from mle_vs_bayes.fit.model.simulation import SimulationError
from mle_vs_bayes.fit.model.surgery import private_copy
from mle_vs_bayes.fit.pipeline import Pipeline, prepare
from mle_vs_bayes.results.settings import Settings
from mle_vs_bayes.results.study import Counted, StudyDesign
from mle_vs_bayes.studies.experiment import Experiment, Job
from mle_vs_bayes.studies.fingerprint import digest, fingerprint
from mle_vs_bayes.studies.options import Options
from mle_vs_bayes.studies.sizes import Resized, Rows, Span, Trials, is_example, sizes_of
from mle_vs_bayes.studies.source import Source, check_generative
from mle_vs_bayes.studies.truths import Truth, Truths

# A search begins at the size of the user's data, unless that is slow to fit.
LARGEST_START = 500
PRIOR_DRAWS = 1000
_BUILT = Counted("observations", "Your function built the model for each sample size.")
_BUILT_SPAN = Span(own=50, least=2)


class Stages:
    """Sets a study up at any sample size. A size of 0 is the model as it is."""

    def __init__(
        self, model: AnyModel | Callable[[int], AnyModel], settings: Settings, options: Options
    ) -> None:
        self._model, self._settings, self._options = model, settings, options
        self.sizes: Trials | Rows | None = None
        self.counted, self.span = Counted(), _BUILT_SPAN
        sized, looks = bool(options.sample_sizes or options.power), options.looks > 1
        if callable(model):
            if not sized or looks or options.unit:
                raise InputError(
                    "A function that builds the model goes with sizes=[10, 100, ...] or power=, "
                    "and not with unit= or looks=."
                )
            self.counted = _BUILT
            self._read(as_pymc(model((options.sample_sizes or [self.span.own])[0])))
            return
        self._read(as_pymc(model))
        if sized or looks or options.unit:
            with fitting():
                self.sizes = sizes_of(self.likelihood, options.unit, ask=options.tests)
            self.counted, span = self.sizes.counted, self.sizes.span
            self.span = replace(span, least=span.least * options.looks)
            if held := set(self.sizes.growing) & set(self.truths[0].values):
                raise InputError(f"New groups draw their own {min(held)!r}: give it no true value.")

    @fitting()
    def _read(self, model: pm.Model) -> None:
        self.model, pipeline = model, _generative(model, self._settings)
        has_data = not callable(self._model) and annotation_of(model).rows_used != 0
        reader = Truths(pipeline, has_data=has_data, own_priors=self._settings.priors)
        self.likelihood = pipeline.likelihood
        self.truths = [reader.settle(truth) for truth in self._options.truths]
        self.nulls = _nulls(self.likelihood, self._options) if self._options.tests else []

    @property
    def first_sizes(self) -> list[int]:
        """The sizes to run, or the one at which a search begins."""
        options, span = self._options, self.span
        if options.power:
            return [span.nearest(min(span.own, LARGEST_START))]
        return options.sample_sizes or [span.own if options.looks > 1 else 0]

    def experiment(self, size: int) -> Experiment:
        """Compile the model for this size, and for each earlier look at its data."""
        if callable(self._model):  # The user's code runs outside `fitting`.
            self._read(as_pymc(self._model(size)))
        return self._compiled(size)

    @fitting()
    def _compiled(self, size: int) -> Experiment:
        samples = [Resized(self.model)]
        if self.sizes and size:
            looks = self._options.looks
            if looks > 1 and size < self.span.least:
                raise InputError(
                    f"With {looks} looks at a size of {size:,}, the first has too little to fit. "
                    f"Look less often, or give --sizes of {self.span.least:,} or more."
                )
            samples = [self.sizes.at(round(size * k / looks)) for k in range(1, looks + 1)]
        job = Job(
            [replace(sample, model=_portable(sample.model)) for sample in samples],
            [truth.values for truth in self.truths],
            replace(self._settings, var_names=self._rows()),
            drawn=self.truths[0].drawn,
            # A search pools its sizes, which must then be independent.
            stream=(size,) if self._options.power else (),
        )
        return Experiment(job)

    def _rows(self) -> Sequence[str] | None:
        """Leave out the rows that a search does not need, and those of groups that come and go."""
        if self._settings.var_names is not None:
            return self._settings.var_names
        if self._options.power:
            return [null.quantity.name for null in self.nulls]
        if self.sizes and (growing := set(self.sizes.growing)):
            return [q.name for q in self.likelihood.quantities if growing.isdisjoint(q.inputs)]
        return None


@dataclass(frozen=True)
class Plan:
    """A study that is ready to run: an experiment for each sample size, and their fingerprint."""

    design: StudyDesign
    experiments: Sequence[Experiment]
    fingerprint: str
    stages: Stages


def make_plan(
    model: AnyModel | Callable[[int], AnyModel], settings: Settings, options: Options
) -> Plan:
    """Check and prepare a study."""
    settings.check()
    if options.power and options.power <= 1 - settings.ci_prob + 1e-9:
        raise InputError(f"A power of {options.power:g} is no more than chance alone gives.")
    stages = Stages(model, settings, options)
    truths, sizes = stages.truths, stages.first_sizes
    experiments = [stages.experiment(size) for size in sizes]
    with fitting():
        prints = [fingerprint(experiment, experiment.dry_run()) for experiment in experiments]
        pipeline = experiments[0].pipeline
        recipe = () if callable(model) else annotation_of(stages.model).recipe
        command = command_line("study", recipe, options.flags, settings, Settings())
        prejudged = _prejudged(pipeline, stages.nulls)
        description = describe_model(pipeline.priors, command=command, seed=settings.seed)
        description = with_meanings(description, stages.likelihood.factors)
    if len({tuple(quantity.name for quantity in e.likelihood.quantities) for e in experiments}) > 1:
        raise InputError("The parameters differ between sample sizes. Choose some with var_names.")
    factors, quantities = pipeline.likelihood.factors, pipeline.likelihood.quantities
    effects = {
        g.latent: f"the effects of {g.grouping}" for g in annotation_of(stages.model).design.groups
    }
    design = StudyDesign(
        description=description,
        settings=settings,
        replicates=int(options.replicates),
        parameters=tuple(quantity.name for quantity in quantities),
        discrete=tuple(q.name for q in quantities if factors.is_discrete(q.inputs)),
        fixed={
            name: value
            for name, value in truths[0].stated.items()
            if name != options.swept and all(truth.stated[name] == value for truth in truths)
        },
        from_mle=truths[0].from_mle,
        drawn=(
            *(row.name for row in truths[0].drawn),
            *(effects.get(name, name) for name in factors.values if name not in truths[0].values),
        ),
        swept=options.swept,
        points=tuple(sizes if options.power else options.points),
        counted=stages.counted,
        size=sizes[0],
        null={null.quantity.name: null.value for null in stages.nulls},
        estimated=_estimated(stages.likelihood, stages.nulls, truths[0]),
        prejudged=prejudged,
        power=options.power,
        looks=int(options.looks),
        on_example=is_example(stages.model),
    )
    return Plan(design, experiments, digest([*prints, repr(description.versions)]), stages)


def _nulls(likelihood: Likelihood, options: Options) -> list[Null]:
    if not (nulls := read_nulls(likelihood, {} if options.null is None else options.null)):
        raise InputError("Say which value an interval should exclude, as in --null treated=0.")
    for null in nulls:
        if set(null.quantity.inputs) & set(likelihood.latent):
            raise null.refusal("it is a group's own effect, which a new study would not have.")
    return nulls


def _estimated(likelihood: Likelihood, nulls: Sequence[Null], truth: Truth) -> tuple[str, ...]:
    """Name the tested rows whose true value is the estimate from the user's own data."""
    rows: Mapping[str, str] = {q.name: q.variable for q in parameter_quantities(likelihood.factors)}

    def sources(null: Null) -> set[str]:
        own = null.quantity
        return {own.name} if own.name in rows else {n for n in rows if rows[n] in own.inputs}

    return tuple(n.quantity.name for n in nulls if sources(n) <= set(truth.from_mle))


def _prejudged(pipeline: Pipeline, nulls: Sequence[Null]) -> dict[str, float]:
    """Find the nulls that the prior excludes by itself, and its share at or beyond each."""
    try:
        draws = Source(pipeline.density, ()).truths(PRIOR_DRAWS) if nulls else np.zeros((0, 0))
    except (InputError, SimulationError):  # An improper prior has no interval.
        return {}
    rows, settings = [q.name for q in pipeline.likelihood.quantities], pipeline.settings
    vague = annotation_of(pipeline.likelihood.factors.model).default_priors and not settings.priors
    found = {}
    for null in nulls:
        values = draws[:, rows.index(null.quantity.name)]
        share = float(min(np.mean(values <= null.value), np.mean(values >= null.value)))
        # A wide default has little mass near any one value, yet the first rows overrule it.
        at_edge = share == 0 and null.value in (0, null.lower, null.upper)
        if share < (1 - settings.ci_prob) / 2 and (at_edge or not vague):
            found[null.quantity.name] = share
    return found


def _generative(model: pm.Model, settings: Settings) -> Pipeline:
    pipeline = prepare(model, replace(settings, priors={}))
    check_generative(pipeline.likelihood.factors)
    return pipeline


def _portable(model: pm.Model) -> pm.Model:
    """Copy a model, leaving behind what workers do not need and may be unable to unpickle."""
    return annotate(private_copy(model), predictor=None, transformed=())
