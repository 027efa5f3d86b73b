"""A study's numbers as its sentences, tables and figures need them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import ndtri

from mle_vs_bayes.render.page.escaping import name
from mle_vs_bayes.render.page.numbers import MISSING, exact, fixed, percent
from mle_vs_bayes.results.power_curves import error_bars
from mle_vs_bayes.results.study import BROKEN, SizeNeeded, StudyDesign
from mle_vs_bayes.results.study_tables import at_the_null, is_drawn, is_ruled_out, summary_table

# The chance that Monte Carlo error alone puts any of a study's error bars off its exact value.
FALSE_ALARM = 0.05
# Up to this share of replicates may fail or lack an estimate without clouding a conclusion.
FEW = 0.02

INTERVALS = {"wald": "Wald", "profile": "profile", "credible": "credible"}
# Both confidence intervals go with the MLE, so the profile's rows stand for it.
ESTIMATES = {"profile": "MLE", "credible": "posterior mean"}
SCHOOLS = {"profile": "confidence", "credible": "credible"}


@dataclass(frozen=True, eq=False)
class Tested:
    """A row that has a null, with its replicates."""

    design: StudyDesign
    row: str
    rows: pd.DataFrame

    @property
    def null(self) -> float:
        return self.design.null[self.row]

    @property
    def needed(self) -> dict[str, SizeNeeded]:
        """The size that a search found, by method."""
        return {one.method: one for one in self.design.needed if one.parameter == self.row}

    @cached_property
    def drawn(self) -> bool:
        """Whether its truth differs from one replicate to the next."""
        return is_drawn(self.at(self.typical_point))

    @cached_property
    def share_at_null(self) -> float:
        return float(at_the_null(self.design, self.rows.dropna(subset="truth")).mean())

    @property
    def ruled_out(self) -> bool:
        """Whether the prior leaves the credible interval nothing to decide."""
        return is_ruled_out(self.design, self.rows[self.rows["method"] == "credible"])

    @property
    def measure(self) -> str:
        """What the share of its intervals that exclude the null is called."""
        if self.share_at_null == 1:
            return "the false-alarm rate"
        return "assurance" if self.drawn else "power"

    @cached_property
    def null_points(self) -> list[float]:
        """The points of the sweep at which the truth is the null."""
        points = self.design.points or [np.nan]
        return [point for point in points if at_the_null(self.design, self.at(point)).all()]

    @cached_property
    def typical_point(self) -> float:
        """The point that sentences are about."""
        return self.point_of("profile")

    def point_of(self, method: str) -> float:
        """Return the size nearest to a search's answer for a method, or else a middle point."""
        points = [p for p in self.design.points if p not in self.null_points] or self.design.points
        if self.design.power:
            counts, n = self.rows["n"].value_counts(), np.clip(self.needed[method].n, 1, points[-1])
            return min(counts.index[counts > counts.max() / 4], key=lambda p: abs(np.log(p / n)))
        return points[len(points) // 2] if points else np.nan

    def at(self, point: float) -> pd.DataFrame:
        """Return its rows at a point of the sweep, indexed by replicate."""
        axis = self.design.axis
        rows = self.rows[self.rows[axis] == point] if axis else self.rows
        return rows.set_axis(rows["replicate"].to_numpy())


@dataclass(frozen=True, eq=False)
class View:
    """A study's design and replicates, and what is read from them more than once."""

    design: StudyDesign
    replicates: pd.DataFrame
    looks: pd.DataFrame | None = None

    @classmethod
    def of_study(
        cls, design: StudyDesign, replicates: pd.DataFrame, looks: pd.DataFrame | None
    ) -> "View":
        """Return the view of a study. One at a single size is told of as no sweep."""
        if design.axis == "n" and len(design.points) == 1 and not design.power:
            design = replace(design, points=(), size=int(design.points[0]))
        return cls(design, replicates, looks)

    @cached_property
    def tested(self) -> list[Tested]:
        """The rows that have a null."""
        table, design = self.replicates, self.design
        return [Tested(design, row, table[table["parameter"] == row]) for row in design.null]

    @cached_property
    def at_the_end(self) -> "View":
        """The study as if only its last look had been taken."""
        looks = self.replicates if self.looks is None else self.looks
        return View(self.design, looks[looks["look"] == self.design.looks])

    @property
    def total(self) -> int:
        """The number of replicates, over all the points of a sweep."""
        return int(self.of("profile", self.design.parameters[0])["replicates"].sum())

    @property
    def level(self) -> str:
        """The intervals' stated level, as text."""
        return percent(self.design.settings.ci_prob)

    def having(self, status: str) -> list[str]:
        """Return the parameters that had this status in any replicate."""
        return list(self.replicates.loc[self.replicates["status"] == status, "parameter"].unique())

    @cached_property
    def without_latent(self) -> "View":
        """The study without its group effects, which have no MLE, unless it has nothing else."""
        kept = self.replicates[~self.replicates["parameter"].isin(self.having("latent"))]
        if len(kept) in (0, len(self.replicates)):
            return self
        design = replace(self.design, parameters=tuple(kept["parameter"].unique()))
        return View(design, kept, self.looks)

    @cached_property
    def cells(self) -> pd.DataFrame:
        """The summary as plain columns, with error bars and what they rule out.

        A method that never gave an interval is `absent`, not `short`. A fit that broke down says
        nothing of its method, so a shortfall that such fits could explain is `undecided`.
        """
        axis, level = self.design.axis, self.design.settings.ci_prob
        cells = summary_table(self.replicates).reset_index()
        hits = (cells["coverage"] * cells["replicates"]).round()
        risk = FALSE_ALARM / len(cells)
        cells["floor"], cells["ceiling"] = error_bars(hits, cells["replicates"], risk)
        keys = ["parameter", "method", *filter(None, [axis])]
        broken = self.replicates["status"].isin(BROKEN)
        counts = broken.groupby([self.replicates[key] for key in keys]).sum()
        cells = cells.join(counts.rename("broken"), on=keys)
        at_best = error_bars(hits + cells["broken"], cells["replicates"], risk)[1]
        cells["absent"] = (cells["no_interval"] == cells["replicates"]) | cells["coverage"].isna()
        cells["short"] = (at_best < level) & ~cells["absent"]
        doubtful = (cells["ceiling"] < level) | cells["absent"]
        often_broken = cells["broken"] > FEW * cells["replicates"]
        cells["undecided"] = doubtful & often_broken & ~cells["short"]
        cells["over"] = cells["floor"] > level
        # Rounding error alone must not pass for bias where every estimate is the same.
        noise = -ndtri(risk / 2) * cells["bias_mcse"] + 1e-9 * cells["mean_width"].fillna(0)
        enough = cells["replicates"] - cells["no_estimate"] >= 30
        cells["biased"] = (cells["bias"].abs() > noise) & enough
        return cells

    @property
    def present(self) -> pd.DataFrame:
        """The cells in which some replicate gave an interval."""
        return self.cells[~self.cells["absent"]]

    def of(self, method: str, parameter: str | None = None) -> pd.DataFrame:
        """Return the cells of one method, for every parameter or for one."""
        cells = self.cells[self.cells["method"] == method]
        return cells if parameter is None else cells[cells["parameter"] == parameter]

    def featured(self, most: int) -> list[str]:
        """Choose the parameters whose coverage is lowest, in table order.

        A swept parameter is the first choice, and group effects are the last.
        """
        lowest, latent = self.present.groupby("parameter")["coverage"].min(), self.having("latent")
        ranked = sorted(
            self.design.parameters,
            key=lambda p: (p != self.design.swept, p in latent, lowest.get(p, np.inf)),
        )
        return [parameter for parameter in self.design.parameters if parameter in ranked[:most]]

    def distances(self, parameter: str) -> pd.Series:
        """Return the mean distance between the two estimates at each point of a sweep."""
        rows = self.replicates[self.replicates["parameter"] == parameter]
        both = rows.pivot(
            index=[self.design.axis, "replicate"], columns="method", values="estimate"
        )
        distance = (both["credible"] - both["profile"]).abs()
        return distance.where(np.isfinite(distance)).groupby(level=0).mean()

    def place(self, point: float) -> str:
        """Name one point of the sweep."""
        swept = self.design.swept
        return f"{name(swept)} = {exact(point, 6)}" if swept else f"n = {point:,.0f}"

    def at(self, point: float) -> str:
        """Open a sentence about one point, if there are others."""
        return f"at {self.place(point)}, " if len(self.design.points) > 1 else ""

    def size_at(self, point: float) -> float:
        """Return the sample size at a point of the sweep, or 0 if it is the model's own."""
        return point if self.design.axis == "n" else self.design.size

    @property
    def counted(self) -> str:
        """What a sample size counts, in words."""
        counted = self.design.counted
        return f"{counted.noun} of {name(counted.column)}" if counted.column else counted.noun

    def amount(self, size: float) -> str:
        """Write a sample size with what it counts."""
        return f"{size:,.0f} {self.counted}" if size else "a sample like yours"


def share_with_error(value: float, error: float, form: str = " ± {}") -> str:
    """Write a counted share with any Monte Carlo error, which is in percentage points."""
    return share(value) + form.format(fixed(100 * error, 1)) * bool(error)


def share(value: float) -> str:
    """Write a counted share as a percentage, never rounding it to none or to all."""
    if np.isnan(value):
        return MISSING
    if value in (0, 1):
        return percent(value)
    if value < 0.0005:
        return "< 0.1%"
    return "> 99.9%" if value >= 0.9995 else f"{fixed(100 * value, 1)}%"
