"""One model at one sample size: compiled once, then simulated from and refitted at will."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import nan

import numpy as np
import pymc as pm

from mle_vs_bayes.errors import InputError
from mle_vs_bayes.fit.context import likelihood_of
from mle_vs_bayes.fit.graph.functions import Values
from mle_vs_bayes.fit.mle.fit import MLEFitter
from mle_vs_bayes.fit.model.prior_text import parse_prior
from mle_vs_bayes.fit.model.priors import with_priors
from mle_vs_bayes.fit.posterior.marginals import summarise
from mle_vs_bayes.fit.sampling.density import LogPosterior
from mle_vs_bayes.fit.sampling.sampler import Sampler
from mle_vs_bayes.results.study import Outcome, Settings
from mle_vs_bayes.studies.source import Simulated, SimulationError, Source

# What a fit raises on a freak data set. One such replicate must not end a study of thousands.
CANNOT_FIT = (ValueError, ArithmeticError, RuntimeError)
TRIAL_DRAWS = 20


@dataclass(frozen=True)
class Job:
    """All that another process needs to run replicates. A sweep has several `truths`."""

    model: pm.Model
    truths: Sequence[Values]
    settings: Settings


class Experiment:
    """Runs a job's replicates, under `fitting`. Each depends on the seed and its number alone."""

    def __init__(self, job: Job) -> None:
        self.job, settings = job, job.settings
        self.likelihood = likelihood = likelihood_of(
            job.model, settings.var_names, settings.potentials, repeated=True
        )
        priors = {name: parse_prior(text) for name, text in settings.priors.items()}
        self.density = LogPosterior(likelihood, with_priors(likelihood.factors, priors))
        self._source = Source(self.density, job.truths[0])
        self._maximiser = MLEFitter(likelihood, settings.start, find_map=False)

    def seeds(self, replicate: int) -> list[int]:
        """Return the seeds of a replicate's truth, its data and its fits."""
        sequence = np.random.SeedSequence(self.job.settings.seed, spawn_key=(replicate,))
        return (sequence.generate_state(3, np.uint64) >> np.uint64(1)).tolist()

    def simulate(self, replicate: int, truth: Values) -> Simulated:
        """Return a replicate's data. Raises `SimulationError` if they cannot be drawn."""
        return self._source.simulate(truth, *self.seeds(replicate)[:2])

    def run(self, replicate: int) -> list[Outcome]:
        """Simulate and fit one replicate under each truth."""
        outcomes, seed = [], self.seeds(replicate)[2]
        # Counts often come out the same under neighbouring truths, and so then does the fit.
        fitted: dict[bytes, Outcome] = {}
        for truth in self.job.truths:
            try:
                simulated = self.simulate(replicate, truth)
            except SimulationError as error:
                outcomes.append(self._failure("unsimulated", f"No data were drawn: {error}."))
                continue
            key = b"".join(values.tobytes() for values in simulated.data.values())
            if key not in fitted:
                fitted[key] = self._fit(simulated.data, seed)
            outcomes.append(replace(fitted[key], truth=tuple(simulated.quantities.tolist())))
        return outcomes

    def dry_run(self) -> list[Simulated]:
        """Return a data set for each truth, or raise `InputError` if one of them gives none."""
        factors, found = self.likelihood.factors, []
        original = {name: shared.get_value() for name, shared in factors.observed.items()}
        for truth in self.job.truths:
            for replicate in range(TRIAL_DRAWS):
                try:
                    simulated = self.simulate(replicate, truth)
                except SimulationError as error:
                    problem = f"{error}. Each distribution needs a way to draw, and valid arguments"
                    continue
                self.likelihood.refill(simulated.data)
                if not (names := factors.impossible_terms(simulated.point)):
                    found.append(simulated)
                    break
                problem = f"the truth is outside the range in which {names[0]!r} has a density"
            else:
                scalars = [f"{name} = {v.item():g}" for name, v in truth.items() if v.size == 1]
                where = f" with {', '.join(scalars[:6])}" if scalars else ""
                raise InputError(f"Data cannot be simulated from this model{where}: {problem}.")
        self.likelihood.refill(original)
        return found

    def _fit(self, data: Values, seed: int) -> Outcome:
        settings = self.job.settings
        try:
            self.likelihood.refill(data)
            maximum = self._maximiser.fit(ci_prob=settings.ci_prob, seed=seed, curves=False)
        except CANNOT_FIT as error:
            return self._failure("failed", str(error))
        estimates = maximum.result.estimates
        outcome = replace(
            self._failure("failed", ""),
            likelihood=[tuple(map(float, (e.value, e.se, e.lower, e.upper))) for e in estimates],
            mle_status=[e.status for e in estimates],
        )
        try:
            sample = self._sampler.sample(maximum, draws=settings.draws, seed=seed)
        except CANNOT_FIT as error:
            return replace(outcome, sampler_problem=str(error))
        status, problem = sample.sampling.status, sample.sampling.problem
        if status != "ok":
            return replace(outcome, sampler_status=status, sampler_problem=problem)
        marginals = summarise(self.likelihood, sample, settings.ci_prob)
        posterior = [(m.mean, m.lower, m.upper) for m in marginals]
        return replace(outcome, posterior=posterior, sampler_status=status)

    def _failure(self, status: str, problem: str) -> Outcome:
        count = len(self.likelihood.quantities)
        likelihood, posterior = [(nan,) * 4] * count, [(nan,) * 3] * count
        return Outcome(
            (nan,) * count, likelihood, [status] * count, posterior, status, problem, problem
        )

    @cached_property
    def _sampler(self) -> Sampler:
        return Sampler(
            self.density, self._maximiser.start, chains=self.job.settings.chains, repeated=True
        )
