"""Mixtures of Student t's: the proposal for importance sampling and for independence Metropolis."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import compress

import numpy as np
from scipy import linalg, special
from scipy.stats import qmc

from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.numerics.montecarlo.importance import effective_size


@dataclass(frozen=True)
class StudentT:
    """A multivariate t, whose scale matrix is factor @ factor.T with a lower triangular factor."""

    centre: Array
    factor: Array
    nu: float = 6.0

    @classmethod
    def with_root(cls, centre: Array, root: Array, nu: float = 6.0) -> "StudentT":
        """Take any root of the scale matrix, without squaring its condition number."""
        lower = np.linalg.qr(root.T).R.T
        return cls(centre, lower * np.sign(np.diag(lower)), nu)

    @classmethod
    def fit(cls, x: Array, weights: Array | None = None) -> "StudentT":
        """Match the moments. Raises `LinAlgError` if the points do not span the space."""
        covariance = np.atleast_2d(np.cov(x.T, aweights=weights))
        return cls(np.average(x, axis=0, weights=weights), np.linalg.cholesky(covariance))

    def refit(self, x: Array, log_weights: Array | None = None) -> "StudentT":
        """Match the moments, as far as their shape differs from this one's beyond noise.

        That is the shrinkage of Ledoit and Wolf (2004), with the noise that normal points would
        have. It keeps a fit in hundreds of dimensions from learning its own noise.
        """
        log_weights = np.zeros(len(x)) if log_weights is None else log_weights
        u, size, weights = self.standardised(x), self.centre.size, np.exp(log_weights)
        centre = np.average(u, axis=0, weights=weights)
        covariance = (u - centre).T * weights @ (u - centre) / weights.sum()
        sphere = np.eye(size) * np.trace(covariance) / size
        noise = (np.trace(covariance) ** 2 + np.sum(covariance**2)) / effective_size(log_weights)
        share = noise / max(np.sum((covariance - sphere) ** 2), noise)
        factor = np.linalg.cholesky(share * sphere + (1 - share) * covariance)
        return StudentT(self.located(centre), self.factor @ factor, self.nu)

    @property
    def log_volume(self) -> float:
        return float(np.log(np.diag(self.factor)).sum())

    def standardised(self, x: Array) -> Array:
        return linalg.solve_triangular(self.factor, (x - self.centre).T, lower=True).T

    def located(self, u: Array) -> Array:
        """The inverse of `standardised`."""
        return self.centre + u @ self.factor.T

    def quasi_random(self, count: int, rng: np.random.Generator) -> Array:
        """Return the first points of a scrambled Sobol sequence, as draws."""
        sobol = qmc.Sobol(self.centre.size + 1, rng=rng)
        uniform = sobol.random_base2(int(count - 1).bit_length())[:count].clip(1e-12, 1 - 1e-12)
        if self.centre.size == 1:  # One coordinate is then enough, and is spread more evenly.
            return self.located(special.stdtrit(self.nu, uniform[:, :1]))
        radius = np.sqrt(self.nu / special.chdtri(self.nu, uniform[:, -1:]))
        return self.located(radius * special.ndtri(uniform[:, :-1]))

    def logpdf(self, x: Array) -> Array:
        size, nu = self.centre.size, self.nu
        squares = np.sum(self.standardised(x) ** 2, axis=1)
        constant = special.gammaln((nu + size) / 2) - special.gammaln(nu / 2)
        constant -= size / 2 * np.log(nu * np.pi) + self.log_volume
        return constant - (nu + size) / 2 * np.log1p(squares / nu)


@dataclass(frozen=True, eq=False)
class Proposal:
    """A mixture, whose `shares` sum to 1."""

    parts: Sequence[StudentT]
    shares: Array

    @classmethod
    def of(cls, *parts: StudentT) -> "Proposal":
        return cls(parts, np.full(len(parts), 1 / len(parts)))

    @classmethod
    def around(cls, shape: StudentT) -> "Proposal":
        """Half nearly normal, and half wider for tails such as a group SD's log has towards 0."""
        size = shape.centre.size
        normal = replace(shape, nu=8.0 + 4 * size)
        wide = StudentT(shape.centre, (1 + 1.2 / np.sqrt(size)) * shape.factor, 4.0)
        cauchy = StudentT(shape.centre, 2 * shape.factor, 1.0)
        return cls.of(normal, normal, wide, cauchy)

    def mixed(self, other: "Proposal | None", share: float) -> "Proposal":
        """Give a share to another proposal, if there is one."""
        if other is None:
            return self
        shares = np.append((1 - share) * self.shares, share * other.shares)
        return Proposal([*self.parts, *other.parts], shares)

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        """Return independent draws."""
        which = rng.choice(len(self.parts), size, p=self.shares)
        x = rng.standard_normal((size, self.parts[0].centre.size))
        for i, part in enumerate(self.parts):
            radius = np.sqrt(part.nu / rng.chisquare(part.nu, (np.sum(which == i), 1)))
            x[which == i] = part.located(radius * x[which == i])
        return x

    def logpdfs(self, x: Array) -> Array:
        """Return each part's share of the density, as logs."""
        return np.log(self.shares)[:, None] + [part.logpdf(x) for part in self.parts]

    def logpdf(self, x: Array) -> Array:
        return special.logsumexp(self.logpdfs(x), axis=0)


@lru_cache(maxsize=2)
def quasi_random(proposal: Proposal, count: int, batches: int, seed: int) -> tuple[Array, Array]:
    """Return `count` points in independent batches of equal length, and their log density.

    Each part fills its share of each batch. In a few dimensions that is nearly as exact as
    quadrature.
    """
    rng, length = np.random.default_rng(seed), count // batches
    counts = np.diff(np.round(np.cumsum(proposal.shares) * length), prepend=0).astype(int)
    parts, counts = list(compress(proposal.parts, counts)), counts[counts > 0]
    runs = list(zip(parts, counts, strict=True)) * batches
    x = np.concatenate([part.quasi_random(size, rng) for part, size in runs])
    return x, Proposal(parts, counts / length).logpdf(x)
