"""The lessons as a folder of pages that open from disk."""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from pathlib import Path

import numpy as np

from mle_vs_bayes.errors import InputError
from mle_vs_bayes.lessons import vega
from mle_vs_bayes.lessons.prose import Prose, typeset
from mle_vs_bayes.lessons.scenes import Material
from mle_vs_bayes.lessons.texts import read_texts
from mle_vs_bayes.render.page.folder import check_writable, write_files
from mle_vs_bayes.render.page.templating import environment

# Each names a module in chapters/ and, after its number, a file in text/.
LESSONS = ("likelihood", "posterior", "maximum", "squares", "flat", "intervals", "agreement")
STEMS = [f"{number}-{name}" for number, name in enumerate(LESSONS, 1)]
LIBRARY = "vega.js"


def write_site(
    out: Path, text: Path | None = None, progress: Callable[[str], object] = lambda _: None
) -> None:
    """Write the lessons to `out`, taking their words from the folder `text` if it is given."""
    texts = read_texts(text)
    check_writable(out, [LIBRARY, *(f"{stem}.html" for stem in ("index", *STEMS))], kind="lessons")
    index = _typeset(texts, "index", Material())
    pages = []
    for stem, name in zip(STEMS, LESSONS, strict=True):
        progress(f"computing {stem}")
        pages.append((f"{stem}.html", _typeset(texts, stem, material(name))))

    progress("writing the pages")
    templates = environment(__package__)
    files = {
        LIBRARY: vega.library(),
        "index.html": templates.get_template("contents.html").render(prose=index, pages=pages),
    }
    for number, (file, prose) in enumerate(pages, 1):
        files[file] = templates.get_template("lesson.html").render(
            prose=prose,
            number=number,
            pages=pages,
            library=LIBRARY,
            exhibits=_for_the_browser(material(LESSONS[number - 1])),
        )
    write_files(out, files, kind="lessons")


@cache
def material(name: str) -> Material:
    """Compute one lesson's exhibits and numbers."""
    # Grids run out to where a likelihood is zero, and its log is then rightly -inf.
    with np.errstate(divide="ignore", invalid="ignore", under="ignore", over="ignore"):
        return import_module(f"{__package__}.chapters.{name}").material()


def _typeset(texts: dict[str, str], stem: str, material: Material) -> Prose:
    try:
        return typeset(texts[f"{stem}.md"], material)
    except InputError as error:
        raise InputError(f"{stem}.md: {error}") from None


def _for_the_browser(material: Material) -> dict[str, object]:
    return {
        exhibit.name: {
            "charts": [vega.chart(exhibit, i) for i in range(len(exhibit.opening.panels))],
            "controls": [
                {"name": control.name, "options": list(control.options), "stride": stride}
                for control, stride in zip(exhibit.controls, exhibit.strides, strict=True)
            ],
            "values": {
                name: [scene.values[name] for scene in exhibit.scenes]
                for name in exhibit.opening.values
            },
        }
        for exhibit in material.exhibits
    }
