"""Writing a set of files into a folder, all or nothing, without touching anyone else's.

A hidden record in the folder lists the checksum of every file that we wrote. A file is ours only
if it is listed and unchanged, so one that the user made, or has since edited, is safe.
"""

import hashlib
import os
import shutil
from collections.abc import Buffer, Callable, Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock

from mle_vs_bayes.errors import InputError

REPORT_FILES = (
    "report.html",
    "report.md",
    "report.docx",
    "summary.csv",
    "summary.json",
    "summary.tex",
    "arviz_summary.csv",
    "arviz_summary.tex",
    "influence.csv",
    "influence.tex",
    "fit_checks.csv",
    "results.nc",
)
_PREFIX = ".mle-vs-bayes-"
LOCK = f"{_PREFIX}lock"
REQUEST = f"{_PREFIX}request"  # Marks which command's result a folder holds.


def check_writable(
    out: Path, names: Collection[str] = REPORT_FILES, *, kind: str = "report"
) -> None:
    """Raise `InputError` now, before long work, unless `write_files` could write these names."""
    with _explained(out):
        nearest = next(p for p in (out, *out.absolute().parents) if os.path.lexists(p))
        if not nearest.is_dir():
            raise InputError(f"Cannot write to {out}: {nearest} is not a folder. Choose another.")
        if not os.access(nearest, os.W_OK | os.X_OK):
            raise InputError(f"Cannot write to {out}: permission denied. Choose another folder.")
        if nearest == out and names:
            with FileLock(out / LOCK):
                _replaceable(out, names, kind)


def write_files(
    out: Path,
    files: Mapping[str, str | Buffer],
    *,
    kind: str = "report",
    check: Callable[[], None] = lambda: None,
) -> None:
    """Replace the files of this `kind` that we wrote to `out` earlier with `files`.

    `files` are contents by relative path. Kinds, such as a report and an index, can share a folder.
    After an `InputError` or Ctrl-C the earlier files are as they were. `check` may refuse to
    replace them, and is called while no other run can write.
    """
    new = {name: c.encode() if isinstance(c, str) else c for name, c in files.items()}
    with _explained(out), ExitStack() as stack:
        out.mkdir(parents=True, exist_ok=True)
        stack.enter_context(FileLock(out / LOCK))
        old = _replaceable(out, new, kind)
        check()
        for abandoned in out.glob(f"{_PREFIX}*/"):  # By a run that was killed.
            shutil.rmtree(abandoned, ignore_errors=True)
        staging = Path(stack.enter_context(TemporaryDirectory(prefix=_PREFIX, dir=out)))
        for i, content in enumerate(new.values()):
            (staging / f"new{i}").write_bytes(content)
        # Both sets go on record, so that a run killed during the swap leaves no strangers.
        entries = [*old.values(), *(_entry(name, content) for name, content in new.items())]
        (staging / "record").write_text("\n".join(sorted(set(entries))), encoding="utf-8")
        (staging / "record").replace(out / f"{_PREFIX}{kind}")

        moves = [(out / name, staging / f"old{i}") for i, name in enumerate(old)]
        moves += [(staging / f"new{i}", out / name) for i, name in enumerate(new)]
        undo = stack.enter_context(ExitStack())
        for source, target in moves:
            target.parent.mkdir(parents=True, exist_ok=True)
            undo.callback(lambda s, t: s.exists() or t.rename(s), source, target)
            source.rename(target)
        undo.pop_all()
        (out / REQUEST).unlink(missing_ok=True)
        for folder in {(out / name).parent for name in old} - {out}:
            with suppress(OSError):  # It stays unless it is empty.
                folder.rmdir()


def _replaceable(out: Path, names: Iterable[str], kind: str) -> dict[str, str]:
    """Return the record's entry for each file of ours, or raise if another is in the way."""

    def inside(name: str) -> bool:  # Neither a link nor a downloaded record may lead outside.
        return not Path(name).is_absolute() and (out / name).resolve() == out.resolve() / name

    record = out / f"{_PREFIX}{kind}"
    entries = record.read_text("utf-8", "replace").splitlines() if record.is_file() else []
    ours = {
        name: entry
        for entry in entries
        if inside(name := entry.partition("  ")[2]) and (out / name).is_file()
        if entry == _entry(name, (out / name).read_bytes())
    }
    blocked = [
        name
        for name in sorted(set(names) - set(ours))
        if not inside(name) or (out / name).exists() or (out / name).parent.is_file()
    ]
    if blocked:
        raise InputError(
            f"Writing to {out} would replace what mle-vs-bayes did not write, or what was edited "
            f"since: {', '.join(blocked)}. Move that away, or choose another folder."
        )
    return ours


def _entry(name: str, content: Buffer) -> str:
    return f"{hashlib.sha256(content).hexdigest()}  {name}"


@contextmanager
def _explained(out: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write to {out}: {error.strerror or error}.") from error
