"""The answer in words, for a study that plans another: its power, its size, and its looks."""

from math import isfinite

import numpy as np
import pandas as pd
from scipy import stats

from mle_vs_bayes.render.page.escaping import name
from mle_vs_bayes.render.page.numbers import Precision, exact, percent, significant
from mle_vs_bayes.render.page.phrases import MOST_NAMED, capitalised, names, sentences, series
from mle_vs_bayes.render.study.view import FEW, SCHOOLS, Tested, View, share, share_with_error
from mle_vs_bayes.results.power_curves import ceiling
from mle_vs_bayes.results.study import SizeNeeded

MOST_TESTED_IN_VERDICT = 3
# The two schools' intervals disagree on a data set in either direction. Past this net share, and
# past Monte Carlo error, the difference is worth a sentence.
NOTABLE = 0.03


def power_paragraphs(view: View) -> list[str]:
    """Return the number that was asked for, then what it means, and what it rests on."""
    first, *others = view.tested[:MOST_TESTED_IN_VERDICT]
    rest = [tested.row for tested in view.tested[MOST_TESTED_IN_VERDICT:]]
    return [
        _answer(view, first),
        _prejudged(view, first),
        sentences(_arms(view, first), _definition(view, first), _directions(view, first)),
        *(
            sentences(_answer(view, one), _prejudged(view, one), _definition(view, one))
            for one in others
        ),
        f"The table also has {names(rest)}." if rest else "",
        _false_alarms(view, first) if view.design.looks > 1 else "",
        _at_the_stop(view, first) if view.design.looks > 1 else "",
        _own_estimate(view, first),
        sentences(_difference(view, first), _failures(view, first), _unbounded(view, first)),
    ]


def _answer(view: View, tested: Tested) -> str:
    design = view.design
    opening = f"for {name(tested.row)}, " if len(design.null) > 1 else ""
    if design.power:
        return capitalised(opening + _size_needed(view, tested))
    given = [f"{design.looks} looks"] if design.looks > 1 else []
    cells = {method: view.of(method, tested.row) for method in SCHOOLS}
    if len(design.points) > 1:
        ends = [0, -1]
        if design.swept:  # Power falls towards the null, and rises again beyond it.
            ends = list(dict.fromkeys(np.argsort(cells["profile"]["power"].to_numpy())[ends]))
        places = [view.place(design.points[i]) for i in ends]
        confidence, credible = ([share(c["power"].iloc[i]) for i in ends] for c in cells.values())
        each = [f"{power} at {place}" for power, place in zip(confidence, places, strict=True)]
        first, second = f"goes from {' to '.join(each)}", f"from {' to '.join(credible)}"
    else:
        given.insert(0, f"{'up to ' * (design.looks > 1)}{view.amount(design.size)}")
        only = (c.iloc[0] for c in cells.values())
        first, second = (share_with_error(c["power"], c["power_mcse"], " (± {})") for c in only)
        first = f"is {first}"
    other = "" if tested.ruled_out else f", and {second} with the credible interval"
    text = f"{tested.measure} {first} with the confidence interval{other}."
    return capitalised(f"{opening}{f'with {series(given)}, ' if given else ''}{text}")


def _size_needed(view: View, tested: Tested) -> str:
    design, needed = view.design, [tested.needed[method] for method in SCHOOLS]
    aim = f"{percent(design.power or 0)} {'assurance' if tested.drawn else 'power'}"
    if needed[0].status == "at the null" and not tested.drawn:
        return (
            f"no sample size gives {aim}: the true {name(tested.row)} is the null value, "
            f"{exact(tested.null)}, so there is nothing to detect."
        )
    if needed[0].status == "at the null":
        at_null = tested.share_at_null
        limit = ceiling(at_null, design.settings.ci_prob)
        return (
            f"no sample size gives {aim}: about {at_null:.0%} of the truths drawn from the prior "
            f"are the null value itself, so assurance cannot pass about {limit:.0%}."
        )
    looks = f" with {design.looks} looks" if design.looks > 1 else ""
    if all(one.status in ("too large", "prior alone") for one in needed):
        rough = needed[0].extrapolated
        hint = f"By extrapolation it takes about {float(f'{rough:.2g}'):,.0f}."
        return sentences(
            f"{aim}{looks} is out of reach of {view.amount(needed[0].n_lb)}, the most that a "
            "search simulates.",
            hint if isfinite(rough) else "",
        )
    confidence, credible = (_size(view, one, first=one is needed[0]) for one in needed)
    loose = any(one.status == "ok" and not isfinite(one.n_ub) for one in needed)
    return sentences(
        f"{aim}{looks} takes {confidence}{'' if tested.ruled_out else f', and {credible}'}.",
        "That is too rough to plan by: give more --replicates." * loose,
    )


