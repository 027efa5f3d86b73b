"""The folder for a result when none is named: the same request's last one, or else a new one."""

import hashlib
import io
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from mle_vs_bayes.inputs.files.options import STANDARD_INPUT, user_path
from mle_vs_bayes.inputs.limits import read_limited

REPORTS = Path("reports")


def identity(source: str | Path | None) -> str:
    """Return what tells one source of data from another: a file's path, or what was piped in."""
    if source != STANDARD_INPUT:
        return str(source and user_path(source).resolve())
    raw = read_limited(sys.stdin.buffer)
    sys.stdin = io.TextIOWrapper(io.BytesIO(raw))
    return hashlib.sha256(raw).hexdigest()


@contextmanager
def destination(named: Path | None, usual: Path, request: object) -> Iterator[Path]:
    """Yield `named` or, without it, the first of `usual`, `usual`-2, ... that is this request's."""
    from mle_vs_bayes.render.page.folder import LOCK, REQUEST, check_writable

    if named is not None:
        yield named
        return
    check_writable(usual.parent, ())
    mark = hashlib.sha256(repr(request).encode()).hexdigest()
    made_parent = not usual.parent.exists()
    for number in count(1):
        out = usual if number == 1 else usual.with_name(f"{usual.name}-{number}")
        with suppress(FileExistsError):
            out.mkdir(parents=True)  # Of two runs at once, only one succeeds.
            (out / REQUEST).write_text(mark)
            break
        with suppress(OSError):
            if (out / REQUEST).read_text() == mark:
                break
    try:
        yield out
        # Saving took the mark away, as it must when --out or a program puts another result here.
        (out / REQUEST).write_text(mark)
    finally:
        with suppress(OSError):
            if {path.name for path in out.iterdir()} <= {REQUEST, LOCK}:
                shutil.rmtree(out)
                if made_parent:
                    out.parent.rmdir()
