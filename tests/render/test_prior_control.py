"""The figure in which the reader moves the prior, against quadrature and against refits."""

import ast
import pickle
import re
import shlex
from functools import cache

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import special, stats

import mle_vs_bayes as mvb
from mle_vs_bayes.cli.values import assignments
from mle_vs_bayes.render.comparison.movable_prior import prior_control
from mle_vs_bayes.render.page.document import Document, Section

Y = np.array([1.2, -0.3, 2.5, 0.9, 3.1, 1.7])
EFFECTS = np.array([28, 8, -3, 7, -1, 1, 18, 12])
ERRORS = np.array([15, 10, 16, 11, 9, 11, 10, 18])
HOSTILE = 'it\'s </script><img src=x> $HOME & "a=b"'
PRIORS = {
    "Normal": stats.norm,
    "Beta": stats.beta,
    "LogNormal": lambda mu, sd: stats.lognorm(sd, scale=np.exp(mu)),
    "TruncatedNormal": lambda mu, sd, lower, upper: stats.truncnorm(
        (lower - mu) / sd, (upper - mu) / sd, mu, sd
    ),
}


# Each writes a model, and returns a grid of the focus with its integrated log-likelihood.


def chance(heads=6):
    pm.Binomial("y", 10, pm.Beta("x", 1, 1), observed=heads)
    p = special.expit(np.linspace(-30, 30, 60_001))
    return p, stats.binom.logpmf(heads, 10, p)


def all_heads():
    return chance(10)


def rate():
    pm.Poisson("y", pm.Gamma("x", 2, 1), observed=[0, 1, 0, 2, 0])
    x = np.geomspace(1e-9, 50, 40_001)
    return x, 3 * np.log(x) - 5 * x


def correlation():
    rho = pm.Uniform("x", -1, 1)
    pm.Normal("y", rho * Y / 2, pm.math.sqrt(1 - rho**2), observed=Y[::-1] / 3)
    x = np.linspace(-1, 1, 20_001)[1:-1, None]
    return x[:, 0], stats.norm.logpdf(Y[::-1] / 3, x * Y / 2, np.sqrt(1 - x**2)).sum(axis=1)


def mean():
    pm.Normal("y", pm.Flat("x"), pm.HalfFlat("sigma"), observed=Y)
    x = np.linspace(-200, 200, 200_001)
    return x, -(Y.size - 1) / 2 * np.log(Y.var() + (x - Y.mean()) ** 2)


def schools():
    theta = pm.Normal("theta", pm.Normal("x", 0, 10), pm.HalfCauchy("tau", 5), shape=8)
    pm.Normal("y", theta, ERRORS, observed=EFFECTS)
    x, tau = np.linspace(-90, 100, 1901), np.geomspace(1e-3, 1e3, 100)
    logs = stats.norm.logpdf(EFFECTS, x[:, None, None], np.hypot(tau[:, None], ERRORS)).sum(axis=2)
    return x, special.logsumexp(logs + stats.halfcauchy.logpdf(tau, 0, 5), b=tau, axis=1)


def two_spreads():
    """Far from the peak either group's SD can take the strain, so the others have two modes."""
    first, y = pm.Flat("first"), np.tile(Y, 2)
    pm.Normal("a", first, pm.HalfFlat("sd_a"), observed=y)
    pm.Normal("b", first + pm.Normal("x", 0, 10), pm.HalfFlat("sd_b"), observed=1.05 * y)
    x, m = np.linspace(-40, 40, 2001), np.linspace(-50, 50, 801)
    a, b = (np.log(v.var() + (u - v.mean()) ** 2) for v, u in [(y, m), (1.05 * y, m + x[:, None])])
    return x, special.logsumexp(-(y.size - 1) / 2 * (a + b), axis=1)


def separated():
    a = pm.Normal("a", 0, 2)
    pm.Binomial("y", 8, logit_p=a + pm.Normal("x", 0, 3) * np.arange(2), observed=[3, 8])
    x, a = np.sinh(np.linspace(-5, 7, 4001)), np.linspace(-40, 12, 521)
    logs = stats.norm.logpdf(a, 0, 2) + stats.binom.logpmf(3, 8, special.expit(a))
    return x, special.logsumexp(logs + 8 * special.log_expit(a + x[:, None]), axis=1)


@cache
def solved(write):
    with pm.Model() as model:
        exact = write()
    return mvb.compare(model, focus="x"), *exact


