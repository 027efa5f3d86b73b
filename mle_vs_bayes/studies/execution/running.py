"""Run a plan's replicates, carrying on from any that were saved."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from itertools import product
from numbers import Integral
from pathlib import Path
from typing import Any

from mle_vs_bayes.errors import InputError
from mle_vs_bayes.results.study import Outcome, Task
from mle_vs_bayes.studies.execution.checkpoint import Checkpoint
from mle_vs_bayes.studies.execution.progress import progress_bar
from mle_vs_bayes.studies.execution.workers import connected, run_locally, run_on_cluster
from mle_vs_bayes.studies.plan import Plan


def run_plan(
    plan: Plan, *, workers: int | None, client: Any, checkpoint: Path | None, progress: bool
) -> dict[Task, Sequence[Outcome]]:
    """Return the outcomes of every replicate. The options are those of `study`."""
    if workers is not None and client is not None:
        raise InputError("A cluster brings its own workers, so leave out the number of workers.")
    if not (workers is None or (isinstance(workers, Integral) and workers >= 1)):
        raise InputError(f"workers must be a whole number, 1 or more, not {workers!r}.")
    tasks = list(product(range(len(plan.experiments)), range(plan.design.replicates)))
    store = Checkpoint(checkpoint, plan.fingerprint) if checkpoint is not None else None
    saved = store.read() if store else {}
    finished = {task: saved[task] for task in tasks if task in saved}
    waiting = [task for task in tasks if task not in finished]

    note = ""
    if finished:
        note = f"Carrying on: {len(finished):,} of {len(tasks):,} replicates were saved earlier."
    elif store and store.has_neighbours():
        note = "Starting afresh: the replicates saved here are for another model, data or options."
    with ExitStack() as stack:
        cluster = stack.enter_context(connected(client if waiting else None))
        if cluster is not None and not cluster.nthreads():
            note = f"{note} The cluster has no workers yet; the study waits for one.".strip()
        save = stack.enter_context(store.appending()) if store else None
        advance = stack.enter_context(progress_bar(len(tasks), len(finished), note, shown=progress))
        run = (
            run_locally(plan.experiments, waiting, workers)
            if cluster is None
            else run_on_cluster(plan.experiments, waiting, cluster)
        )
        for task, outcomes in stack.enter_context(closing(run)):
            if save:
                save(task, outcomes)
            finished[task] = outcomes
            advance()
    return finished
