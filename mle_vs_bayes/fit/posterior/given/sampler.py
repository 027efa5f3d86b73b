"""A sampler that makes every check of ours, and hands back the user's draws."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from mle_vs_bayes.fit import reasons
from mle_vs_bayes.fit.backend.functions import CHUNK, Values, stabilised, vectorize_over_draws
from mle_vs_bayes.fit.hierarchy.posterior import MarginalPosterior
from mle_vs_bayes.fit.influence.flat_priors import split_draws
from mle_vs_bayes.fit.mle.fit import MLEFit
from mle_vs_bayes.fit.model.factors import total
from mle_vs_bayes.fit.model.transforms import is_circular
from mle_vs_bayes.fit.posterior.given.balance import is_balanced
from mle_vs_bayes.fit.posterior.given.reading import ForeignDraws, GivenDraws
from mle_vs_bayes.fit.sampling.convergence import LEAST_ESS
from mle_vs_bayes.fit.sampling.density import LogPosterior
from mle_vs_bayes.fit.sampling.sampler import TOLERATED_DIVERGENCES, Draws, Sampler
from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.results.comparison import SamplerReport

# The test of balance is rationed to about this many evaluations of one observation's density.
BALANCE_BUDGET = 40_000_000


class GivenSampler(Sampler):
    """Stands in for the sampler. Raises `ForeignDraws` at once if they do not fit the density."""

    def __init__(self, density: LogPosterior, start: Values, given: GivenDraws) -> None:
        super().__init__(density, start, chains=given.shape[0], cores=1)
        self._given, self._parameters = given, split_draws(density.priors, given.parameters)
        self._draws = self._checked(self._located())

    def sample(self, mle: MLEFit, *, draws: int, seed: int) -> Draws:
        found = super().sample(mle, draws=draws, seed=seed)
        # With discrete parameters alone the posterior is known exactly, whatever was drawn.
        return replace(self._draws, x=None, exact=found.exact) if found.exact else found

    def _with_retries(self, *_: Any, **__: Any) -> Draws:
        return self._draws

    def _located(self) -> Draws:
        """Find each draw in the density's own coordinates, with its height there."""
        density, space, parameters = self.density, self.density.space, self._parameters
        count = int(np.prod(self._given.shape))
        points = [{name: parameters[name][i] for name in space.transforms} for i in range(count)]
        x = np.array([space.unconstrain(point) for point in points])
        states = np.array([space.state_of(point) for point in points])
        sample = replace(self._from_parameters(parameters, self._given.stats), x=x, states=states)
        own, joint = self._heights(sample, x, np.arange(count))
        if impossible := np.count_nonzero(~np.isfinite(joint + x.sum(axis=1))):
            raise ForeignDraws(f"{impossible:,} of its {count:,} draws are impossible here.")
        if isinstance(density, MarginalPosterior) and density.exact:
            own = density.heights(x)
        return replace(sample, logp=own)

    def _checked(self, sample: Draws) -> Draws:
        chains, draws = self._given.shape
        diagnostics = self._check(sample)
        faults = diagnostics.faults(tolerated_divergences=TOLERATED_DIVERGENCES * chains * draws)
        # Chains that have not converged are out of balance too, and are reported as what they are.
        if not faults and not self._balanced(sample):
            raise ForeignDraws(
                "its draws are shifted, or too wide or narrow, by far more than chance allows. "
                "Draws from an approximation, such as a variational one, can fail in this way too."
            )
        hint = reasons.FEW_DRAWS if chains * draws < 4 * LEAST_ESS else ""
        problem = f"In the draws that were given, {'; '.join(faults)}. {hint}" if faults else ""
        report = SamplerReport(
            "failed" if faults else "ok",
            "given",
            chains,
            draws,
            diagnostics.divergences,
            1,
            problem=problem.strip(),
        )
        return replace(sample, sampling=report, diagnostics=diagnostics)

    def _balanced(self, sample: Draws) -> bool:
        space = self.density.space
        assert sample.x is not None
        if not space.size or any(map(is_circular, space.transforms.values())):
            return True
        return is_balanced(
            sample.x.reshape(*self._given.shape, -1),
            lambda x, rows: self._heights(sample, x, rows)[1],
            BALANCE_BUDGET // max(self._cost, 200),
            np.random.default_rng(0),
        )

    def _heights(self, sample: Draws, x: Array, rows: Array) -> tuple[Array, Array]:
        """Return the log density of `x` given those rows' effects, without and with theirs."""
        density, parts = self.density, []
        assert sample.states is not None
        for part in np.array_split(
            np.arange(len(x)), min(len(x), len(x) * self._cost // CHUNK + 1)
        ):
            states = sample.states[rows[part]]
            points = density.space.constrain_draws(x[part], states)
            points |= {name: self._parameters[name][rows[part]] for name in density.integrated}
            own, effects = self._terms(points, density.likelihood.data)
            own = own + density.log_jacobian(x[part], states)
            parts.append([own, own + effects])
        own, joint = np.nan_to_num(np.concatenate(parts, axis=1), nan=-np.inf, neginf=-np.inf)
        return own, joint

    @property
    def _cost(self) -> int:
        likelihood = self.density.likelihood
        return likelihood.factors.size + (
            0 if likelihood.reduced else likelihood.factors.observations
        )

    @cached_property
    def _terms(self) -> Any:
        likelihood, priors = self.density.likelihood, self.density.priors
        terms = dict(priors.factors.prior_terms)
        effects = total([terms.pop(name) for name in self.density.integrated])
        data = likelihood.graph if likelihood.reduced else likelihood.factors.log_likelihood
        graphs = [priors.rewrite_graph(data) + stabilised(total(list(terms.values()))), effects]
        return vectorize_over_draws(graphs, priors.factors.values)
