"""Run both fits and join their findings, reusing what still holds of an earlier result."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from mle_vs_bayes import defaults
from mle_vs_bayes.annotation import annotation_of
from mle_vs_bayes.errors import InputError
from mle_vs_bayes.fit.backend.functions import Values
from mle_vs_bayes.fit.effects.focus import complete_focus, read_focus
from mle_vs_bayes.fit.effects.meanings import with_meanings
from mle_vs_bayes.fit.evidence.fitted import Fitted
from mle_vs_bayes.fit.evidence.hypotheses.bayesian_tests import complete_test
from mle_vs_bayes.fit.evidence.hypotheses.nulls import read_nulls
from mle_vs_bayes.fit.evidence.hypotheses.p_values import likelihood_test
from mle_vs_bayes.fit.hierarchy.summary import hierarchy_of
from mle_vs_bayes.fit.mle.fit import MLEFit
from mle_vs_bayes.fit.mle.pair import pair_view
from mle_vs_bayes.fit.model.description import command_line, describe_model
from mle_vs_bayes.fit.model.factors import FactoredModel
from mle_vs_bayes.fit.pipeline import Pipeline, prepare
from mle_vs_bayes.fit.posterior.datatree import build_datatree, named_draws
from mle_vs_bayes.fit.predictive.checks import check_fit
from mle_vs_bayes.fit.predictive.curves import class_view, default_views
from mle_vs_bayes.fit.predictive.distributions import distribution_views
from mle_vs_bayes.fit.predictive.predictions import Predictions
from mle_vs_bayes.fit.predictive.survival import survival_views
from mle_vs_bayes.fit.sampling.draws import Draws
from mle_vs_bayes.results.comparison import Findings, SamplerReport
from mle_vs_bayes.results.recipe import Recipe
from mle_vs_bayes.results.settings import Settings

type Report = Callable[[str], object]

MOST_PRIOR_SETS = 8
# The options that each part of a result rests on.
_MODEL = {"potentials", "bounds", "latent", "seed"}
_MAXIMUM = _MODEL | {"var_names", "derived", "start", "ci_prob"}
_DRAWS = _MODEL | {"priors", "draws", "chains", "idata"}
_POSTERIOR = _MAXIMUM | _DRAWS | {"prior_sets"}


@dataclass(frozen=True)
class Joined:
    """A result with its model. A restored one has no draws in `fitted` until `with_draws`."""

    model: pm.Model
    recipe: Recipe
    findings: Findings
    tree: xr.DataTree
    fitted: Fitted
    predictions: Predictions | None

    def with_draws(self) -> "Joined":
        """Put the saved draws through the checks that anyone's get."""
        fitted, sampling = self.fitted, self.findings.posterior.sampling
        if fitted.draws.parameters or "posterior" not in self.tree:
            return self
        pipeline = taking(fitted.pipeline, self.tree, self.model, sampling)
        return replace(self, fitted=Fitted(pipeline, fitted.mle, pipeline.sample(fitted.mle)))


def taking(pipeline: Pipeline, tree: xr.DataTree, model: pm.Model, made: SamplerReport) -> Pipeline:
    """Give a pipeline the draws of an earlier result, with the report of how they were `made`."""
    pipeline = pipeline.with_draws(tree, model)
    assert pipeline.given is not None
    return replace(pipeline, given=replace(pipeline.given, sampling=made))


def draws_in(tree: xr.DataTree, group: str, factors: FactoredModel) -> Values:
    """Return a group's draws of every parameter, or none if it lacks any."""
    if group not in tree or not set(factors.values) <= set(tree[group].data_vars):
        return {}
    shapes = {name: factors.start[name].shape for name in factors.values}
    return {name: tree[group][name].to_numpy().reshape(-1, *s) for name, s in shapes.items()}


