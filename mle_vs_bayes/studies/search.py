"""Search for the sample size that gives a power, spending the replicates near the answer.

Small pilots close in on it, by the widths of their intervals. Then a third of the replicates go to
it and to a size on each side, and the rest to wherever a line through those says that it is.
"""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil, inf, log, sqrt

import numpy as np
import pandas as pd

from mle_vs_bayes.results.comparison import Curve
from mle_vs_bayes.results.power_curves import ProbitLine, ceiling, error_bars, extrapolated_size
from mle_vs_bayes.results.study import METHODS, SizeNeeded, StudyDesign
from mle_vs_bayes.results.study_tables import at_the_null, is_drawn, is_ruled_out
from mle_vs_bayes.studies.sizes import Span

PILOT = 50
MOST_ROUNDS = 16
# A pilot within this factor of a guess vouches for it, and no pilot jumps by more than the next.
NEAR, LONGEST_JUMP = 2.0, 10.0
# The factor between neighbouring sizes, which moves power by about 12 points around 80%.
SPREAD, SPREAD_OF_ASSURANCE = 1.3, 2.0
# A size is known to be too small, or large enough, once the chance of being wrong is below this.
RISK = 1e-3

type Replicates = Callable[[Mapping[int, int]], pd.DataFrame]


def search(run: Replicates, design: StudyDesign, span: Span) -> list[SizeNeeded]:
    """Find each tested row's size for each method. `run` gives so many replicates at each size."""
    counts = Counter({design.size: min(PILOT, design.replicates)})
    guesses = {(row, method): float(design.size) for row in design.null for method in METHODS}
    # The profile interval goes first, and the others mostly find that its replicates will do.
    order = sorted(guesses, key=lambda key: key[1] != "profile")
    for _ in range(MOST_ROUNDS):
        table, before, found = run(counts), counts.total(), {}
        for key in order:
            seeker = Seeker(design, span, table[table["parameter"] == key[0]], *key)
            found[key] = seeker.size_needed(guesses[key])
            guesses[key] = found[key].n if 0 < found[key].n < inf else guesses[key]
            counts += seeker.wanted(found[key], counts)
        if counts.total() == before:
            break
    return [_rounded(found[key], span) for key in guesses]


