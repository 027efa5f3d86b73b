"""An observed variable's residuals at the MLE, and the directions in which the fit took them up.

A quantile residual (Dunn and Smyth, 1996) is the normal score of an observation's place in its
fitted distribution, drawn at random within the step where that distribution has one. With no CDF,
the observation is ranked among 20 to 200 simulated ones, which cannot reach far into a tail. For
common counts and the gamma, `dispersion` and `pattern` use Pearson's residuals, which need no draw.

Residuals around fitted group effects are too tight. But the data and one draw of the effects given
them are together a draw from the model, so around those effects the residuals are independent and
have their full spread (Waagepetersen, 2006). Where each row has a normal effect of its own, as in a
meta-analysis, that counts as its noise.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse, special

from mle_vs_bayes.annotation import annotation_of
from mle_vs_bayes.fit.backend.functions import UndefinedError, Values
from mle_vs_bayes.fit.likelihood.base import Likelihood
from mle_vs_bayes.fit.likelihood.working import WorkingModel
from mle_vs_bayes.fit.mle.fit import MLEFit
from mle_vs_bayes.fit.model.factors import MOST_PARAMETERS
from mle_vs_bayes.fit.model.families import facts
from mle_vs_bayes.fit.model.observed import Moments, Observed
from mle_vs_bayes.fit.model.quantities import quantities_of
from mle_vs_bayes.fit.model.simulation import Simulator
from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.numerics.sparse.mixed_model import Covariance
from mle_vs_bayes.numerics.sparse.patterns import SparseJacobian

# A count with a smaller SD is fitted exactly, by an MLE at its limit, and can show nothing.
LEAST_COUNT_SD = 1e-4
STEP = 0.01  # For derivatives, in standard errors.
# With no CDF, ranks come from between so many simulated data sets, within this many values in all.
DATA_SETS, SIMULATED_VALUES = (20, 200), 20_000_000


@dataclass(frozen=True)
class Checked:
    """The fit that is checked: a maximum `x`, with one draw of any group `effects`.

    The columns of `axes` are about a standard error long, and leave the effects' spread as it is.
    """

    likelihood: Likelihood
    x: Array
    state: Array
    axes: Array
    effects: Array
    working: WorkingModel | None

    @classmethod
    def at(cls, likelihood: Likelihood, mle: MLEFit, rng: np.random.Generator) -> "Checked":
        assert mle.quadratic is not None
        x, axes, working = mle.quadratic.x, mle.quadratic.factor.copy(), None
        if likelihood.latent:
            working = WorkingModel.near(likelihood, mle.quadratic)
            for name, part in likelihood.space.slices.items():
                if name in likelihood.hyperparameters:
                    axes[part] *= working.X[:, part].any(axis=0)[:, None]
        axes /= np.max(np.abs(axes).T / (1 + np.abs(x)), axis=1, initial=1)
        return cls(likelihood, x, mle.state, axes, likelihood.draw_effects(x, rng), working)

    def point(self, step: Array | float = 0.0, effects: Array | None = None) -> Values:
        effects = self.effects if effects is None else effects
        return self.likelihood.point(self.x + step, effects, self.state)

    def slope(self, evaluate: Callable[[Values], Array], axis: Array) -> Array:
        return (evaluate(self.point(STEP * axis)) - evaluate(self.point(-STEP * axis))) / (2 * STEP)


@dataclass(frozen=True)
class Residuals:
    """One observed variable at the MLE, flattened.

    Attributes
    ----------
    rows
        The positions of the values that can be checked, to which the other arrays belong.
    centre, scale
        The middle and the width of each fitted distribution.
    quantile, lower, upper
        The quantile residual, and the range that it was drawn from.
    basis
        Orthonormal columns that span what the fit can take out of the residuals.
    scale_slopes
        For each way of moving the parameters that changes only the width, the change in its log.
    covariance, shift
        How any group effects enter the residuals, and what the drawn ones add up to in each row.
    coefficients
        By name, how far each coefficient moves with each column of `basis`.
    """

    family: str
    discrete: bool
    rows: Array
    observed: Array
    centre: Array
    scale: Array
    quantile: Array
    lower: Array
    upper: Array
    basis: Array
    scale_slopes: tuple[Array, ...]
    simulated: bool
    zero_chance: Array | None
    moments: Moments | None
    covariance: Covariance
    shift: Array
    coefficients: dict[str, Array]

    @property
    def standardised(self) -> Array:
        """Pearson's residuals where the moments are known, which need no random place."""
        return (self.observed - self.centre) / self.scale if self.moments else self.quantile

    @property
    def dof(self) -> int:
        return len(self.rows) - self.basis.shape[1]

    @property
    def normal(self) -> bool:
        return self.family == "Normal"

    @property
    def categorical(self) -> bool:
        """Is each value a yes or no, or a rating?"""
        binary = self.moments is not None and bool(np.all(self.moments.trials == 1))
        return binary or facts(self.family).categorical

    @property
    def link_weight(self) -> Array:
        """How far a unit of the log mean or log-odds, or else of the mean, moves each residual."""
        if (moments := self.moments) is not None:
            return moments.mean * (1 - moments.mean / moments.trials) / moments.sd
        shifts = self.normal or self.categorical
        return self.scale.mean() / self.scale if shifts else np.ones(len(self.rows))


