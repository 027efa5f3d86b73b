"""Rows made by arithmetic on other rows, and priors given as objects or with arithmetic."""

import shlex
from dataclasses import replace

import numpy as np
import pandas as pd
import preliz as pz
import pymc as pm
import pytest
from click.testing import CliRunner
from scipy import optimize, special, stats

import mle_vs_bayes as mvb
from mle_vs_bayes.annotation import annotation_of
from mle_vs_bayes.cli import main
from mle_vs_bayes.fit.backend.functions import constant
from mle_vs_bayes.fit.context import fitting
from mle_vs_bayes.fit.influence.flat import FlatPosterior
from mle_vs_bayes.fit.influence.shifts import Shifts
from mle_vs_bayes.fit.model.adapters.prior_objects import as_prior
from mle_vs_bayes.fit.model.quantities import Quantity
from mle_vs_bayes.inputs.formulas.rows import parse_rows
from mle_vs_bayes.numerics.montecarlo.importance import Weighted
from mle_vs_bayes.results.comparison import Estimate, Marginal
from mle_vs_bayes.results.settings import Settings
from mle_vs_bayes.studies.options import Options
from mle_vs_bayes.studies.plan import make_plan

TRIAL = pd.DataFrame({"treated": [0, 1], "died": [283, 95], "n": [683, 324]})
RISK = "invlogit(Intercept + treated) - invlogit(Intercept)"
ROWS = {
    "a": 2.0,
    "b": 3.0,
    "a:b": 5.0,
    "log(z)": 7.0,
    "log(a)": 11.0,
    "I(a ** 2)": 13.0,
    "soil[T.clay]": 17.0,
    "sd(Intercept | subject)": 19.0,
    "1|g_sigma": 23.0,
    "dose (mg)": 29.0,
    "A": 31.0,
}


@pytest.fixture(scope="module")
def trial():
    return mvb.build("logistic", TRIAL, formula="died ~ treated", trials="n")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a + a:b * b", 17),
        ("-log(z)/a", -3.5),
        ("I(a**2) + a^2", 17),
        ("`log(a)` - log(`a`)", 11 - np.log(2)),
        ("2*soil[T.clay]-A", 3),
        ("sd(Intercept|subject)**2", 361),
        ("1 + 1|g_sigma", 24),
        ("dose (mg) * logit(invlogit(b))", 87),
    ],
)
def test_a_row_needs_no_backticks_whatever_its_name(text, expected):
    assert parse_rows(text, ROWS)(ROWS) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("log(a)", "a row, and also arithmetic"),
        ("soil[clay]", r"Did you mean 'soil\[T.clay\]'"),
        ("c + 1", "no row 'c'"),
        ("2 + 2", "names no row"),
        ("__import__('os').getcwd()", "Cannot read|no function"),
        ("a if b else a", "Cannot read|cannot contain"),
        ("a > 0", "cannot contain"),
    ],
)
def test_what_is_not_plain_arithmetic_on_rows_is_refused(text, message):
    with pytest.raises(mvb.InputError, match=message):
        parse_rows(text, ROWS)


def test_derived_rows_get_profile_intervals(trial):
    derived = {"odds/odds": "exp(treated)", "expected": RISK, "nnt": "-1 / expected"}
    table = mvb.fit_mle(trial, derived=derived, var_names=["treated"]).summary()
    assert list(table.index) == ["treated", *derived]
    ends = table[["mle", "ci_lb", "ci_ub"]]
    assert list(ends.loc["odds/odds"]) == pytest.approx(list(np.exp(ends.loc["treated"])), rel=1e-6)
    assert list(ends.loc["nnt"]) == pytest.approx(list(-1 / ends.loc["expected"]), rel=1e-5)

    def profile(gap):
        def loss(p):
            return -stats.binom.logpmf(TRIAL.died, TRIAL.n, [p, p + gap]).sum()

        return optimize.minimize_scalar(loss, bounds=(0.3, 0.6), options={"xatol": 1e-10}).fun

    best = 95 / 324 - 283 / 683
    cutoff = profile(best) + stats.chi2.ppf(0.95, 1) / 2
    roots = [optimize.brentq(lambda gap: profile(gap) - cutoff, best, far) for far in (-0.25, 0)]
    assert list(ends.loc["expected"]) == pytest.approx([best, *roots], rel=1e-5)
    assert not annotation_of(trial).derived


