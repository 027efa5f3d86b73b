"""The density of data and latent effects together, in coordinates that suit integration.

A centred effect is rewritten as location + scale * coordinate. The two forms of a model then share
one integrand, and it stays smooth as a group SD goes to 0.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import vectorize_graph
from pytensor.tensor.basic import Join
from pytensor.tensor.elemwise import DimShuffle

from mle_vs_bayes.fit.backend.dependence import dependents
from mle_vs_bayes.fit.backend.functions import Tensor, Values
from mle_vs_bayes.fit.backend.graphs import flattened, stabilised, substitute, summands
from mle_vs_bayes.fit.backend.linearity import is_product
from mle_vs_bayes.fit.hierarchy.latent import scaled_forms
from mle_vs_bayes.fit.model.factors import FactoredModel
from mle_vs_bayes.fit.model.families import FAMILIES, family, parameters
from mle_vs_bayes.numerics.log_density import Array

LOG_ROOT_TWO_PI = np.log(2 * np.pi) / 2


@dataclass(frozen=True)
class Standardised:
    """A latent variable as a function of its `coordinates` and of its parents' values.

    The log density of the coordinates is the sum of `terms`, less half the squares of `residuals`.
    `log_jacobian` is that of the map to `value`, for checking them against PyMC's density.
    """

    coordinates: Tensor
    value: Tensor
    log_jacobian: Tensor
    terms: list[Tensor]
    residuals: list[Tensor] = field(default_factory=list)
    scale: Tensor | None = None
    start: Tensor | None = None

    @property
    def is_standard_normal(self) -> bool:
        """Are the coordinates independent standard normals?"""
        return self.residuals == [self.coordinates]


class Joint:
    """The log density as a function of two vectors: `theta`, the parameters, and `v`, the effects.

    Attributes
    ----------
    outer
        The parameters in `theta`, which holds them on their own scales.
    flat
        Those of them that are instead taken from the start of `v`, and have no density.
    families
        For each element of `v`, the position of its variable among `forms`.
    """

    def __init__(
        self,
        factors: FactoredModel,
        latent: Sequence[str],
        outer: Sequence[str],
        flat: Sequence[str] = (),
    ) -> None:
        self.factors, self.latent, self.outer, self.flat = factors, latent, outer, flat
        self.forms = {name: _flat(factors, name) for name in flat}
        self.forms |= {name: standardise(factors, name) for name in latent}
        self._natural: dict[Tensor, Tensor] = {}
        for name, form in self.forms.items():
            self._natural[factors.values[name]] = _like(
                self.expand(form.value), factors.values[name]
            )
        coordinates = [form.coordinates for form in self.forms.values()]
        self.inputs = [*factors.values.values(), *coordinates]
        sizes = [int(np.prod(c.type.shape)) for c in coordinates]
        self.families, self.size = np.repeat(np.arange(len(sizes)), sizes), sum(sizes)
        self.theta, self.v = pt.dvector("theta"), pt.dvector("v")
        self._blocks = (
            {factors.values[n]: pt.constant(factors.start[n]) for n in factors.values}
            | blocks_of(self.theta, [factors.values[name] for name in outer])
            | blocks_of(self.v, coordinates)
        )

    def expand(self, tensor: Tensor) -> Tensor:
        """Write the latent variables in a graph, or a list of them, by their coordinates."""
        return substitute(tensor, self._natural)

    def bind(self, tensor: Tensor) -> Tensor:
        """Rewrite a function of the model's values as one of `theta` and `v`."""
        return substitute(self.expand(tensor), self._blocks)

    def pack(self, point: Values) -> Array:
        return np.concatenate([np.zeros(0), *(np.ravel(point[name]) for name in self.outer)])

    @property
    def data_terms(self) -> list[Tensor]:
        return [part for term in self.factors.likelihood_terms.values() for part in summands(term)]

    @property
    def effect_terms(self) -> list[Tensor]:
        forms = self.forms.values()
        return [t for f in forms for t in (*f.terms, *(-0.5 * r**2 for r in f.residuals))]

    @property
    def scales(self) -> list[Tensor]:
        """The spreads of the effects: their own scales, and what multiplies those not centred."""
        factors = self.factors
        found = [
            f.scale for n, f in self.forms.items() if f.scale is not None and n in factors.parents
        ]
        terms = [*factors.likelihood_terms.values(), *map(factors.prior_terms.get, self.latent)]
        for name, product in scaled_forms(factors, terms):
            moving = dependents([product], [factors.values[name]])
            for side, part in enumerate(product.owner.inputs if name in self.latent else ()):
                if part not in moving and hasattr(product.owner.op, "scalar_op"):
                    found.append(part)
                elif part not in moving and part.ndim > 1:
                    found.append(pt.sqrt(pt.sum(part**2, axis=-1 - side)))
        return found

    def vector(self, parts: Sequence[Tensor]) -> Tensor:
        """Join functions of the model's values into one vector, a function of `theta` and `v`."""
        return stabilised(self.bind(flattened(parts)))

    def by_rows(self, vector: Tensor, points: Tensor) -> Tensor:
        """Evaluate a `vector` for each row of `points`, in place of `v`."""
        # PyTensor would join the parts in a Python loop, since some do not depend on the row.
        joined = vector.owner and isinstance(vector.owner.op, Join)
        parts = [p for p in vector.owner.inputs if p.ndim] if joined else [vector]
        rows = vectorize_graph(parts, {self.v: points})
        return pt.concatenate([pt.broadcast_to(r, (points.shape[0], r.shape[-1])) for r in rows], 1)

    @property
    def start(self) -> Tensor:
        """An ordinary value of `v`."""
        return self.vector(
            [
                np.zeros(form.coordinates.type.shape) if form.start is None else form.start
                for form in self.forms.values()
            ]
        )


