"""What every report says of where it came from."""

from collections.abc import Collection, Iterator

from mle_vs_bayes.render.page.document import Block, Code, Column, Paragraph, Table
from mle_vs_bayes.results.comparison import Description


def source(about: Description, lead: str = "The data.") -> Iterator[Block]:
    if about.source:
        yield Paragraph(" ".join(about.source.split()), lead=lead)


def terms_table(about: Description, caption: str, latent: Collection[str] = ()) -> Table:
    """Return the model's factors, and whether each was taken as prior or as likelihood."""
    columns = [Column(h, numeric=False) for h in ("Term", "Taken as", "Distribution")]
    rows = [
        [t.name, "likelihood (latent)" if t.name.partition("[")[0] in latent else t.role, t.text]
        for t in about.terms
    ]
    return Table(caption, columns, rows)


def command(about: Description, does: str = "makes the report") -> Iterator[Block]:
    if about.command:
        yield Paragraph(f"This command {does} again:")
        yield Code(about.command)


def footer(about: Description) -> str:
    versions = ", ".join(f"{library} {version}" for library, version in about.versions.items())
    return f"Seed {about.seed}." + (f" Made with {versions}." if versions else "")
