"""Fit every univariate family that SciPy also has, and let SciPy's density judge the answers.

    python benchmarks/sweep.py [FAMILY ...]

Each family is fitted with all its parameters free, to samples of three sizes at three scales, and
to three more from a limiting family where it has one.
"""

import argparse
import warnings
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pymc as pm
from families import FAMILIES, Family
from scipy import optimize, stats

from mle_vs_bayes.fit.context import fitting
from mle_vs_bayes.fit.mle.fit import MLEFit
from mle_vs_bayes.fit.pipeline import prepare
from mle_vs_bayes.results.settings import Settings

SIZES = (8, 30, 300)
SCALES = (1e-4, 1.0, 1e6)
STARTS = 8
# In log-likelihood: an estimate this far down is 0.045 standard errors from the best.
TOLERANCE = 1e-3
# SciPy's densities turn to rounding noise too, so its search stays within e^14 of the truth.
REACH = 14.0
USABLE = {"ok", "boundary", "infinite"}
OUTCOMES = ("right", "no answer", "below the best", "contradicted", "crashed")


@dataclass(frozen=True)
class Case:
    """One seeded sample, from the family itself or from its `limit`."""

    name: str
    size: int
    scale: float = 1.0
    limit: bool = False

    @property
    def family(self) -> Family:
        return FAMILIES[self.name]

    @cached_property
    def sample(self) -> np.ndarray:
        rng = np.random.default_rng(zlib.crc32(repr(self).encode()))
        if self.limit:
            drawn = self.family.limit.rvs(self.size, random_state=rng)
            return drawn if drawn.dtype.kind == "i" else drawn * self.scale
        dist, *arguments = self.family.scipy(*self.values(np.zeros(len(self.family.parameters))))
        return dist.rvs(*arguments, size=self.size, random_state=rng)

    def values(self, offsets: np.ndarray) -> list[float]:
        pairs = zip(self.family.parameters.values(), offsets, strict=True)
        return [parameter.value(self.scale, offset) for parameter, offset in pairs]

    def model(self) -> pm.Model:
        with pm.Model() as model:
            free = {name: each.prior(name) for name, each in self.family.parameters.items()}
            getattr(pm, self.name)("y", **free, **self.family.known, observed=self.sample)
        return model

    def height(self, values: Iterable[float]) -> float:
        """SciPy's log-likelihood at these values of PyMC's parameters."""
        return log_likelihood(self.sample, *self.family.scipy(*values))


def log_likelihood(sample: np.ndarray, dist: stats.rv_continuous, *arguments: float) -> float:
    density = dist.logpmf if isinstance(dist, stats.rv_discrete) else dist.logpdf
    total = float(density(sample, *arguments).sum())
    return total if np.isfinite(total) else -np.inf


def cases(names: Iterable[str] = FAMILIES) -> Iterator[Case]:
    """Each size meets one scale, and which one turns from family to family."""
    for name in names:
        family, turn = FAMILIES[name], list(FAMILIES).index(name)
        for limit in (False, True) if family.limit else (False,):
            scales = np.roll(SCALES, turn + limit) if family.has_units else np.ones(len(SIZES))
            for size, scale in zip(SIZES, scales.tolist(), strict=True):
                yield Case(name, size, scale, limit)


def scipy_best(case: Case) -> float:
    """The highest of several Nelder-Mead searches around the truth, spikes left out."""
    kinds = np.array([parameter.kind for parameter in case.family.parameters.values()])
    pool = np.random.default_rng(0).normal(size=(50 * STARTS, kinds.size))
    pool[0] = 0

    def loss(offsets: np.ndarray) -> float:
        return -case.height(case.values(offsets)) if np.abs(offsets).max() < REACH else np.inf

    def search(start: np.ndarray, width: float, tolerance: float) -> optimize.OptimizeResult:
        simplex = start + width * np.vstack([np.zeros(kinds.size), np.eye(kinds.size)])
        options = {"initial_simplex": simplex, "xatol": np.inf, "fatol": tolerance}
        return optimize.minimize(loss, start, method="Nelder-Mead", options=options)

    def is_spike(offsets: np.ndarray) -> bool:
        """A t with a tiny nu and sigma has no bound at any observation."""
        return case.name.endswith("StudentT") and offsets[kinds == "scale"][0] < -8 > offsets[0] - 6

    possible = (start for start in pool if np.isfinite(loss(start)))
    found = [search(start, 0.5, 1e-3) for start, _ in zip(possible, range(STARTS), strict=False)]
    best = min((each for each in found if not is_spike(each.x)), key=lambda each: each.fun)
    for width in (0.1, -0.01):
        best = search(best.x, width, 1e-7)
    return -best.fun


def plain_fit(case: Case) -> float | None:
    """The height that SciPy's own `fit` reaches: NaN if it raises, None if it does not apply."""
    if case.family.held is None:
        return None
    dist = case.family.scipy(*case.values(np.zeros(len(case.family.parameters))))[0]
    try:
        return log_likelihood(case.sample, dist, *dist.fit(case.sample, **case.family.held))
    except (stats.FitError, ValueError):
        return np.nan


def our_fit(case: Case) -> MLEFit:
    """What `fit_mle` runs, which also keeps the point at which a search for a limit ended."""
    model = case.model()
    with fitting():
        return prepare(model, Settings()).maximise()


def judge(case: Case, fit: MLEFit, best: float) -> str:
    """Name the outcome, by SciPy's density at our estimates, or on the way to infinite ones."""
    estimates = fit.result.estimates
    if not {estimate.status for estimate in estimates} <= USABLE:
        return "no answer"
    ordinary = all(estimate.status == "ok" for estimate in estimates)
    height = case.height(e.value if ordinary else fit.points[0][e.name] for e in estimates)
    if not abs(height - fit.result.log_likelihood) < TOLERANCE:
        return "contradicted"
    return "right" if height > best - TOLERANCE else "below the best"


def score(case: Case) -> dict[str, object]:
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        plain = plain_fit(case)
        best = max(scipy_best(case), plain or -np.inf)
        try:
            ours = judge(case, our_fit(case), best)
        except Exception:  # The tally counts these.
            ours = "crashed"
    theirs = None
    if plain is not None:
        theirs = "right" if plain > best - TOLERANCE else "below the best"
        theirs = "crashed" if np.isnan(plain) else theirs
    return {"case": case, "ours": ours, "theirs": theirs}


def report(scores: pd.DataFrame) -> None:
    shared = scores.dropna(subset="theirs")
    rows = {
        "mle-vs-bayes, all samples": scores["ours"],
        "mle-vs-bayes, where SciPy's `fit` applies": shared["ours"],
        "`scipy.stats` `fit`": shared["theirs"],
    }
    print(f"| | runs | {' | '.join(OUTCOMES)} |\n{'|---' * (len(OUTCOMES) + 2)}|")
    for label, outcomes in rows.items():
        counts = " | ".join(str(sum(outcomes == outcome)) for outcome in OUTCOMES)
        print(f"| {label} | {len(outcomes)} | {counts} |")
    for row in scores[scores["ours"] != "right"].itertuples():
        print(f"{row.case}: {row.ours}")


def main(names: Iterable[str] = FAMILIES) -> None:
    report(pd.DataFrame(map(score, cases(names))))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("families", nargs="*", choices=FAMILIES, metavar="FAMILY")
    main(parser.parse_args().families or FAMILIES)
