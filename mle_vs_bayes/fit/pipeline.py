"""The stages of every fit: prepare, maximise, sample, assess. They run under `fitting`.

This is the one place that chooses a kind of likelihood and a kind of posterior for a model.
"""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import pymc as pm

from mle_vs_bayes.annotation import annotate, annotation_of
from mle_vs_bayes.errors import InputError
from mle_vs_bayes.fit.backend.caching import per_model
from mle_vs_bayes.fit.backend.functions import Values
from mle_vs_bayes.fit.hierarchy.latent import latent_variables
from mle_vs_bayes.fit.hierarchy.likelihood import MarginalLikelihood
from mle_vs_bayes.fit.hierarchy.posterior import MarginalPosterior
from mle_vs_bayes.fit.likelihood import gaussian
from mle_vs_bayes.fit.likelihood.base import Likelihood
from mle_vs_bayes.fit.mle.fit import MLEFit, fit_maximum
from mle_vs_bayes.fit.model.adapters.bambi_models import AnyModel, as_pymc, check_source
from mle_vs_bayes.fit.model.adapters.prior_objects import PriorLike, as_prior
from mle_vs_bayes.fit.model.derived import add_derived, check_draws, check_estimates
from mle_vs_bayes.fit.model.factors import MOST_PARAMETERS, FactoredModel
from mle_vs_bayes.fit.model.priors.replacement import Priors, with_priors
from mle_vs_bayes.fit.model.quantities import select_quantities
from mle_vs_bayes.fit.model.start import starting_point
from mle_vs_bayes.fit.model.structure import classify
from mle_vs_bayes.fit.model.surgery import potential_roles, private_copy
from mle_vs_bayes.fit.posterior.fit import PosteriorFit, assess
from mle_vs_bayes.fit.posterior.given.checking import checked_draws
from mle_vs_bayes.fit.posterior.given.reading import read_draws
from mle_vs_bayes.fit.posterior.given.records import check_records
from mle_vs_bayes.fit.sampling.density import LogPosterior, posterior_space
from mle_vs_bayes.fit.sampling.discrete import (
    CompoundPosterior,
    EnumeratedPosterior,
    SummedPosterior,
)
from mle_vs_bayes.fit.sampling.draws import Draws, Request
from mle_vs_bayes.fit.sampling.sampler import Sampler
from mle_vs_bayes.results.settings import Settings


@dataclass(frozen=True)
class Pipeline:
    """A model that is ready for both fits. Its copies for other data share what is compiled."""

    likelihood: Likelihood
    priors: Priors
    start: Values
    settings: Settings
    compiled: dict[Any, Any] = field(default_factory=dict)
    given: Draws | None = None

    def with_data(self, values: Values, *, seed: int | None = None) -> Self:
        """Return a copy with other observations or `pm.Data`, by name."""
        settings = self.settings if seed is None else replace(self.settings, seed=seed)
        return replace(self, likelihood=self.likelihood.with_data(values), settings=settings)

    def with_priors(self, given: Mapping[str, PriorLike]) -> Self:
        """Return a copy with these priors in place of the model's."""
        priors = with_priors(self.priors.original, {n: as_prior(n, p) for n, p in given.items()})
        return self.under(priors)

    def with_draws(self, idata: Any, model: pm.Model) -> Self:
        """Return a copy whose posterior is the user's, drawn from `model`, if it can be that."""
        given = read_draws(idata, self.likelihood.factors)
        check_source(model, given.groups["posterior"])
        check_records(given, self.priors, {v.name: t for v, t in model.rvs_to_transforms.items()})
        settings = replace(self.settings, chains=given.shape[0], draws=given.shape[1])
        return replace(self, settings=settings, given=checked_draws(self.density, given))

    def under(self, priors: Priors) -> Self:
        """Return a copy with the same likelihood under other priors."""
        return replace(self, priors=priors, compiled={}, given=None)

    def maximise(self, *, intervals: bool = True, curves: bool = True) -> MLEFit:
        level, seed = self.settings.ci_prob, self.settings.seed
        fit = fit_maximum(
            self.likelihood,
            self.start,
            ci_prob=level,
            seed=seed,
            intervals=intervals,
            curves=curves,
        )
        check_estimates(self.likelihood.factors, fit.result.estimates)
        notes = (*fit.result.notes, *annotation_of(self.likelihood.factors.model).caveats)
        return replace(fit, result=replace(fit.result, notes=notes))

    def sample(self, mle: MLEFit, *, effects: bool = True) -> Draws:
        """Draw from the posterior. Without `effects`, only the rows and parameters are certain."""
        return self._sampler(effects).sample(mle, seed=self.settings.seed)

    def resample(self, mle: MLEFit, priors: Priors) -> Draws:
        """Draw the rows and the parameters under other priors."""
        return self.under(priors).sample(mle, effects=False)

    def assess(
        self, mle: MLEFit, draws: Draws, resample: Callable[[Priors], Draws] | None = None
    ) -> PosteriorFit:
        check_draws(self.likelihood.factors, self.likelihood.quantities, draws.quantities)
        resample = resample or partial(self.resample, mle)
        return assess(self.density, mle, draws, resample, self.settings.seed)

    @property
    def density(self) -> LogPosterior:
        return self._density.with_likelihood(self.likelihood)

    @property
    def sampler(self) -> Sampler:
        return self._sampler(effects=True)

    def _sampler(self, effects: bool) -> Sampler:
        # A study keeps the cores busy with replicates, so its chains take turns.
        cores = 1 if self.likelihood.jit else os.cpu_count() or 1
        request = Request(self.settings.chains, self.settings.draws, cores, effects)
        return Sampler(self.density, self.start, request, self.given)

    @per_model
    def _density(self) -> LogPosterior:
        return posterior_of(self.likelihood, self.priors)


