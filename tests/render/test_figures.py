import io
import re
from dataclasses import replace
from itertools import pairwise
from math import inf

import matplotlib
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib import font_manager, pyplot
from matplotlib.colors import to_rgb
from scipy import stats

from mle_vs_bayes.errors import InputError
from mle_vs_bayes.render.comparison.figures.draws import draw_density
from mle_vs_bayes.render.comparison.parameters import parameters
from mle_vs_bayes.render.comparison.plots import plot
from mle_vs_bayes.render.comparison.report import report
from mle_vs_bayes.render.comparison.tables import summary_table
from mle_vs_bayes.render.page import fonts, theme
from mle_vs_bayes.render.page.canvas import name_categories, new_axes, ticks
from mle_vs_bayes.render.page.document import Figure
from mle_vs_bayes.render.page.escaping import plain
from mle_vs_bayes.render.page.labels import labels
from mle_vs_bayes.results.comparison import Curve

from . import cases


def test_likelihood_and_density_each_have_their_own_true_scale():
    left, right = plot(*cases.coin()).axes
    assert (left.get_ylabel(), right.get_ylabel()) == ("Relative likelihood", "Density")
    x, y = left.lines[0].get_data()
    assert np.interp([0.5, 0.6], x, y) == pytest.approx([0.20508 / 0.25082, 1], abs=1e-4)
    x, y = right.lines[0].get_data()
    assert np.trapezoid(abs(y - stats.beta.pdf(x, 8, 6)), x) < 0.1  # 1,000 draws, smoothed


def test_a_density_climbs_all_the_way_to_a_bound():
    ax = new_axes()
    draw_density(ax, stats.beta.rvs(11, 1, size=4000, random_state=1), (0.5, 1.02), theme.MEAN)
    x, y = ax.lines[0].get_data()
    assert x.max() <= 1.001
    assert y[x > 0.85] == pytest.approx(stats.beta.pdf(np.minimum(x[x > 0.85], 1), 11, 1), rel=0.1)


def test_a_density_keeps_its_height_when_heavy_tails_are_cut():
    ax = new_axes()
    draws = stats.cauchy.ppf(np.linspace(0, 1, 4002)[1:-1])
    draw_density(ax, draws, (-5, 5), theme.POSTERIOR_CURVE)
    x, y = ax.lines[0].get_data()
    assert np.trapezoid(y, x) == pytest.approx(stats.cauchy.cdf(5) - stats.cauchy.cdf(-5), abs=0.01)


@pytest.mark.parametrize(("mle", "se"), [(1234.56, 0.02), (3e-17, 4e-18), (2e14, 5e12)])
def test_a_panel_frames_its_intervals_at_any_scale(mle, se):
    case = cases.normal_means(["x"], [mle], se=se, prior_sd=10 * se, prior_mean=mle)
    lower, upper = (np.array(plot(*case).axes[0].get_xlim()) - mle) / se
    assert -5 < lower < -2
    assert 2 < upper < 5


def test_a_flat_likelihood_leaves_the_posterior_room():
    findings, idata = cases.without_mle("unidentified")
    flat = replace(
        findings.mle.estimates[0], lower=-inf, upper=inf, likelihood=Curve((-1e7, 1e7), (1, 1))
    )
    findings = replace(findings, mle=replace(findings.mle, estimates=(flat,)))
    lower, upper = plot(findings, idata).axes[0].get_xlim()
    assert -5 < lower < 0
    assert 6 < upper < 11


@settings(derandomize=True, deadline=None, database=None, max_examples=150)
@given(st.floats(-1e4, 1e4), st.floats(1e-3, 1e3), st.integers(-30, 30))
def test_tick_labels_say_where_the_ticks_are(start, width, power):
    lower, upper = start * 10.0**power, (start + width) * 10.0**power
    marks = ticks(lower, upper)
    assert len(marks) >= 2
    assert all(a < b for a, b in pairwise(marks))
    shown = [float(text.replace("−", "-")) for text in marks.values()]
    assert shown == pytest.approx(list(marks), abs=1e-4 * (upper - lower), rel=0)


@pytest.mark.parametrize("kind", ["awkward", "urn", "improper", "many"])
def test_matplotlib_draws_the_main_figure_without_complaint(kind, caplog):
    plot(*cases.EVERY_KIND[kind]()).savefig(io.BytesIO(), format="png", dpi=40)
    assert not caplog.records


@pytest.mark.parametrize("case", ["views", "sets", "pooled"])
def test_each_figure_of_the_report_stands_whole_on_a_sheet_of_its_own(case):
    findings, idata = cases.EVERY_KIND[case]()
    blocks = [block for section in report(findings, idata).sections for block in section.blocks]
    for shown in (block for block in blocks if isinstance(block, Figure)):
        kind, every = shown.stem.removeprefix("other-"), parameters(findings)
        numbers = re.findall(r"(?:parameter|trace)-(\d+)", " ".join(p.stem for p in shown.panels))
        sheet = plot(findings, idata, [every[int(n) - 1].name for n in numbers] or None, kind)
        assert len(sheet.subfigs) == len(shown.panels)
        named = [text.get_text() for legend in sheet.legends for text in legend.get_texts()]
        assert named == [mark.label for mark in shown.key]
        boxes = [ax.get_tightbbox(bbox_extra_artists=[]) for ax in sheet.axes]
        for legend in sheet.legends:
            assert not legend.get_window_extent().count_overlaps(boxes)
            boxes.append(legend.get_window_extent())
        assert all(sheet.bbox.contains(*corner) for box in boxes for corner in box.corners())


