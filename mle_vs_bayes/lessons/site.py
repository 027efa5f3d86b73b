"""The lessons as a folder of pages that open from disk."""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from pathlib import Path

from mle_vs_bayes.lessons import vega
from mle_vs_bayes.lessons.bench import computing
from mle_vs_bayes.lessons.prose import typeset_file
from mle_vs_bayes.lessons.scenes import Material
from mle_vs_bayes.lessons.texts import LESSONS, STEMS, read_texts
from mle_vs_bayes.render.page.folder import check_writable, write_files
from mle_vs_bayes.render.page.templating import environment

LIBRARY = "vega.js"


def write_site(
    out: Path, text: Path | None = None, progress: Callable[[str], object] = lambda _: None
) -> None:
    """Write the lessons to `out`, taking their words from the folder `text` if it is given."""
    texts = read_texts(text)
    check_writable(out, [LIBRARY, *(f"{stem}.html" for stem in ("index", *STEMS))], kind="lessons")
    index = typeset_file(texts, "index", Material())
    pages = []
    for stem, name in zip(STEMS, LESSONS, strict=True):
        progress(f"computing {stem}")
        pages.append((f"{stem}.html", typeset_file(texts, stem, material(name))))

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
    with computing():
        return import_module(f"{__package__}.chapters.{name}").material()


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
