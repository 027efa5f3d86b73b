"""Both fits together, against conjugate posteriors and quadrature."""

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
import statsmodels.formula.api as smf
from pytensor.graph import Op
from scipy import special, stats

import mle_vs_bayes as mvb
from mle_vs_bayes.fit.backend.nuts import SamplerError
from mle_vs_bayes.fit.sampling.density import LogPosterior
from mle_vs_bayes.inputs.model_files.catalogue import find_model

COLUMNS = (
    "mle mle_se ci_lb ci_ub mle_status map post_mean post_sd cri_lb cri_ub prior_shift shape_shift "
    "ess_bulk r_hat"
)


def assert_posterior(result, name, exact):
    """Compare with a SciPy distribution, to within four Monte Carlo errors."""
    row = result.summary().loc[name]
    assert result.findings.posterior.sampling.status == "ok"
    error = 4 / np.sqrt(row["ess_bulk"])
    assert row["post_mean"] == pytest.approx(exact.mean(), abs=error * exact.std())
    assert row["post_sd"] == pytest.approx(exact.std(), rel=1.5 * error)
    tails = exact.cdf([row["cri_lb"], row["cri_ub"]])
    assert tails == pytest.approx([0.025, 0.975], abs=error * 0.22)


def coin(heads, flips):
    with pm.Model() as model:
        p = pm.Beta("p", 2, 2, initval=0.4)
        pm.Binomial("heads", flips, p, observed=pm.Data("count", heads))
    return model


@pytest.fixture(scope="module")
def six_in_ten():
    sets = {"uniform": "Beta(1, 1)", "wrong": "Beta(3, 60)", "sure": "Beta(601, 401)"}
    return mvb.compare(coin(6, 10), prior_sets={k: {"p": v} for k, v in sets.items()} | {"own": {}})


def test_six_heads_in_ten(six_in_ten):
    assert list(six_in_ten.summary().columns) == COLUMNS.split()
    row = six_in_ten.summary().loc["p"]
    assert_posterior(six_in_ten, "p", stats.beta(8, 6))
    assert row["map"] == pytest.approx(7 / 12)
    assert row["prior_shift"] == pytest.approx((7 / 12 - 0.6) / np.sqrt(0.024))
    curve = six_in_ten.findings.posterior.marginals[0].prior_curve
    assert curve.y == pytest.approx(stats.beta(2, 2).pdf(curve.x))
    curve = six_in_ten.findings.posterior.marginals[0].density
    assert curve.y == pytest.approx(stats.beta(8, 6).pdf(curve.x), rel=1e-3)


@pytest.mark.parametrize(
    ("heads", "flips", "weight", "factor"), [(9, 10, 12, 2), (65, 100, 120, 1.2)]
)
def test_the_conflict_check_approaches_the_exact_prior_predictive_tail(
    heads, flips, weight, factor
):
    result = mvb.compare(coin(heads, flips), priors={"p": f"Beta({weight}, {weight})"})
    exact = stats.betabinom(flips, weight, weight)
    mid_p = 2 * exact.sf(heads) + exact.pmf(heads)
    assert 1 / factor < result.influence().loc["p", "conflict_p"] / mid_p < factor


def test_each_set_of_priors_gets_its_own_word_against_one_likelihood(six_in_ten):
    table = six_in_ten.prior_sets().loc["p"]
    assert table["mle"].tolist() == pytest.approx([0.6] * 4)
    assert table["map"].tolist() == pytest.approx([0.6, 8 / 71, 0.6, 7 / 12])
    assert table["influence"].tolist()[:3] == ["data dominate", "conflict", "prior decides"]


