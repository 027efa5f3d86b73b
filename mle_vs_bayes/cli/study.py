"""The command that simulates data from a model, refits both ways and counts."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import mle_vs_bayes as mvb
from mle_vs_bayes import defaults
from mle_vs_bayes.cli import options, values
from mle_vs_bayes.cli.destination import REPORTS, destination
from mle_vs_bayes.cli.model_command import ModelCommand, Request
from mle_vs_bayes.cli.spelling import refuse_misspelt_rows
from mle_vs_bayes.defaults import MOST_POINTS, PRIOR
from mle_vs_bayes.errors import InputError
from mle_vs_bayes.inputs.model_files.flags import model_flag
from mle_vs_bayes.progress import stages

if TYPE_CHECKING:
    import pymc as pm


def _numbers(text: str, flag: str) -> list[float]:
    return [values.converted(item, float, flag) for item in text.split(",")]


def _truth(texts: tuple[str, ...]) -> dict[str, Any] | str | None:
    """Read ``prior``, or each ``NAME=VALUE`` whose value is a number, a list or ``prior``."""
    if texts == (PRIOR,):
        return PRIOR
    truth: dict[str, Any] = {}
    form = "NAME=VALUE, as in p=0.05, or just prior"
    for name, text in values.assignments(texts, "--truth", form).items():
        numbers = [text] if text == PRIOR else _numbers(text, "--truth")
        truth[name] = numbers[0] if len(numbers) == 1 else numbers
    return truth or None


def _sweep(texts: tuple[str, ...]) -> dict[str, list[float]] | None:
    """Read ``NAME=A,B,C`` or ``NAME=FROM:TO:COUNT``."""
    form = "NAME=FROM:TO:COUNT, as in p=0.02:0.5:25, or a list, as in p=0.1,0.2"
    sweep = {}
    for name, text in values.assignments(texts, "--sweep", form).items():
        if ":" not in text:
            sweep[name] = _numbers(text, "--sweep")
            continue
        parts = _numbers(text.replace(":", ","), "--sweep")
        if len(parts) != 3 or parts[2] not in range(2, MOST_POINTS + 1):
            raise InputError(f"--sweep takes {form}, with 2 to {MOST_POINTS} values, not {text!r}.")
        first, last, gaps = parts[0], parts[1], int(parts[2]) - 1
        evenly = ((first * (gaps - i) + last * i) / gaps for i in range(gaps + 1))
        sweep[name] = [float(f"{value:.13g}") for value in evenly]
    return sweep or None


def _sizes(texts: tuple[str, ...]) -> list[int] | None:
    return [values.converted(item, int, "--sizes") for item in values.items(texts)] or None


_POSITIVE = click.IntRange(min=1)
_OPTIONS = [
    options.repeated(
        "--truth",
        metavar="NAME=VALUE",
        read=_truth,
        help="A true value, as in p=0.05; by default the MLE of your data. Repeatable. "
        "`--truth prior` draws the truth from the prior for each replicate.",
    ),
    options.number(
        "--replicates",
        _POSITIVE,
        defaults.REPLICATES,
        "Data sets to simulate, at each point of a sweep.",
    ),
    options.repeated(
        "--sizes", metavar="N,...", read=_sizes, help="Sweep the sample size, as in 5,20,80."
    ),
    options.repeated(
        "--sweep",
        metavar="NAME=FROM:TO:COUNT",
        read=_sweep,
        help="Sweep a true value, as in p=0.02:0.5:25 or p=0.1,0.2,0.3.",
    ),
    options.repeated(
        "--null",
        metavar="NAME=VALUE",
        read=values.nulls,
        help="Count how often each interval excludes this value of a row, as in treated=0: its "
        "power or, with a truth drawn from the prior, its assurance. Repeatable.",
    ),
    options.number(
        "--power",
        click.FloatRange(0, 1, min_open=True, max_open=True),
        None,
        "Search for the sample size that gives each method this power, as in 0.8.",
        "P",
    ),
    click.Option(
        ["--unit"],
        metavar="COLUMN",
        help="Make a size count this column's groups, such as subjects or clusters; or `rows`.",
    ),
    options.number(
        "--looks",
        click.IntRange(1, defaults.MOST_LOOKS),
        1,
        "Analyse each data set this many times as it grows, and stop at the first interval that "
        "excludes the null.",
        "K",
    ),
    options.PRIOR,
    *options.VARIABLES,
    *options.fitting(defaults.STUDY_DRAWS, defaults.STUDY_CHAINS),
    options.number(
        "--workers",
        _POSITIVE,
        None,
        "Local processes. By default, as many cores as the work repays.",
    ),
    click.Option(["--scheduler", "client"], metavar="ADDRESS", help="Run on this Dask cluster."),
    options.OUT,
]


@click.command(cls=ModelCommand, params=_OPTIONS)
def study(request: Request | None, out: Path | None, **settings: Any) -> None:
    """Count how often each interval holds the truth, or find a study's power and size.

    Simulate data sets from the model, fit each by maximum likelihood and by sampling, and write a
    report on coverage, width, bias and power. MODEL and DATA are those of `report`.

    Finished replicates are kept in the output folder. After Ctrl-C or a crash, the same command
    carries on from them.

    \b
      mle-vs-bayes study coin --flips 20 --truth p=0.05
      mle-vs-bayes study coin --flips 20 --sweep p=0.02:0.5:25
      mle-vs-bayes study normal heights.csv --column height --sizes 5,20,80
      mle-vs-bayes study mine.py data.csv --truth prior
      mle-vs-bayes study two-groups --truth difference=25 --power 0.8
      mle-vs-bayes study two-groups --truth difference=0 --sizes 200 --looks 4
    """
    if request is None:
        raise InputError("Name a model, as in: mle-vs-bayes study coin --flips 20 --truth p=0.05")
    refuse_misspelt_rows(request, settings)
    # These change no replicate, so a study with more of them, or run elsewhere, carries on.
    asked = sorted(s for s in settings.items() if s[0] not in ("replicates", "workers", "client"))
    with destination(out, REPORTS / f"{request.name}-study", (request.identity(), asked)) as out:
        _write_study(request, out, settings)


def _write_study(request: Request, out: Path, settings: dict[str, Any]) -> None:
    with stages(title=request.name, at_once=True) as stage:
        stage("Reading the data")
        from rich.console import Console

        from mle_vs_bayes.render.page.folder import check_writable
        from mle_vs_bayes.render.study.terminal import show
        from mle_vs_bayes.render.study.view import View

        check_writable(out, defaults.STUDY_FILES, kind="study")
        model = _build(request)
    try:
        result = mvb.study(model, checkpoint=out, **settings)
    except KeyboardInterrupt:
        saved = f"Finished replicates are saved in {out}. The same command carries on from them."
        click.echo(saved, err=True)
        raise
    with stages(title=request.name, at_once=True) as stage:
        stage("Writing the report")
        result.save(out)
    show(View.of_study(result.design, result.replicates, result.looks), Console())
    click.echo(f"\nReport: {out / 'report.html'}\n")


def _build(request: Request) -> "pm.Model":
    """Build the model. Counts given in place of data may lack the outcome, which is simulated."""
    counts = request.file.instead_of_data
    lacking = [name for name in counts if name not in request.options]
    try:
        return request.build()
    except InputError:
        if not 0 < len(lacking) < len(counts):
            raise
    given = next(request.options[name] for name in counts if name not in lacking)
    zero = [0] * len(given) if isinstance(given, list | tuple) else 0
    zeros = {**request.options, **dict.fromkeys(lacking, zero)}
    return _without_data(replace(request, options=zeros).build(), lacking)


def _without_data(model: "pm.Model", stand_ins: list[str]) -> "pm.Model":
    """Mark a model as using no rows, and take the stand-ins out of what it says of itself."""
    from mle_vs_bayes.annotation import annotation_of

    recipe = list(annotation_of(model).recipe)
    for flag in set(map(model_flag, stand_ins)).intersection(recipe):
        del recipe[recipe.index(flag) : recipe.index(flag) + 2]
    return mvb.annotate(model, rows_used=0, notes=(), caveats=(), recipe=recipe)