@dataclass(frozen=True, eq=False)
class Seeker:
    """What one row's replicates so far say about one method's size."""

    design: StudyDesign
    span: Span
    replicates: pd.DataFrame
    row: str
    method: str

    @property
    def _power(self) -> float:
        return float(self.design.power or 0)

    @cached_property
    def _own(self) -> pd.DataFrame:
        return self.replicates[self.replicates["method"] == self.method]

    def size_needed(self, guess: float) -> SizeNeeded:
        """Improve on a guess."""
        own, span = self._own, self.span
        never = SizeNeeded(self.row, self.method, inf, inf, inf, "at the null")
        at_null = at_the_null(self.design, own).mean()
        if ceiling(at_null, self.design.settings.ci_prob) <= self._power:
            return never
        if self.method == "credible" and is_ruled_out(self.design, own):
            return SizeNeeded(self.row, self.method, 0, 0, 0, "prior alone")
        (too_few, enough), by_width = self._bracket(), self._by_width(guess)
        if too_few == own["n"].max() >= 3 * by_width and self._lacks_intervals(too_few):
            return replace(never, n_lb=np.nan, status="no interval")

        rough = guess if np.isnan(by_width) else by_width
        n, lower, upper, curve = self._by_line(guess) or (rough, 0.0, inf, Curve())
        if not too_few < n <= enough:
            n = sqrt(too_few * enough) if too_few and enough < inf else 3 * too_few or enough / 3
        if n > span.most and (by_width > span.most or too_few >= span.most - span.block):
            rough = by_width if by_width > span.most else np.nan
            return replace(never, n_lb=span.most, status="too large", extrapolated=rough)
        lower, upper = max(min(lower, n), too_few), min(max(upper, n), enough)
        status = "smallest" if n <= span.least else "ok"
        return SizeNeeded(
            self.row, self.method, min(n, span.most), lower, upper, status, curve=curve
        )

    @cached_property
    def _tally(self) -> pd.DataFrame:
        return self._own.groupby("n")["excludes"].agg(["sum", "size"]).astype(float)

    def _bracket(self) -> tuple[float, float]:
        """Return the largest size that is known to be too small, and the least that is enough."""
        sizes = self._tally.index
        low, high = error_bars(self._tally["sum"], self._tally["size"], RISK)
        enough = min(sizes[low > self._power], default=inf)
        return max((n for n in sizes[high < self._power] if n < enough), default=0), enough

    def _lacks_intervals(self, size: float) -> bool:
        """Are so many missing at this size that the rest could not give the power?"""
        ends = self._own.loc[self._own["n"] == size, ["lower", "upper"]]
        return bool(ends.isna().any(axis=1).mean() > 1 - self._power)

    def _by_line(self, guess: float) -> tuple[float, float, float, Curve] | None:
        """Read a size and its range off a line, once there are enough replicates near a guess."""
        tally, (first, last), drawn = self._tally, self._window(guess), is_drawn(self._own)
        near = tally[(first <= tally.index) & (tally.index <= last)]
        if len(near) < 2 or near["size"].sum() < self.design.replicates / 4:
            return None
        # Smaller sizes steady the slope, as long as they lie on the same line.
        line = ProbitLine.of(tally[tally.index <= last * NEAR], logarithmic=False)
        if drawn or not line.fits:
            line = ProbitLine.of(near, logarithmic=drawn)
        n, lower, upper = line.sizes(self._power) if line.rises else (guess, 0.0, inf)
        sizes = np.geomspace(first / 1.5, last, 20)
        curve = Curve(tuple(sizes.tolist()), tuple(line.power(sizes).tolist()))
        return float(np.clip(n, first / NEAR, last * NEAR)), lower, upper, curve

    def wanted(self, needed: SizeNeeded, counts: Mapping[int, int]) -> Counter[int]:
        """Return the replicates to add to those that are planned."""
        budget, n = self.design.replicates, needed.n
        if needed.status == "at the null":  # A few truths may have put too many of them there.
            at_null = at_the_null(self.design, self._own)
            (fewest,), _ = error_bars(pd.Series([at_null.sum()]), pd.Series([at_null.size]), RISK)
            sure = ceiling(fewest, self.design.settings.ci_prob) < self._power
            enough = at_null.size if sure or not is_drawn(self._own) else 2 * at_null.size
            return Counter({self.design.size: max(0, min(enough, budget) - sum(counts.values()))})
        if not 0 < n < inf:
            return Counter()
        tried = min(self._own["n"].unique(), key=lambda size: abs(log(size / n)))
        pilot = self.span.nearest(np.clip(n, tried / LONGEST_JUMP, tried * LONGEST_JUMP))
        if abs(log(pilot / tried)) > log(NEAR):
            planned = any(abs(log(pilot / size)) < log(NEAR) for size in counts)
            return Counter({} if planned else {pilot: min(PILOT, budget)})
        sizes, (first, last) = self._around(n), self._window(n)
        done = self._own["n"].between(first, last).sum()
        quota = ceil((budget if done >= budget / 4 else budget / 3) / len(sizes))
        have: Counter[int] = Counter()
        for size in (size for size in counts if first <= size <= last):
            have[min(sizes, key=lambda own: abs(log(own / size)))] += counts[size]
        if have.total() >= 0.95 * quota * len(sizes) and min(have[s] for s in sizes) >= quota / 3:
            return Counter()
        return Counter({size: quota - have[size] for size in sizes if have[size] < quota})

    def _by_width(self, guess: float) -> float:
        """Extrapolate from the size nearest a guess, by intervals that owe nothing to the prior."""
        nearest = min(self._own["n"].unique(), key=lambda size: abs(log(size / guess)))
        rows = self.replicates[self.replicates["n"] == nearest]
        return extrapolated_size(
            rows[rows["method"] == "profile"],
            self.design.null[self.row],
            self._power,
            self.design.settings.ci_prob,
        )

    @property
    def _spread(self) -> float:
        return SPREAD_OF_ASSURANCE if is_drawn(self._own) else SPREAD

    def _around(self, n: float) -> list[int]:
        span, centre = self.span, self.span.nearest(n)
        below = span.nearest(min(n / self._spread, centre - span.block))
        above = span.nearest(max(n * self._spread, centre + span.block))
        return sorted({below, centre, above})

    def _window(self, n: float) -> tuple[float, float]:
        """Return the range of sizes that are close enough to `n` for a straight line."""
        sizes = self._around(n)
        return sizes[0] / sqrt(self._spread), sizes[-1] * sqrt(self._spread)


def _rounded(needed: SizeNeeded, span: Span) -> SizeNeeded:
    """Round up to sizes that keep the arms in balance."""
    if not 0 < needed.n < inf:
        return needed
    n, lower, upper = (
        inf if size > span.most else span.nearest(span.block * ceil(size / span.block))
        for size in (needed.n, needed.n_lb, needed.n_ub)
    )
    return replace(needed, n=n, n_lb=lower, n_ub=upper)
