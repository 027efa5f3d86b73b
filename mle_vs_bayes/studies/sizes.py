"""The same model at another sample size, derived from its graph. The priors stay as they are.

A single count gets another number of trials. Any other observed variable gets another number of
rows, each with the distribution of one of its own rows.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.distributions.shape_utils import change_dist_size
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.subtensor import AdvancedSubtensor

from mle_vs_bayes.annotation import annotate, annotation_of
from mle_vs_bayes.errors import InputError
from mle_vs_bayes.fit.backend.functions import Tensor
from mle_vs_bayes.fit.backend.graphs import inputs_of
from mle_vs_bayes.fit.likelihood.base import Likelihood
from mle_vs_bayes.fit.model.factors import FactoredModel
from mle_vs_bayes.fit.model.families import family, parameters
from mle_vs_bayes.fit.model.surgery import private_copy

# How PyTensor and PyMC refuse a graph that they cannot rebuild at another shape.
CANNOT_REBUILD = (NotImplementedError, ValueError, TypeError, AssertionError, IndexError)


@dataclass(frozen=True)
class Resized:
    """A model whose observations are stand-ins, what its size counts, and how it was changed."""

    model: pm.Model
    unit: str = ""
    account: str = ""


def resize(likelihood: Likelihood, size: int) -> Resized:
    """Return the likelihood's model for `size` trials or rows, or raise `InputError`."""
    factors = likelihood.factors
    observed = factors.model.observed_RVs
    if all(_is_single_count(factors, rv) for rv in observed):
        model = _with_observations(factors, {rv: _trials(factors, rv, size) for rv in observed})
        each = " in each count" if len(observed) > 1 else ""
        return Resized(model, "trials", f"The sample size is the number of trials{each}.")
    rows = _Rows(factors, size)
    try:
        model = _with_observations(factors, {rv: rows.observation(rv) for rv in observed})
        faithful = _agrees(likelihood, FactoredModel(private_copy(model), factors.roles), size)
    except CANNOT_REBUILD as error:
        raise _refusal() from error
    if not faithful:
        raise _refusal()
    account = (
        "The sample size is the number of rows. A larger sample repeats your rows' predictors and "
        "groups, and a smaller one takes those of evenly spaced rows. Every outcome is drawn anew."
    )
    return Resized(model, "rows", account)


def chosen_rows(available: int, size: int) -> np.ndarray:
    """Take every row as often as fits, and spread the remainder evenly over them."""
    repeats, rest = divmod(size, available)
    spaced = np.linspace(0, available - 1, rest).round().astype(int)
    return np.concatenate([np.tile(np.arange(available), repeats), spaced])


def _refusal() -> InputError:
    return InputError(
        "This model's sample size cannot be changed from its graph, which must show a single "
        "count or rows that are independent given the parameters. In Python, pass a function that "
        "builds the model for n observations: mvb.study(model_of_size, sizes=[10, 100], truth=...)."
    )


def _is_single_count(factors: FactoredModel, rv: Tensor) -> bool:
    if family(rv) not in ("Binomial", "Multinomial"):
        return False
    data, trials = factors.observed[rv.name].get_value(), factors.rvs_to_values(parameters(rv)[0])
    single = np.prod(data.shape[: data.ndim - rv.owner.op.ndim_supp]) == 1
    others = inputs_of(map(factors.rvs_to_values, parameters(rv)), factors.observed)
    return bool(single) and not others and not inputs_of([trials], factors.values)


def _trials(factors: FactoredModel, rv: Tensor, size: int) -> tuple[Tensor, np.ndarray]:
    rng, shape, _, chance = rv.owner.inputs
    counts = np.zeros_like(factors.observed[rv.name].get_value())
    counts.flat[0] = size
    return rv.owner.op.make_node(rng, shape, pt.constant(np.int64(size)), chance).outputs[1], counts


