"""Where a replicate's data come from: a truth, and the model's own simulator."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from mle_vs_bayes.errors import InputError
from mle_vs_bayes.fit.backend.functions import ONCE, Values, function
from mle_vs_bayes.fit.backend.graphs import inputs_of
from mle_vs_bayes.fit.model.factors import FactoredModel
from mle_vs_bayes.fit.model.families import facts, family
from mle_vs_bayes.fit.model.quantities import Quantity
from mle_vs_bayes.fit.model.simulation import PriorSampler, SimulationError, Simulator
from mle_vs_bayes.fit.sampling.density import LogPosterior

MOST_REJECTIONS = 10_000


@dataclass(frozen=True)
class Simulated:
    """A data set, the parameters that it came from, and the true value of each quantity."""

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
    """Simulates data given the `fixed` parameters, drawing any others from the priors in use.

    So are the `drawn` rows of fixed variables, each of which has a prior of its own.
    """

    def __init__(
        self, density: LogPosterior, fixed: Collection[str], drawn: Collection[Quantity] = ()
    ) -> None:
        self._priors = priors = density.priors
        original, own, blocks = priors.original, priors.factors, priors.blocks
        held = [n for n in own.values if (blocks[n].variable if n in blocks else n) in fixed]
        loose = {priors.locate(row.variable, row.index)[0] for row in drawn}
        self._prior = PriorSampler(density.space, [name for name in held if name not in loose])
        self._check_drawable()
        parameters = list(original.values.values())
        joined = [priors.rewrite_graph(value) for value in parameters]
        self._join = function(list(own.values.values()), joined, mode=ONCE)
        self._quantities = function(parameters, density.likelihood.quantity_graph, mode=ONCE)
        self._data = Simulator(original, original.model.observed_RVs, list(original.values))

    def simulate(self, fixed: Values, truth_seed: int, data_seed: int) -> Simulated:
        """Draw one data set. Raises `SimulationError` if the model's simulator fails."""
        original = self._priors.original
        point = self._truth(fixed, truth_seed) if self._prior.drawn else fixed
        self._data.seed(data_seed)
        data = dict(zip(original.observed, self._data(point), strict=True))
        for name, values in original.observed_values.items():
            if data[name].shape != values.shape:
                raise SimulationError(f"the draws of {name!r} do not have the shape of its data")
            if not np.isfinite(data[name]).all():
                raise SimulationError(f"the draws of {name!r} are not finite")
        truths = self._quantities(*original.arrays(point), data=original.with_data(data).data)
        return Simulated(data, point, np.array(truths))

    def truths(self, count: int) -> np.ndarray:
        """Draw the quantities alone, with nothing fixed."""
        original = self._priors.original
        points = (self._truth({}, seed) for seed in range(count))
        return np.array([self._quantities(*original.arrays(p), data=original.data) for p in points])

    def _truth(self, fixed: Values, seed: int) -> Values:
        original, own = self._priors.original, self._priors.factors
        given = self._priors.split_point({**original.start, **fixed})
        for point in filter(None, self._prior.attempts(given, seed, MOST_REJECTIONS)):
            return dict(zip(original.values, self._join(*own.arrays(point)), strict=True))
        raise SimulationError("almost no draw from the prior lies within the parameters' ranges")

    def _check_drawable(self) -> None:
        own = self._priors.factors
        for name in self._prior.drawn:
            if facts(kind := family(own.model[name])).improper:
                raise InputError(
                    f"The truth cannot be drawn from the prior: {name!r} has the improper prior "
                    f"{kind}. Give it a proper prior, or a true value."
                )
        for name in (name for name, role in own.roles.items() if role == "prior"):
            if set(inputs_of([own.prior_terms[name]], own.values)) & set(self._prior.drawn):
                raise InputError(
                    f"The truth cannot be drawn from the prior: the Potential {name!r} is part of "
                    "it, and gives no way to draw. Write it as a distribution, or give true values."
                )
