"""PyMC's negative-binomial density, at half the work, and with its digits kept as alpha grows."""

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pymc.distributions.dist_math import binomln, check_parameters, factln

from mle_vs_bayes.fit.backend.functions import Tensor
from mle_vs_bayes.fit.backend.linearity import scalar_op
from mle_vs_bayes.fit.model.families import family, parameters

# Past this, Stirling's series is exact, and the binomial coefficient's log-gammas begin to cancel.
LARGE_ALPHA = 1e4


def alpha_and_log_odds(rv: Tensor) -> tuple[Tensor, Tensor] | None:
    """Return alpha and log(alpha / mu), if this is a negative binomial that was given its mean."""
    if family(rv) != "NegativeBinomial":
        return None
    alpha, p = parameters(rv)
    return (alpha, p.owner.inputs[0]) if isinstance(scalar_op(p), ps.Sigmoid) else None


def logp(y: Tensor, alpha: Tensor, log_odds: Tensor) -> Tensor:
    """Only the coefficient needs a second form, where PyMC works out a whole Poisson density."""
    rising = (y + alpha - 0.5) * pt.log1p(y / alpha) + y * (pt.log(alpha) - 1)
    stirling = rising + (1 / (y + alpha) - 1 / alpha) / 12 - factln(y)
    ways = pt.where(alpha > LARGE_ALPHA, stirling, binomln(y + alpha - 1, y))
    density = ways - pt.where(y > 0, y * log_odds, 0) - (y + alpha) * pt.softplus(-log_odds)
    return check_parameters(pt.where(y < 0, -np.inf, density), alpha > 0)
