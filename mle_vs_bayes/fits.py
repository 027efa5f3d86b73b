"""Fit a model both ways, or by maximum likelihood alone."""

from collections.abc import Mapping, Sequence
from typing import Any

import xarray as xr

from mle_vs_bayes import defaults
from mle_vs_bayes.comparison import Comparison
from mle_vs_bayes.fit.context import fitting
from mle_vs_bayes.fit.joining import join
from mle_vs_bayes.fit.model.adapters.bambi_models import AnyModel, as_pymc
from mle_vs_bayes.fit.model.adapters.prior_objects import PriorLike
from mle_vs_bayes.fit.pipeline import prepare
from mle_vs_bayes.progress import Progress, stages
from mle_vs_bayes.results.comparison import MaximumLikelihood
from mle_vs_bayes.results.recipe import Recipe
from mle_vs_bayes.results.settings import Settings


def compare(
    model: AnyModel,
    *,
    priors: Mapping[str, PriorLike] | None = None,
    prior_sets: Mapping[str, Mapping[str, PriorLike]] | None = None,
    var_names: Sequence[str] | None = None,
    derived: Mapping[str, str] | None = None,
    potentials: Mapping[str, str] | None = None,
    bounds: Mapping[str, tuple[float, float]] | None = None,
    latent: Sequence[str] | None = None,
    null: Mapping[str, float] | None = None,
    focus: str | None = None,
    by: str | None = None,
    start: Mapping[str, Any] | None = None,
    idata: xr.DataTree | None = None,
    ci_prob: float = defaults.CI_PROB,
    seed: int = defaults.SEED,
    draws: int = defaults.DRAWS,
    chains: int = defaults.CHAINS,
    progress: Progress = True,
) -> Comparison:
    """Fit a model by maximum likelihood and by posterior sampling. The model is not changed.

    Parameters
    ----------
    model
        Any PyMC or Bambi model with observed data.
    priors
        Priors to use in place of the model's, by row or variable name: text, as in
        ``{"slope": "Normal(0, 1)"}``, a PyMC dist or a PreliZ distribution. They never move
        the MLE.
    prior_sets
        Named alternatives, each laid over `priors`, to show against the one likelihood.
    var_names
        The variables or rows to report, Deterministics included. By default, every parameter.
    derived
        More rows, each as arithmetic on the others: ``{"odds_ratio": "exp(treated)"}``.
    potentials
        For each `pm.Potential`, ``"prior"`` or ``"likelihood"``.
    bounds
        Ranges that belong to the model, by row or variable name: ``{"K": (0, np.inf)}``. Both fits
        keep to them. A bound that is only the prior's does not hold the MLE.
    latent
        The variables to integrate out of the likelihood, or ``[]`` for none. By default, the group
        effects that the graph shows.
    null
        Values to test, by row: ``{"treated": 0}``. The answers are in `Comparison.tests`.
    focus, by
        What the report is about: a row, or a predictor, whose means and contrasts it then has, at
        each value of the predictor `by`.
    start
        Where the search for the maximum begins, by row or variable name.
    idata
        Your own draws from this posterior, to use in place of sampling it. They are checked like
        ours, and they set `draws` and `chains`.
    ci_prob
        The level of both kinds of interval.
    seed
        Fixes the extra starts and the draws.
    draws, chains
        The draws kept from each chain, and the number of chains.
    progress
        In a terminal or notebook, a fit that takes over three seconds shows its stage and the share
        done. False hides that, and a function is instead called with the name of each stage.

    Raises
    ------
    InputError
        Before any sampling, if the model, a prior, the draws or an option cannot be used.

    Notes
    -----
    A derived row has a profile interval, and `null` can test it. The text is parsed, not evaluated.
    It may use numbers, `+ - * / **`, `invlogit`, `logit`, the functions of a formula, and any row,
    earlier derived ones included. Write a row as the table does, as in
    `soil[T.clay] - soil[T.loam]`. Backticks are needed only where a name could also be read as
    arithmetic on other rows, as `log(x)` can if `x` is a row too. A row that has no value at the
    MLE, or in some posterior draws, is refused.

    Bounds hold both fits: the prior is cut to them and renormalised, and the verdict calls them an
    assumption. They cannot be stated for a discrete variable, for one whose elements are tied
    together, or for one whose distribution depends on other parameters: use `pm.Truncated` there.

    The sampler's checks cover every parameter, whatever `var_names` says.

    The limits are 1,000 scalar parameters or rows, 8 sets of priors, 100 to 100,000 draws in each
    of 2 to 32 chains, and 50,000,000 for chains × draws × parameters. A custom Op with no gradient,
    and distributions from `pymc.dims`, are not supported.

    `idata` is what `pm.sample` or Bambi's `fit` returned, or its `posterior` group. With `priors`,
    they must be draws under those priors. These are refused, with what each shows:

    A parameter is missing, or has another shape or other labels
        Another model. Labels in another order are matched, and `z` is recovered from a
        Deterministic such as `tau * z`.
    `observed_data`, `constant_data` or a Deterministic is not what this model gives
        Other data, or another model.
    `log_likelihood` is not, though it has as many rows, and the sampler recorded no log density
        The same. If it is of held-out rows, drop that group.
    A draw has zero density
        Other priors or data.
    The log density that PyMC or nutpie recorded is not this model's plus a constant
        Any difference at all. If yours is only the same model written another way, drop `lp` or
        `logp` from `sample_stats`.
    Metropolis steps from the draws would be accepted more often one way than the other
        With 4,000 good draws, a shift of about 0.2 posterior SDs or an SD that is off by 20%. This
        needs no record, and is tried only on draws that pass their checks.

    A smaller difference in a bare `posterior` goes unnoticed, as do a missed mode and a change that
    touches only discrete parameters. Where every parameter is discrete, the table has the exact
    posterior.
    """
    priors = dict(priors or {})
    settings = Settings(
        priors, var_names, potentials, start, ci_prob, seed, draws, chains, bounds, latent, derived
    )
    recipe = Recipe(settings, prior_sets or {}, {} if null is None else null, focus, by)
    with fitting(), stages(progress) as report:
        return Comparison.of(join(as_pymc(model), recipe, idata, report))


def fit_mle(
    model: AnyModel,
    *,
    start: Mapping[str, Any] | None = None,
    intervals: bool = True,
    var_names: Sequence[str] | None = None,
    derived: Mapping[str, str] | None = None,
    potentials: Mapping[str, str] | None = None,
    bounds: Mapping[str, tuple[float, float]] | None = None,
    latent: Sequence[str] | None = None,
    ci_prob: float = defaults.CI_PROB,
    seed: int = defaults.SEED,
) -> MaximumLikelihood:
    """Fit a model by maximum likelihood alone. The options are those of `compare`.

    With ``intervals=False`` the maximum is still checked and diagnosed, but no interval is sought.

    The result has `summary()`, `log_likelihood`, `notes`, and `estimates` with each row's `reason`
    and profile curve.
    """
    settings = Settings(
        {},
        var_names,
        potentials,
        start,
        ci_prob,
        seed,
        bounds=bounds,
        latent=latent,
        derived=derived,
    )
    with fitting():
        return prepare(model, settings).maximise(intervals=intervals).result
