"""Refuse a continuous prior with a point mass (an atom), which no sampler here can reach."""

from collections.abc import Iterator

import numpy as np
import pytensor.tensor as pt

from mle_vs_bayes.errors import InputError
from mle_vs_bayes.fit.backend.functions import Tensor
from mle_vs_bayes.fit.model.families import family, parameters
from mle_vs_bayes.fit.model.priors.replacement import Priors
from mle_vs_bayes.fit.model.transforms import support


def refuse_point_masses(priors: Priors) -> None:
    """Check the priors that were chosen, and those of the model's own that are still in use."""
    factors, replaced = priors.original, priors.replaced
    own = {
        name: factors.model[name]
        for name in factors.values
        if any((name, i) not in replaced for i in range(factors.start[name].size))
    }
    chosen = {name: prior.dist() for name, prior in priors.chosen.items()}
    for name, dist in [*own.items(), *chosen.items()]:
        for tensor in _point_masses(dist) if dist.dtype.startswith("float") else ():
            (values,) = factors.evaluate([factors.rvs_to_values(tensor)], factors.start)
            for value in values[np.isfinite(values)][:1]:
                raise InputError(
                    f"The prior of {name!r} has a point mass at {value:g}, which the sampler would "
                    "never visit. Write it into the model with an indicator variable, as in "
                    f"pm.math.switch(pm.Bernoulli('off', 0.5), {value:g}, slab). To test that "
                    f"value, give a continuous prior and null={{{name!r}: {value:g}}}."
                )


def _point_masses(dist: Tensor) -> Iterator[Tensor]:
    """Yield the locations of a distribution's atoms, with NaN for none."""
    match family(dist), parameters(dist):
        case "DiracDelta", [*_, value]:
            yield value
        case "Censored", [inner, *ends]:
            lower, upper = support(inner)
            yield from (pt.where((lower < end) & (end < upper), end, np.nan) for end in ends)
            yield from _point_masses(inner)
        case "Mixture" | "Hurdle", [_, *components]:
            for component in components:
                yield from _point_masses(component)