@pytest.mark.filterwarnings("ignore:DataTree.* is deprecated:FutureWarning")  # Inside ArviZ.
def test_the_datatree_works_with_arviz_and_its_sensitivity_is_ours(six_in_ten):
    idata, ours = six_in_ten.idata, six_in_ten.influence().loc["p"]
    assert (
        az.summary(idata, round_to="none").loc["p", "mean"]
        == six_in_ten.summary().loc["p", "post_mean"]
    )
    theirs = az.summary(idata, round_to="none").loc["p", ["r_hat", "ess_bulk"]]
    assert six_in_ten.summary().loc["p", theirs.index].tolist() == pytest.approx(theirs.tolist())
    for group in ("prior", "likelihood"):
        theirs = az.psense(idata, group=group)["p"].item()
        assert ours[f"{group}_sensitivity"] == pytest.approx(theirs, rel=1e-3)
    assert idata.posterior_predictive["heads"].mean() == pytest.approx(80 / 14, abs=0.2)
    assert idata.prior["p"].std() == pytest.approx(stats.beta(2, 2).std(), rel=0.1)


def test_a_saved_result_opens_whole(six_in_ten, tmp_path):
    six_in_ten.save(tmp_path / "out")
    loaded = mvb.load(tmp_path / "out")
    pd.testing.assert_frame_equal(loaded.prior_sets(), six_in_ten.prior_sets())
    assert loaded.verdict() == six_in_ten.verdict()
    assert loaded.idata.posterior.equals(six_in_ten.idata.posterior)
    with pytest.raises(mvb.InputError, match="cannot predict"):
        loaded.predict(pd.DataFrame({"x": [1]}))


def test_the_model_is_untouched_and_the_seed_decides_the_draws(six_in_ten):
    model = coin(6, 10)

    def state():
        rngs = [rv.owner.inputs[0].get_value().bit_generator.state for rv in model.basic_RVs]
        return list(model.named_vars), dict(model.rvs_to_initial_values), rngs, set(vars(model))

    before = state()
    pd.testing.assert_frame_equal(mvb.compare(model).summary(), six_in_ten.summary())
    assert not mvb.compare(model, seed=2).summary().equals(six_in_ten.summary())
    assert state() == before


def test_at_a_boundary_the_posterior_is_given_and_the_prior_decides():
    result = mvb.compare(coin(10, 10), priors={"p": "Beta(1, 1)"})
    assert_posterior(result, "p", stats.beta(11, 1))
    assert result.summary().loc["p", "map"] == 1
    assert result.influence().loc["p", "influence"] == "prior decides"


def test_too_few_draws_fail_the_checks_and_give_no_verdict():
    result = mvb.compare(coin(6, 10), draws=100)
    assert (
        result.findings.posterior.sampling.status,
        result.findings.posterior.sampling.attempts,
    ) == ("failed", 3)
    assert result.influence().loc["p", "influence"] == "unknown"


@pytest.mark.parametrize(("black", "draws", "mle"), [(1, 1, 0.9), (0, 10, 0.1)])
def test_the_urn_is_exact(black, draws, mle):
    with pm.Model() as model:
        urn = pm.Categorical("urn", [0.05, 0.95])
        share = pm.Deterministic("share", pt.as_tensor([0.9, 0.1])[urn])
        pm.Binomial("black", draws, share, observed=black)
    findings = mvb.compare(model, var_names=["share"]).findings
    likelihoods = stats.binom.pmf(black, draws, [0.1, 0.9])
    joint = likelihoods * [0.95, 0.05]
    assert findings.mle.estimates[0].value == mle
    heights = np.array(findings.mle.estimates[0].likelihood.y)
    assert np.exp(findings.mle.log_likelihood) * heights == pytest.approx(likelihoods)
    assert findings.posterior.marginals[0].probabilities.y == pytest.approx(joint / joint.sum())


