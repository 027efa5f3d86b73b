import html

import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from mle_vs_bayes.errors import InputError, list_choices
from mle_vs_bayes.render.page import escaping
from mle_vs_bayes.render.page.formats import to_csv, to_json

quick = settings(derandomize=True, deadline=None, database=None, max_examples=200)
markup = st.text('ab1 \n\\`*_[]()<>|&$~#!+-=.:;"身', min_size=1, max_size=12)
MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


@quick
@given(markup)
@example("1. [a](b) <i>&amp; __x__ ~~y~~")
def test_markdown_shows_text_as_it_is(text):
    cell = f"| h |\n|---|\n| {escaping.markdown(text)} |"
    for source, tag in ((escaping.markdown(text), "p"), (cell, "td")):
        inner = MARKDOWN.render(source).partition(f"<{tag}>")[2].rpartition(f"</{tag}>")[0]
        assert "<" not in inner
        assert html.unescape(inner) == escaping.plain(text)


@quick
@given(markup)
def test_html_shows_text_as_it_is(text):
    assert "<" not in escaping.html(text)
    assert html.unescape(escaping.html(text)) == escaping.plain(text)


def test_a_name_is_emphasised_where_the_format_can():
    sentence = f"for {escaping.name('<a*>')}."
    assert escaping.html(sentence) == "for <var>&lt;a*&gt;</var>."
    assert MARKDOWN.renderInline(escaping.markdown(sentence)) == "for <em>&lt;a*&gt;</em>."
    assert escaping.plain(sentence) == "for <a*>."


def test_a_code_block_cannot_be_closed_from_inside():
    rendered = MARKDOWN.render(escaping.markdown_code("a\n```\n<b>"))
    assert rendered == "<pre><code>a\n```\n&lt;b&gt;\n</code></pre>\n"


def test_latex():
    assert escaping.latex(r"[a_1] 5% \x{$}") == r"{[}a\_1{]} 5\% \textbackslash{}x\{\$\}"
    assert escaping.latex("−1 to ∞") == r"$-$1 to $\infty$"


@pytest.mark.parametrize("formula", ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =A1"])
def test_a_formula_is_quoted_for_spreadsheets(formula):
    assert escaping.spreadsheet(formula) == f"'{formula}"


@pytest.mark.parametrize("cell", ["dose (mg)", "-1.5", -1.5, None])
def test_other_cells_are_left_alone(cell):
    assert escaping.spreadsheet(cell) == cell


def test_a_tab_does_not_hide_a_formula():
    assert escaping.spreadsheet("\t=A1") == "' =A1"


@pytest.mark.parametrize("control", "\x00\x07\x1b\x7f\x9b\u061c\u200f\u202e\u2066\u2068\u2069")
def test_controls_and_direction_marks_reach_no_format(control):
    text = f"a{control}b"
    formats = [escaping.plain, escaping.html, escaping.markdown, escaping.markdown_code]
    written = [
        *(write(text) for write in (*formats, escaping.latex)),
        to_csv(pd.DataFrame({text: [text]}, index=pd.Index([text], name="row"))),
        to_json({text: [text]}),
        str(InputError(f"No {text}. {list_choices('', [text])}")),
    ]
    assert not [found for found in written if control in found or "b" not in found]