def prepare(
    model: AnyModel, settings: Settings, *, jit: bool = False, idata: Any = None
) -> Pipeline:
    """Check the settings against a model. `jit` is for one that many data sets will go through.

    `idata` has draws to use in place of sampling.
    """
    settings.check()
    model = as_pymc(model)
    likelihood = likelihood_of(model, settings, jit=jit)
    own = Priors(likelihood.factors, likelihood.factors)
    start = starting_point(likelihood.space, settings.start)
    pipeline = Pipeline(likelihood, own, start, settings).with_priors(settings.priors)
    return pipeline if idata is None else pipeline.with_draws(idata, model)


def likelihood_of(model: pm.Model, settings: Settings, *, jit: bool = False) -> Likelihood:
    """Take apart a private copy of the model, and find the likelihood that suits it."""
    copy = private_copy(model)
    about = annotation_of(copy)
    annotate(
        copy,
        bounds={**about.bounds, **(settings.bounds or {})},
        latent=about.latent if settings.latent is None else settings.latent,
    )
    factors = FactoredModel(copy, potential_roles(copy, settings.potentials))
    latent = latent_variables(factors)
    add_derived(factors, settings.derived)
    quantities = select_quantities(factors, settings.var_names, latent)
    structure = classify(factors, latent)
    if structure.latent:
        return MarginalLikelihood(structure, quantities, jit=jit)
    normal = gaussian.recognise(structure, quantities, jit=jit)
    return normal or Likelihood(structure, quantities, jit=jit)


def posterior_of(likelihood: Likelihood, priors: Priors) -> LogPosterior:
    """Find the kind of posterior that suits a likelihood under these priors."""
    factors = priors.factors
    for block in priors.blocks.values():
        if block.variable in likelihood.latent:
            raise InputError(
                f"The prior of {block.variable!r} cannot be set: it is latent, so its "
                "distribution is part of the likelihood. Set the priors of its parameters."
            )
    discrete = any(factors.is_discrete([name]) for name in factors.values)
    if likelihood.latent and not likelihood.obstacle and not discrete:
        return MarginalPosterior(likelihood, priors, posterior_space(priors, likelihood.latent))
    if factors.size > MOST_PARAMETERS:
        raise InputError(
            f"The model has {factors.size:,} unknowns, and the limit is {MOST_PARAMETERS:,} "
            f"unless its latent effects can be integrated out. {likelihood.obstacle}".strip()
        )
    space = posterior_space(priors)
    if not discrete:
        return LogPosterior(likelihood, priors, space)
    if space.states is None:
        return CompoundPosterior(likelihood, priors, space)
    return (SummedPosterior if space.size else EnumeratedPosterior)(likelihood, priors, space)
