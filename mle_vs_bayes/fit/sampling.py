"""Draw from a posterior, check the draws, and try again with more care if they fail."""

import os
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pymc as pm
from scipy.special import softmax

from mle_vs_bayes.errors import InputError
from mle_vs_bayes.fit.checks import LEAST_ESS, Checks, check
from mle_vs_bayes.fit.density import Density
from mle_vs_bayes.fit.graphs import Values
from mle_vs_bayes.fit.maximum import MaximumFit
from mle_vs_bayes.fit.modes import Geometry, find_geometry, impropriety
from mle_vs_bayes.fit.nuts import Care, Nuts
from mle_vs_bayes.fit.rows import parameter_rows
from mle_vs_bayes.fit.surgery import replace_priors
from mle_vs_bayes.numerics.surface import Array
from mle_vs_bayes.results import Sampling

# The coordinates are whitened already, so the first attempt has little more than a step to tune.
ATTEMPTS = (Care(0.85, 150, 1), Care(0.95, 1000, 2), Care(0.995, 1500, 3))
# After the most careful attempt, one divergence in a thousand draws is reported but not fatal.
TOLERATED_DIVERGENCES = 0.001
MOST_NUMBERS = 50_000_000


@dataclass(frozen=True)
class Sample:
    """Posterior draws, with chains one after another along the first axis.

    `rows` is laid out by chain, draw and row of the table. `exact` holds each row's value in each
    discrete state and the states' probabilities, when those are the whole posterior.
    """

    sampling: Sampling
    parameters: Values = field(default_factory=dict)
    rows: Array = field(default_factory=lambda: np.zeros((0, 0, 0)))
    stats: Mapping[str, Array] = field(default_factory=dict)
    checks: Checks | None = None
    x: Array | None = None
    states: Array | None = None
    log_density: Array | None = None
    exact: tuple[Array, Array] | None = None


