"""The tables of a choice between models, as text rounded for reading."""

import math

from mle_vs_bayes.numerics.montecarlo.importance import RELIABLE_PARETO_K
from mle_vs_bayes.render.choice.names import called, listed
from mle_vs_bayes.render.page.document import Column, Table, fit_columns
from mle_vs_bayes.render.page.evidence import p_number, zellner_siow
from mle_vs_bayes.render.page.numbers import MISSING
from mle_vs_bayes.render.page.phrases import names, sentences, series, subjects_by_remark
from mle_vs_bayes.results.choice import ChoiceFindings

_MODEL = Column("Model", numeric=False)


def criteria_table(findings: ChoiceFindings) -> Table:
    alone = ("Parameters", "Log-likelihood", "AIC", "BIC", "p-value")
    columns = [_MODEL, *fit_columns(alone, ["LOO", "Log evidence"], "Posterior: with priors")]
    rows = [
        [
            listed(findings, m),
            f"{m.n_parameters:,}",
            *(_decimal(value, 1) for value in (m.log_likelihood, m.aic, m.bic)),
            p_number(m.p.value, 1 - findings.ci_prob),
            _with_error(m.loo.elpd, m.loo.se, 1) + " (unreliable)" * bool(m.loo.high_k),
            _with_error(m.log_evidence, m.log_evidence_mcse, 2),
        ]
        for m in findings.models
    ]
    sharing = subjects_by_remark(
        (called(findings, m), note) for m in findings.models for note in (m.p.note, *m.notes)
    )
    caption = (
        "Lower is better for AIC and BIC, and higher for LOO and the log evidence. Each p-value is "
        "against the model above. LOO is the expected log predictive density, with its standard "
        "error; the log evidence has any Monte Carlo error."
    )
    if joined := [m for m in findings.models if m.relative_evidence]:
        caption += (
            f" It is the log Bayes factor against {called(findings, joined[0])}, with "
            f"{priors_of_the_evidence(findings)}."
        )
        caption += " Two models are compared by way of any between them." * (len(joined) > 2)
    notes = list(filter(None, [sentences(*findings.description.notes)]))
    notes += [f"For {series(models)}: {note}" for note, models in sharing.items()]
    return Table(caption, columns, rows, notes, paired=True)


def priors_of_the_evidence(findings: ChoiceFindings) -> str:
    if not (models := [m for m in findings.models if m.relative_evidence]):
        return "each model's own priors"
    parts = ["the priors that were given"] * any(m.given_priors for m in models)
    defaults = {row: prior for m in models for row, prior in m.bounded_defaults.items()}
    rows = subjects_by_remark(defaults.items())
    parts += [f"the default {prior} on {names(own)}" for prior, own in rows.items()]
    if scales := sorted({r for m in models for r in m.zellner_siow_scales}):
        parts.append(f"the default {zellner_siow(scales)} on the terms that differ")
    return ", and ".join([series(parts)] * bool(parts) + ["flat or equal priors on what is shared"])


def loo_table(findings: ChoiceFindings) -> Table | None:
    if not (models := [m for m in findings.models if math.isfinite(m.loo.elpd)]):
        return None
    headings = ("Behind the best", "Effective parameters", "Largest Pareto k", "Unreliable")
    best = max(models, key=lambda model: model.loo.elpd)
    rows = [
        [
            listed(findings, m),
            "best"
            if m is best
            else _with_error(
                best.loo.elpd - m.loo.elpd, m.loo.diff_ses.get(best.name, math.nan), 1
            ),
            _decimal(m.loo.p_loo, 1),
            _decimal(m.loo.pareto_k, 2),
            f"{m.loo.high_k:,} of {m.loo.checked:,}",
        ]
        for m in models
    ]
    caption = (
        "LOO in detail. A gap's standard error comes from the differences observation by "
        "observation, so it is often far smaller than either model's own. An observation with a "
        f"Pareto k above {RELIABLE_PARETO_K}, or a little less with few draws, sways the fit too "
        "much to be left out by reweighting."
    )
    if any(m.loo.checked < m.observations for m in models):
        caption += " The observations whose weights vary most are the ones checked."
    return Table(caption, [_MODEL, *map(Column, headings)], rows)


def models_table(findings: ChoiceFindings) -> Table:
    columns = [_MODEL, *(Column(heading, numeric=False) for heading in ("Term", "Distribution"))]
    rows = [
        [listed(findings, model) if i == 0 else "", term.name, term.text]
        for model in findings.models
        for i, term in enumerate(model.description.terms)
    ]
    relative = any(model.relative_evidence for model in findings.models)
    users = "LOO uses" if relative else "LOO and any evidence use"
    return Table(f"The models, with the priors that {users}.", columns, rows)


def _decimal(value: float, decimals: int) -> str:
    """Only differences matter, so large values keep their decimals."""
    return MISSING if math.isnan(value) else f"{value:z.{decimals}f}".replace("-", "−")


def _with_error(value: float, error: float, decimals: int) -> str:
    if math.isnan(value + error) or error == 0:
        return _decimal(value, decimals)
    return f"{_decimal(value, decimals)} ± {_decimal(max(error, 10.0**-decimals), decimals)}"
