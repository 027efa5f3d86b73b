"""The lessons' text files: ours, or a teacher's edited copies."""

from pathlib import Path

from mle_vs_bayes.errors import InputError, list_choices
from mle_vs_bayes.render.page.folder import write_files

BUILT_IN = Path(__file__).with_name("text")


def read_texts(folder: Path | None = None) -> dict[str, str]:
    """Return each text by its file's name. Those in `folder` take the place of ours."""
    texts = {path.name: _read(path) for path in sorted(BUILT_IN.glob("*.md"))}
    if folder is None:
        return texts
    edited = [path for path in sorted(folder.glob("*.md")) if not path.name.startswith(".")]
    if not edited:
        raise InputError(
            f"There are no lesson texts in {folder}. Get them with: "
            f"mle-vs-bayes lessons --copy-text {folder}"
        )
    for path in edited:
        if path.name not in texts:
            raise InputError(f"{path} is not a lesson's text. {list_choices(path.name, texts)}")
    return texts | {path.name: _read(path) for path in edited}


def copy_texts(folder: Path) -> None:
    """Write our texts to a folder, unless that would replace edited ones."""
    write_files(folder, read_texts(), kind="lesson-text")


def _read(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8. Save it again with that encoding.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
