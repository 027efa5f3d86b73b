"""The command that fits a model both ways and writes the report."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import mle_vs_bayes as mvb
from mle_vs_bayes import defaults
from mle_vs_bayes.cli import options, values
from mle_vs_bayes.cli.destination import REPORTS, destination, identity
from mle_vs_bayes.cli.model_command import ModelCommand, Request
from mle_vs_bayes.cli.spelling import refuse_misspelt_rows
from mle_vs_bayes.errors import InputError
from mle_vs_bayes.inputs.files.options import STANDARD_INPUT
from mle_vs_bayes.inputs.model_files.catalogue import find_model
from mle_vs_bayes.progress import stages

if TYPE_CHECKING:
    import pandas as pd
    import pymc as pm

    from mle_vs_bayes.results.comparison import Findings

FIRST_MODELS = ("coin", "normal", "linear")
_OF_ONE_MODEL = (
    "priors",
    "prior_sets",
    "var_names",
    "derived",
    "potentials",
    "bounds",
    "latent",
    "null",
    "focus",
    "by",
)

_OPTIONS = [
    options.PRIOR,
    options.repeated(
        "--prior-set",
        "prior_sets",
        metavar="LABEL:NAME=DIST",
        read=values.prior_sets,
        help="Add a prior to a named set; the sets are shown side by side. A bare LABEL is the "
        "model's own priors. Repeatable.",
    ),
    options.repeated(
        "--null",
        metavar="NAME=VALUE",
        read=values.nulls,
        help="Test a value of a row, as in treated=0: the p-value, the Bayes factor and how much "
        "scepticism the result survives. Repeatable.",
    ),
    click.Option(
        ["--focus"],
        metavar="NAME",
        help="What the report is about: a predictor, for its means and contrasts, or a row.",
    ),
    click.Option(["--by"], metavar="NAME", help="Give those at each value of this predictor."),
    *options.VARIABLES,
    click.Option(
        ["--predict"], metavar="FILE", help="Predict the rows of this table from both fits."
    ),
    *options.fitting(defaults.DRAWS, defaults.CHAINS),
    options.OUT,
]


@click.command(cls=ModelCommand, params=_OPTIONS)
def report(request: Request | None, predict: str | None, out: Path | None, **settings: Any) -> None:
    """Fit a model both ways and write a report.

    MODEL is a built-in model (`mle-vs-bayes models` lists them) or a .py file of your own. For its
    options, run `mle-vs-bayes report MODEL --help`.

    DATA is a CSV, TSV, Excel, Parquet or Stata file, or - for standard input. Without it the model
    runs on its example. With no MODEL either, coin, normal and linear run on theirs.

    The report goes to a folder such as reports/linear-crops. Without --out, only the same request
    (model, paths, options and standard input) replaces it; another gets reports/linear-crops-2. A
    file that you edited is never replaced.

    The rows to --predict are checked before the fit. --decimal, --separator, --encoding and
    --missing apply to both files.

    The exit status is 0 if the report was written, even with statistical trouble such as an
    infinite MLE; 2 if the input must change; and 130 if interrupted.

    Compiled code is cached in ~/.pytensor and by Numba. If that cannot be written, each run
    compiles afresh; PYTENSOR_FLAGS=base_compiledir=DIR gives it a lasting folder.
    """
    if request is not None:
        refuse_misspelt_rows(request, settings)
        _write_report(request, out, predict, settings)
    elif predict or any(settings[key] for key in _OF_ONE_MODEL):
        raise InputError(
            "--prior, --prior-set, --null, --focus, --by, --var, --derive, --potential, --bounds, "
            "--latent and --predict belong to one model. Name it, as in: mle-vs-bayes report coin"
        )
    else:
        _write_first_reports(out, settings)


def _write_first_reports(out: Path | None, settings: dict[str, Any]) -> None:
    from mle_vs_bayes.render.comparison.index import write_index
    from mle_vs_bayes.render.page.folder import check_writable

    parent = out or REPORTS
    check_writable(parent, ["index.html"], kind="index")
    for name in FIRST_MODELS if out else ():
        check_writable(parent / name)
    written = [
        _write_report(Request(find_model(name)), out and out / name, None, settings)
        for name in FIRST_MODELS
    ]
    write_index(parent, {folder.name: findings for folder, findings in written})
    click.echo(f"Start here: {parent / 'index.html'}")


def _write_report(
    request: Request, out: Path | None, predict: str | None, settings: dict[str, Any]
) -> tuple[Path, "Findings"]:
    asked = request.identity(), identity(predict), sorted(settings.items())
    with (
        destination(out, REPORTS / request.name, asked) as out,
        stages(title=request.name, at_once=True) as stage,
    ):
        stage("Reading the data")
        from rich.console import Console

        from mle_vs_bayes.render.comparison.terminal import show
        from mle_vs_bayes.render.page.folder import check_writable

        check_writable(out)
        model = request.build()
        new_rows = None if predict is None else _read_new_rows(predict, model, request)
        result = mvb.compare(model, **settings, progress=stage)
        stage("Writing the report")
        result.save(out, predictions=None if new_rows is None else result.predict(new_rows))
    show(result.findings, Console())
    click.echo(f"\nReport: {out / 'report.html'}\n")
    return out, result.findings


def _read_new_rows(path: str, model: "pm.Model", request: Request) -> "pd.DataFrame":
    """Read and check the rows to predict, so that a fault in them does not cost a fit."""
    from mle_vs_bayes.annotation import annotation_of
    from mle_vs_bayes.inputs.files.read import read_new_rows

    predictor = annotation_of(model).predictor
    if predictor is None:
        raise InputError(f"The model {request.file.name} has no predictors to use with --predict.")
    if path == request.data == STANDARD_INPUT:
        raise InputError("Standard input can hold the data or the rows to predict, not both.")
    # The habits of the user's software carry over to this file; the layout of the other does not.
    reading = replace(request.reading, sheet=None, header_row=None, skip_row=())
    rows = read_new_rows(path, reading, predictor.rows)
    try:
        predictor.encode(rows)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return rows
