"""Draw from a posterior, check the draws, and try again with more care if they fail."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

import numpy as np
import pymc as pm
from pymc.exceptions import SamplingError
from scipy.special import softmax

from mle_vs_bayes.errors import InputError
from mle_vs_bayes.fit import reasons
from mle_vs_bayes.fit.backend.functions import Values
from mle_vs_bayes.fit.hierarchy.posterior import MarginalPosterior
from mle_vs_bayes.fit.mle.fit import MLEFit
from mle_vs_bayes.fit.model.quantities import parameter_quantities
from mle_vs_bayes.fit.model.surgery import replace_priors
from mle_vs_bayes.fit.sampling.convergence import LEAST_ESS, Diagnostics, check
from mle_vs_bayes.fit.sampling.density import LogPosterior
from mle_vs_bayes.fit.sampling.independence import by_metropolis
from mle_vs_bayes.fit.sampling.modes import Preconditioner, find_preconditioner, impropriety
from mle_vs_bayes.fit.sampling.nuts import Nuts, NutsSettings, SamplerError
from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.results.comparison import SamplerReport

# The coordinates are whitened already, so the first attempt has little more than a step to tune.
ATTEMPTS = (NutsSettings(0.85, 150, 1), NutsSettings(0.95, 1000, 2), NutsSettings(0.995, 1500, 3))
# Where the chains are sound but slow, as on a curved ridge, a longer run is all that is needed.
LONGER = NutsSettings(0.995, 1500, 12)
# A run that never diverged and yet was slow most often has long tails, as under a Cauchy prior.
# These then take the places of the second attempt and those after it.
STRETCHED = (
    NutsSettings(0.95, 300, 2, stretch=0.25),
    NutsSettings(0.995, 1500, 3, stretch=0.5),
    replace(LONGER, stretch=0.1),  # So long a run would meet a strong stretch's rare divergences.
)
# For an exact integral the first two are Metropolis runs, and NUTS is too slow for much thinning.
EXACT_ATTEMPTS = (
    NutsSettings(0.85, 150, 1),
    NutsSettings(0.9, 300, 2),
    NutsSettings(0.95, 300, 1),
    NutsSettings(0.95, 300, 4),
)
# After the most careful attempt, one divergence in a thousand draws is reported but not fatal.
TOLERATED_DIVERGENCES = 0.001
MOST_NUMBERS = 50_000_000
# The default draws of as many effects as a model may have.
MOST_EFFECT_NUMBERS = 400_000_000
MOST_EFFECTS_CHECKED = 40


@dataclass(frozen=True)
class Draws:
    """Posterior draws, with chains one after another along the first axis.

    `quantities` is laid out by chain, draw and quantity. `exact` holds their values in each
    discrete state and the states' probabilities, when those are the whole posterior.
    """

    sampling: SamplerReport
    parameters: Values = field(default_factory=dict)
    quantities: Array = field(default_factory=lambda: np.zeros((0, 0, 0)))
    stats: Mapping[str, Array] = field(default_factory=dict)
    diagnostics: Diagnostics | None = None
    x: Array | None = None
    states: Array | None = None
    logp: Array | None = None
    exact: tuple[Array, Array] | None = None


class Sampler:
    """Samples one density, running up to `cores` chains at a time.

    Without `effects`, latent variables that no row needs may be left at their starts.
    """

    def __init__(
        self, density: LogPosterior, start: Values, *, chains: int, cores: int, effects: bool = True
    ) -> None:
        self.effects = effects
        self.density, self.start, self.chains = density, start, chains
        self._nuts = Nuts(density, chains, cores=cores)

    def sample(self, mle: MLEFit, *, draws: int, seed: int) -> Draws:
        """Draw from the posterior, starting the search for its modes from the likelihood's."""
        density = self.density
        factors = density.space.factors
        effects = sum(factors.start[name].size for name in density.integrated)
        for kind, count, limit in (
            ("parameters", factors.size - effects, MOST_NUMBERS),
            ("latent effects", effects, MOST_EFFECT_NUMBERS),
        ):
            if (numbers := self.chains * draws * count) > limit:
                raise InputError(
                    f"Chains times draws times {kind} is {numbers:,}, and the limit is "
                    f"{limit:,}. Ask for fewer draws."
                )
        rng = np.random.default_rng(seed)
        starts = self.starts(mle)
        if density.space.states is None:
            return self._with_retries(None, starts[0], draws, rng)
        if density.space.size == 0:
            return self._enumerate(draws, rng)
        preconditioner, highest = find_preconditioner(density.sum_over_states(), starts)
        loose = [e.name for e in mle.result.estimates if not np.isfinite(e.upper - e.lower)]
        if problem := impropriety(density, highest, starts[0], loose):
            return Draws(SamplerReport("improper", problem=problem))
        return self._with_retries(preconditioner, starts[0], draws, rng)

    def starts(self, mle: MLEFit) -> list[Array]:
        """List where to look for the posterior's modes; the first is certain to be possible."""
        density = self.density
        peaks = [density.place(point) for point in mle.points]
        # The first start is an ordinary point: near the MLE if that is one, else the model's own.
        ordinary = mle.regular or (
            (density.likelihood.reduced or bool(density.integrated))
            and np.isfinite(mle.result.log_likelihood)
        )
        if ordinary and np.isfinite(density.sum_over_states().value(peaks[0])):
            return [*peaks, density.place(self.start)]
        return [density.feasible_start(self.start), *peaks]

    def _with_retries(
        self,
        preconditioner: Preconditioner | None,
        start: Array,
        draws: int,
        rng: np.random.Generator,
    ) -> Draws:
        exact = isinstance(self.density, MarginalPosterior) and self.density.exact
        several_modes = preconditioner is not None and len(preconditioner.modes) > 1
        calm = long_tails = False
        for attempt, settings in enumerate(
            EXACT_ATTEMPTS if exact else (*ATTEMPTS, LONGER), start=1
        ):
            seed = int(rng.integers(2**31))
            if long_tails:
                settings = STRETCHED[attempt - 2]
            elif calm:  # Smaller steps would only cost more: these chains need to be longer.
                settings = replace(settings, target_accept=ATTEMPTS[1].target_accept)
            if preconditioner is None:
                try:
                    sample = self._compound(start, settings, draws, seed)
                except SamplingError as error:
                    raise SamplerError(str(error)) from error
            else:
                sample = self._attempt(
                    preconditioner, settings, draws, seed, rng, attempt < len(ATTEMPTS)
                )
            diagnostics = self._check(sample)
            last = attempt >= len(ATTEMPTS)
            calm = attempt > 1 and not diagnostics.divergences and preconditioner is not None
            faults = diagnostics.faults(
                tolerated_divergences=last * TOLERATED_DIVERGENCES * self.chains * draws
            )
            # Smaller steps cannot carry a chain between distant modes.
            if not faults or (attempt > 1 and np.nanmax(diagnostics.r_hat, initial=1) > 1.3):
                break
            funnel = diagnostics.divergences and not settings.stretch
            slow = np.nanmax(diagnostics.r_hat, initial=1) < 1.05 and not funnel
            if last and not (slow and preconditioner and self.chains * draws >= 4 * LEAST_ESS):
                break
            long_tails = False
            if preconditioner is not None and not several_modes and not diagnostics.divergences:
                # A stretch needs the mode's own widths, and beside effects it diverges.
                long_tails = preconditioner.regular and not self.density.integrated
                if not long_tails:
                    assert sample.x is not None
                    preconditioner = _reshaped(preconditioner, sample.x)
        problem = ""
        if faults:
            hints = {
                reasons.SEPARATE_MODES: several_modes,
                reasons.FUNNEL: diagnostics.divergences
                and self.density.likelihood.latent
                and not self.density.integrated
                and self.density.priors.factors.hyperparameters,
                reasons.FEW_DRAWS: self.chains * draws < 4 * LEAST_ESS,
            }
            hint = next((text for text, holds in hints.items() if holds), "")
            problem = f"After {attempt} attempts, each more careful: {'; '.join(faults)}. {hint}"
        method: Literal["nuts", "metropolis"] = (
            "nuts" if "n_steps" in sample.stats else "metropolis"
        )
        sampling = SamplerReport(
            "failed" if faults else "ok",
            "compound" if preconditioner is None else method,
            self.chains,
            draws,
            diagnostics.divergences,
            attempt,
            settings.target_accept if preconditioner is None or method == "nuts" else np.nan,
            problem.strip(),
        )
        return replace(sample, sampling=sampling, diagnostics=diagnostics)

    def _attempt(
        self,
        preconditioner: Preconditioner,
        settings: NutsSettings,
        draws: int,
        seed: int,
        rng: np.random.Generator,
        metropolis: bool,
    ) -> Draws:
        density, found = self.density, None
        run = partial(self._nuts.run, preconditioner, settings, draws=draws, seed=seed)
        if metropolis:
            found = by_metropolis(
                density,
                preconditioner,
                chains=self.chains,
                draws=draws,
                thin=settings.thin,
                rng=rng,
            )
        if not isinstance(density, MarginalPosterior):
            return self._completed(*found or run(data=density.likelihood.data)[:2], rng)
        if density.exact:
            x, stats = found or run(data=density.likelihood.data)[:2]
            rows = (name for quantity in density.likelihood.quantities for name in quantity.inputs)
            wanted = self.effects or not set(rows).isdisjoint(density.integrated)
            effects, own = density.draw_effects(x, rng) if wanted else {}, np.zeros(len(x))
        else:
            joint = density.with_effects(preconditioner.centre, preconditioner.factor)
            x, stats, z = run(data=joint.data, effects=density.likelihood.joint.size)
            effects, own = density.effects(x, z, joint.carry)
        states = np.zeros((len(x), 0), dtype="int64")
        sample = self._from_parameters(
            {**density.space.constrain_draws(x, states), **effects}, stats
        )
        return replace(sample, x=x, states=states, logp=stats["logp"].ravel() - own)

    def _completed(self, x: Array, stats: dict[str, Array], rng: np.random.Generator) -> Draws:
        """Draw the discrete parameters, which NUTS summed over, given each continuous draw."""
        density = self.density
        chosen, heights = np.zeros(len(x), dtype=int), stats["logp"].ravel()
        if len(density.states) > 1:
            logps = [density.logp(state, jacobian=True) for state in density.states]
            joint = np.array([[logp.value(point) for logp in logps] for point in x])
            chosen = np.argmax(joint + rng.gumbel(size=joint.shape), axis=1)
            heights = joint[np.arange(len(x)), chosen]
        states = density.states[chosen]
        sample = self._from_parameters(density.space.constrain_draws(x, states), stats)
        return replace(sample, x=x, states=states, logp=heights)

    def _enumerate(self, draws: int, rng: np.random.Generator) -> Draws:
        """With discrete parameters alone, the posterior is known exactly."""
        density, states = self.density, self.density.states
        joint = np.array([density.logp(s, jacobian=True).value(np.zeros(0)) for s in states])
        probabilities = softmax(joint)
        every = density.space.constrain_draws(np.zeros((len(states), 0)), states)
        chosen = rng.choice(len(states), self.chains * draws, p=probabilities)
        stats = {"diverging": np.zeros((self.chains, draws), dtype=bool)}
        sample = self._from_parameters({name: v[chosen] for name, v in every.items()}, stats)
        return replace(
            sample,
            sampling=SamplerReport("ok", "exact", self.chains, draws, attempts=1),
            diagnostics=self._check(sample),
            exact=(density.quantities(every), probabilities),
        )

    def _compound(self, start: Array, settings: NutsSettings, draws: int, seed: int) -> Draws:
        """Leave a large discrete space to PyMC's mix of NUTS and Metropolis steps."""
        space, factors = self.density.space, self.density.likelihood.factors
        model = space.factors.model
        with warnings.catch_warnings(action="ignore"):
            if factors.data:  # PyMC reads the observations from the model.
                model = pm.observe(replace_priors(model, {}), factors.observed_values)
            trace = pm.sample(
                draws * settings.thin,
                tune=max(settings.tune, 1000),
                chains=self.chains,
                cores=1,
                model=model,
                initvals=space.constrain(start, self.density.states[0]),
                var_names=list(space.factors.values),
                nuts_sampler="pymc",
                random_seed=seed,
                quiet=True,
                compute_convergence_checks=False,
                **({"nuts": {"target_accept": settings.target_accept}} if space.size else {}),
            )
        kept = {
            name: trace.posterior[name].values[:, :: settings.thin] for name in space.factors.values
        }
        diverging = np.zeros((self.chains, draws), dtype=bool)
        if "diverging" in trace.sample_stats:
            diverging = (
                trace.sample_stats["diverging"].values.reshape(self.chains, draws, -1).any(axis=2)
            )
        parameters = {name: v.reshape(-1, *v.shape[2:]) for name, v in kept.items()}
        return self._from_parameters(parameters, {"diverging": diverging})

    def _from_parameters(self, parameters: Values, stats: dict[str, Array]) -> Draws:
        quantities = self.density.quantities(parameters).reshape(*stats["diverging"].shape, -1)
        return Draws(SamplerReport("failed"), parameters, quantities, stats)

    def _check(self, sample: Draws) -> Diagnostics:
        """Check the parameters that have no row too: a fault in any spoils all the draws."""
        likelihood, shape = self.density.likelihood, sample.quantities.shape[:2]
        listed = {(q.variable, q.index) for q in likelihood.quantities}
        rest = [
            q
            for q in parameter_quantities(likelihood.factors)
            if (q.variable, q.index) not in listed
        ]
        # Among thousands of effects, some would fail by chance alone.
        effects = [q for q in rest if q.variable in likelihood.latent]
        rest = [q for q in rest if q.variable not in likelihood.latent]
        rest += effects[:: len(effects) // MOST_EFFECTS_CHECKED + 1]
        places = [self.density.priors.locate(q.variable, q.index) for q in rest]
        extra = [_element(sample.parameters[name], i).reshape(*shape, 1) for name, i in places]
        draws = np.concatenate([sample.quantities, *extra], axis=2)
        names = [q.name for q in (*likelihood.quantities, *rest)]
        return check(names, draws, sample.stats["diverging"])


def _element(draws: Array, index: int) -> Array:
    return np.moveaxis(draws, 0, -1)[np.unravel_index(index, draws.shape[1:])]


def _reshaped(preconditioner: Preconditioner, x: Array) -> Preconditioner:
    """Whiten again, by the draws, where the curvature at the mode gave poor mixing."""
    if len(x) < 20 * x.shape[1]:
        return preconditioner
    z = np.linalg.solve(preconditioner.factor, (x - preconditioner.centre).T)
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(z)))
    if not variances.min() > 1e-12 * variances.max():
        return preconditioner
    root = axes * np.sqrt(variances) @ axes.T
    typical = x[np.argmin(np.sum(np.linalg.solve(root, z - np.median(z, 1)[:, None]) ** 2, axis=0))]
    return replace(preconditioner, centre=typical, factor=preconditioner.factor @ root)