def predictions_of(fitted: Fitted, draws: Values) -> Predictions | None:
    likelihood, seed = fitted.pipeline.likelihood, fitted.pipeline.settings.seed
    predictor = annotation_of(likelihood.factors.model).predictor
    return Predictions(likelihood, predictor, fitted.mle, draws, seed) if predictor else None


def join(
    model: pm.Model, recipe: Recipe, idata: Any, report: Report, earlier: Joined | None = None
) -> Joined:
    """Fit a model as a recipe says. `idata` has draws to use in place of sampling."""
    sets, settings = recipe.prior_sets, recipe.settings
    if len(sets) > MOST_PRIOR_SETS or not all(isinstance(s, Mapping) for s in sets.values()):
        raise InputError(
            f"prior_sets takes up to {MOST_PRIOR_SETS} named sets, such as "
            "{'sceptical': {'slope': 'Normal(0, 0.1)'}, 'default': {}}."
        )
    changed = earlier.recipe.changed_in(recipe) if earlier else set()
    changed |= set() if idata is None else {"idata"}

    def unless(options: Collection[str]) -> Joined | None:
        return earlier if changed.isdisjoint(options) else None

    report("Reading the model")
    if earlier and unless(_DRAWS) and unless(_MAXIMUM):
        earlier = earlier.with_draws()
    main = _pipeline(model, settings, idata, unless(_MAXIMUM), unless(_DRAWS))
    nulls = read_nulls(main.likelihood, recipe.null)
    focus = read_focus(main.likelihood, recipe)
    texts = [{**settings.priors, **changes} for changes in ({}, *sets.values())]
    # A set of priors that is given twice is sampled once.
    firsts = [texts.index(text) for text in texts]
    pipelines = {i: main.with_priors(texts[i]) if i else main for i in dict.fromkeys(firsts)}

    report("Finding the maximum likelihood")
    mle = old.fitted.mle if (old := unless(_MAXIMUM)) else main.maximise()
    tested = unless({*_POSTERIOR, "null"})
    started = [] if tested else [likelihood_test(main.likelihood, mle, one) for one in nulls]
    fits = unless(_POSTERIOR) or _fits(model, recipe, pipelines, firsts, mle, report, old)
    fitted, predictions = fits.fitted, fits.predictions

    tests = list(tested.findings.tests) if tested else []
    for test in started:
        report(f"Testing {test.null.quantity.name}")
        tests.append(complete_test(fitted, test))
    draws = draws_in(fits.tree, "posterior", main.likelihood.factors)
    trusted = draws if fits.findings.posterior.sampling.status == "ok" else {}
    old = unless({*_POSTERIOR, "focus", "by"})
    before = old.findings.focus if old else None
    if old and before and (before.name, before.is_row) == (focus.name, focus.is_row):
        focus, curves = before, old.findings.curves
    else:
        if predictions and not focus.is_row:
            report(f"Estimating the effect of {focus.name}")
            prior = draws_in(fits.tree, "prior", main.likelihood.factors)
            focus = complete_focus(focus, predictions, fitted, prior, fits.findings)
        curves = survival_views(main.likelihood, mle, trusted, focus)
        curves = curves or (default_views(predictions, focus) if predictions else ())
    findings = replace(fits.findings, tests=tuple(tests), focus=focus, curves=curves)
    findings = replace(findings, movable_prior=None)
    if not (curves or findings.distributions):
        views = distribution_views(main.likelihood, mle, trusted, settings.seed)
        findings = replace(findings, distributions=tuple(views))

    about = annotation_of(model)
    ends = mle.ends if findings.hierarchy else ()
    recipe = replace(recipe, build=about.build, command=tuple(about.recipe), ends=ends)
    plain = all(isinstance(prior, str) for one in texts for prior in one.values())
    ours = findings.posterior.sampling.method != "given" and idata is None
    description = replace(findings.description, command=_command(recipe) if plain and ours else "")
    return replace(fits, recipe=recipe, findings=replace(findings, description=description))


