"""The lessons as built: their numbers against closed forms, and their pages in a browser.

They share one build, which is why they share one file.
"""

import re
from itertools import product

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import integrate, optimize, special, stats

from mle_vs_bayes.cli import main
from mle_vs_bayes.inputs.model_files.catalogue import find_model
from mle_vs_bayes.lessons.site import LESSONS, STEMS, material

SAMPLE = np.random.RandomState(218).normal(2, 1.5, 1000)
X, Y = np.array([1, 2, 3, 4]), np.array([6, 5, 7, 10])
COUNTS = np.arange(21)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    home = tmp_path_factory.mktemp("teacher")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(home)
        result = CliRunner().invoke(main, ["lessons"], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    assert "reports/lessons/index.html" in result.output
    return home / "reports" / "lessons"


def example(model):
    return pd.read_csv(find_model(model).example)


def numbers(text):
    """Read each number in a text, with half the worth of its last digit."""
    text = text.replace("\xa0×\xa010", "e").translate(str.maketrans("−⁻⁰¹²³⁴⁵⁶⁷⁸⁹", "--0123456789"))
    found = re.findall(r"-?\d+(?:\.\d+)?(?:e-?\d+)?%?", text)
    for word in found:
        scale = 0.01 if word.endswith("%") else 1
        mantissa, _, power = word.rstrip("%").partition("e")
        place = int(power or 0) - len(mantissa.partition(".")[2])
        yield scale * float(word.rstrip("%")), scale * 0.5 * 10.0**place


def assert_shows(text, expected):
    """The text must be the expected numbers, correctly rounded but for a near tie."""
    for (shown, half), value in zip(numbers(text), np.atleast_1d(expected), strict=True):
        if text.startswith(("under", "<")):
            assert 0 < value < shown
        elif text.startswith(("over", ">")):
            assert shown < value < 1
        else:
            assert shown == pytest.approx(value, abs=1.1 * half), text


def beta(text, heads=0, flips=0):
    a, b = (value for value, _ in numbers(text))
    return stats.beta(a + heads, b + flips - heads)


def profile_interval(heads, flips):
    def excess(p):
        drop = stats.binom.logpmf(heads, flips, [heads / flips, p]) @ [1, -1]
        return drop - stats.chi2.ppf(0.95, 1) / 2

    lower = optimize.brentq(excess, 1e-12, heads / flips) if heads else 0
    upper = optimize.brentq(excess, heads / flips, 1 - 1e-12) if heads < flips else 1
    return lower, upper


CONFIDENCE = np.array([profile_interval(heads, 20) for heads in COUNTS]).T


def credible(prior):
    return np.array(beta(prior, COUNTS, 20).interval(0.95))


def coverage(ends, truth):
    return stats.binom.pmf(COUNTS, 20, truth) @ ((ends[0] <= truth) & (truth <= ends[1]))


# Each function takes what an exhibit's controls stand for, and returns what it should display.


def two_urns(black, colour):
    a, b = (1 - share if colour else share for share in (0.9, black / 100))
    return {"a": a, "b": b, "across": 1, "down": a + b}


def coin_table(p, heads):
    column = stats.binom.pmf(heads, 10, np.linspace(0, 1, 11))
    cell = stats.binom.pmf(heads, 10, p)
    return {"cell": cell, "across": 1, "down": column.sum(), "mle": heads / 10}


def warehouse(prior, draws):
    a, b = prior * 0.9**draws, (1 - prior) * 0.1**draws
    return {"evidence": a + b, "posterior": a / (a + b), "a_in_1000": 1000 * a}


def conjugate(share, flips, a, b):
    heads = round(share * flips)
    posterior = stats.beta(a + heads, b + flips - heads)
    mode = (a + heads - 1) / (a + b + flips - 2)
    return {
        "mle": share,
        "map": mode,
        "mean": posterior.mean(),
        "interval": posterior.interval(0.95),
    }


def penguins(length, shares):
    groups = example("classifier").groupby("species")["flipper_length_mm"]
    joint = shares * stats.norm.pdf(length, groups.mean(), groups.std(ddof=0))
    return {"posterior": joint.max() / joint.sum(), "prior": shares[joint.argmax()]}


def logs(n):
    return {"log": stats.norm.logpdf(SAMPLE[:n], SAMPLE[:n].mean(), 1.5).sum()}


def units(factor):
    return {"first": 31 * factor, "mle": 51 * factor}


def line(intercept, slope):
    residuals = Y - intercept - slope * X
    squares = residuals @ residuals
    return {
        "squares": squares,
        "log": stats.norm.logpdf(residuals).sum(),
        "relative": np.exp((4.2 - squares) / 2),
    }


def ridge(tau):
    return {"penalty": tau**-2, "slope": 7 / (5 + tau**-2)}


def deming(sd):
    true_x, x_errors, y_errors = np.random.RandomState(0).normal(size=(3, 1000))
    (xx, xy), (_, yy) = np.cov(true_x + sd * x_errors, true_x + 0.5 * y_errors)
    ratio = (0.5 / sd) ** 2
    gap = yy - ratio * xx
    return {"flattened": xy / xx, "slope": (gap + np.sqrt(gap**2 + 4 * ratio * xy**2)) / (2 * xy)}


def scales(prior, heads):
    added = 0 if prior == "Flat" else 1
    posterior = stats.beta(heads + added, 10 - heads + added)
    return {
        "mle": heads / 10,
        "mle_log_odds": special.logit(heads / 10),
        "converted": heads / 10,
        "mean": posterior.mean(),
        "interval": posterior.interval(0.95),
    }


def centres(heads, flips):
    return {"mle": heads / flips, "map": heads / flips, "mean": (heads + 1) / (flips + 2)}


def fixed_truth(truth, prior):
    return {"confidence": coverage(CONFIDENCE, truth), "credible": coverage(credible(prior), truth)}


def drawn_truth(source, prior):
    weights = stats.betabinom.pmf(COUNTS, 20, *beta(source).args)
    coins = beta(source, COUNTS, 20)
    ends = {"confidence": CONFIDENCE, "credible": credible(prior)}
    return {name: weights @ (coins.cdf(e[1]) - coins.cdf(e[0])) for name, e in ends.items()}


def one_outcome(heads):
    held = np.diff(beta("10, 10", heads, 20).cdf(CONFIDENCE[:, heads]))
    return {"confidence": held, "credible": 0.95}


def both_fits(heads, flips, prior):
    fits = {"mle": heads / flips, "confidence": profile_interval(heads, flips)}
    if prior.startswith("Uniform"):
        flat = beta("1, 1", heads, flips)
        return fits | {"credible": flat.isf(flat.sf(0.5) * np.array([0.975, 0.025]))}
    posterior = beta(prior, heads, flips)
    return fits | {"mean": posterior.mean(), "credible": posterior.interval(0.95)}


def more_data(flips, prior, sample):
    return both_fits(round(flips * {1: 0.3, 2: 0.3 / 0.65}[sample]), flips, prior)


def zero_events(patients, prior):
    return both_fits(0, patients, prior) | {"unlucky": 1 - 0.05 ** (1 / patients)}


def separation(sd):
    x = np.arange(6) - 2.5
    intercepts, weights = np.polynomial.hermite_e.hermegauss(60)

    def moments(slope):
        fitted = special.expit(np.sign(x) * (1.5 * intercepts[:, None] + slope * x))
        return (
            weights @ fitted.prod(axis=1) * np.exp(-((slope / sd) ** 2) / 2) * np.array([1, slope])
        )

    mass, first = integrate.quad_vec(moments, -10, 10 * sd + 10)[0]
    return {"mean": first / mass}


def conflict(worth):
    a, b = 0.8 * worth, 0.2 * worth
    return both_fits(6, 20, f"{a}, {b}") | {"surprise": stats.betabinom.cdf(6, 20, a, b)}


CLOSED_FORMS = {
    "likelihood": {"urns": two_urns, "coin": coin_table},
    "posterior": {"urns": warehouse, "coin": conjugate, "penguins": penguins},
    "maximum": {"logs": logs, "units": units},
    "squares": {"line": line, "ridge": ridge, "noise": deming},
    "flat": {"scales": scales, "centres": centres},
    "intervals": {"fixed": fixed_truth, "drawn": drawn_truth, "outcome": one_outcome},
    "agreement": {"more": more_data, "zero": zero_events, "split": separation, "wrong": conflict},
}


def exhibit(lesson, name):
    return next(exhibit for exhibit in material(lesson).exhibits if exhibit.name == name)


@pytest.mark.parametrize(
    ("lesson", "name"), [(lesson, name) for lesson in LESSONS for name in CLOSED_FORMS[lesson]]
)
def test_every_position_shows_its_closed_form(lesson, name):
    shown = exhibit(lesson, name)
    positions = product(*(control.options.values() for control in shown.controls))
    for position, scene in zip(positions, shown.scenes, strict=True):
        for key, expected in CLOSED_FORMS[lesson][name](*position).items():
            assert_shows(scene.values[key], expected)


@pytest.mark.parametrize(
    ("lesson", "facts"),
    [
        ("likelihood", {"at_5": 0.20508, "at_6": 0.25082, "at_7": 0.20012, "area": 1 / 11}),
        ("posterior", {"urn_evidence": 0.14, "urn_posterior": 0.32143}),
        ("maximum", {"mu": SAMPLE.mean(), "sigma": SAMPLE.std(), "mean": 1.9779017}),
        ("squares", {"intercept": 3.5, "slope": 1.4, "squares": 4.2}),
        ("flat", {"mean_flat_p": 3 / 12, "mean_flat_log_odds": 0.2, "peak_on_log_odds": 3 / 12}),
        (
            "intervals",
            {
                "cutoff": np.exp(-stats.chi2.ppf(0.95, 1) / 2),
                "far_credible": 0,
                "least_coverage": min(
                    coverage(CONFIDENCE, p)
                    for p in [*CONFIDENCE[0, 1:] - 1e-9, *CONFIDENCE[1, :-1] + 1e-9]
                ),
            },
        ),
        ("agreement", {"least_slope": 0.7353}),
    ],
)
def test_quoted_numbers(lesson, facts):
    for name, expected in facts.items():
        assert_shows(material(lesson).facts[name], expected)


def test_drawn_curves_are_the_prior_the_likelihood_and_the_posterior():
    scene = exhibit("posterior", "coin").at(share="30%", flips="30", a="5", b="2")
    prior, likelihood, posterior = (layer.columns for layer in scene.panels[0].layers)
    p = prior["x"]
    peak = stats.binom.pmf(9, 30, 0.3)
    np.testing.assert_allclose(prior["y"], stats.beta.pdf(p, 5, 2), atol=1e-4)
    np.testing.assert_allclose(likelihood["y"], stats.binom.pmf(9, 30, p) / peak, atol=1e-9)
    np.testing.assert_allclose(posterior["y"], stats.beta.pdf(p, 14, 23), atol=1e-4)


def test_the_product_underflows_where_the_text_says():
    shown = exhibit("maximum", "logs")
    assert shown.at(n="300").panels[0].layers[0].columns["y"].max() == 1
    assert not shown.at(n="500").panels[0].layers[0].columns["y"].any()
    assert shown.at(n="500").values["product"] == "0"


def test_the_optimisers_behave_as_the_text_says():
    shown = exhibit("maximum", "paths")
    for start in shown.controls[2].options:
        slow, wild = (shown.at(steps="30", rate=rate, start=start) for rate in ("0.1", "1.1"))
        assert slow.values["newton"].startswith("arrived")
        assert slow.values["lbfgs"].startswith("arrived")
        assert slow.values["descent"].endswith("to go")
        _, _, newton, lbfgs, _ = (layer.columns for layer in slow.panels[0].layers)
        for path in (newton, lbfgs):
            end = path["x"][-1], np.exp(path["y"][-1])
            assert end == pytest.approx((SAMPLE.mean(), SAMPLE.std()), abs=1e-4)
        last_moves = np.diff(wild.panels[0].layers[1].columns["y"])[-4:]
        assert (last_moves[1:] * last_moves[:-1] < 0).all()


def test_an_optimiser_claims_convergence_and_is_wrong():
    right, wrong = (exhibit("maximum", "units").at(factor=f).values for f in ("1", "1000"))
    assert right["claim"] == wrong["claim"] == "converged"
    assert_shows(right["found"], 51)
    assert abs(next(numbers(wrong["found"]))[0]) < 1000


def test_gauss_newton_reaches_the_least_squares_curve():
    census = example("curve")
    best, _ = optimize.curve_fit(
        lambda year, limit, rate, midpoint: limit * special.expit(rate * (year - midpoint)),
        census["year"].to_numpy(),
        census["population"].to_numpy(),
        p0=(300, 0.03, 1950),
    )
    last = exhibit("squares", "curve").scenes[-1].values
    for name, value in zip(("limit", "rate", "midpoint"), best, strict=True):
        assert_shows(last[name], value)


@pytest.fixture
def page(browser, site):
    """A phone-sized page that must end with no complaint and no request beyond the folder."""
    context = browser.new_context(viewport={"width": 360, "height": 740}, offline=True)
    page, complaints, requests = context.new_page(), [], []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(str(error)))
    page.on("requestfailed", lambda request: complaints.append(request.url))
    page.on("request", lambda request: requests.append(request.url))
    yield page
    context.close()
    assert not complaints
    assert all(url.startswith(f"{site.as_uri()}/") for url in requests)