def test_a_change_point_is_summed_out():
    y = np.array([0, 1, 3, 7, 5, 6, 6, 6])
    with pm.Model() as model:
        k, rate = pm.DiscreteUniform("k", 1, 7), pm.Exponential("rate", 0.2, shape=2)
        pm.Poisson("y", pt.switch(np.arange(1, 9) <= k, rate[0], rate[1]), observed=y)

    def evidence(part):
        return special.gammaln(part.sum() + 1) - (part.sum() + 1) * np.log(part.size + 0.2)

    exact = special.softmax([evidence(y[:k]) + evidence(y[k:]) for k in range(1, 8)])
    position = mvb.compare(model).findings.posterior.marginals[0]
    assert position.mean == pytest.approx(exact @ np.arange(1, 8), abs=4 * position.mcse)
    assert position.probabilities.y[:3] == pytest.approx(exact[:3], abs=0.04)


def test_a_large_discrete_space_still_gets_its_posterior():
    with pm.Model() as model:
        pm.Binomial("y", pm.Poisson("n", 30), 0.5, observed=12)
    result = mvb.compare(model)
    row, error = result.summary().loc["n"], result.influence().loc["n", "mcse"]
    assert (row["mle_status"], result.findings.posterior.sampling.status) == ("unsupported", "ok")
    assert row["post_mean"] == pytest.approx(12 + 15, abs=4 * error)


def flat_line(x, y):
    with pm.Model() as model:
        mean = pm.Flat("a") + pm.Flat("b") * np.asarray(x, dtype=float)
        pm.Normal("y", mean, pm.HalfFlat("sigma"), observed=y)
    return model


@pytest.mark.parametrize("unit", [1e-9, 1e14])
def test_badly_scaled_and_correlated_parameters_sample_well(unit):
    x = np.arange(2000.0, 2020)
    y = np.random.default_rng(0).normal(0.1 * x)
    result, peer = mvb.compare(flat_line(x * unit, y)), stats.linregress(x, y)
    # A flat prior on sigma leaves the slope Student t on n - 3 degrees of freedom.
    assert_posterior(
        result, "b", stats.t(17, peer.slope / unit, peer.stderr * np.sqrt(18 / 17) / unit)
    )
    assert result.summary()["ess_bulk"].min() > 1500
    assert result.summary()["prior_shift"].abs().max() < 1e-5


@pytest.mark.parametrize(
    ("x", "y", "cause"),
    [
        ([1, 2, 3], [1.0, 3, 2], "is flat"),
        ([1, 1, 1, 1, 1, 1], [1.0, 3, 2, 5, 4, 2], "is flat"),
        ([1, 2, 3, 4, 5, 6], [2.0, 4, 6, 8, 10, 12], "piles up"),
    ],
)
def test_an_improper_posterior_is_named_and_not_summarised(x, y, cause):
    result = mvb.compare(flat_line(x, y))
    assert cause in result.findings.posterior.sampling.problem
    assert "improper" in result.verdict()[0]
    assert result.summary()["post_mean"].isna().all()


def test_a_prior_that_excludes_the_data_is_refused():
    with pm.Model() as model:
        pm.Uniform("y", 0, pm.HalfNormal("top", 10), observed=[7.7])
    with pytest.raises(mvb.InputError, match="excludes the data"):
        mvb.compare(model, priors={"top": "Uniform(0, 5)"})


def test_a_hierarchy_has_the_marginal_mle_and_the_posterior_of_quadrature():
    y, error = np.array([-4.0, 1, 2, 7, 9]), 3.0
    with pm.Model() as model:
        tau = pm.HalfNormal("tau", 5)
        pm.Normal("y", tau * pm.Normal("z", 0, 1, shape=5), error, observed=y)
    result = mvb.compare(model, var_names=["tau"])
    edges = np.linspace(0, 30, 3001)
    grid = edges[1:] - 0.005
    density = stats.halfnorm.pdf(grid, scale=5) * stats.norm.pdf(
        y[:, None], 0, np.hypot(grid, error)
    ).prod(0)
    assert_posterior(result, "tau", stats.rv_histogram((density, edges), density=True)())
    assert result.summary().loc["tau", "mle"] == pytest.approx(np.sqrt(np.mean(y**2) - error**2))


