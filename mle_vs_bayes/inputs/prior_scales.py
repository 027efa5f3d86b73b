"""How wide the default priors are. Every width follows the data's units, and none is a location.

The factor 2.5 is the one that Bambi uses.

Here `rms` is the root mean square. For a constant column it takes the place of `sd`.

`p`
    Beta(1, 1).
`share` of the urn
    `weights`, equal by default.
`share` of the classes
    Dirichlet(1, ..., 1).
The mean of a column v
    Normal(0, 2.5 rms(v)).
An SD of a column v, such as `sigma`
    HalfNormal(2.5 sd(v)).
The coefficient of x
    Normal(0, 2.5 change × reach).
`Intercept`, or each level in `y ~ 0 + group`
    Normal(0, 2.5 (level + change × reach)).
`alpha`
    HalfNormal(2.5 √(1 + Σ y (y − 1) / 2)), which reaches the point where the counts cannot be told
    from Poisson ones.
`difference` of two means
    Normal(0, 2.5 sd(y) / sd(g)), where g is 1 in the second group and 0 in the first.
`shape`
    HalfNormal(2.5 / s) for a Weibull and HalfNormal(2.5 / s²) for a gamma, where s is √0.001
    min(sd(log y), 1): the noise that is left if the terms explain nearly all.
`gap` between two thresholds
    HalfNormal(10).
A group SD
    HalfNormal(2.5 change × reach), with reach taken among the columns of its group term. For
    `(1 | g)` that is 2.5 sd(y), or 10 for a log-odds or log rate.
A correlation, or a partial one
    Uniform(−1, 1).
`mu` of a meta-analysis
    Normal(0, 2.5 √(rms(effect)² + rms(se)²)).
`tau`
    HalfNormal(2.5 √(sd(effect)² + rms(se)²)).
A parameter of a curve
    Normal(0, 2.5 √(start² + (rms(y) × reach)²)), taking as columns the curve's derivatives at the
    start.

The level and the change depend on the model:

`linear`, `robust`, `errors-in-variables`
    Level: rms(y). Change: sd(y).
`gamma`, `survival`
    Level: the size of the mean of log y. Change: 4 sd(x) / step(x).
`logistic`, `ordinal` at its middle cut
    Level: the size of log((1 + events) / (1 + non-events)). Change: 4 sd(x) / step(x).
`poisson`, `negative-binomial`
    Level: the size of log((1 + all counts) / all exposure). Change: 4 sd(x) / step(x).

- reach is √k / rms(r), where r is what is left of the column after regressing it on the others.
  Nearly collinear terms, such as `year` and its square, need large coefficients that cancel, and
  get priors to match: no least-squares coefficient can lie more than 0.4 prior SDs from 0. k counts
  the terms whose priors pull the same way. It is the sum of the squared correlations in that
  column's row of (X′X)⁻¹. Exactly collinear columns use the pseudo-inverse, and so get ordinary
  widths.
- step(x) is the median distance from the median, among values that differ from it. It is 1 for a
  category, however rare, and follows the bulk of a skewed column. A step may thus change a log-odds
  or a log rate by about 10.
- For a meta-analysis with moderators, change is √(sd(effect)² + rms(se)²).
- An offset is first taken from y, and its mean from a log-odds.
- level lets the intercept reach rare events, such as a few cases in a million.
- With no intercept of any kind, every coefficient takes level + change for change, and `sigma` is
  scaled by rms(y). The classifier takes rms and sd from the widest class, if that is wider than the
  whole column.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from mle_vs_bayes.inputs.formulas.curves import Curve
from mle_vs_bayes.inputs.formulas.design import ModelMatrices
from mle_vs_bayes.inputs.formulas.groups import GroupTerm

WIDTH = 2.5
# A very large change in a log-odds or a log rate, which have no units to follow.
LINK_CHANGE = 4.0
# A shape's prior allows for terms that leave this share of the variance of the logs.
UNEXPLAINED = 1e-3
ROUNDING = 10 * np.finfo(float).eps


def location_scale(values: ArrayLike) -> np.ndarray:
    """Return the SD of a prior around 0 that easily reaches the mean of `values`."""
    return WIDTH * _size(values)


def noise_scale(values: ArrayLike) -> np.ndarray:
    """Return the scale of a half-normal prior that easily reaches the SD of `values`."""
    return WIDTH * _spread(values)


def class_scales(X: np.ndarray, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's `location_scale` and `noise_scale`, widened to reach every class."""
    classes = pd.DataFrame(X).groupby(codes)
    means, sds = classes.mean().abs().max().to_numpy(), classes.std(ddof=0).max().to_numpy()
    return WIDTH * np.maximum(_size(X), np.hypot(means, sds)), WIDTH * np.maximum(_spread(X), sds)


