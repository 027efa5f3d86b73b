"""The manual as a site: ``make docs``.

The pages stay plain Markdown. The navigation is read from the links in the index pages, and the
reference is written from the code in place of each line that ends ``<!-- from the code: NAME -->``.
"""

import inspect
import re
import sys
from importlib.metadata import version as installed
from pathlib import Path
from textwrap import indent

import mle_vs_bayes as mvb
from mle_vs_bayes import modelling
from mle_vs_bayes.cli import main
from mle_vs_bayes.inputs import prior_scales
from mle_vs_bayes.inputs.model_files.catalogue import built_in_names, find_model

sys.path.insert(0, str(Path(__file__).parent / "site"))

project = "mle-vs-bayes"
release = installed(project)
extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.napoleon",
    "sphinx_click",
    "sphinx_copybutton",
]

# The source is the whole repository, so that links to the gallery and the changelog hold.
root_doc = "docs/index"
include_patterns = ["docs/**", "reports/gallery/**", "CHANGELOG.md", "CONTRIBUTING.md"]
exclude_patterns = [".*", "build"]
default_role = "code"
myst_heading_anchors = 3
smartquotes = False  # It would turn the two hyphens of an option into a dash.
add_module_names = False
autodoc_member_order = "bysource"
autodoc_typehints = "none"
napoleon_use_ivar = True
napoleon_use_param = False
napoleon_use_rtype = False
toc_object_entries_show_parents = "hide"

html_theme = "sphinx_book_theme"
html_title = f"{project} {release}"
html_theme_options = {
    "use_download_button": False,
    "navbar_persistent": [],
    "footer_content_items": [],
    "show_toc_level": 2,
}
html_static_path = ["site/manual.css"]
html_css_files = ["manual.css"]
html_extra_path = ["site/index.html"]
html_copy_source = False
html_use_index = False

# The methods that only the package itself calls.
INTERNAL = "of, with_model, fitted"


def rst(text):
    return f"```{{eval-rst}}\n{text}\n```\n\n"


def command(name, *before):
    return rst(f".. click:: commands:{name}\n   :prog: {' '.join([project, *before, name])}")


def models():
    yield "| Model | What it is |\n|---|---|\n"
    yield from (f"| [`{n}`](#model-{n}) | {find_model(n).title} |\n" for n in built_in_names())
    yield from (f"\n(model-{name})=\n{command(name, 'report')}" for name in built_in_names())


def documented(module, names, members):
    yield rst(f".. currentmodule:: {module.__name__}")
    for name in names:
        is_class = inspect.isclass(getattr(module, name))
        kind = "autoclass" if is_class else "autofunction"
        options = f"\n:members:\n:exclude-members: {INTERNAL}" if name in members else ""
        yield rst(f".. {kind}:: {name}{indent(options, '   ')}")


def python():
    first = ["build", "compare", "Comparison", "choose", "Choice", "study", "Study"]
    names = [*first, *(name for name in mvb.__all__ if name not in first)]
    yield from documented(mvb, names, members=["Comparison", "Choice", "Study"])
    yield rst(".. autoclass:: mle_vs_bayes.annotation.Annotation()")
    yield rst(".. autoclass:: mle_vs_bayes.inputs.files.options.ReadOptions")


def helpers():
    names = sorted((name for name in vars(modelling) if name[0] != "_"), key=str.lower)
    yield from documented(modelling, names, members=["ModelMatrices", "Curve", "TwoGroups"])


REFERENCE = {
    "commands": lambda: map(command, main.commands),
    "models": models,
    "python": python,
    "modelling": helpers,
    "priors": lambda: [rst(prior_scales.__doc__)],
}


def navigation(text, page):
    """Return a hidden table of contents for the pages that each section's list or table names."""
    for section in re.split(r"^## ", text, flags=re.M):
        links = re.findall(r"^[-|].*?\[([^]]*)\]\(([^)#]*)\.md\)", section, re.M)
        caption = f":caption: {section.splitlines()[0]}\n" if page == root_doc else ""
        entries = "".join(f"{title} <{target}>\n" for title, target in links)
        yield f"\n```{{toctree}}\n:hidden:\n{caption}\n{entries}```\n" if links else ""


def complete(app, page, source):
    text = re.sub(
        r".*<!-- from the code: (\w+) -->", lambda m: "".join(REFERENCE[m[1]]()), source[0]
    )
    text = re.sub(r"\[`(\w+)`\]\(python\.md\)", r"{py:obj}`~.\1`", text)
    if page in (root_doc, "docs/recipes/README", "reports/gallery/README"):
        text += "".join(navigation(text, page))
    source[0] = f"---\norphan: true\n---\n{text}" if page == "docs/data/README" else text


def setup(app):
    app.connect("source-read", complete)
