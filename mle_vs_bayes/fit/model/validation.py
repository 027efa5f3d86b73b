"""Refuse a model that PyMC builds, but whose density is not what its author meant."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import pymc as pm
import pytensor.scalar as ps
import pytensor.tensor as pt
from pymc.logprob.basic import conditional_logp
from pymc.variational.minibatch_rv import MinibatchRandomVariable
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.shape import Shape, Shape_i

from mle_vs_bayes.errors import InputError, cause_of
from mle_vs_bayes.fit.backend.functions import (
    CANNOT_BUILD,
    Tensor,
    UndefinedError,
    Values,
    constant,
)
from mle_vs_bayes.fit.backend.graphs import substitute
from mle_vs_bayes.fit.backend.linearity import scalar_op
from mle_vs_bayes.fit.model.families import facts, family, parameters
from mle_vs_bayes.fit.model.transforms import natural_transform

_OPEN_SUPPORTS = {"log": (0, np.inf), "logodds": (0, 1), "simplex": (0, 1)}
# An accidental outer product larger than this is refused from its shapes, and not evaluated.
MOST_TERMS_TRIED = 10_000_000


def check_kind(model: pm.Model) -> None:
    """Refuse what cannot even be copied."""
    if not isinstance(model, pm.model.core.BaseModel):
        raise InputError(f"Expected a PyMC or Bambi model, not {type(model).__name__}.")
    if not all(isinstance(rv.type, pt.TensorType) for rv in model.basic_RVs):
        raise InputError("Distributions from pymc.dims cannot be used. Use PyMC's own, with dims=.")
    outside = set(model.root.basic_RVs) - set(model.basic_RVs)
    if outside.intersection(ancestors([*model.basic_RVs, *model.potentials])):
        raise InputError("This model uses variables of the model around it. Pass that one instead.")
    for rv in model.basic_RVs:
        data = [model.rvs_to_values[rv]]
        if isinstance(rv.owner.op, MinibatchRandomVariable) or has_random_parts(data, []):
            raise InputError(
                f"{rv.name!r} uses pm.Minibatch or total_size, so its density is only an estimate "
                "of the likelihood. Give it all the data, and leave out total_size."
            )


def check_density(model: pm.Model, start: Values) -> None:
    """Check the observations, and what is computed from the parameters, at their `start`."""
    data = [model.rvs_to_values[rv] for rv in model.observed_RVs]
    observed = dict(zip(model.observed_RVs, constant(data) if data else (), strict=True))
    point = {model[name]: value for name, value in start.items()} | observed
    for rv in model.observed_RVs:
        _check_integers(model, rv)
        _check_shape(rv, point)
        _check_support(model, rv, point)
    for potential in model.potentials:
        with _shape_errors(f"The Potential {potential.name!r}"):
            _evaluate([potential], point)
    _check_deterministic(model)


@contextmanager
def _shape_errors(subject: str) -> Iterator[None]:
    """Report a shape error in `subject`. Others are ignored: they may occur only at the start."""
    try:
        with warnings.catch_warnings(action="ignore"):  # PyMC warns of its own copies of variables.
            yield
    except InputError:
        raise
    except (UndefinedError, *CANNOT_BUILD) as error:
        # NumPy and PyTensor raise plain ValueErrors for shapes, so only the text tells them apart.
        cause, out_of_range = cause_of(error), isinstance(error.__cause__ or error, IndexError)
        if out_of_range or "shape" in cause.lower() or "broadcast" in cause:
            raise InputError(
                f"{subject} cannot be computed, since its arrays do not fit together: {cause}."
            ) from error


def _check_deterministic(model: pm.Model) -> None:
    """A distribution that is not in the model would be drawn anew at each evaluation."""
    known = model.basic_RVs
    if not has_random_parts(
        [*(p for rv in known for p in parameters(rv)), *model.potentials], known
    ):
        return
    # A mixture's components are such distributions too, but they leave no trace in the density.
    values = {rv: rv.type() for rv in known}
    with _shape_errors("The model's density"):
        densities = conditional_logp(values, warn_rvs=False)
        terms = {rv.name: densities[value] for rv, value in values.items()}
        for name, term in (terms | {p.name: p for p in model.potentials}).items():
            if has_random_parts([term], known):
                raise InputError(
                    f"{name!r} depends on a random draw that is not a variable of the model, such "
                    "as one from .dist() or pm.Minibatch, so its density changes at every "
                    "evaluation. Give that distribution a name in the model, or use fixed data."
                )


def has_random_parts(outputs: Sequence[Tensor], known: Sequence[Tensor]) -> bool:
    """Does a value depend on any random draw but those of the `known` variables?"""
    shapes = [t for t in ancestors(outputs) if t.owner and isinstance(t.owner.op, Shape | Shape_i)]
    used = ancestors(outputs, blockers={*known, *shapes})
    return any(isinstance(tensor.type, RandomType) for tensor in used)


def _check_integers(model: pm.Model, rv: Tensor) -> None:
    """PyMC drops the fractions of counts. They can still be seen in a `pm.Data`."""
    value, counts = model.rvs_to_values[rv], {}
    if not rv.dtype.startswith("float"):
        counts["observations"] = value
    if facts(rv).trials:
        counts["numbers of trials"] = parameters(rv)[0]
    for what, tensor in counts.items():
        if set(ancestors([tensor])).intersection(model.basic_RVs):
            continue
        if isinstance(scalar_op(tensor), ps.Cast):
            tensor = tensor.owner.inputs[0]
        numbers = np.ravel(constant(tensor)) if tensor.dtype.startswith("float") else np.zeros(0)
        for number in numbers[numbers != np.round(numbers)][:1]:
            raise InputError(
                f"{rv.name!r} has a {family(rv)} distribution, so its {what} must be whole "
                f"numbers, but one is {float(number)!r}."
            )


def _check_shape(rv: Tensor, point: dict[Tensor, np.ndarray]) -> None:
    """Refuse parameters that broadcast the observations into more terms than there are."""
    data, op = point[rv], rv.owner.op
    with _shape_errors(f"The distribution of {rv.name!r}"):
        rows, shapes = data.shape[: data.ndim - (op.ndim_supp or 0)], []
        if getattr(op, "ndims_params", None) and not has_random_parts(parameters(rv), list(point)):
            found = zip(_evaluate(parameters(rv), point), op.ndims_params, strict=True)
            shapes = [value.shape[: value.ndim - core] for value, core in found]
            shapes = [shape for shape in shapes if _broadcast_size(shape, rows) != np.prod(rows)]
            if not shapes:
                return
        # A custom density may use its arguments in any way, so there the terms are counted.
        custom = family(rv) == "CustomDist" or not shapes
        if custom and all(_broadcast_size(shape, rows) < MOST_TERMS_TRIED for shape in shapes):
            terms = _pointwise_logp(rv, point)
            if terms.size <= data.size:
                return
            shapes = shapes or [terms.shape]
        shape = tuple(np.trim_zeros(np.array(shapes[0]) - 1, "f") + 1)
        raise InputError(
            f"The observations of {rv.name!r} have the shape {data.shape}, but its parameters "
            f"have the shape {tuple(map(int, shape))}, so they do not pair off one to one. Give "
            "both the same shape: ravel() turns a column into a plain vector."
        )


def _broadcast_size(one: tuple[int, ...], other: tuple[int, ...]) -> int:
    """Return the size that two shapes broadcast to, or -1 if they cannot."""
    try:
        return int(np.prod(np.broadcast_shapes(one, other)))
    except ValueError:
        return -1


def _check_support(model: pm.Model, rv: Tensor, point: dict[Tensor, np.ndarray]) -> None:
    """Refuse an observation on or past the support's boundary, if its density is 0 or infinite."""
    name = getattr(natural_transform(rv), "name", "")
    lower, upper = _OPEN_SUPPORTS.get(name, (-np.inf, np.inf))
    data = point[rv]
    outside = (data <= lower) | (data >= upper)
    if name not in _OPEN_SUPPORTS or not outside.any():
        return
    # At the start a shape may be exactly 1, the one value at which the density is regular there.
    free = [v for v in model.free_RVs if getattr(model.rvs_to_transforms[v], "name", "") == "log"]
    interior = np.where(outside, 0.5, data) if name != "simplex" else None
    with _shape_errors(f"The distribution of {rv.name!r}"):
        for trial in (point, point | {v: np.asarray(0.9 * point[v]) for v in free}):
            bad = ~np.isfinite(_pointwise_logp(rv, trial))
            if interior is not None:
                bad &= np.isfinite(_pointwise_logp(rv, trial | {rv: interior}))
            bad = outside & bad.reshape(bad.shape + (1,) * (data.ndim - bad.ndim))
            for place in np.argwhere(bad)[:1]:
                index = f"[{', '.join(map(str, place))}]" if place.size else ""
                limits = "above 0" if np.isinf(upper) else "strictly between 0 and 1"
                raise InputError(
                    f"The observation {rv.name}{index} is {data[tuple(place)]:g}, and the "
                    f"{family(rv)} distribution has no likelihood there: its observations must lie "
                    f"{limits}. If the value is real, model it as censored, or give it a "
                    "probability of its own with a hurdle model or a mixture."
                )


def _pointwise_logp(rv: Tensor, point: dict[Tensor, np.ndarray]) -> np.ndarray:
    value = pt.TensorType(rv.dtype, (None,) * rv.ndim)()
    term = substitute(pm.logp(rv, value, warn_rvs=False), {value: pt.constant(point[rv])})
    return _evaluate([term], point)[0]


def _evaluate(tensors: Sequence[Tensor], point: dict[Tensor, np.ndarray]) -> list[np.ndarray]:
    fixed = {rv: pt.constant(value, dtype=rv.dtype) for rv, value in point.items()}
    return constant(substitute(list(tensors), fixed)) if tensors else []
