"""How far a model's priors move its credible intervals, found without the package's fits.

Draws from the flat-prior posterior, exact or importance-weighted, are weighted again by the priors.
"""

import numpy as np
import pymc as pm
import pytensor
import statsmodels.api as sm
from scipy import optimize, special, stats

DRAWS = 6000


def end_shift(model, draws, log_weights):
    """Return the largest move of an end of a 95% interval, over the flat-prior interval's width."""
    flat = intervals(draws, log_weights)
    moved = intervals(draws, log_weights + log_prior(model, draws))
    return (abs(moved - flat).max(axis=1) / np.ptp(flat, axis=1)).max()


def log_prior(model, draws):
    """Return the prior's log density at each row, which holds the parameters in model order."""
    mode = pytensor.compile.Mode(linker="py", optimizer=None)
    sizes = [rv.size.eval(mode=mode) for rv in model.free_RVs]
    blocks = np.split(draws, np.cumsum(sizes)[:-1], axis=1)
    terms = [pm.logp(rv, block) for rv, block in zip(model.free_RVs, blocks, strict=True)]
    return sum(term.eval(mode=mode).sum(axis=1) for term in terms)


def intervals(draws, log_weights):
    weights = special.softmax(log_weights)
    ends = np.quantile(draws, [0.025, 0.975], axis=0, weights=weights, method="inverted_cdf")
    return ends.T


def linear(X, y, rng):
    """Return the MLE, and exact draws of the coefficients and sigma with their log weights."""
    (n, p), norms = X.shape, np.linalg.norm(X, axis=0)
    fit = sm.OLS(y, X / norms).fit(method="qr")
    sigma = np.sqrt(fit.ssr / rng.chisquare(n - p - 1, DRAWS))
    root = np.linalg.inv(np.linalg.qr(X / norms, mode="r"))
    beta = (fit.params + sigma[:, None] * rng.normal(size=(DRAWS, p)) @ root.T) / norms
    return np.r_[fit.params / norms, np.sqrt(fit.ssr / n)], np.c_[beta, sigma], np.zeros(DRAWS)


def glm(X, y, rng, *, trials=None, offset=0.0):
    """The same for a logistic regression if there are `trials`, and otherwise a Poisson one."""
    Q, R = np.linalg.qr(X)
    if trials is None:
        fit = sm.GLM(y, Q, sm.families.Poisson(), offset=offset + np.zeros(len(y))).fit()
    else:
        fit = sm.GLM(np.c_[y, trials - y], Q, sm.families.Binomial()).fit()

    def log_likelihood(draws):
        eta = draws @ Q.T + offset
        total = np.exp(eta.clip(max=500)) if trials is None else trials * np.logaddexp(0, eta)
        return eta @ y - total.sum(axis=1)

    draws, log_weights = importance(log_likelihood, fit.params, fit.cov_params(), rng)
    return np.linalg.solve(R, fit.params), np.linalg.solve(R, draws.T).T, log_weights


def with_scale(X, y, rng, log_density, start):
    """The same for ``log_density(y, X @ beta, scale)``, given a start for X @ beta and scale."""
    Q, R = np.linalg.qr(X)

    def log_posterior(draws):  # In the log of the scale, on which a flat prior has a Jacobian.
        eta, log_scale = draws[..., :-1] @ Q.T, draws[..., -1:]
        return log_density(y, eta, np.exp(log_scale)).sum(axis=-1) + log_scale[..., 0]

    peak = optimize.minimize(lambda x: -log_posterior(x), np.r_[start[0] @ Q, np.log(start[1])]).x
    hessian = sm.tools.numdiff.approx_hess(peak, log_posterior, epsilon=1e-3)
    draws, log_weights = importance(log_posterior, peak, np.linalg.inv(-hessian), rng)
    both = np.r_[[peak], draws]
    both = np.c_[np.linalg.solve(R, both[:, :-1].T).T, np.exp(both[:, -1])]
    return both[0], both[1:], log_weights


def importance(log_density, centre, covariance, rng):
    """Draw from a Student t, which a first pass has moved to the posterior's mean and spread."""
    for size in (DRAWS // 3, DRAWS):
        z = stats.multivariate_t(np.zeros(len(centre)), df=7)
        steps = z.rvs(size, random_state=rng).reshape(size, -1)
        draws = centre + steps @ np.linalg.cholesky(covariance).T
        log_weights = log_density(draws) - z.logpdf(steps)
        weights = special.softmax(log_weights)
        centre, covariance = weights @ draws, np.atleast_2d(np.cov(draws.T, aweights=weights))
    assert 1 / (weights @ weights) > DRAWS / 20, "The oracle's own weights are too uneven."
    return draws, log_weights
