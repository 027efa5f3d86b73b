"""The coefficients of a regression that have default priors, and its maxima with some held.

They are handled in an orthonormal basis of their columns, so that nothing depends on how those are
shifted, scaled or coded. A hypothesis is a set of `tested` directions in that basis.
"""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg

from mle_vs_bayes.annotation import annotation_of
from mle_vs_bayes.fit.evidence.default_priors import given_priors, wide_defaults
from mle_vs_bayes.fit.evidence.design_matrices import coefficient_matrices
from mle_vs_bayes.fit.evidence.fitted import Fitted
from mle_vs_bayes.fit.evidence.observations import count_observations, count_trials
from mle_vs_bayes.fit.likelihood.cutoffs import Cutoff
from mle_vs_bayes.fit.model.observed import Observed
from mle_vs_bayes.fit.model.quantities import Quantity
from mle_vs_bayes.numerics.least_squares import QRFactor, factorise
from mle_vs_bayes.numerics.log_density import Array, LogDensity, curvature_at
from mle_vs_bayes.numerics.optimise.ascent import maximise

# Directions whose cosine is this near 1 are the same, and a component below this is rounding error.
PARALLEL, NEGLIGIBLE = 1e-10, 1e-6


@dataclass(frozen=True)
class _Peak:
    """A maximum, with the coordinates that are the coefficients."""

    logp: LogDensity
    x: Array
    value: float
    start: Array
    coordinates: list[int]


