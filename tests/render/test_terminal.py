import io
import re
from collections import Counter

import pytest
from rich.console import Console

import mle_vs_bayes as mvb
from mle_vs_bayes.render.comparison.terminal import show

from . import cases


def printed(findings, encoding="utf-8"):
    stream = io.TextIOWrapper(io.BytesIO(), encoding=encoding)
    show(findings, Console(file=stream, width=80))
    stream.seek(0)
    return stream.read()


@pytest.mark.parametrize("kind", cases.EVERY_KIND)
def test_every_kind_of_result_fits_one_screen(kind):
    text = printed(cases.EVERY_KIND[kind]()[0])
    assert max(map(len, text.splitlines())) <= 80
    assert len(text.splitlines()) < 50
    assert "…" not in text
    assert "nan" not in text


def test_the_table_has_a_row_for_each_fit():
    rows = [" ".join(line.split()) for line in printed(cases.coin()[0]).splitlines()]
    assert "p likelihood 0.600 0.155 0.300 to 0.854" in rows
    assert "posterior 0.583 0.571 0.128 0.316 to 0.808" in rows


def test_names_are_neither_markup_nor_control_codes():
    text = printed(cases.normal_means(["[/red]:smile:", "a\x1b[2Jb"], [1.0, 2.0])[0])
    assert "[/red]:smile:" in text
    assert "\x1b" not in text


def test_an_ascii_terminal_gets_ascii():
    text = printed(cases.normal_means(["身高"], [-5.0])[0], "ascii")
    assert r"\u8eab\u9ad8" in text
    assert "-5.00" in text


@pytest.mark.parametrize("width", [15, 30, 45, 60])
def test_a_narrow_terminal_has_every_number_of_a_wide_one(width):
    def numbers(width):
        findings, _ = cases.normal_means(["a rather long name", "b"], [-12345.6, 2.0], se=0.001)
        show(findings, console := Console(file=io.StringIO(), width=width))
        return Counter(re.findall(r"-?\d[\d.]*\d", console.file.getvalue()))

    assert numbers(width) == numbers(200)


@pytest.mark.parametrize("width", [60, 80, 100])
def test_a_long_name_breaks_only_between_its_words(width):
    findings, _ = cases.normal_means(["C(treatment)[T.mercaptopurine]:weeks_since_entry"], [1.0])
    show(findings, console := Console(file=io.StringIO(), width=width))
    table = console.file.getvalue().partition("─")[2]
    assert all(word in table for word in ("treatment", "mercaptopurine", "weeks", "since", "entry"))


def test_estimates_far_apart_under_a_prior_that_does_nothing_are_explained():
    findings, _ = cases.pooled()
    assert findings.posterior.marginals[1].influence == "data dominate"
    assert "tau: the estimates differ because" in printed(findings)
    assert "estimates differ" not in printed(cases.coin()[0])


def test_a_contrast_has_one_line_for_each_fit():
    result = mvb.compare(mvb.build("negative-binomial"), focus="tension")
    lines = [line for line in printed(result.findings).splitlines() if line.startswith("low - ")]
    assert len(lines) == 2
    assert all(re.search(r"\d to -?\d", line) for line in lines)
