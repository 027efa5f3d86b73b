"""What every report says of where it came from."""

from collections.abc import Iterator

from mle_vs_bayes.render.page.document import Block, Code, Paragraph
from mle_vs_bayes.results.comparison import Description


def source(about: Description, lead: str = "The data.") -> Iterator[Block]:
    if about.source:
        yield Paragraph(" ".join(about.source.split()), lead=lead)


def command(about: Description, does: str = "makes the report") -> Iterator[Block]:
    if about.command:
        yield Paragraph(f"This command {does} again:")
        yield Code(about.command)


def footer(about: Description) -> str:
    versions = ", ".join(f"{library} {version}" for library, version in about.versions.items())
    return f"Seed {about.seed}." + (f" Made with {versions}." if versions else "")
