"""The commands as sphinx-click can read them, with options that do not depend on the arguments.

Each command and each built-in model is an attribute of this module.
"""

import ast
import shlex

import click

from mle_vs_bayes.cli import main
from mle_vs_bayes.cli.model_flags import model_options
from mle_vs_bayes.inputs.model_files.catalogue import built_in_names, find_model
from mle_vs_bayes.inputs.model_files.flags import model_flag


def example_of(file):
    words = ["mle-vs-bayes", "report", file.name, f"models/{file.example.name}"]
    for name, value in file.example_options.items():
        if isinstance(value, dict):
            value = [f"{key}={start}" for key, start in value.items()]
        words += [model_flag(name), value if isinstance(value, str) else ",".join(map(str, value))]
    return shlex.join(words)


def with_shared_options(command):
    context = click.Context(command, **command.context_settings)
    params = [param for param in command.get_params(context) if param.name != "help"]
    return click.Command(
        command.name, params=params, help=command.help, context_settings=command.context_settings
    )


def for_model(file):
    notes = ast.get_docstring(ast.parse(file.path.read_bytes())).partition("Notes\n-----\n")[2]
    text = f"{file.intro}\n\n{notes}"
    example = f".. rubric:: Example\n\n.. code-block:: sh\n\n   {example_of(file)}\n\n{file.source}"
    params = [click.Argument(["data"], required=False), *model_options(file)]
    return click.Command(file.name, params=params, help=text, epilog=example)


COMMANDS = {name: with_shared_options(command) for name, command in main.commands.items()}
MODELS = {name: for_model(find_model(name)) for name in built_in_names()}
globals().update(COMMANDS | MODELS)
