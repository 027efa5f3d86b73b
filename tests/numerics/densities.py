"""Log densities whose maxima, profiles and integrals are known."""

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from scipy import stats

from mle_vs_bayes.numerics.log_density import LogDensity
from mle_vs_bayes.numerics.optimise.ascent import maximise
from mle_vs_bayes.numerics.optimise.quadratic import quadratic_approximation
from mle_vs_bayes.numerics.profile.diagnosis import diagnose
from mle_vs_bayes.numerics.profile.tracing import Profile

CUTOFF = stats.chi2.ppf(0.95, 1)
# The `max_step` of a coordinate that is a log or logit, and of one that has units.
LOG, PLAIN = 8.0, np.inf

SEEDS = st.integers(0, 2**32 - 1)
seeded = settings(max_examples=10, deadline=None, derandomize=True)


def logp(value, gradient, hessian, max_step):
    def evaluate(x):
        found = value(x)
        return (found, gradient(x)) if np.isfinite(found) else (-np.inf, np.zeros(x.size))

    return LogDensity(evaluate, lambda x, v: -hessian(x) @ v, np.array(max_step, dtype=float))


def quadratic(centre, precision):
    return logp(
        lambda x: -(x - centre) @ precision @ (x - centre) / 2,
        lambda x: -precision @ (x - centre),
        lambda x: -precision,
        [PLAIN] * len(centre),
    )


def linear(weights):
    size = len(weights)
    return logp(
        lambda x: weights @ x, lambda _: weights, lambda _: np.zeros((size, size)), [PLAIN] * size
    )


def random_normal(seed, size=3):
    """Return the mean and covariance of correlated variables in very different units."""
    rng = np.random.default_rng(seed)
    root, units = rng.normal(size=(size, size + 2)), 10 ** rng.uniform(-3, 3, size)
    return units * rng.normal(size=size), root @ root.T * np.outer(units, units)


def poisson(design, counts):
    return logp(
        lambda b: counts @ design @ b - np.exp(design @ b).sum(),
        lambda b: design.T @ (counts - np.exp(design @ b)),
        lambda b: -(design.T * np.exp(design @ b)) @ design,
        [PLAIN] * design.shape[1],
    )


def normal_sample(y, known_variance=0.0):
    """The likelihood of the mean and log SD, with a known variance added to the SD's square."""

    def parts(x):
        own = np.exp(2 * x[1])
        return y - x[0], known_variance + own, own

    def value(x):
        r, v, _ = parts(x)
        return -(y.size * np.log(v) + r @ r / v) / 2

    def gradient(x):
        r, v, own = parts(x)
        return np.array([r.sum() / v, (r @ r / v - y.size) * (own / v)])

    def hessian(x):
        r, v, own = parts(x)
        share, squares = own / v, r @ r / v
        cross = -2 * share * r.sum() / v
        second = 2 * share * (squares - y.size) + 2 * share**2 * (y.size - 2 * squares)
        return np.array([[-y.size / v, cross], [cross, second]])

    return logp(value, gradient, hessian, [PLAIN, LOG])


def peak_of(density, start):
    return quadratic_approximation(density, maximise(density, start).x)


def profile_of(density, target, start):
    return Profile(density, peak_of(density, start), target, start, np.ones(start.size))


def diagnosis(density, target, start):
    return diagnose(profile_of(density, target, start), CUTOFF, root_deviance=0, step_size=0.7)
