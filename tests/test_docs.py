"""The manual's examples run and print what it shows, and its links lead somewhere.

A ``text`` block straight after an ``sh`` or ``python`` block is that block's output: whole
paragraphs, in order, with ``...`` for any that are left out. ``UPDATE_DOCS=1`` replaces each
paragraph with the real one that begins most like it, and fills an empty block with them all.
"""

import io
import os
import re
import shlex
import shutil
from contextlib import redirect_stdout
from difflib import SequenceMatcher
from pathlib import Path

import pytest
from click.testing import CliRunner

from mle_vs_bayes.cli import main

ROOT = Path(__file__).resolve().parents[1]
DOCS = ROOT / "docs"
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(DOCS.rglob("*.md"))]
# These pages' commands are run. Those of the others may name files that the reader supplies.
WORKED = [ROOT / "README.md", DOCS / "tutorial.md", *sorted(DOCS.glob("recipes/*.md"))]
EXAMPLE = re.compile(
    r"^```(?P<language>sh|python)\n(?P<code>.*?)^```\n(?:\n```text\n(?P<shown>.*?)^```\n)?",
    re.M | re.S,
)
GAP = "..."
NUMBER = re.compile(r"(?<![\w.])-?\d+(?:\.\d+)?")
# Where numbers come from draws: a table with such a column, or else these stretches of text.
DRAWN_TABLE = re.compile(r"(?:  |^)(?:95% credible|LOO|elpd\w*|mean|post_\w+|Tipping SD)\b", re.M)
DRAWN_TEXT = re.compile(
    r"((?:credible|runs from)[a-z\s]*-?\d[^);]*|  posterior  .*|estimate is \d[^)]*)"
)
# Of an interval's width. Its ends err by 1 to 2% of that, and by about 5% in a long tail.
MONTE_CARLO = 0.15


def name(page):
    return page.relative_to(ROOT).as_posix()


def examples(page, language):
    found = EXAMPLE.finditer(page.read_text("utf-8"))
    return [example["code"] for example in found if example["language"] == language]


def commands(code):
    lines = (shlex.split(line, comments=True) for line in code.replace("\\\n", " ").splitlines())
    return [words[1:] for words in lines if words[:1] == ["mle-vs-bayes"]]


def paragraphs(text):
    return re.sub(r" +$", "", text, flags=re.M).strip("\n").split("\n\n")


def wording(paragraph):
    return re.sub("─+", "", NUMBER.sub("#", paragraph)).split()


def allowances(paragraph):
    """Yield how far each number may be out: only one from draws may differ, but for rounding."""
    if stated := re.search(r"Monte Carlo range (\d+) to (\d+)", paragraph):
        # Other draws can lead a search for a size to other replicates altogether.
        width = int(stated[2]) - int(stated[1]) + 2  # Each end is rounded.
        yield from [width] * len(NUMBER.findall(paragraph))
        return
    if DRAWN_TABLE.search(paragraph) and "  " in paragraph:
        stretches = [(line, True) for line in paragraph.splitlines()]
    else:
        stretches = [(part, i % 2) for i, part in enumerate(DRAWN_TEXT.split(paragraph))]
    for stretch, drawn in stretches:
        numbers = NUMBER.findall(stretch)
        signed = re.sub(r"([\d.]+)\slower", r"-\1", stretch)
        values = [float(number) for number in NUMBER.findall(signed)]
        for number in numbers:
            digit = 10.0 ** -len(number.partition(".")[2])
            if drawn:
                yield 1.01 * digit + MONTE_CARLO * (max(values) - min(values))
            else:
                yield 1.01 * digit if "." in number else 0


def agrees(shown, real):
    pairs = zip(NUMBER.findall(shown), NUMBER.findall(real), allowances(shown), strict=True)
    return wording(shown) == wording(real) and all(
        abs(float(one) - float(other)) <= allowed for one, other, allowed in pairs
    )


def is_excerpt(shown, real):
    if not shown:
        return not real
    if shown[0] == GAP:
        return any(is_excerpt(shown[1:], real[start:]) for start in range(1, len(real) + 1))
    return bool(real) and agrees(shown[0], real[0]) and is_excerpt(shown[1:], real[1:])


def refreshed(shown, real):
    def nearest(old):
        return max(real, key=lambda new: SequenceMatcher(None, old, new[: len(old)], False).ratio())

    return real if shown == [""] else [old if old == GAP else nearest(old) for old in shown]


def output_of(example, page, names):
    if example["language"] == "python":
        with redirect_stdout(io.StringIO()) as printed:
            exec(compile(example["code"], page.name, "exec"), names)
        return printed.getvalue()
    output = ""
    for words in commands(example["code"]) if page in WORKED else []:
        result = CliRunner().invoke(main, words, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        output += result.stdout
    return output


@pytest.mark.parametrize(
    "page", [page for page in PAGES if page in WORKED or examples(page, "python")], ids=name
)
def test_the_examples_run_and_print_what_is_shown(page, tmp_path, monkeypatch):
    for folder in ("models", "docs/data"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "100")
    text, names, outputs = page.read_text("utf-8"), {}, []
    for example in EXAMPLE.finditer(text):
        real = paragraphs(output_of(example, page, names))
        if example["shown"] is not None:
            outputs.append((example.span("shown"), paragraphs(example["shown"]), real))
    for (start, end), shown, real in reversed(outputs):
        if os.environ.get("UPDATE_DOCS"):
            shown = refreshed(shown, real)
            text = text[:start] + "\n\n".join(shown) + "\n" + text[end:]
            page.write_text(text, encoding="utf-8")
        assert is_excerpt(shown, real), "It now prints:\n\n" + "\n\n".join(real)


@pytest.mark.parametrize(
    ("old", "new", "passes"),
    [
        ("14 to 105", "16 to 102", True),
        ("14 to 105", "14 to 135", False),
        ("59 higher", "60 higher", False),
        ("59 higher", "59 lower", False),
        ("18 to 99", "18 to 98", False),
        ("0.0069", "0.0075", False),
        ("Done.", "Done.\n\nMore.", False),
    ],
)
def test_only_numbers_from_draws_may_differ(old, new, passes):
    shown = "59 higher (confidence 18 to 99; credible 14 to 105), p = 0.0069.\n\n...\n\nDone."
    real = shown.replace(GAP, "One.\n\nTwo.").replace(old, new)
    assert is_excerpt(paragraphs(shown), paragraphs(real)) is passes


@pytest.mark.parametrize(
    "page", [page for page in PAGES if page not in WORKED and examples(page, "sh")], ids=name
)
def test_every_flag_in_a_command_exists(page):
    for words in commands("".join(examples(page, "sh"))):
        if not any(word.endswith(".py") for word in words):
            model = [word for word in words[1:2] if word[0].islower()]
            result = CliRunner().invoke(main, [words[0], *model, "--help"])
            assert result.exit_code == 0
            assert {w for w in words if w.startswith("--")} <= set(
                re.findall(r"--[\w-]+", result.output)
            )


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_to_files_and_headings(page):
    for target, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
