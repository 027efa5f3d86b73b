"""The command that writes the interactive lessons."""

from functools import partial
from pathlib import Path

import click

from mle_vs_bayes.cli.destination import REPORTS
from mle_vs_bayes.errors import InputError
from mle_vs_bayes.progress import stages

folder_option = partial(click.option, type=click.Path(path_type=Path), metavar="DIR")


@click.command()
@folder_option("--out", help="The folder to write. By default, reports/lessons.")
@folder_option(
    "--copy-text", help="Write only the lessons' text to this folder, as Markdown for you to edit."
)
@folder_option("--text", help="Take the text from your edited copy in this folder.")
def lessons(out: Path | None, copy_text: Path | None, text: Path | None) -> None:
    """Write ten interactive lessons, as a site that opens from disk.

    The folder works on any computer with a browser. It needs no network and no Python.
    """
    if copy_text is not None:
        if out or text:
            raise InputError("--copy-text builds no site, so leave out --out and --text.")
        from mle_vs_bayes.lessons.texts import copy_texts

        copy_texts(copy_text)
        click.echo(f"Edit the files in {copy_text}, then give that folder to --text.")
        return

    out = out or REPORTS / "lessons"
    with stages(title="lessons", at_once=True) as stage:
        from mle_vs_bayes.lessons.site import write_site

        write_site(out, text, stage)
    click.echo(f"Start here: {out / 'index.html'}")
