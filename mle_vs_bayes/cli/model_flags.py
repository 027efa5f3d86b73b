"""Turning a model's keywords, and the reader's, into flags."""

import inspect
import re
from collections.abc import Callable, Collection
from functools import partial
from typing import Any

import click

from mle_vs_bayes.cli import values
from mle_vs_bayes.cli.options import repeated
from mle_vs_bayes.inputs.files.options import ReadOptions
from mle_vs_bayes.inputs.model_files.catalogue import ModelFile, Option, documented
from mle_vs_bayes.inputs.model_files.flags import READING_OPTIONS, flag, model_flag
from mle_vs_bayes.inputs.model_files.naming import Naming

# Where an annotation names several types, the first of these wins.
_KINDS: dict[str, tuple[Callable[[str], Any], str]] = {
    "str": (str, "TEXT"),
    "float": (float, "NUMBER"),
    "int": (int, "N"),
}
_LISTS = {"sequence", "list", "tuple", "iterable", "ndarray", "arraylike"}
_MAPPINGS = {"mapping", "dict"}

_READING: dict[str, dict[str, Any]] = {
    "sheet": {"metavar": "NAME"},
    "encoding": {"metavar": "NAME"},
    "separator": {"metavar": "CHAR"},
    "decimal": {"metavar": "[point|comma]"},
    "header_row": {"metavar": "N", "type": int},
    "skip_row": {"metavar": "N", "type": int, "multiple": True},
    "missing": {"metavar": "TEXT", "multiple": True},
    "totals": {"metavar": "[drop|keep]"},
    "as_numbers": {"metavar": "COLUMN", "multiple": True},
    "frequency": {"metavar": "COLUMN"},
}


def reading_options() -> list[click.Parameter]:
    """Return a flag for each field of `ReadOptions`."""
    helps = documented(inspect.getdoc(ReadOptions) or "")
    return [click.Option([flag(n)], help=helps.get(n), **_READING[n]) for n in READING_OPTIONS]


def naming_options(file: ModelFile | None) -> list[click.Parameter]:
    """Return a flag for each field of `Naming`, unless the model has an option of that name."""
    helps = documented(inspect.getdoc(Naming) or "")

    def pairs(name: str, form: str) -> click.Option:
        read = partial(values.assignments, flag=flag(name), form=form)
        return repeated(flag(name), metavar=form, read=read, help=helps[name])

    every = [
        click.Option(["--title"], metavar="TEXT", help=helps["title"]),
        pairs("rename", "NAME=WORDS"),
        pairs("reference", "COLUMN=LEVEL"),
    ]
    taken = [option.name for option in file.options] if file else []
    return [option for option in every if option.name not in taken]


def model_options(file: ModelFile, alternatives: Collection[str] = ()) -> list[click.Parameter]:
    """Return a flag for each keyword of a model's `build`. A flag left out has the value None.

    One of the `alternatives` has a list of all the values that it was given.
    """
    return [_model_option(option, option.name in alternatives) for option in file.options]


def _model_option(option: Option, several: bool) -> click.Option:
    name, key = model_flag(option.name), f"model_{option.name}"
    default = option.default
    shown = ",".join(map(str, default)) if isinstance(default, list | tuple) else default
    text = option.help + ("" if shown in (None, "") else f"  [default: {shown}]")

    # Without an annotation the default hints at the type, though a 3 may stand for any number.
    hint = option.annotation or ("" if type(default) is int else type(default).__name__)
    types = re.findall(r"\w+", hint.lower())
    if types[:1] == ["bool"]:
        return click.Option([f"{name}/--no-{name[2:]}", key], default=None, help=text)
    is_list, is_mapping = _LISTS.intersection(types), _MAPPINGS.intersection(types)
    if is_mapping and "str" in types:
        types.remove("str")
    kind, metavar = next(
        (_KINDS[word] for word in _KINDS if word in types), (values.number_or_text, "VALUE")
    )

    def read(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> Any:
        if not given:
            return None
        if several:
            return list(given)
        if is_mapping:
            pairs = values.assignments(values.items(given), name, f"NAME={metavar}")
            return {label: values.converted(value, kind, name) for label, value in pairs.items()}
        if is_list:
            return [values.converted(value, kind, name) for value in values.items(given)]
        return values.converted(given[-1], kind, name)

    form = f"NAME={metavar}" if is_mapping else f"{metavar},..." if is_list else metavar
    return click.Option([name, key], multiple=True, callback=read, metavar=form, help=text)
