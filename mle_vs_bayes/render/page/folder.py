"""Writing a set of files into a folder, all or nothing, without touching anyone else's.

A hidden record in the folder lists the checksum of every file that we wrote. A file is ours only
if it is listed and unchanged, so one that the user made, or has since edited, is safe.
"""

import hashlib
import os
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from mle_vs_bayes.errors import InputError

REPORT_FILES = (
    "report.html",
    "report.md",
    "summary.csv",
    "summary.json",
    "summary.tex",
    "arviz_summary.csv",
    "influence.csv",
    "results.nc",
)


def check_writable(out: Path, names: Iterable[str] = REPORT_FILES, *, kind: str = "report") -> None:
    """Raise `InputError` unless `write_files` could write these names. Nothing is created.

    Call it before long work, so that the user hears of a bad folder at once.
    """
    try:
        nearest = next(p for p in (out, *out.absolute().parents) if os.path.lexists(p))
        if not nearest.is_dir():
            raise InputError(f"Cannot write to {out}: {nearest} is not a folder. Choose another.")
        if not os.access(nearest, os.W_OK | os.X_OK):
            raise InputError(f"Cannot write to {out}: permission denied. Choose another folder.")
        ours = _ours(out, kind)
        blocked = {path for name in names if (path := _obstacle(out, name, ours))}
    except OSError as error:
        raise _cannot_write(out, error) from error
    if blocked:
        raise InputError(
            f"Writing to {out} would replace what mle-vs-bayes did not write, or what was edited "
            f"since: {', '.join(sorted(blocked))}. Move that away, or choose another folder."
        )


def write_files(out: Path, files: Mapping[str, str | bytes], *, kind: str = "report") -> None:
    """Replace the files of this `kind` that we wrote to `out` earlier with `files`.

    Parameters
    ----------
    out
        The folder, which is created if need be.
    files
        Contents by relative path, with forward slashes. Text is written as UTF-8.
    kind
        Sets of different kinds, such as a report and an index, can share a folder.

    Raises
    ------
    InputError
        If someone else's file is in the way, or the system refuses. The folder is then as it was.
    """
    check_writable(out, files, kind=kind)
    contents = {k: v.encode() if isinstance(v, str) else v for k, v in files.items()}
    try:
        old = _ours(out, kind)
        new = {name: _checksum(content) for name, content in contents.items()}
        out.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".mle-vs-bayes-writing-", dir=out) as staging:
            fresh, retired = Path(staging, "new"), Path(staging, "old")
            for name, content in contents.items():
                (fresh / name).parent.mkdir(parents=True, exist_ok=True)
                (fresh / name).write_bytes(content)
            # Both sets are on record during the swap, so even a power cut leaves no strangers.
            _record(out, kind, [*old.items(), *new.items()], Path(staging))
            _move_all(
                [(out / name, retired / name) for name in old]
                + [(fresh / name, out / name) for name in new]
            )
            _record(out, kind, new.items(), Path(staging))
    except OSError as error:
        raise _cannot_write(out, error) from error
    for folder in {(out / name).parent for name in old} - {out}:
        with suppress(OSError):  # It stays unless it is empty.
            folder.rmdir()


def _move_all(moves: list[tuple[Path, Path]]) -> None:
    """Make every move or, after an error or Ctrl-C, none."""
    begun = []
    try:
        for source, target in moves:
            target.parent.mkdir(parents=True, exist_ok=True)
            begun.append((source, target))
            source.rename(target)
    except BaseException:
        for source, target in reversed(begun):
            if not source.exists():
                target.rename(source)
        raise


def _ours(out: Path, kind: str) -> dict[str, str]:
    """Return the checksums of the files that we wrote and that are still as we left them."""
    record = _record_path(out, kind)
    if not record.is_file():
        return {}
    ours = {}
    for line in record.read_text(encoding="utf-8", errors="replace").splitlines():
        checksum, _, name = line.partition("  ")
        path = out / name
        # A record that came with a downloaded folder must not lead outside it.
        inside = not Path(name).is_absolute() and path.is_file()
        inside = inside and path.resolve() == out.resolve() / name
        if inside and _checksum(path.read_bytes()) == checksum:
            ours[name] = checksum
    return ours


def _obstacle(out: Path, name: str, ours: Mapping[str, str]) -> str | None:
    """Return the path of whatever stands in the way of writing `name`."""
    for parent in Path(name).parents[:-1]:
        path = out / parent
        if path.is_symlink() or (path.exists() and not path.is_dir()):
            return parent.as_posix()
    return name if os.path.lexists(out / name) and name not in ours else None


def _record(out: Path, kind: str, entries: Iterable[tuple[str, str]], staging: Path) -> None:
    draft = _record_path(staging, kind)
    lines = (f"{checksum}  {name}\n" for name, checksum in sorted(entries))
    draft.write_bytes("".join(lines).encode())
    draft.replace(_record_path(out, kind))


def _record_path(out: Path, kind: str) -> Path:
    return out / f".mle-vs-bayes-{kind}"


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _cannot_write(out: Path, error: OSError) -> InputError:
    return InputError(f"Cannot write to {out}: {error.strerror or error}.")