def visit(page, path):
    page.goto(path.as_uri())
    page.wait_for_function("!document.querySelector('.chart:not(.drawn)')")


def pictures(name):
    return f"[...document.querySelectorAll('#{name} .chart')].map(c => c.innerHTML).join()"


@pytest.mark.parametrize(("lesson", "stem"), [*zip(LESSONS, STEMS, strict=True)], ids=LESSONS)
def test_a_lesson_works_from_the_keyboard_of_a_narrow_screen(page, site, lesson, stem):
    visit(page, site / f"{stem}.html")
    assert page.inner_text(".question").endswith("?")
    assert page.locator(".exhibit").count() == len(material(lesson).exhibits)
    checked = 0
    for shown in material(lesson).exhibits:
        position = []
        for control in shown.controls:
            before = page.evaluate(pictures(shown.name))
            # A menu opens on its first option, and no slider opens on its last.
            page.get_by_label(control.label, exact=True).and_(
                page.locator(f"#{shown.name} *")
            ).press("ArrowRight" if control.kind == "slider" else "ArrowDown")
            page.wait_for_function(f"before => {pictures(shown.name)} !== before", arg=before)
            position.append(list(control.options.values())[control.start + 1])

        closed_form = CLOSED_FORMS[lesson].get(shown.name)
        for key, expected in closed_form(*position).items() if closed_form else ():
            for text in page.locator(f"[data-live='{shown.name}.{key}']").all_inner_texts():
                assert_shows(text, expected)
                checked += 1
    assert checked

    explanation = page.locator(".right p")
    assert not explanation.is_visible()
    page.locator(".right summary").press("Enter")
    assert explanation.is_visible()
    assert page.locator(".verdict").count() == 1
    assert page.locator("math").count() > 0
    assert not re.search(r"\{\{|\$|:::|NaN|undefined", page.inner_text("main"))
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_the_charts_follow_the_same_position_as_the_text(page, site):
    visit(page, site / "2-posterior.html")
    page.locator("#urns-prior").press("Home")
    page.locator("#urns-draws").press("ArrowRight")
    posterior = warehouse(0.01, 2)["posterior"]
    bars = page.locator("#urns .chart").last
    for height in (posterior, 1 - posterior):
        bars.get_by_text(f"{height:.3f}").wait_for()
    assert page.get_attribute("#urns-prior", "aria-valuetext") == "0.01"


