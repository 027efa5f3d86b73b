"""One model at one sample size: compiled once, then simulated from and refitted at will."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import nan

import numpy as np
import pymc as pm

from mle_vs_bayes.errors import InputError
from mle_vs_bayes.fit.backend.functions import Values
from mle_vs_bayes.fit.backend.nuts import SamplerError
from mle_vs_bayes.fit.model.simulation import SimulationError
from mle_vs_bayes.fit.pipeline import prepare
from mle_vs_bayes.fit.posterior.marginals import summarise
from mle_vs_bayes.results.settings import Settings
from mle_vs_bayes.results.study import Outcome
from mle_vs_bayes.studies.source import Simulated, Source

# What a freak data set can raise, which must not end a study of thousands. Anything else is a bug.
CANNOT_FIT = (InputError, SamplerError, np.linalg.LinAlgError)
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
        self.job, self.pipeline = job, prepare(job.model, job.settings, jit=True)
        self.likelihood = self.pipeline.likelihood
        self._source = Source(self.pipeline.density, job.truths[0])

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
        found = []
        for truth in self.job.truths:
            for replicate in range(TRIAL_DRAWS):
                try:
                    simulated = self.simulate(replicate, truth)
                except SimulationError as error:
                    problem = f"{error}. Each distribution needs a way to draw, and valid arguments"
                    continue
                factors = self.likelihood.factors.with_data(simulated.data)
                if not (names := factors.impossible_terms(simulated.point)):
                    found.append(simulated)
                    break
                problem = f"the truth is outside the range in which {names[0]!r} has a density"
            else:
                scalars = [f"{name} = {v.item():g}" for name, v in truth.items() if v.size == 1]
                where = f" with {', '.join(scalars[:6])}" if scalars else ""
                raise InputError(f"Data cannot be simulated from this model{where}: {problem}.")
        return found

    def _fit(self, data: Values, seed: int) -> Outcome:
        pipeline = self.pipeline.with_data(data, seed=seed)
        try:
            mle = pipeline.maximise(curves=False)
        except CANNOT_FIT as error:
            return replace(self._failure("failed", str(error)), sampler_status="unsampled")
        estimates = mle.result.estimates
        outcome = replace(
            self._failure("failed", ""),
            likelihood=[tuple(map(float, (e.value, e.se, e.lower, e.upper))) for e in estimates],
            mle_status=[e.status for e in estimates],
        )
        try:
            sample = pipeline.sample(mle)
        except CANNOT_FIT as error:
            return replace(outcome, sampler_problem=str(error))
        status, problem = sample.sampling.status, sample.sampling.problem
        if status != "ok":
            return replace(outcome, sampler_status=status, sampler_problem=problem)
        marginals = summarise(self.likelihood, sample, mle.cutoff.ci_prob)
        posterior = [(m.mean, m.lower, m.upper) for m in marginals]
        return replace(outcome, posterior=posterior, sampler_status=status)

    def _failure(self, status: str, problem: str) -> Outcome:
        count = len(self.likelihood.quantities)
        truth, likelihood, posterior = (nan,) * count, [(nan,) * 4] * count, [(nan,) * 3] * count
        return Outcome(truth, likelihood, [status] * count, posterior, status, problem, problem)