def blocks_of(vector: Tensor, variables: Sequence[Tensor]) -> dict[Tensor, Tensor]:
    """Cut a vector into one piece for each variable, whose shapes are fixed."""
    blocks, first = {}, 0
    for variable in variables:
        shape, size = variable.type.shape, int(np.prod(variable.type.shape))
        part = vector[first : first + size] if shape else vector[first]
        blocks[variable] = _like(part.reshape(shape) if len(shape) > 1 else part, variable)
        first += size
    return blocks


def standardise(factors: FactoredModel, name: str) -> Standardised:
    rv = factors.model[name]
    transform = factors.model.rvs_to_transforms[rv]
    # An ordering or a bound changes the distribution; these two only describe its support.
    usual = transform is None or (family(rv), transform.name) in _OWN_TRANSFORMS
    form = _FORMS.get(family(rv)) if usual else None
    return (form and form(factors, name)) or _transformed(factors, name)


def _like(tensor: Tensor, variable: Tensor) -> Tensor:
    return pt.specify_shape(tensor, variable.type.shape).astype(variable.dtype)


def _arguments(factors: FactoredModel, rv: Tensor) -> list[Tensor]:
    return [factors.rvs_to_values(p).astype("float64") for p in parameters(rv)]


def _coordinates(name: str, shape: Sequence[int]) -> Tensor:
    return pt.TensorType("float64", tuple(shape))(f"{name}_coordinates")


def _constant(value: float | Tensor, scale: Tensor) -> Tensor:
    """A normalising constant, which also rules out a negative scale."""
    return pt.switch(pt.all(scale >= 0), pt.as_tensor(value, dtype="float64"), -np.inf)


def _flat(factors: FactoredModel, name: str) -> Standardised:
    z = _coordinates(name, factors.start[name].shape)
    return Standardised(z, z, pt.constant(0.0), [])


def _location_scale(factors: FactoredModel, name: str) -> Standardised:
    rv, shape = factors.model[name], factors.start[name].shape
    kind, z = family(rv), _coordinates(name, shape)
    *rest, location, scale = _arguments(factors, rv)
    value, log_jacobian = location + scale * z, pt.broadcast_to(pt.log(scale), shape).sum()
    if kind == "LogNormal":
        value, log_jacobian = pt.exp(value), log_jacobian + value.sum()
    if kind in ("Normal", "LogNormal"):
        terms = [_constant(-np.prod(shape) * LOG_ROOT_TWO_PI, scale)]
        return Standardised(z, value, log_jacobian, terms, [z], scale)
    density = getattr(pm, kind).logp(z, *rest, np.float64(0), np.float64(1))
    return Standardised(z, value, log_jacobian, [density, _constant(0.0, scale)], scale=scale)


def _multivariate(factors: FactoredModel, name: str) -> Standardised:
    shape = factors.start[name].shape
    z, (mean, covariance) = _coordinates(name, shape), _arguments(factors, factors.model[name])
    while covariance.owner and isinstance(covariance.owner.op, DimShuffle):
        if not covariance.owner.op.is_left_expand_dims:
            break
        covariance = covariance.owner.inputs[0]
    root = _own_root(covariance)
    value = mean + (z @ root.T if root.ndim == 2 else (root * z[..., None, :]).sum(axis=-1))
    diagonal = pt.diagonal(root, axis1=-2, axis2=-1)
    log_jacobian = pt.broadcast_to(pt.log(diagonal), shape).sum()
    terms = [_constant(-np.prod(shape) * LOG_ROOT_TWO_PI, diagonal)]
    return Standardised(z, value, log_jacobian, terms, [z], pt.sqrt(pt.sum(root**2, axis=-1)))


