"""Copies of a model with other priors. Flattening and swapping a prior are the same operation."""

import warnings
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import PartialObservedRV
from pymc.initial_point import make_initial_point_expression
from pymc.logprob.transforms import Transform
from pymc.model.fgraph import fgraph_from_model, model_free_rv, model_from_fgraph
from pymc.pytensorf import toposort_replace

from mle_vs_bayes.annotation import annotate, annotation_of
from mle_vs_bayes.errors import InputError, cause_of, list_choices
from mle_vs_bayes.fit.backend.functions import Tensor, Values, constant
from mle_vs_bayes.fit.backend.internals import copyable
from mle_vs_bayes.fit.model.families import integer_range
from mle_vs_bayes.fit.model.precision import in_double_precision, is_single_precision
from mle_vs_bayes.fit.model.transforms import fixed_transform, is_elementwise, natural_transform
from mle_vs_bayes.fit.model.validation import check_density, check_kind

# Given a free variable's distribution and dims, returns what takes its place in the model.
type Replacement = Callable[[Tensor, tuple[str, ...]], Tensor]


def replace_priors(
    model: pm.Model, replacements: Mapping[str, Replacement], *, without: Collection[str] = ()
) -> pm.Model:
    """Copy a model, replacing free variables and leaving out the potentials in `without`."""
    graph, copies = _graph_of(model)
    for name in without:
        graph.remove_output(graph.outputs.index(copies[model[name]]))
    # One at a time and parents first, so that each replacement sees its parents' replacements.
    for rv in model.free_RVs:
        if rv.name in replacements:
            node = copies[rv].owner
            new = replacements[rv.name](node.inputs[0], node.op.dims)
            toposort_replace(graph, [(copies[rv], new)])
    return model_from_fgraph(graph, mutate_fgraph=True)


def _graph_of(model: pm.Model) -> tuple[Any, dict[Tensor, Tensor]]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Detected variables likely created by GP objects")
        return fgraph_from_model(copyable(model), inlined_views=True)


def free_variable(
    dist: Tensor, name: str, transform: Transform | None, dims: tuple[str, ...] = ()
) -> Tensor:
    """Wrap a distribution as a free variable of a model under surgery."""
    if transform is None:
        return model_free_rv(dist, dist.type(name=name), None, name, *dims)
    value = transform.forward(dist, *dist.owner.inputs).type(name=f"{name}_{transform.name}__")
    return model_free_rv(dist, value, transform, name, *dims)


def starting_values(model: pm.Model) -> dict[str, np.ndarray]:
    """Return each free variable's `initval`, or else its prior's support point."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Support point not defined")
        expressions = make_initial_point_expression(
            free_rvs=model.free_RVs,
            rvs_to_transforms={},
            initval_strategies=model.rvs_to_initial_values,
        )
    return {
        rv.name: np.array(value, dtype=rv.dtype)
        for rv, value in zip(model.free_RVs, constant(list(expressions)), strict=True)
    }


def potential_roles(model: pm.Model, given: Mapping[str, str] | None) -> dict[str, str]:
    """Settle whether each `pm.Potential` is prior or likelihood, which only its author knows."""
    roles = {**annotation_of(model).potentials, **(given or {})}
    names = [potential.name for potential in model.potentials]
    for name, role in roles.items():
        if name not in names:
            choices = list_choices(name, names) if names else "It has none."
            raise InputError(f"The model has no Potential named {name!r}. {choices}")
        if role not in ("prior", "likelihood"):
            raise InputError(f"A Potential is 'prior' or 'likelihood', but {name!r} is {role!r}.")
    for name in names:
        if name not in roles:
            raise InputError(
                f"Is the Potential {name!r} part of the prior or of the likelihood? The MLE "
                f"depends on it. Say which with potentials={{{name!r}: 'likelihood'}} (or "
                f"'prior'), or on the command line with --potential {name}=likelihood."
            )
    return roles


def with_flat_priors(
    model: pm.Model,
    roles: Mapping[str, str],
    start: Values,
    transforms: Mapping[str, Transform | None] | None = None,
) -> pm.Model:
    """Flatten a model. A variable that is not in `transforms` keeps to its prior's support."""
    transforms = {rv.name: fixed_transform(model, rv) for rv in model.free_RVs} | {
        **(transforms or {})
    }

    def flat(rv: Tensor) -> Replacement:
        shape = start[rv.name].shape
        if rv.dtype.startswith("float"):
            dist = pm.Flat.dist(shape=shape)
        else:
            lower, upper = integer_range(rv, model) or (0, np.iinfo("int32").max)
            dist = pm.DiscreteUniform.dist(lower, upper, shape=shape)
        return lambda _, dims: free_variable(dist, rv.name, transforms[rv.name], dims)

    priors = [name for name, role in roles.items() if role == "prior"]
    # Some missing values share one node with the observed ones, and cannot be replaced.
    partly_observed = [
        rv.name for rv in model.free_RVs if isinstance(rv.owner.op, PartialObservedRV)
    ]
    replacements = {rv.name: flat(rv) for rv in model.free_RVs if rv.name not in partly_observed}
    twin = replace_priors(model, replacements, without=priors)
    for name in partly_observed:
        dist, missing = twin[name].owner.inputs[:2]
        if twin[name].owner.op.ndim_supp == 0:
            density = pm.logp(dist, twin[name.removesuffix("_unobserved")], warn_rvs=False)
            pm.Potential(f"{name}_cancelled", -density[missing], model=twin)
    for rv in twin.free_RVs:
        twin.set_initval(rv, start[rv.name])
    return _annotated_like(model, twin, potentials={p.name: "likelihood" for p in twin.potentials})


def private_copy(model: pm.Model) -> pm.Model:
    """Copy a model with its data, generators and initial values, to leave the original alone.

    Every model passes through here before a fit, and is repaired or refused with `InputError`.
    """
    check_kind(model)
    copy = in_double_precision(_graph_of(model)[0]) if is_single_precision(model) else model
    copy = replace_priors(
        copy, {rv.name: r for rv in copy.free_RVs if (r := _unconstraining(copy, rv))}
    )
    for kind in ("free_RVs", "observed_RVs", "deterministics"):
        order = {variable.name: i for i, variable in enumerate(getattr(model, kind))}
        getattr(copy, kind).sort(key=lambda variable, order=order: order[variable.name])
    for rv, value in model.rvs_to_initial_values.items():
        symbolic = isinstance(value, pt.TensorVariable)
        copy.set_initval(copy[rv.name], value.eval(mode="FAST_COMPILE") if symbolic else value)
    try:
        start = starting_values(copy)
    except Exception as error:  # This evaluates the user's graph, whose Ops may raise anything.
        raise InputError(
            f"The priors give no point to start from: {cause_of(error)}. Check their arguments and "
            "shapes, or give initval=."
        ) from error
    check_density(copy, start)
    return _annotated_like(model, copy)


def _unconstraining(model: pm.Model, rv: Tensor) -> Replacement | None:
    """Reparameterise a bounded variable by a log or logit, which the optimisers assume."""
    transform = model.rvs_to_transforms[rv]
    if transform is not None and transform.name == "log_exp_m1":
        transform = pm.distributions.transforms.log
    elif transform is not None or not is_elementwise(transform := natural_transform(rv)):
        return None
    return transform and (lambda dist, dims: free_variable(dist, rv.name, transform, dims))


def _annotated_like(original: pm.Model, copy: pm.Model, **changes: Any) -> pm.Model:
    return annotate(copy, **vars(annotation_of(original)) | changes)
