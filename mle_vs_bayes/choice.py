"""Compare several models of the same observations, by the criteria of both schools."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mle_vs_bayes import defaults
from mle_vs_bayes.comparison import Comparison
from mle_vs_bayes.errors import InputError
from mle_vs_bayes.fit.context import fitting
from mle_vs_bayes.fit.evidence.choice.criteria import score, with_differences
from mle_vs_bayes.fit.evidence.choice.model_evidence import with_evidence
from mle_vs_bayes.fit.evidence.choice.nesting import nested_test
from mle_vs_bayes.fit.evidence.fitted import Fitted
from mle_vs_bayes.fit.evidence.observations import common_scale, count_observations
from mle_vs_bayes.fit.model.adapters.bambi_models import AnyModel, as_pymc
from mle_vs_bayes.fit.model.adapters.prior_objects import PriorLike
from mle_vs_bayes.fit.model.quantities import parameter_quantities
from mle_vs_bayes.fit.pipeline import Pipeline, prepare
from mle_vs_bayes.progress import Progress, stages
from mle_vs_bayes.render.choice.verdict import verdict_block
from mle_vs_bayes.results.choice import Candidate, ChoiceFindings
from mle_vs_bayes.results.settings import Settings


@dataclass(frozen=True, repr=False, eq=False)
class Choice:
    """Several models, each with the criteria of both schools. `findings` has every number."""

    findings: ChoiceFindings

    def summary(self) -> pd.DataFrame:
        """Return every criterion, one row for each model.

        Notes
        -----
        `n_parameters`
            What the likelihood can tell apart, as R counts: `sigma` counts, collinear terms count
            once, and group effects not at all.
        `log_likelihood`, `aic`, `bic`
            At the MLE, with group effects integrated out. BIC's n is the number of observations,
            the same for every model: a count out of many trials is one, and so is a row of a
            multivariate variable. A row with a whole weight from Bambi's `weighted` counts that
            many times, in LOO too.
        `p_value`
            Against the model before, if the two are nested: the F test with normal noise, or with
            the cutoff for few groups, and otherwise the likelihood ratio. One more group SD, or a
            negative binomial against a Poisson, gets the mixture of chi-squares.
        `elpd_loo`, `elpd_loo_se`
            ArviZ's leave-one-out cross-validation. With group effects it predicts a new row of a
            known group. There is none for a likelihood Potential, or for a series with one joint
            density, such as `pm.AR`.
        `log_evidence`, `log_evidence_mcse`
            The likelihood averaged over the priors. Differences are log Bayes factors. If any model
            keeps a wide default prior, only differences are defined, and the first model that has a
            value is set to 0. A prior of your own must be known to integrate to 1: a flat one, a
            `CustomDist`, a Potential, an ordering and PyMC's `CAR` and `ICAR` are not.

        A model has no AIC, BIC or p-value if its integral over the group effects could not be
        checked, or if its likelihood includes a `CAR` or `ICAR` density, from which PyMC leaves out
        a constant.
        """
        return self.findings.summary()

    def diagnostics(self) -> pd.DataFrame:
        """Return each model's gap to the best LOO, its Pareto k, and why any number is missing."""
        return self.findings.diagnostics()

    def verdict(self) -> list[str]:
        """Return the answer in plain sentences.

        Notes
        -----
        A clear margin is more than twice its standard error, and at least 2 in AIC or BIC, 4 in
        LOO, or a Bayes factor of 3. AIC's standard error comes from the differences, observation by
        observation, in the log-likelihoods at the MLEs. There is none with group effects, and BIC
        has none. LOO has no say where the model that it prefers has a high Pareto k, nor with a
        lead under 0.3, which other draws could reverse. Where the criteria disagree, each is quoted
        against a model that another prefers.
        """
        return verdict_block(self.findings).as_text()

    def save(self, out: str | Path) -> None:
        """Write the report and every export to a folder."""
        from mle_vs_bayes.render.choice.report import save

        save(self.findings, Path(out))

    def __repr__(self) -> str:
        from mle_vs_bayes.render.choice.terminal import show
        from mle_vs_bayes.render.page.console import captured

        return captured(lambda console: show(self.findings, console))

    def _repr_html_(self) -> str:
        from mle_vs_bayes.render.choice.report import notebook_html

        return notebook_html(self.findings)


