"""Right-censored times: each fit's survival curve, beside Kaplan and Meier's."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from scipy import stats

from mle_vs_bayes.annotation import annotation_of
from mle_vs_bayes.fit.backend.batches import chunks, vectorize_over_draws
from mle_vs_bayes.fit.backend.functions import Values
from mle_vs_bayes.fit.likelihood.base import Likelihood
from mle_vs_bayes.fit.mle.fit import MLEFit
from mle_vs_bayes.fit.model.families import facts, parameters
from mle_vs_bayes.fit.model.observed import Observed
from mle_vs_bayes.fit.predictive.grid import is_number, text
from mle_vs_bayes.fit.predictive.points import floats
from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.results.comparison import Band, Curve, CurveView, Focus

# What a figure can show: panels, the points along a fit, and Kaplan and Meier's steps.
MOST_PANELS, GRID, MOST_STEPS = 6, 30, 400
# A curve is the average of at most so many rows'. The draws are as many as the budget allows.
MOST_ROWS, BUDGET, DRAWS = 50, 12_000, (300, 2000)
STEP = 1e-3  # For a slope, in standard errors.


@dataclass(frozen=True)
class Lifetimes:
    """An observed variable of positive times, of which those that were `seen` are not censored."""

    observed: Observed
    seen: Array

    @classmethod
    def of(cls, observed: Observed) -> Self | None:
        factors, rv = observed.factors, observed.rv
        plain = len(observed.shape) == 1 and annotation_of(factors.model).weights is None
        if not (plain and observed.family == "Censored" and facts(observed.uncensored).lifetime):
            return None
        lower, upper = factors.evaluate(parameters(rv)[1:], factors.start)
        return cls(observed, observed.y < upper) if np.all(observed.y > lower) else None

    def distribution(self, arguments: list[Array]) -> tuple[Any, ...]:
        """Return SciPy's distribution and its arguments, given PyMC's."""
        scipy = facts(self.observed.uncensored).scipy
        assert scipy is not None
        return scipy(*arguments)

    def survival(self, arguments: list[Array], rows: Array, times: Array) -> Array:
        """Average some rows' chances of outlasting each time. The arguments end in a row axis."""
        scipy, *own = self.distribution([a[..., None, rows] for a in arguments])
        return scipy.sf(times[:, None], *own).mean(axis=-1)

    def representatives(self, rows: Array, arguments: list[Array]) -> Array:
        """Take some of the rows, evenly in the order of their fitted medians."""
        scipy, *own = self.distribution([a[rows] for a in arguments])
        medians = scipy.median(*own)
        count = min(len(rows), MOST_ROWS) if np.ptp(medians) else 1
        return rows[
            np.argsort(medians)[((np.arange(count) + 0.5) * len(rows) // count).astype(int)]
        ]

    def kaplan_meier(self, rows: Array) -> Any:
        data = stats.CensoredData.right_censored(self.observed.y[rows], ~self.seen[rows])
        return stats.ecdf(data).sf


def survival_views(
    likelihood: Likelihood, mle: MLEFit, draws: Values, focus: Focus
) -> tuple[CurveView, ...]:
    """Return a panel for each value of the focus, if the model's data are censored times."""
    factors = likelihood.factors
    names, about = list(factors.observed), annotation_of(factors.model)
    if len(names) != 1 or not (times := Lifetimes.of(observed := Observed(factors, names[0]))):
        return ()
    at_mle = observed.arguments(mle.points[0] if mle.points else factors.start)
    panels, note = _panels(likelihood, focus, len(observed.y))
    chosen = [times.representatives(rows, at_mle) for rows in panels.values()]
    used = np.concatenate(chosen)
    graphs = [pt.broadcast_to(p, observed.shape)[used] for p in parameters(observed.uncensored)]
    evaluate = vectorize_over_draws(graphs, factors.values)
    # The curve falls fastest at first.
    grid = observed.y.max() * np.linspace(0, 1, GRID) ** 2

    def curves(points: Values) -> Array:
        """Return them by panel, point and time."""
        parts = chunks(len(next(iter(points.values()))), len(observed.y))
        found = (evaluate({n: v[part] for n, v in points.items()}, factors.data) for part in parts)
        arguments = [np.concatenate(one) for one in zip(*found, strict=True)]
        places = np.split(np.arange(len(used)), np.cumsum([len(rows) for rows in chosen])[:-1])
        return np.array([times.survival(arguments, rows, grid) for rows in places])

    fits = [_at_the_maximum(likelihood, mle, curves), _in_the_posterior(mle, draws, curves, used)]
    events = ", ".join(f"{times.seen[rows].sum():,} of {len(rows):,}" for rows in panels.values())
    note, views = f"Rows with the event{', by panel' * (len(panels) > 1)}: {events}. {note}", []
    for i, (title, rows) in enumerate(panels.items()):
        steps, censored = times.kaplan_meier(rows), np.unique(observed.y[rows][~times.seen[rows]])
        x, marks = (
            v[np.unique(np.linspace(0, len(v) - 1, min(len(v), MOST_STEPS)).astype(int))]
            for v in (steps.quantiles, censored)
        )
        bands = [None if fit is None else Band(*map(floats, fit[:, i])) for fit in fits]
        views.append(
            CurveView(
                about.labels.get(observed.name, [observed.name])[0],
                "Share without the event",
                floats(grid),
                Curve(floats([0, *x]), floats([1, *steps.evaluate(x)])),
                bands[0],
                bands[1],
                title=title,
                note=note.strip(),
                censored=Curve(floats(marks), floats(steps.evaluate(marks))),
            )
        )
    return tuple(views)


def _panels(likelihood: Likelihood, focus: Focus, count: int) -> tuple[dict[str, Array], str]:
    """Split the rows by the predictor behind the focus: by level, or a number into thirds."""
    about = annotation_of(likelihood.factors.model)
    table, terms = about.predictor.rows if about.predictor else about.covariates, about.design.terms
    meaning = about.meanings.get(focus.name)  # A hazard ratio names its coefficient.
    row = getattr(meaning, "predictor", focus.name)
    behind = [c for term in terms if row in term.rows for c in term.columns]
    names = [focus.name, *behind, *(c for term in terms for c in term.columns)]
    if table is None or len(table) != count or not (names := [n for n in names if n in table]):
        return {"": np.arange(count)}, ""
    name, column = names[0], table[names[0]]
    if is_number(column) and column.nunique() > 4:
        codes, values = pd.factorize(column.rank(pct=True).mul(3).clip(upper=2.5) // 1, sort=True)
        ends = (column[codes == i].quantile([0, 1]) for i in range(len(values)))
        titles = [f"{name} {' to '.join(dict.fromkeys(f'{v:.4g}' for v in e))}" for e in ends]
    else:
        codes, values = pd.factorize(column, sort=True)
        titles = [f"{name} = {text(value)}" for value in values]
    panels = {title: np.flatnonzero(codes == i) for i, title in enumerate(titles[:MOST_PANELS])}
    cut = f"The first {MOST_PANELS} of {len(titles):,} panels are drawn."
    return panels, cut * (len(titles) > MOST_PANELS)


def _at_the_maximum(likelihood: Likelihood, mle: MLEFit, curves: Any) -> Array | None:
    """Use the delta method on log(-log S), unless the doubt about group effects is part of it."""
    if (peak := mle.quadratic) is None:
        return None
    steps = STEP * peak.factor.T[: peak.x.size * (mle.regular and not likelihood.latent)]
    points = [likelihood.space.constrain(peak.x + step, mle.state) for step in (0, *steps)]
    found = curves({n: np.array([p.get(n, v) for p in points]) for n, v in mle.points[0].items()})
    logs = np.log(-np.log(found))
    error = np.nan_to_num(np.linalg.norm(logs[:, 1:] - logs[:, :1], axis=1), posinf=0) / STEP
    strata, level = mle.strata, mle.cutoff.ci_prob
    cutoff = strata.joint_cutoff(level, strata.axes.T) if strata else mle.cutoff
    reach = cutoff.wald * error if len(steps) else np.nan
    return np.array([found[:, 0] ** np.exp(side) for side in (0, reach, -reach)])


def _in_the_posterior(mle: MLEFit, draws: Values, curves: Any, rows: Array) -> Array | None:
    if not draws:
        return None
    step = -(-len(next(iter(draws.values()))) // int(np.clip(BUDGET // len(rows), *DRAWS)))
    found, level = curves({name: v[::step] for name, v in draws.items()}), mle.cutoff.ci_prob
    ends = np.quantile(found, [(1 - level) / 2, (1 + level) / 2], axis=1)
    return np.array([found.mean(axis=1), *ends])
