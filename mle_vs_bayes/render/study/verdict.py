"""The answer in words: which intervals kept their level, and how close the estimates came."""

import pandas as pd

from mle_vs_bayes.render.page.document import Verdict
from mle_vs_bayes.render.page.escaping import name
from mle_vs_bayes.render.page.numbers import fixed, significant
from mle_vs_bayes.render.page.phrases import (
    MOST_NAMED,
    capitalised,
    count,
    names,
    sentences,
    series,
)
from mle_vs_bayes.render.study.explanations import approximation, priors
from mle_vs_bayes.render.study.power import power_paragraphs
from mle_vs_bayes.render.study.view import ESTIMATES, FEW, INTERVALS, View, share

# With error bars wider than this, a study can miss a shortfall that matters.
WIDE_BARS = 0.1


def verdict_block(view: View) -> Verdict:
    """Return the answer: about power if there is a null, and otherwise about coverage."""
    view = view.without_latent
    if not view.design.null:
        return coverage_verdict(view)
    paragraphs = [*power_paragraphs(view), sentences(priors(view), approximation(view))]
    return Verdict([p for p in paragraphs if p])


def coverage_verdict(view: View) -> Verdict:
    """Return the headline and a paragraph each on the priors, the schools and the estimates."""
    paragraphs = [
        _headline(view),
        sentences(priors(view), approximation(view)),
        sentences(_coverage(view, "wald"), _no_wald(view), _coverage(view, "profile")),
        sentences(_coverage(view, "credible"), _promise(view)),
        _estimates(view),
        _breakdowns(view),
    ]
    return Verdict([p for p in paragraphs if p], warning=bool(view.cells["undecided"].any()))


def _headline(view: View) -> str:
    present, design = view.present, view.design
    if present.empty:
        return "No replicate gave an interval of any kind."
    if view.cells["undecided"].any():
        return "Too many fits failed for this study to judge every interval."
    if len(design.parameters) == 1 and not design.axis:
        counted = [f"{INTERVALS[c.method]} {share(c.coverage)}" for c in present.itertuples()]
        return (
            f"How often the {view.level} intervals for {name(design.parameters[0])} held the "
            f"truth: {', '.join(counted)}."
        )
    if short := [label for method, label in INTERVALS.items() if view.of(method)["short"].any()]:
        where = {"n": " at some sample sizes", "swept": " at some true values"}.get(design.axis, "")
        kinds = f"{series(short)} interval{'s' * (len(short) > 1)}"
        return f"The {kinds} held the truth less often than {view.level}{where}."
    return f"No kind of interval fell short of {view.level} by more than Monte Carlo error."


def _coverage(view: View, method: str) -> str:
    """Say where one kind of interval falls short of its level, keeps it and exceeds it."""
    subject = f"The {INTERVALS[method]} interval"
    present = view.present[view.present["method"] == method]
    absent = [p for p in view.design.parameters if p not in set(present["parameter"])]
    rest = f"There was never a {INTERVALS[method]} interval for {names(absent)}." if absent else ""
    judged = present[~present["undecided"]]
    unknown = list(present.loc[present["undecided"], "parameter"].unique())
    if unknown:
        where = " at some points" if view.design.axis else ""
        failed = f"Failed fits leave the {INTERVALS[method]} interval for {names(unknown)} unjudged"
        rest = sentences(f"{failed}{where}.", rest)
    if judged.empty:
        return rest
    if view.design.axis:
        return sentences(_along_sweep(view, subject, judged), rest)
    kinds = {
        "falls short": judged[judged["short"]].sort_values("coverage"),
        f"is within Monte Carlo error of {view.level}": judged[~judged["short"] & ~judged["over"]],
        "covers more often than it claims": judged[judged["over"]],
    }
    clauses = [kind + _listed(view, found) for kind, found in kinds.items() if len(found)]
    return sentences(f"{subject} {', and '.join(clauses)}.", rest)


def _listed(view: View, cells: pd.DataFrame) -> str:
    if len(view.design.parameters) == 1:
        return ""
    if len(cells) > MOST_NAMED:
        span = " to ".join(dict.fromkeys(map(share, cells["coverage"].agg(["min", "max"]))))
        return f" for {names(list(cells['parameter']))} ({span})"
    each = [f"{name(c.parameter)} ({share(c.coverage)})" for c in cells.itertuples()]
    return f" for {series(each)}"


def _along_sweep(view: View, subject: str, cells: pd.DataFrame) -> str:
    design, short = view.design, cells[cells["short"]]
    if short.empty:
        least, most = share(cells["coverage"].min()), share(cells["coverage"].max())
        span = least if least == most else f"between {least} and {most}"
        return f"{subject} covers {span}, with no shortfall beyond Monte Carlo error."
    worst = short.loc[short["coverage"].idxmin()]
    which = f" for {name(worst['parameter'])}" if len(design.parameters) > 1 else ""
    points = count(len(design.points), "true value" if design.swept else "sample size")
    return (
        f"{subject} clearly falls short at {short[design.axis].nunique():,} of {points}, down to "
        f"{share(worst['coverage'])}{which} at {view.place(worst[design.axis])}."
    )