class Regression:
    """A fitted model, split into coefficients with default priors and everything else.

    Attributes
    ----------
    defaults
        Every parameter with a wide default prior.
    rows, X
        Those that are unbounded coefficients, and their columns. Many models have none.
    coefficients
        How many coefficients the linear predictor has, whatever their priors.
    has_given_priors
        Whether the user gave any prior. Maxima and standard errors then have those priors in them.
        With `as_if_default`, the priors that were given are taken for wide defaults too.
    """

    def __init__(self, fitted: Fitted, *, as_if_default: bool = False) -> None:
        self.fitted, given = fitted, given_priors(fitted.pipeline)
        self.defaults = wide_defaults(fitted.pipeline) + given * as_if_default
        self.has_given_priors = bool(given) and not as_if_default
        space, columns = fitted.pipeline.likelihood.space, self._columns if self.defaults else {}

        def is_unbounded(row: Quantity) -> bool:
            coordinate = space.coordinate(row.variable, row.index)
            return coordinate is not None and not space.is_transformed[coordinate]

        self.rows = [
            q for q in self.defaults if (q.variable, q.index) in columns and is_unbounded(q)
        ]
        self.X = np.transpose([columns[q.variable, q.index] for q in self.rows])
        self.coefficients = len(columns)

    @property
    def rank(self) -> int:
        return self._qr.rank if self.rows else 0

    @property
    def log_volume(self) -> float:
        """The log Jacobian from the coefficients to the orthonormal basis."""
        if self.rank < len(self.rows):
            return np.nan
        return float(np.linalg.slogdet(self._qr.R)[1]) if self.rows else 0.0

    def direction_of(self, row: Quantity) -> Array | None:
        """Return the direction that one coefficient adds to the rest, unless it is collinear."""
        own = np.array([[row == other for other in self.rows]], dtype=float)
        if not self._qr.estimable(own)[0]:
            return None
        direction = (own @ self._qr.covariance_factor).T
        return direction / np.linalg.norm(direction)

    @cached_property
    def given_columns(self) -> list[Array]:
        """The columns of the coefficients whose priors the user gave."""
        places = [(row.variable, row.index) for row in given_priors(self.fitted.pipeline)]
        return [self._columns[place] for place in places if place in self._columns]

    @cached_property
    def noise_scale(self) -> list[Quantity]:
        """The noise's scale, if it has a default prior and no group's SD could take its place."""
        likelihood = self.fitted.pipeline.likelihood
        if likelihood.latent or self.residual_dof is None:
            return []
        noise = annotation_of(likelihood.factors.model).design.noise
        return [row for row in self.defaults if row.variable in noise]

    @property
    def without_finite_mle(self) -> list[Quantity]:
        """The rows that are infinite or collinear, so that a flat prior leaves them improper."""
        return self._with_status("infinite", "unidentified")

    def _with_status(self, *statuses: str) -> list[Quantity]:
        names = {e.name for e in self.fitted.mle.result.estimates if e.status in statuses}
        return [row for row in self.rows if row.name in names]

    @cached_property
    def residual_dof(self) -> int | None:
        """What the coefficients leave for estimating the noise's scale, if there is one."""
        factors = self.fitted.pipeline.likelihood.factors
        if not any(Observed(factors, name).has_noise for name in factors.observed):
            return None
        return max(self.observations - _span([*self._columns.values()]).shape[1], 0)

    def beyond(self, other: "Regression") -> Array:
        """Return the directions that this model adds to all the columns of another."""
        theirs = [*other.X.T, *other.given_columns] if self.rows else []
        if not (theirs and len(theirs[0]) == len(self.X)):
            return np.eye(self.rank)
        return _shared_and_own(self.basis, theirs)[1]

    def lost_without(self, names: Collection[str]) -> Array:
        """Return the directions that are lost with these rows. Any constant stays in the model."""
        kept = [x for row, x in zip(self.rows, self.X.T, strict=True) if row.name not in names]
        kept += [np.ones(len(self.X))] * self.tests_intercept(np.eye(self.rank))
        return _shared_and_own(self.basis, kept)[1] if kept else np.eye(self.rank)

    def shared_columns(self, tested: Array, other: "Regression") -> Array:
        """Return the untested directions' columns, less any part that both give a prior for.

        A shift of a column is then no change to it, though the intercept has a prior of its own.
        """
        kept = self.basis @ linalg.null_space(tested.T)
        if not (self.given_columns and other.given_columns):
            return kept
        ours = _span(self.given_columns)
        common = ours @ _shared_and_own(ours, other.given_columns)[0]
        return kept - common @ (common.T @ kept)

    def weights(self, tested: Array) -> Array:
        """Return each direction as a weighted sum of the coefficients."""
        return tested.T @ self._qr.R

    def involved(self, tested: Array) -> list[Quantity]:
        """List the coefficients that have a part in these directions."""
        parts = np.abs(self.weights(tested)).max(axis=0) / self._qr.norms
        return [row for row, part in zip(self.rows, parts, strict=True) if part > NEGLIGIBLE]

    def tests_intercept(self, tested: Array) -> bool:
        """Does holding these directions take away the model's intercept?"""
        constant = self.basis.sum(axis=0) / np.sqrt(len(self.X))
        in_span = constant @ constant > 1 - PARALLEL
        return bool(in_span and np.linalg.norm(constant @ tested) > NEGLIGIBLE)

    def cutoff(self, tested: Array) -> Cutoff:
        gradients = np.zeros((tested.shape[1], self.fitted.pipeline.likelihood.space.size))
        gradients[:, self._own_coordinates] = self.weights(tested)
        return self.fitted.joint_cutoff(gradients)

    def maximum(self, tested: Array | None = None, at: Array | float = 0.0) -> float:
        """Return the highest log-likelihood, or the highest with no part in these directions.

        With `at`, that part is what these values of the coefficients give it. NaN if none is found.
        """
        if (peak := self._peak) is None:
            return np.nan
        if tested is None or not tested.size:
            return peak.value
        return self.constrained_maximum(tested, at)[0]

    def covariance(self, tested: Array, x: Array | None = None) -> Array:
        """Return that of some directions, from the curvature at `x` or else at the maximum."""
        peak, quadratic = self._peak, self.fitted.mle.quadratic
        assert peak and quadratic
        factor = quadratic.factor
        if x is not None or self.has_given_priors:
            x = peak.x if x is None else x
            factor = curvature_at(peak.logp, x, peak.logp.evaluate(x)[1]).covariance_factor()
        root = self.weights(tested) @ factor[peak.coordinates]
        return root @ root.T

    def wald(self, tested: Array) -> Array:
        """Return how many standard errors from 0 the estimate of one direction lies."""
        assert self._peak
        estimate = self.weights(tested) @ self._peak.x[self._peak.coordinates]
        return estimate[0] / np.sqrt(self.covariance(tested)[0, 0])

    def step(self, tested: Array) -> Array:
        """Return how the coefficients change with one unit of a direction."""
        return self._qr.covariance_factor @ tested[:, 0]

    def is_separated(self, tested: Array) -> bool:
        """Is the MLE infinite in one of these directions?"""
        full_rank = self.rank == len(self.rows)
        infinite = self.without_finite_mle if full_rank else self._with_status("infinite")
        return any(row in infinite for row in self.involved(tested))

    def constrained_maximum(self, tested: Array, at: Array | float) -> tuple[float, Array]:
        """Return the value and the location of the `maximum` with these directions held."""
        peak, qr = self._peak, self._qr
        assert peak
        logp, own = peak.logp, peak.coordinates
        rest, kept = np.delete(np.arange(peak.x.size), own), linalg.null_space(tested.T)
        excess = qr.R @ (peak.x[own] - at)
        origin, steps = np.zeros(peak.x.size), np.zeros((peak.x.size, len(rest) + kept.shape[1]))
        origin[own] = peak.x[own] - qr.covariance_factor @ excess
        steps[rest, : len(rest)] = np.eye(len(rest))
        steps[own, len(rest) :] = qr.covariance_factor @ kept
        if (ridges := self.fitted.pipeline.likelihood.ridges) and not self.has_given_priors:
            # The likelihood is held along its ridges, so no step may have a part in them.
            along = (ridges.null / ridges.norms).T @ (ridges.null * ridges.norms)
            origin, steps = origin - along @ (origin - peak.x), steps - along @ steps
        if not steps.size:
            return logp.value(origin), origin
        held = LogDensity(
            lambda u: ((found := logp.evaluate(origin + steps @ u))[0], found[1] @ steps),
            lambda u, direction: logp.neg_hvp(origin + steps @ u, steps @ direction) @ steps,
            np.append(logp.max_step[rest], np.full(kept.shape[1], np.inf)),
        )
        # Under separation the estimate is a poor start, and so is an SD of 0, which may now rise.
        ordinary = np.where(logp.is_transformed, peak.start, peak.x)
        starts = (
            max((np.append(x[rest], share * excess @ kept) for share in (1, 0)), key=held.value)
            for x in ([peak.x] if self.fitted.mle.regular else [peak.x, ordinary])
        )
        optima = [found for start in starts if (found := maximise(held, start)).converged]
        best = max(optima, key=lambda found: found.value, default=None)
        return (best.value, origin + steps @ best.x) if best else (np.nan, origin)

    @cached_property
    def _columns(self) -> dict[tuple[str, int], Array]:
        """The column of each element of each variable in the linear predictor."""
        matrices = coefficient_matrices(self.fitted.pipeline.likelihood.factors)
        return {(name, i): column for name, X in matrices.items() for i, column in enumerate(X.T)}

    @cached_property
    def _qr(self) -> QRFactor:
        return factorise(self.X)

    @cached_property
    def basis(self) -> Array:
        return self.X @ self._qr.covariance_factor

    @cached_property
    def _own_coordinates(self) -> list[int]:
        slices = self.fitted.pipeline.likelihood.space.slices
        return [slices[row.variable].start + row.index for row in self.rows]

    @cached_property
    def observations(self) -> int:
        """Trials count one each, so that grouped counts give what their rows would."""
        factors = self.fitted.pipeline.likelihood.factors
        weights = 1 if factors.frequencies is None else factors.frequencies
        if (trials := count_trials(factors)) is not None:
            return int(np.sum(trials * weights))
        count = count_observations(factors)
        return min(count, len(self.X)) if factors.frequencies is None else count

    @cached_property
    def _peak(self) -> _Peak | None:
        pipeline, mle = self.fitted.pipeline, self.fitted.mle
        likelihood = pipeline.likelihood
        if mle.quadratic is None or not np.isfinite(mle.result.log_likelihood):
            return None
        if not self.has_given_priors:
            logp, x, value = likelihood.logp(mle.state), mle.quadratic.x, mle.quadratic.value
            return _Peak(logp, x, value, likelihood.start, self._own_coordinates)
        flat = {row.name: "Flat()" for row in self.defaults}
        density = pipeline.with_priors({**pipeline.settings.priors, **flat}).density
        logp = density.logp(density.states[0], jacobian=False)
        mode = maximise(logp, density.feasible_start(mle.points[0]))
        places = (density.priors.locate(row.variable, row.index) for row in self.rows)
        own = [density.space.slices[name].start + index for name, index in places]
        start = density.place(likelihood.factors.start)
        return _Peak(logp, mode.x, mode.value, start, own) if mode.converged else None


def _shared_and_own(basis: Array, columns: list[Array]) -> list[Array]:
    """Split a basis's directions by their principal angles: those that `columns` span, the rest."""
    directions, cosines, _ = np.linalg.svd(basis.T @ _span(columns))
    return np.hsplit(directions, [np.sum(cosines > 1 - PARALLEL)])


def _span(columns: list[Array]) -> Array:
    """Return an orthonormal basis. The columns are exact, so only rounding can lower its rank."""
    X = np.transpose(columns)
    return X @ factorise(X).covariance_factor if columns else np.zeros((0, 0))