def choose(
    models: Mapping[str, AnyModel | Comparison],
    *,
    nested: bool | None = None,
    priors: Mapping[str, PriorLike] | None = None,
    potentials: Mapping[str, str] | None = None,
    ci_prob: float = defaults.CI_PROB,
    seed: int = defaults.SEED,
    draws: int = defaults.DRAWS,
    chains: int = defaults.CHAINS,
    progress: Progress = True,
) -> Choice:
    """Compare two to eight models of the same observations.

    Parameters
    ----------
    models
        By name, models or results of `compare`. A result keeps its own settings and draws.
    nested
        Whether each model is a special case of its neighbour, as a p-value needs. By default it
        is read from the regressions' designs, and other models get none.
    priors, potentials
        As in `compare`. Each applies to every model that has its name.
    ci_prob
        One minus the level at which the verdict calls a p-value significant.
    seed, draws, chains, progress
        As in `compare`.

    Raises
    ------
    InputError
        Before any sampling, if the models are not of the same observations.

    Notes
    -----
    Models with different rows, different values or another order are refused, as is a count against
    a density, or a censored or hurdle model against one with no such point masses, even where the
    censoring is written by hand in a `CustomDist`. A likelihood Potential is taken on trust, and
    needs one element for each observation. The command line fits the rows that all its formulas can
    use, and says so. A formula such as `log(y) ~ x` is compared with `y ~ x` on the scale of `y`,
    with the Jacobian.

    Regressions that declare their design, built in, Bambi's or your own, know whether they are
    nested. For other models say so, with `nested=True` or `--nested`. Each parameter that only the
    larger has is then tried at 0, at 1 and at the ends of its range. If that gives the smaller
    model, an end gets the mixture of chi-squares, and there is no p-value if another parameter
    drops out there. Two models with equally many parameters get no p-value.

    Under default priors, what two models share has the same prior in both. Their Bayes factor
    depends on what they differ in:

    Nothing but how they are written
        1, unless that changes what a prior of yours says, as centring a column does to the
        intercept's. Among three or more models, the verdict lets the first stand for both.
    Terms of the formula
        Under the prior for testing, so that one more coefficient gets what `null=` gives it. If
        neither is nested in the other, each is tested against the terms that they share, whatever
        those terms' priors.
    A correlation of group effects
        The ratio of their evidences, under its uniform default.
    Parameters whose priors you gave, or the family alone, as `linear` and `robust` do
        The ratio of their evidences, with the shared default coefficients flat.
    A group SD, `alpha`, a curve, the link or the response's scale, or one is written by hand
        None, until you give the priors that the `note` names.

    Three or more models are joined by the Bayes factors between the pairs that differ least, and
    among those the pairs with the best BIC. Any other pair's is the product along the way, which
    can differ from what those two would get alone: each step has a Cauchy of its own. The order of
    the models does not matter. If they cannot all be joined, the evidence covers the set with the
    best BIC, and has no say in the headline if it leaves out a model that another criterion
    prefers.
    """
    if not (isinstance(models, Mapping) and 2 <= len(models) <= defaults.MOST_MODELS):
        raise InputError(
            f"choose takes 2 to {defaults.MOST_MODELS} models by name, as in "
            "{'line': line, 'curve': curve}."
        )
    named = {str(name): model for name, model in models.items()}
    if len(named) < len(models):
        raise InputError("Two of the models have the same name.")
    settings = Settings(ci_prob=ci_prob, seed=seed, draws=draws, chains=chains)
    settings.check()
    with fitting(), stages(progress) as report:
        report("Reading the models")
        ready = _prepared(named, settings, priors or {}, potentials or {})
        first, *rest = _candidates(ready, nested, report)
    notes = [n for n in first.description.notes if all(n in m.description.notes for m in rest)]
    shared = replace(
        first.description, title="Which model?", intro="", notes=tuple(notes), terms=(), seed=seed
    )
    return Choice(ChoiceFindings(shared, (first, *rest), ci_prob))


def _candidates(
    ready: Mapping[str, Fitted | Pipeline], nested: bool | None, report: Callable[[str], object]
) -> list[Candidate]:
    """Fit the models that need it, score them all, and test each against the one before."""
    factors = {
        name: (one.pipeline if isinstance(one, Fitted) else one).likelihood.factors
        for name, one in ready.items()
    }
    jacobians, observations = common_scale(factors), max(map(count_observations, factors.values()))
    fits, scored = {}, {}
    for name, one in ready.items():
        report(f"Fitting {name}")
        if not isinstance(one, Fitted):
            one = Fitted(one, mle := one.maximise(intervals=False), one.sample(mle))
        fits[name], scored[name] = one, score(name, one, jacobians[name], observations)
    report("Weighing the evidence")
    totals = {name: float(np.sum(logs)) for name, logs in jacobians.items()}
    first, *rest = with_evidence(with_differences(scored), fits, totals)
    tests = [
        nested_test(fits[a], fits[b], nested, totals[b] - totals[a]) for a, b in pairwise(fits)
    ]
    return [first, *(replace(model, p=p) for model, p in zip(rest, tests, strict=True))]


def _prepared(
    models: Mapping[str, AnyModel | Comparison],
    settings: Settings,
    priors: Mapping[str, PriorLike],
    potentials: Mapping[str, str],
) -> dict[str, Fitted | Pipeline]:
    """Prepare each model with those priors and Potentials that it has. A result is ready."""
    ready: dict[str, Fitted | Pipeline] = {}
    for name, model in models.items():
        try:
            if not isinstance(model, Comparison):
                ready[name] = _pipeline(as_pymc(model), settings, priors, potentials)
            else:
                ready[name] = model.fitted
        except InputError as error:
            raise InputError(f"In the model {name!r}: {error}") from None
    used = [one.settings for one in ready.values() if isinstance(one, Pipeline)]
    for key in (*priors, *potentials):
        if not any(key in {**own.priors, **(own.potentials or {})} for own in used):
            raise InputError(
                f"None of the models to be fitted has a parameter or Potential {key!r}."
            )
    return ready


def _pipeline(
    model: Any, settings: Settings, priors: Mapping[str, PriorLike], potentials: Mapping[str, str]
) -> Pipeline:
    if getattr(model, "free_RVs", None) == []:
        raise InputError(
            "It has no parameter. To test a fixed value, give the other model a null=."
        )
    own = [potential.name for potential in getattr(model, "potentials", ())]
    roles = {name: role for name, role in potentials.items() if name in own}
    pipeline = prepare(model, replace(settings, potentials=roles))
    factors = pipeline.likelihood.factors
    names = {*factors.values, *(q.name for q in parameter_quantities(factors) if priors)}
    chosen = {name: prior for name, prior in priors.items() if name in names}
    return replace(pipeline.with_priors(chosen), settings=replace(pipeline.settings, priors=chosen))
