"""What do the data alone say, and what did the prior add?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mle_vs_bayes import compile_cache
from mle_vs_bayes.errors import InputError

if TYPE_CHECKING:
    from mle_vs_bayes.annotation import annotate
    from mle_vs_bayes.choice import Choice, choose
    from mle_vs_bayes.comparison import Comparison
    from mle_vs_bayes.fit.model.flat import flatten
    from mle_vs_bayes.fits import compare, fit_mle
    from mle_vs_bayes.inputs.model_files.build import build
    from mle_vs_bayes.saved import load
    from mle_vs_bayes.studies.study import Study, study

compile_cache.ensure_writable()

# PyMC takes seconds to import, so each name loads on first use and --help answers at once.
_HOMES = {
    "Choice": "choice",
    "Comparison": "comparison",
    "Study": "studies.study",
    "annotate": "annotation",
    "build": "inputs.model_files.build",
    "choose": "choice",
    "compare": "fits",
    "fit_mle": "fits",
    "flatten": "fit.model.flat",
    "load": "saved",
    "study": "studies.study",
}

__all__ = [
    "Choice",
    "Comparison",
    "InputError",
    "Study",
    "annotate",
    "build",
    "choose",
    "compare",
    "fit_mle",
    "flatten",
    "load",
    "study",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    # ArviZ's import walks the call stack against every module loaded so far, so it goes first.
    import_module("arviz_base")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