def _no_wald(view: View) -> str:
    rows = view.replicates[view.replicates["method"] == "wald"]
    present = view.of("wald").loc[lambda cells: ~cells["absent"], "parameter"]
    lacking = rows["status"].isin(["boundary", "infinite", "unidentified"])
    shares = lacking.groupby(rows["parameter"]).mean()[present.unique()]
    if not shares.any():
        return ""
    which = f" of {name(str(shares.idxmax()))}" if len(view.design.parameters) > 1 else ""
    return (
        f"In {share(shares.max())} of replicates there was no ordinary MLE{which}, and so no Wald "
        "interval; each counts as a miss."
    )


def _promise(view: View) -> str:
    """Say what a credible interval does and does not promise in this kind of study."""
    cells, level = view.of("credible"), view.level
    if cells["absent"].all():
        return ""
    if not view.design.from_prior:
        return (
            f"A credible interval promises {level} on average over truths drawn from the prior, "
            "not at each fixed truth."
        )
    continuous = cells[~cells["parameter"].isin(view.design.discrete)]
    if cells["short"].any() or continuous["over"].any():
        return (
            f"With the truth drawn from the prior, the exact posterior covers {level}. The gap is "
            "rare bad luck, or draws that missed part of the posterior."
        )
    exactly = "exactly" if len(continuous) == len(cells) else "at least"
    return (
        f"A credible interval is built to cover {exactly} {level} on average over truths drawn "
        "from the prior, as these were."
    )


def _estimates(view: View) -> str:
    """Compare the two estimates where they can be compared, and name any bias."""
    design = view.design
    mle, mean = (view.of(method).reset_index(drop=True) for method in ESTIMATES)
    # Averages over different replicates are not a fair race.
    whole = mle["no_estimate"] + mean["no_estimate"] <= FEW * mle["replicates"]
    ratios = (mean["rmse"] / mle["rmse"])[whole & (mle["rmse"] > 0)]
    times = " to ".join(dict.fromkeys(map(fixed, [ratios.min(), ratios.max()])))
    race = f"The posterior mean's typical error (RMSE) is {times} times the MLE's."
    biases = [_bias(view, method) for method in ESTIMATES]
    washing = _washing_out(view) if design.axis == "n" and len(design.points) > 1 else ""
    return sentences("" if ratios.empty else race, *biases, washing)


def _bias(view: View, method: str) -> str:
    """Name the bias that is the largest share of its estimate's error."""
    cells = view.of(method)
    biased = cells[cells["biased"] & (cells["no_estimate"] <= FEW * cells["replicates"])]
    if biased.empty:
        return ""
    worst = biased.loc[(biased["bias"].abs() / biased["rmse"]).idxmax()]
    axis, side = view.design.axis, "high" if worst["bias"] > 0 else "low"
    opening = f"at {view.place(worst[axis])} " if axis else ""
    return capitalised(
        f"{opening}the {ESTIMATES[method]} of {name(worst['parameter'])} is too {side} by "
        f"{significant(abs(worst['bias']), 2)} on average."
    )


def _washing_out(view: View) -> str:
    (parameter,) = view.featured(1)
    distance = view.distances(parameter).dropna()
    if len(distance) < 2:
        return ""
    first, last = (
        f"{significant(distance.iloc[i], 2)} at {view.place(distance.index[i])}" for i in (0, -1)
    )
    return f"The two estimates of {name(parameter)} differ on average by {first} and by {last}."


def _breakdowns(view: View) -> str:
    table, total = view.replicates, view.total
    replicate = [table[key] for key in (view.design.axis, "replicate") if key]
    sampled, status = table["method"] == "credible", table["status"]
    kinds = {
        "no data could be drawn": status == "unsimulated",
        "the search of the likelihood failed": ~sampled & status.isin(["failed", "end not found"]),
        "the sampler failed its checks": sampled & (status == "failed"),
        "the posterior was improper": status == "improper",
    }
    counts = {kind: int(found.groupby(replicate).any().sum()) for kind, found in kinds.items()}
    listed = series([f"{kind} in {number:,}" for kind, number in counts.items() if number])
    failures = f"Of {count(total, 'replicate')}, {listed}. Each counts as a miss." if listed else ""
    cells = view.cells.dropna(subset="coverage")
    wide = (cells["ceiling"] - cells["floor"])[~cells["short"]].max() > WIDE_BARS
    few = f"With only {count(view.design.replicates, 'replicate')}, a shortfall could go unseen."
    unmixed = counts["the sampler failed its checks"] > FEW * total
    remedy = "More draws may get the sampler through its checks." if unmixed else ""
    return sentences(failures, remedy, few if wide else "")