def _size(view: View, needed: SizeNeeded, *, first: bool) -> str:
    interval = f"with the {SCHOOLS[needed.method]} interval"
    amount = view.amount if first else "{:,.0f}".format
    if needed.status == "too large":
        return f"more than {amount(needed.n_lb)} {interval}"
    if needed.status == "no interval":
        return f"an unknown number {interval}, which too often does not exist"
    if needed.status == "smallest":
        return f"only {amount(needed.n)} {interval} (the fewest that a search tries)"
    return f"{amount(needed.n)} {interval} ({'Monte Carlo range ' * first}{size_range(needed)})"


def size_range(needed: SizeNeeded) -> str:
    """Write the Monte Carlo interval of a size."""
    if not isfinite(needed.n_ub):
        return f"{needed.n_lb:,.0f} or more"
    return " to ".join(dict.fromkeys(f"{end:,.0f}" for end in (needed.n_lb, needed.n_ub)))


def _prejudged(view: View, tested: Tested) -> str:
    row, null = name(tested.row), exact(tested.null)
    if tested.ruled_out:
        return (
            f"The prior all but rules out {row} being {null} or beyond, so every credible interval "
            "excluded it, and its power means nothing. Is that the null you meant?"
        )
    return (
        f"The prior's own {view.level} interval for {row} already excludes {null}. So the credible "
        "interval can do so with hardly any data, and its power may fall before it rises."
    ) * (tested.row in view.design.prejudged)


def _arms(view: View, tested: Tested) -> str:
    """Say how the size is shared out, and what it does not add."""
    counted, needed = view.design.counted, tested.needed.get("profile")
    each = [f"{n:,} with {name(level)}" for level, n in needed.arms.items()] if needed else []
    shares = "" if view.design.on_example else ", in the proportions of your data"
    return sentences(
        f"Of the {needed.n:,.0f}, there are {series(each)}{shares}." if needed and each else "",
        counted.account * bool(counted.column),
        "The groups are given equal sizes, though yours were not equal." * counted.evened,
        f"The number of groups of {names(same)} stays as in your data."
        if (same := counted.same_groups)
        else "",
    )


def _definition(view: View, tested: Tested) -> str:
    """Say what was counted, which depends on where the truth lies."""
    design = view.design
    event = f"the {view.level} interval for {name(tested.row)} excludes {exact(tested.null)}"
    event += " at some look" * (design.looks > 1)
    if not tested.drawn:
        truths = tested.rows["truth"].dropna().unique()
        where = "at each true value"
        if len(truths) == 1:
            where = f"when the truth is {exact(truths[0], 4)}"
        alarms = 0 < tested.share_at_null < 1
        return sentences(
            capitalised(f"{tested.measure} is the chance that {event} {where}."),
            "At the null itself, that is a false alarm." if alarms else "",
        )
    untouched = [v for v in design.drawn if v not in design.settings.priors]
    vague = design.description.priors_from_data and (design.from_prior or tested.row in untouched)
    return sentences(
        f"Assurance is the chance that {event}, averaged over truths drawn from the prior. Power "
        "takes one truth as known; assurance allows for your doubt about it.",
        f"But {names(untouched)} came from default priors, which are far wider than what anyone "
        "expects. Give the effect a prior of your own, and draw it alone with --truth NAME=prior."
        if vague and untouched
        else "",
    )


