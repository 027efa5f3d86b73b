"""Put the user's draws through every check that ours get, and test that they fit the density."""

from dataclasses import replace

import numpy as np

from mle_vs_bayes.fit import reasons
from mle_vs_bayes.fit.backend.batches import chunks, vectorize_over_draws
from mle_vs_bayes.fit.backend.graphs import stabilised, total
from mle_vs_bayes.fit.model.priors.draws import split_draws
from mle_vs_bayes.fit.model.transforms import is_circular
from mle_vs_bayes.fit.posterior.given.balance import is_balanced
from mle_vs_bayes.fit.posterior.given.reading import ForeignDraws, GivenDraws
from mle_vs_bayes.fit.sampling.density import LogPosterior
from mle_vs_bayes.fit.sampling.draws import Draws, Request
from mle_vs_bayes.fit.sampling.sampler import TOLERATED_DIVERGENCES, diagnose
from mle_vs_bayes.numerics.log_density import Array

# The test of balance has a budget, in observations' densities, and each point has an overhead.
BALANCE_BUDGET, LEAST_COST = 40_000_000, 200


def checked_draws(density: LogPosterior, given: GivenDraws) -> Draws:
    """Return them as our own sampler would. Raises `ForeignDraws` if they do not fit."""
    request, joint = Request(*given.shape), _Joint(density, given)
    own, with_effects = joint.log_densities(joint.x, np.arange(request.total))
    if impossible := np.count_nonzero(~np.isfinite(with_effects + joint.x.sum(axis=1))):
        raise ForeignDraws(f"{impossible:,} of its {request.total:,} draws are impossible here.")
    draws = density.as_draws("given", joint.parameters, given.stats)
    draws = replace(draws, x=joint.x, states=joint.states, logp=density.recorded_logp(joint.x, own))
    diagnostics = diagnose(density, draws)
    faults = diagnostics.faults(tolerated_divergences=TOLERATED_DIVERGENCES * request.total)
    # Chains that have not converged are out of balance too, and are reported as what they are.
    if not faults and not joint.is_balanced():
        raise ForeignDraws(
            "its draws are shifted, or too wide or narrow, by far more than chance allows. "
            "Draws from an approximation, such as a variational one, can fail in this way too."
        )
    hint = reasons.FEW_DRAWS if request.too_few else ""
    report = replace(
        draws.sampling,
        status="failed" if faults else "ok",
        divergences=diagnostics.divergences,
        attempts=1,
        problem=f"In the draws that were given, {'; '.join(faults)}. {hint}".strip()
        if faults
        else "",
    )
    return replace(draws, sampling=report, diagnostics=diagnostics)


class _Joint:
    """The draws in the density's coordinates, each conditional on its own states and effects."""

    def __init__(self, density: LogPosterior, given: GivenDraws) -> None:
        likelihood, priors, space = density.likelihood, density.priors, density.space
        self._density, self._shape = density, given.shape
        self.parameters = split_draws(priors, given.parameters)
        rows = range(int(np.prod(given.shape)))
        points = [{name: self.parameters[name][i] for name in space.transforms} for i in rows]
        self.x = np.array([space.unconstrain(point) for point in points])
        self.states = np.array([space.state_of(point) for point in points])
        terms = dict(priors.factors.prior_terms)
        effects = total([terms.pop(name) for name in density.integrated])
        own = priors.rewrite_graph(likelihood.graph) + stabilised(total(list(terms.values())))
        self._evaluate = vectorize_over_draws([own, effects], priors.factors.values)
        self._cost = likelihood.factors.size + likelihood.rows_per_evaluation

    def log_densities(self, x: Array, rows: Array) -> Array:
        """Return the log density of `x` given those rows' effects, without and with theirs."""
        density, found = self._density, np.empty((2, len(x)))
        for part in chunks(len(x), self._cost):
            states = self.states[rows[part]]
            points = density.space.constrain_draws(x[part], states)
            points |= {name: self.parameters[name][rows[part]] for name in density.integrated}
            own, effects = self._evaluate(points, density.likelihood.data)
            own = own + density.log_jacobian(x[part], states)
            found[:, part] = own, own + effects
        return np.nan_to_num(found, nan=-np.inf, neginf=-np.inf)

    def is_balanced(self) -> bool:
        space = self._density.space
        if not space.size or any(map(is_circular, space.transforms.values())):
            return True
        return is_balanced(
            self.x.reshape(*self._shape, -1),
            lambda x, rows: self.log_densities(x, rows)[1],
            BALANCE_BUDGET // max(self._cost, LEAST_COST),
            np.random.default_rng(0),
        )
