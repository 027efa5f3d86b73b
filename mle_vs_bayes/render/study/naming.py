"""A study with its rows under the names that a report's first page gives them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import pandas as pd

from mle_vs_bayes.render.page.naming import log_scale, retold, rows_in_words, shown
from mle_vs_bayes.render.study.view import View


def in_words(view: View) -> View:
    """Return the view to make sentences, tables and figures from. The files keep the names."""
    design, about = view.design, view.design.description
    rows = [*design.parameters, *design.fixed, *design.drawn, *(t.name for t in about.terms)]
    rows = list(dict.fromkeys([*rows, *design.from_mle, *design.settings.priors, design.swept]))
    words = dict(zip(rows, rows_in_words(about, rows), strict=True))
    for row in words.keys() & {*about.coefficients, "Intercept"}:
        # A true value follows the name, and "arm: 1 vs 0 = 3" is hard to read.
        bracketed = re.sub(r"^([^×]+): ([^×]+ vs [^×]+)$", r"\1 (\2)", words[row])
        words[row] = (bracketed + log_scale(about)).replace(") (log ", ", log ")

    def each(names: Sequence[str]) -> tuple[str, ...]:
        return tuple(words.get(name, name) for name in names)

    def keyed[Value](values: Mapping[str, Value]) -> dict[str, Value]:
        return dict(zip(each(list(values)), values.values(), strict=True))

    def table(replicates: pd.DataFrame) -> pd.DataFrame:
        return replicates.assign(parameter=replicates["parameter"].map(words))

    description = replace(
        about,
        terms=tuple(replace(term, name=words[term.name]) for term in about.terms),
        coefficients=each(about.coefficients),
        notes=tuple(retold(about, note) for note in about.notes),
    )
    needed = (
        replace(
            one,
            parameter=words[one.parameter],
            arms={shown(about, arm): n for arm, n in one.arms.items()},
        )
        for one in design.needed
    )
    design = replace(
        design,
        description=description,
        settings=replace(design.settings, priors=keyed(design.settings.priors)),
        parameters=each(design.parameters),
        discrete=each(design.discrete),
        fixed=keyed(design.fixed),
        from_mle=each(design.from_mle),
        drawn=each(design.drawn),
        swept=words[design.swept],
        null=keyed(design.null),
        estimated=each(design.estimated),
        prejudged=keyed(design.prejudged),
        needed=tuple(needed),
    )
    return View(design, table(view.replicates), None if view.looks is None else table(view.looks))