@cache
def regression(kind):
    rng = np.random.default_rng(3)
    arm, age, ward = np.arange(120) % 2, rng.normal(size=120), np.arange(120) // 10
    level = 0.9 * arm + 0.5 * age + rng.normal(0, 0.7, 12)[ward]
    data = pd.DataFrame({"arm": np.where(arm, HOSTILE, "control"), "age": age, "ward": ward})
    if kind == "mixed":
        data["y"], formula = rng.normal(level), "y ~ arm + age + (1 | ward)"
    else:
        data["y"], formula = rng.binomial(1, special.expit(level)), "y ~ arm + age"
    name = "linear" if kind == "mixed" else kind
    model = mvb.build(name, data, formula=formula, reference={"arm": "control"})
    return mvb.compare(model, focus="arm")


def as_saved(result):
    return pickle.loads(pickle.dumps(result)).findings


class Control:
    def __init__(self, page):
        self.page, self.root = page, page.locator(".prior-control")

    def open(self, result):
        block = prior_control(as_saved(result))
        self.page.set_content(Document("", "", [Section("", [block])]).files()["report.html"])

    def slide(self, centre, width):
        self.root.get_by_label("Width").fill(str(width))
        self.root.get_by_label("Centre").fill(str(centre))

    def type(self, lower, upper):
        self.root.get_by_label("lower end").fill(str(lower))
        self.root.get_by_label("upper end").fill(str(upper))

    def said(self, name):
        return self.root.locator(f"[data-say={name}]:visible").first.inner_text()

    def interval(self, name="credible"):
        return np.array(self.said(name).replace("−", "-").split(" to "), dtype=float)

    def prior(self):
        return eval(self.said("prior"), dict(PRIORS))

    def sentence(self):
        return self.root.locator(".sentence").inner_text()


@pytest.fixture(scope="module")
def control(browser):
    with browser.new_context() as context:
        page, errors = context.new_page(), []
        page.on("pageerror", errors.append)
        page.set_default_timeout(10_000)
        yield Control(page)
    assert errors == []


def assert_exact(control, x, logs):
    logs = logs + control.prior().logpdf(x)
    weights = np.exp(logs - logs.max()) * np.gradient(x)
    below = (np.cumsum(weights) - weights / 2) / weights.sum()
    exact = np.interp([0.025, 0.975], below, x)
    # Rounding alone can cost 0.005 of the width.
    assert control.interval() == pytest.approx(exact, abs=0.01 * np.ptp(exact))
    if stated := re.search(r"above 0 is ([\d.]+)%", control.sentence()):
        assert float(stated[1]) == pytest.approx(100 * (1 - np.interp(0, x, below)), abs=0.8)


@pytest.mark.parametrize("write", [chance, all_heads, rate, correlation, mean, schools, separated])
def test_the_interval_is_exact_wherever_the_sliders_are(control, write):
    result, x, logs = solved(write)
    control.open(result)
    likelihood = control.root.locator("polyline.likelihood").get_attribute("points")
    for centre, width in [(0, 0), (3, 40), (60, 70), (100, 30), (50, 100)]:
        control.slide(centre, width)
        assert_exact(control, x, logs)
    assert control.root.locator("polyline.likelihood").get_attribute("points") == likelihood


@pytest.mark.parametrize(
    ("write", "ends", "family"),
    [
        (chance, (0.01, 0.2), "Beta"),
        (rate, (2, 9), "LogNormal"),
        (correlation, (-0.9, 0.1), "TruncatedNormal"),
        (mean, (30, 34), "Normal"),  # 60 standard errors away.
    ],
)
def test_a_typed_range_gets_a_prior_with_that_range(control, write, ends, family):
    result, x, logs = solved(write)
    control.open(result)
    control.type(*ends)
    assert control.said("prior").startswith(f"{family}(")
    assert control.prior().interval(0.95) == pytest.approx(ends, abs=0.002 * np.ptp(ends))
    assert_exact(control, x, logs)
    assert ("disagree" in control.sentence()) == (write is not correlation)


def test_the_curve_counts_both_modes_where_the_ridge_forks():
    result, x, logs = solved(two_spreads)
    curve = as_saved(result).movable_prior
    assert min(curve.logs) < -20
    assert curve.logs == pytest.approx(np.interp(curve.nodes, x, logs - logs.max()), abs=0.15)


def test_the_prior_follows_the_mouse_across_the_picture(control):
    control.open(result := solved(mean)[0])
    left, right = as_saved(result).movable_prior.window
    plot = control.root.locator(".plot")
    width = plot.bounding_box()["width"]
    start, end = ({"x": share * width, "y": 20} for share in (0.5, 0.8))
    plot.drag_to(plot, source_position=start, target_position=end)
    assert control.prior().mean() == pytest.approx(left + 0.8 * (right - left), abs=0.05)


