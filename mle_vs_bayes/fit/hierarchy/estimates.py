"""The statuses of estimates that rest on an integral over the effects."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mle_vs_bayes.fit import reasons
from mle_vs_bayes.fit.hierarchy import findings
from mle_vs_bayes.results.comparison import Estimate
from mle_vs_bayes.results.hierarchy import Integration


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
