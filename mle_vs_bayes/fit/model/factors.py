"""A model's parameters, and the factors of its joint density on their constrained scales."""

from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any, Self

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.logprob.basic import conditional_logp
from pymc.logprob.utils import replace_rvs_by_values

from mle_vs_bayes.annotation import annotation_of
from mle_vs_bayes.errors import InputError
from mle_vs_bayes.fit.backend.batches import vectorize_over_draws
from mle_vs_bayes.fit.backend.caching import ModelCache, per_model
from mle_vs_bayes.fit.backend.functions import (
    OWN_DATA,
    Data,
    Tensor,
    Values,
    constant,
    function,
    value_of,
)
from mle_vs_bayes.fit.backend.graphs import inputs_of, stabilised, substitute, total
from mle_vs_bayes.fit.backend.numpy_mode import ONCE
from mle_vs_bayes.fit.model import negative_binomial
from mle_vs_bayes.fit.model.families import parameters
from mle_vs_bayes.fit.model.surgery import starting_values

MOST_PARAMETERS = 1000  # Their Hessian is dense, and each is profiled.
MOST_EFFECTS = 100_000  # Latent effects cost less, since their Hessian is sparse.


class FactoredModel(ModelCache):
    """The parts of a model, which must be a private copy.

    Attributes
    ----------
    values
        An input variable for each parameter, on its own scale. Missing observations that nothing
        else depends on are not parameters: they drop out of both fits.
    observed
        The observations, as shared variables.
    data
        What `with_data` has put in place of those, or of any `pm.Data`.
    prior_terms, likelihood_terms
        Elementwise log densities, as functions of `values`.
    """

    def __init__(
        self,
        model: pm.Model,
        roles: Mapping[str, str],
        *,
        observed: Mapping[str, Tensor] | None = None,
    ) -> None:
        super().__init__()
        self.model, self.roles, self.data = model, roles, OWN_DATA
        self._expressions: Mapping[str, Tensor] = {}
        if not model.observed_RVs and "likelihood" not in roles.values():
            raise InputError("The model has no likelihood: give a variable observed= data.")
        if not model.free_RVs:
            raise InputError("The model has no free parameter to estimate.")
        self.start = starting_values(model)
        self.observed = observed or {
            rv.name: _shared(rv, constant(model.rvs_to_values[rv])) for rv in model.observed_RVs
        }
        inputs = {
            rv.name: pt.TensorType(rv.dtype, self.start[rv.name].shape)(rv.name)
            for rv in model.free_RVs
        }
        self._by_rv = {model[name]: value for name, value in {**inputs, **self.observed}.items()}
        try:
            densities = conditional_logp(self._by_rv, warn_rvs=False)
        except NotImplementedError as error:
            raise InputError(f"PyMC cannot derive this model's density: {error}") from error
        terms = {rv.name: densities[value] for rv, value in self._by_rv.items()}
        for name, y in self.observed.items():
            if found := negative_binomial.alpha_and_log_odds(model[name]):
                terms[name] = negative_binomial.logp(y, *map(self.rvs_to_values, found))
        terms |= {potential.name: self.rvs_to_values(potential) for potential in model.potentials}

        self.imputed = [name for name in inputs if self._is_imputed(name)]
        for name in self.imputed:
            if getattr(model[name].owner.op, "ndim_supp", None) == 0:
                # The observations are independent, though PyMC may route them through one graph.
                seen = name.removesuffix("_unobserved") + "_observed"
                terms[seen] = substitute(terms[seen], {inputs[name]: pt.constant(self.start[name])})
        needed = inputs_of(
            [term for name, term in terms.items() if name not in self.imputed], inputs
        )
        dropped = [name for name in self.imputed if name not in needed]
        self.values = {name: value for name, value in inputs.items() if name not in dropped}
        self.observations_dropped = sum(self.start[name].size for name in dropped)
        likelihood_names = {
            *self.observed,
            *(name for name, role in roles.items() if role == "likelihood"),
        }
        self.likelihood_terms = {
            name: term for name, term in terms.items() if name in likelihood_names
        }
        self.prior_terms = {
            name: term
            for name, term in terms.items()
            if name not in likelihood_names and name not in dropped
        }
        if not self.observations:
            raise InputError("Every observation is missing, so there is nothing to fit.")
        if self.size > MOST_PARAMETERS + MOST_EFFECTS:
            raise InputError(
                f"The model has {self.size:,} parameters, and the limit is {MOST_PARAMETERS:,}, "
                f"beside {MOST_EFFECTS:,} latent effects."
            )

    def with_data(self, values: Values) -> Self:
        """Return a copy with other observations or `pm.Data`, of the same shapes, by name."""
        shared = {variable.name: variable for variable in self.model.data_vars} | {**self.observed}
        other = copy(self)
        other.data = {**self.data} | {
            shared[name]: np.array(value, dtype=shared[name].dtype)
            for name, value in values.items()
        }
        return other

    def with_inputs(self, data: Data) -> Self:
        """Return a copy with values for shared variables that are not the model's."""
        other = copy(self)
        other.data = {**self.data, **data}
        return other

    def with_expressions(self, expressions: Mapping[str, Tensor]) -> Self:
        """Return a copy that has more functions of `values` by name, and leaves the model alone."""
        other = copy(self)
        vars(other).update(_expressions=expressions)
        return other

    @property
    def observed_values(self) -> dict[str, np.ndarray]:
        return {name: value_of(shared, self.data) for name, shared in self.observed.items()}

    @property
    def has_likelihood_potential(self) -> bool:
        return len(self.likelihood_terms) > len(self.observed)

    def _is_imputed(self, name: str) -> bool:
        stem = name.removesuffix("_unobserved")
        return stem != name and f"{stem}_observed" in self.observed

    def is_discrete(self, names: Sequence[str]) -> bool:
        """Are there any of these parameters, and are they all discrete?"""
        return bool(names) and not any(self.values[n].dtype.startswith("float") for n in names)

    def rvs_to_values(self, tensor: Tensor) -> Tensor:
        """Rewrite any part of the model as a function of `values` and `observed`."""
        return replace_rvs_by_values([tensor], rvs_to_values=self._by_rv)[0]

    def expression(self, name: str) -> Tensor:
        """Return a named variable as a function of `values` and `observed`."""
        if name in self._expressions:
            return self._expressions[name]
        return self.rvs_to_values(self.model[name])

    @property
    def at_start(self) -> dict[Tensor, Tensor]:
        """Replacements that hold each parameter at its start."""
        return {value: pt.constant(self.start[name]) for name, value in self.values.items()}

    @property
    def size(self) -> int:
        """The number of scalar parameters."""
        return sum(self.start[name].size for name in self.values)

    @property
    def observations(self) -> int:
        """The number of observed values; a likelihood Potential counts one for each element."""
        return sum(y.size for y in self.observed_values.values()) + self._potential_size

    @property
    def frequencies(self) -> np.ndarray | None:
        """The rows' frequency weights, if their weights are all integers."""
        weights = annotation_of(self.model).weights
        return weights.values.astype(int) if weights and not np.any(weights.values % 1) else None

    @per_model
    def _potential_size(self) -> int:
        terms = [t for name, t in self.likelihood_terms.items() if name not in self.observed]
        return sum(value.size for value in self.evaluate(terms, self.start)) if terms else 0

    @per_model
    def log_likelihood(self) -> Tensor:
        return stabilised(total(list(self.likelihood_terms.values())))

    @per_model
    def arguments(self) -> list[Tensor]:
        """The parameters of every observed variable's distribution, as functions of `values`."""
        return [self.rvs_to_values(p) for rv in self.model.observed_RVs for p in parameters(rv)]

    @per_model
    def in_likelihood(self) -> list[str]:
        return inputs_of([self.log_likelihood], self.values)

    @per_model
    def parents(self) -> dict[str, list[str]]:
        """The variables whose priors depend on other parameters, with those parameters."""
        parents = {
            name: [
                parent
                for parent in inputs_of([stabilised(total([self.prior_terms[name]]))], self.values)
                if parent != name
            ]
            for name in self.values
            if set(inputs_of([self.prior_terms[name]], self.values)) - {name}
        }
        return {name: found for name, found in parents.items() if found}

    @per_model
    def hyperparameters(self) -> list[str]:
        """The parameters that reach the data only through the priors of other parameters."""
        reached = list(self.in_likelihood)
        for name in reached:
            reached.extend(p for p in self.parents.get(name, ()) if p not in reached)
        return reached[len(self.in_likelihood) :]

    def evaluate(self, tensors: Sequence[Tensor], point: Values) -> list[np.ndarray]:
        """Evaluate functions of `values` once."""
        return function(list(self.values.values()), list(tensors), mode=ONCE)(
            *self.arrays(point), data=self.data
        )

    def over_draws(self, tensors: Sequence[Tensor], draws: Values) -> list[np.ndarray]:
        """Evaluate functions of `values` once for each draw."""
        return vectorize_over_draws(tensors, self.values)(draws, self.data)

    def arrays(self, point: Values) -> list[np.ndarray]:
        return [np.asarray(point[name], dtype=v.dtype) for name, v in self.values.items()]

    def impossible_terms(self, point: Values) -> list[str]:
        """Name the parts of the likelihood that are zero or undefined at a point."""
        totals = zip(self.likelihood_terms, self.term_totals(point), strict=True)
        return [name for name, value in totals if not np.isfinite(value)]

    def term_totals(self, point: Values) -> list[np.ndarray]:
        return [term.sum() for term in self.terms_at(point)]

    def terms_at(self, point: Values) -> list[np.ndarray]:
        """Evaluate the `likelihood_terms`."""
        return self._terms(*self.arrays(point), data=self.data)

    @per_model
    def _terms(self) -> Any:
        return function([*self.values.values()], [*self.likelihood_terms.values()], mode=ONCE)


def _shared(rv: Tensor, data: np.ndarray) -> Tensor:
    shape = tuple(1 if size == 1 else None for size in rv.type.shape)
    return pytensor.shared(np.asarray(data, dtype=rv.dtype), name=rv.name, shape=shape, borrow=True)
