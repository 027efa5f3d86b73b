"""Refuse a misspelt row before the heavy imports, where the command's own words show it to be."""

import re
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Any

from mle_vs_bayes.cli.model_command import Request
from mle_vs_bayes.errors import InputError

# What the rows of an intercept and of group terms begin with.
_OURS = "Intercept sd cor"
_FLAGS = {"null": "--null", "priors": "--prior", "var_names": "--var", "bounds": "--bounds"}


def refuse_misspelt_rows(request: Request, settings: Mapping[str, Any]) -> None:
    """A built-in model's row begins with a word of its file or of the command.

    A name that does not, and is close to one of the command's, is refused. Any other is left to
    the model, whose message lists its rows.
    """
    options = {**(request.file.example_options if request.data is None else {}), **request.options}
    formula = options.get("formula")
    if not (request.file.built_in and formula) or re.search(r"(?<![\w.])\.(?![\w.])", formula):
        return
    typed = _words([*map(str, options.values()), *(settings.get("derived") or ()), _OURS])
    known = {word.casefold() for word in (*typed, *_words([request.file.path.read_text("utf-8")]))}
    for key, flag in _FLAGS.items():
        for name in settings.get(key) or ():
            first = "".join(_words([name])[:1])
            if first.casefold() not in known and (near := get_close_matches(first, typed, 1, 0.75)):
                meant = name.replace(first, near[0], 1)
                raise InputError(
                    f"{flag} names {name!r}, which is not a row. Did you mean {meant!r}?"
                )


def _words(texts: Iterable[str]) -> list[str]:
    return re.findall(r"[^\W_]+", " ".join(texts))
