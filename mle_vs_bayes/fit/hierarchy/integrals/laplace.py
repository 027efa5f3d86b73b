"""Laplace's approximation, with a check of it by importance sampling."""

import numpy as np
from scipy.special import logsumexp

from mle_vs_bayes.fit.hierarchy import findings
from mle_vs_bayes.fit.hierarchy.integrals.terms import Integrand, TermwiseIntegral
from mle_vs_bayes.fit.hierarchy.joint import LOG_ROOT_TWO_PI
from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.numerics.montecarlo.importance import RELIABLE_PARETO_K, effective_size, pareto_k
from mle_vs_bayes.results.hierarchy import Integration

# The check takes this many draws, or fewer where they would cost more than so many terms in all.
CHECK_DRAWS, MOST_TERMS_CHECKED = 2000, 2e7
# With fewer effective draws in some block, the check's own error is unknown.
LEAST_EFFECTIVE_DRAWS = 50
# Log weights that are all this near 0 differ from it by rounding alone.
NORMAL_WITHIN = 1e-7


class LaplaceIntegral(TermwiseIntegral):
    """Takes the effects, given the data, to be normal around their mode."""

    def __init__(self, integrand: Integrand) -> None:
        super().__init__(integrand)
        self._hessian_gradients = integrand.along_pairs(integrand.terms.hessian_gradients)
        self._shifted_gradient = integrand.terms.shifted_gradient.given(data=integrand.data)

    def evaluate(self, theta: Array) -> tuple[float, Array]:
        integrand, mode = self.integrand, self.integrand.mode(theta)
        if mode is None:
            return -np.inf, np.zeros(theta.size)
        pairs = integrand.pairs
        weights = np.zeros((len(pairs), len(mode.terms)))
        weights[integrand.pair, integrand.term] = mode.factor.inverse[integrand.plan.places]
        by_theta, by_v = np.zeros(theta.size), np.zeros(mode.v.size)
        for pair, row, gradients in zip(pairs, weights, self._hessian_gradients, strict=True):
            share = row / 2 if pair[0] == pair[1] else row
            parts = gradients(theta, mode.v, share)
            by_theta, by_v = by_theta + parts[0], by_v + parts[1]
        # The determinant also changes because the mode moves with theta.
        by_theta += self._shifted_gradient(theta, mode.v, mode.factor.solve(by_v))
        return mode.terms.sum() + mode.v.size * LOG_ROOT_TWO_PI - mode.factor.log_det / 2, by_theta

    def check(self, theta: Array) -> Integration:
        """Weigh draws from the approximation, block by block, against the density itself."""
        integrand, mode = self.integrand, self.integrand.mode(theta)
        if mode is None:
            return Integration("laplace", finding=findings.laplace(np.nan, np.nan))
        count = int(np.clip(MOST_TERMS_CHECKED / len(mode.terms), 200, CHECK_DRAWS))
        rng, logs = np.random.default_rng(0), np.empty((count, integrand.blocks))
        for row in logs:
            noise = rng.standard_normal(mode.v.size)
            v = mode.v + mode.factor.correlate(noise)
            drop = integrand.values(theta, v) - mode.terms
            row[:] = integrand.block_totals(drop) + np.bincount(integrand.block, noise**2) / 2
        logs[np.isnan(logs)] = -np.inf
        if np.abs(logs).max() < NORMAL_WITHIN:  # The density is normal in the effects.
            return Integration("exact", error=0.0, accurate=True, finding=findings.EXACT_INTEGRAL)
        weights = np.exp(logs - logsumexp(logs, axis=0))
        effective = effective_size(logs)
        error, mcse = np.nan, np.nan
        if effective.min() >= LEAST_EFFECTIVE_DRAWS:
            worst = weights[:, np.argmin(effective)]
            if pareto_k(worst[None]) <= RELIABLE_PARETO_K:
                error = float(np.sum(logsumexp(logs, axis=0) - np.log(count)))
                mcse = float(np.sqrt(np.sum(1 / effective - 1 / count)))
        return Integration("laplace", 0, error, mcse, finding=findings.laplace(error, mcse))
