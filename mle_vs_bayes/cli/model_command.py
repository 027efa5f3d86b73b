"""A command that takes a model, its data, the options for reading them and the model's own."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mle_vs_bayes.cli.destination import identity
from mle_vs_bayes.cli.model_flags import model_options, naming_options, reading_options
from mle_vs_bayes.errors import InputError
from mle_vs_bayes.inputs.files.options import STANDARD_INPUT, ReadOptions
from mle_vs_bayes.inputs.model_files.catalogue import ModelFile, find_model
from mle_vs_bayes.inputs.model_files.flags import READING_OPTIONS
from mle_vs_bayes.inputs.model_files.naming import NAMING_OPTIONS, UNNAMED, Naming

if TYPE_CHECKING:
    import pymc as pm

_FILE = "mle_vs_bayes.model_file"


@dataclass(frozen=True)
class Request:
    """A model file with the data and options that the user gave for it."""

    file: ModelFile
    data: str | None = None
    reading: ReadOptions = field(default_factory=ReadOptions)
    options: Mapping[str, Any] = field(default_factory=dict)
    naming: Naming = UNNAMED

    @property
    def name(self) -> str:
        """A name for the output folder, from those of the model and the data file."""
        model = self.file.name if self.file.built_in else self.file.path.stem
        data = "stdin" if self.data == STANDARD_INPUT else Path(self.data or "").stem
        parts = (model, data, str(self.reading.sheet or ""))
        return re.sub(r"[^\w.]+", "-", "-".join(parts)).strip("-.")

    def identity(self) -> tuple[Any, ...]:
        """Return what two requests share if they are the same, however they were typed."""
        model = self.file.name if self.file.built_in else identity(self.file.path)
        levels = sorted(self.naming.reference.items())  # Other names leave it the same analysis.
        return model, identity(self.data), self.reading, sorted(self.options.items()) + levels

    def build(self) -> "pm.Model":
        """Read the data and build the model."""
        from mle_vs_bayes.inputs.model_files.build import build_file

        return build_file(self.file, self.data, self.reading, self.options, self.naming)


def _first_argument(args: list[str], switches: Collection[str]) -> str | None:
    """Return the first word that is no option or its value. `switches` take no value."""
    words = iter(args)
    for word in words:
        if not word.startswith("-"):
            return word
        if word not in ("--", *switches) and "=" not in word:
            next(words, None)
    return None


class ModelCommand(click.Command):
    """A command whose callback gets ``request``: a `Request`, or None if no model was named."""

    # The model's options that may be repeated, each time for another model.
    alternatives: tuple[str, ...] = ()
    takes_names = True

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Find the model first, since it decides which other options exist."""
        own = [option for option in super().get_params(ctx) if isinstance(option, click.Option)]
        name = _first_argument(args, [flag for o in own if o.is_flag for flag in o.opts])
        ctx.meta[_FILE] = None if name is None else find_model(name)
        try:
            return super().parse_args(ctx, args)
        except click.NoSuchOption as error:
            if name is None:
                raise InputError(
                    f"{error.format_message()} If it is a model's own, name the model too."
                ) from None
            raise

    def _groups(self, ctx: click.Context) -> dict[str, list[click.Parameter]]:
        file = ctx.meta.get(_FILE)
        return {
            "Options of this model": model_options(file, self.alternatives) if file else [],
            "Options": super().get_params(ctx),
            "Names in the report": naming_options(file) if self.takes_names else [],
            "Reading the data (needed only where a message asks for one)": reading_options(),
        }

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        """Return the two arguments and every option, the named model's among them."""
        arguments = [click.Argument([name], required=False) for name in ("model", "data")]
        return [*arguments, *chain(*self._groups(ctx).values())]

    def format_help_text(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Describe the named model, or else the command."""
        if (file := ctx.meta.get(_FILE)) is None:
            return super().format_help_text(ctx, formatter)
        example = f"Without DATA it runs on its example. {file.source}" if file.example else ""
        formatter.write_paragraph()
        with formatter.indentation():
            formatter.write_text("\n\n".join(filter(None, [file.title, file.intro, example])))
        return None

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """List the options in their groups."""
        for title, params in self._groups(ctx).items():
            if records := [record for param in params if (record := param.get_help_record(ctx))]:
                with formatter.section(title):
                    formatter.write_dl(records)

    def invoke(self, ctx: click.Context) -> Any:
        """Gather everything about the model and its data into one argument."""
        file, given = ctx.meta[_FILE], ctx.params
        reading = ReadOptions(**{name: given.pop(name) for name in READING_OPTIONS})
        _, data = given.pop("model"), given.pop("data")
        if data is None and reading != ReadOptions():
            raise InputError("The options for reading data need a data file, after the model.")
        naming = Naming(**{name: given.pop(name) for name in NAMING_OPTIONS if name in given})
        if file is None and naming != UNNAMED:
            raise InputError("--title, --rename and --reference belong to one model. Name it.")
        if file is None:
            given["request"] = None
        else:
            options = {option.name: given.pop(f"model_{option.name}") for option in file.options}
            options = {name: value for name, value in options.items() if value is not None}
            given["request"] = Request(file, data, reading, options, naming)
        return super().invoke(ctx)