def _pipeline(
    model: pm.Model, settings: Settings, idata: Any, maximum: Joined | None, draws: Joined | None
) -> Pipeline:
    """Prepare the model, with the likelihood and the draws of any results that have the same."""
    if maximum:
        settings.check()
        main = replace(maximum.fitted.pipeline, settings=settings)
        if draws:
            sample: Draws = draws.fitted.draws
            return replace(main, given=sample if sample.x is not None else None)
        main = main.with_priors(settings.priors)
    else:
        main = prepare(model, settings)
    if draws and "posterior" in draws.tree:
        return taking(main, draws.tree, model, draws.findings.posterior.sampling)
    return main if idata is None else main.with_draws(idata, model)


def _fits(
    model: pm.Model,
    recipe: Recipe,
    pipelines: Mapping[int, Pipeline],
    firsts: list[int],
    mle: MLEFit,
    report: Report,
    same_maximum: Joined | None,
) -> Joined:
    """Sample under each set of priors, and set the posteriors beside the maximum."""
    report("Checking the priors")
    for pipeline in pipelines.values():
        pipeline.sampler.starts(mle)  # Refuses a prior that excludes the data.
    names, fits, every = ["", *map(str, recipe.prior_sets)], {}, {}
    for i, pipeline in pipelines.items():
        doing = "Checking" if pipeline.given else "Sampling"
        report(f"{doing} the posterior {names[i]}".strip())
        every[i] = one = Fitted(pipeline, mle, pipeline.sample(mle))
        fits[i] = pipeline.assess(mle, one.draws, one.under)
    fit, *alternatives = (
        replace(fits[i], result=replace(fits[i].result, name=name or "posterior"))
        for i, name in zip(firsts, names, strict=True)
    )

    report("Comparing the fits")
    fitted, seed = every[0], recipe.settings.seed
    likelihood, named = fitted.pipeline.likelihood, named_draws(fit.density, fit.sample.parameters)
    trusted = named if fit.sample.sampling.status == "ok" else {}
    predictions = predictions_of(fitted, trusted)
    old = same_maximum.findings if same_maximum else None
    description = describe_model(fitted.pipeline.priors, command="", seed=seed)
    findings = Findings(
        description=with_meanings(description, likelihood.factors),
        mle=mle.result,
        posterior=fit.result,
        alternatives=tuple(other.result for other in alternatives),
        classes=class_view(predictions) if predictions else None,
        pair=old.pair if old else pair_view(likelihood, mle),
        fit_checks=old.fit_checks if old else check_fit(likelihood, mle, seed),
        hierarchy=hierarchy_of(likelihood, mle, trusted),
    )
    tree = build_datatree(fit, named, alternatives)
    return Joined(model, recipe, findings, tree, fitted, predictions)


def _command(recipe: Recipe) -> str:
    sets = [
        setting
        for label, changes in recipe.prior_sets.items()
        for setting in [f"{label}:{name}={text}" for name, text in changes.items()] or [label]
    ]
    own = {
        "--prior-set": sets,
        "--null": {name: repr(float(v)).removesuffix(".0") for name, v in recipe.null.items()},
        "--focus": recipe.focus,
        "--by": recipe.by,
    }
    usual = Settings(draws=defaults.DRAWS, chains=defaults.CHAINS)
    return command_line("report", recipe.command, own, recipe.settings, usual)


def check_unchanged(joined: Joined) -> None:
    """Refuse a model whose `pm.Data` have been replaced since it was fitted."""
    fitted = joined.fitted.pipeline.likelihood.factors.model
    for data in (v for v in joined.model.data_vars if hasattr(v, "get_value")):
        now, then = data.get_value(borrow=True), fitted[data.name].get_value(borrow=True)
        if not np.array_equal(np.asarray(now, float), np.asarray(then, float), equal_nan=True):
            raise InputError("The model's data have been replaced since the fit. Use compare.")
