"""Run both fits of a model and join them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from mle_vs_bayes import defaults
from mle_vs_bayes.annotation import annotation_of
from mle_vs_bayes.errors import InputError
from mle_vs_bayes.fit.context import fitting
from mle_vs_bayes.fit.evidence.fitted import Fitted
from mle_vs_bayes.fit.evidence.hypotheses.bayesian_tests import complete_test
from mle_vs_bayes.fit.evidence.hypotheses.nulls import read_nulls
from mle_vs_bayes.fit.evidence.hypotheses.p_values import likelihood_test
from mle_vs_bayes.fit.hierarchy.summary import hierarchy_of
from mle_vs_bayes.fit.mle.pair import pair_view
from mle_vs_bayes.fit.model.adapters.bambi_models import AnyModel
from mle_vs_bayes.fit.model.adapters.prior_objects import PriorLike
from mle_vs_bayes.fit.model.description import command_line, describe_model
from mle_vs_bayes.fit.pipeline import prepare
from mle_vs_bayes.fit.posterior.datatree import build_datatree, named_draws
from mle_vs_bayes.fit.posterior.pointwise import Pointwise
from mle_vs_bayes.fit.predictive.checks import check_fit
from mle_vs_bayes.fit.predictive.curves import class_view, curve_views
from mle_vs_bayes.fit.predictive.distributions import distribution_views
from mle_vs_bayes.fit.predictive.predictions import Predictions
from mle_vs_bayes.inputs.columns.categories import as_given
from mle_vs_bayes.inputs.files.options import ReadOptions
from mle_vs_bayes.inputs.files.read import read_new_rows
from mle_vs_bayes.progress import Progress, stages
from mle_vs_bayes.render.comparison.verdict import verdict
from mle_vs_bayes.results.comparison import Findings, MaximumLikelihood
from mle_vs_bayes.results.hierarchy import Hierarchy
from mle_vs_bayes.results.hypotheses import tests_table
from mle_vs_bayes.results.settings import Settings

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_PRIOR_SETS = 8


@dataclass(frozen=True, repr=False, eq=False)
class Comparison:
    """The maximum-likelihood fit and the posterior of one model.

    Attributes
    ----------
    findings
        Every number and reason, as frozen records.
    """

    findings: Findings
    _draws: xr.DataTree
    _predictions: Predictions | None = field(default=None)
    # The model itself, which only this process has.
    fitted: Fitted | None = field(default=None)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_draws": self.idata, "fitted": None}

    @property
    def idata(self) -> xr.DataTree:
        """The draws, as a DataTree for ArviZ.

        Up to 5,000 observations it has `log_likelihood` and `posterior_predictive`, which are made
        when it is first used.
        """
        return self._with_pointwise(any_size=False)

    def add_pointwise(self) -> xr.DataTree:
        """Add `log_likelihood` and `posterior_predictive` to `idata` at any size, and return it."""
        if "posterior" not in self._draws:
            raise InputError("There are no draws, since the posterior is improper.")
        if self.fitted is None and "log_likelihood" not in self._draws:
            raise InputError(
                "A saved result does not hold the model. Join the two again, with no sampling: "
                "mvb.compare(model, idata=result.idata).add_pointwise()."
            )
        return self._with_pointwise(any_size=True)

    def _with_pointwise(self, *, any_size: bool) -> xr.DataTree:
        if self.fitted is not None:
            factors, seed = self.fitted.pipeline.likelihood.factors, self.findings.description.seed
            with fitting():
                Pointwise(factors, seed).add_to(self._draws, any_size=any_size)
        return self._draws

    def summary(self) -> pd.DataFrame:
        """Return both fits, one row for each parameter."""
        return self.findings.summary()

    def influence(self) -> pd.DataFrame:
        """Return what the prior did to each parameter, and the reason for any missing MLE."""
        return self.findings.influence()

    def ratios(self) -> pd.DataFrame:
        """Return the odds or rate ratio of each coefficient, where the model has them."""
        return self.findings.ratios()

    def fit_checks(self) -> pd.DataFrame:
        """Return the checks of the model against the data, one row for each that applies."""
        return self.findings.fit_checks.table()

    def effects(self) -> pd.DataFrame:
        """Return each group effect: alone, given the MLE, and under the posterior."""
        return (self.findings.hierarchy or Hierarchy()).effects()

    def tests(self) -> pd.DataFrame:
        """Return each null's p-value, direction, Bayes factor and tipping point."""
        return tests_table(self.findings.tests)

    def prior_sets(self) -> pd.DataFrame:
        """Return the summary under each named set of priors, indexed by parameter and set."""
        return self.findings.prior_sets()

    def verdict(self) -> list[str]:
        """Return the answer in plain sentences."""
        return verdict(self.findings)

    def predict(self, rows: pd.DataFrame | str | Path, **reading: Any) -> pd.DataFrame:
        """Predict new rows, given as a table or a file, from both fits.

        `reading` takes the options of `ReadOptions`, such as ``decimal="comma"``.
        """
        if self._predictions is None:
            raise InputError(
                "This result cannot predict. Predictions need a regression or the classifier, "
                "fitted in this process: a saved result does not hold the model."
            )
        fitted = self._predictions.predictor.rows
        table = read_new_rows(rows, ReadOptions(**reading), fitted)
        with fitting():
            predicted = self._predictions.table(table)
        # The predictors go alongside, unless that would hide a column of predictions.
        given = as_given(table, fitted).drop(columns=predicted.columns, errors="ignore")
        repeats = np.arange(len(table)).repeat(len(predicted) // len(table))
        return pd.concat([given.iloc[repeats].set_axis(predicted.index), predicted], axis=1)

    def plot(self, var_names: Sequence[str] | None = None, kind: str = "parameters") -> "Figure":
        """Return one of the report's figures with its legend, ready for `savefig`.

        Parameters
        ----------
        var_names
            The rows or variables to show, for the first seven kinds. By default, the report's.
        kind
            ``parameters`` (prior, likelihood and posterior), ``intervals``, ``prior-sets``,
            ``sensitivity``, ``traces``, ``bayes-factor`` or ``tipping``; ``pair``, ``data``,
            ``predicted``, ``class-probabilities``, ``pooling``, ``residuals`` or ``effects``.
        """
        from mle_vs_bayes.render.comparison.plots import plot

        return plot(self.findings, self._draws, var_names, kind)

    def save(self, out: str | Path, predictions: pd.DataFrame | None = None) -> None:
        """Write the report and every export to a folder."""
        from mle_vs_bayes.render.comparison.exports import save

        save(self.findings, self.idata, Path(out), predictions)

    def __repr__(self) -> str:
        from mle_vs_bayes.render.comparison.terminal import as_text

        return as_text(self.findings)

    def _repr_html_(self) -> str:
        from mle_vs_bayes.render.comparison.report import notebook_html

        return notebook_html(self.findings)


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
    """
    priors, prior_sets = dict(priors or {}), prior_sets or {}
    settings = Settings(
        priors, var_names, potentials, start, ci_prob, seed, draws, chains, bounds, latent, derived
    )
    if len(prior_sets) > MOST_PRIOR_SETS or not all(
        isinstance(s, Mapping) for s in prior_sets.values()
    ):
        raise InputError(
            f"prior_sets takes up to {MOST_PRIOR_SETS} named sets, such as "
            "{'sceptical': {'slope': 'Normal(0, 0.1)'}, 'default': {}}."
        )
    with fitting(), stages(progress) as report:
        return _compare(model, settings, prior_sets, idata, {} if null is None else null, report)


def _compare(
    model: AnyModel,
    settings: Settings,
    prior_sets: Mapping[str, Mapping[str, PriorLike]],
    idata: xr.DataTree | None,
    null: Mapping[str, float],
    report: Callable[[str], object],
) -> Comparison:
    report("Reading the model")
    main, seed = prepare(model, settings, idata=idata), settings.seed
    nulls = read_nulls(main.likelihood, null)
    texts = [{**settings.priors, **changes} for changes in ({}, *prior_sets.values())]
    # A set of priors that is given twice is sampled once.
    firsts = [texts.index(text) for text in texts]
    pipelines = {i: main.with_priors(texts[i]) if i else main for i in dict.fromkeys(firsts)}

    report("Finding the maximum likelihood")
    mle = main.maximise()
    started = [likelihood_test(main.likelihood, mle, one) for one in nulls]
    report("Checking the priors")
    for pipeline in pipelines.values():
        pipeline.sampler.starts(mle)  # Refuses a prior that excludes the data.
    names, fits = ["", *map(str, prior_sets)], {}
    for i, pipeline in pipelines.items():
        doing = "Checking" if pipeline.given else "Sampling"
        report(f"{doing} the posterior {names[i]}".strip())
        fits[i] = pipeline.assess(mle, pipeline.sample(mle))
    fit, *alternatives = (
        replace(fits[i], result=replace(fits[i].result, name=name or "posterior"))
        for i, name in zip(firsts, names, strict=True)
    )

    fitted, tests = Fitted(main, mle, fit.sample), []
    for test in started:
        report(f"Testing {test.null.quantity.name}")
        tests.append(complete_test(fitted, test))

    report("Comparing the fits")
    likelihood, about = main.likelihood, annotation_of(main.likelihood.factors.model)
    named = named_draws(fit.density, fit.sample.parameters)
    trusted = named if fit.sample.sampling.status == "ok" else {}
    predictions = None
    if about.predictor:
        predictions = Predictions(likelihood, about.predictor, mle, trusted, seed)
    sets = [
        setting
        for label, changes in prior_sets.items()
        for setting in [f"{label}:{name}={text}" for name, text in changes.items()] or [label]
    ]
    usual = Settings(draws=defaults.DRAWS, chains=defaults.CHAINS)
    own = {
        "--prior-set": sets,
        "--null": {t.parameter: repr(t.null).removesuffix(".0") for t in tests},
    }
    command = command_line("report", about.recipe, own, settings, usual)
    if idata is not None or not all(isinstance(p, str) for one in texts for p in one.values()):
        command = ""
    findings = Findings(
        description=describe_model(main.priors, command=command, seed=seed),
        mle=mle.result,
        posterior=fit.result,
        alternatives=tuple(other.result for other in alternatives),
        curves=tuple(curve_views(predictions)) if predictions else (),
        distributions=()
        if predictions
        else tuple(distribution_views(likelihood, mle, trusted, seed)),
        classes=class_view(predictions) if predictions else None,
        pair=pair_view(likelihood, mle),
        fit_checks=check_fit(likelihood, mle, seed),
        hierarchy=hierarchy_of(likelihood, mle, trusted),
        tests=tuple(tests),
    )
    return Comparison(findings, build_datatree(fit, named, alternatives), predictions, fitted)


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
