"""The posterior with the priors taken away, by the cheapest method that can be trusted."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from mle_vs_bayes.fit.backend.batches import vectorize_over_draws
from mle_vs_bayes.fit.backend.functions import Values
from mle_vs_bayes.fit.influence import propriety
from mle_vs_bayes.fit.influence.flat_priors import LogPrior, flat_priors
from mle_vs_bayes.fit.influence.propriety import Element
from mle_vs_bayes.fit.influence.tails import tail_parts
from mle_vs_bayes.fit.mle.fit import MLEFit
from mle_vs_bayes.fit.model.priors.draws import joined_draws, split_draws
from mle_vs_bayes.fit.model.priors.replacement import Priors
from mle_vs_bayes.fit.model.unconstrained import no_states
from mle_vs_bayes.fit.sampling.density import LogPosterior
from mle_vs_bayes.fit.sampling.draws import Draws
from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.numerics.montecarlo.adaptation import fit_proposal
from mle_vs_bayes.numerics.montecarlo.importance import (
    BATCHES,
    RELIABLE_PARETO_K,
    Weighted,
    batch_error,
    effective_share,
    pareto_k,
)
from mle_vs_bayes.numerics.montecarlo.proposal import Proposal, StudentT, quasi_random
from mle_vs_bayes.results.comparison import FlatMethod

# The priors' support must reach this many standard errors from the MLE for draws to be reweighted.
SUPPORT_NEEDED = 4.0
# Where the likelihood is far from normal, no draw may weigh more than this many typical ones.
HEAVIEST = 4.0
# An interval's end with an error of this share of its width lies in a tail that may have no end.
UNSTEADY = 0.1
# Effective sample sizes, as shares of the points: one at which draws can be reweighted or a
# proposal is good enough, and one at which the many more quasi-random points are.
GOOD_SHARE, LEAST_SHARE = 0.3, 0.1
# In more dimensions no proposal comes near enough.
MOST_IMPORTANCE_COORDINATES = 40
# With fewer points NUTS is more exact, and with more nothing is gained.
LEAST_POINTS, MOST_POINTS = 2048, 16384
# Where each point is an integral, this many are still more exact than a second run would be.
MOST_INTEGRALS = 4096
# While an end of a hierarchy's interval is unsure, the points are drawn again, so many times over.
GROWTH = (1, 2, 8)
# Importance sampling aims at this many evaluations of one observation's density, and takes no more.
USUAL_BUDGET, MOST_BUDGET = 1e7, 4e7
# A flat prior is taken to end this far out, in logs or else in widths. A posterior with more than
# FAR_MASS beyond half of that is left to the test for an improper one.
REACH_IN_LOGS, REACH_IN_WIDTHS, FAR_MASS = 14.0, 1e5, 0.01


@dataclass(frozen=True)
class FlatPosterior:
    """The table's quantities under flat priors, and under their `own`.

    `kept` has the elements that keep their priors, since flat ones would leave it improper. Where
    `own` is a separate run, `paired` is the flat draws with their own priors weighted back in.
    """

    method: FlatMethod
    flat: Weighted
    own: Weighted
    kept: Collection[Element]
    paired: Weighted | None = None


@dataclass(frozen=True)
class PriorRemoval:
    """The ways to take the priors out of one posterior. Each gives None where it cannot be used.

    `resample` draws from the same likelihood under other priors.
    """

    density: LogPosterior
    mle: MLEFit
    draws: Draws
    resample: Callable[[Priors], Draws]
    seed: int

    def flat_posterior(self, decisive: Callable[[FlatPosterior], bool]) -> FlatPosterior | None:
        """Reweight the draws and, unless that gives a `decisive` answer, sample afresh."""
        likelihood, kept = self.density.likelihood, self._kept
        sought = [e for e in self.mle.result.estimates if e.status != "latent"]
        if kept and all(np.isinf(e.upper - e.lower) for e in sought):
            # Every row keeps its prior, as under complete separation, so no shift would be read.
            return FlatPosterior("reweighted", self._own, self._own, kept)
        rough = self._reweighted(kept)
        # A long tail can hide mass from the probes, as well as from the draws.
        if rough and self._parabolic and decisive(rough):
            return rough
        first = self._importance_sampled(kept) or rough
        if first and _steady(first.flat):
            return first
        scales = np.ptp(self._own_points, axis=0) / 6
        more = kept | propriety.diverging(likelihood, self.mle, self._own_points[0], scales, kept)
        if more == kept:
            return first or self._sampled(kept)
        return self._importance_sampled(more) or self._reweighted(more) or self._sampled(more)

    @cached_property
    def _kept(self) -> set[Element]:
        return propriety.unbounded(self.density.likelihood, self.mle)

    @cached_property
    def _own(self) -> Weighted:
        values = self.draws.quantities.reshape(-1, self.draws.quantities.shape[-1])
        return Weighted(values, np.zeros(len(values)))

    def _reweighted(self, kept: set[Element]) -> FlatPosterior | None:
        if not self._support_covers_the_likelihood():
            return None
        log_weights = -self._log_prior(self.draws.parameters, kept)[0]
        if effective_share(log_weights) < GOOD_SHARE or not _light_tailed(log_weights):
            return None
        # In a long tail a few heavy draws would set an end, and stand for mass that none reached.
        if not self._parabolic and log_weights.max() - np.median(log_weights) > np.log(HEAVIEST):
            return None
        return FlatPosterior("reweighted", Weighted(self._own.values, log_weights), self._own, kept)

    def _support_covers_the_likelihood(self) -> bool:
        """Draws cannot show what lies where their prior is zero, or is far lower than at them."""
        space, density = self.density.likelihood.space, self.density
        if not self._probes:
            return False
        typical = {name: values[0] for name, values in self._parameters.items()}
        points = []
        for x, _ in self._probes:
            moved = space.constrain(x, self.mle.state)
            points.append(density.priors.split_point(typical | {n: moved[n] for n in space.slices}))
            if not np.isfinite(density.space.unconstrain(points[-1])).all():
                return False
        stacked = {name: np.stack([point[name] for point in points]) for name in points[0]}
        log_priors = self._log_prior(stacked, set())[0]
        return bool(log_priors[0] - log_priors.min() < SUPPORT_NEEDED**2 / 4)

    @property
    def _parabolic(self) -> bool:
        return all(parabolic for _, parabolic in self._probes)

    @cached_property
    def _probes(self) -> list[tuple[Array, bool]]:
        """The MLE, and points on each side of it in each parameter where little mass is left.

        Each says whether the density fell there about as a parabola would. There are none if it
        has no regular peak, or does not fall far enough. A hierarchy's seldom does, as its SDs may
        be 0, so its flat posterior is probed from the middle of the draws.
        """
        likelihood, peak, state = self.density.likelihood, self.mle.quadratic, self.mle.state
        if peak and likelihood.latent:
            logp, points = propriety.flat_density(likelihood, state), self._own_points
            centre, covariance = np.median(points, axis=0), np.atleast_2d(np.cov(points.T))
        elif peak and self.mle.regular:
            logp, centre, covariance = likelihood.logp(state), peak.x, peak.factor @ peak.factor.T
        else:
            return []
        steps = SUPPORT_NEEDED * covariance / np.sqrt(np.diag(covariance))[:, None]
        steps = np.delete(steps, propriety.coordinates_of(likelihood, self._kept), axis=0)
        probes, floor = [(centre, True)], logp.value(centre) - 0.7 * SUPPORT_NEEDED**2 / 2
        for step in (*steps, *-steps):
            for stretch in (1.0, 1.5, 2.5):
                if logp.value(centre + stretch * step) < floor:
                    probes.append((centre + stretch * step, stretch == 1))
                    break
            else:
                return []
        return probes

    def _importance_sampled(self, kept: set[Element]) -> FlatPosterior | None:
        likelihood, priors = self.density.likelihood, self.density.priors
        space = likelihood.space
        most = MOST_INTEGRALS if likelihood.costly else MOST_POINTS
        count = 2 ** int(np.log2(np.clip(USUAL_BUDGET / likelihood.cost, LEAST_POINTS, most)))
        affordable = count * likelihood.cost <= MOST_BUDGET
        # A prior with parameters of its own cannot be evaluated in the likelihood's space.
        whole = set(likelihood.parameters) == set(space.slices)
        small = 0 < space.size <= MOST_IMPORTANCE_COORDINATES and affordable
        effects = any(set(q.inputs) & set(likelihood.latent) for q in likelihood.quantities)
        if not small or space.discrete or effects or (kept and not whole):
            return None
        graphs = [space.log_jacobian, space.bind(likelihood.quantity_graph)]
        evaluate = vectorize_over_draws(graphs, {"x": space.x, "state": space.state})

        def log_posteriors(x: Array, around: StudentT) -> tuple[Array, Array, Array]:
            """The flat and the own log posterior, and the quantities."""
            jacobian, values = evaluate({"x": x, "state": no_states(x)}, likelihood.data)
            removed, rest = self._log_prior(split_draws(priors, space.constrain_draws(x)), kept)
            flat = likelihood.logp().logp_many(x) + jacobian + (rest if kept else 0)
            inside = _within(x, around, space.is_transformed, 1.0) & ~np.isinf(values).any(axis=1)
            flat, own = (
                np.where(inside & np.isfinite(v), v, -np.inf) for v in (flat, flat + removed)
            )
            return flat, own, values

        try:
            ours, peak = StudentT.fit(self._own_points), self.mle.quadratic
        except np.linalg.LinAlgError:
            return None
        guess = StudentT.with_root(peak.x, peak.factor) if peak and self.mle.regular else ours
        rng = np.random.default_rng(self.seed)
        fitted, _ = fit_proposal(
            lambda x: log_posteriors(x, guess)[0], guess.centre, guess.factor, rng, GOOD_SHARE
        )
        core = fitted.parts[int(np.argmax(fitted.shares))]
        # The same points serve the posterior under its own priors, and any tail of either.
        proposal = fitted.mixed(Proposal.of(replace(core, nu=1.0), ours), 0.5)
        for growth in GROWTH if likelihood.latent else GROWTH[:1]:
            x, log_proposal = quasi_random(proposal, growth * count, BATCHES, self.seed)
            flat, own, values = log_posteriors(x, core)
            flat, own = flat - log_proposal, own - log_proposal
            spent = growth * count * likelihood.cost > MOST_BUDGET
            last = not likelihood.latent or growth == GROWTH[-1] or spent
            if last or not (tail := tail_parts(x, Weighted(values, flat))):
                break
            proposal = proposal.mixed(tail, 0.5)
        far = special.softmax(flat) @ ~_within(x, core, space.is_transformed, 0.5)
        if not (effective_share(flat) > LEAST_SHARE and far < FAR_MASS):
            return None
        exact = Weighted(values, own)
        usable = whole and effective_share(own) > LEAST_SHARE and self._agrees_with_the_draws(exact)
        return FlatPosterior(
            "importance", Weighted(values, flat), exact if usable else self._own, kept
        )

    def _agrees_with_the_draws(self, other: Weighted) -> bool:
        """A transform can confine a prior in a way that its density does not show."""
        shares = np.array([0.025, 0.5, 0.975])
        below = np.mean(self._own.values <= other.quantiles(shares)[0][:, None], axis=1)
        error = np.sqrt(shares * (1 - shares) / (len(self._own.values) / 4))[:, None]
        varies = np.ptp(self._own.values, axis=0) > 0
        return bool(np.all((np.abs(below - shares[:, None]) < 3.5 * error)[:, varies]))

    def _sampled(self, kept: set[Element]) -> FlatPosterior | None:
        priors = flat_priors(self.density.priors, self.density.likelihood.space, kept)
        draws = self.resample(priors)
        if draws.sampling.status != "ok":
            return None
        values = draws.quantities.reshape(self._own.values.shape)
        points = split_draws(self.density.priors, joined_draws(priors, draws.parameters))
        log_weights = np.nan_to_num(self._log_prior(points, kept)[0], nan=-np.inf, neginf=-np.inf)
        paired = Weighted(values, log_weights)
        usable = effective_share(log_weights) > GOOD_SHARE and self._agrees_with_the_draws(paired)
        flat = Weighted(values, np.zeros(len(values)))
        return FlatPosterior("sampled", flat, self._own, kept, paired if usable else None)

    @cached_property
    def _log_prior(self) -> LogPrior:
        space = self.density.likelihood.space
        return LogPrior(
            self.density.priors, {*space.continuous, *space.discrete}, self.density.integrated
        )

    @cached_property
    def _parameters(self) -> Values:
        """Some of the draws, as values of the original parameters."""
        step = max(1, len(self._own.values) // 500)
        some = {name: values[::step] for name, values in self.draws.parameters.items()}
        return joined_draws(self.density.priors, some)

    @cached_property
    def _own_points(self) -> Array:
        """The same, in the likelihood's space."""
        space, draws = self.density.likelihood.space, self._parameters
        points = (dict(zip(draws, row, strict=True)) for row in zip(*draws.values(), strict=True))
        return np.array([space.unconstrain_inside(point) for point in points])


def _within(x: Array, around: StudentT, logs: Array, share: float) -> Array:
    """Mark the points that lie within a share, on a log scale, of a flat prior's reach."""
    widths = np.linalg.norm(around.factor, axis=1)
    reach = np.where(logs, share * REACH_IN_LOGS + 4 * widths, REACH_IN_WIDTHS**share * widths)
    return np.all(np.abs(x - around.centre) < reach, axis=1)


def _steady(draws: Weighted) -> bool:
    (lower, upper), batches = draws.quantiles(np.array([0.025, 0.975]))
    return not np.any((batch_error(batches) > UNSTEADY * (upper - lower)) & (lower < upper))


def _light_tailed(log_weights: Array) -> bool:
    # Weights that barely vary can do no harm, and a tail cannot be fitted to them.
    if log_weights.max() - np.median(log_weights) < 1:
        return True
    weights = np.exp(log_weights - log_weights.max())
    return pareto_k(weights[None]) < RELIABLE_PARETO_K
