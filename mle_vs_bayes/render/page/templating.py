"""The Jinja environment: the templates beside this file, the theme and the escaping filters."""

from functools import cache

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined, select_autoescape

from mle_vs_bayes.render.page import escaping, theme


@cache
def environment(*packages: str) -> Environment:
    """Return an environment that also finds the ``templates`` folder of each package named.

    A template from any of them can extend ``base.html`` and import ``blocks.html``.
    """
    env = Environment(
        loader=ChoiceLoader([PackageLoader(p) for p in (*packages, "mle_vs_bayes.render.page")]),
        autoescape=select_autoescape(["html", "svg"]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    env.globals["theme"] = theme
    env.filters.update(
        html=escaping.html,
        latex=escaping.latex,
        md=escaping.markdown,
        md_code=escaping.markdown_code,
        plain=escaping.plain,
    )
    return env


def fill(template: str, /, **values: object) -> str:
    """Return one of this package's templates, filled in."""
    return environment().get_template(template).render(values)