def test_a_regression_on_many_rows_needs_few_passes_for_the_posterior_and_the_pair():
    x = np.arange(3000) % 2
    y = np.random.default_rng(0).random(3000) < np.where(x, 0.3, 0.04)
    with pm.Model() as model:
        a, b = pm.Flat("a"), pm.Flat("b")
        pm.Deterministic("p", pm.math.sigmoid(a))
        pm.Deterministic("q", pm.math.sigmoid(a + b))
        pm.Bernoulli("y", logit_p=a + b * x, observed=y)
    result = mvb.compare(model, var_names=["a", "b", "p", "q"])
    assert result.findings.posterior.sampling.method == "metropolis"
    events = np.bincount(x, y)
    for name, count in zip("pq", events, strict=True):  # Flat log-odds are Beta(0, 0).
        assert_posterior(result, name, stats.beta(count, 1500 - count))
    pair = result.findings.pair
    odds = np.array([pair.x, np.add(pair.x, pair.y)]).T
    logs = stats.binom.logpmf(events, 1500, special.expit(odds)).sum(axis=-1).T
    peak = stats.binom.logpmf(events, 1500, events / 1500).sum()
    assert np.array(pair.likelihood) == pytest.approx(np.exp(logs - peak), abs=1e-3)


def test_any_model_on_many_rows_needs_few_passes(caplog):
    class Root(Op):
        itypes = otypes = (pt.dscalar,)

        def perform(self, node, inputs, outputs):
            if inputs[0] < 0.8:  # Far out in the posterior's tail.
                raise ValueError
            outputs[0][0] = np.asarray(np.sqrt(inputs[0]))

        def pullback(self, inputs, outputs, gradients):
            return [gradients[0] / (2 * outputs[0])]

    rng = np.random.default_rng(0)
    times = np.minimum(rng.exponential(size=2500), 1.5)
    with pm.Model() as censored:
        rate = pm.Deterministic("rate", Root()(square := pm.HalfFlat("square", initval=3)))
        pm.Potential("flat_in_rate", -pt.log(square) / 2)
        pm.Censored("y", pm.Exponential.dist(rate), lower=None, upper=1.5, observed=times)
    result = mvb.compare(censored, var_names=["rate"], potentials={"flat_in_rate": "prior"})
    assert result.findings.posterior.sampling.method == "metropolis"
    assert_posterior(result, "rate", stats.gamma(np.sum(times < 1.5) + 1, scale=1 / times.sum()))
    assert not caplog.records


def test_a_rare_category_among_many_rows_keeps_its_long_tail():
    group = np.repeat([0, 1, 2], [2500, 60, 200])
    events = [700, 6, 0]
    y = np.concatenate([np.arange(n) < k for n, k in zip(np.bincount(group), events, strict=True)])
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=pm.Normal("b", 0, 10, shape=3)[group], observed=y)
    result = mvb.compare(model)
    assert result.findings.posterior.sampling.method == "metropolis"
    edges = np.linspace(-60, 5, 6501)
    grid = edges[1:] - 0.005
    for i, (n, k) in enumerate(zip(np.bincount(group), events, strict=True)):
        density = stats.binom.pmf(k, n, special.expit(grid)) * stats.norm.pdf(grid, 0, 10)
        assert_posterior(result, f"b[{i}]", stats.rv_histogram((density, edges), density=True)())


def test_separate_modes_are_not_passed_off_as_one():
    with pm.Model() as model:
        pm.Cauchy(
            "y", pm.Normal("m", 0, 300), 0.1, observed=[-100, -100.1, -99.9, 100, 100.1, 99.89]
        )
    result = mvb.compare(model)
    assert "separate modes" in result.findings.posterior.sampling.problem


def test_a_second_mode_at_a_sharp_prior_is_found():
    with pm.Model() as model:
        pm.Normal("y", pm.Cauchy("m", 0, 1e-6), 1, observed=6.0)
    assert "separate modes" in mvb.compare(model).findings.posterior.sampling.problem


