"""Priors in any of the forms that users have: text, a PyMC `dist` or a PreliZ distribution."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.shape_utils import change_dist_size
from pymc.logprob.abstract import MeasurableOp
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.op import RandomVariable

from mle_vs_bayes.errors import InputError, cause_of
from mle_vs_bayes.fit.backend.functions import Tensor, UndefinedError, constant
from mle_vs_bayes.fit.model.families import array_text, describe, family, parameters
from mle_vs_bayes.fit.model.priors.text import Prior, parse_prior
from mle_vs_bayes.fit.model.validation import has_random_parts

type PriorLike = str | Tensor | Any

_FORMS = "Give text such as 'Normal(0, 1)', pm.Normal.dist(0, 1) or a PreliZ distribution."
# PreliZ cannot convert the first two, and hands the third a scale where PyMC takes a rate.
_CONVERSIONS = {
    "Dirichlet": lambda d: pm.Dirichlet.dist(d.alpha),
    "MvNormal": lambda d: pm.MvNormal.dist(d.mu, d.cov),
    "AsymmetricLaplace": lambda d: pm.AsymmetricLaplace.dist(kappa=d.kappa, mu=d.mu, b=1 / d.b),
}
POINTS_COMPARED = 20


def as_prior(name: str, given: PriorLike) -> Prior:
    """Read the prior that was given for `name`, raising `InputError` if it is none."""
    if isinstance(given, str):
        return parse_prior(given)
    refuse = f"The prior for {name!r} cannot be used:"
    dist = _from_preliz(given, refuse) if type(given).__module__.startswith("preliz.") else given
    if not _is_distribution(dist):
        raise InputError(f"{refuse} it is not a distribution. {_FORMS}")
    named = any(t.name and t.owner for t in ancestors(dist.owner.inputs))
    if has_random_parts([pm.logp(dist, dist.type(), warn_rvs=False)], []) or named:
        raise InputError(
            f"{refuse} its arguments are variables. Give it numbers, or write it into the model."
        )

    def resized(shape: tuple[int, ...] | None = None) -> Tensor:
        if shape is None:
            return change_dist_size(dist, (), expand=True)
        return change_dist_size(dist, shape[: len(shape) - dist.owner.op.ndim_supp])

    return Prior(_text(dist), family(dist), resized)


def _is_distribution(value: Any) -> bool:
    node = value.owner if isinstance(value, pt.TensorVariable) else None
    return node is not None and isinstance(node.op, RandomVariable | MeasurableOp)


def _text(dist: Tensor) -> str:
    """Write a distribution out, with those that it is cut from or mixed of."""
    text, inputs = describe(dist, pm.Model(model=None))[0], dist.owner.inputs
    if base := getattr(dist.owner.op, "base_rv_op", None):
        text, parts = "Truncated", [base.make_node(*inputs[:-2]).default_output(), *inputs[-2:]]
    elif "(" in text or not (parts := parameters(dist)):
        return text
    written = (_text(p) if _is_distribution(p) else array_text(constant(p)) for p in parts)
    return f"{text}({', '.join(written)})"


def _from_preliz(given: Any, refuse: str) -> Tensor:
    if any(value is None for value in getattr(given, "params", None) or [None]):
        raise InputError(f"{refuse} its parameters have not been set.")
    convert = _CONVERSIONS.get(type(given).__name__, lambda d: d.to_pymc("prior"))
    try:
        # PreliZ adds its variable to whichever model is open, so it gets one to itself.
        with pm.Model(model=None):
            dist = convert(given)
        same = _has_density_of(dist, given)
    except (AttributeError, NotImplementedError, TypeError, ValueError, UndefinedError) as error:
        raise InputError(
            f"{refuse} PreliZ could not turn it into a PyMC distribution: {cause_of(error)}."
        ) from error
    if not same:
        raise InputError(
            f"{refuse} PyMC's {type(given).__name__} with these parameters is another distribution "
            "than PreliZ's. Write the one that you mean as text or as a PyMC dist."
        )
    return dist


def _has_density_of(dist: Tensor, source: Any) -> bool:
    """The two libraries share their names, but not always what the parameters mean."""
    points = constant(change_dist_size(dist, POINTS_COMPARED, expand=True))
    heights = constant(pm.logp(dist, points, warn_rvs=False))
    return all(
        np.allclose(height, source.logpdf(point), rtol=1e-5, atol=1e-5)
        for point, height in zip(points, heights, strict=True)
        if np.isfinite(height).all()  # A vague prior's draw may round to its bound.
    )
