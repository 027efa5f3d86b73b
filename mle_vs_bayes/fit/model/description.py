"""The account of a model that goes with its results: its terms, its data and the software."""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from importlib.metadata import version
from typing import Any

import numpy as np

from mle_vs_bayes.annotation import annotation_of
from mle_vs_bayes.fit.model.families import describe
from mle_vs_bayes.fit.model.priors.replacement import Priors
from mle_vs_bayes.fit.model.quantities import quantities_of
from mle_vs_bayes.fit.model.ranges.bounds import ends_of, stated_bounds
from mle_vs_bayes.inputs.model_files.flags import flag, spell
from mle_vs_bayes.results.comparison import Description, Term
from mle_vs_bayes.results.settings import Settings

LIBRARIES = ("mle-vs-bayes", "pymc", "pytensor", "nutpie", "arviz", "numpy", "scipy")
MOST_PRIORS_LISTED = 12  # More labelled elements than this with one prior share a line.


def describe_model(priors: Priors, *, command: str, seed: int) -> Description:
    """List what was taken as prior and what as likelihood, with what the model says of itself."""
    factors = priors.original
    model, about = factors.model, annotation_of(factors.model)
    terms = []
    for name in factors.values:
        texts = priors.texts(name)
        if len(set(texts)) == 1 and (name not in about.labels or len(texts) > MOST_PRIORS_LISTED):
            terms.append(Term(name, texts[0], "prior", len(texts)))
        else:
            quantities = quantities_of(factors, name)
            terms += [
                Term(q.name, text, "prior", 1) for q, text in zip(quantities, texts, strict=True)
            ]
    for rv in model.observed_RVs:
        label = about.labels.get(rv.name, [rv.name])[0]
        size = np.size(factors.observed_values.get(rv.name, ()))
        terms.append(Term(label, describe(rv, model)[0], "likelihood", size))
    for name, role in factors.roles.items():
        terms.append(Term(name, "Potential", "prior" if role == "prior" else "likelihood"))
    if about.rows_used is None:
        sizes = (len(np.atleast_1d(y)) for y in factors.observed_values.values())
        rows_used = sum(sizes) or factors.observations
    else:
        rows_used = about.rows_used - factors.observations_dropped
    return Description(
        title=about.title or model.name or "Maximum likelihood and the posterior",
        intro=about.intro,
        source=about.source,
        notes=tuple(about.notes),
        rows_used=rows_used,
        rows_dropped=about.rows_dropped + factors.observations_dropped + len(about.summary_rows),
        summary_rows=tuple(about.summary_rows),
        terms=tuple(terms),
        priors_from_data=about.priors_from_data,
        coefficients=about.design.slopes,
        interactions={
            row: others
            for term in about.design.terms
            if (others := about.design.partners(term))
            for row in term.rows
        },
        ratio=about.design.ratio,
        model=about.kind,
        link=about.design.link,
        formula=about.design.formula,
        counts={noun: int(number) for noun, number in about.counts.items()},
        names=dict(about.rename),
        levels={column: dict(words) for column, words in about.levels.items()},
        hand_written=about.build is None,
        derived={about.labels[name][0]: text for name, text in about.derived.items()},
        bounds={row.name: ends for row, ends in stated_bounds(factors).items()},
        command=command,
        seed=seed,
        versions={library: version(library) for library in LIBRARIES},
    )


def command_line(
    verb: str, recipe: Sequence[str], own: Mapping[str, Any], settings: Settings, defaults: Settings
) -> str:
    """Return the command that repeats a run, with its `own` flags, or nothing if none can."""
    repeated = {
        "--prior": settings.priors,
        **own,
        "--var": _listed(settings.var_names or ()),
        "--derive": settings.derived or {},
        "--potential": settings.potentials or {},
        "--bounds": {
            name: ":".join(str(end).removesuffix(".0") for end in ends_of(name, given))
            for name, given in (settings.bounds or {}).items()
        },
        "--latent": [] if settings.latent is None else _listed(settings.latent) or ["none"],
    }
    numbers = {
        flag(name): (getattr(settings, name), getattr(defaults, name))
        for name in ("ci_prob", "seed", "draws", "chains")
    }
    words = ["mle-vs-bayes", verb, *recipe, *spell(repeated, numbers)]
    all_text = all(isinstance(prior, str) for prior in settings.priors.values())
    return shlex.join(words) if recipe and all_text and not settings.start else ""


def _listed(names: Iterable[str] | str) -> list[str]:
    return [names] if isinstance(names, str) else list(names)
