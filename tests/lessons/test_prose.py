"""A teacher's Markdown, and what is said when it is at fault."""

import subprocess
import sys

import pytest
from click.testing import CliRunner

from mle_vs_bayes import InputError
from mle_vs_bayes.cli import main
from mle_vs_bayes.lessons.prose import typeset
from mle_vs_bayes.lessons.scenes import Material, Scene, exhibit, slider
from mle_vs_bayes.lessons.texts import read_texts

DOUBLING = exhibit(
    "twice", lambda n: Scene([], {"double": f"< {2 * n}"}), slider("n", "Number", (1, 2, 3), 2)
)
MATERIAL = Material([DOUBLING], {"half": "0.5"})


def body(text):
    return typeset(f"# Title\n\nWhy?\n\n{text}", MATERIAL).body


def test_numbers_are_filled_into_text_and_formulas():
    html = body(r"It is {{half}}, or $\frac{{{ half }}}{1}$.")
    assert "It is 0.5" in html
    assert "<mfrac><mrow><mn>0.5</mn>" in html


def test_an_exhibit_opens_with_its_values_in_place():
    html = body("::: exhibit twice\n{{ twice.n }} gives {{ twice.double }}.\n:::")
    assert '<span data-live="twice.n">2</span>' in html
    assert '<span data-live="twice.double">&lt; 4</span>' in html


def test_prices_and_angle_brackets_stay_text():
    assert "Pay $5 or $6 if a &lt;b&gt; c." in body("Pay $5 or $6 if a <b> c.")


def test_blocks_may_nest():
    html = body(":::: aside More\n::: right Yes\nBecause.\n:::\n::::\nAfter.")
    assert html.count("<details") == html.count("</details>") == 2
    assert html.rindex("</details>") < html.index("After.")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{{ halve }}", "no number named 'halve'. Did you mean 'half'"),
        ("::: exhibit thrice\n:::", "no exhibit named 'thrice'"),
        ("::: exhibit twice\n{{ twice.triple }}\n:::", "no value named 'twice.triple'"),
        ("{{ twice.double }}", "no value named 'twice.double'"),
        ("::: exhibit twice\n:::\n::: exhibit twice\n:::", "shown twice"),
        ("::: exhibit twice\n$x = {{ twice.n }}$\n:::", "cannot go inside a formula"),
        ("::: pointt\n:::", "Did you mean 'point'"),
        ("::: point\nUnclosed.\n\n::: right Yes\n:::", "'::: point' is not closed"),
        ("::: point\nUnclosed.", "'::: point' is not closed"),
        ("::: right\nBecause.\n:::", "needs its own words"),
        (r"$\thetta$", "cannot be typeset"),
        ("$x^$", "cannot be typeset"),
    ],
)
def test_a_fault_is_named(text, message):
    with pytest.raises(InputError, match=message):
        body(text)


@pytest.mark.parametrize("text", ["", "No title.", "# Title\n\n## Straight to a heading"])
def test_a_text_needs_a_title_and_a_question(text):
    with pytest.raises(InputError, match="Begin with"):
        typeset(text, MATERIAL)


def test_a_file_saved_on_windows_is_read(tmp_path):
    (tmp_path / "index.md").write_bytes("# Café\r\n\r\nWhy?\r\n".encode("utf-8-sig"))
    assert typeset(read_texts(tmp_path)["index.md"], MATERIAL).title == "Café"


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "no lesson texts"),
        ({"5-flatt.md": b"# Title"}, "Did you mean '5-flat.md'"),
        ({"index.md": "# Café".encode("cp1252")}, "not UTF-8"),
    ],
)
def test_a_bad_folder_of_text_is_one_message(tmp_path, files, message):
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    out = tmp_path / "site"
    result = CliRunner().invoke(main, ["lessons", "--text", str(tmp_path), "--out", str(out)])
    assert result.exit_code == 2
    assert message in result.output
    assert not out.exists()


def test_someone_elses_index_is_not_replaced(tmp_path):
    (tmp_path / "index.html").write_text("mine")
    result = CliRunner().invoke(main, ["lessons", "--out", str(tmp_path)])
    assert result.exit_code == 2
    assert (tmp_path / "index.html").read_text() == "mine"


def test_help_and_copying_the_text_do_not_import_pymc(tmp_path):
    script = (
        "import sys; from mle_vs_bayes.cli import main\n"
        "for words in (['--help'], ['--copy-text', sys.argv[1]]):\n"
        "    main(['lessons', *words], standalone_mode=False)\n"
        "assert 'pymc' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True, capture_output=True)
    assert read_texts(tmp_path) == read_texts()