def test_the_squares_are_square_and_in_proportion(page, site):
    visit(page, site / "4-squares.html")
    boxes = page.locator("#line .mark-rect path").evaluate_all(
        "paths => paths.map(path => [path.getBBox().width, path.getBBox().height])"
    )
    widths, heights = np.transpose(boxes)
    residuals = np.abs(Y - 5 - 0.5 * X)
    np.testing.assert_allclose(widths, heights, atol=0.01)
    np.testing.assert_allclose(widths / widths[0], residuals / residuals[0], rtol=1e-3)


def test_the_links_lead_from_the_index_through_every_lesson_and_back(page, site):
    visit(page, site / "index.html")
    links = page.locator(".contents a").evaluate_all("links => links.map(link => link.href)")
    assert links == [(site / f"{stem}.html").as_uri() for stem in STEMS]
    for here, there in zip(STEMS, [*STEMS[1:], "index"], strict=True):
        assert f'rel="next" href="{there}.html"' in (site / f"{here}.html").read_text("utf-8")


def test_a_teacher_edits_a_copy_of_the_text_and_builds_from_it(site, tmp_path):
    def run(*arguments):
        return CliRunner().invoke(main, ["lessons", *map(str, arguments)], catch_exceptions=False)

    text, out = tmp_path / "text", tmp_path / "site"
    assert run("--copy-text", text).exit_code == 0
    edited = text / "1-likelihood.md"
    edited.write_text("# Wahrscheinlichkeit\n\nWas heißt das?\n\nDas Maximum: {{ mle }}.", "utf-8")
    (text / "2-posterior.md").unlink()

    assert run("--text", text, "--out", out).exit_code == 0
    assert "Das Maximum: 0.6." in (out / "1-likelihood.html").read_text("utf-8")
    assert "Was heißt das?" in (out / "index.html").read_text("utf-8")
    assert (out / "3-maximum.html").read_bytes() == (site / "3-maximum.html").read_bytes()

    assert run("--copy-text", text).exit_code == 2
    assert "Wahrscheinlichkeit" in edited.read_text("utf-8")

    edited.write_text("# Title\n\nWhy?\n\n{{ mlee }}", "utf-8")
    refused = run("--text", text, "--out", out)
    assert refused.exit_code == 2
    assert "1-likelihood.md: There is no number named 'mlee'. Did you mean 'mle'?" in refused.output
    assert "Das Maximum" in (out / "1-likelihood.html").read_text("utf-8")