def test_named_rows_are_all_drawn_in_the_order_given():
    names = [f"b[{i}]" for i in range(7)]
    case = cases.normal_means([*names, "c"], np.arange(8.0))
    sheet, pdf = plot(*case, ["c", "b"]), io.BytesIO()
    assert [panel.axes[0].get_title() for panel in sheet.subfigs] == ["c", *names]
    sheet.savefig(pdf, format="pdf")
    assert pdf.getvalue().startswith(b"%PDF")
    assert b"/Type3" not in pdf.getvalue()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "trace"}, "Did you mean 'traces'"),
        ({"kind": "pooling"}, "no figure of the kind 'pooling'. It has: parameters"),
        ({"var_names": "q"}, "no row 'q'"),
        ({"var_names": ["p"], "kind": "data"}, "leave out var_names"),
    ],
)
def test_a_figure_that_there_is_not_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        plot(*cases.coin(), **options)


def test_a_notebook_can_show_the_main_figure_without_pyplot():
    assert plot(*cases.urn())._repr_png_().startswith(b"\x89PNG")


def test_a_name_that_no_font_can_draw_becomes_its_row_number(monkeypatch):
    bundled = [f for f in font_manager.fontManager.ttflist if matplotlib.get_data_path() in f.fname]
    monkeypatch.setattr(font_manager.fontManager, "ttflist", bundled)
    monkeypatch.setattr(
        "mle_vs_bayes.render.page.sheet.families_for", fonts.families_for.__wrapped__
    )
    figure = plot(*cases.normal_means(["σ", "身高"], [1.0, 2.0]))
    assert [ax.get_title() for ax in figure.axes if ax.get_title()] == ["σ", "Parameter 2"]


def test_the_users_matplotlib_is_neither_used_nor_changed(saved):
    expected = (saved("coin") / "report.html").read_text(encoding="utf-8")
    with matplotlib.rc_context({"font.size": 30, "text.usetex": True, "savefig.bbox": "tight"}):
        before, figures = dict.copy(matplotlib.rcParams), pyplot.get_fignums()
        assert report(*cases.coin()).files()["report.html"] == expected
        assert dict.copy(matplotlib.rcParams) == before
        assert pyplot.get_fignums() == figures


def test_the_colours_differ_in_greyscale_and_read_on_white():
    def contrast(light, dark):  # WCAG 2
        linear = ((np.array([to_rgb(light), to_rgb(dark)]) + 0.055) / 1.055) ** 2.4
        lighter, darker = linear @ [0.2126, 0.7152, 0.0722] + 0.05
        return lighter / darker

    assert contrast(theme.LIKELIHOOD, theme.POSTERIOR) > 2.5
    for text in (theme.LIKELIHOOD_TEXT, theme.POSTERIOR, theme.MUTED):
        assert contrast("white", text) > 4.5


@given(st.lists(st.text("ab 身…", max_size=40), max_size=12), st.integers(4, 20))
@settings(derandomize=True, deadline=None, max_examples=60)
def test_shortened_names_differ_wherever_the_names_do(names, room):
    names += [f"{'x' * 30}{name}{'x' * 30}" for name in names]
    assert len(set(labels(names, room))) == len(set(map(plain, names)))


def test_long_categories_are_named_by_the_words_that_differ():
    name_categories(
        ax := new_axes(), [f"treated at a {dose} dose" for dose in ("low", "high", "top")]
    )
    assert [tick.get_text() for tick in ax.get_xticklabels()] == ["low", "high", "top"]


@pytest.mark.parametrize(
    ("title", "shown"),
    [
        ("Period of operation: 1975–79 vs 1960–74", "Period of operation: 1975–79 vs\n1960–74"),
        ("Treatment: streptomycin vs rest in bed", "Treatment: streptomycin vs rest in bed"),
        ("x" * 50 + " y", f"{'x' * 18}…{'x' * 16} y"),
    ],
)
def test_a_long_title_takes_two_lines_before_it_is_cut(title, shown):
    assert new_axes(title).get_title() == shown


def test_studies_that_differ_by_a_letter_are_told_apart():
    names = [f"Anders{vowel}n and colleagues, {year}" for vowel in "oe" for year in (2018, 2019)]
    findings, idata = cases.pooled(4)
    group = replace(findings.hierarchy.groups[0], names=tuple(f"theta[{n}]" for n in names))
    findings = replace(findings, hierarchy=replace(findings.hierarchy, groups=(group,)))
    shown = [
        tick.get_text() for tick in plot(findings, idata, kind="pooling").axes[0].get_yticklabels()
    ]
    assert len(set(shown)) == 4 and max(map(len, shown)) <= 20
    assert sorted(label[:8] for label in shown) == ["Andersen"] * 2 + ["Anderson"] * 2


@pytest.mark.parametrize("kind", ["parameters", "intervals"])
def test_a_ratio_is_shown_by_its_median(kind):
    findings, idata = cases.normal_means("r", [1.0])
    wild = replace(findings.posterior.marginals[0], mean=2.75, sd=60.0, median=0.5)
    findings = replace(findings, posterior=replace(findings.posterior, marginals=(wild,)))
    marks = {line.get_marker(): line for line in plot(findings, idata, kind=kind).axes[0].lines}
    assert theme.MEAN.marker not in marks
    assert marks[theme.MEDIAN.marker].get_xdata() < marks[theme.MLE.marker].get_xdata()
    row = summary_table(findings, parameters(findings)).rows[0]
    assert row[5:7] == ["0.50 (median)", "–"]
