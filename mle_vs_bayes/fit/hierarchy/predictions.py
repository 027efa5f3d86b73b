"""What a formula's group effects add to a prediction, and to its uncertainty.

A row's effects add up to ``Z @ root @ z`` for each group term, where `z` is standard normal. In a
known group the data inform `z`. In a new one they do not: it is 0 on average, with variance 1.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, product

import numpy as np
from scipy.optimize import brentq

from mle_vs_bayes.annotation import Design
from mle_vs_bayes.fit.backend.batches import vectorize_over_draws
from mle_vs_bayes.fit.backend.functions import Tensor, Values, function
from mle_vs_bayes.fit.backend.numpy_mode import ONCE
from mle_vs_bayes.fit.hierarchy.likelihood import MarginalLikelihood
from mle_vs_bayes.fit.hierarchy.pilot import Ascent
from mle_vs_bayes.fit.likelihood.base import Likelihood
from mle_vs_bayes.fit.likelihood.working import WorkingModel
from mle_vs_bayes.fit.mle.fit import MLEFit
from mle_vs_bayes.numerics.log_density import SMALL_EIGENVALUE, Array, LogDensity, restricted
from mle_vs_bayes.numerics.sparse.cholesky import Factor

# For each group term, the rows' groups (negative if new) and their design matrix.
type Rows = Sequence[tuple[Array, Array]]
# From the coordinates and the rows' effects to their linear predictor and outcome's parameters.
type Predict = Callable[[Array, Array], list[Array]]

# As a share of a standard error, the step for a slope.
STEP = 1e-3
# The variances are tried at this many of the intervals' ends. This many of them are also raised,
# alone and together, by at most so much in their logs, until the deviance has each of these values.
MOST_ENDS, MOST_RAYS, LONGEST_RAY, RAY_DEVIANCES = 12, 4, 12.0, (0.3, 1.1, 2.5)
# With no more degrees of freedom than the first, they are also fitted to so many rows.
FEW_GROUPS, MOST_ROWS_TRIED = 15, 5
# A whitened gradient that leaves a deviance of 0.001, which moves no end.
ROUGH_GRADIENT = 0.03


@dataclass(frozen=True)
class Effects:
    """The group terms at some parameters, or with a leading axis at each draw of them.

    `precision` is that of all the latent variables given the data, and `firsts` says where each
    term's `z` begins among them.
    """

    x: Array
    roots: Sequence[Array]
    z: Sequence[Array]
    precision: Factor | None = None
    firsts: Sequence[int] = ()

    def shift(self, rows: Rows) -> Array:
        """Return the sum of each row's effects in the groups that are known."""
        parts = zip(rows, self.roots, self.z, strict=True)
        return np.sum([(Z @ r * z[..., i, :]).sum(-1) * (i >= 0) for (i, Z), r, z in parts], axis=0)

    def new_variance(self, rows: Rows) -> Array:
        """Return the variance of each row's effects in the groups that are new."""
        parts = zip(rows, self.roots, strict=True)
        return np.sum([((Z @ root) ** 2).sum(-1) * (i < 0) for (i, Z), root in parts], axis=0)

    def known_variance(self, rows: Rows) -> Array:
        """Return the variance of `shift`, given the data and these parameters."""
        if self.precision is None:
            return np.full(len(rows[0][0]), np.nan)
        weights, positions = [], []
        for (index, Z), root, first in zip(rows, self.roots, self.firsts, strict=True):
            weights.append(Z @ root * (index >= 0)[:, None])
            positions.append(first + index.clip(0)[:, None] * len(root) + np.arange(len(root)))
        w, at, factor = np.hstack(weights), np.hstack(positions), self.precision
        products = w[:, :, None] * w[:, None, :]
        i, j = np.broadcast_arrays(at[:, :, None], at[:, None, :])
        places = factor.plan.locate(i.ravel(), j.ravel()).reshape(i.shape)
        variance = (products * factor.inverse[places]).sum(axis=(1, 2))
        # The sparse inverse lacks some pairs of groups that no fitted row has together.
        for row in np.flatnonzero(((places < 0) & (products != 0)).any(axis=(1, 2))):
            vector = np.bincount(at[row], w[row], factor.plan.size)
            variance[row] = vector @ factor.solve(vector)
        return variance


