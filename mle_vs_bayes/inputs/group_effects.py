"""A formula's group terms as part of a PyMC model."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from mle_vs_bayes.inputs.formulas.design import ModelMatrices
from mle_vs_bayes.inputs.formulas.groups import GROUP_SUM, GroupTerm
from mle_vs_bayes.inputs.prior_scales import group_scales


def group_effects(design: ModelMatrices, *, link: bool = False) -> Any:
    """Add a design's group terms to the current model, and return their sum for each row.

    Each group's effects are normal around 0, with SDs and correlations that are parameters. `link`
    says that the sum is part of a log-odds or a log rate, and is not in the response's units.
    """
    parts = [_term(group, group_scales(design, group, link=link)) for group in design.groups]
    return pm.Deterministic(GROUP_SUM, sum(parts[1:], parts[0]))


def _term(group: GroupTerm, scales: np.ndarray) -> Any:
    stem, names = group.stem, group.declared
    dims = f"{stem}_level", f"{stem}_term"
    pm.modelcontext(None).add_coords({dims[0]: group.grouping.labels, dims[1]: group.terms})
    sd = pm.HalfNormal(names.parameters[0], scales, dims=dims[1])
    root = sd[:, None] * (_correlation_root(group) if group.pairs else np.eye(len(scales)))
    pm.Deterministic(names.root, root)
    # Standard normals are scaled first and indexed afterwards, so a step costs groups and not rows.
    z = pm.Normal(names.latent, dims=dims)
    effect = pm.Deterministic(f"{stem}_effect", z @ root.T if group.pairs else z * sd, dims=dims)
    index, Z = pm.Data(names.index, group.index), pm.Data(names.Z, group.Z)
    # Term by term, since NumPy is slow along a short last axis.
    return pt.add(*(effect[:, k][index] * Z[:, k] for k in range(len(scales))))


def _correlation_root(group: GroupTerm) -> Any:
    """Build a Cholesky factor from partial correlations, which may each be anything in (-1, 1).

    That of terms i and j holds the terms before i fixed, so with two terms it is the correlation.
    """
    size, several = len(group.terms), len(group.pairs) > 1
    partial = pm.Uniform(group.declared.parameters[1], -1, 1, shape=len(group.pairs))
    rows = []
    for j in range(size):
        row, left = [], pt.constant(1.0, dtype="float64")
        for i in range(j):
            r = partial[group.pairs.index((i, j))]
            row.append(left * r)
            left = left * pt.sqrt(1 - r**2)
        rows.append(pt.stack([*row, left, *np.zeros(size - j - 1)]))
    root = pt.stack(rows)
    if several:
        pm.Deterministic(f"{group.stem}_cor", (root @ root.T)[np.triu_indices(size, 1)])
    return root
