"""Swap priors by name: for a whole variable, or for exactly the quantity in one row."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions import transforms
from pymc.logprob.transforms import Transform
from pymc.model.fgraph import model_deterministic
from pytensor.tensor.random.op import RandomVariable

from mle_vs_bayes.errors import InputError, list_choices
from mle_vs_bayes.fit.graph.functions import Tensor, Values, constant, substitute
from mle_vs_bayes.fit.graph.internals import default_transform
from mle_vs_bayes.fit.model.distributions import IMPROPER, describe, integer_range, parameters
from mle_vs_bayes.fit.model.factors import FactoredModel
from mle_vs_bayes.fit.model.prior_text import Prior
from mle_vs_bayes.fit.model.quantities import parameter_quantities
from mle_vs_bayes.fit.model.surgery import (
    Replacement,
    flat_transform,
    free_variable,
    replace_priors,
)
from mle_vs_bayes.fit.model.unconstrained import (
    LOG_LIMIT,
    flat_space,
    is_elementwise,
)


@dataclass(frozen=True)
class PriorBlock:
    """A free variable of the new model, standing for some elements of one in the old."""

    name: str
    variable: str
    indices: tuple[int, ...]
    dist: Tensor = None
    transform: Transform | None = None
    text: str = ""
    cut: bool = False


@dataclass(frozen=True)
class Priors:
    """The model under one set of priors, beside the `original` that has the likelihood."""

    original: FactoredModel
    factors: FactoredModel
    blocks: Mapping[str, PriorBlock] = field(default_factory=dict)
    chosen: Mapping[str, Prior] = field(default_factory=dict)

    def rewrite_graph(self, tensor: Tensor) -> Tensor:
        """Rewrite a function of the base's parameters as a function of this model's."""
        if self.factors is self.original:
            return tensor
        return substitute(
            tensor,
            {v: self.factors.expression(n) for n, v in self.original.values.items()},
        )

    def split_point(self, point: Values) -> dict[str, np.ndarray]:
        """Split values of the base's parameters among this model's."""
        return {
            name: np.ravel(point[self.blocks[name].variable])[
                list(self.blocks[name].indices)
            ].reshape(self.factors.start[name].shape)
            if name in self.blocks
            else point[name]
            for name in self.factors.values
        }

    def locate(self, variable: str, index: int) -> tuple[str, int]:
        """Find the free variable, and the element of it, that stands for an element of the base."""
        for block in self.blocks.values():
            if block.variable == variable and index in block.indices:
                return block.name, block.indices.index(index)
        return variable, index

    def texts(self, variable: str) -> list[str]:
        """Write out the prior of each element of one of the base's parameters."""
        model = self.original.model
        texts = describe(model[variable], model, self.original.start[variable].shape)
        for block in self.blocks.values():
            if block.variable == variable and block.text:
                for index in block.indices:
                    texts[index] = block.text
        return texts


def with_priors(original: FactoredModel, priors: Mapping[str, Prior]) -> Priors:
    """Replace the named priors. The base, and with it the MLE, stays as it is."""
    if not priors:
        return Priors(original, original)
    quantities = {quantity.name: quantity for quantity in parameter_quantities(original)}
    chosen: dict[str, dict[int, str]] = {}
    # Whole variables first, so that a row's own prior overrides its variable's.
    for name in sorted(priors, key=quantities.__contains__):
        if name in quantities:
            chosen.setdefault(quantities[name].variable, {})[quantities[name].index] = name
        elif name in original.values:
            chosen[name] = dict.fromkeys(range(original.start[name].size), name)
        else:
            derived = name in original.model.named_vars
            fault = "is not a free parameter" if derived else "names no parameter"
            choices = list_choices(name, dict.fromkeys([*quantities, *original.values]))
            raise InputError(f"The prior for {name!r} cannot be set: {name!r} {fault}. {choices}")

    blocks: dict[str, list[PriorBlock]] = {}
    for variable, names in chosen.items():
        size = original.start[variable].size
        groups = {
            name: tuple(index for index in sorted(names) if names[index] == name)
            for name in dict.fromkeys(names.values())
        }
        blocks[variable] = [
            _new_block(original, variable, indices, name, priors[name])
            for name, indices in groups.items()
        ]
        if rest := tuple(index for index in range(size) if index not in names):
            transform = original.model.rvs_to_transforms[original.model[variable]]
            blocks[variable].append(
                PriorBlock(f"{variable}[others]", variable, rest, None, transform)
            )
    model = replace_priors(
        original.model,
        {name: _assemble(parts, original.start[name].shape) for name, parts in blocks.items()},
    )
    by_name = {block.name: block for parts in blocks.values() for block in parts}
    for rv in model.free_RVs:
        if rv.name not in by_name:
            model.set_initval(rv, original.start[rv.name])
    return Priors(
        original, FactoredModel(model, original.roles, observed=original.observed), by_name, priors
    )