def test_a_prior_beyond_the_curve_or_the_range_gets_no_numbers(control):
    control.open(solved(schools)[0])
    control.type(9000, 9001)
    assert "Fit the model again" in control.sentence()
    assert control.root.locator("[data-say=credible]:visible, .bar.posterior:visible").count() == 0
    control.open(solved(chance)[0])
    control.type(0.5, 1.5)
    assert control.said("hint") == "Give two numbers above 0 and below 1, the smaller first."


@pytest.mark.parametrize(("kind", "scale"), [("logistic", np.log), ("mixed", np.asarray)])
def test_the_text_shown_refits_to_the_interval_shown(control, kind, scale):
    control.open(result := regression(kind))
    control.type(0.5, 0.9)
    assert control.prior().interval(0.95) == pytest.approx(scale([0.5, 0.9]), abs=0.001)
    option, python = control.root.locator(".recipe:visible code").all_inner_texts()
    flag, text = shlex.split(option)
    priors = assignments([text], flag, "")
    assert (flag, priors) == ("--prior", ast.literal_eval(python.removeprefix("priors=")))
    (row,) = priors
    assert HOSTILE in row
    assert control.page.locator("img").count() == 0
    refit = result.update(priors=priors).summary().loc[row, ["cri_lb", "cri_ub"]].to_numpy(float)
    # An end of the refit's errs by about 0.015 of the width.
    assert scale(control.interval()) == pytest.approx(refit, abs=0.05 * np.ptp(refit))


def test_a_saved_report_works_offline_by_keyboard_on_a_phone_and_prints(browser, tmp_path):
    regression("logistic").save(tmp_path / "first")
    mvb.load(tmp_path / "first").save(tmp_path / "again")
    address, requests = (tmp_path / "again" / "report.html").as_uri(), []
    with browser.new_context(offline=True, viewport={"width": 360, "height": 640}) as context:
        control = Control(page := context.new_page())
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address)
        opening = control.sentence()
        control.root.get_by_label("Centre").focus()
        seen = {opening}
        for key in ("PageUp", "Tab", "PageDown", "ArrowLeft"):
            page.keyboard.press(key)
            seen.add(control.sentence())
        assert len(seen) == 4
        assert page.evaluate("document.documentElement.scrollWidth") <= 360

        page.emulate_media(media="print")
        assert control.root.locator("input:visible, button:visible").count() == 0
        assert control.root.locator("polyline:visible").count() == 3
        page.emulate_media(media="screen")
        control.root.get_by_role("button").press("Enter")
        assert control.sentence() == opening
    assert requests == [address]

    with browser.new_context(java_script_enabled=False) as context:
        control = Control(page := context.new_page())
        page.goto(address)
        assert control.sentence() == opening
        assert control.root.locator("input:visible").count() == 0


def test_the_curve_is_traced_only_for_a_result_that_is_kept(tmp_path):
    result = solved(chance)[0]
    result.save(tmp_path)
    assert result.findings.movable_prior is None
    loaded = mvb.load(tmp_path).findings.movable_prior
    assert loaded.row == "x"
    assert repr(loaded) == repr(as_saved(result).movable_prior)
    updated = as_saved(result.update(priors={"x": "Beta(20, 20)"})).movable_prior
    assert updated.prior_interval == pytest.approx(stats.beta(20, 20).interval(0.95), abs=1e-3)


def test_a_derived_focus_moves_the_parameter_behind_it():
    with pm.Model() as model:
        pm.Binomial("y", [295, 307, 50], pm.Beta("p", 1, 1, shape=3), observed=[27, 52, 9])
    block = prior_control(as_saved(mvb.compare(model, derived={"d": "p[1] - p[0]"})))
    assert block.key == "'p[1]'"
    assert "rests on" in block.caption


def joint_prior():
    x = pm.MvNormal("x", np.zeros(2), cov=np.array([[1, 0.8], [0.8, 1]]))
    pm.Normal("y", x, 1, observed=Y.reshape(3, 2))


def cliff():
    pm.Uniform("y", 0, pm.Pareto("x", 1, 1), observed=Y + 1)


@pytest.mark.parametrize("write", [joint_prior, cliff])
def test_a_curve_that_cannot_be_traced_has_no_control(write):
    with pm.Model() as model:
        write()
    assert prior_control(as_saved(mvb.compare(model))) is None
