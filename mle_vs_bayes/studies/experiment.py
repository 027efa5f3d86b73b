"""One model at one sample size: compiled once, then simulated from and refitted at will."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from math import nan

import numpy as np

from mle_vs_bayes.errors import InputError
from mle_vs_bayes.fit.backend.functions import Values
from mle_vs_bayes.fit.model.quantities import Quantity
from mle_vs_bayes.fit.model.simulation import SimulationError
from mle_vs_bayes.fit.pipeline import Pipeline, prepare
from mle_vs_bayes.fit.posterior.marginals import summarise
from mle_vs_bayes.results.settings import Settings
from mle_vs_bayes.results.study import Outcome
from mle_vs_bayes.studies.sizes import Resized
from mle_vs_bayes.studies.source import Simulated, Source

# What a freak data set can raise, which must not end a study of thousands. Anything else is a bug.
CANNOT_FIT = (InputError, np.linalg.LinAlgError)
TRIAL_DRAWS = 20


@dataclass(frozen=True)
class Job:
    """All that another process needs to run replicates.

    Attributes
    ----------
    looks
        The model at each look at the data. The last has them all.
    truths, drawn
        One truth, or those of a sweep; and the rows of their variables that are drawn instead.
    stream
        Jobs that differ in this have independent random numbers.
    """

    looks: Sequence[Resized]
    truths: Sequence[Values]
    settings: Settings
    drawn: Sequence[Quantity] = ()
    stream: tuple[int, ...] = ()


class Experiment:
    """Runs a job's replicates, under `fitting`. Each depends on the seed and its number alone."""

    def __init__(self, job: Job) -> None:
        self._pipelines = [prepare(look.model, job.settings, jit=True) for look in job.looks]
        self.job, self.pipeline = job, self._pipelines[-1]
        self.likelihood = self.pipeline.likelihood
        self._source = Source(self.pipeline.density, job.truths[0], job.drawn)

    def seeds(self, replicate: int) -> list[int]:
        """Return the seeds of a replicate's truth, its data, its fits and its trials' order."""
        key = replicate, *self.job.stream
        sequence = np.random.SeedSequence(self.job.settings.seed, spawn_key=key)
        return (sequence.generate_state(4, np.uint64) >> np.uint64(1)).tolist()

    def simulate(self, replicate: int, truth: Values) -> Simulated:
        """Return a replicate's data. Raises `SimulationError` if they cannot be drawn."""
        return self._source.simulate(truth, *self.seeds(replicate)[:2])

    def run(self, replicate: int) -> list[Outcome]:
        """Simulate one replicate under each truth, and fit it at each look."""
        outcomes, (fit_seed, order_seed) = [], self.seeds(replicate)[2:]
        # Counts often come out the same under neighbouring truths, and so then does the fit.
        fitted: dict[tuple[int, bytes], Outcome] = {}
        for truth in self.job.truths:
            try:
                simulated = self.simulate(replicate, truth)
            except SimulationError as error:
                failure = self._failure("unsimulated", f"No data were drawn: {error}.")
                outcomes += [failure] * len(self.job.looks)
                continue
            for look, data in enumerate(self.seen(simulated.data, order_seed)):
                key = look, b"".join(values.tobytes() for values in data.values())
                if key not in fitted:
                    fitted[key] = self._fit(self._pipelines[look].with_data(data, seed=fit_seed))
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

    def seen(self, data: Values, seed: int) -> list[Values]:
        """Return the part of the data that each look sees."""
        seen, rng = [data], np.random.default_rng(seed)
        for later, look in pairwise(self.job.looks[::-1]):
            seen.append({name: _earlier(name, v, later, look, rng) for name, v in seen[-1].items()})
        return seen[::-1]

    def _fit(self, pipeline: Pipeline) -> Outcome:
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
        marginals = summarise(pipeline.likelihood, sample, mle.cutoff.ci_prob)
        posterior = [(m.mean, m.lower, m.upper) for m in marginals]
        return replace(outcome, posterior=posterior, sampler_status=status)

    def _failure(self, status: str, problem: str) -> Outcome:
        count = len(self.likelihood.quantities)
        truth, likelihood, posterior = (nan,) * count, [(nan,) * 4] * count, [(nan,) * 3] * count
        return Outcome(truth, likelihood, [status] * count, posterior, status, problem, problem)


def _earlier(
    name: str, values: np.ndarray, later: Resized, look: Resized, rng: np.random.Generator
) -> np.ndarray:
    """Keep the rows that had joined by a look, or count the outcomes of its share of the trials."""
    if later.turns:
        return values[later.turns[name] < look.size]
    outcomes = np.append(values, later.size - values.sum()).astype(int)
    return rng.multivariate_hypergeometric(outcomes, look.size)[:-1].reshape(values.shape)
