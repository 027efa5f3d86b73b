"""The sentences that say how a study was run and what its methods are."""

from collections.abc import Iterator

from mle_vs_bayes.render.page.document import Paragraph
from mle_vs_bayes.render.page.escaping import name
from mle_vs_bayes.render.page.numbers import exact
from mle_vs_bayes.render.page.phrases import count, names, sentences, series
from mle_vs_bayes.render.study.view import View

MOST_TRUTHS_IN_LEDE = 4
MOST_PRIORS_NAMED = 6


def lede(view: View) -> str:
    """Say in one sentence what was simulated."""
    design = view.design
    truths = []
    if design.from_prior:
        truths.append("the truth drawn from the prior for each")
    elif 0 < len(design.fixed) <= MOST_TRUTHS_IN_LEDE:
        truths += _settings(view, 4)
    elif design.fixed:
        truths.append(f"{count(len(design.fixed), 'true value')} held fixed")
    if design.drawn and not design.from_prior:
        truths.append(f"{names(design.drawn)} drawn anew for each")
    sweep, sets = "", view.total if design.power else design.replicates
    if design.size and not design.swept and len(design.points) < 2:
        sweep = f" of {view.amount(design.size)}"
    elif design.axis:
        kind = "true value" if design.swept else "sample size"
        ends = dict.fromkeys(view.place(design.points[i]) for i in (0, -1))
        each = "" if design.power else " each of"
        sweep = f" at{each} {count(len(design.points), kind)} ({' to '.join(ends)})"
    return (
        f"{count(sets, 'data set')}{sweep}, simulated from the model"
        f"{f' with {series(truths)}' if truths else ''}, and fitted both ways."
    )


def _settings(view: View, digits: int) -> list[str]:
    return [f"{name(key)} = {exact(value, digits)}" for key, value in view.design.fixed.items()]


def priors(view: View) -> str:
    """Name the priors that the replicates were fitted under."""
    design = view.design
    terms = [term for term in design.description.terms if term.role == "prior"]
    most, chosen = MOST_PRIORS_NAMED, {*design.null, *design.settings.priors}
    if design.null:  # A plan turns on the priors that were given, and those of the tested rows.
        terms.sort(key=lambda term: term.name not in chosen)
        most = min(most, sum(term.name in chosen for term in terms) or most)
    each = [f"{term.text} for {name(term.name)}" for term in terms]
    if rest := each[most:]:
        each[most:] = [f"{len(rest):,} more in the report's last table"]
    # A function that builds the model may choose other priors for each sample size.
    varies = design.counted.noun == "observations" and design.axis
    opening = f"At {view.place(design.points[0])} the" if varies else "The"
    subject = "prior is" if len(each) == 1 else "priors are"
    return f"{opening} {subject} {series(each)}." if each else ""


def approximation(view: View) -> str:
    """Say which results rest on an approximate likelihood, if any do."""
    found = view.having("approximate")
    text = (
        f"The MLEs and confidence intervals of {names(found)} are Laplace approximations, or rest "
        "on another integral that is not exact enough."
    )
    return text if found else ""


def methods(view: View) -> Iterator[Paragraph]:
    """Define the three intervals, each with the claim that it makes."""
    level = view.level
    yield Paragraph(
        "The MLE plus or minus a normal quantile times its standard error, as textbooks first "
        f"give it. It aims to hold the truth in {level} of data sets, whatever the truth is, and "
        "comes close in large samples. It needs an ordinary MLE with a standard error.",
        lead="Wald interval.",
        fit="likelihood",
    )
    yield Paragraph(
        "The values that the likelihood does not rule out: the confidence interval in this tool's "
        "reports. It has the same aim, and also exists when the MLE is on a boundary or infinite. "
        "For normal noise with one unknown SD it uses the t and chi-square cutoffs, which are "
        "exact when the mean is linear. A hierarchy's coefficients get a t cutoff that counts "
        "the groups.",
        lead="Profile interval.",
        fit="likelihood",
    )
    yield Paragraph(
        f"The central {level} of the posterior. It holds the truth in {level} of data sets when "
        "each has its truth drawn from the prior. At one fixed truth it may do so more often or "
        "less, depending on how well the prior suits that truth.",
        lead="Credible interval.",
        fit="posterior",
    )
    if view.design.discrete:
        yield Paragraph(
            f"An interval for {names(view.design.discrete)} takes in whole candidates, so it "
            "cannot match a level exactly, and there is no standard error for a Wald interval."
        )


def procedure(view: View) -> Iterator[Paragraph]:
    """Say where the truth and the data came from, and how they were fitted."""
    design, about = view.design, view.design.description
    from_mle = f"The true {names(design.from_mle)} came from the MLE of your data."
    drawn = f"Drawn from the prior for each replicate: {names(design.drawn, 12)}."
    yield Paragraph(
        sentences(
            f"Fixed: {series(_settings(view, 8))}." if design.fixed else "",
            from_mle if design.from_mle else "",
            f"Swept: {name(design.swept)}." if design.swept else "",
            drawn if design.drawn else "",
        ),
        lead="The truth.",
    )
    same = design.counted.same_groups
    looks = (
        f"Each data set is analysed at {design.looks} evenly spaced sizes, and each method stops "
        "at its first interval that excludes the null."
    )
    yield Paragraph(
        sentences(
            "Every observed variable is simulated from the model, so the study shows what each "
            "method delivers when the model is right. Whatever the model takes as given, such as a "
            "predictor or a lagged value entered as data, stays as it is.",
            design.counted.account,
            f"There are never more groups of {names(same)}." if same else "",
            looks if design.looks > 1 else "",
            *(about.notes if design.from_mle else ()),
        ),
        lead="The data.",
    )
    frozen = (
        "The default priors took their scale from your data. They are frozen at those values for "
        f"every replicate{' and every sample size' * (design.axis == 'n')}, so the study tests "
        "these priors, not the rule that scales them."
    )
    yield Paragraph(
        sentences(
            "Each data set gets the fits and checks of an ordinary report, with "
            f"{design.settings.draws:,} posterior draws in each of {design.settings.chains} "
            "chains. A credible interval's ends are estimated from those draws, as in any analysis "
            "that samples.",
            frozen if about.priors_from_data else "",
        ),
        lead="The fits.",
    )
    if design.power:
        yield Paragraph(
            "Small pilots closed in on each size, and most replicates then went to sizes around "
            "it. The size is where a line through the probits of their power reaches the goal, and "
            "its range is Fieller's 95% interval. That is the error of the simulation alone, and "
            "not your doubt about the truth. With counts, power rises in small teeth around that "
            "line, so try the size that you choose with --sizes.",
            lead="The search.",
        )
