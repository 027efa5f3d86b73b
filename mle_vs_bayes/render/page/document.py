"""A page as plain records, written once and then set in HTML, Markdown and Word."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress, groupby
from typing import Any, ClassVar, Literal

from mle_vs_bayes.render.page.escaping import plain
from mle_vs_bayes.render.page.prior_control import PriorControl
from mle_vs_bayes.render.page.templating import fill
from mle_vs_bayes.render.page.theme import Mark

type Fit = Literal["", "likelihood", "posterior"]


@dataclass(frozen=True)
class Paragraph:
    """Running text. `lead` is a bold opening, in the colour of `fit` if that is given."""

    kind: ClassVar[str] = "paragraph"
    text: str
    lead: str = ""
    fit: Fit = ""


@dataclass(frozen=True)
class Verdict:
    """The answer: a headline, then short paragraphs. A `warning` is set as one."""

    kind: ClassVar[str] = "verdict"
    paragraphs: Sequence[str]
    warning: bool = False

    def as_text(self) -> list[str]:
        """Return the paragraphs with no markup."""
        return [plain(paragraph) for paragraph in self.paragraphs]


@dataclass(frozen=True)
class Code:
    """Text to be typed or copied exactly."""

    kind: ClassVar[str] = "code"
    text: str


@dataclass(frozen=True)
class Column:
    """A table's column. Neighbours with the same `group` share a heading, coloured by `fit`."""

    heading: str
    numeric: bool = True
    fit: Fit = ""
    group: str = ""


def fit_columns(
    alone: Iterable[str], with_prior: Iterable[str], posterior: str = "Posterior: with prior"
) -> list[Column]:
    """Return columns with these headings: the likelihood's, and then the posterior's."""
    first = [Column(h, fit="likelihood", group="Likelihood: data alone") for h in alone]
    return [*first, *(Column(h, fit="posterior", group=posterior) for h in with_prior)]


@dataclass(frozen=True)
class Table:
    """Rows of text whose first cell names the row.

    On a phone a table scrolls sideways, unless it is `paired`: then each row becomes a card with
    the likelihood's cells beside the posterior's.
    """

    kind: ClassVar[str] = "table"
    caption: str
    columns: Sequence[Column]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()
    paired: bool = False

    def groups(self) -> list[tuple[Column, int]]:
        """Return the first column of each run that shares a group, with the run's length."""
        runs = [list(run) for _, run in groupby(self.columns, lambda column: column.group)]
        return [(run[0], len(run)) for run in runs]

    def headings(self) -> list[str]:
        """Return one line of headings, in which any that repeat have their groups' names."""
        own = [column.heading for column in self.columns]
        return [
            f"{heading} ({column.group.partition(':')[0].lower()})"
            if column.group and own.count(heading) > 1
            else heading
            for column, heading in zip(self.columns, own, strict=True)
        ]

    def without(self, unwanted: Column | Fit) -> "Table":
        """Return the table less one column, or less all the columns of one fit."""
        kept = [unwanted not in (column, column.fit) for column in self.columns]
        rows = [list(compress(row, kept)) for row in self.rows]
        return replace(self, columns=list(compress(self.columns, kept)), rows=rows)

    def latex(self) -> str:
        """Return a `tabular`, with the caption and the notes as comments."""
        return fill("table.tex", table=self)


@dataclass(frozen=True)
class Panel:
    """One small drawing: the stem of its file's name, what it shows in words, and its SVG.

    `drawing` is the Matplotlib figure, for a format that needs pixels.
    """

    stem: str
    alt: str
    svg: str
    drawing: Any = field(default=None, compare=False, repr=False)


@dataclass(frozen=True)
class Figure:
    """A numbered figure: panels that wrap to fit the page, with one key and one caption.

    `paired` panels belong together two by two.
    """

    kind: ClassVar[str] = "figure"
    stem: str
    panels: Sequence[Panel]
    key: Sequence[Mark]
    caption: str
    paired: bool = False


type Block = Paragraph | Verdict | Code | Table | Figure | PriorControl


@dataclass(frozen=True)
class Section:
    """Blocks under a heading. The opening section has none. One with a `fold` is not in Word."""

    heading: str
    blocks: Sequence[Block]
    fold: Literal["", "open", "closed"] = ""


def sections(parts: Mapping[str, Iterable[Block | None]]) -> list[Section]:
    """Return a section for each heading that has any blocks."""
    found = (Section(heading, list(filter(None, blocks))) for heading, blocks in parts.items())
    return [section for section in found if section.blocks]


@dataclass(frozen=True)
class Document:
    """A whole page. `lede` stands under the title, and `footer` at the end."""

    title: str
    lede: str
    sections: Sequence[Section]
    footer: str = ""

    def files(self) -> dict[str, str]:
        """Return, by path, the HTML page, the Markdown page with its figures, and the tables."""
        files = {f"report.{end}": fill(f"document.{end}", document=self) for end in ("html", "md")}
        blocks = [block for section in self.sections for block in section.blocks]
        tables = (block for block in blocks if isinstance(block, Table))
        files |= {f"tables/table-{i}.tex": table.latex() for i, table in enumerate(tables, start=1)}
        for figure in (block for block in blocks if isinstance(block, Figure)):
            files |= {f"figures/{panel.stem}.svg": panel.svg for panel in figure.panels}
            if figure.key:
                files[f"figures/{figure.stem}-key.svg"] = fill("key.svg", key=figure.key)
        return files