@pytest.mark.parametrize("derived", [{"treated": "2 * treated"}, {"a": 1}, ["exp(treated)"]])
def test_a_derived_row_needs_a_name_of_its_own_and_text(trial, derived):
    with pytest.raises(mvb.InputError, match=r"name already|takes text"):
        mvb.fit_mle(trial, derived=derived)


def positive_mean(y):
    with pm.Model() as model:
        pm.Normal("y", pm.HalfNormal("b", 10), 1, observed=y)
    return model


def test_a_row_with_no_value_is_refused():
    with pytest.raises(mvb.InputError, match="no value at the MLE"):
        mvb.fit_mle(positive_mean(-1.0), derived={"q": "log(b)"})
    with pytest.raises(mvb.InputError, match=r"no value in [\d,]+ of the 4,000 posterior draws"):
        mvb.compare(positive_mean(1.2), derived={"q": "log(b - 1)"})


def test_a_row_that_flat_priors_leave_undefined_does_not_confine_them():
    result = mvb.compare(positive_mean(1.2), derived={"q": "log(b)"})
    assert list(result.influence()["influence"]) == ["prior matters", "unknown"]
    assert result.findings.posterior.marginals[0].flat_lower == pytest.approx(-0.76, abs=0.03)


def test_an_end_that_is_corrected_at_zero_is_corrected_in_its_exponential_too():
    b, other = np.random.default_rng(0).normal(1.9, 1, (2, 8000))
    precise = Weighted(np.column_stack([b, np.exp(b), other + 5]), np.zeros(b.size))
    rough = [Marginal("b", lower=0.02), Marginal("ratio", lower=1.02), Marginal("c", lower=5.0)]
    rough = [replace(m, upper=50.0) for m in rough]
    found = Shifts(FlatPosterior("importance", precise, precise, ()), 0.95).measured(
        [Quantity(m.name, m.name, 0, ()) for m in rough],
        [Estimate(m.name, "ok") for m in rough],
        rough,
    )
    log, ratio, unrelated = (m.lower for m in found)
    assert log < 0
    assert (ratio, unrelated) == pytest.approx((np.exp(log), 5))


def test_the_command_line_derives_a_row_and_repeats_it(tmp_path):
    words = ["report", "coin", "--heads", "6", "--flips", "10", "--derive", "odds=p/(1-p)"]
    assert CliRunner().invoke(main, [*words, "--out", str(tmp_path)]).exit_code == 0
    result = mvb.load(tmp_path)
    assert result.summary().loc["odds", "mle"] == pytest.approx(1.5)
    assert shlex.split(result.findings.description.command)[1:] == words


def test_a_study_knows_the_truth_of_a_derived_row_at_every_size():
    settings = Settings(derived={"odds": "p / (1 - p)"})
    coin = mvb.build("coin", heads=4, flips=20)
    plan = make_plan(coin, settings, Options(sizes=[10, 40], replicates=1))
    assert plan.design.parameters == ("p", "odds")
    with fitting():
        for experiment in plan.experiments:
            assert experiment.dry_run()[0].quantities == pytest.approx([0.2, 0.25])


