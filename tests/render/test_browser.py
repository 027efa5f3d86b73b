import pytest
from pypdfium2 import PdfDocument

from mle_vs_bayes.render.page.document import Column, Document, Section, Table

from . import cases

# Each label of a figure: its size on the screen, and whether its panel cuts it off.
LABELS = """() => [...document.querySelectorAll('.panel text')].map(text => {
    const box = text.getBoundingClientRect(), panel = text.ownerSVGElement.getBoundingClientRect();
    const scale = panel.width / text.ownerSVGElement.viewBox.baseVal.width;
    return {
        text: text.textContent,
        size: scale * parseFloat(getComputedStyle(text).fontSize),
        cut: Math.max(panel.left - box.left, box.right - panel.right,
                      panel.top - box.top, box.bottom - panel.bottom) > 2,
    };
})"""


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        yield context.new_page()


@pytest.mark.parametrize("kind", ["awkward", "urn", "sets", "failed", "many"])
def test_a_report_reads_offline_on_a_phone_and_a_desktop(page, saved, kind):
    address = (saved(kind) / "report.html").as_uri()
    requests, complaints = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.goto(address)
    page.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = true)")
    for width in (390, 1280):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.evaluate("document.querySelector('.paired').scrollWidth") <= width
        labels = page.evaluate(LABELS)
        assert min(label["size"] for label in labels) >= 10.5
        assert [label["text"] for label in labels if label["cut"]] == []
    ids = page.evaluate("[...document.querySelectorAll('[id]')].map(element => element.id)")
    assert len(ids) == len(set(ids))
    assert (requests, complaints) == ([address], [])


@pytest.mark.parametrize("sizes", [(2, 2), (5, 2), (1, 4)])
def test_a_card_on_a_phone_lists_each_fits_cells_in_order(page, sizes):
    fits = dict(zip(("likelihood", "posterior"), sizes, strict=True))
    columns = [Column("Name", numeric=False)]
    columns += [Column(f"Cell {i}", fit=fit, group=fit) for fit in fits for i in range(fits[fit])]
    table = Table("", columns, [["1"] * len(columns)], paired=True)
    page.set_viewport_size({"width": 380, "height": 800})
    page.set_content(Document("", "", [Section("", [table])]).files()["report.html"])
    tops = [[td.bounding_box()["y"] for td in page.locator(f"td.{fit}").all()] for fit in fits]
    assert tops[0][0] == tops[1][0]
    assert all(side == sorted(set(side)) for side in tops)


def test_the_first_screen_has_verdict_table_and_figure(page, saved):
    page.set_viewport_size({"width": 1280, "height": 800})
    page.goto((saved("coin") / "report.html").as_uri())
    for selector in (".verdict", ".paired", "#parameters"):
        box = page.locator(selector).first.bounding_box()
        assert box["y"] + box["height"] <= 800


def test_the_answer_prints_on_one_page_and_closed_folds_not_at_all(page, saved):
    page.goto((saved("views") / "report.html").as_uri())
    pages = [p.get_textpage().get_text_range() for p in PdfDocument(page.pdf(format="A4"))]
    assert "Table 1" in pages[0]
    assert "Figure 2" in pages[0]
    assert "Two kinds of interval" not in "".join(pages)


def test_names_reach_the_reader_as_typed(page, saved):
    page.goto((saved("awkward") / "report.html").as_uri())
    assert page.title() == cases.AWKWARD_NAMES[0]
    assert page.locator("section .paired tbody th").all_inner_texts() == list(cases.AWKWARD_NAMES)
    assert set(cases.AWKWARD_NAMES) <= set(
        page.locator("#parameters text, #other-parameters text").all_text_contents()
    )
    assert page.locator("img, script").count() == 0
