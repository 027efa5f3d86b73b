"""What a formula's group effects add to a prediction, and to its uncertainty.

A row's effects add up to ``Z @ root @ z`` for each group term, where `z` is standard normal. In a
known group the data inform `z`. In a new one they do not: it is 0 on average, with variance 1.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from mle_vs_bayes.annotation import Groups
from mle_vs_bayes.fit.graph.functions import Values, function, vectorize_over_draws
from mle_vs_bayes.fit.graph.numpy_mode import ONCE
from mle_vs_bayes.fit.likelihood.base import Likelihood
from mle_vs_bayes.fit.likelihood.marginal.likelihood import MarginalLikelihood
from mle_vs_bayes.fit.mle.fit import MLEFit
from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.numerics.sparse_cholesky import Factor

# For each group term, the rows' groups (negative if new) and their design matrix.
type Rows = Sequence[tuple[Array, Array]]

# As a share of a standard error, the step for a slope.
STEP = 1e-3
# A log or logit this uncertain has reached its bound, and is taken as known.
WIDEST = 1e3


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

    def __init__(self, likelihood: Likelihood, groups: Groups, mle: MLEFit, draws: Values) -> None:
        self._likelihood, self._mle, self._draws = likelihood, mle, draws
        self._stems, factors = list(groups.terms), likelihood.factors
        self._variables = [f"{stem}_z" for stem in self._stems]
        self._roots = [factors.expression(f"{stem}_root") for stem in self._stems]
        self._roots_at = function(list(factors.values.values()), self._roots, mode=ONCE)

    @property
    def integrated(self) -> bool:
        """Whether the MLE has the effects integrated out. If not, it says nothing of their SDs."""
        return set(self._variables) <= set(self._likelihood.latent)

    def rows(self, encoded: Values) -> Rows:
        return [(encoded[f"{stem}_index"], encoded[f"{stem}_Z"]) for stem in self._stems]

    @cached_property
    def at_mle(self) -> Effects:
        assert self._mle.quadratic is not None
        return self._at(self._mle.quadratic.x)

    @cached_property
    def in_posterior(self) -> Effects:
        factors = self._likelihood.factors
        roots = vectorize_over_draws(self._roots, factors.values)(self._draws)
        return Effects(np.zeros(0), roots, [self._draws[name] for name in self._variables])

    def reach(self, rows: Rows, gradients: Array) -> Array:
        """Return the half-width of a large-sample interval for each row's linear predictor.

        Its error has two parts (Booth and Hobert, 1998): the effects' own spread given the data,
        and the parameters', which also move the effects' modes. `gradients` are those of the
        predictor with the effects held fixed.
        """
        assert self._mle.quadratic is not None
        slopes = gradients @ self._mle.quadratic.factor
        slopes += _slopes(lambda effects: effects.shift(rows), self.at_mle, self._around_mle)
        variance = (slopes**2).sum(axis=1) + self.at_mle.known_variance(rows)
        return self._mle.cutoff.wald * np.sqrt(variance)

    def t_reach(
        self, rows: Rows, gradients: Array, noise: Callable[[Array], Array] | None = None
    ) -> Array:
        """Like `reach`, with REML's variances and Satterthwaite's t, as a coefficient has.

        With the `noise` SD as a function of the parameters, it is for a new observation.
        """
        fit = self._mle.restricted
        assert fit is not None
        centre, root, along_coefficients, along_variances = self._around_reml

        def shift(effects: Effects) -> Array:
            return effects.shift(rows)

        def spread(effects: Effects) -> Array:
            own = 0 if noise is None else effects.new_variance(rows) + noise(effects.x) ** 2
            return effects.known_variance(rows) + own

        slopes = gradients[:, fit.free] @ root + _slopes(shift, centre, along_coefficients)
        weights = np.linalg.solve(root.T, slopes.T).T
        variance = (slopes**2).sum(axis=1) + spread(centre)
        changes = ((weights @ fit.changes) * weights).sum(axis=-1).T
        changes += _slopes(spread, centre, along_variances)
        dof = np.fmin(2 * variance**2 / (changes**2).sum(axis=1), 1e12)
        # The modes also rest on the estimated variances (Kackar and Harville, 1984).
        variance += (_slopes(shift, centre, along_variances) ** 2).sum(axis=1)
        return special.stdtrit(dof, (1 + self._mle.cutoff.ci_prob) / 2) * np.sqrt(variance)

    @cached_property
    def _around_mle(self) -> list[tuple[float, Effects]]:
        assert self._mle.quadratic is not None
        axes = self._mle.quadratic.factor
        bound = self._likelihood.space.is_transformed & (np.linalg.norm(axes, axis=1) > WIDEST)
        return self._around(self.at_mle, (axes * ~bound[:, None]).T, precise=False)

    @cached_property
    def _around_reml(self) -> tuple[Effects, Array, list, list]:
        fit = self._mle.restricted
        assert fit is not None
        centre, root = self._at(fit.x), np.linalg.cholesky(fit.covariance)
        coefficients = root.T @ np.eye(fit.x.size)[fit.free]
        return (
            centre,
            root,
            self._around(centre, coefficients, precise=False),
            self._around(centre, fit.axes, precise=True),
        )

    def _around(
        self, centre: Effects, axes: Array, *, precise: bool
    ) -> list[tuple[float, Effects]]:
        """Take a short step along each axis, which is one standard error long."""
        logs = self._likelihood.space.is_transformed
        steps = STEP / np.max(np.abs(axes) * logs, axis=1, initial=1)
        return [
            (step, self._at(centre.x + step * axis, precise=precise))
            for step, axis in zip(steps, axes, strict=True)
        ]

    def _at(self, x: Array, *, precise: bool = True) -> Effects:
        likelihood = self._likelihood
        assert isinstance(likelihood, MarginalLikelihood) and likelihood.integral
        point, joint = likelihood.space.constrain(x, self._mle.state), likelihood.joint
        found = likelihood.integral.conditional(joint.pack(point))
        modes, precision = found or (np.full(joint.size, np.nan), None)
        # A standard normal variable is its own coordinate in the integral.
        own = {n: joint.families == list(joint.forms).index(n) for n in self._variables}
        return Effects(
            x,
            self._roots_at(*likelihood.factors.arrays(point)),
            [modes[where].reshape(point[name].shape) for name, where in own.items()],
            precision if precise else None,
            [int(np.argmax(where)) for where in own.values()],
        )


def _slopes(
    value: Callable[[Effects], Array], centre: Effects, around: Sequence[tuple[float, Effects]]
) -> Array:
    """Return a column for each axis: how a value changes over one standard error."""
    base = value(centre)
    return np.reshape([(value(near) - base) / step for step, near in around], (-1, len(base))).T
