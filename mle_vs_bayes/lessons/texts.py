"""The text files of the lessons and the exercises: ours, or a teacher's edited copies."""

from dataclasses import dataclass
from pathlib import Path

from mle_vs_bayes.errors import InputError, list_choices
from mle_vs_bayes.render.page.folder import write_files

# Each names a module in chapters/ and in exercises/problems/ and, after its number, their texts.
LESSONS = (
    *("likelihood", "posterior", "maximum", "squares", "flat", "intervals", "agreement"),
    *("testing", "sampling", "pooling"),
)
STEMS = [f"{number}-{name}" for number, name in enumerate(LESSONS, 1)]


@dataclass(frozen=True)
class Texts:
    """One set of text files, and the command that builds from them."""

    command: str
    noun: str
    built_in: Path


PAGES = Texts("lessons", "lesson", Path(__file__).parent / "text")
EXERCISES = Texts("exercises", "exercise", Path(__file__).parent / "exercises" / "text")


def read_texts(folder: Path | None = None, kind: Texts = PAGES) -> dict[str, str]:
    """Return each text by its file's name. Those in `folder` take the place of ours."""
    texts = {path.name: _read(path) for path in sorted(kind.built_in.glob("*.md"))}
    if folder is None:
        return texts
    edited = [path for path in sorted(folder.glob("*.md")) if not path.name.startswith(".")]
    if not edited:
        raise InputError(
            f"There are no {kind.noun} texts in {folder}. Get them with: "
            f"mle-vs-bayes {kind.command} --copy-text {folder}"
        )
    for path in edited:
        if path.name not in texts:
            choices = list_choices(path.name, texts)
            raise InputError(f"{path} is not one of the {kind.noun} texts. {choices}")
    return texts | {path.name: _read(path) for path in edited}


def copy_texts(folder: Path, kind: Texts = PAGES) -> None:
    """Write our texts to a folder, unless that would replace edited ones."""
    write_files(folder, read_texts(kind=kind), kind=f"{kind.noun}-text")


def _read(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8. Save it again with that encoding.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
