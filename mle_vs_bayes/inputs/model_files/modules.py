"""Running a file as a module that can import its neighbours, as a script can."""

import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType


@contextmanager
def loaded(path: Path) -> Iterator[ModuleType]:
    """Yield a file's module, and afterwards forget both it and the neighbours that it imported.

    Dataclasses look their module up while it runs. Afterwards it must be gone, so that pickles
    carry its functions by value, and the next model file can have a ``helpers.py`` of its own.
    """
    module = ModuleType(f"_mle_vs_bayes_model_{path.stem}")
    module.__file__ = str(path)
    folder = path.resolve().parent
    # What the user has already imported from this very folder stays, to be shared with the file.
    strangers = [name for name, own in _namesakes(folder).items() if not own]
    hidden = {name: sys.modules.pop(name) for name in strangers}
    shared, search_path = _namesakes(folder), sys.path
    sys.modules[module.__name__] = module
    # Neighbours come before the user's other folders, but never hide a library.
    sys.path = sorted([str(folder), *search_path], key=lambda entry: not _installed(entry))
    try:
        exec(compile(path.read_bytes(), str(path), "exec"), vars(module))
        yield module
    finally:
        for name in [module.__name__, *(_namesakes(folder).keys() - shared.keys())]:
            del sys.modules[name]
        sys.modules.update(hidden)
        search_path += [entry for entry in sys.path if entry not in (*search_path, str(folder))]
        sys.path = search_path


def _namesakes(folder: Path) -> dict[str, bool]:
    """Say of each module of the user's that is named like code in a folder whether it is that."""
    names = {
        path.relative_to(folder).parts[0].removesuffix(".py")
        for p in ("*.py", "*/*.py")
        for path in folder.glob(p)
    }
    names -= {"mle_vs_bayes", "__main__", *sys.stdlib_module_names}
    found = {}
    for name, module in list(sys.modules.items()):
        if (top := name.partition(".")[0]) in names:
            place = getattr(module, "__file__", None) or next(
                iter(getattr(module, "__path__", ())), ""
            )
            if place and not _installed(place):
                found[name] = any(
                    Path(place).is_relative_to(folder / p) for p in (top, f"{top}.py")
                )
    return found


def _installed(place: str) -> bool:
    return str(place).startswith(sysconfig.get_path("stdlib")) or "-packages" in str(place)
