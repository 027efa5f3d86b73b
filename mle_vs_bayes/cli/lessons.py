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

    To change the words, edit the files from --copy-text as UTF-8, and keep their names. For a file
    that you delete, the original is used, and one that you edited is never replaced. A file begins
    with `# Title` and the opening question, which both appear in the index. Then comes Markdown,
    with tables but no HTML, and with these additions:

    \b
      $p^k$, $$p^k$$           a formula in LaTeX, in the text or on its own line
      {{ mle }}                a number computed for this lesson, in text or a formula
      {{ coin.mle }}           a value that follows an exhibit's controls; not in a formula
      ::: exhibit coin         that interactive figure, with the block's text beneath it
      ::: point HEADING        the box that states the point; the heading is optional
      ::: right ANSWER         an answer that opens to show the block's text; also wrong
      ::: aside QUESTION       a digression that starts closed

    End each block with a line of `:::`. To nest blocks, give the outer one a fourth colon. A
    misspelt name stops the build, with a list of those available. Exhibits can be reordered or left
    out.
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
