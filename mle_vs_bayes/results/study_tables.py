"""A study's tables: every replicate, and what each method delivered over them."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtri

from mle_vs_bayes.results.study import METHODS, ORDINARY, Outcome, StudyDesign, Task


def replicate_table(
    design: StudyDesign, finished: Mapping[Task, Sequence[Outcome]]
) -> pd.DataFrame:
    """Return a row for each replicate, look, parameter and method, at each point of any sweep."""
    # A point of a sweep is either a stage or a position among a replicate's outcomes.
    by_key = {
        (stage + position // design.looks, replicate, position % design.looks + 1): outcome
        for (stage, replicate), outcomes in finished.items()
        for position, outcome in enumerate(outcomes)
    }
    outcomes = [by_key[key] for key in sorted(by_key)]
    mle, se, lower, upper = np.moveaxis(np.array([o.likelihood for o in outcomes]), -1, 0)
    mean, credible_lower, credible_upper = np.moveaxis(
        np.array([o.posterior for o in outcomes]), -1, 0
    )
    status = np.array([o.mle_status for o in outcomes], dtype=object)
    # A group effect has no MLE to lose in a replicate whose fit broke down.
    status[:, (status == "latent").any(axis=0)] = "latent"
    ordinary = np.isin(status, ORDINARY)
    reach = np.where(ordinary, ndtri((1 + design.settings.ci_prob) / 2) * se, np.nan)

    def each(field: str) -> np.ndarray:
        return np.array([[getattr(outcome, field)] for outcome in outcomes], dtype=object)

    def by_method(*columns: np.ndarray) -> np.ndarray:
        return np.stack([np.broadcast_to(c, mle.shape) for c in columns], axis=-1).ravel()

    keys = pd.DataFrame(sorted(by_key), columns=["point", "replicate", "look"])
    point, look = keys.pop("point"), keys.pop("look")
    if design.axis:
        keys.insert(0, design.axis, point if design.power else np.array(design.points)[point])
    if design.looks > 1:
        size = keys["n"] if design.axis == "n" else design.size
        keys = keys.assign(look=look, n_used=(size * look / design.looks).round().astype(int))
    rows = pd.MultiIndex.from_product([design.parameters, METHODS], names=["parameter", "method"])
    table = keys.merge(rows.to_frame(index=False), how="cross").assign(
        truth=by_method(*[np.array([outcome.truth for outcome in outcomes])] * 3),
        estimate=by_method(mle, mle, mean),
        lower=by_method(mle - reach, lower, credible_lower),
        upper=by_method(mle + reach, upper, credible_upper),
    )
    # An end that is missing compares as false, so an interval that does not exist is a miss.
    table["covered"] = (table["lower"] <= table["truth"]) & (table["truth"] <= table["upper"])
    if design.null:
        null = table["parameter"].map(design.null)
        exists = table["lower"].notna() & table["upper"].notna()
        excludes = exists & ((null < table["lower"]) | (table["upper"] < null))
        table["excludes"] = excludes.astype("boolean").where(null.notna())
    return table.assign(
        status=by_method(
            np.where(ordinary & np.isnan(se), "no standard error", status),
            np.where(ordinary & (np.isnan(lower) | np.isnan(upper)), "end not found", status),
            each("sampler_status"),
        ),
        problem=by_method(each("mle_problem"), each("mle_problem"), each("sampler_problem")),
    )


def at_the_stop(design: StudyDesign, table: pd.DataFrame) -> pd.DataFrame:
    """Keep each method's first look that excludes the null, or else its last.

    Each tested row stops by itself, and the others stop with the first of them.
    """
    if design.looks == 1:
        return table
    run = [table[key] for key in (design.axis, "replicate", "method") if key]
    stop = table["look"].where(table["excludes"].fillna(False), design.looks)
    own = stop.groupby([*run, table["parameter"]]).transform("min")
    first = own.where(table["parameter"] == next(iter(design.null))).groupby(run).transform("min")
    stopped = table[table["look"] == own.where(table["excludes"].notna(), first)]
    # Back in the order of the first look's rows.
    each = len(design.parameters) * len(METHODS)
    order = np.argsort(stopped.index - (stopped["look"].to_numpy() - 1) * each)
    return stopped.iloc[order].reset_index(drop=True)


def at_the_null(design: StudyDesign, table: pd.DataFrame) -> pd.Series:
    """Mark the rows whose truth is their null value, so that an exclusion is a false alarm."""
    null = table["parameter"].map(design.null).astype(float)
    return pd.Series(np.isclose(table["truth"], null, rtol=1e-9, atol=0), table.index)


def is_drawn(rows: pd.DataFrame) -> bool:
    """Does one row's truth differ from one replicate to the next?"""
    return rows["truth"].nunique() != 1


def is_ruled_out(design: StudyDesign, credible: pd.DataFrame) -> bool:
    """Does one row's prior leave no room for its null, so that its credible intervals never do?"""
    found = credible.loc[credible["lower"].notna(), "excludes"]
    return design.prejudged.get(credible["parameter"].iloc[0]) == 0 and bool(found.all())


def sizes_table(design: StudyDesign) -> pd.DataFrame:
    """Return what a search found, indexed by parameter and method."""
    table = pd.DataFrame(map(vars, design.needed)).loc[:, :"status"]
    return _in_row_order(table, ["parameter", "method"])


def summary_table(table: pd.DataFrame) -> pd.DataFrame:
    """Count and average over the replicates. Whatever an average leaves out has a count.

    The likelihood attempts nothing for a group effect, so there it neither covers nor misses.
    """
    attempted = table["status"] != "latent"
    exists = table["lower"].notna() & table["upper"].notna()
    width, error = table["upper"] - table["lower"], table["estimate"] - table["truth"]
    faults = {
        "too_low": exists & (table["upper"] < table["truth"]),
        "too_high": exists & (table["lower"] > table["truth"]),
        "no_interval": attempted & ~exists,
        "unbounded": exists & ~np.isfinite(width),
        "no_estimate": attempted & ~np.isfinite(error),
        "not_ok": attempted & (table["status"] != "ok"),
    }
    width, error = width.where(np.isfinite(width)), error.where(np.isfinite(error))
    keys = ["parameter", "method", *table.columns.intersection(["n", "swept"])]
    hit = table["covered"].astype(float).where(attempted)
    parts = table.assign(hit=hit, width=width, error=error, squared=error**2, **faults)
    groups = parts.groupby(keys, sort=False)
    coverage, count = groups["hit"].mean(), groups.size()
    planning = {}
    if "excludes" in table:
        power = groups["excludes"].mean().astype(float)
        planning = {"power": power, "power_mcse": np.sqrt(power * (1 - power) / count)}
    if "n_used" in table:
        planning["mean_n"] = groups["n_used"].mean()
    summary = pd.DataFrame(
        {
            **planning,
            "coverage": coverage,
            "coverage_mcse": np.sqrt(coverage * (1 - coverage) / count),
            "mean_width": groups["width"].mean(),
            "bias": groups["error"].mean(),
            "bias_mcse": groups["error"].sem(),
            "rmse": np.sqrt(groups["squared"].mean()),
            "replicates": count,
        }
    ).join(groups[list(faults)].sum())
    return _in_row_order(summary.reset_index(), keys)


def _in_row_order(table: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Levels in the order of the rows, and not of the alphabet, let pandas look them up quietly."""
    levels = [table[key].unique() for key in keys]
    codes = np.indices([len(level) for level in levels]).reshape(len(keys), -1)
    return table.set_index(keys).reindex(pd.MultiIndex(levels, codes, names=keys))