def residuals_of(fit: Checked, observed: Observed, rng: np.random.Generator) -> Residuals:
    """Use the variable's own CDF, or else its sampler."""
    point, y, counts = fit.point(), observed.y, observed.factors.frequencies
    centre, scale = observed.centre(point), observed.scale(point)
    least = LEAST_COUNT_SD if observed.facts.has_moments and observed.discrete else 0
    rows = np.flatnonzero(np.isfinite(centre + scale) & (scale > least))
    rows = rows if counts is None else rows.repeat(counts[rows])
    try:
        tails, simulated = observed.tails(point), False
    except (NotImplementedError, TypeError, UndefinedError):  # PyMC has none, or a scalar one.
        tails, simulated = _simulated_tails(observed, point, rng), True
    # Where a tail underflows, the density tells how far out the value is.
    log_density = observed.log_density(point, y) + (0 if observed.discrete else np.log(scale))
    far = -special.ndtri_exp(np.minimum(log_density, -30))
    quantile, lower, upper = _normal_scores([tail[rows] for tail in tails], far[rows], rng)

    covariance, widening = _covariance(fit, observed, scale, rows), []
    centre, scale, shift = centre[rows], scale[rows], covariance.Z @ fit.effects
    if observed.family == "Normal" and (covariance.Z != 0).sum(axis=0).max(initial=0) == 1:
        # Each row has effects of its own, as a study has, so they are part of its noise.
        wider = np.sqrt(1 + covariance.Z.power(2) @ (1 / covariance.precision.diagonal()))
        quantile = lower = upper = (quantile + shift) / wider
        centre, scale, widening = centre - shift * scale, scale * wider, [1 - wider**-2]
        covariance, shift = replace(covariance, Z=0 * covariance.Z), 0 * shift

    slopes = np.zeros((fit.axes.shape[1], len(rows)))
    for slope, axis in zip(slopes, fit.axes.T, strict=True):
        slope[:] = np.nan_to_num(fit.slope(observed.centre, axis)[rows] / scale, posinf=0, neginf=0)
    sizes, directions = np.linalg.eigh(slopes @ slopes.T)
    moves = sizes > 1e-9 * sizes.max(initial=1e-3)
    others = (fit.slope(observed.scale, fit.axes @ d)[rows] / scale for d in directions.T[~moves])
    widening += [slope for slope in others if not np.abs(slope).max(initial=0) < 1e-5]
    return Residuals(
        family=observed.family,
        discrete=observed.discrete,
        rows=rows,
        observed=y[rows],
        centre=centre,
        scale=scale,
        quantile=quantile,
        lower=lower,
        upper=upper,
        basis=slopes.T @ (directions[:, moves] / np.sqrt(sizes[moves])),
        scale_slopes=tuple(widening),
        simulated=simulated,
        zero_chance=np.exp(observed.log_density(point, 0 * y))[rows] if observed.discrete else None,
        moments=observed.moments(point, rows),
        covariance=covariance,
        shift=shift,
        coefficients=_coefficients(fit, fit.axes @ directions[:, moves], np.sqrt(sizes[moves])),
    )


def _covariance(fit: Checked, observed: Observed, scale: Array, rows: Array) -> Covariance:
    def centres(effects: Array) -> Array:
        return observed.centre(fit.point(effects=effects))

    likelihood, Z = fit.likelihood, sparse.csr_array((len(rows), 0))
    if fit.effects.size:
        slopes = SparseJacobian.of(
            centres, fit.effects, likelihood.effect_families, MOST_PARAMETERS
        )
        Z = (slopes(centres, fit.effects)[rows] / scale[rows, None]).tocsr()
    return Covariance(Z, likelihood.effect_precision(fit.x))


def _coefficients(fit: Checked, axes: Array, lengths: Array) -> dict[str, Array]:
    """Take a regression's own, or else each parameter that mostly moves the rows' centres."""
    factors, space, found = fit.likelihood.factors, fit.likelihood.space, {}
    for quantity in (q for name in space.continuous for q in quantities_of(factors, name)):
        i = space.coordinate(quantity.variable, quantity.index)
        if i is not None and np.linalg.norm(axes[i]) > 0.7 * np.linalg.norm(fit.axes[i]):
            found[quantity.name] = axes[i] / lengths
    terms = set(annotation_of(factors.model).design.slopes)
    return {name: moves for name, moves in found.items() if name in terms} or found


def _simulated_tails(observed: Observed, point: Values, rng: np.random.Generator) -> list[Array]:
    """Rank each observation among simulated ones, as one more of them."""
    factors, y = observed.factors, observed.y
    simulate = Simulator(factors, [observed.rv], list(factors.values))
    simulate.seed(int(rng.integers(2**31)))
    count = int(np.clip(SIMULATED_VALUES / y.size, *DATA_SETS))
    below, up_to = np.zeros(y.size), np.ones(y.size)
    for _ in range(count):
        draw = simulate(point)[0].ravel()
        below += draw < y
        up_to += draw <= y
    shares = below / (count + 1), up_to / (count + 1)
    return [np.log(side) for share in shares for side in (share, 1 - share)]


def _normal_scores(tails: list[Array], far: Array, rng: np.random.Generator) -> Iterator[Array]:
    """Yield the scores of a random point of each step, and of its two ends."""
    below, from_, up_to, above = tails
    high = below > np.log(0.5)
    # Working in the nearer tail keeps the digits.
    at_lower, at_upper = np.where(high, from_, below), np.where(high, above, up_to)
    lost = ~(np.maximum(at_lower, at_upper) > -np.inf)
    share = rng.random(len(high))
    within = np.logaddexp(np.log1p(-share) + at_lower, np.log(share) + at_upper)
    for tail in (within, at_lower, at_upper):
        yield np.where(high, -1, 1) * np.where(lost, -far, special.ndtri_exp(np.minimum(tail, 0)))
