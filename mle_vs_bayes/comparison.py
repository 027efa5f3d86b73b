"""The result of both fits, with all that can be asked of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
import xarray as xr

from mle_vs_bayes.errors import InputError, list_choices
from mle_vs_bayes.fit.context import fitting
from mle_vs_bayes.fit.effects.means import Means
from mle_vs_bayes.fit.effects.terms import term_tests
from mle_vs_bayes.fit.evidence.fitted import Fitted
from mle_vs_bayes.fit.evidence.movable_prior import movable_prior
from mle_vs_bayes.fit.joining import Joined, check_unchanged, join
from mle_vs_bayes.fit.model.adapters.bambi_models import AnyModel, as_pymc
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
from mle_vs_bayes.results.comparison import Effects, Findings, Scale, terms_table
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

    Notes
    -----
    Printed, or in a notebook, it shows its verdict and table. It can be pickled, and still predicts
    afterwards. Statistical trouble, such as an infinite MLE or a sampler that failed its checks,
    raises nothing: check `findings.posterior.sampling.status` before you use a posterior in a
    program.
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
                recipe = Recipe(Settings()).with_options(_options_in(self.findings))
                with stages(True) as report:
                    return self.of(join(as_pymc(model), recipe, self._draws, report))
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

        Notes
        -----
        Our r_hat, ESS, Monte Carlo errors and sensitivities are ArviZ's own. Each group is present
        when:

        `posterior`, `sample_stats`
            The posterior is proper. Variables have the model's own names; Deterministics are
            included up to 100 elements, or if they have rows.
        `log_prior`
            Likewise. In a centred hierarchy it has the top level only.
        `prior`
            Every prior can be drawn from.
        `log_likelihood`, `posterior_predictive`
            There are at most 5,000 observations, and 100 million numbers in each. Both are given
            any group effects, and leave out missing observations.
        `observed_data`
            There are at most 100,000 observations.
        `parameters`
            As `posterior`: the draws under the table's row names.

        At 5,000 observations the two large groups take a second or two, and add about 160 MB to
        `results.nc`, where an array of over 2 million numbers is kept in single precision.

        With several observed variables, as in the classifier, `az.loo` asks for `var_name=`. ArviZ
        cannot smooth weights that take only a few values, so it has no LOO where every parameter is
        discrete, and no sensitivity to a flat prior. `choose` compares such models.
        """
        if self._joined:
            self._add_pointwise(self._joined, any_size=False)
        return self._draws

    def add_pointwise(self) -> xr.DataTree:
        """Add `log_likelihood` and `posterior_predictive` to `idata` at any size, and return it.

        They take 8 bytes for each draw and observation. A loaded result needs its model for this,
        unless that is built in.
        """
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
        """Return both fits, one row for each parameter.

        Notes
        -----
        The table is unrounded, and indexed by `parameter`. Each scalar is a row: `sigma`, `beta[2]`
        or `effect[north, 2020]`.

        `mle`, `mle_se`, `mle_status`
            The likelihood's peak, its standard error from the observed information, and `ok` or why
            it is no ordinary maximum.
        `ci_lb`, `ci_ub`
            The profile-likelihood interval. An open end is `inf`, and one that the search failed to
            find is NaN.
        `map`
            The posterior's peak over all parameters at once, on their own scales. It need not be
            the peak of one parameter's curve.
        `post_mean`, `post_sd`
            The posterior's mean and SD. Where the tails are too long for them, as for a ratio, the
            report shows the median, marked.
        `cri_lb`, `cri_ub`
            The equal-tailed credible interval.
        `prior_shift`, `shape_shift`
            `(map - mle) / mle_se`, which is the priors' doing; and `(post_mean - map) / mle_se`,
            which comes from skew and averaging, though a prior's bound can make the skew.
        `ess_bulk`, `r_hat`
            ArviZ's checks on the draws.
        """
        return self.findings.summary()

    def influence(self) -> pd.DataFrame:
        """Return what the prior did to each parameter, and the reason for any missing MLE.

        Notes
        -----
        `end_shift`
            The larger move of an end of the credible interval, as a share of the flat-prior
            interval's width.
        `width_ratio`
            The credible interval's width over the confidence interval's.
        `prior_sensitivity`, `likelihood_sensitivity`
            ArviZ's power-scaling diagnostic, at powers 0.99 and 1.01, with all priors scaled
            together. In a centred hierarchy only the top level is scaled. It cannot see a prior's
            bounds, is NaN for priors that are all flat or uniform, and is unreliable if the
            weights' Pareto k is above 0.7.
        `conflict_p`
            The two-sided chance of an MLE this far out if the truth were drawn from the prior. It
            is approximate: the signed root of the profile deviance is taken to be normal, which can
            be out by a factor of two on ten observations. Where the prior is dense at its end, as a
            half-normal is at 0, the density is used in place of the tail.
        `prior_shift`, `shape_shift`
            As in `summary`.
        `mcse`
            The Monte Carlo error of the posterior mean.
        `influence`, `prior`, `mle_reason`
            The reading, the row's prior, and the reason for any status but `ok`.
        """
        return self.findings.influence()

    def ratios(self) -> pd.DataFrame:
        """Return the odds or rate ratio of each coefficient, where the model has them.

        The columns are `mle`, `ci_lb`, `ci_ub`, `post_median`, `cri_lb` and `cri_ub`. A ratio too
        extreme to hold as a number, as from a predictor in tiny units, stays on the log scale in
        the report, and is `exp(3413)` in `ratios.tex`.
        """
        return self.findings.ratios()

    def fit_checks(self) -> pd.DataFrame:
        """Return the checks of the model against the data, one row for each that applies.

        Notes
        -----
        The columns are `statistic`, `p_value` and `flagged`. With several observed variables, the
        names take the form `outliers (y)`. Each check, with its statistic:

        `dispersion`
            The residuals' variance over the model's, within any groups. Large enough to matter: 1.5
            or more, or 0.5 or less. Applies to: models with no parameter to fit the variance, such
            as Poisson, binomial, exponential, or normal with a known SD; gamma data; zero-inflated
            and truncated counts.
        `zeros`
            The number of zeros over the number expected. Large enough to matter: their odds are off
            by a factor of 1.5, and their number by 3% of the rows. Applies to: counts where a zero
            is seen or expected, unless the model has a parameter for zeros.
        `outliers`
            The farthest row's studentised residual. Large enough to matter: they enlarge the
            residuals' SD by 10%. Applies to: all but Student t and Cauchy noise, which far values
            do not harm.
        `pattern`
            The share of the residuals' variance that a curve explains. Large enough to matter: the
            curve's root mean square is 0.25 of the remaining SD, or for counts 0.25 in log rate or
            log-odds. Applies to: a numeric predictor or fitted value along which the model is not
            already free to bend.
        `spread`
            The SD of the noisiest group of rows over that of the quietest. Large enough to matter:
            1.5 or more. Applies to: continuous data with two groups of five rows, unless parameters
            let the SD differ between rows.
        `slopes`
            The factor on a coefficient's standard error, if a predictor's slope varied between
            groups. Large enough to matter: 1.25 or more. Applies to: a predictor that varies within
            a hierarchy's groups, and has one slope for all.
        `clustering`
            The same, if each label of a column had an effect. Large enough to matter: 1.25 or more,
            or 0.8 or less. Applies to: a column that the model leaves out, with five or more
            repeated labels or whole numbers.
        `autocorrelation`
            The correlation of each residual with the next. Large enough to matter: it is positive,
            and changes a standard error as much. Applies to: a single column of observations, with
            12 degrees of freedom, that is not sorted by its values.
        `proportional odds`
            The factor by which a predictor's odds ratio differs between cuts of the scale; for a
            number, over two SDs. Large enough to matter: 1.5 or more. Applies to: a cumulative
            logit, however it is written, with two cuts that have five rows on each side.
        `survival curve`
            The largest gap between the Kaplan–Meier curve and the fitted one. Large enough to
            matter: 5% of that curve's whole fall. Applies to: right-censored Weibull, exponential,
            gamma or log-normal times, with 21 events.
        `proportional hazards`
            The same, within a predictor's levels or thirds. Large enough to matter: the same.
            Applies to: right-censored Weibull or exponential times, with 14 events.

        Ratings, and outcomes that are 0 or 1, get no `dispersion`, `zeros`, `outliers` or `spread`.
        """
        return self.findings.fit_checks.table()

    def effects(self) -> pd.DataFrame:
        """Return each group effect: alone, given the MLE, and under the posterior.

        Notes
        -----
        A non-centred effect is shown once it is scaled, under the name of the `pm.Deterministic`
        that scales it.

        `unpooled`
            The effect from that group's data alone, with the other parameters at the MLE. NaN where
            those data do not settle it, as in a group with no events.
        `cond_mode`, `cond_sd`
            The peak and width of its distribution, given the data and the MLE. For a bounded effect
            the peak is taken on the log or logit scale.
        `post_mean`, `post_sd`, `cri_lb`, `cri_ub`
            Its posterior, which also allows for the uncertainty in the parameters.

        A nested or crossed effect is `unpooled` by taking away its own group's distribution, while
        all the other effects keep theirs. That is its generalised least-squares estimate, which
        `cond_mode` shrinks. It needs a normal response and independent normal groups, and is NaN
        otherwise.
        """
        return (self.findings.hierarchy or Hierarchy()).effects()

    def tests(self) -> pd.DataFrame:
        """Return each null's p-value, direction, Bayes factor and tipping point.

        Notes
        -----
        Up to 20 rows may be tested, each by itself with no correction for the others, under the
        main priors and not `prior_sets`.

        `null`
            The value tested.
        `p_value`
            Two-sided, by the same method as the confidence interval, so that the two agree.
        `prob_above`
            The posterior probability that the parameter exceeds `null`.
        `log_bf10`, `log_bf10_mcse`
            The natural log of the Bayes factor BF₁₀, and its Monte Carlo error: this model against
            the same one with the parameter fixed at `null`. Above 0 the data favour other values,
            and below 0 the null.
        `tipping_sd`
            The SD of a Normal prior, centred on `null`, at which the credible interval just reaches
            `null`. A sceptic with a smaller SD would remain unconvinced.
        `note`
            Why any of these is NaN.

        These are missing when:

        The Bayes factor, under a default prior
            The row has no prior for testing, is collinear with others, or the likelihood has no
            bound.
        The Bayes factor, under your own prior
            Any prior is improper, or the tested one is not known to integrate to 1.
        The Bayes factor and the tipping point
            The row is derived, is a group effect, shares a joint prior or an ordering with other
            elements, or is in a prior Potential. Or the evidence cannot be found.
        The tipping point
            The interval holds the null under any SD, the null is at the end of the range, or the
            parameter is discrete.
        The p-value
            The row is discrete, or has no MLE and no interval. Or another parameter drops out of
            the likelihood under the null, as the place of a change of 0 does, so that no chi-square
            applies.

        A null that names no row, lies outside the row's range or makes the data impossible is
        refused before any sampling. To get a Bayes factor for an odds ratio of 1, test its
        coefficient at 0.
        """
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

        Notes
        -----
        This needs no new draws. Each mean is a derived row, in the columns `mle`, `ci_lb`, `ci_ub`,
        `post_mean`, `cri_lb` and `cri_ub`. The notes also say why the posterior's columns are
        empty, and give the median where a few far draws rule `post_mean`. A predictor with the name
        of a column, such as `mle`, is `mle_` in the index. How the average is taken:

        A number
            At its quartiles, or at `at=[1, 2]`, whose values `contrasts` then compares. If the
            quartiles coincide, at that value and up to five others, or else the others' quartiles.
            A number with only two values has two levels. `at={"years": 1}` holds another predictor.
        `log(y)`, `log2(y)` or `log10(y)`
            The geometric mean of `y`. Any other response stays on its own scale.
        Group terms
            Over the population of groups, or with `groups="typical"` for effects of 0.
        Trials or frequency weights
            Weighted by them.
        Classes
            Of each class's probability.
        Many distinct rows
            Over a seeded sample, spread evenly over the fitted values: 1,000 to 5,000 rows, or more
            in a linear model.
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

        Notes
        -----
        The rows are `B - A` for each later and earlier level, or `B / A` with `scale="ratio"`. Past
        eight levels, each is set against the reference. The columns are those of `means`, with
        `p_value`, `p_adjusted` and `prob_above`.

        `p_adjusted` is Tukey's under normal noise if every pair has a test, and otherwise Holm's.
        Intervals are not adjusted.

        A ratio has the p-value of the difference, since their null is the same. Where a risk or a
        rate is estimated as 0, a ratio is 0 (`boundary`) or `infinite`, and only 0 / 0 is
        `unidentified`.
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
        """Return each term's type II test, beside the default Bayes factor for keeping it.

        Notes
        -----
        Any interaction that holds the term is absent from both models. The columns are `df`,
        `p_value` and `log_bf10`.

        These are F tests with the whole model's error under normal noise, and otherwise
        likelihood-ratio tests. With group terms, in any family, the report's F is the likelihood
        ratio D rescaled by the cutoff for few groups: (exp(D / m) − 1) ν / df, on df and ν degrees
        of freedom. In general that is approximate. The Bayes factors use the default prior for
        testing, whatever priors were given.
        """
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

        Notes
        -----
        What is reused, when these change:

        `null`, `focus`, `by`
            Both fits.
        `priors`, `draws`, `chains`, `idata`
            The maximum, its intervals and the checks on the model.
        `prior_sets`
            Those, and the main draws.
        `var_names`, `derived`, `ci_prob`, `start`
            The draws.

        A loaded result has only the columns that its model used, so checks that are run again
        cannot look for clusters in the others. Priors that were given as objects are not saved, so
        they are asked for again.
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

        Notes
        -----
        The rows need the predictors only, with no missing value and no category that the fitted
        rows lack. For a file, the column `row` is each prediction's line.

        `mle`, `ci_lb`, `ci_ub`
            The expected response at the MLE, with a confidence interval by the delta method on the
            link's scale. It is exact for a linear model.
        `plug_in_lb`, `plug_in_ub`
            Where a new observation would fall if the MLE were the truth.
        `pi_lb`, `pi_ub`
            Under normal noise, the classical t prediction interval.
        `post_mean`, `cri_lb`, `cri_ub`
            The posterior of the expected response.
        `predictive_lb`, `predictive_ub`
            The posterior predictive interval for a new observation.

        Intervals for a new observation are given for normal, Student t, Poisson and negative
        binomial responses. The classifier has a row for each class: `mle` is the plug-in
        probability, and `post_mean` the posterior predictive one. A prediction that the data do not
        determine is NaN, and one along an infinite MLE has no interval. For a profile interval on a
        prediction, write it as a derived row.

        With group terms, a row's group is *known* if the fitted rows have its label. It is *new* if
        they do not, or if the cell is empty or the column absent. The column `new_groups` names the
        groupings in which each row is new; a row can be known in one and new in another.

        `mle`
            In a known group: at the MLE, with the group's effects at their conditional modes. In a
            new group: at the MLE, with effects of 0: a typical group. With a log or logit link,
            that is not the average over groups.
        `ci_lb`, `ci_ub`
            In a known group: for that group's expected response. Allows for doubt about the
            parameters and about its effects. In a new group: for the typical group's. Allows for
            doubt about the parameters only.
        `post_mean`, `cri_lb`, `cri_ub`
            In a known group: the posterior of the same quantity. In a new group: likewise, so
            without the spread between groups.
        `plug_in_lb`, `plug_in_ub`
            In a known group: a new observation if the MLE were the truth: noise, and the effects'
            spread given the data. In a new group: noise, and the whole spread between groups.
        `pi_lb`, `pi_ub`
            In a known group: under normal noise: the same, and doubt about the parameters. In a new
            group: likewise.
        `predictive_lb`, `predictive_ub`
            In a known group: a new observation, over the posterior of the parameters and the
            group's effects. In a new group: over the posterior of the parameters, with the effects
            drawn anew.

        `ci` and `pi` use the coefficients' cutoff for few groups. Each end is the farthest that any
        group SDs allow, out of a few dozen sets that the data do not rule out. So a known group's
        `ci` allows for an effect of its own even where the SD is estimated as 0, and a new group's
        is within a few percent of the profile interval of the same quantity. With a log or logit
        link, a known group's effects are taken as normal around their modes, and the plug-in
        interval is simulated. If a model of your own predicts from other latent variables, `mle`
        has them at their modes and gets no intervals. With `latent=[]`, group terms are predicted
        from the posterior alone.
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

        Notes
        -----
        A panel is 3.5 inches wide, PDF files embed TrueType fonts, and up to 60 rows may be shown.
        Asking for a kind that the result lacks lists those that it has. The confidence bands of
        `data` are by the delta method.

        `parameters`
            The likelihood has its own axis and peaks at 1: it compares values and is not a
            probability over them. Prior and posterior share the density axis, so a weak prior is a
            low, flat line. The posterior's curve is smoothed from the draws, or exact if the model
            has one parameter. Discrete parameters get bars.
        `prior-sets`
            One row for each named set of priors, under the same likelihood, with its prior dashed.
        `intervals`
            Both intervals of each parameter, with the ends written out.
        `data`, `predicted`, `class-probabilities`
            A regression, any other model or the classifier, against its data. The plug-in
            prediction treats the MLE as the truth; the posterior predictive also carries the doubt
            about the parameters.
        `pair`
            Contours of relative likelihood over the posterior draws. Past a correlation of 0.99,
            the vertical axis is the combination of the two that the data fix.
        `sensitivity`
            The posterior with the prior, or the likelihood, raised to the powers 0.8 and 1.25.
            Sensitivities from 0.05 up are flagged, and a Pareto k above 0.7 makes them unreliable.
            A flat or uniform prior is unchanged by any power, so it gets no such check. The report
            draws it if a sensitivity is flagged.
        `bayes-factor`, `tipping`
            A tested value's Bayes factor and credible interval, as the prior widens.
        `pooling`, `residuals`, `effects`
            The group effects, and the checks on the rows and on those effects.
        `traces`
            The chains of the parameter with the smallest bulk ESS, or of three if the sampler
            failed.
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
        """Write the report and every export to a folder.

        Notes
        -----
        `report.html`
            The report in one file. It needs no network, and is laid out for phones and for print.
        `report.docx`
            The first page and the methods, for Word: tables that you can edit, and each figure as
            one picture with its legend, at 200 dpi. A name in a figure needs an installed font that
            has its characters.
        `report.md`, `figures/`
            The same report in Markdown, with SVG figures.
        `summary.csv`
            The summary table.
        `influence.csv`
            What the prior did to each parameter.
        `summary.json`
            The verdict, the settings, the sampler's status, and under `parameters` the columns of
            both tables.
        `arviz_summary.csv`
            ArviZ's own table, under the model's variable names. Absent when the posterior is
            improper.
        `fit_checks.csv`
            The checks on the model.
        `tests.csv`
            The tests, if any value was tested.
        `ratios.csv`
            Odds or rate ratios, if the model has them.
        `means.csv`, `contrasts.csv`, `contrast_ratios.csv`, `terms.csv`
            The focus's tables, if it is a predictor that you asked for. The contrasts are there
            whenever the verdict uses them.
        `effects.csv`
            The group effects, if there are any.
        `prior_sets.csv`
            The summary under each named set of priors, if any were given.
        `predictions.csv`
            Predictions for new rows, if any were asked for.
        `summary.tex`, `prior_sets.tex` and so on
            Each CSV file that has rows, as a LaTeX `tabular`. They need `booktabs`.
        `tables/table-1.tex` and so on
            Each table of the page, in order and as shown there.
        `results.nc`
            The whole result. `mvb.load(folder)` needs only this file.

        In CSV files a missing number is an empty cell and an infinite one is `inf`. Text that a
        spreadsheet would run as a formula gets a leading apostrophe, and a file with non-ASCII text
        starts with a UTF-8 byte-order mark. `summary.json` is strict JSON: a missing number is
        `null`, and an infinite one is the string `"Infinity"` or `"-Infinity"`.

        `results.nc` opens with `arviz.from_netcdf`. Beside the groups of `idata`, it has:

        Root attributes
            `mle_vs_bayes_format` (now 3), `seed`, and the library `versions` as JSON.
        `summary`
            The summary table, one variable per column.
        `parameters`
            `value` by chain, draw and `parameter`: the draws under the table's row names.
        `prior_sets`
            The same for each set of `priors`, if any.
        `power_scaling`
            Each draw's total `log_prior` and `log_likelihood`, if sensitivity was computed.
        `recipe`
            The options, and for a built-in model **the data** in the columns that it used.
        `findings`
            `json`: the records of `mle_vs_bayes/results/comparison.py` as UTF-8 bytes, with `NaN`
            and `Infinity` as numbers.

        An improper posterior has no draws, so its file has none of their groups.

        A hidden file, `.mle-vs-bayes-report`, holds the checksum of each file written. Saving again
        replaces those files and removes the ones no longer needed. Any other file is never touched,
        nor is one that you have edited; if it is in the way, the run stops and names it. An error
        or Ctrl-C leaves the earlier report whole. Runs that save to one folder take turns.
        """
        from mle_vs_bayes.render.comparison.exports import save

        save(self._reported, with_recipe(self.idata, self._recipe), Path(out), predictions)

    def __repr__(self) -> str:
        from mle_vs_bayes.render.comparison.terminal import as_text

        return as_text(self.findings)

    def _repr_html_(self) -> str:
        from mle_vs_bayes.render.comparison.report import notebook_html

        return notebook_html(self.findings)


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