class _Rows:
    """Rewrites tensors that have a row for each observation, for another choice of rows.

    The choice is made as far down the graph as it can be, so that a link function stays next to
    its distribution, and one observed variable can follow the new rows of another.
    """

    def __init__(self, factors: FactoredModel, size: int) -> None:
        self._factors, self._size = factors, size
        self._observed = {rv.name: rv for rv in factors.model.observed_RVs}
        self._taken: dict[tuple[Tensor, int], Tensor] = {}

    def observation(self, rv: Tensor) -> tuple[Tensor, np.ndarray]:
        data = self._factors.observed[rv.name].get_value()
        if data.ndim <= rv.owner.op.ndim_supp:
            raise NotImplementedError("The observation is not a stack of rows.")
        return self._take(rv, len(data)), data[chosen_rows(len(data), self._size)]

    def _take(self, tensor: Tensor, rows: int) -> Tensor:
        if (tensor, rows) not in self._taken:
            self._taken[tensor, rows] = self._rewritten(tensor, rows)
        return self._taken[tensor, rows]

    def _rewritten(self, tensor: Tensor, rows: int) -> Tensor:
        node, free = tensor.owner, tensor in self._factors.model.free_RVs
        op = None if free or node is None else node.op
        if isinstance(op, RandomVariable | SymbolicRandomVariable):
            return self._distribution(tensor, rows)
        follows = inputs_of([tensor], self._observed)
        if tensor.type.shape[0] == 1 and not follows:
            return tensor
        if isinstance(op, Elemwise) or (isinstance(op, DimShuffle) and op.new_order[0] == 0):
            return op(*(self._take(part, rows) for part in node.inputs))
        if not follows:
            return tensor[chosen_rows(rows, self._size)]
        if isinstance(op, AdvancedSubtensor) and len(node.inputs) == 2:
            table, index = node.inputs
            if not inputs_of([table], self._observed):
                return table[self._take(index, rows)]
        raise NotImplementedError("A row may depend on other rows.")

    def _distribution(self, rv: Tensor, rows: int) -> Tensor:
        op, given = rv.owner.op, parameters(rv)
        batch = rv.ndim - op.ndim_supp
        size = (self._size, *(int(n.eval(mode="FAST_COMPILE")) for n in rv.shape[1:batch]))
        cores = getattr(op, "ndims_params", None) or [0] * len(given)
        arguments = [
            self._take(tensor, rows) if tensor.ndim - core == batch else tensor
            for tensor, core in zip(given, cores, strict=True)
        ]
        if all(new is old for new, old in zip(arguments, given, strict=True)):
            return change_dist_size(rv, size)
        if isinstance(op, RandomVariable):
            return op.make_node(rv.owner.inputs[0], size, *arguments).outputs[1]
        return op.rebuild_rv(*arguments, size=size)


def _with_observations(factors: FactoredModel, new: dict[Tensor, tuple[Tensor, Any]]) -> pm.Model:
    """Register the model's own parameters in another model, beside new observed variables."""
    old = factors.model
    observed = {rv.name: rv for rv in old.observed_RVs}
    with pm.Model(model=None, coords={k: v for k, v in old.coords.items() if v}) as model:

        def dims(name: str) -> tuple[str | None, ...] | None:
            named = old.named_vars_to_dims.get(name)
            return named and tuple(dim if dim in model.coords else None for dim in named)

        for rv in old.free_RVs:
            transform, start = old.rvs_to_transforms[rv], factors.start[rv.name]
            model.register_rv(
                rv, rv.name, dims=dims(rv.name), default_transform=transform, initval=start
            )
        for name, (rv, data) in zip(observed, new.values(), strict=True):
            model.register_rv(rv, name, observed=data)
        for kind in ("deterministics", "potentials"):
            for variable in getattr(old, kind):
                if not inputs_of([variable], observed):
                    getattr(model, kind).append(variable)
                    model.add_named_variable(variable, dims(variable.name))
    return annotate(model, **vars(annotation_of(old)))


def _agrees(likelihood: Likelihood, resized: FactoredModel, size: int) -> bool:
    """Does each new row have the log density of the row that it copies, away from the start?"""
    factors, space = likelihood.factors, likelihood.space
    x = space.unconstrain(factors.start)
    moved = x + 1e-3 * np.random.default_rng(0).normal(size=x.size) * (1 + np.abs(x))
    point = space.constrain(moved, space.state_of(factors.start))
    before, after = (
        model.evaluate([model.likelihood_terms[name] for name in factors.observed], point)
        for model in (factors, resized)
    )
    return all(
        len(new) == size
        and np.allclose(new, old[chosen_rows(len(old), size)], rtol=1e-9, equal_nan=True)
        for old, new in zip(before, after, strict=True)
    )