class GroupPredictions:
    """The group terms' part in predictions from both fits."""

    def __init__(
        self,
        likelihood: Likelihood,
        design: Design,
        mle: MLEFit,
        draws: Values,
        named: Mapping[str, Tensor],
    ) -> None:
        self._likelihood, self._mle, self._draws = likelihood, mle, draws
        self._terms, factors = design.groups, likelihood.factors
        self._variables = [term.latent for term in self._terms]
        self.roots = [factors.rvs_to_values(named[term.root]) for term in self._terms]
        self._roots_at = function(list(factors.values.values()), self.roots, mode=ONCE)

    @property
    def integrated(self) -> bool:
        """Whether the MLE has the effects integrated out. If not, it says nothing of their SDs."""
        return set(self._variables) <= set(self._likelihood.latent)

    def rows(self, encoded: Values) -> Rows:
        return [(encoded[term.keys[0]], encoded[term.keys[1]]) for term in self._terms]

    def in_new_groups(self, count: int) -> dict[str, Array]:
        """Return the data that put this many rows in groups that were not fitted."""
        return {term.keys[0]: np.full(count, -1) for term in self._terms}

    def name_new(self, encoded: Values) -> list[str]:
        """List, for each row, the groupings in which it is new."""
        new = {term.grouping: encoded[term.keys[0]] < 0 for term in self._terms}
        return [", ".join(compress(new, row)) for row in zip(*new.values(), strict=True)]

    @cached_property
    def at_mle(self) -> Effects:
        assert self._mle.quadratic is not None
        return self._at(self._mle.quadratic.x)

    @cached_property
    def in_posterior(self) -> Effects:
        factors = self._likelihood.factors
        roots = vectorize_over_draws(self.roots, factors.values)(self._draws)
        effects = []
        for term, root in zip(self._terms, roots, strict=True):
            z = self._draws[term.latent].reshape(len(root), -1, len(term.kinds))
            effects.append(z / root.diagonal(0, 1, 2)[:, None] if term.centred else z)
        return Effects(np.zeros(0), roots, effects)

    def interval(self, rows: Rows, gradients: Array, evaluate: Predict, *, new: bool) -> Array:
        """Return the ends for each row's linear predictor or, if `new`, for a normal observation.

        The error has two parts (Booth and Hobert, 1998): the effects' own spread given the data,
        and the coefficients', which also move the effects' modes. Both rest on the variances, so
        each end is the farthest that any variances allow with the deviance that they leave. For a
        new group under normal noise, that is the profile interval.
        """
        strata, level, parts = self._mle.strata, self._mle.cutoff.ci_prob, []
        assert strata is not None
        for held in self._held:
            effects = held.effects
            shift = effects.shift(rows) if rows else np.zeros(len(gradients))
            centre, *outcome = evaluate(effects.x, shift)
            slopes, within = gradients @ held.root, np.zeros(len(centre))
            # A row has a log-odds for each of any classes, which its effects move unequally.
            row = np.arange(len(shift)).repeat(len(centre) // len(shift))
            if any((index >= 0).any() for index, _ in rows):
                rates = (evaluate(effects.x, shift + STEP)[0] - centre) / STEP
                moves = np.array([near.shift(rows) - shift for near in held.around]) / STEP
                slopes += (rates * moves[:, row]).T
                within += rates**2 * effects.known_variance(rows)[row]
            between = effects.new_variance(rows)[row] if new else 0
            parts.append((centre, slopes, between, within + (outcome[1] ** 2 if new else 0)))
        _, slopes, between, within = parts[0]
        shares = strata.variances(slopes @ np.linalg.pinv(self._held[0].root))
        shares[:, 0] += between
        shares[:, -1] += within
        cutoffs = np.array([strata.cutoff(level, row).deviance for row in shares])
        ends = [
            centre + np.outer([-1, 1], np.sqrt((cutoffs - held.deviance) * (squares + sum(rest))))
            for held, (centre, slopes, *rest) in zip(self._held, parts, strict=True)
            for squares in [np.sum(slopes**2, axis=1)]
        ]
        return np.array([np.fmin.reduce(ends)[0], np.fmax.reduce(ends)[1]])

    @cached_property
    def _held(self) -> list["_Held"]:
        """The fit at the MLE's variances, at those that end intervals, and with each one raised."""
        mle, logp = self._mle, self._likelihood.logp(self._mle.state)
        assert mle.quadratic is not None and mle.strata is not None
        peak, axes = mle.quadratic, mle.strata.axes
        spreads = ~axes.any(axis=1)
        start = np.where(spreads, mle.strata.x, peak.x)

        def excess(length: float, ray: Array, deviance: float) -> float:
            return min(2 * (peak.value - logp.value(start + length * ray)), 1e3) - deviance

        rays = np.unique([spreads, *np.eye(start.size)[spreads][:MOST_RAYS]], axis=0)
        raised = [
            start + ray * brentq(excess, 0, LONGEST_RAY, (ray, deviance), xtol=0.01)
            for ray, deviance in product(rays, RAY_DEVIANCES)
            if excess(0, ray, deviance) < 0 < excess(LONGEST_RAY, ray, deviance)
        ]
        points = [peak.x, *mle.ends[:MOST_ENDS], *raised, *self._ends_for_rows(start, spreads)]
        fits = [_refitted(logp, np.where(spreads, x, peak.x), axes) for x in points]
        return [
            _Held(max(2 * (peak.value - logp.value(x)), 0), self._at(x), root, self._at)
            for x, root in fits
        ]

    def _ends_for_rows(self, start: Array, spreads: Array) -> Iterator[Array]:
        """Refit the variances at about the intervals' ends, for fitted rows that are unlike.

        With slopes that vary in few groups, each value of the predictor has variances of its own.
        """
        strata, level = self._mle.strata, self._mle.cutoff.ci_prob
        assert strata is not None
        if spreads.sum() <= 2 or strata.dofs.min() > FEW_GROUPS:
            return
        logp, X = self._likelihood.logp(self._mle.state), WorkingModel(self._likelihood, strata.x).X
        rows, fold = np.vstack([X.mean(axis=0), X]), self._likelihood.fold
        ways = rows @ strata.axes
        ways = np.nan_to_num(ways / np.linalg.norm(ways, axis=1, keepdims=True))
        likeness = np.where(ways.any(axis=1), 0.0, 1.0)
        for _ in range(MOST_ROWS_TRIED):
            i = np.argmin(likeness)
            likeness = np.maximum(likeness, np.abs(ways @ ways[i]))
            wald = strata.cutoff(level, strata.variances(rows[i])).wald
            for sign in (-1, 1) if np.isfinite(wald) else ():
                x = start + sign * wald * strata.axes @ ways[i]
                held, lift = restricted(logp, x, spreads)
                ascent = Ascent.around(held, x[spreads], fold and fold.among(spreads))
                yield lift(ascent(held, x[spreads], ROUGH_GRADIENT)[0])

    def _at(self, x: Array, *, precise: bool = True) -> Effects:
        likelihood = self._likelihood
        assert isinstance(likelihood, MarginalLikelihood) and likelihood.integral
        point, joint = likelihood.space.constrain(x, self._mle.state), likelihood.joint
        found = likelihood.integral.conditional(joint.pack(point))
        modes, precision = found or (np.full(joint.size, np.nan), None)
        # A normal variable's coordinate in the integral is its standard score.
        own = {n: joint.families == list(joint.forms).index(n) for n in self._variables}
        return Effects(
            x,
            self._roots_at(*likelihood.factors.arrays(point)),
            [modes[own[term.latent]].reshape(-1, len(term.kinds)) for term in self._terms],
            precision if precise else None,
            [int(np.argmax(where)) for where in own.values()],
        )


@dataclass(frozen=True)
class _Held:
    """A fit with the variances held. `root` is that of the coefficients' covariance."""

    deviance: float
    effects: Effects
    root: Array
    effects_at: Callable[..., Effects]

    @cached_property
    def around(self) -> list[Effects]:
        """The effects a short step along each column of `root`."""
        return [self.effects_at(self.effects.x + STEP * a, precise=False) for a in self.root.T]


def _refitted(logp: LogDensity, x: Array, axes: Array) -> tuple[Array, Array]:
    """Maximise along `axes`, each about a standard error. Also return the covariance's root."""
    slopes = logp.evaluate(x)[1]
    changes = np.array([slopes - logp.evaluate(x + STEP * axis)[1] for axis in axes.T])
    information = changes @ axes / STEP
    values, rotation = np.linalg.eigh((information + information.T) / 2)
    root = axes @ rotation / np.sqrt(np.where(values > SMALL_EIGENVALUE, values, np.inf))
    for _ in range(2):
        x = max(x, x + root @ (root.T @ logp.evaluate(x)[1]), key=logp.value)
    return x, root
