"""Somewhere for compiled code when the home directory cannot hold it."""

import atexit
import os
import shutil
import tempfile
from pathlib import Path


def ensure_writable() -> None:
    """Point PyTensor, which will not load without a cache, at a temporary one if need be."""
    flags = os.environ.get("PYTENSOR_FLAGS", "")
    if os.name == "nt" or "compiledir" in flags or "PYTENSORRC" in os.environ:
        return
    try:
        settings, cache = Path.home() / ".pytensorrc", Path.home() / ".pytensor"
        if settings.is_file() and b"compiledir" in settings.read_bytes():
            return
        cache.mkdir(exist_ok=True)
        tempfile.TemporaryFile(dir=cache).close()
    except (OSError, RuntimeError):
        folder = tempfile.mkdtemp(prefix="mle-vs-bayes-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        os.environ["PYTENSOR_FLAGS"] = f"base_compiledir={folder},{flags}"
        os.environ.setdefault("NUMBA_CACHE_DIR", folder)
        os.environ.setdefault("MPLCONFIGDIR", folder)
