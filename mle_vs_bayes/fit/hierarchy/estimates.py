"""What a marginal likelihood adds to the estimates: the integral's status, and the group SDs."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mle_vs_bayes.annotation import annotation_of
from mle_vs_bayes.fit import reasons
from mle_vs_bayes.fit.backend.functions import function
from mle_vs_bayes.fit.backend.numpy_mode import ONCE
from mle_vs_bayes.fit.hierarchy import findings
from mle_vs_bayes.fit.hierarchy.joint import flattened
from mle_vs_bayes.fit.hierarchy.likelihood import MarginalLikelihood
from mle_vs_bayes.results.comparison import Estimate
from mle_vs_bayes.results.hierarchy import Hierarchy, Integration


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
    estimates = [_unless_lost_in_rounding(e) for e in estimates]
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


def _unless_lost_in_rounding(estimate: Estimate) -> Estimate:
    """An integral over the effects has no kinks, so only rounding can hide a peak's curvature."""
    if estimate.status == "ok" and not estimate.discrete and np.isnan(estimate.se):
        return replace(estimate, status="approximate", reason=findings.NO_CURVATURE)
    return estimate


def describe_hierarchy(likelihood: MarginalLikelihood, integration: Integration) -> Hierarchy:
    """Record all but the effects themselves."""
    return Hierarchy(
        latent=likelihood.latent,
        stated=annotation_of(likelihood.factors.model).latent is not None,
        integration=integration,
        group_sds=_group_sds(likelihood),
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
