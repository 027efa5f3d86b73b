"""The command that compares several models of one data set."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

import mle_vs_bayes as mvb
from mle_vs_bayes import defaults
from mle_vs_bayes.cli import options
from mle_vs_bayes.cli.destination import REPORTS, destination
from mle_vs_bayes.cli.model_command import ModelCommand, Request
from mle_vs_bayes.errors import InputError
from mle_vs_bayes.inputs.model_files.catalogue import ModelFile, find_model
from mle_vs_bayes.progress import stages

_EXAMPLE = 'mle-vs-bayes choose linear crops.csv --formula "y ~ x" --formula "y ~ x + z"'
_OPTIONS = [
    options.repeated(
        "--against",
        metavar="MODEL",
        read=list,
        help="Also fit this built-in model or .py file, with each formula. Repeatable.",
    ),
    click.Option(
        ["--nested"],
        is_flag=True,
        default=None,
        help="Say that each model is a special case of its neighbour, as a p-value needs. The "
        "built-in regressions know without being told.",
    ),
    options.PRIOR,
    *(option for option in options.VARIABLES if option.name == "potentials"),
    *options.fitting(defaults.DRAWS, defaults.CHAINS),
    options.OUT,
]


class _ChooseCommand(ModelCommand):
    alternatives = ("formula",)
    takes_names = False


@click.command(cls=_ChooseCommand, params=_OPTIONS)
def choose(request: Request | None, against: list[str], out: Path | None, **settings: Any) -> None:
    """Compare two to eight models of one data set, and write a report.

    Give --formula once for each model, or name other kinds of model with --against, or both. All
    are fitted to the rows that every one of them can use.

    \b
      mle-vs-bayes choose linear crops.csv --formula "y ~ x" --formula "y ~ x + z"
      mle-vs-bayes choose poisson visits.csv --formula "n ~ age" --against negative-binomial
      mle-vs-bayes choose line.py data.csv --against curve.py --nested
    """
    if request is None:
        raise InputError(f"Name the model and its formulas, as in: {_EXAMPLE}")
    files = [request.file, *map(find_model, against)]
    variants = _variants(files, request)
    asked = [variant.identity() for variant in variants.values()], sorted(settings.items())
    usual = REPORTS / f"{request.name}-choice"
    with destination(out, usual, asked) as out, stages(title=request.name, at_once=True) as stage:
        stage("Reading the data")
        from rich.console import Console

        from mle_vs_bayes.inputs.model_files.common_rows import build_on_common_rows
        from mle_vs_bayes.render.choice.terminal import show
        from mle_vs_bayes.render.page.folder import check_writable

        check_writable(out)
        recipes = {name: (variant.file, variant.options) for name, variant in variants.items()}
        models = build_on_common_rows(recipes, request.data, request.reading)
        findings = mvb.choose(models, **settings, progress=stage).findings
        about = replace(findings.description, command=_command(request, against, settings))
        stage("Writing the report")
        mvb.Choice(findings := replace(findings, description=about)).save(out)
    show(findings, Console())
    click.echo(f"\nReport: {out / 'report.html'}\n")


def _variants(files: Sequence[ModelFile], request: Request) -> dict[str, Request]:
    """Pair each kind of model with each formula, under the shortest names that tell them apart."""
    formulas, variants = request.options.get("formula") or [None], {}
    for file in files:
        takes = {option.name for option in file.options}
        for formula in formulas if "formula" in takes else [None]:
            parts = [file.name if len(files) > 1 else "", formula if len(formulas) > 1 else ""]
            name = ": ".join(filter(None, parts))
            if name in variants:
                raise InputError(f"The model {name!r} is given twice.")
            given = {**request.options, "formula": formula}
            own = {key: value for key, value in given.items() if key in takes and value is not None}
            variants[name] = replace(request, file=file, options=own)
    if not 2 <= len(variants) <= defaults.MOST_MODELS:
        raise InputError(
            f"choose needs 2 to {defaults.MOST_MODELS} models, and has {len(variants)}. Repeat "
            f"--formula or give --against, as in: {_EXAMPLE}"
        )
    return variants


def _command(request: Request, against: list[str], settings: dict[str, Any]) -> str:
    from mle_vs_bayes.fit.model.description import command_line
    from mle_vs_bayes.inputs.model_files.build import recipe_of
    from mle_vs_bayes.results.settings import Settings

    recipe = recipe_of(request.file, request.data, request.reading, request.options)
    own = {"--against": against, "--nested": settings["nested"]}
    shared = Settings(**{name: value for name, value in settings.items() if name != "nested"})
    usual = Settings(draws=defaults.DRAWS, chains=defaults.CHAINS)
    return command_line("choose", recipe, own, shared, usual)
