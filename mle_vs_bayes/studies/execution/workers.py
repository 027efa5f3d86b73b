"""Where replicates run: in this process, on the local cores, or on a Dask cluster."""

import math
import signal
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import batched, groupby, islice
from statistics import median_high
from typing import Any

import loky

from mle_vs_bayes.errors import InputError
from mle_vs_bayes.fit.context import fitting
from mle_vs_bayes.results.study import Finished, Task
from mle_vs_bayes.studies.execution.pickling import NotPortable, PickledJob, run_batch
from mle_vs_bayes.studies.experiment import Experiment

# Workers spend about this long importing and compiling, side by side, and each then needs a share.
START_SECONDS = 12.0
LEAST_SHARE_SECONDS = 2.0
# No replicate is much quicker than this, which settles a large study without timing one.
LEAST_SECONDS = 0.05
FITS_PER_BATCH = 4
# Workers left behind by a killed study leave after this long.
IDLE_SECONDS = 20
CONNECT_SECONDS = 15

type Run = Generator[Finished]
type Experiments = Mapping[int, Experiment]


class LocalCores:
    """Runs on this machine. By default, workers start only once they would save time.

    They then stay for later rounds, until `stack` closes.
    """

    def __init__(self, workers: int | None, stack: ExitStack) -> None:
        self._workers, self._stack = workers, stack
        self._pool: loky.ProcessPoolExecutor | None = None

    def run(self, experiments: Experiments, tasks: Sequence[Task]) -> Run:
        """Yield each replicate as it finishes."""
        waiting = dict.fromkeys(tasks)
        if self._workers is None:
            yield from self._while_cheap(experiments, waiting)
        elif self._workers > 1 and waiting:
            yield from self._on_cores(experiments, waiting, self._workers)
        for task in list(waiting):
            yield _here(experiments, task)

    def _while_cheap(self, experiments: Experiments, waiting: dict[Task, None]) -> Run:
        """Time replicates here, and hand the rest to workers if that is worth it."""
        cores, recent = loky.cpu_count(), deque([LEAST_SECONDS] * 3, maxlen=5)
        for task in list(waiting):
            # The median passes over the replicates that compile something.
            workers = workers_worth_starting(median_high(recent) * len(waiting), cores)
            if workers > 1:
                try:
                    yield from self._on_cores(experiments, waiting, workers)
                except NotPortable:
                    self._workers = 1
                return
            began = time.perf_counter()
            finished = _here(experiments, task)
            recent.append(time.perf_counter() - began)
            del waiting[task]
            yield finished

    def _on_cores(self, experiments: Experiments, waiting: dict[Task, None], workers: int) -> Run:
        """Share tasks between this process and new ones, striking each off as it finishes."""
        jobs = {stage: PickledJob.of(experiments[stage].job) for stage in dict(waiting.keys())}
        if self._pool is None:
            # loky's workers do not import the user's script, so it needs no guard.
            self._workers = workers
            self._pool = loky.ProcessPoolExecutor(
                min(workers - 1, len(waiting)),
                timeout=IDLE_SECONDS,
                initializer=signal.signal,  # Ctrl-C is for this process, which stops the workers.
                initargs=(signal.SIGINT, signal.SIG_IGN),
            )
            self._stack.callback(self._pool.shutdown, kill_workers=True)
        batches, here = _batches(experiments, list(waiting), workers), partial(_here, experiments)
        try:
            for task, outcomes in _spread(
                self._pool.submit, jobs, batches, ahead=2 * workers, here=here
            ):
                del waiting[task]
                yield task, outcomes
        except loky.BrokenProcessPool as error:
            raise InputError(
                "A worker process died, perhaps for want of memory. Run the study again with "
                "fewer workers."
            ) from error


def workers_worth_starting(seconds: float, cores: int) -> int:
    """Return how many processes to share this much work among; 1 is this process alone."""
    workers = max(1, min(cores, int(seconds / LEAST_SHARE_SECONDS)))
    return workers if START_SECONDS + seconds / workers < seconds else 1


def _here(experiments: Experiments, task: Task) -> Finished:
    with fitting():
        return task, experiments[task[0]].run(task[1])


def run_on_cluster(experiments: Experiments, tasks: Sequence[Task], client: Any) -> Run:
    """Run on a Dask cluster, whose scheduler gives a lost worker's batches to the others."""
    from distributed import KilledWorker
    from distributed.client import ClosedClientError

    # The result of a task can be made again if the workers that hold it die; scattered data cannot.
    jobs = {
        stage: client.submit(PickledJob, PickledJob.of(experiments[stage].job).content, pure=False)
        for stage in dict(tasks)
    }
    threads, executor = max(1, sum(client.nthreads().values())), client.get_executor(pure=False)
    try:
        batches = _batches(experiments, tasks, threads)
        yield from _spread(executor.submit, jobs, batches, ahead=max(64, 4 * threads))
    except KilledWorker as error:
        raise InputError(
            "Several workers died on the same replicates, perhaps for want of memory."
        ) from error
    except (CancelledError, ClosedClientError, OSError) as error:
        raise InputError("The cluster went away. Start it, and run the study again.") from error
    finally:
        executor.shutdown(wait=False)


@contextmanager
def connected(client: Any) -> Iterator[Any]:
    """Yield a Dask client as it is, or one that is connected to a scheduler's address."""
    if not isinstance(client, str):
        if not hasattr(client, "get_executor"):
            raise InputError(f"client is a Dask Client or an address, not {client!r}.")
        yield client
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError(
            "A cluster needs Dask: install the dask extra, with pip install '.[dask]'."
        ) from None
    try:
        own = Client(client, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {client}. Give the address that `dask scheduler` prints."
        ) from error
    with own:
        yield own


def _batches(
    experiments: Experiments, tasks: Sequence[Task], workers: int
) -> Iterator[Sequence[Task]]:
    """Group tasks of one sample size: enough to repay a message, few enough to lose little."""
    job = experiments[tasks[0][0]].job
    size = min(FITS_PER_BATCH / (len(job.truths) * len(job.looks)), len(tasks) / workers)
    for _, stage in groupby(tasks, key=lambda task: task[0]):
        yield from batched(stage, math.ceil(size))


def _spread(
    submit: Callable[..., Future],
    jobs: Mapping[int, Any],
    batches: Iterator[Sequence[Task]],
    *,
    ahead: int,
    here: Callable[[Task], Finished] | None = None,
) -> Run:
    """Keep `ahead` batches under way, run more `here` meanwhile, and yield each replicate."""
    running: set[Future] = set()
    while True:
        for batch in islice(batches, ahead - len(running)):
            running.add(submit(run_batch, jobs[batch[0][0]], batch))
        if not running:
            return
        own = next(batches, ()) if here else ()
        if here:
            yield from map(here, own)
        done, running = wait(running, timeout=0 if own else None, return_when=FIRST_COMPLETED)
        for future in done:
            yield from future.result()
