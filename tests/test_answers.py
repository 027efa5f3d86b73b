"""From data to the first page: the focus, its sentence, and the names that the user gives."""

import re

import bambi as bmb
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from click.testing import CliRunner
from scipy import stats
from statsmodels.genmod.families import Poisson

import mle_vs_bayes as mvb
from mle_vs_bayes.annotation import annotation_of
from mle_vs_bayes.cli import main


@pytest.fixture(scope="module")
def trial():
    rng = np.random.default_rng(3)
    arm, age = np.tile(["drug", "placebo"], 30), rng.uniform(30, 70, 60).round()
    y = 50 - 8 * (arm == "drug") + 0.2 * age + rng.normal(0, 5, 60)
    return pd.DataFrame({"arm": arm, "age": age, "y": y, "high": (y > 56).astype(int)})


def numbers(sentence):
    return [float(n.replace("−", "-")) for n in re.findall(r"−?\d+\.?\d*", sentence)]


def test_the_first_predictor_is_told_as_the_t_test_gives_it(trial):
    result = mvb.compare(
        mvb.build("linear", trial, formula="y ~ arm", reference={"arm": "placebo"})
    )
    test = stats.ttest_ind(trial["y"][1::2], trial["y"][::2])
    first = result.verdict()[0]
    assert "lower where arm is drug than where it is placebo" in first
    expected = [np.mean(test.confidence_interval()), 95, *test.confidence_interval()]
    assert numbers(first)[:4] == pytest.approx(expected, abs=0.05)
    assert result._repr_html_().count("<p>") == len(result.verdict())
    assert " ".join(result.verdict()) in " ".join(repr(result).split())


def test_a_mean_change_is_about_the_mean_and_not_about_sigma(trial):
    model = mvb.build("linear", trial[:8].assign(change=trial["y"] - 50), formula="change ~ 1")
    said = mvb.compare(model, null={"Intercept": 0}).verdict()
    assert said[0].startswith(f"The mean of change is {trial['y'][:8].mean() - 50:.1f} ")
    assert not re.search("sigma|SD|peak|neutral", " ".join(said))
    assert "BF₁₀" in " ".join(said)


def test_the_other_options_name_the_focus(trial):
    result = mvb.compare(mvb.build("linear", trial, formula="y ~ arm + age"), null={"age": 0})
    assert "for each extra unit of age, adjusted for arm" in result.verdict()[0]
    assert {view.x_label for view in result.findings.curves} == {"age"}
    doubted = result.update(null={}, priors={"age": "Normal(0, 0.02)"})
    assert "unit of age" in doubted.verdict()[0]
    assert "where arm is placebo" in result.update(null={}).verdict()[0]


def test_a_first_predictor_in_an_interaction_is_told_by_its_average_effect(trial):
    result = mvb.compare(mvb.build("linear", trial, formula="y ~ arm * age"))
    lines = [np.polyfit(rows["age"], rows["y"], 1) for _, rows in trial.groupby("arm")]
    first, second, *_ = result.verdict()
    assert "averaged over age" in first
    average = np.polyval(lines[1] - lines[0], trial["age"].mean())
    assert numbers(first)[0] == pytest.approx(average, abs=0.01)
    assert "lets the effect of arm differ with age" in second


def test_beside_its_square_a_coefficient_is_not_called_a_slope(trial):
    model = mvb.build("linear", trial, formula="y ~ age + I(age**2)")
    assert mvb.compare(model, focus="I(age ** 2)").findings.description.meanings == {}


def test_a_default_prior_never_conflicts_with_separated_data(trial):
    result = mvb.compare(mvb.build("logistic", trial, formula="high ~ y"))
    said = " ".join(result.verdict())
    assert "no finite estimate" in said
    assert "The default prior decides" in said
    assert "conflict" not in {*said.split(), *result.influence()["influence"]}


