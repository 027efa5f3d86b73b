"""A job as bytes, and what a worker runs on it: replicates, on a model compiled once."""

import logging
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import lru_cache

import cloudpickle
from pytensor.graph.traversal import toposort

from mle_vs_bayes.errors import InputError
from mle_vs_bayes.fit.backend.functions import Tensor
from mle_vs_bayes.fit.backend.internals import REGISTRIES
from mle_vs_bayes.fit.context import fitting
from mle_vs_bayes.results.study import Finished, Task
from mle_vs_bayes.studies.experiment import Experiment, Job


class NotPortable(InputError):
    """The model cannot be sent to another process."""


@dataclass(frozen=True)
class PickledJob:
    """A pickled job, with the methods of any distributions that its model defines.

    A `pm.CustomDist` registers those with PyMC when it is made, which a pickle does not repeat.
    """

    content: bytes

    @classmethod
    def of(cls, job: Job) -> "PickledJob":
        """Pack a job, or raise `NotPortable`."""
        model = job.looks[-1].model
        classes = set(_op_classes([*model.basic_RVs, *model.potentials]))
        own = [kind for kind in classes if not _importable(kind)]
        methods = [{k: r.registry[k] for k in own if k in r.registry} for r in REGISTRIES]
        try:
            return cls(cloudpickle.dumps((job, methods)))
        except Exception as error:  # Pickling runs the user's own code, which may raise anything.
            raise _refusal(error) from error

    def open(self) -> Experiment:
        """Set the job up in this process, or raise `NotPortable`."""
        try:
            job, methods = cloudpickle.loads(self.content)
            for registry, entries in zip(REGISTRIES, methods, strict=True):
                for kind, method in entries.items():
                    registry.register(kind, method)
            return Experiment(job)
        except Exception as error:
            # Unpickling runs the user's own code, which may raise anything. The same job was set
            # up at home, so the journey is at fault.
            raise _refusal(error) from error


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


def _op_classes(outputs: Sequence[Tensor]) -> Iterator[type]:
    for node in toposort(outputs):
        yield type(node.op)
        yield from _op_classes(getattr(node.op, "inner_outputs", []))


def _importable(kind: type) -> bool:
    module = sys.modules.get(kind.__module__)
    return kind.__module__ != "__main__" and getattr(module, kind.__qualname__, None) is kind


def _refusal(error: Exception) -> NotPortable:
    return NotPortable(
        f"The model cannot be sent to a worker ({type(error).__name__}: {error}). Make what it "
        "imports available there, or run in one process with --workers 1."
    )
