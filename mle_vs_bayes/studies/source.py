"""Where a replicate's data come from: a truth, and the model's own simulator."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from mle_vs_bayes.errors import InputError
from mle_vs_bayes.fit.graph.functions import ONCE, Values, function, inputs_of
from mle_vs_bayes.fit.model.distributions import IMPROPER, family
from mle_vs_bayes.fit.model.factors import FactoredModel
from mle_vs_bayes.fit.model.simulation import CANNOT_DRAW, Simulator
from mle_vs_bayes.fit.sampling.density import LogPosterior

MOST_REJECTIONS = 10_000


class SimulationError(Exception):
    """One replicate's truth or data could not be drawn."""


@dataclass(frozen=True)
class Simulated:
    """A data set, the parameters that it came from, and the true value of each row."""

    data: Values
    point: Values
    quantities: np.ndarray


def check_generative(factors: FactoredModel) -> None:
    """Raise `InputError` unless the model says how all its data arise from its parameters."""
    for name, role in factors.roles.items():
        if role == "likelihood":
            raise InputError(
                f"Data cannot be simulated from this model: the Potential {name!r} gives their "
                "density but no way to draw them. Write that term as an observed variable, such "
                "as pm.Censored, or pm.CustomDist with random= or dist=."
            )
    if imputed := [name for name in factors.imputed if name in factors.values]:
        raise InputError(
            f"Data cannot be simulated from this model: other observations depend on the missing "
            f"values {imputed[0]!r}. Leave out the incomplete rows."
        )
    observed = {rv.name: rv for rv in factors.model.observed_RVs}
    for name in factors.values:
        if parents := inputs_of([factors.model[name]], observed):
            raise InputError(
                f"Data cannot be simulated from this model: the prior of {name!r} depends on the "
                f"observed {parents[0]!r}, so the truth cannot come before the data."
            )


class Source:
    """Simulates data given the `fixed` parameters, drawing any others from the priors in use."""

    def __init__(self, density: LogPosterior, fixed: Collection[str]) -> None:
        priors = density.priors
        original, own, blocks = priors.original, priors.factors, priors.blocks
        self._priors, self._original, self._space = priors, original, density.space
        held = [n for n in own.values if (blocks[n].variable if n in blocks else n) in fixed]
        self._drawn = [name for name in own.values if name not in held]
        self._check_drawable()
        self._prior = Simulator(own, [own.model[name] for name in self._drawn], held)
        self._to_original = function(
            list(own.values.values()),
            [priors.rewrite_graph(v) for v in original.values.values()],
            mode=ONCE,
        )
        self._quantities = function(
            list(original.values.values()), density.likelihood.quantity_graph, mode=ONCE
        )
        self._data = Simulator(original, original.model.observed_RVs, list(original.values))

    def simulate(self, fixed: Values, truth_seed: int, data_seed: int) -> Simulated:
        """Draw one data set. Raises `SimulationError` if the model's simulator fails."""
        original = self._original
        try:
            point = self._truth(fixed, truth_seed) if self._drawn else fixed
            self._data.seed(data_seed)
            data = dict(zip(original.observed, self._data(point), strict=True))
        except CANNOT_DRAW as error:
            raise SimulationError(str(error).strip().partition("\n")[0].rstrip(".")) from error
        for name, values in data.items():
            if values.shape != original.observed[name].get_value(borrow=True).shape:
                raise SimulationError(f"the draws of {name!r} do not have the shape of its data")
            if not np.isfinite(values).all():
                raise SimulationError(f"the draws of {name!r} are not finite")
        return Simulated(data, point, np.array(self._quantities(*original.arrays(point))))

    def _truth(self, fixed: Values, seed: int) -> Values:
        space, own = self._space, self._priors.factors
        point = self._priors.split_point({**self._original.start, **fixed})
        limited = [space.slices[name] for name in self._drawn if name in space.slices]
        self._prior.seed(seed)
        # A prior that was cut to a range, or to an ordering, is drawn from by rejection.
        for _ in range(MOST_REJECTIONS):
            point |= dict(zip(self._drawn, self._prior(point), strict=True))
            x = space.unconstrain(point)
            if not any(np.isnan(x[part]).any() for part in limited):
                return dict(
                    zip(self._original.values, self._to_original(*own.arrays(point)), strict=True)
                )
        raise SimulationError("almost no draw from the prior lies within the parameters' ranges")

    def _check_drawable(self) -> None:
        own = self._priors.factors
        for name in self._drawn:
            if (kind := family(own.model[name])) in IMPROPER:
                raise InputError(
                    f"The truth cannot be drawn from the prior: {name!r} has the improper prior "
                    f"{kind}. Give it a proper prior, or a true value."
                )
        for name in (name for name, role in own.roles.items() if role == "prior"):
            if set(inputs_of([own.prior_terms[name]], own.values)) & set(self._drawn):
                raise InputError(
                    f"The truth cannot be drawn from the prior: the Potential {name!r} is part of "
                    "it, and gives no way to draw. Write it as a distribution, or give true values."
                )
