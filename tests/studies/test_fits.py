"""Whole studies against closed forms. Compiling dominates, so each model is studied once."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import special, stats

import mle_vs_bayes as mvb
from mle_vs_bayes.fit.context import fitting
from mle_vs_bayes.results.settings import Settings
from mle_vs_bayes.results.study_tables import replicate_table
from mle_vs_bayes.studies.options import Options
from mle_vs_bayes.studies.plan import make_plan

FLIPS, REPLICATES = 20, 120
# The sampler's checks demand this many effective draws, which bounds a quantile's error.
TAIL_ERROR = np.sqrt(0.025 * 0.975 / 400)

UNGUARDED = """
import mle_vs_bayes as mvb

with open("runs.txt", "a") as runs:
    runs.write("run ")
model = mvb.build("coin", heads=1, flips=20)
mvb.study(model, truth={"p": 0.05}, replicates=16, workers=2).replicates.to_pickle("table.pkl")
"""


def rows(table, method, parameter):
    chosen = table[(table["method"] == method) & (table["parameter"] == parameter)]
    return chosen.set_index("replicate")


@pytest.fixture(scope="module")
def coin():
    model = mvb.build("coin", heads=1, flips=FLIPS)
    return mvb.study(model, truth={"p": 0.05}, replicates=REPLICATES, workers=1)


@pytest.fixture(scope="module")
def heads(coin):
    return (FLIPS * rows(coin.replicates, "profile", "p")["estimate"]).round()


@pytest.mark.parametrize(
    ("method", "exact"), [("wald", 0.639), ("profile", 0.984), ("credible", 0.925)]
)
def test_the_coin_has_its_exact_coverage(coin, method, exact):
    coverage = coin.summary().loc[("p", method), "coverage"]
    assert stats.binomtest(round(coverage * REPLICATES), REPLICATES, exact).pvalue > 0.001


def test_wald_is_the_textbook_interval_and_a_miss_where_there_is_none(coin, heads):
    wald, p = rows(coin.replicates, "wald", "p"), heads / FLIPS
    reach = stats.norm.ppf(0.975) * np.sqrt(p * (1 - p) / FLIPS).where(heads > 0)
    np.testing.assert_allclose(wald[["lower", "upper"]], np.c_[p - reach, p + reach], atol=1e-6)
    assert set(wald["status"][heads == 0]) == {"boundary"}
    assert not wald["covered"][heads == 0].any()
    counts = coin.summary().loc[("p", "wald"), ["no_interval", "not_ok", "replicates"]]
    assert list(counts) == [(heads == 0).sum(), (heads == 0).sum(), REPLICATES]


def test_profile_ends_lie_at_the_cutoff(coin, heads):
    def height(p):
        return special.xlogy(heads, p) + special.xlog1py(FLIPS - heads, -p)

    profile = rows(coin.replicates, "profile", "p")
    drops = [2 * (height(heads / FLIPS) - height(profile[end])) for end in ("lower", "upper")]
    np.testing.assert_allclose([*drops[0][heads > 0], *drops[1]], stats.chi2.ppf(0.95, 1), 1e-5)
    assert (profile["lower"][heads == 0] == 0).all()


def test_credible_ends_are_the_beta_posteriors(coin, heads):
    credible = rows(coin.replicates, "credible", "p")
    assert set(credible["status"]) == {"ok"}
    for end, tail in (("lower", 0.025), ("upper", 0.975)):
        errors = stats.beta.cdf(credible[end], 1 + heads, 1 + FLIPS - heads) - tail
        assert np.abs(errors).max() < 4 * TAIL_ERROR
        assert abs(errors.mean()) < 4 * TAIL_ERROR / np.sqrt(REPLICATES)


def test_workers_give_the_same_numbers_and_do_not_rerun_the_script(coin, tmp_path):
    (tmp_path / "script.py").write_text(UNGUARDED)
    done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
    assert (tmp_path / "runs.txt").read_text() == "run "
    alone = coin.replicates[coin.replicates["replicate"] < 16]
    pd.testing.assert_frame_equal(pd.read_pickle(tmp_path / "table.pkl"), alone, check_exact=True)


def normal_model(y):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, 10), pm.HalfNormal("sigma", 5), observed=y)
    return model


@pytest.fixture(scope="module")
def normal():
    """Replicates on five rows, made by shrinking a model of eight, with their data and seeds."""
    settings = Settings(priors={"mu": "Normal(0, 1)"})
    truth = {"mu": 3, "sigma": 2}
    plan = make_plan(
        normal_model(np.arange(8.0)), settings, Options(truth=truth, replicates=8, sizes=[5])
    )
    (experiment,) = plan.experiments
    with fitting():
        finished = {(0, i): experiment.run(i) for i in range(8)}
        data = [experiment.simulate(i, experiment.job.truths[0]).data["y"] for i in range(8)]
        assert repr(experiment.run(2)) == repr(finished[0, 2])
    return replicate_table(plan.design, finished), np.array(data), experiment.seeds(0)[2]


def test_five_rows_get_the_exact_t_and_chi_square_intervals(normal):
    table, data, _ = normal
    t = stats.t.interval(0.95, 4, data.mean(axis=1), stats.sem(data, axis=1))
    np.testing.assert_allclose(rows(table, "profile", "mu")[["lower", "upper"]].T, t)
    chi = np.sqrt(5 * data.var(axis=1)[:, None] / stats.chi2.ppf([0.975, 0.025], 4))
    sigma = rows(table, "profile", "sigma")
    np.testing.assert_allclose(sigma[["lower", "upper"]], chi, rtol=1e-6)
    np.testing.assert_allclose(sigma["estimate"], data.std(axis=1))


def test_a_replicate_is_what_compare_gives_on_its_data(normal):
    table, data, seed = normal
    result = mvb.compare(normal_model(data[0]), priors={"mu": "Normal(0, 1)"}, seed=seed, chains=2)
    for (name, fit), marginal in zip(
        result.summary().iterrows(), result.findings.posterior.marginals, strict=True
    ):
        wald, profile, credible = (
            rows(table, method, name).loc[0] for method in ("wald", "profile", "credible")
        )
        assert list(profile[["estimate", "lower", "upper"]]) == pytest.approx(
            list(fit[["mle", "ci_lb", "ci_ub"]])
        )
        assert wald["upper"] == pytest.approx(fit["mle"] + stats.norm.ppf(0.975) * fit["mle_se"])
        # A study finds the mode through other machine code, and NUTS amplifies the rounding.
        assert abs(credible["estimate"] - fit["post_mean"]) < 4 * np.sqrt(2) * marginal.mcse
        draws = result.idata["posterior"][name].values
        for end, tail in (("lower", 0.025), ("upper", 0.975)):
            assert abs((draws < credible[end]).mean() - tail) < 4 * np.sqrt(2) * TAIL_ERROR


def test_a_sweep_of_the_urn_follows_the_exact_posterior():
    model = mvb.build("urn", black=1, white=2, shares=[0.1, 0.9], weights=[0.99, 0.01])
    study = mvb.study(model, sweep={"share": [0.9, 0.1]}, replicates=60, workers=1)
    summary = study.summary()
    assert summary.index.names == ["parameter", "method", "swept"]
    assert list(summary.loc[("share", "wald"), "no_interval"]) == [60, 60]
    black = np.arange(4)
    posterior = special.expit(np.log(1 / 99) + (2 * black - 3) * np.log(9))
    credible = study.replicates.query("method == 'credible'")
    assert np.isin(credible["estimate"].round(10), (0.1 + 0.8 * posterior).round(10)).all()
    exact = stats.binom.pmf(black, 3, 0.9) @ (posterior > 0.025)
    hits = credible.loc[credible["truth"] == 0.9, "covered"].sum()
    assert stats.binomtest(hits, 60, exact).pvalue > 0.001


def test_a_large_discrete_space_is_sampled_on_the_simulated_data():
    with pm.Model() as model:
        pm.Binomial("y", pm.Poisson("n", 30), 0.5, observed=1)
    study = mvb.study(model, truth={"n": 40}, replicates=2, progress=False)
    # The posterior mean is y + 15, and y is about 20 in a replicate but 1 in the user's data.
    assert rows(study.replicates, "credible", "n")["estimate"].between(25, 45).all()
