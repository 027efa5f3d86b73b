"""The command that writes a sheet of exercises and its key."""

from pathlib import Path

import click

from mle_vs_bayes import defaults
from mle_vs_bayes.cli import values
from mle_vs_bayes.cli.destination import REPORTS, destination
from mle_vs_bayes.cli.lessons import folder_option
from mle_vs_bayes.errors import InputError
from mle_vs_bayes.progress import stages

# Every lesson has many more sets of data than this.
MOST_VERSIONS = 500


@click.command(context_settings={"show_default": True})
@click.option(
    "--seed",
    type=click.IntRange(0),
    metavar="N",
    default=defaults.SEED,
    help="Another seed gives other data. Whoever knows it can rebuild the key.",
)
@click.option(
    "--versions",
    type=click.IntRange(1, MOST_VERSIONS),
    metavar="N",
    default=1,
    help="How many sheets to write, each with its own data.",
)
@click.option(
    "--lessons",
    metavar="LIST",
    multiple=True,
    help="The lessons to ask about, as in 1,2,5-7. By default, all.",
)
@folder_option("--out", help="The folder to write. By default, reports/exercises.")
@folder_option(
    "--copy-text",
    help="Write only the exercises' text to this folder, as Markdown for you to edit.",
)
@folder_option("--text", help="Take the text from your edited copy in this folder.")
def exercises(
    seed: int,
    versions: int,
    lessons: tuple[str, ...],
    out: Path | None,
    copy_text: Path | None,
    text: Path | None,
) -> None:
    """Write a sheet of exercises to print, and a key with worked solutions.

    There are two questions on each lesson, and their data change with the seed.

    A lesson's data depend only on the seed and the version's number, so a late student can be added
    with a larger --versions, up to 500. No two sheets have the same data for a lesson, though a
    question may come again after about 50. The seed is printed on the key alone.

    sheet.html and key.html hold every version. sheets/ and keys/ hold one to a file, which is safer
    for printing on both sides. A key is replaced only by one for the same seed and lessons, with at
    least as many versions.

    The text has the markup of `lessons --help`. In each file the first paragraph is a reminder of
    formulas, each `## Heading` begins a question, a numbered list gives its parts, and a block
    `::: solution` is for the key alone. sheet.md has the title and the instructions. Questions can
    be added or removed.
    """
    from mle_vs_bayes.lessons.texts import EXERCISES, LESSONS, copy_texts

    if copy_text is not None:
        if out or text or lessons or versions > 1:
            raise InputError("--copy-text writes no sheet, so give it alone.")
        copy_texts(copy_text, EXERCISES)
        click.echo(f"Edit the files in {copy_text}, then give that folder to --text.")
        return

    chosen = _chosen(values.items(lessons), len(LESSONS))
    # Another seed gets another folder, so that the key to a sheet already handed out survives.
    request = (seed, versions, chosen, text and text.resolve())
    with (
        destination(out, REPORTS / "exercises", request) as folder,
        stages(title="exercises", at_once=True) as stage,
    ):
        from mle_vs_bayes.lessons.exercises.sheets import write_sheets

        write_sheets(
            folder, seed=seed, versions=versions, lessons=chosen, text=text, progress=stage
        )
    click.echo(f"To print: {folder / 'sheet.html'}\nThe key:  {folder / 'key.html'}")
    if versions > 1:
        click.echo(f"One version to a file: {folder / 'sheets'} and {folder / 'keys'}")


def _chosen(items: list[str], last: int) -> list[int]:
    """Read numbers and ranges of lessons. None at all means every lesson."""
    numbers = {str(number): number for number in range(1, last + 1)}
    chosen: set[int] = set()
    for item in items or [f"1-{last}"]:
        ends = [numbers.get(end.strip(), 0) for end in item.split("-", 1)]
        if not 0 < ends[0] <= ends[-1]:
            raise InputError(
                f"--lessons takes numbers from 1 to {last}, as in 1,2,5-7, not {item!r}."
            )
        chosen.update(range(ends[0], ends[-1] + 1))
    return sorted(chosen)