def linear_scales(design: ModelMatrices, errors: ArrayLike = 0) -> np.ndarray:
    """Return the SDs of priors around 0 for coefficients that add up to the response.

    No least-squares coefficient can lie more than 0.4 of these from 0, whatever the data. Any known
    standard `errors` of the rows widen them.
    """
    y, known = _less_offset(design), np.sqrt(np.mean(np.square(errors)))
    return _coefficient_scales(design, level=_size(y), change=np.hypot(_spread(y), known))


def residual_scale(design: ModelMatrices) -> np.ndarray:
    """Return the scale of a half-normal prior for the noise about a regression."""
    # Without an intercept the line may miss the data by their whole size, not just their spread.
    return (noise_scale if design.intercepts.any() else location_scale)(_less_offset(design))


def logit_scales(design: ModelMatrices, events: np.ndarray, trials: ArrayLike = 1) -> np.ndarray:
    """Return the SDs of priors around 0 for coefficients that add up to a log-odds."""
    log_odds = np.log1p(events.sum(dtype=float)) - np.log1p((trials - events).sum(dtype=float))
    offset = 0 if design.offset is None else design.offset.mean()
    return _link_scales(design, log_odds - offset)


def log_scales(design: ModelMatrices, counts: np.ndarray) -> np.ndarray:
    """Return the SDs of priors around 0 for coefficients that add up to a log rate."""
    offset = np.zeros(len(counts)) if design.offset is None else design.offset
    return _link_scales(design, np.log1p(counts.sum(dtype=float)) - np.logaddexp.reduce(offset))


def amount_scales(design: ModelMatrices, amounts: np.ndarray) -> np.ndarray:
    """Return the SDs of priors around 0 for coefficients that add up to the log of an amount."""
    offset = 0 if design.offset is None else design.offset
    return _link_scales(design, np.mean(np.log(amounts) - offset))


def shape_scale(amounts: np.ndarray, *, power: int) -> float:
    """Return the scale of a half-normal prior for a shape that is about 1 / SD(log y) ** `power`.

    That power is 1 for a Weibull and 2 for a gamma. The scale is the same whatever the terms, so
    that models of one response share it.
    """
    return float(WIDTH / (np.sqrt(UNEXPLAINED) * min(_spread(np.log(amounts)), 1)) ** power)


def group_scales(design: ModelMatrices, group: GroupTerm, *, link: bool) -> np.ndarray:
    """Return the scales of half-normal priors for the SDs of a group term.

    Groups may differ in a coefficient by as much as that coefficient's own prior allows it to move
    the response, or with `link` its log or log-odds.
    """
    if link:
        return _link_scales(replace(design, X=group.Z, intercepts=group.intercepts), 0)
    return residual_scale(design) * _reach(group.Z)


def alpha_scale(counts: np.ndarray) -> float:
    """Return the scale of a half-normal prior for a negative binomial's alpha.

    It reaches the alpha beyond which these counts cannot be told from Poisson ones. There the
    information about 1 / alpha is half the sum of squared means, each estimated by y (y - 1).
    """
    return float(WIDTH * np.sqrt(1 + counts @ (counts - 1.0) / 2))