def test_the_names_reach_the_page_and_leave_the_files_alone(trial, tmp_path):
    trial.assign(age=trial["age"].mask(trial.index < 2)).to_csv(tmp_path / "t.csv", index=False)
    words = ["report", "logistic", str(tmp_path / "t.csv"), "--formula", "high ~ arm + age"]
    words += ["--title", "Day 30", "--rename", "AGE=Age (years)", "--reference", "arm=placebo"]
    words += ["--rename", "placebo=<b>sugar", "--rename", "high[1]=yes"]
    assert CliRunner().invoke(main, [*words, "--out", str(tmp_path / "out")]).exit_code == 0
    page = (tmp_path / "out/report.md").read_text("utf-8").partition("\n## ")[0].replace("*", "")
    assert page.startswith("# Day 30\n\nLogistic regression of high = yes on arm and Age (years), ")
    assert f"58 rows ({trial['high'][2:].sum()} events). Left out: 2 rows with missing" in page
    assert "Reference level: arm = \\<b\\>sugar" in page
    assert "> The odds of high = yes are" in page
    assert "| arm: drug vs \\<b\\>sugar (odds ratio) |" in page
    assert not re.search("T.drug|placebo", page)
    figure = (tmp_path / "out/figures/data-1.svg").read_text("utf-8")
    assert "&lt;b&gt;sugar" in figure
    assert "placebo" not in figure
    loaded = mvb.load(tmp_path / "out")
    assert list(loaded.summary().index) == ["Intercept", "arm[T.drug]", "age"]
    about = loaded.update(ci_prob=0.9).findings.description
    assert about.names == {"age": "Age (years)"}
    assert about.levels == {"arm": {"placebo": "<b>sugar"}, "high": {"1": "yes"}}


def test_a_level_needs_its_column_only_if_the_model_has_it_twice(trial):
    data = trial.assign(before=np.repeat(["drug", "none"], 30))
    with pytest.raises(mvb.InputError, match=r"arm\[drug\]=…. or .before\[drug\]="):
        mvb.build("linear", data, formula="y ~ arm + before", rename={"drug": "aspirin"})
    model = mvb.build("two-groups", data, column="y", group="arm", rename={"drug": "aspirin"})
    assert annotation_of(model).levels == {
        name: {"drug": "aspirin"} for name in ("arm", "mean", "sd")
    }


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ({"rename": {"aeg": "Age"}}, "'aeg', which is unknown"),
        ({"rename": {"arm[durg]": "A"}}, "no level 'durg'. Did you mean 'drug'"),
        ({"rename": {"drug": "placebo"}}, "two levels of 'arm' under one name"),
        ({"reference": {"arm": "none"}}, "cannot be 'none'"),
        ({"reference": {"age": 40}}, "does not take as categories"),
        ({"title": 3}, "title takes text"),
    ],
)
def test_a_name_that_fits_nothing_is_refused(trial, option, message):
    with pytest.raises(mvb.InputError, match=message):
        mvb.build("linear", trial, formula="y ~ arm + age", **option)


def test_the_seed_changes_no_reading_of_six_groups():
    rng = np.random.default_rng(1)
    groups = np.repeat(list("abcdef"), 3)
    y = 60 + np.repeat(rng.normal(0, 20, 6), 3) + rng.normal(0, 4, 18)
    model = mvb.build("linear", pd.DataFrame({"g": groups, "y": y}), formula="y ~ 1 + (1 | g)")
    results = [mvb.compare(model, seed=seed) for seed in (1, 2, 3)]
    assert len({re.sub(r"[\d.]+", "", result.verdict()[0]) for result in results}) == 1
    shifts = np.array([result.influence()["end_shift"] for result in results])
    assert np.abs(shifts - shifts.mean(axis=0)).max() < 0.02


def test_an_interaction_is_told_with_the_two_slopes_that_it_compares(trial):
    model = mvb.build("linear", trial, formula="y ~ arm * age")
    second = mvb.compare(model, focus="arm[T.placebo]:age").verdict()[1]
    slopes = [np.polyfit(rows["age"], rows["y"], 1)[0] for _, rows in trial.groupby("arm")]
    assert re.search(r"The two values compared are \S+ for drug and \S+ for placebo", second)
    assert numbers(second)[-2:] == pytest.approx(slopes, abs=0.006)


