import io

import docx
import numpy as np
import pytest
from PIL import Image

from mle_vs_bayes.render.comparison.report import report
from mle_vs_bayes.render.comparison.verdict import verdict
from mle_vs_bayes.render.page import theme
from mle_vs_bayes.render.page.document import Column, Document, Paragraph, Section, Table
from mle_vs_bayes.render.page.word import to_docx

from . import cases


def texts(word):
    return [paragraph.text for paragraph in word.paragraphs]


def test_it_has_the_first_page_and_the_methods_and_no_more(saved):
    word = docx.Document(saved("coin") / "report.docx")
    assert texts(word)[:4] == ["A coin", "Fitted to 10 rows.", *verdict(cases.coin()[0])]
    assert [p.text for p in word.paragraphs if p.style.name == "Heading 1"] == ["Methods"]
    (table,) = word.tables
    cells = [cell.text for cell in table.rows[-1].cells]
    assert cells == ["p", "0.60", "0.30 to 0.85", "0.57", "0.32 to 0.81", "data dominate"]


@pytest.mark.parametrize("kind", ["views", "sets", "failed"])
def test_each_figure_is_one_picture_that_ends_in_its_key(saved, kind):
    word = docx.Document(saved(kind) / "report.docx")
    captions = [text for text in texts(word) if text.startswith("Figure ")]
    images = [part for part in word.part.related_parts.values() if "image" in part.content_type]
    assert len(word.inline_shapes) == len(captions) == len(images) > 0
    for image in images:
        pixels = np.asarray(Image.open(io.BytesIO(image.blob)))
        key = pixels[-len(pixels) // 8 :].reshape(-1, 3)
        colours = {bytes(pixel).hex() for pixel in np.unique(key, axis=0)}
        assert colours & {theme.LIKELIHOOD[1:], theme.POSTERIOR[1:], theme.INK[1:]}
        assert (pixels[:, [0, -1]] == 255).all()  # Nothing is cut off at the sides.


def test_users_text_stays_text(saved):
    word = docx.Document(saved("awkward") / "report.docx")
    assert texts(word)[0] == word.core_properties.title == cases.AWKWARD_NAMES[0]
    assert [row.cells[0].text for row in word.tables[0].rows[2:]] == list(cases.AWKWARD_NAMES)


def test_characters_that_xml_forbids_become_spaces():
    text = "a\x00b\ufffec</w:t>" + "d" * 300
    blocks = [Paragraph(text, lead=text), Table(text, [Column("x"), Column(text)], [[text, text]])]
    word = docx.Document(io.BytesIO(to_docx(Document(text, "", [Section(text, blocks)]))))
    assert word.tables[0].cell(1, 1).text == texts(word)[0] == "a b c</w:t>" + "d" * 300


def test_the_same_result_gives_the_same_bytes(saved):
    assert to_docx(report(*cases.coin())) == (saved("coin") / "report.docx").read_bytes()
