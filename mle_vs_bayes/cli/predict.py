"""The command that predicts new rows from a saved result."""

from pathlib import Path
from typing import Any

import click

import mle_vs_bayes as mvb
from mle_vs_bayes.cli.model_flags import reading_options
from mle_vs_bayes.errors import InputError

_PARAMETERS = [
    click.Argument(["folder"], type=click.Path(path_type=Path)),
    click.Argument(["file"]),
    click.Option(
        ["--out"],
        type=click.Path(path_type=Path),
        metavar="DIR",
        help="Write predictions.csv and predictions.tex to this folder, in place of printing.",
    ),
    *reading_options(),
]


@click.command(params=_PARAMETERS)
def predict(folder: Path, file: str, out: Path | None, **reading: Any) -> None:
    """Predict new rows from a saved report, with no new draws.

    FOLDER is the report of a built-in model. FILE is a table with its predictors, or - for
    standard input. The predictions of both fits are printed as CSV.
    """
    result = mvb.load(folder)
    if not isinstance(result, mvb.Comparison):
        raise InputError(f"{folder} holds a choice between models. Give the report of one model.")
    from mle_vs_bayes.render.comparison.exports import prediction_files
    from mle_vs_bayes.render.page.folder import write_files

    files = prediction_files(result.predict(file, **reading))
    if out is None:
        click.echo(files["predictions.csv"].removeprefix("\ufeff"), nl=False)
    else:
        write_files(out, files, kind="predictions")
        click.echo(f"Predictions: {out / 'predictions.csv'}")