@pytest.mark.parametrize("ratio", [0.75, 0.4])
def test_an_overdispersed_finding_survives_as_it_does_under_quasi_likelihood(ratio):
    counts = np.random.default_rng(0).negative_binomial(2, 2 / 32, 30)
    data = pd.DataFrame({"y": np.r_[counts, ratio * counts].round(), "b": np.repeat([*"ab"], 30)})
    quasi = smf.glm("y ~ b", data, family=Poisson()).fit(scale="X2")
    second = mvb.compare(mvb.build("poisson", data, formula="y ~ b")).verdict()[1]
    assert numbers(second)[0] == round(100 * (1 - np.exp(quasi.params.iloc[1])))
    assert ("still exclude" if quasi.pvalues.iloc[1] < 0.05 else "may be chance") in second
    assert (quasi.pvalues.iloc[1] < 0.05) == (ratio < 0.5)


def test_a_threshold_is_told_as_one(trial):
    first = mvb.compare(mvb.build("linear", trial, formula="y ~ I(age > 50)")).verdict()[0]
    older = trial["age"] > 50
    ends = trial["age"][older].min(), trial["age"][~older].max()
    assert "age is at least {:.0f} than where it is at most {:.0f}".format(*ends) in first
    assert numbers(first)[0] == pytest.approx(np.ptp(trial.groupby(older)["y"].mean()), abs=0.05)


def test_a_probit_is_told_as_a_chance_and_a_log_link_as_a_ratio(trial):
    probit = bmb.Model("high ~ arm", trial, family="bernoulli", link="probit")
    chances, means = trial.groupby("arm")[["high", "y"]].mean().T.to_numpy()
    result = mvb.compare(probit)
    assert numbers(result.verdict()[0])[1] == pytest.approx(100 * np.ptp(chances), abs=0.5)
    result = mvb.compare(probit, null={"arm[placebo]": 0})
    assert "on the probit scale" in result.verdict()[0]
    first = mvb.compare(bmb.Model("y ~ arm", trial, family="gamma", link="log")).verdict()[0]
    assert "times as high" in first
    assert numbers(first)[0] == pytest.approx(means[1] / means[0], abs=0.005)


def test_an_offset_is_named_and_its_counts_are_compared_as_rates(trial, tmp_path):
    data = trial.assign(n=trial["y"].round(), years=np.arange(1, 61) / 30)
    formula = "n ~ arm * age + offset(log(years))"
    result = mvb.compare(mvb.build("poisson", data, formula=formula))
    said = result.verdict()[0]
    assert re.search("rate of n is .* times as high .* at the same exposure", said)
    result.update(focus="arm").save(tmp_path)
    first_table = (tmp_path / "tables/table-1.tex").read_text()
    assert f"placebo / drug & {numbers(said)[0]}" in first_table
    page = (tmp_path / "report.md").read_text().replace("\\", "")
    assert "Offset: *log(years)*" in page
    assert formula in page


def test_a_number_coded_1_and_2_is_at_0_in_an_interaction(trial):
    data = trial.assign(sex=1 + np.arange(60) // 30)
    model = mvb.build("linear", data, formula="y ~ arm * sex")
    first = mvb.compare(model, null={"arm[T.placebo]": 0}).verdict()[0]
    assert "when sex is 0" in first
    model = mvb.build("linear", data, formula="y ~ age * sex")
    assert "two values compared" not in " ".join(mvb.compare(model, focus="age:sex").verdict())


def test_a_prior_on_an_sd_or_on_a_part_of_the_focus_changes_no_question(trial):
    model = mvb.build("linear", trial, formula="y ~ arm")
    assert "where arm is" in mvb.compare(model, priors={"sigma": "HalfNormal(9)"}).verdict()[0]
    model = mvb.build("proportions", events=[3, 9], trials=[20, 20])
    assert (
        "30 percentage points higher"
        in mvb.compare(model, priors={"p[A]": "Beta(2, 18)"}).verdict()[0]
    )
