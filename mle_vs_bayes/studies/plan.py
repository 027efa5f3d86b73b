"""Turn a request for a study into jobs, refusing bad input before any replicate runs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import pymc as pm

from mle_vs_bayes.annotation import annotate, annotation_of
from mle_vs_bayes.defaults import MOST_POINTS, PRIOR, REPLICATES
from mle_vs_bayes.errors import InputError
from mle_vs_bayes.fit.context import fitting
from mle_vs_bayes.fit.model.adapters.bambi_models import AnyModel, as_pymc
from mle_vs_bayes.fit.model.description import command_line, describe_model
from mle_vs_bayes.fit.model.surgery import private_copy
from mle_vs_bayes.fit.pipeline import Pipeline, prepare
from mle_vs_bayes.results.settings import Settings
from mle_vs_bayes.results.study import StudyDesign
from mle_vs_bayes.studies.experiment import Experiment, Job
from mle_vs_bayes.studies.fingerprint import digest, fingerprint
from mle_vs_bayes.studies.sizes import Resized, resize
from mle_vs_bayes.studies.source import check_generative
from mle_vs_bayes.studies.truths import Truth, Truths

MOST_SIZE = 10_000_000
MOST_REPLICATES = 10_000_000

type Given = Mapping[str, Any] | str


@dataclass(frozen=True)
class Plan:
    """A study that is ready to run: an experiment for each sample size, and their fingerprint."""

    design: StudyDesign
    experiments: Sequence[Experiment]
    fingerprint: str


def make_plan(
    model: AnyModel | Callable[[int], AnyModel],
    settings: Settings,
    *,
    truth: Given | None = None,
    replicates: int = REPLICATES,
    sizes: Sequence[int] | None = None,
    sweep: Mapping[str, Sequence[float]] | None = None,
) -> Plan:
    """Check and prepare a study. The options are those of `study`."""
    settings.check()
    if not (isinstance(replicates, Integral) and 1 <= replicates <= MOST_REPLICATES):
        raise InputError(
            f"replicates must be a whole number from 1 to {MOST_REPLICATES:,}, not {replicates!r}."
        )
    model = model if callable(model) else as_pymc(model)
    given = _given(truth)
    swept, points = _axis(sizes, sweep, given)
    variants = [given]
    if swept and not isinstance(given, str):
        variants = [{**given, swept: point} for point in points]
    stages = _stages(model, settings, [] if swept else points, variants)
    with fitting():
        experiments = [
            Experiment(Job(_portable(stage.model), [truth.values for truth in truths], settings))
            for stage, truths in stages
        ]
        prints = [fingerprint(experiment, experiment.dry_run()) for experiment in experiments]
        (first, truths), pipeline = stages[0], experiments[0].pipeline
        recipe = () if callable(model) else annotation_of(first.model).recipe
        flags = _flags(given, swept, points, replicates)
        command = command_line("study", recipe, flags, settings, Settings())
        description = describe_model(pipeline.priors, command=command, seed=settings.seed)
    if len({tuple(quantity.name for quantity in e.likelihood.quantities) for e in experiments}) > 1:
        raise InputError("The parameters differ between sample sizes. Choose some with var_names.")
    factors, quantities = pipeline.likelihood.factors, pipeline.likelihood.quantities
    design = StudyDesign(
        description=description,
        settings=settings,
        replicates=int(replicates),
        parameters=tuple(quantity.name for quantity in quantities),
        discrete=tuple(q.name for q in quantities if factors.is_discrete(q.inputs)),
        fixed={
            name: value
            for name, value in truths[0].stated.items()
            if name != swept and all(truth.stated[name] == value for truth in truths)
        },
        from_mle=truths[0].from_mle,
        drawn=tuple(name for name in factors.values if name not in truths[0].values),
        swept=swept,
        points=tuple(points),
        unit=first.unit,
        resizing=first.account,
    )
    return Plan(design, experiments, digest([*prints, repr(description.versions)]))


def _stages(
    model: pm.Model | Callable[[int], pm.Model],
    settings: Settings,
    sizes: Sequence[float],
    variants: Sequence[Given],
) -> list[tuple[Resized, list[Truth]]]:
    """Return the model at each sample size, with the truths to simulate it under."""
    if callable(model):
        if not sizes:
            raise InputError("A function that builds the model goes with sizes=[10, 100, ...].")
        account = "Your function built the model for each sample size."
        built = [Resized(as_pymc(model(int(size))), "observations", account) for size in sizes]
        with fitting():
            readers = [Truths(_generative(b.model, settings), has_data=False) for b in built]
            return [(b, [r.settle(variants[0])]) for b, r in zip(built, readers, strict=True)]
    with fitting():
        pipeline = _generative(model, settings)
        resized = [resize(pipeline.likelihood, int(size)) for size in sizes]
        reader = Truths(pipeline, has_data=annotation_of(model).rows_used != 0)
        truths = [reader.settle(variant) for variant in variants]
    return [(stage, truths) for stage in resized or [Resized(model)]]


def _given(truth: Given | None) -> Given:
    if truth is None:
        return {}
    if isinstance(truth, Mapping):
        return {str(name): value for name, value in truth.items()}
    if isinstance(truth, str) and truth == PRIOR:
        return truth
    raise InputError(f"truth is 'prior' or values by name, such as {{'p': 0.05}}, not {truth!r}.")


def _axis(
    sizes: Sequence[int] | None, sweep: Mapping[str, Sequence[float]] | None, given: Given
) -> tuple[str, list[float]]:
    """Return the swept parameter, if there is one, and the points of either kind of sweep."""
    if sweep is None:
        points = [] if sizes is None else _points(sizes, "sizes")
        if not all(point % 1 == 0 and 1 <= point <= MOST_SIZE for point in points):
            raise InputError(f"Each of sizes must be a whole number from 1 to {MOST_SIZE:,}.")
        return "", [int(point) for point in points]
    if sizes is not None:
        raise InputError("A study sweeps the sample size or a true value, not both.")
    if not isinstance(sweep, Mapping) or len(sweep) != 1:
        raise InputError("sweep takes one parameter and its values, as in {'p': [0.1, 0.2, 0.3]}.")
    ((name, values),) = sweep.items()
    if isinstance(given, str) or name in given:
        raise InputError(f"{name!r} is swept, so the truth cannot also set it or draw it.")
    return str(name), _points(values, "sweep")


def _points(values: Any, option: str) -> list[float]:
    try:
        points = np.unique(np.array(list(values), dtype=float))
    except (TypeError, ValueError):
        points = np.zeros(0)
    if not (1 <= points.size <= MOST_POINTS and np.isfinite(points).all()):
        raise InputError(f"{option} takes a list of 1 to {MOST_POINTS} finite numbers.")
    return points.tolist()


def _generative(model: pm.Model, settings: Settings) -> Pipeline:
    pipeline = prepare(model, replace(settings, priors={}))
    check_generative(pipeline.likelihood.factors)
    return pipeline


def _portable(model: pm.Model) -> pm.Model:
    """Copy a model, leaving behind what workers do not need and may be unable to unpickle."""
    return annotate(private_copy(model), predictor=None, transformed=())


def _flags(given: Given, swept: str, points: Sequence[float], replicates: int) -> dict[str, Any]:
    """Return the values of a study's own flags, leaving out defaults."""

    def listed(values: Any) -> str:
        if isinstance(values, str):
            return values
        return ",".join(repr(float(value)).removesuffix(".0") for value in np.ravel(values))

    truths = [given] if isinstance(given, str) else [f"{k}={listed(v)}" for k, v in given.items()]
    sweep = {"--sweep": f"{swept}={listed(points)}"} if swept else {"--sizes": listed(points)}
    count = {} if replicates == REPLICATES else {"--replicates": replicates}
    return {"--truth": truths, **(sweep if points else {}), **count}
