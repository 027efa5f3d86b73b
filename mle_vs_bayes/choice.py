"""Compare several models of the same observations, by the criteria of both schools."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mle_vs_bayes import defaults
from mle_vs_bayes.comparison import Comparison
from mle_vs_bayes.errors import InputError, list_choices
from mle_vs_bayes.fit.context import fitting
from mle_vs_bayes.fit.evidence.criteria import score, with_differences
from mle_vs_bayes.fit.evidence.fitted import Fitted
from mle_vs_bayes.fit.evidence.nesting import nested_test
from mle_vs_bayes.fit.evidence.observations import common_scale
from mle_vs_bayes.fit.model.quantities import parameter_quantities
from mle_vs_bayes.fit.pipeline import Pipeline, prepare
from mle_vs_bayes.render.choice.verdict import verdict_block
from mle_vs_bayes.render.page.escaping import plain
from mle_vs_bayes.results.choice import ChoiceFindings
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
    models: Mapping[str, Any],
    *,
    nested: bool | None = None,
    priors: Mapping[str, Any] | None = None,
    potentials: Mapping[str, str] | None = None,
    ci_prob: float = defaults.CI_PROB,
    seed: int = defaults.SEED,
    draws: int = defaults.DRAWS,
    chains: int = defaults.CHAINS,
    progress: Callable[[str], object] | None = None,
) -> Choice:
    """Compare two to eight models of the same observations.

    Parameters
    ----------
    models
        By name, models or results of `compare`. A result keeps its own settings and draws.
    nested
        Whether each model is a special case of its neighbour, as a p-value needs. By default the
        built-in regressions know, and other models get none.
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
    named, report = (
        {str(name): model for name, model in models.items()},
        progress or (lambda _: None),
    )
    if len(named) < len(models):
        raise InputError("Two of the models have the same name.")
    settings = Settings(ci_prob=ci_prob, seed=seed, draws=draws, chains=chains)
    settings.check()
    with fitting():
        report("Reading the models")
        ready = _prepared(named, settings, priors or {}, potentials or {})
        pipelines = {
            n: one.pipeline if isinstance(one, Fitted) else one for n, one in ready.items()
        }
        jacobians = common_scale({n: p.likelihood.factors for n, p in pipelines.items()})
        fits, scored = {}, {}
        for name, one in ready.items():
            report(f"Fitting {name}")
            if not isinstance(one, Fitted):
                one = Fitted(one, mle := one.maximise(intervals=False), one.sample(mle))
            fits[name], scored[name] = one, score(name, one, jacobians[name])
        first, *rest = with_differences(scored)
        tests = [
            nested_test(fits[a], fits[b], nested, float(np.sum(jacobians[b] - jacobians[a])))
            for a, b in pairwise(fits)
        ]
    candidates = first, *(replace(model, p=p) for model, p in zip(rest, tests, strict=True))
    notes = [n for n in first.description.notes if all(n in m.description.notes for m in rest)]
    shared = replace(
        first.description, title="Which model?", intro="", notes=tuple(notes), terms=(), seed=seed
    )
    return Choice(ChoiceFindings(shared, candidates, ci_prob))


def _prepared(
    models: Mapping[str, Any],
    settings: Settings,
    priors: Mapping[str, Any],
    potentials: Mapping[str, str],
) -> dict[str, Fitted | Pipeline]:
    ready: dict[str, Fitted | Pipeline] = {}
    known: dict[str, Sequence[str]] = {"prior": [], "Potential": []}
    for name, model in models.items():
        if isinstance(model, Comparison):
            if model.fitted is None:
                raise InputError(
                    f"The result {name!r} was saved or pickled, so it no longer holds its model. "
                    "Pass the model, or compare(model, idata=result.idata) to keep its draws."
                )
            ready[name] = model.fitted
            continue
        own = [potential.name for potential in getattr(model, "potentials", None) or ()]
        roles = {key: role for key, role in potentials.items() if key in own}
        try:
            pipeline = prepare(model, replace(settings, potentials=roles))
            factors = pipeline.likelihood.factors
            rows = (
                [*factors.values, *(q.name for q in parameter_quantities(factors))]
                if priors
                else []
            )
            chosen = {key: prior for key, prior in priors.items() if key in rows}
            ready[name] = replace(
                pipeline.with_priors(chosen), settings=replace(pipeline.settings, priors=chosen)
            )
        except InputError as error:
            fixed = getattr(model, "free_RVs", None) == []
            hint = " To test a fixed value, give the other model a null=." * fixed
            raise InputError(f"In the model {name!r}: {error}{hint}") from None
        known = {"prior": [*known["prior"], *rows], "Potential": [*known["Potential"], *own]}
    for kind, given in (("prior", priors), ("Potential", potentials)):
        for key in (key for key in given if key not in known[kind]):
            choices = list_choices(key, dict.fromkeys(known[kind])) if known[kind] else ""
            raise InputError(
                f"The {kind} for {key!r} fits none of the models to be fitted. {choices}".strip()
            )
    return ready