@pytest.mark.parametrize(
    ("given", "oracle"),
    [
        ("Normal(log(0.8), 0.7 / 2)", stats.norm(np.log(0.8), 0.35)),
        ("Normal(logit(0.3), sigma=np.sqrt(2^2))", stats.norm(special.logit(0.3), 2)),
        ("TruncatedNormal(0, 1, lower=1 / 10, upper=inf)", stats.truncnorm(0.1, np.inf)),
        (pm.Gamma.dist(mu=2, sigma=1), stats.gamma(4, scale=0.5)),
        (pm.Truncated.dist(pm.Cauchy.dist(0, 2), lower=0), stats.halfcauchy(scale=2)),
        (pz.Exponential(scale=2), stats.expon(scale=2)),
        (pz.AsymmetricLaplace(kappa=2, mu=0.5, b=0.1), stats.laplace_asymmetric(2, 0.5, 0.1)),
        (
            pz.MvNormal([0, 1], tau=np.diag([100, 4])),
            stats.multivariate_normal([0, 1], [0.01, 0.25]),
        ),
        (pz.Beta(mu=0.25, nu=8), stats.beta(2, 6)),
        (pz.Truncated(pz.Normal(0, 2), 0, np.inf), stats.halfnorm(scale=2)),
    ],
    ids=lambda value: type(value).__name__,
)
def test_every_form_of_a_prior_has_the_right_density(given, oracle):
    with pm.Model() as open_model, fitting():
        dist = as_prior("b", given).dist(shape=(2,))
        assert constant(pm.logp(dist, [0.2, 0.7])) == pytest.approx(oracle.logpdf([0.2, 0.7]))
    assert not open_model.named_vars


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("Normal(log(-1), 1)", "cannot be read"),
        ("Normal(10**10**10, 1)", "cannot be read"),
        ("Normal(mu, 1)", "cannot be read"),
        (pm.Normal.dist(pm.Normal.dist()), "arguments are variables"),
        (pm.Normal.dist() * 2, "not a distribution"),
        (stats.norm(), "not a distribution"),
        (pz.Mixture([pz.AsymmetricLaplace(1, 0, 0.1)] * 2, [0.5, 0.5]), "another distribution"),
        (pz.Normal(), "have not been set"),
        (pz.LogLogistic(1, 2), "PreliZ could not"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_is_no_prior_is_refused(given, message):
    with pytest.raises(mvb.InputError, match=message), fitting():
        as_prior("b", given)


def test_an_object_gives_the_posterior_that_its_text_gives():
    sets = {"text": {"p": "Beta(2 * 4, 8)"}, "preliz": {"p": pz.Beta(8, 8)}}
    coin = mvb.build("coin", heads=9, flips=10)
    result = mvb.compare(coin, priors={"p": pm.Beta.dist(8, 8)}, prior_sets=sets)
    assert result.summary().loc["p", "map"] == pytest.approx(16 / 24)
    assert result.influence().loc["p", "prior"] == "Beta(alpha=8, beta=8)"
    means = list(result.prior_sets()["post_mean"])
    assert means == pytest.approx([result.summary().loc["p", "post_mean"]] * 2, rel=1e-9)
    assert not result.findings.description.command


@pytest.mark.parametrize(
    ("left", "slopes"),
    [
        ("y", []),
        ("log(y)", [lambda y, n: 1 / y]),
        ("logit(y / 10)", [lambda y, n: 10 / (y * (10 - y))]),
        ("I(y / n)", [lambda y, n: 1 / n, lambda y, n: y / n**2]),
        ("I((y - 3)**2)", []),
        ("sqrt(y - 1)", []),
        ("I(y + abs(y))", []),
    ],
)
def test_a_transformed_response_records_its_slope_where_it_is_monotone(left, slopes):
    data = pd.DataFrame({"y": [1.0, 2, 4, 8, 5], "n": [3.0, 5, 4, 9, 7], "x": [1, 2, 3, 4, 6]})
    found = annotation_of(mvb.build("linear", data, formula=f"{left} ~ x")).transformed
    assert len(found) == len(slopes)
    for column, slope, name in zip(found, slopes, "yn", strict=False):
        assert column.values == pytest.approx(data[name])
        assert column.log_jacobian == pytest.approx(np.log(slope(data.y, data.n)), abs=1e-10)