def _own_root(covariance: Tensor) -> Tensor:
    """Return L from L @ L.T as it stands: factorising again would fail at a correlation of 1."""
    if is_product(covariance) and len(covariance.owner.inputs) == 2:
        left, right = covariance.owner.inputs
        transposed = right.owner and getattr(right.owner.op, "is_matrix_transpose", False)
        multiplies = not hasattr(covariance.owner.op, "scalar_op")
        if multiplies and transposed and right.owner.inputs[0] is left:
            return left
    return pt.linalg.cholesky(covariance)


def _zero_sum(factors: FactoredModel, name: str) -> Standardised:
    """Differences of free numbers sum to zero, and unlike an orthogonal basis they are sparse."""
    rv, shape = factors.model[name], factors.start[name].shape
    free = len(shape) - rv.owner.op.ndim_supp
    inner = [size - (axis >= free) for axis, size in enumerate(shape)]
    z = unit = _coordinates(name, inner)
    for axis in range(free, len(shape)):
        edge = np.zeros([*shape[:axis], 1, *inner[axis + 1 :]])
        unit = pt.concatenate([unit, edge], axis) - pt.concatenate([edge, unit], axis)
    count, scale = np.prod(inner), _arguments(factors, rv)[0]
    log_volume = sum(count / (size - 1) * np.log(size) / 2 for size in shape[free:])
    log_jacobian = log_volume + pt.broadcast_to(pt.log(scale), inner).sum()
    terms = [_constant(log_volume - count * LOG_ROOT_TWO_PI, scale)]
    return Standardised(z, scale * unit, log_jacobian, terms, [unit], scale)


def _random_walk(factors: FactoredModel, name: str) -> Standardised | None:
    """The coordinates are the first value and a walk of unit steps, whose precision is banded."""
    first, step = factors.model[name].owner.inputs[:2]
    shape = factors.start[name].shape
    if {family(first), family(step)} != {"Normal"}:
        return None
    (mean, sd), (drift, scale) = (
        [pt.broadcast_to(a, (1, *shape[:-1]))[0][..., None] for a in _arguments(factors, dist)]
        for dist in (first, step)
    )
    z, later = _coordinates(name, shape), np.arange(shape[-1]) > 0
    walk = z * later
    value = mean + sd * z[..., :1] + drift * np.arange(shape[-1]) + scale * walk
    log_jacobian = pt.sum(pt.log(sd) + (shape[-1] - 1) * pt.log(scale))
    terms = [_constant(-np.prod(shape) * LOG_ROOT_TWO_PI, pt.minimum(sd, scale))]
    residuals = [z[..., :1], walk[..., 1:] - walk[..., :-1]]
    return Standardised(z, value, log_jacobian, terms, residuals, scale)


def _transformed(factors: FactoredModel, name: str) -> Standardised:
    """Any other family keeps PyMC's density, in PyMC's unconstrained coordinates."""
    rv, value = factors.model[name], factors.values[name]
    transform = factors.model.rvs_to_transforms[rv]
    terms = list(summands(factors.prior_terms[name]))
    start = pt.constant(factors.start[name])
    if transform is None:
        z = _coordinates(name, factors.start[name].shape)
        return Standardised(z, z, pt.constant(0.0), terms, start=start)
    inputs = rv.owner.inputs
    start = factors.rvs_to_values(transform.forward(start, *inputs))
    z = _coordinates(name, factors.evaluate([start], factors.start)[0].shape)
    value = factors.rvs_to_values(transform.backward(z, *inputs))
    log_jacobian = factors.rvs_to_values(transform.log_jac_det(z, *inputs))
    start = substitute(start, factors.at_start)
    return Standardised(z, value, log_jacobian.sum(), [*terms, log_jacobian], start=start)


_OWN_TRANSFORMS = (("ZeroSumNormal", "zerosum"), ("LogNormal", "log"))
_FORMS: dict[str, Callable[[FactoredModel, str], Standardised | None]] = {
    **{name: _location_scale for name, known in FAMILIES.items() if known.location is not None},
    "LogNormal": _location_scale,
    "MvNormal": _multivariate,
    "ZeroSumNormal": _zero_sum,
    "RandomWalk": _random_walk,
}
