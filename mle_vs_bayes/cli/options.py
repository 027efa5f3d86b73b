"""Options that every command which fits a model shares."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from mle_vs_bayes import defaults
from mle_vs_bayes.cli import values


def repeated(*names: str, metavar: str, read: Callable[..., Any], help: str) -> click.Option:
    """Return an option that may be given many times, whose texts `read` turns into one value."""
    return click.Option(
        names, metavar=metavar, multiple=True, callback=lambda _, __, texts: read(texts), help=help
    )


def number(flag: str, kind: Any, default: Any, help: str, metavar: str = "N") -> click.Option:
    """Return an option that takes one number."""
    return click.Option(
        [flag], type=kind, metavar=metavar, default=default, show_default=True, help=help
    )


def fitting(draws: int, chains: int) -> list[click.Option]:
    """Return the options for the intervals and the sampler."""
    level = click.FloatRange(0, 1, min_open=True, max_open=True)
    return [
        number("--ci-prob", level, defaults.CI_PROB, "The level of both kinds of interval.", "P"),
        number("--seed", click.IntRange(0), defaults.SEED, "The same seed gives the same numbers."),
        number("--draws", int, draws, "Posterior draws in each chain."),
        number("--chains", int, chains, "Chains of the sampler."),
    ]


_DERIVE = 'NAME=ARITHMETIC, as in "odds_ratio=exp(treated)"'
PRIOR = repeated(
    "--prior",
    "priors",
    metavar="NAME=DIST",
    read=lambda texts: values.assignments(texts, "--prior", 'NAME=DIST, as in "p=Beta(2, 2)"'),
    help='Replace a prior, as in "p=Beta(2, 2)". Repeatable.',
)
VARIABLES = (
    repeated(
        "--var",
        "var_names",
        metavar="NAME",
        read=lambda names: list(names) or None,
        help="Report on this variable, which may be a Deterministic. Repeatable.",
    ),
    repeated(
        "--derive",
        "derived",
        metavar="NAME=ARITHMETIC",
        read=lambda texts: values.assignments(texts, "--derive", _DERIVE) or None,
        help='Add a row that is arithmetic on others, as in "odds_ratio=exp(treated)". Repeatable.',
    ),
    repeated(
        "--potential",
        "potentials",
        metavar="NAME=ROLE",
        read=lambda texts: values.assignments(
            texts, "--potential", "NAME=prior or NAME=likelihood"
        ),
        help="Say whether a pm.Potential is prior or likelihood. Repeatable.",
    ),
    repeated(
        "--bounds",
        metavar="NAME=LOW:HIGH",
        read=values.bounds,
        help="State a range that belongs to the model, as in K=0:inf. Repeatable.",
    ),
    repeated(
        "--latent",
        metavar="NAME",
        read=lambda names: [] if names == ("none",) else list(names) or None,
        help="Integrate this variable out of the likelihood, or none. By default, the group "
        "effects. Repeatable.",
    ),
)
OUT = click.Option(
    ["--out"],
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="The folder to write. By default it is under reports/, named after the model and data.",
)
