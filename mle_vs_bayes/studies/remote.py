"""What runs in a worker, local or on a cluster: batches of replicates, on a model compiled once."""

import logging
import threading
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import cloudpickle

from mle_vs_bayes.errors import InputError
from mle_vs_bayes.fit.preparation import fitting
from mle_vs_bayes.studies.experiment import Experiment, Job
from mle_vs_bayes.studies.records import Finished, Task

# An experiment holds one data set at a time, so a worker's threads take turns.
_TURN = threading.Lock()


class NotPortable(InputError):
    """The model cannot be sent to another process."""

    @classmethod
    def because(cls, error: Exception) -> "NotPortable":
        return cls(
            f"The model cannot be sent to a worker ({type(error).__name__}: {error}). Make what "
            "it imports available there, or run in one process with --workers 1."
        )


@dataclass(frozen=True)
class Parcel:
    """A job as bytes, which a worker opens only the first time that it sees them."""

    content: bytes

    @classmethod
    def of(cls, job: Job) -> "Parcel":
        try:
            return cls(cloudpickle.dumps(job))
        except Exception as error:  # Any object in a user's model may refuse, in its own way.
            raise NotPortable.because(error) from error


def run_batch(parcel: Parcel, tasks: Sequence[Task]) -> list[Finished]:
    """Run some replicates of one job."""
    # A worker's terminal is not the user's, or else is taken up by the progress bar.
    logging.getLogger("pytensor").setLevel(logging.CRITICAL)
    with _TURN, warnings.catch_warnings(action="ignore"), fitting():
        experiment = _opened(parcel)
        return [(task, experiment.run(task[1])) for task in tasks]


# Sample sizes come in order, so only where one gives way to the next are two in use.
@lru_cache(maxsize=2)
def _opened(parcel: Parcel) -> Experiment:
    try:
        job = cloudpickle.loads(parcel.content)
    except Exception as error:
        raise NotPortable.because(error) from error
    return Experiment(job)