def _new_block(
    original: FactoredModel, variable: str, indices: tuple[int, ...], name: str, prior: Prior
) -> PriorBlock:
    rv, start = original.model[variable], original.start[variable]
    whole = len(indices) == start.size
    old_transform = original.model.rvs_to_transforms[rv]
    refuse = f"The prior {name}={prior.text} cannot be used:"
    if not whole and (not is_elementwise(old_transform) or rv.owner.op.ndim_supp != 0):
        raise InputError(
            f"{refuse} the elements of {variable!r} are tied to each other, so give one prior for "
            f"all of {variable!r}."
        )
    shape = start.shape if whole else (len(indices),)
    dist = _checked(prior, shape, rv.dtype, refuse)
    label = variable if whole else f"{variable}[{indices[0]}]"
    simplex = old_transform is not None and old_transform.name == "simplex"
    if simplex != (prior.family == "Dirichlet"):
        raise InputError(
            f"{refuse} Dirichlet is the prior for shares that sum to 1, and only them."
        )
    if not dist.dtype.startswith("float"):
        ends = integer_range(rv, original.model)
        limited = dist if ends is None else pm.Truncated.dist(prior.dist(), *ends, shape=shape)
        return PriorBlock(label, variable, indices, limited, None, prior.text)
    if not is_elementwise(old_transform):
        return PriorBlock(
            label, variable, indices, dist, flat_transform(original.model, rv), prior.text
        )

    own, needed = _support(dist), _needed_range(original, variable, indices[0])
    lower, upper = max(own[0], needed[0]), min(own[1], needed[1])
    if lower >= upper:
        raise InputError(
            f"{refuse} it allows only values from {own[0]:g} to {own[1]:g}, and {name!r} must lie "
            f"between {needed[0]:g} and {needed[1]:g}."
        )
    text = prior.text if (lower, upper) == own else f"{prior.text}, cut to [{lower:g}, {upper:g}]"
    return PriorBlock(
        label, variable, indices, dist, _interval(lower, upper), text, (lower, upper) != own
    )


def _checked(prior: Prior, shape: tuple[int, ...], dtype: str, refuse: str) -> Tensor:
    """Build the distribution, making sure that its kind, size and arguments make sense."""
    continuous = dtype.startswith("float")
    if prior.dist().dtype.startswith("float") != continuous:
        raise InputError(f"{refuse} it must be {'continuous' if continuous else 'discrete'}.")
    try:
        dist = prior.dist(shape=shape)
        point = pm.distributions.distribution.support_point(dist)
        value, density = constant([point, pm.logp(dist, point)])
    except (ValueError, TypeError, AssertionError, IndexError) as error:
        raise InputError(f"{refuse} its arguments do not fit the parameter's shape.") from error
    if value.shape != shape:
        raise InputError(f"{refuse} its arguments do not fit the parameter's shape.")
    if prior.family not in IMPROPER and not np.isfinite(density).all():
        raise InputError(
            f"{refuse} its arguments are not valid for {prior.family}. Scales and shapes must be "
            "positive, and a lower bound must be below the upper."
        )
    return dist


def _support(dist: Tensor) -> tuple[float, float]:
    transform = default_transform(dist)
    if transform is None:
        return -np.inf, np.inf
    ends = [pt.constant(end, dtype="float64") for end in (-LOG_LIMIT, LOG_LIMIT)]
    values = np.concatenate(
        constant([transform.backward(end, *dist.owner.inputs).ravel() for end in ends])
    )
    return float(values.min()), float(values.max())


def _needed_range(original: FactoredModel, variable: str, index: int) -> tuple[float, float]:
    """Keep those of the old prior's bounds beyond which the rest of the model is undefined."""
    space = flat_space(original, [variable])
    inside = float(original.start[variable].flat[index])

    def kept(bound: float, free: float) -> float:
        beyond = bound + (bound - inside) / 1000
        needed = np.isfinite(bound) and not original.allows(
            variable, index, beyond, original.start, priors=True
        )
        return bound if needed else free

    lower, upper = space.bounds(variable, index) or (-np.inf, np.inf)
    return kept(lower, -np.inf), kept(upper, np.inf)


def _interval(lower: float, upper: float) -> Transform | None:
    named = {(-np.inf, np.inf): None, (0, np.inf): transforms.log, (0, 1): transforms.logodds}
    if (lower, upper) in named:
        return named[lower, upper]
    return transforms.Interval(*(np.float64(e) if np.isfinite(e) else None for e in (lower, upper)))


def _assemble(blocks: list[PriorBlock], shape: tuple[int, ...]) -> Replacement:
    """Return the replacement that joins the pieces back into one variable with the old name."""

    def replacement(old: Tensor, dims: tuple[str, ...]) -> Tensor:
        first = blocks[0]
        if len(blocks) == 1:
            return free_variable(first.dist, first.variable, first.transform, dims)
        parts = [
            free_variable(
                _elements(old, shape, block) if block.dist is None else block.dist,
                block.name,
                block.transform,
            )
            for block in blocks
        ]
        order = np.argsort([index for block in blocks for index in block.indices])
        return model_deterministic(
            pt.concatenate(parts)[order].reshape(shape), first.variable, *dims
        )

    return replacement


def _elements(dist: Tensor, shape: tuple[int, ...], block: PriorBlock) -> Tensor:
    """Return the distribution of some elements of an elementwise distribution."""
    op, chosen = dist.owner.op, np.array(block.indices)
    arguments = [pt.broadcast_to(p, shape).ravel()[chosen] for p in parameters(dist)]
    if isinstance(op, RandomVariable):
        return op.make_node(pt.random.shared_rng(seed=None), (len(chosen),), *arguments).outputs[1]
    try:
        return op.rebuild_rv(*arguments, size=(len(chosen),))
    except (TypeError, NotImplementedError) as error:
        raise InputError(
            f"The prior of {block.variable!r} cannot be split. Give one for all of its elements."
        ) from error
