"""Posteriors with discrete parameters: enumerated, summed over, or left to PyMC's own steps."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pymc as pm
from pymc.exceptions import SamplingError
from scipy.special import softmax

from mle_vs_bayes.fit.backend.nuts import Nuts, SamplerError, Trace
from mle_vs_bayes.fit.model.surgery import replace_priors
from mle_vs_bayes.fit.sampling.attempts import MOST_CAREFUL, USUAL, Attempt, Remedy
from mle_vs_bayes.fit.sampling.density import LogPosterior
from mle_vs_bayes.fit.sampling.draws import Draws, Request
from mle_vs_bayes.fit.sampling.preconditioner import Preconditioner
from mle_vs_bayes.numerics.log_density import Array, LogDensity
from mle_vs_bayes.numerics.montecarlo.adaptation import fit_proposal
from mle_vs_bayes.numerics.montecarlo.proposal import Proposal
from mle_vs_bayes.numerics.optimise.ascent import maximise
from mle_vs_bayes.numerics.optimise.quadratic import QuadraticApproximation, quadratic_approximation

# Each state gets a proposal of its own, and more than this cost more to fit than NUTS does.
MOST_PROPOSALS = 16
# No one step size suits a spike and a slab whose log volumes differ by this much.
SPIKE = 2.0
# A state whose log mass is this far below the heaviest's needs no proposal of its own.
NEGLIGIBLE = 12.0


class SummedPosterior(LogPosterior):
    """The continuous parameters are sampled with the states summed out, then a state for each."""

    def draw(
        self, attempt: Attempt, around: Preconditioner, request: Request, rng: np.random.Generator
    ) -> Draws:
        method, (x, stats) = self._trace(attempt, around, request, rng)
        joint = np.transpose([self.logp(s, jacobian=True).logp_many(x) for s in self.states])
        chosen = np.argmax(joint + rng.gumbel(size=joint.shape), axis=1)  # A categorical draw.
        states = self.states[chosen]
        draws = self.as_draws(method, self.space.constrain_draws(x, states), stats)
        return replace(draws, x=x, states=states, logp=joint[np.arange(len(x)), chosen])

    def _run(self, nuts: Nuts, attempt: Attempt) -> Trace:
        return nuts.through_python(self.sum_over_states().evaluate)

    def _proposal(
        self, attempt: Attempt, around: Preconditioner, rng: np.random.Generator
    ) -> tuple[Proposal, float] | None:
        """Mix a proposal for each state, if their peaks differ greatly in width."""
        peaks = list(self._peaks(around.centre)) if len(self.states) <= MOST_PROPOSALS else []
        if not peaks or not all(peak.regular for _, peak in peaks):
            return None
        masses = np.array([peak.value + peak.log_volume for _, peak in peaks])
        heavy = masses > masses.max() - NEGLIGIBLE
        peaks = [pair for pair, kept in zip(peaks, heavy, strict=True) if kept]
        if np.ptp([peak.log_volume for _, peak in peaks]) < SPIKE:
            return None
        fitted = [fit_proposal(logp.logp_many, peak.x, peak.factor, rng) for logp, peak in peaks]
        weights = 0.9 * softmax(masses[heavy]) + 0.1 / len(peaks)
        shares = np.concatenate([w * p.shares for w, (p, _) in zip(weights, fitted, strict=True)])
        parts = [part for proposal, _ in fitted for part in proposal.parts]
        return Proposal(parts, shares), 0.7 * min(share for _, share in fitted)

    def _peaks(self, start: Array) -> Iterator[tuple[LogDensity, QuadraticApproximation]]:
        for state in self.states:
            logp = self.logp(state, jacobian=True)
            if np.isfinite(logp.value(start)):
                yield logp, quadratic_approximation(logp, maximise(logp, start).x)


class EnumeratedPosterior(LogPosterior):
    """With discrete parameters alone, the posterior is known exactly."""

    def precondition(self, starts: Sequence[Array]) -> tuple[Preconditioner, None]:
        return Preconditioner.scaled(np.zeros(0), np.zeros(0)), None

    def exact(self) -> tuple[Array, Array]:
        return self.quantities(self._every_state), self._probabilities

    def draw(
        self, attempt: Attempt, around: Preconditioner, request: Request, rng: np.random.Generator
    ) -> Draws:
        chosen = rng.choice(len(self.states), request.total, p=self._probabilities)
        stats = {"diverging": np.zeros((request.chains, request.draws), dtype=bool)}
        parameters = {name: values[chosen] for name, values in self._every_state.items()}
        return replace(self.as_draws("exact", parameters, stats), exact=self.exact())

    @property
    def _every_state(self) -> dict[str, Array]:
        return self.space.constrain_draws(np.zeros((len(self.states), 0)), self.states)

    @property
    def _probabilities(self) -> Array:
        return softmax([self.logp(s, jacobian=True).value(np.zeros(0)) for s in self.states])


class CompoundPosterior(LogPosterior):
    """States that are too many to list are left to PyMC's mix of NUTS and Metropolis steps."""

    ladder = USUAL[:MOST_CAREFUL]

    def precondition(self, starts: Sequence[Array]) -> tuple[Preconditioner, None]:
        return Preconditioner.scaled(starts[0], np.ones(starts[0].size)), None

    def remedy(self, around: Preconditioner) -> Remedy:
        return "none"

    def draw(
        self, attempt: Attempt, around: Preconditioner, request: Request, rng: np.random.Generator
    ) -> Draws:
        space, factors = self.space, self.likelihood.factors
        model, shape = space.factors.model, (request.chains, request.draws)
        with warnings.catch_warnings(action="ignore"):
            if factors.data:  # PyMC reads the observations from the model.
                model = pm.observe(replace_priors(model, {}), factors.observed_values)
            try:
                trace = pm.sample(
                    request.draws * attempt.thin,
                    tune=max(attempt.tune, 1000),
                    chains=request.chains,
                    cores=1,
                    model=model,
                    initvals=space.constrain(around.centre, self.states[0]),
                    var_names=list(space.factors.values),
                    nuts_sampler="pymc",
                    random_seed=int(rng.integers(2**31)),
                    quiet=True,
                    compute_convergence_checks=False,
                    **({"nuts": {"target_accept": attempt.target_accept}} if space.size else {}),
                )
            except SamplingError as error:
                raise SamplerError(str(error)) from error
        kept = {n: trace.posterior[n].values[:, :: attempt.thin] for n in space.factors.values}
        diverging = np.zeros(shape, dtype=bool)
        if "diverging" in trace.sample_stats:
            diverging = trace.sample_stats["diverging"].values.reshape(*shape, -1).any(axis=2)
        parameters = {name: values.reshape(-1, *values.shape[2:]) for name, values in kept.items()}
        return self.as_draws("compound", parameters, {"diverging": diverging})
