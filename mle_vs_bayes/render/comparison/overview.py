"""What was fitted to what: the report's title, its opening lines and its methods."""

import math
import re
from collections.abc import Iterator

from mle_vs_bayes.render.comparison.hypotheses.tested import Tested, tested
from mle_vs_bayes.render.comparison.parameters import trusted
from mle_vs_bayes.render.page.escaping import name
from mle_vs_bayes.render.page.evidence import method
from mle_vs_bayes.render.page.naming import level_words, model_words, retold, row_words, shown
from mle_vs_bayes.render.page.numbers import exact, fixed, percent
from mle_vs_bayes.render.page.phrases import count, names, sentences, series
from mle_vs_bayes.results.comparison import Description, Findings, Term

MOST_PRIORS = 10
MOST_REFERENCES = 6

_OFFSET = re.compile(r"offset\(((?:[^()]|\((?:[^()]|\([^()]*\))*\))*)\)")
_INTEGRALS = {
    "exact": "exactly",
    "quadrature": "by adaptive quadrature",
    "laplace": "by Laplace's approximation",
}
_FAULTS = {
    "zeros": "the number of zeros",
    "pattern": "curvature",
    "spread": "unequal spread",
    "slopes": "varying slopes",
}
_SAMPLERS = {
    "nuts": "the No-U-Turn sampler",
    "metropolis": "an independence Metropolis sampler",
    "compound": "No-U-Turn and Metropolis steps",
    "given": "a separate run",
}


def overview(about: Description) -> str:
    """Say what was fitted to how many rows, and which levels the others are compared with."""
    levels = {m.predictor: m.reference for m in about.meanings.values() if m.reference}
    references = [
        f"{name(shown(about, x))} = {level_words(about, x, level)}" for x, level in levels.items()
    ]
    listed = ", ".join(references[:MOST_REFERENCES]) + " and so on" * (
        len(levels) > MOST_REFERENCES
    )
    fitted = (
        f"{model_words(about)}, fitted" if about.model and about.title != about.model else "Fitted"
    )
    return sentences(
        f"{fitted} to {_rows(about)}." * bool(about.rows_used),
        rows_left_out(about),
        *(f"Offset: {name(shown(about, offset))}." for offset in _OFFSET.findall(about.formula)),
        f"Reference level{'s' * (len(levels) > 1)}: {listed}." * bool(levels),
    )


def rows_left_out(about: Description, lead: str = "Left out:") -> str:
    """Say which rows no fit saw, or nothing if they saw all."""
    summaries = list(about.summary_rows)
    missing = about.rows_dropped - len(summaries)
    parts = [f"{count(missing, 'row')} with missing values"] if missing else []
    if summaries:
        parts.append(f"{count(len(summaries), 'summary row')} ({names(summaries)})")
    return f"{lead} {series(parts)}." if parts else ""


def methods(findings: Findings) -> str:
    """Return a paragraph for a paper."""
    about, mle, hierarchy = findings.description, findings.mle, findings.hierarchy
    integral = hierarchy and _INTEGRALS.get(hierarchy.integration.method)
    # Bambi's account of its model is the intro.
    from_bambi = bool(about.formula and not about.model)
    from_graph = about.hand_written and not from_bambi
    integrated = _latent(findings) if from_graph and not about.groups else "Group effects were"
    cutoff = "the chi-square cutoff"
    if mle.residual_dof is not None:
        cutoff = f"a t cutoff on {count(mle.residual_dof, 'degree')} of freedom"
    elif any(e.dof > 0 for e in mle.estimates):
        cutoff = "t cutoffs that allow for estimating the variances"
    checks, flagged = (
        list(dict.fromkeys(_FAULTS.get(check.kind, check.kind) for check in some))
        for some in (findings.fit_checks.checks, findings.fit_checks.flagged)
    )
    versions = [(n, about.versions.get(n.lower())) for n in ("mle-vs-bayes", "PyMC")]
    used = series([f"{library} {version}" for library, version in versions if version])
    profiled = any(e.lower < e.upper and not e.discrete for e in mle.estimates)
    intervals = f"{percent(mle.ci_prob)} profile-likelihood intervals, with {cutoff}"
    intervals += ", or Welch's for means and differences" * any(e.welch for e in mle.estimates)
    return sentences(
        f"{model_words(about, most=12) or 'The model'} was fitted to {_rows(about)} by maximum "
        "likelihood and by Bayesian inference.",
        rows_left_out(about, "Both fits left out"),
        about.intro if from_bambi else "",
        # The words above have only the predictors, and not their slopes, offsets or interactions.
        f"Its formula was {name(about.formula)}."
        * bool(re.search(r"[(*:^/-]|\b0\b", about.formula)),
        *(retold(about, note) for note in about.notes),
        _likelihood(about) if from_graph else "",
        f"{integrated} integrated out of the likelihood {integral}." if integral else "",
        f"Confidence intervals are {intervals}." if profiled else "",
        *_bayesian(findings),
        *(_test(t, exactly=mle.residual_dof is not None) for t in tested(findings)),
        f"The model was checked for {series(checks)}; {series(flagged) or 'none'} "
        f"{'were' if flagged[1:] else 'was'} flagged." * bool(checks),
        f"The software was {used}, with seed {about.seed}." if used else "",
    )


