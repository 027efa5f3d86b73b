"""What a marginal likelihood adds to the estimates: t intervals, and the integral's status."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mle_vs_bayes.annotation import annotation_of
from mle_vs_bayes.fit import reasons
from mle_vs_bayes.fit.graph.functions import function
from mle_vs_bayes.fit.graph.numpy_mode import ONCE
from mle_vs_bayes.fit.likelihood.base import NO_STATE
from mle_vs_bayes.fit.likelihood.cutoffs import Cutoff
from mle_vs_bayes.fit.likelihood.marginal import findings
from mle_vs_bayes.fit.likelihood.marginal.likelihood import MarginalLikelihood
from mle_vs_bayes.fit.likelihood.marginal.restricted import RestrictedFit
from mle_vs_bayes.fit.model.joint import flattened
from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.numerics.quadratic import QuadraticApproximation
from mle_vs_bayes.results.comparison import Estimate
from mle_vs_bayes.results.hierarchy import Hierarchy, Integration


@dataclass(frozen=True)
class RowCutoff:
    """One row's own cutoff and, if it is a function of one sum of coefficients, its t interval."""

    cutoff: Cutoff
    ends: tuple[float, float] | None


def row_cutoffs(
    likelihood: MarginalLikelihood, peak: QuadraticApproximation, fit: RestrictedFit, ci_prob: float
) -> Iterator[tuple[int, RowCutoff]]:
    """Yield the cutoffs of the rows that depend on the coefficients alone, by position."""
    for position, quantity in enumerate(likelihood.quantities):
        if not (quantity.inputs and set(quantity.inputs) <= set(fit.coefficients)):
            continue
        target = likelihood.target(position, NO_STATE)
        slopes = target.evaluate(peak.x)[1]
        variance, dof = fit.variance_and_dof(slopes[fit.free])
        plain = np.sum((slopes @ peak.firm) ** 2)
        if not (variance > 0 and plain > 0 and dof > 0):
            continue
        # As if from so many observations that their t interval were this one.
        dof = min(dof, 1e12)
        cutoff = Cutoff(ci_prob, dof * variance / plain, dof)
        step = np.zeros(peak.x.size)
        step[fit.free] = fit.covariance @ slopes[fit.free] / variance * cutoff.wald * np.sqrt(plain)
        ends = [target.evaluate(peak.x + share * step) for share in (-1, -0.5, 0.5, 1)]
        straight = all(_parallel(slopes, other) for _, other in ends)
        straight &= bool(np.all(np.diff([value for value, _ in ends]) > 0))
        yield position, RowCutoff(cutoff, (ends[0][0], ends[-1][0]) if straight else None)


def _parallel(one: Array, other: Array) -> bool:
    return bool(one @ other > 0 and np.allclose(other, one * (one @ other) / (one @ one), 1e-9, 0))


def qualified(
    estimates: Sequence[Estimate], integration: Integration, *, unbounded: bool
) -> list[Estimate]:
    """Mark what rests on an integral that is only approximate, or that has no maximum."""
    if unbounded:
        estimates = [
            Estimate(e.name, "approximate", e.value, reason=findings.NO_NOISE)
            if e.status == "ok"
            else e
            for e in estimates
        ]
    if integration.accurate:
        return list(estimates)
    return [
        estimate
        if estimate.status in ("latent", "unsupported") or estimate.reason == reasons.UNUSED
        else replace(
            estimate,
            status="approximate" if estimate.status == "ok" else estimate.status,
            reason=f"{estimate.reason} {integration.finding}".strip(),
        )
        for estimate in estimates
    ]


def describe_hierarchy(
    likelihood: MarginalLikelihood,
    integration: Integration,
    restricted: RestrictedFit | None = None,
    cutoffs: dict[int, RowCutoff] | None = None,
) -> Hierarchy:
    """Record all but the effects themselves."""
    quantities, reml = likelihood.quantities, {}
    if restricted:
        values = likelihood.quantity_values(restricted.x, NO_STATE).tolist()
        variances = set(likelihood.space.continuous) - set(restricted.coefficients)
        reml = {
            q.name: value
            for q, value in zip(quantities, values, strict=True)
            if q not in likelihood.constants and q.inputs and set(q.inputs) <= variances
        }
    return Hierarchy(
        latent=likelihood.latent,
        stated=annotation_of(likelihood.factors.model).latent is not None,
        integration=integration,
        group_sds=_group_sds(likelihood),
        reml=reml,
        dof={quantities[i].name: float(row.cutoff.dof or 0) for i, row in (cutoffs or {}).items()},
    )


def _group_sds(likelihood: MarginalLikelihood) -> tuple[str, ...]:
    """Name the rows that equal the scale of some effects, wherever the parameters are."""
    if likelihood.structural_obstacle:
        return ()
    if _group_sds not in likelihood.compiled:
        joint = likelihood.joint
        graphs = [
            joint.bind(t) for t in (likelihood.quantity_graph, flattened([0.0, *joint.scales]))
        ]
        evaluate = function([joint.theta, joint.v], graphs, mode=ONCE)
        rows, scales = evaluate(likelihood.trials[0], np.ones(joint.size), data=likelihood.data)
        scales = np.unique(scales)
        likelihood.compiled[_group_sds] = tuple(
            quantity.name
            for quantity, value in zip(likelihood.quantities, rows, strict=True)
            if quantity.inputs
            and quantity not in likelihood.constants
            and not set(quantity.inputs) & set(likelihood.latent)
            and np.isclose(scales, value, rtol=1e-10, atol=0).any()
        )
    return likelihood.compiled[_group_sds]
