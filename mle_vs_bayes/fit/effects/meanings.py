"""What each row of the table measures, read from the design matrix and not from the rows' names."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from mle_vs_bayes.annotation import Annotation, Term, annotation_of
from mle_vs_bayes.fit.evidence.design_matrices import coefficient_matrices, matrix_of
from mle_vs_bayes.fit.model.factors import FactoredModel
from mle_vs_bayes.fit.predictive.grid import is_number, text
from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.results.comparison import Description, Meaning

_LOGARITHM = re.compile(r"(?:np\.)?log(2|10)?\(([^()]*(?:\([^()]*\)[^()]*)*)\)")


def with_meanings(description: Description, factors: FactoredModel) -> Description:
    """Add the facts that the verdict's first sentence is made from."""
    about = annotation_of(factors.model)
    design, response = about.design, about.response or _response(about, factors)
    response, log_base = logarithm_of(about, response) or (response, 0.0)
    return replace(
        description,
        response=response,
        log_base=float(log_base),
        predictors=tuple(dict.fromkeys(c for term in design.terms for c in term.columns)),
        meanings=_meanings(factors),
        counts=description.counts or _events(about, factors),
        groups={g.grouping: len(np.unique(matrix_of(factors, g.index))) for g in design.groups},
    )


def _response(about: Annotation, factors: FactoredModel) -> str:
    if about.predictor and "trials" not in about.design.extras:
        label = about.predictor.response
        return label[2:-1] if label.startswith("P(") else label
    name = about.design.response or next(iter(factors.observed_values), "")
    return about.labels.get(name, [name])[0]


def _events(about: Annotation, factors: FactoredModel) -> dict[str, int]:
    """Count the events of a regression on odds, and any trials that they are out of."""
    design = about.design
    if design.ratio != "odds ratio" or design.response not in factors.observed_values:
        return {}
    y, weights = factors.observed_values[design.response], about.weights
    if "trials" in design.extras:
        trials = matrix_of(factors, design.extras["trials"])
        return {"event": int(y.sum()), "trial": int(trials.sum())}
    return {"event": int(y.sum())} if np.isin(y, (0, 1)).all() and not weights else {}


def _meanings(factors: FactoredModel) -> dict[str, Meaning]:
    """Return what the model declares, and each coefficient that is one step in one predictor."""
    about, found = annotation_of(factors.model), dict[str, Meaning]()
    rows = about.predictor.rows if about.predictor else about.covariates
    names = [row for term in about.design.terms for row in term.rows]
    matrices = list(coefficient_matrices(factors).values()) if names else []
    shapes = {len(X) for X in matrices}, sum(X.shape[1] for X in matrices)
    if rows is not None and shapes == ({len(rows)}, len(names)):
        columns = dict(zip(names, (x for X in matrices for x in X.T), strict=True))
        for term in about.design.terms:
            if _stands_alone(term, about.design.terms) and term.columns[0] in rows:
                X = np.transpose([columns[row] for row in term.rows])
                found |= _steps(term, X, rows[term.columns[0]])
    own = {row: Meaning(m) if isinstance(m, str) else m for row, m in about.meanings.items()}
    # A ratio may name the coefficient whose step it is for, as a hazard ratio does.
    for row, meaning in own.items():
        if meaning.ratio and meaning.predictor in names:
            step = found.get(meaning.predictor)
            plain = step and step.step == 1 and not step.of_logarithm
            other = Meaning(f"the {meaning.ratio} for {meaning.predictor}")
            own[row] = replace(step if step and plain else other, ratio=meaning.ratio)
    return found | own


def _stands_alone(term: Term, terms: Sequence[Term]) -> bool:
    """Is it all of one predictor's effect, but for interactions? Beside its square, x is not."""
    if len(term.columns) != 1 or term.intercept:
        return False
    return all(t is term or t.contains(term) for t in terms if term.columns[0] in t.columns)


def logarithm_of(about: Annotation, response: str) -> tuple[str, float] | None:
    """Return what the response is the log of, and the natural log of the base."""
    found = _LOGARITHM.fullmatch(response)
    if not (found and about.transformed and about.design.link == "identity"):
        return None
    return found[2], np.log(float(found[1] or np.e))


def _steps(term: Term, X: Array, column: pd.Series) -> Iterator[tuple[str, Meaning]]:
    name = term.columns[0]
    if is_number(column) and X.shape[1] == 1:
        values = column.to_numpy(float)
        for logged, x in enumerate([values, np.log(values)] if values.min() > 0 else [values]):
            low, high = x.argmin(), x.argmax()
            step = (x[high] - x[low]) / (X[high, 0] - X[low, 0])
            if np.allclose((X[:, 0] - X[low, 0]) * step, x - x[low], 0, 1e-7 * np.ptp(x)):
                step = float(f"{step:.7g}")
                yield term.rows[0], Meaning(predictor=name, step=step, of_logarithm=bool(logged))
                return
        on, off = values[X[:, 0] > X.mean()], values[X[:, 0] < X.mean()]
        if len(np.unique(X)) == 2 and np.isclose(np.ptp(X), 1):  # A threshold, as in I(x > 120).
            if on.min() > off.max():
                level, other = f"at least {text(on.min())}", f"at most {text(off.max())}"
            elif on.max() < off.min():
                level, other = f"at most {text(on.max())}", f"at least {text(off.min())}"
            else:
                return
            yield term.rows[0], Meaning(predictor=name, level=level, reference=other)
        return
    codes, levels = pd.factorize(column, sort=True)
    if len(levels) != X.shape[1] + 1:
        return
    by_level = X[np.unique(codes, return_index=True)[1]]
    # A centred indicator is below 0 at the reference level.
    indicators = by_level - by_level.min(axis=0)
    own, reference = indicators.argmax(axis=0), indicators.sum(axis=1).argmin()
    if len(set(own)) == len(own) and np.allclose(indicators, np.eye(len(levels))[:, own]):
        for row, level in zip(term.rows, levels[own], strict=True):
            yield row, Meaning(predictor=name, level=text(level), reference=text(levels[reference]))