def _rows(about: Description) -> str:
    counts = [count(number, noun) for noun, number in about.counts.items()]
    counts += [f"{count(n, 'group')} by {name(shown(about, g))}" for g, n in about.groups.items()]
    rows = count(about.rows_used, "row") if about.rows_used else "the data"
    return rows + f" ({', '.join(counts)})" * bool(counts)


def _likelihood(about: Description) -> str:
    """Describe a model that has no name by its observed variables."""
    terms = [term for term in about.terms if term.role == "likelihood"]
    each = [
        f"{_distribution(term)} for {name(shown(about, term.name))}"
        + f" ({count(term.size, 'observation')})" * bool(term.size)
        for term in terms[:MOST_PRIORS]
    ]
    if rest := terms[MOST_PRIORS:]:
        each.append(count(len(rest), "other term"))
    signs = {
        "=f(": "f for a function of the variables in its brackets",
        "...": "“...” for known values",
    }
    used = series(
        [words for sign, words in signs.items() if any(sign in t.text for t in about.terms)]
    )
    return f"The likelihood was {series(each)}{used and f', writing {used}'}." if each else ""


def _latent(findings: Findings) -> str:
    """Open a sentence on the variables that were integrated out, with their distributions."""
    about, latent = findings.description, findings.hierarchy.latent if findings.hierarchy else ()
    terms = [term for term in about.terms if term.name in latent]
    each = [f"{_variable(about, term)}, distributed as {term.text}," for term in terms]
    if not 0 < len(terms) == len(latent) <= MOST_PRIORS:
        each = [names(latent)]
    noun, verb = ("variables", "were") if latent[1:] else ("variable", "was")
    return f"The latent {noun} {series(each)} {verb}"


def _distribution(term: Term) -> str:
    return "a custom term" if term.text == "Potential" else term.text


def _variable(about: Description, term: Term) -> str:
    size = f" ({count(term.size, 'value')})" * (about.hand_written and term.size > 1)
    return name(row_words(about, term.name)) + size


def _bayesian(findings: Findings) -> Iterator[str]:
    about, posterior = findings.description, findings.posterior
    latent, run = findings.hierarchy.latent if findings.hierarchy else (), posterior.sampling
    terms = [t for t in about.terms if t.role == "prior" and t.name.partition("[")[0] not in latent]
    defaults = [m.default_prior for m in posterior.marginals if m.prior]
    weak = about.priors_from_data and defaults and all(defaults)
    priors = "The weak default priors, scaled to the data," if weak else "The priors"
    if 0 < len(terms) <= MOST_PRIORS:
        listed = series([f"{_distribution(t)} for {_variable(about, t)}" for t in terms])
        yield f"{priors} were {listed}."
    elif terms:
        yield f"{priors} are listed in the full report."
    if not trusted(findings):
        fault = "was improper" if run.status == "improper" else "failed its checks"
        yield f"The posterior {fault}, and was not used."
        return
    r_hats = [m.r_hat for m in posterior.marginals if m.r_hat > 0]
    sizes = [m.ess_bulk for m in posterior.marginals if m.ess_bulk > 0]
    if run.method == "exact":
        yield "The posterior was computed exactly."
    elif r_hats and sizes:
        yield (
            f"The posterior is from {count(run.chains, 'chain')} of {count(run.draws, 'draw')} by "
            f"{_SAMPLERS[run.method]} (largest R-hat {fixed(max(r_hats), 3)}, smallest bulk "
            f"effective sample size {min(sizes):,.0f}). Credible intervals are equal-tailed."
        )
    if posterior.flat_method not in ("", "none"):
        yield "The priors' influence was measured against the posterior under flat priors."


def _test(t: Tested, *, exactly: bool) -> str:
    """A test, with all that it takes to repeat it."""
    test, default = t.test, t.test.default
    parts = [f"a two-sided p-value ({method(test.p)})"] * math.isfinite(test.p.value)
    parts += [test.p.exact_test] * math.isfinite(test.p.exact)
    if math.isfinite(test.log_bf10):
        prior = t.prior(f" on the log {t.ratio}" * bool(t.ratio))
        if default:
            given = "the given or else " * default.given_priors
            prior += f", with {given}noninformative priors on the other parameters"
        if default and default.separated:
            prior += ", approximated by averaging the profile likelihood over that prior"
        elif default and (default.given_priors or not exactly) and not test.log_bf10_mcse:
            prior += (
                ", approximated from the likelihood ratio with a sample size of "
                f"{exact(round(default.units, 1))} (Held, Sabanés Bové and Gravestock, 2015)"
            )
        parts.append(f"a Bayes factor under {prior}")
    how = " and by ".join(parts)
    return f"A value of {t.null} for {t.row.subject} was tested by {how}." if how else ""
