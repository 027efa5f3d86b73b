"""The Bayes factor under Zellner and Siow's (1980) prior, from a likelihood ratio.

The prior is Zellner's g-prior with an inverse gamma on g, which makes it a Cauchy. Given g the
Bayes factor has a closed form: exactly with normal noise (Liang and others, 2008), and otherwise
from the deviance's large-sample distribution (Held, Sabanés Bové and Gravestock, 2015).
"""

import numpy as np
from scipy.special import expit, logsumexp

from mle_vs_bayes.numerics.log_density import Array

# In log g. The integrand is smooth, and with 1,000 coefficients still four of these wide.
STEP = 0.01
# The grid's margins in log g. The integrand dies fast below, but only as g**-1 at worst above.
LOWER_MARGIN, UPPER_MARGIN = 16, 40


def log_bayes_factor(
    deviance: float, tested: int, width: float, size: float, dof: float | None
) -> float:
    """Return log BF10 for `tested` coefficients, whose prior scale is `width` standard errors.

    With a noise SD to estimate, the deviance is `size` times the log of a ratio of sums of
    squares, of which the smaller has `dof` degrees of freedom.
    """
    centre = 2 * np.log(width)
    log_g, given_g = _given_g(deviance, tested, min(centre, 0) - LOWER_MARGIN, centre, size, dof)
    log_prior = (centre - log_g - np.exp(centre - log_g) - np.log(2 * np.pi)) / 2
    return float(logsumexp(given_g + log_prior) + np.log(STEP))


def largest_log_bayes_factor(deviance: float, tested: int, size: float, dof: float | None) -> float:
    """Return the largest over g, and so over normal priors. No mixture of them can exceed it."""
    return float(_given_g(deviance, tested, -LOWER_MARGIN, 0, size, dof)[1].max())


def _given_g(
    deviance: float, tested: int, first: float, past: float, size: float, dof: float | None
) -> tuple[Array, Array]:
    """Return a grid of log g, from `first` to well beyond `past`, and log BF10 at each."""
    log_f = np.log1p(deviance) if dof is None else deviance / size + np.log1p(dof)
    log_g = np.arange(first, max(past, log_f) + UPPER_MARGIN, STEP)
    log1p_g = np.logaddexp(0, log_g)
    if dof is None:
        return log_g, (expit(log_g) * deviance - tested * log1p_g) / 2
    return log_g, (dof * log1p_g - (dof + tested) * np.logaddexp(0, log_g - deviance / size)) / 2
