"""A model under flat priors, for users to take to PyMC's own tools."""

from collections.abc import Mapping

import pymc as pm

from mle_vs_bayes.fit.context import fitting
from mle_vs_bayes.fit.model.adapters.bambi_models import AnyModel, as_pymc
from mle_vs_bayes.fit.model.factors import FactoredModel
from mle_vs_bayes.fit.model.surgery import potential_roles, private_copy, with_flat_priors
from mle_vs_bayes.fit.model.unconstrained import flat_space


def flatten(model: AnyModel, *, potentials: Mapping[str, str] | None = None) -> pm.Model:
    """Return the same model under flat priors, ready for `pm.find_MAP`.

    Each parameter has the range that the likelihood allows, and keeps its starting value. The model
    passed in is not changed.

    Parameters
    ----------
    model
        Any PyMC or Bambi model.
    potentials
        For each `pm.Potential`, ``"prior"`` (removed) or ``"likelihood"`` (kept).
    """
    with fitting():
        copy = private_copy(as_pymc(model))
        factors = FactoredModel(copy, potential_roles(copy, potentials))
        space = flat_space(factors, list(factors.values))
        return with_flat_priors(copy, factors.roles, space.start, space.transforms)