def curve_scales(curve: Curve) -> dict[str, float]:
    """Return the SD of a prior around 0 for each parameter of a curve.

    It reaches the starting value, and also the change that would move the curve by the whole size
    of the response, so a start that is far too small does not make the prior narrow.
    """
    start = np.array(list(curve.start.values()))
    slopes = np.column_stack([curve.sensitivity(name) for name in curve.start])
    slopes[~np.isfinite(slopes)] = 0
    # The slopes are finite differences, with far fewer digits than data have.
    reach = _size(curve.response) * _reach(slopes, error=1e-6)
    # A parameter that does nothing at the start gives no hint of its units.
    reach = np.where(slopes.any(axis=0), reach, np.where(start, start, 1))
    return dict(zip(curve.start, (WIDTH * np.hypot(start, reach)).tolist(), strict=True))


def _less_offset(design: ModelMatrices) -> pd.Series:
    return design.response - (0 if design.offset is None else design.offset)


def _link_scales(design: ModelMatrices, level: float) -> np.ndarray:
    # The change is for a typical step, not an SD, which overstates the step of a skewed column
    # and understates that of a rare category.
    per_sd = _spread(design.X) / [_typical_step(column) for column in design.X.T]
    return _coefficient_scales(design, level=level, change=LINK_CHANGE * per_sd)


def _coefficient_scales(
    design: ModelMatrices, *, level: float | np.ndarray, change: np.ndarray
) -> np.ndarray:
    """Let ``X @ beta`` lie about `level` from 0, and vary by about `change` between rows."""
    if not design.intercepts.any():
        return WIDTH * (abs(level) + change) * _reach(design.X)
    return WIDTH * (abs(level) * design.intercepts + change * _reach(design.X))


def _reach(X: np.ndarray, error: float = 0) -> np.ndarray:
    """Return how far each coefficient's prior must reach for ``X @ beta`` to reach a size of 1.

    Where columns are collinear to within rounding and their relative `error`, the pseudo-inverse
    leaves that direction out, so that they get ordinary priors and not infinite ones.
    """
    size = _size(X)
    R = np.linalg.qr(X, mode="r") / (size * np.sqrt(len(X)))
    root = np.linalg.pinv(R, rtol=error + ROUNDING * np.sqrt(max(X.shape)))
    # n (X'X)⁻¹ has on its diagonal 1 / the mean square of each column given all the others.
    inflation = np.linalg.norm(root, axis=1).clip(min=1)
    # Terms whose estimates move together each pull the same way, so k priors act as one that is
    # sqrt(k) times as narrow. A sum of squared correlations counts them.
    correlations = root @ root.T / np.outer(inflation, inflation)
    return inflation * np.linalg.norm(correlations, axis=1).clip(min=1) / size


def _size(values: ArrayLike) -> np.ndarray:
    """Return each column's root mean square, or 1 where it is all zeros and so has no units."""
    values = np.asarray(values, dtype=float)
    rms = np.sqrt(np.einsum("i...,i...->...", values, values) / len(values))
    return np.where(rms > 0, rms, 1.0)


def _spread(values: ArrayLike) -> np.ndarray:
    """Return each column's standard deviation, or its size where it is constant."""
    values = np.asarray(values, dtype=float)
    varies = (values != values[0]).any(axis=0)
    return np.where(varies, _size(values - values.mean(axis=0)), _size(values))


def _typical_step(column: np.ndarray) -> float:
    """Return the median distance from the median, among values that differ from it."""
    distances = np.abs(column - np.quantile(column, 0.5, method="lower"))
    # Values that differ only by rounding are the same value.
    distances = distances[distances > ROUNDING * np.abs(column).max()]
    return float(np.median(distances) if distances.size else _size(column))
