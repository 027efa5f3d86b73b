"""Compare what a sampler recorded beside its draws with what this model gives for them."""

from collections.abc import Iterator, Mapping

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform

from mle_vs_bayes.fit.backend.functions import Tensor, Values, value_of
from mle_vs_bayes.fit.backend.graphs import inputs_of, stabilised, total
from mle_vs_bayes.fit.model.adapters.bambi_models import BAMBI_ROWS
from mle_vs_bayes.fit.model.factors import FactoredModel
from mle_vs_bayes.fit.model.priors.draws import split_draws
from mle_vs_bayes.fit.model.priors.replacement import Priors
from mle_vs_bayes.fit.posterior.given.reading import ForeignDraws, GivenDraws, flat_draws

DRAWS_COMPARED = 40  # Another model would differ at nearly every draw.
# Single precision passes: what was computed in it, and what was only stored in it.
COMPUTED_RTOL, STORED_RTOL = 1e-4, 1e-6
LOGP_ATOL = 0.01  # Densities whose ratio is constant to 1% give the same posterior.
# These samplers record the log density of the point that they keep, in PyMC's coordinates.
_RECORDERS = ("pymc", "nutpie")
# With one of these beside NUTS, other parameters have moved since the record was made.
_OTHER_STEPS = ("accept", "nstep_in", "p_jump")

type Transforms = Mapping[str, Transform | None]


def check_records(given: GivenDraws, priors: Priors, transforms: Transforms) -> None:
    """Raise `ForeignDraws` if a record is contradicted. `transforms` are the user's model's."""
    factors = priors.original
    _check_data(given, factors)
    chosen = np.linspace(0, np.prod(given.shape) - 1, DRAWS_COMPARED).astype(int)
    some = {name: values[chosen] for name, values in given.parameters.items()}
    imputed = {name: factors.expression(name) for name in factors.imputed}
    graphs = {d.name: factors.rvs_to_values(d) for d in factors.model.deterministics}
    graphs = {name: t for name, t in graphs.items() if not inputs_of([t], imputed)}

    def contradicted(group: str, tensors: Mapping[str, Tensor]) -> Iterator[str]:
        for name, theirs in given.per_draw(group).items():
            if name not in tensors or (group == "posterior" and BAMBI_ROWS in theirs.dims):
                continue  # Bambi's `predict` leaves those of its new rows here.
            ours = factors.over_draws([tensors[name]], some)[0]
            if theirs[0, 0].size != ours[0].size:
                continue  # It was worked out afterwards, for new or held-out rows.
            if not _agree(flat_draws(theirs, factors.model, ours.shape[1:])[chosen], ours):
                yield f"its {group} of {name!r} is not what its draws give here."

    if evidence := next(contradicted("posterior", graphs), ""):
        raise ForeignDraws(evidence)
    # As many rows may have been held out as were fitted, so the sampler's own record comes first.
    if not _density_agrees(given, chosen, some, priors, transforms) and (
        evidence := next(contradicted("log_likelihood", factors.likelihood_terms), "")
    ):
        raise ForeignDraws(f"{evidence} If it is of held-out rows, drop that group.")


def _check_data(given: GivenDraws, factors: FactoredModel) -> None:
    shared = (v for v in factors.model.data_vars if hasattr(v, "get_value"))
    own = {
        "observed_data": factors.observed_values,
        "constant_data": {variable.name: value_of(variable, factors.data) for variable in shared},
    }
    for group, arrays in own.items():
        for name in arrays.keys() & set(given.groups.get(group, ())):
            if not _agree(given.groups[group][name].to_numpy(), arrays[name], STORED_RTOL):
                raise ForeignDraws(f"its {group} has other values of {name!r}.")


def _density_agrees(
    given: GivenDraws, chosen: np.ndarray, some: Values, priors: Priors, transforms: Transforms
) -> bool:
    """Say whether the sampler recorded a log density. It must then be ours plus a constant."""
    original, factors, stats = priors.original, priors.factors, given.stats
    recorded = stats.get("lp", stats.get("logp"))
    libraries = {group.attrs.get("inference_library") for group in given.groups.values()}
    if recorded is None or libraries.isdisjoint(_RECORDERS) or stats.keys() & set(_OTHER_STEPS):
        return False
    if original.imputed or any(original.is_discrete([name]) for name in original.values):
        return False
    # The draws are from the model as written, or from one written with the priors that replace its.
    own = {rv.name: transform for rv, transform in factors.model.rvs_to_transforms.items()}
    density = total([*factors.prior_terms.values(), *factors.likelihood_terms.values()])
    jacobians = priors.rewrite_graph(_jacobian(original, transforms)), _jacobian(factors, own)
    recorded = recorded.ravel()[chosen]
    for ours in factors.over_draws(
        [stabilised(density + jacobian) for jacobian in jacobians], split_draws(priors, some)
    ):
        if not np.ptp(recorded - ours) > LOGP_ATOL + STORED_RTOL * np.abs(recorded).max():
            return True
    raise ForeignDraws(
        "the log density in its sample_stats is another one. If the draws are from the same model "
        "written another way, drop lp or logp from that group."
    )


def _jacobian(factors: FactoredModel, transforms: Transforms) -> Tensor:
    terms = []
    for name in factors.values:
        if (transform := transforms.get(name)) is not None:
            rv = factors.model[name]
            unconstrained = transform.forward(rv, *rv.owner.inputs)
            terms.append(pt.as_tensor(transform.log_jac_det(unconstrained, *rv.owner.inputs)))
    return factors.rvs_to_values(total(terms))


def _agree(theirs: np.ndarray, ours: np.ndarray, tolerance: float = COMPUTED_RTOL) -> bool:
    if theirs.size != ours.size:
        return False
    theirs, ours = (np.ravel(values).astype(float) for values in (theirs, ours))
    scale = np.abs(ours[np.isfinite(ours)]).mean() if np.isfinite(ours).any() else 0
    return np.allclose(theirs, ours, rtol=tolerance, atol=tolerance * scale, equal_nan=True)
