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
from mle_vs_bayes.render.page.escaping import plain
from mle_vs_bayes.results.choice import Candidate, ChoiceFindings
from mle_vs_bayes.results.settings import Settings


@dataclass(frozen=True, repr=False, eq=False)
class Choice:
    """Several models, each with the criteria of both schools. `findings` has every number."""

    findings: ChoiceFindings

    def summary(self) -> pd.DataFrame:
        """Return every criterion, one row for each model."""
        return self.findings.summary()

    def diagnostics(self) -> pd.DataFrame:
        """Return each model's gap to the best LOO, its Pareto k, and why any number is missing."""
        return self.findings.diagnostics()

    def verdict(self) -> list[str]:
        """Return the answer in plain sentences."""
        return [plain(paragraph) for paragraph in verdict_block(self.findings).paragraphs]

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