def test_linear_predictions_agree_with_statsmodels():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=30), "soil": ["clay", "sand"] * 15})
    frame["y"] = rng.normal(2 * frame["x"])
    new = pd.DataFrame({"x": [0.0, 4.0], "soil": ["sand", "clay"]})
    result = mvb.compare(mvb.build("linear", frame, formula="y ~ x + soil"))
    found = result.predict(new)
    peer = smf.ols("y ~ x + soil", frame).fit().get_prediction(new).summary_frame()
    theirs = peer[["mean", "mean_ci_lower", "mean_ci_upper", "obs_ci_lower", "obs_ci_upper"]]
    assert found[["mle", "ci_lb", "ci_ub", "pi_lb", "pi_ub"]].to_numpy() == pytest.approx(
        theirs.to_numpy()
    )
    bayes = found[["post_mean", "cri_lb", "cri_ub", "predictive_lb", "predictive_ub"]]
    assert bayes.to_numpy() == pytest.approx(theirs.to_numpy(), abs=0.3)
    sigma = result.summary().loc["sigma", "mle"]
    assert (found["plug_in_ub"] - found["mle"]).tolist() == pytest.approx([1.959964 * sigma] * 2)


def test_a_swapped_slope_prior_gives_ridge_regression_and_keeps_the_mle():
    frame = pd.DataFrame({"x": [1.0, 2, 3, 4], "y": [6, 5, 7, 10]})
    priors = {"x": "Normal(0, 0.3)", "Intercept": "Flat()", "sigma": "Uniform(0.999, 1.001)"}
    result = mvb.compare(mvb.build("linear", frame, formula="y ~ x"), priors=priors)
    precision = 5 + 1 / 0.09
    assert_posterior(result, "x", stats.norm(7 / precision, precision**-0.5))
    assert result.summary()["mle"].tolist() == pytest.approx([3.5, 1.4, 1.0246951])


def test_classifier_probabilities_follow_bayes_rule_at_the_mle_and_over_the_draws():
    frame = pd.DataFrame({"x": [0.0, 1, 2, 1.5, 0.4, 4, 6, 5, 3, 7, 5.5], "kind": [*"aaaaabbbbbb"]})
    result = mvb.compare(mvb.build("classifier", frame, formula="kind ~ x"))
    found = result.predict(pd.DataFrame({"x": [2.5]})).loc[0]
    groups = frame.groupby("kind")["x"]
    joint = groups.size() * stats.norm.pdf(2.5, groups.mean(), groups.std(ddof=0))
    assert found["mle"].tolist() == pytest.approx((joint / joint.sum()).tolist())
    shares, means, sds = np.split(
        result.idata["parameters"]["value"].values.reshape(-1, 6), 3, axis=1
    )
    joint = (shares * stats.norm.pdf(2.5, means, sds)).mean(axis=0)
    assert found["post_mean"].tolist() == pytest.approx(joint / joint.sum())


def test_the_classifiers_figure_keeps_a_rare_class_among_many_rows():
    kind = np.repeat(["common", "rare"], [1470, 30])
    size = np.random.default_rng(0).normal(3.0 * (kind == "rare"))
    model = mvb.build(
        "classifier", pd.DataFrame({"kind": kind, "size": size}), formula="kind ~ size"
    )
    shown = mvb.compare(model, draws=300).findings.classes.actual
    assert np.bincount(shown).tolist() == [441, 9]


def test_a_sampler_that_cannot_run_leaves_the_mle(monkeypatch, tmp_path):
    def draw(*_):
        raise SamplerError("All initialization points failed")

    monkeypatch.setattr(LogPosterior, "draw", draw)
    model = mvb.build("logistic", find_model("proportions").example, formula="improved ~ arm")
    result = mvb.compare(model, null={"arm[T.streptomycin]": 0})
    result.save(tmp_path)
    said = " ".join(mvb.load(tmp_path).verdict())
    assert "All initialization points failed" in said
    assert "4.6 times as high" in said
    assert "credible" not in str(result)
