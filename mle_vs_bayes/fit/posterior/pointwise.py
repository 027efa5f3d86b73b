"""ArviZ's groups that hold a number for each draw and observation. They are made on demand.

PyMC's functions are about as fast (0.1 to 0.2 s a group for 1,000 rows and 4,000 draws, after
compiling), but give other groups. `compute_log_likelihood` omits a likelihood Potential, and fails
without draws of the missing observations. `sample_posterior_predictive` makes the same draws, but
logs, warns of any Potential, and raises for a distribution that has no sampler.
"""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from mle_vs_bayes.fit.backend.batches import chunks, vectorize_over_draws
from mle_vs_bayes.fit.backend.functions import Values
from mle_vs_bayes.fit.model.factors import FactoredModel
from mle_vs_bayes.fit.model.simulation import SimulationError, Simulator
from mle_vs_bayes.fit.posterior.datatree import labelled

# Past either size they would dwarf everything else, and are made only when asked for by name.
MOST_OBSERVATIONS, MOST_NUMBERS = 5000, 100_000_000


@dataclass(frozen=True)
class Pointwise:
    """Makes `log_likelihood` and `posterior_predictive`, given any group effects."""

    factors: FactoredModel
    seed: int

    def add_to(self, idata: xr.DataTree, *, any_size: bool = False) -> None:
        """Add the groups to a tree that has a posterior and lacks them."""
        if "posterior" not in idata or "log_likelihood" in idata:
            return
        factors, posterior = self.factors, idata["posterior"]
        shape = posterior.sizes["chain"], posterior.sizes["draw"]
        size, count = factors.observations, shape[0] * shape[1]
        if not any_size and (size > MOST_OBSERVATIONS or size * count > MOST_NUMBERS):
            return
        draws = {
            name: posterior[name].to_numpy().reshape(-1, *factors.start[name].shape)
            for name in factors.values
        }
        groups = {"observed_data": labelled(factors.model, factors.observed_values, ())}
        for name, values in (
            ("posterior_predictive", self._replicated(draws, count)),
            ("log_likelihood", self._log_likelihood(draws, count)),
        ):
            # ArviZ gives a single observation an axis of its own.
            if arrays := {key: v[:, None] if v.ndim == 1 else v for key, v in values.items()}:
                groups[name] = labelled(factors.model, arrays, shape)
        idata.update({name: xr.DataTree(group) for name, group in groups.items()})

    def _log_likelihood(self, draws: Values, count: int) -> dict[str, np.ndarray]:
        factors, terms = self.factors, self.factors.likelihood_terms
        evaluate = vectorize_over_draws(list(terms.values()), factors.values)
        found: dict[str, np.ndarray] = {}
        for part in chunks(count, factors.observations):
            some = {name: values[part] for name, values in draws.items()}
            _fill(found, dict(zip(terms, evaluate(some, factors.data), strict=True)), part, count)
        return found

    def _replicated(self, draws: Values, count: int) -> dict[str, np.ndarray]:
        observed = self.factors.model.observed_RVs
        found: dict[str, np.ndarray] = {}
        try:
            simulate = Simulator(self.factors, observed, list(draws))
            simulate.seed(self.seed)
            for i in range(count):
                data = simulate({name: values[i] for name, values in draws.items()})
                named = {rv.name: np.asarray(v)[None] for rv, v in zip(observed, data, strict=True)}
                _fill(found, named, slice(i, i + 1), count)
        except SimulationError:
            return {}
        return found


def _fill(whole: dict[str, np.ndarray], parts: Values, rows: slice, count: int) -> None:
    """Write into arrays of the final size, since joining the parts would take twice the memory."""
    for name, part in parts.items():
        if name not in whole:
            whole[name] = np.empty((count, *part.shape[1:]), part.dtype)
        whole[name][rows] = part
