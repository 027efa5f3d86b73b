"""What runs in a worker, local or on a cluster: batches of replicates, on a model compiled once."""

import logging
import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from functools import lru_cache

from mle_vs_bayes.fit.context import fitting
from mle_vs_bayes.results.study import Finished, Task
from mle_vs_bayes.studies.execution.pickling import PickledJob

# A job is opened once. Sample sizes come in order, so no more than two are in use at a time.
_opened = lru_cache(maxsize=2)(PickledJob.open)


def run_batch(pickled: PickledJob, tasks: Sequence[Task]) -> list[Finished]:
    """Run some replicates of one job."""
    # A worker's terminal is not the user's, or else is taken up by the progress bar.
    logger = logging.getLogger("pytensor")
    with fitting(), warnings.catch_warnings(action="ignore"), ExitStack() as stack:
        stack.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.CRITICAL)
        experiment = _opened(pickled)
        return [(task, experiment.run(task[1])) for task in tasks]
