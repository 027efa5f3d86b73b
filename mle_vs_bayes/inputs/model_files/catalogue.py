"""Finding model files and reading what they declare, without running them or importing PyMC."""

import ast
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

from mle_vs_bayes.errors import InputError, list_choices
from mle_vs_bayes.inputs.files.options import user_path

_PACKAGE = Path(str(files("mle_vs_bayes"))).resolve()
# A wheel carries the models inside the package; a clone has them beside it.
MODELS = _PACKAGE / "models" if (_PACKAGE / "models").is_dir() else _PACKAGE.parent / "models"

# What a course calls each analysis, less any hyphens, with the model and the options that give it.
_KNOWN_AS = {
    "(?:students?|welchs?|paired|unpaired|independent|twosample)t?|t": (
        "two-groups",
        "--column COLUMN --group COLUMN. That is Welch's test. Add --equal-sd for Student's, or "
        "--pairs COLUMN for the paired one. For one sample, use the model normal with --null mu=0.",
    ),
    "onesamplet": ("normal", "--column COLUMN --null mu=0"),
    "chisq(?:uared?)?|chi2|fishers?(?:exact)?|prop|ab|twoproportions?": (
        "proportions",
        "--column COLUMN --group COLUMN. In place of a file it takes counts: --events 27,52 "
        "--trials 295,307.",
    ),
    "anc?ova|ols|lm|regression": ("linear", '--formula "y ~ group" --focus group'),
    "proportionalodds|orderedlogit|likert|clm": ("ordinal", '--formula "rating ~ group"'),
    "weibull|kaplanmeier|survreg": ("survival", '--formula "time ~ group" --status COLUMN'),
}

_SECTION = re.compile(r"^\w[\w ]*\n-{3,}$", flags=re.MULTILINE)


@dataclass(frozen=True)
class Option:
    """A keyword of a model's `build`. `annotation` is source text; `default` is None if unknown."""

    name: str
    annotation: str
    default: Any
    required: bool
    help: str


@dataclass(frozen=True)
class ModelFile:
    """What a model file declares.

    Attributes
    ----------
    name, path
        What the user calls it, and where it is.
    title, intro
        The first line of its docstring, and the rest.
    options
        The keywords of its `build`.
    example_options, source
        Its ``EXAMPLE`` and ``SOURCE``: the options and the credit that go with its example data.
    instead_of_data
        Its ``INSTEAD_OF_DATA``: options that bring their own data, so the example is not read.
    """

    name: str
    path: Path
    title: str
    intro: str
    options: tuple[Option, ...]
    example_options: Mapping[str, Any]
    source: str
    instead_of_data: tuple[str, ...]

    @property
    def built_in(self) -> bool:
        """Whether the file comes with the package."""
        return self.path.parent == MODELS

    @property
    def example(self) -> Path | None:
        """The CSV with the same stem, if there is one."""
        path = self.path.with_suffix(".csv")
        return path if path.is_file() else None

    def own_data(self, options: Mapping[str, Any]) -> list[str]:
        """Return those of the given options that take the place of a data file."""
        return [name for name in self.instead_of_data if options.get(name) is not None]

    def needs_example(self, data: object, options: Mapping[str, Any]) -> bool:
        """Say whether there is an example, and nothing else was given to fit."""
        return data is None and self.example is not None and not self.own_data(options)


def built_in_names() -> list[str]:
    """Return the names of the models that come with the package."""
    return sorted(path.stem.replace("_", "-") for path in MODELS.glob("[!_]*.py"))


def find_model(name_or_path: str | os.PathLike[str]) -> ModelFile:
    """Return the built-in model of this name, or the model file at this path."""
    name = os.fspath(name_or_path)
    if (spelt := name.lower().replace("_", "-")) in built_in_names():
        return _describe(spelt, MODELS / f"{spelt.replace('-', '_')}.py")
    for pattern, (model, options) in _KNOWN_AS.items():
        if re.fullmatch(rf"(?:{pattern})(?:test|regression|model)?", re.sub(r"[-' ]", "", spelt)):
            raise InputError(
                f"There is no model {name!r}. That analysis is the model {model}, as in: "
                f"mle-vs-bayes report {model} data.csv {options}"
            )
    path = user_path(name)
    if path.suffix.lower() != ".py":
        order = "The model comes first, then the data file. " if path.suffix else ""
        raise InputError(
            f"There is no model {name!r}. {order}{list_choices(name, built_in_names())} "
            "A model of your own is a file whose name ends in .py."
        )
    return _describe(name, path)


def _describe(name: str, path: Path) -> ModelFile:
    try:
        module = ast.parse(path.read_bytes(), filename=str(path))
    except OSError as error:
        raise InputError(f"Cannot read the model file {path}: {error.strerror}.") from None
    except SyntaxError as error:
        raise InputError(
            f"{path}, line {error.lineno}, is not valid Python: {error.msg}."
        ) from None
    builds = [n for n in module.body if isinstance(n, ast.FunctionDef) and n.name == "build"]
    if not builds or not (builds[-1].args.posonlyargs or builds[-1].args.args):
        raise InputError(
            f"{path} needs a function build(data) that takes a DataFrame and returns a pm.Model."
        )
    build_doc = ast.get_docstring(builds[-1]) or ""
    title, _, intro = _SECTION.split(ast.get_docstring(module) or build_doc)[0].partition("\n")
    constants = {
        target.id: _literal(node.value)
        for node in module.body
        if isinstance(node, ast.Assign | ast.AnnAssign)
        for target in (node.targets if isinstance(node, ast.Assign) else [node.target])
        if isinstance(target, ast.Name)
    }

    def declared(constant: str, kind: type) -> Any:
        return value if isinstance(value := constants.get(constant), kind) else kind()

    return ModelFile(
        name=name,
        path=path,
        title=title.strip().removesuffix(".") or path.stem,
        intro="\n\n".join(" ".join(part.split()) for part in intro.strip().split("\n\n")),
        options=_options(builds[-1].args, documented(build_doc)),
        example_options=declared("EXAMPLE", dict),
        source=" ".join(declared("SOURCE", str).split()),
        instead_of_data=declared("INSTEAD_OF_DATA", tuple),
    )


def _options(signature: ast.arguments, helps: Mapping[str, str]) -> tuple[Option, ...]:
    positional = [*signature.posonlyargs, *signature.args]
    padding = [None] * (len(positional) - len(signature.defaults))
    arguments = [*positional, *signature.kwonlyargs]
    defaults = [*padding, *signature.defaults, *signature.kw_defaults]
    return tuple(
        Option(
            name=argument.arg,
            annotation=ast.unparse(argument.annotation) if argument.annotation else "",
            default=_literal(default),
            required=default is None,
            help=helps.get(argument.arg, ""),
        )
        for argument, default in zip(arguments[1:], defaults[1:], strict=True)
    )


def _literal(node: ast.expr | None) -> Any:
    try:
        return None if node is None else ast.literal_eval(node)
    except (ValueError, TypeError):
        return None


def documented(docstring: str) -> dict[str, str]:
    """Return what a NumPy-style docstring says about each parameter or attribute."""
    entries = re.findall(r"^(\w+(?:, \w+)*)(?: *:.*)?\n((?: +.+\n?)+)", docstring, re.MULTILINE)
    return {name: " ".join(text.split()) for names, text in entries for name in names.split(", ")}
