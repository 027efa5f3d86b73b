"""Options that every command which fits a model shares."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from mle_vs_bayes import defaults
from mle_vs_bayes.cli import values

prior = click.option(
    "--prior",
    "priors",
    metavar="NAME=DIST",
    multiple=True,
    callback=lambda _, __, texts: values.assignments(
        texts, "--prior", 'NAME=DIST, as in "p=Beta(2, 2)"'
    ),
    help='Replace a prior, as in "p=Beta(2, 2)". Repeatable.',
)
var = click.option(
    "--var",
    "var_names",
    metavar="NAME",
    multiple=True,
    callback=lambda _, __, names: list(names) or None,
    help="Report on this variable, which may be a Deterministic. Repeatable.",
)
potential = click.option(
    "--potential",
    "potentials",
    metavar="NAME=ROLE",
    multiple=True,
    callback=lambda _, __, texts: values.assignments(
        texts, "--potential", "NAME=prior or NAME=likelihood"
    ),
    help="Say whether a pm.Potential is prior or likelihood. Repeatable.",
)
bounds = click.option(
    "--bounds",
    metavar="NAME=LOW:HIGH",
    multiple=True,
    callback=lambda _, __, texts: values.bounds(texts),
    help="State a range that belongs to the model, as in K=0:inf. Repeatable.",
)
latent = click.option(
    "--latent",
    metavar="NAME",
    multiple=True,
    callback=lambda _, __, names: [] if names == ("none",) else list(names) or None,
    help="Integrate this variable out of the likelihood, or none. By default, the group effects. "
    "Repeatable.",
)
ci_prob = click.option(
    "--ci-prob",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    metavar="P",
    default=defaults.CI_PROB,
    show_default=True,
    help="The level of both kinds of interval.",
)
seed = click.option(
    "--seed",
    type=click.IntRange(min=0),
    metavar="N",
    default=defaults.SEED,
    show_default=True,
    help="The same seed gives the same numbers.",
)
out = click.option(
    "--out",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="The folder to write. By default it is under reports/, named after the model and data.",
)


def draws(default: int) -> Callable[..., Any]:
    return _count("--draws", default, "Posterior draws in each chain.")


def chains(default: int) -> Callable[..., Any]:
    return _count("--chains", default, "Chains of the sampler.")


def _count(flag: str, default: int, text: str) -> Callable[..., Any]:
    return click.option(flag, type=int, metavar="N", default=default, show_default=True, help=text)
