"""Run both fits of a model and join them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
import xarray as xr

from mle_vs_bayes import defaults
from mle_vs_bayes.errors import InputError, list_choices
from mle_vs_bayes.fit.context import fitting
from mle_vs_bayes.fit.effects.means import Means
from mle_vs_bayes.fit.effects.terms import term_tests
from mle_vs_bayes.fit.evidence.fitted import Fitted
from mle_vs_bayes.fit.evidence.movable_prior import movable_prior
from mle_vs_bayes.fit.joining import Joined, check_unchanged, join
from mle_vs_bayes.fit.model.adapters.bambi_models import AnyModel, as_pymc
from mle_vs_bayes.fit.model.adapters.prior_objects import PriorLike
from mle_vs_bayes.fit.pipeline import prepare
from mle_vs_bayes.fit.posterior.pointwise import Pointwise
from mle_vs_bayes.fit.predictive.curves import curve_views
from mle_vs_bayes.fit.predictive.grid import At
from mle_vs_bayes.fit.predictive.predictions import Predictions
from mle_vs_bayes.fit.restoring import rebuilt, restore
from mle_vs_bayes.inputs.columns.categories import as_given
from mle_vs_bayes.inputs.files.options import ReadOptions
from mle_vs_bayes.inputs.files.read import read_new_rows
from mle_vs_bayes.progress import Progress, stages
from mle_vs_bayes.render.comparison.verdict import verdict
from mle_vs_bayes.results.comparison import Effects, Findings, MaximumLikelihood, Scale, terms_table
from mle_vs_bayes.results.hierarchy import Hierarchy
from mle_vs_bayes.results.hypotheses import tests_table
from mle_vs_bayes.results.recipe import Recipe
from mle_vs_bayes.results.settings import Settings
from mle_vs_bayes.results.storage import with_recipe

if TYPE_CHECKING:
    from matplotlib.figure import Figure

type Groups = Literal["population", "typical"]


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
    _recipe: Recipe | None = None
    _predictions: Predictions | None = None
    # The model itself, which only this process has.
    _joined: Joined | None = None
    _means: dict[str, Means] = field(default_factory=dict)

    @classmethod
    def of(cls, joined: Joined) -> "Comparison":
        """Wrap the fits of a model."""
        return cls(joined.findings, joined.tree, joined.recipe, joined.predictions, joined)

    def __getstate__(self) -> dict[str, Any]:
        kept = {"findings": self._reported, "_predictions": self._predictions}
        # Priors that are objects may not pickle, so the recipe goes as it would be saved.
        recipe = self._recipe and Recipe.from_dataset(self._recipe.to_dataset())
        return {**kept, "_draws": self.idata, "_recipe": recipe, "_joined": None, "_means": {}}

    def with_model(self, model: AnyModel) -> "Comparison":
        """Join a saved or pickled result to its model, which is checked against the draws."""
        with fitting():
            if self._recipe is None:
                return compare(model, idata=self._draws, **_options_in(self.findings))
            joined = restore(as_pymc(model), self.findings, self._draws, self._recipe)
            return self.of(joined if self._recipe.unsaved("priors") else joined.with_draws())

    @cached_property
    def _restored(self) -> Joined | None:
        recipe = self._recipe
        if self._joined or recipe is None or recipe.build is None:
            return self._joined
        with fitting():
            return restore(rebuilt(self.findings, recipe), self.findings, self._draws, recipe)

    def _with_model(self, verb: str) -> Joined:
        if self._restored is None:
            raise InputError(
                f"This result cannot {verb}, since it does not hold the model. For a model of your "
                "own, or a result from an earlier release, use mvb.load(folder, model=model)."
            )
        return self._restored

    def _predictor(self, verb: str) -> Predictions:
        if predictions := self._predictions or self._with_model(verb).predictions:
            return predictions
        raise InputError(
            f"This result cannot {verb}. That needs a model with predictors, which is built in, "
            "from Bambi or annotated with a Predictor."
        )

    def _require_priors(self, given: Mapping[str, Any], *options: str) -> None:
        for option in options:
            if self._recipe and self._recipe.unsaved(option) and option not in given:
                raise InputError(
                    f"Its {option} were given as objects, which are not saved. Give them again, "
                    f"with update({option}=...)."
                )

    @cached_property
    def fitted(self) -> Fitted:
        """Both fits with their model, for `choose` and the like."""
        self._require_priors({}, "priors")
        with fitting():
            return self._with_model("be compared with others").with_draws().fitted

    @property
    def idata(self) -> xr.DataTree:
        """The draws, as a DataTree for ArviZ.

        Up to 5,000 observations it has `log_likelihood` and `posterior_predictive`, which are made
        when it is first used.
        """
        if self._joined:
            self._add_pointwise(self._joined, any_size=False)
        return self._draws

    def add_pointwise(self) -> xr.DataTree:
        """Add `log_likelihood` and `posterior_predictive` to `idata` at any size, and return it."""
        if "posterior" not in self._draws:
            raise InputError("There are no draws, since the posterior is improper.")
        if "log_likelihood" not in self._draws:
            self._add_pointwise(self._with_model("add them"), any_size=True)
        return self._draws

    def _add_pointwise(self, joined: Joined, *, any_size: bool) -> None:
        factors, seed = joined.fitted.pipeline.likelihood.factors, self.findings.description.seed
        with fitting():
            Pointwise(factors, seed).add_to(self._draws, any_size=any_size)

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

    def means(
        self, x: str, by: str | None = None, *, at: At = None, groups: Groups = "population"
    ) -> pd.DataFrame:
        """Return the expected response with `x` set to each of its values, averaged over the rows.

        Parameters
        ----------
        x, by
            Predictors, by the names of their columns. A number is taken at its quartiles.
        at
            Other values for the one that is a number. As a mapping, it gives values to either, and
            can hold any other predictor at one value: ``{"dose": [1, 2], "years": 1}``.
        groups
            With group terms, the average over their ``"population"``, or a ``"typical"`` group.

        Returns
        -------
        pd.DataFrame
            Both fits, with profile and credible intervals. ``attrs["notes"]`` says which average
            it is. A row that the design cannot estimate is NaN, and `mle_status` then says so.
        """
        return self._effects(x, by, at, "mean", groups)

    def contrasts(
        self,
        x: str,
        by: str | None = None,
        scale: Literal["difference", "ratio"] = "difference",
        *,
        at: At = None,
        groups: Groups = "population",
    ) -> pd.DataFrame:
        """Return the differences or ratios between the `means`, or a number's average slope.

        A number that is given values with `at` has those compared instead. `p_adjusted` allows for
        all the contrasts at one value of `by`.
        """
        if scale not in ("difference", "ratio"):
            raise InputError(f"scale must be 'difference' or 'ratio', not {scale!r}.")
        return self._effects(x, by, at, scale, groups)

    def _effects(
        self, x: str, by: str | None, at: At, scale: Scale, groups: Groups
    ) -> pd.DataFrame:
        if groups not in ("population", "typical"):
            raise InputError(f"groups must be 'population' or 'typical', not {groups!r}.")
        table = self._effects_of(x, by, at, scale, groups).table()
        sampling = self.findings.posterior.sampling
        if sampling.status != "ok":
            table.attrs["notes"].append(f"The posterior's columns are empty. {sampling.problem}")
        return table

    def _effects_of(self, x: str, by: str | None, at: At, scale: Scale, groups: Groups) -> Effects:
        focus = self.findings.focus
        asked = focus and focus.asked and at is None
        if focus and asked and (x, by, groups) == (focus.name, focus.by, "population"):
            known = {"mean": focus.means, "difference": focus.contrasts, "ratio": focus.ratios}
            if found := known[scale]:
                return found
        predictions = self._predictor("give means or contrasts")
        with fitting():
            if groups not in self._means:
                self._means[groups] = Means(predictions, typical=groups == "typical")
            return self._means[groups].table(x, by, at, scale)

    def terms(self) -> pd.DataFrame:
        """Return each term's type II test, beside the default Bayes factor for keeping it."""
        focus = self.findings.focus
        terms = focus.terms if focus and focus.asked else ()
        with fitting():
            terms = terms or term_tests(self._with_model("test its terms").fitted)
        if not terms:
            raise InputError("The model has no terms to test. They need a regression's formula.")
        return terms_table(terms)

    def update(
        self, *, idata: xr.DataTree | None = None, progress: Progress = True, **options: Any
    ) -> "Comparison":
        """Return a new result, with other values for any options of `compare`.

        An option that is given replaces the old value whole. Other priors keep the maximum, other
        rows or another level keep the draws, and another `null` or `focus` keeps both fits.
        """
        earlier = self._with_model("be updated")
        for name in options.keys() - earlier.recipe.options.keys():
            choices = list_choices(name, earlier.recipe.options)
            raise InputError(f"compare has no option {name!r}. {choices}")
        self._require_priors(options, "priors", "prior_sets")
        check_unchanged(earlier)
        with fitting(), stages(progress) as report:
            recipe = earlier.recipe.with_options(options)
            return self.of(join(earlier.model, recipe, idata, report, earlier))

    def verdict(self) -> list[str]:
        """Return the answer in plain sentences."""
        return verdict(self.findings)

    def predict(self, rows: pd.DataFrame | str | Path, **reading: Any) -> pd.DataFrame:
        """Predict new rows, given as a table or a file, from both fits.

        `reading` takes the options of `ReadOptions`, such as ``decimal="comma"``.
        """
        predictions = self._predictor("predict")
        fitted = predictions.predictor.rows
        table = read_new_rows(rows, ReadOptions(**reading), fitted)
        with fitting():
            predicted = predictions.table(table)
        # The predictors go alongside, unless that would hide a column of predictions.
        given = as_given(table, fitted).drop(columns=predicted.columns, errors="ignore")
        repeats = np.arange(len(table)).repeat(len(predicted) // len(table))
        return pd.concat([given.iloc[repeats].set_axis(predicted.index), predicted], axis=1)

    def plot(
        self,
        var_names: Sequence[str] | None = None,
        kind: str = "parameters",
        *,
        x: str | None = None,
        by: str | None = None,
    ) -> "Figure":
        """Return one of the report's figures with its legend, ready for `savefig`.

        Parameters
        ----------
        var_names
            The rows or variables to show, for the first seven kinds. By default, the report's.
        kind
            ``parameters`` (prior, likelihood and posterior), ``intervals``, ``prior-sets``,
            ``sensitivity``, ``traces``, ``bayes-factor`` or ``tipping``; ``pair``, ``data``,
            ``predicted``, ``class-probabilities``, ``pooling``, ``residuals`` or ``effects``.
        x, by
            For ``data``: the predictor to draw along, and one whose values each get a panel.
        """
        from mle_vs_bayes.render.comparison.plots import plot

        findings = self.findings
        if x is not None or by is not None:
            if kind != "data":
                raise InputError("x and by are for the figure of the data. Give kind='data' too.")
            predictions = self._predictor("draw along a predictor")
            x = findings.curves[0].x_label if x is None and findings.curves else x
            with fitting():
                findings = replace(findings, curves=curve_views(predictions, str(x), by))
        return plot(findings, self._draws, var_names, kind)

    @cached_property
    def _reported(self) -> Findings:
        """The findings with the curve on which a page moves the prior, which nothing else needs."""
        findings, joined = self.findings, self._joined
        if findings.movable_prior or not (joined and joined.fitted.draws.parameters):
            return findings
        with fitting():
            return replace(findings, movable_prior=movable_prior(joined.fitted, findings))

    def save(self, out: str | Path, predictions: pd.DataFrame | None = None) -> None:
        """Write the report and every export to a folder."""
        from mle_vs_bayes.render.comparison.exports import save

        save(self._reported, with_recipe(self.idata, self._recipe), Path(out), predictions)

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
    """
    priors = dict(priors or {})
    settings = Settings(
        priors, var_names, potentials, start, ci_prob, seed, draws, chains, bounds, latent, derived
    )
    recipe = Recipe(settings, prior_sets or {}, {} if null is None else null, focus, by)
    with fitting(), stages(progress) as report:
        return Comparison.of(join(as_pymc(model), recipe, idata, report))


def _options_in(findings: Findings) -> dict[str, Any]:
    """Return the options that a result with no recipe shows, as one in format 1 or 2 has none."""
    about = findings.description
    return {
        "derived": about.derived or None,
        "bounds": about.bounds,
        "null": {test.parameter: test.null for test in findings.tests},
        "ci_prob": findings.mle.ci_prob,
        "seed": about.seed,
    }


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