class Sampler:
    """Samples one density for whatever observations its likelihood holds."""

    def __init__(
        self, density: Density, start: Values, *, chains: int, repeated: bool = False
    ) -> None:
        self.density, self.start, self.repeated = density, start, repeated
        self.chains = chains
        # A study keeps the cores busy with replicates, so its chains take turns.
        self._nuts = Nuts(density, chains, cores=1 if repeated else os.cpu_count() or 1)
        likelihood, base = density.likelihood, density.likelihood.anatomy
        # Parameters without a row are checked too: a fault in any of them spoils all the draws.
        listed = {(row.variable, row.index) for row in likelihood.rows}
        self._unlisted = [
            (row.name, *density.priors.locate(row.variable, row.index))
            for row in parameter_rows(base)
            if (row.variable, row.index) not in listed
        ]

    def sample(self, maximum: MaximumFit, *, draws: int, seed: int) -> Sample:
        """Draw from the posterior, starting the search for its modes from the likelihood's."""
        density = self.density
        numbers = self.chains * draws * density.space.anatomy.size
        if numbers > MOST_NUMBERS:
            raise InputError(
                f"Chains times draws times parameters is {numbers:,}, and the limit is "
                f"{MOST_NUMBERS:,}. Ask for fewer draws."
            )
        if self.repeated:
            density.objective.hoisted.refresh()
        rng = np.random.default_rng(seed)
        starts = self.starts(maximum)
        if density.space.states is None:
            return self._with_retries(None, starts[0], draws, rng)
        if density.space.size == 0:
            return self._enumerate(draws, rng)
        geometry, highest = find_geometry(density.marginal(), starts)
        loose = [e.name for e in maximum.result.estimates if not np.isfinite(e.upper - e.lower)]
        if problem := impropriety(density, highest, starts[0], loose):
            return Sample(Sampling("improper", problem=problem))
        return self._with_retries(geometry, starts[0], draws, rng)

    def starts(self, maximum: MaximumFit) -> list[Array]:
        """List where to look for the posterior's modes; the first is certain to be possible."""
        density, search = self.density, maximum.search
        if search is None:
            return [density.feasible_start(self.start)]
        space = density.likelihood.space
        peaks = [
            density.place(space.unpack(m.peak.x, m.state))
            for m in (search.best, *search.rivals[:3])
        ]
        # The first start is an ordinary point: near the MLE if that is one, else the model's own.
        ordinary = not search.best.unbounded and (
            density.likelihood.reduced or search.best.summit.regular
        )
        if np.isfinite(density.marginal().value(peaks[0])) and ordinary:
            return [*peaks, density.place(self.start)]
        return [density.feasible_start(self.start), *peaks]

    def _with_retries(
        self, geometry: Geometry | None, start: Array, draws: int, rng: np.random.Generator
    ) -> Sample:
        for attempt, care in enumerate(ATTEMPTS, start=1):
            seed = int(rng.integers(2**31))
            if geometry is None:
                sample = self._compound(start, care, draws, seed)
            else:
                x, stats = self._nuts.run(geometry, care, draws=draws, seed=seed)
                sample = self._completed(x.reshape(self.chains * draws, -1), stats, rng)
            checks = self._check(sample)
            last = attempt == len(ATTEMPTS)
            faults = checks.faults(
                tolerated_divergences=last * TOLERATED_DIVERGENCES * self.chains * draws
            )
            several_modes = geometry is not None and len(geometry.homes) > 1
            # Smaller steps cannot carry a chain between distant modes.
            if not faults or (attempt > 1 and np.nanmax(checks.r_hat, initial=1) > 1.3):
                break
            if geometry is not None and not several_modes and not checks.divergences:
                geometry = _reshaped(geometry, x.reshape(self.chains * draws, -1))
        problem = ""
        if faults:
            problem = f"After {attempt} attempts, each more careful: {'; '.join(faults)}."
            if several_modes:
                problem += " The posterior has separate modes, and their weights are unknown."
            elif checks.divergences and self.density.priors.anatomy.hyperparameters:
                problem += " A hierarchy usually samples better in non-centred form."
            elif self.chains * draws < 4 * LEAST_ESS:
                problem += " More draws may be all that is needed."
        sampling = Sampling(
            "failed" if faults else "ok",
            "compound" if geometry is None else "nuts",
            self.chains,
            draws,
            checks.divergences,
            attempt,
            care.target_accept,
            problem,
        )
        return replace(sample, sampling=sampling, checks=checks)

    def _completed(self, x: Array, stats: dict[str, Array], rng: np.random.Generator) -> Sample:
        """Draw the discrete parameters, which NUTS summed over, given each continuous draw."""
        density = self.density
        chosen, log_density = np.zeros(len(x), dtype=int), stats["logp"].ravel()
        if len(density.states) > 1:
            surfaces = [density.surface(state, jacobian=True) for state in density.states]
            joint = np.array([[surface.value(point) for surface in surfaces] for point in x])
            chosen = np.argmax(joint + rng.gumbel(size=joint.shape), axis=1)
            log_density = joint[np.arange(len(x)), chosen]
        states = density.states[chosen]
        sample = self._from_parameters(density.space.unpack_draws(x, states), stats)
        return replace(sample, x=x, states=states, log_density=log_density)

    def _enumerate(self, draws: int, rng: np.random.Generator) -> Sample:
        """With discrete parameters alone, the posterior is known exactly."""
        density, states = self.density, self.density.states
        joint = np.array([density.surface(s, jacobian=True).value(np.zeros(0)) for s in states])
        probabilities = softmax(joint)
        every = density.space.unpack_draws(np.zeros((len(states), 0)), states)
        chosen = rng.choice(len(states), self.chains * draws, p=probabilities)
        stats = {"diverging": np.zeros((self.chains, draws), dtype=bool)}
        sample = self._from_parameters({name: v[chosen] for name, v in every.items()}, stats)
        return replace(
            sample,
            sampling=Sampling("ok", "exact", self.chains, draws, attempts=1),
            checks=self._check(sample),
            exact=(density.rows(every)[0], probabilities),
        )

    def _compound(self, start: Array, care: Care, draws: int, seed: int) -> Sample:
        """Leave a large discrete space to PyMC's mix of NUTS and Metropolis steps."""
        space = self.density.space
        model = space.anatomy.model
        with warnings.catch_warnings(action="ignore"):
            if self.repeated:
                # PyMC reads the observations from the model, and a study has replaced them since.
                current = {name: y.get_value() for name, y in space.anatomy.observed.items()}
                model = pm.observe(replace_priors(model, {}), current)
            trace = pm.sample(
                draws * care.thin,
                tune=max(care.tune, 1000),
                chains=self.chains,
                cores=1,
                model=model,
                initvals=space.unpack(start, self.density.states[0]),
                var_names=list(space.anatomy.values),
                nuts_sampler="pymc",
                random_seed=seed,
                quiet=True,
                compute_convergence_checks=False,
                **({"nuts": {"target_accept": care.target_accept}} if space.size else {}),
            )
        kept = {
            name: trace.posterior[name].values[:, :: care.thin] for name in space.anatomy.values
        }
        diverging = np.zeros((self.chains, draws), dtype=bool)
        if "diverging" in trace.sample_stats:
            diverging = (
                trace.sample_stats["diverging"].values.reshape(self.chains, draws, -1).any(axis=2)
            )
        parameters = {name: v.reshape(-1, *v.shape[2:]) for name, v in kept.items()}
        return self._from_parameters(parameters, {"diverging": diverging})

    def _from_parameters(self, parameters: Values, stats: dict[str, Array]) -> Sample:
        rows = self.density.rows(parameters)[0].reshape(*stats["diverging"].shape, -1)
        return Sample(Sampling("failed"), parameters, rows, stats)

    def _check(self, sample: Sample) -> Checks:
        shape = sample.rows.shape[:2]
        names = [row.name for row in self.density.likelihood.rows]
        extra = [sample.parameters[v].reshape(*shape, -1)[..., [i]] for _, v, i in self._unlisted]
        draws = np.concatenate([sample.rows, *extra], axis=2)
        return check(
            [*names, *(name for name, *_ in self._unlisted)], draws, sample.stats["diverging"]
        )


def _reshaped(geometry: Geometry, x: Array) -> Geometry:
    """Whiten again, by the draws, where the curvature at the mode gave poor mixing."""
    if len(x) < 20 * x.shape[1]:
        return geometry
    z = np.linalg.solve(geometry.factor, (x - geometry.centre).T)
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(z)))
    if not variances.min() > 1e-12 * variances.max():
        return geometry
    root = axes * np.sqrt(variances) @ axes.T
    typical = x[np.argmin(np.sum(np.linalg.solve(root, z - np.median(z, 1)[:, None]) ** 2, axis=0))]
    return replace(geometry, centre=typical, factor=geometry.factor @ root)
