"""Sheets and their keys, as pages to print."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from importlib import import_module
from pathlib import Path
from random import Random

from mle_vs_bayes.errors import InputError
from mle_vs_bayes.lessons.bench import computing
from mle_vs_bayes.lessons.prose import Prose, typeset_file
from mle_vs_bayes.lessons.scenes import Material
from mle_vs_bayes.lessons.texts import EXERCISES, LESSONS, STEMS, read_texts
from mle_vs_bayes.render.page.folder import check_writable, write_files
from mle_vs_bayes.render.page.templating import environment

KINDS = {"sheet": False, "key": True}


def write_sheets(
    out: Path,
    *,
    seed: int,
    versions: int = 1,
    lessons: Collection[int] = range(1, len(LESSONS) + 1),
    text: Path | None = None,
    progress: Callable[[str], object] = lambda _: None,
) -> None:
    """Write every version to sheet.html and key.html and, if there are several, each on its own."""
    texts = read_texts(text, EXERCISES)
    labels = [str(number).zfill(len(str(versions))) for number in range(1, versions + 1)]
    contents = {f"{kind}.html": (kind, labels) for kind in KINDS}
    if versions > 1:
        contents |= {f"{kind}s/{one}.html": (kind, [one]) for kind in KINDS for one in labels}
    check_writable(out, contents, kind=EXERCISES.command)
    _spare_other_keys(out, seed)

    heading = typeset_file(texts, "sheet", Material())
    parts: dict[str, dict[str, dict[int, Prose]]] = {k: {v: {} for v in labels} for k in KINDS}
    for lesson in sorted(set(lessons)):
        stem = STEMS[lesson - 1]
        progress(f"computing {stem}")
        for label, facts in zip(labels, answers(LESSONS[lesson - 1], seed), strict=False):
            for kind, solved in KINDS.items():
                prose = typeset_file(texts, stem, Material(facts=facts), solutions=solved)
                parts[kind][label][lesson] = prose

    page = environment("mle_vs_bayes.lessons").get_template("sheet.html")
    files = {
        file: page.render(
            heading=heading,
            versions={label: parts[kind][label] for label in shown},
            numbered=versions > 1,
            solved=KINDS[kind],
            seed=seed,
        )
        for file, (kind, shown) in contents.items()
    }
    write_files(out, files, kind=EXERCISES.command)


def _spare_other_keys(out: Path, seed: int) -> None:
    """A key is the only record of its seed, and its sheets may have been handed out."""
    key = out / "key.html"
    found = key.is_file() and re.search(r"<span>Seed (\d+)\.", key.read_text(encoding="utf-8"))
    if found and int(found[1]) != seed:
        raise InputError(
            f"{out} holds the key to sheets with another seed. Choose another folder, or delete "
            "that one."
        )


def answers(lesson: str, seed: int) -> Iterator[Mapping[str, str]]:
    """Yield one lesson's data and answers for version 1, 2 and so on, no two of them the same.

    Each lesson has its own stream, so that a version does not depend on what else was asked for.
    """
    draw = import_module(f"{__package__}.problems.{lesson}").numbers
    rng, seen = Random(f"{lesson} {seed}"), []
    while True:
        with computing():
            facts = draw(rng)
        if facts not in seen:
            seen.append(facts)
            yield facts