def _directions(view: View, tested: Tested) -> str:
    """Say how many exclusions are on the side that nobody hoped for, if they are not rare."""
    if tested.share_at_null == 1 or not all(isfinite(one.n) for one in tested.needed.values()):
        return ""
    truths = np.sign(tested.at(tested.typical_point)["truth"] - tested.null)
    side, wrong = 1 if truths.mean() >= 0 else -1, {}
    for method in SCHOOLS:
        rows = tested.at(tested.point_of(method)).query("method == @method")
        wrong[method] = (rows["excludes"] & (side * (rows["estimate"] - tested.null) < 0)).mean()
    method = max(wrong, key=wrong.__getitem__)
    if wrong[method] < 0.01:
        return ""
    hoped, other = ("above", "below")[::side]
    found = (
        f"{view.at(tested.point_of(method))}the {SCHOOLS[method]} interval lay wholly {other} "
        f"{exact(tested.null)} in {share(wrong[method])} of replicates, and those count too."
    )
    limit = (
        f"If only a result {hoped} it is a success, a larger sample cannot take assurance past "
        f"about {(truths == side).mean():.0%}, the share of the truths on that side."
    )
    return sentences(capitalised(found), limit if tested.drawn else "")


def _false_alarms(view: View, tested: Tested) -> str:
    """Set stopping early beside a single look, and give its price at a true null."""
    design, point = view.design, tested.typical_point
    if tested.null_points:
        point = tested.null_points[len(tested.null_points) // 2]
    rate = "false-alarm rate" if tested.null_points else tested.measure
    stopped, single = (
        [share(one.at(point).query("method == @m")["excludes"].mean()) for m in SCHOOLS]
        for one in (tested, view.at_the_end.tested[0])
    )
    compared = capitalised(
        f"{view.at(point)}stopping at the first exclusion takes the confidence interval's "
        f"{rate} from {single[0]}, with one look at the end, to {stopped[0]}; and the credible "
        f"interval's from {single[1]} to {stopped[1]}."
    )
    if stopped == single:
        compared = "In these replicates one look at the end would have excluded the null as often."
    posterior = (
        "Under a vague prior a credible interval's false alarms rise just as much: the posterior "
        "does not depend on why you stopped, but it makes no promise about errors at a fixed truth."
    )
    if tested.null_points:
        return sentences(compared, "Each look is another chance of a false alarm.", posterior)
    level = design.settings.ci_prob
    price = (
        f"Looks have a price: with no effect at all, {design.looks} of them at a large sample "
        f"raise a confidence interval's false alarms from {percent(1 - level)} to about "
        f"{repeated_significance(design.looks, level):.1%}. "
        "Put the truth at the null to count your own."
    )
    return sentences(compared, price, posterior)


def repeated_significance(looks: int, level: float) -> float:
    """Return a z test's false-alarm rate over evenly spaced looks (Armitage and others, 1969)."""
    times, z = np.arange(1, looks + 1), np.full(looks, stats.norm.ppf((1 + level) / 2))
    correlation = np.sqrt(np.minimum.outer(times, times) / np.maximum.outer(times, times))
    return 1 - float(stats.multivariate_normal(cov=correlation, seed=0).cdf(z, lower_limit=-z))


def _at_the_stop(view: View, tested: Tested) -> str:
    """Say what stopping did to the sample size, the estimates and the intervals."""
    point = tested.typical_point
    stopped, single = (
        {method: one.at(point).query("method == @method") for method in SCHOOLS}
        for one in (tested, view.at_the_end.tested[0])
    )
    used = stopped["profile"]["n_used"].mean()
    size = f"{view.at(point)}the confidence interval stopped after {view.amount(used)} on average."
    confidence, credible = (share(rows["covered"].mean()) for rows in stopped.values())
    held = f"It then held the truth in {confidence}, and the credible interval in {credible}."
    how = "here" if view.design.from_prior else "with --truth prior"
    promise = (
        f"When the whole truth is drawn from the prior, as {how}, a credible interval holds it "
        f"{view.level} of the time however you stop. A confidence interval has no such promise "
        "unless it allows for the looks."
    )
    bias = "" if tested.drawn else _bias(stopped, single["profile"], tested.null)
    return sentences(capitalised(size), held, promise, bias)


def _bias(stopped: dict[str, pd.DataFrame], single: pd.DataFrame, null: float) -> str:
    mle, mean, final = (rows["estimate"].dropna() for rows in (*stopped.values(), single))
    truth = single["truth"].max()
    if not all(len(values) > 1 and np.isfinite(values).all() for values in (mle, mean, final)):
        return ""
    number = Precision.of((truth - mle.std(), truth + mle.std())).number
    gained = (mle.to_numpy() - final.reindex(mle.index).to_numpy()) * np.sign(truth - null)
    sure = np.nanmean(gained) > 3 * np.nanstd(gained) / np.sqrt(len(gained))
    errors = [significant(np.sqrt(((v - truth) ** 2).mean()), 2) for v in (mle, final)]
    return sentences(
        f"At the stop the MLE averaged {number(mle.mean())} and the posterior mean "
        f"{number(mean.mean())}, for a truth of {exact(truth, 4)}; with a single look the MLE "
        f"averaged {number(final.mean())}.",
        "A run stops when chance favours the effect, which exaggerates it."
        if sure
        else f"Stopping made its typical error {errors[0]}, against {errors[1]}.",
    )


def _own_estimate(view: View, tested: Tested) -> str:
    """Say what the truth owes to data, with the spreads first, since power turns on them."""
    design, about = view.design, view.design.description
    given = sorted(
        set(design.from_mle), key=lambda p: (p in about.coefficients, p.startswith("Intercept"), p)
    )
    values = [f"{name(p)} = {exact(design.fixed[p], 3)}" for p in given if p in design.fixed]
    if rest := values[MOST_NAMED:]:
        values[MOST_NAMED:] = [f"{len(rest):,} more"]
    if design.on_example:
        also = f", and gave the truth {series(values)}" if values else ""
        return f"You gave no data, so the example set the labels and any default priors{also}."
    if design.estimated:
        return (
            f"The true {names(design.estimated)} is your own estimate, which flatters power: "
            "the results that get followed up are those that came out large, partly by luck, and "
            "one value ignores how unsure it is. Give --truth the smallest effect that would "
            "matter, or draw it from a prior."
        )
    if not values or tested.share_at_null == 1:
        return ""
    return f"Your data gave {series(values)}, and the answer does not allow for error in that."


def _difference(view: View, tested: Tested) -> str:
    """The two powers are not at the same false-alarm rate, so a gap is no win for either."""
    keys = [*filter(None, [view.design.axis]), "replicate"]
    rows = tested.rows[tested.rows["method"].isin(SCHOOLS) & tested.rows["lower"].notna()]
    both = rows.pivot(index=keys, columns="method", values="excludes").reindex(columns=[*SCHOOLS])
    gap = (both["credible"].astype(float) - both["profile"].astype(float)).dropna()
    notable = len(gap) > 1 and abs(gap.mean()) > max(NOTABLE, 2 * gap.sem())
    if not notable or tested.share_at_null == 1 or tested.ruled_out:
        return ""
    more = "more" if gap.mean() > 0 else "less"
    cause = "" if not view.design.settings.priors else ", as it also uses your prior"
    return (
        f"The credible interval excludes {exact(tested.null)} {more} often{cause}. It may raise "
        f"false alarms {more} often too: put the truth at the null to count them."
    )


def _unbounded(view: View, tested: Tested) -> str:
    rows = tested.rows[tested.rows["method"] == "profile"]
    endless = (np.isinf(rows["lower"]) & np.isinf(rows["upper"])).mean()
    return (
        f"In {share(endless)} of replicates the confidence interval had no end on either side, and "
        "so excluded nothing. If the row is a ratio, test its numerator."
    ) * bool(endless > FEW)


def _failures(view: View, tested: Tested) -> str:
    cells = [view.of(method, tested.row) for method in SCHOOLS]
    lacking, total = [c["no_interval"].sum() for c in cells], cells[0]["replicates"].sum()
    each = [
        f"{count:,} gave no {kind} interval"
        for count, kind in zip(lacking, SCHOOLS.values(), strict=True)
        if count
    ]
    if not each:
        return ""
    remedy = " The report says why." if max(lacking) > FEW * total else ""
    return f"Of {total:,} replicates, {series(each)}. Those count as no exclusion.{remedy}"
