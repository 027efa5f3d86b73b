"""The command line: arguments in, files out.

Nothing here imports PyMC or pandas until a command has work to do, so that --help answers at once.
"""

import atexit
import gc
import io
import logging
import sys
import warnings
from typing import Any

import click

from mle_vs_bayes.cli.choose import choose
from mle_vs_bayes.cli.exercises import exercises
from mle_vs_bayes.cli.lessons import lessons
from mle_vs_bayes.cli.models import models
from mle_vs_bayes.cli.predict import predict
from mle_vs_bayes.cli.report import report
from mle_vs_bayes.cli.study import study
from mle_vs_bayes.errors import InputError

BAD_INPUT = 2
INTERRUPTED = 130


class _Program(click.Group):
    """Runs every command with the libraries silenced, and ends it in one message on bad input."""

    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            # A terminal that cannot show a column's name must not cost the user the result.
            sys.stdout.reconfigure(errors="replace")
        logging.disable(logging.CRITICAL)
        # PyMC's imports make a million lasting objects. Searching them for garbage, over and over
        # and once more on the way out, costs a short run a fifth of its time.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
        try:
            with warnings.catch_warnings(action="ignore"):
                return super().invoke(ctx)
        except InputError as error:
            click.echo(f"Error: {error}", err=True)
            ctx.exit(BAD_INPUT)
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            ctx.exit(INTERRUPTED)
        finally:
            logging.disable(logging.NOTSET)


@click.group(
    cls=_Program,
    commands=[report, predict, choose, study, lessons, exercises, models],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="mle-vs-bayes")
def main() -> None:
    """What do the data alone say, and what did the prior add?

    Fit one model by maximum likelihood and by posterior sampling, and write a report on the two.

    \b
      mle-vs-bayes report
      mle-vs-bayes report coin --heads 6 --flips 10 --prior "p=Beta(2, 2)"
      mle-vs-bayes report linear crops.csv --formula "harvest ~ rain + soil"
      mle-vs-bayes report mine.py data.csv
      mle-vs-bayes predict reports/linear-crops next-year.csv
      mle-vs-bayes choose linear crops.csv --formula "y ~ x" --formula "y ~ x + z"
      mle-vs-bayes study coin --flips 20 --truth p=0.05
    """
