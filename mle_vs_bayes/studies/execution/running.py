"""Run a plan's replicates, carrying on from any that were saved."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from math import inf
from numbers import Integral
from pathlib import Path
from typing import Any

import pandas as pd

from mle_vs_bayes.errors import InputError
from mle_vs_bayes.results.study import Outcome, StudyDesign, Task
from mle_vs_bayes.results.study_tables import at_the_stop, replicate_table
from mle_vs_bayes.studies.execution.checkpoint import Checkpoint
from mle_vs_bayes.studies.execution.progress import progress_bar
from mle_vs_bayes.studies.execution.workers import LocalCores, connected, run_on_cluster
from mle_vs_bayes.studies.plan import Plan
from mle_vs_bayes.studies.search import search


def run_plan(
    plan: Plan, *, workers: int | None, client: Any, checkpoint: Path | None, progress: bool
) -> tuple[StudyDesign, pd.DataFrame]:
    """Return the design as it was run, and every look at every replicate."""
    if workers is not None and client is not None:
        raise InputError("A cluster brings its own workers, so leave out the number of workers.")
    if not (workers is None or (isinstance(workers, Integral) and workers >= 1)):
        raise InputError(f"workers must be a whole number, 1 or more, not {workers!r}.")
    design, sizes = plan.design, plan.stages.sizes
    with ExitStack() as stack:
        runner = Runner(plan, stack, LocalCores(workers, stack), client, checkpoint, progress)
        if not design.power:
            return design, runner.run(
                dict.fromkeys(range(len(plan.experiments)), design.replicates)
            )
        needed = search(lambda n: at_the_stop(design, runner.run(n)), design, plan.stages.span)
    for i, one in enumerate(needed):
        if sizes and 0 < one.n < inf:
            needed[i] = replace(one, arms=sizes.arms(int(one.n), one.parameter))
    table = replicate_table(design, runner.finished)
    return replace(design, points=tuple(table["n"].unique().tolist()), needed=tuple(needed)), table


class Runner:
    """Runs one round of replicates after another, on workers that last until `stack` closes."""

    def __init__(
        self,
        plan: Plan,
        stack: ExitStack,
        cores: LocalCores,
        client: Any,
        checkpoint: Path | None,
        progress: bool,
    ) -> None:
        self._plan, self._stack, self._cores = plan, stack, cores
        self._client, self._progress = client, progress
        self._experiments = dict(
            enumerate(plan.experiments, plan.design.size * bool(plan.design.power))
        )
        self._store = None if checkpoint is None else Checkpoint(checkpoint, plan.fingerprint)
        self._saved = self._store.read() if self._store else {}
        self.finished: dict[Task, Sequence[Outcome]] = {}

    def run(self, counts: Mapping[int, int]) -> pd.DataFrame:
        """Bring each stage up to its count of replicates, and return all that are finished."""
        tasks = [(stage, i) for stage, count in sorted(counts.items()) for i in range(count)]
        first_round = not self.finished
        self.finished |= {task: self._saved[task] for task in tasks if task in self._saved}
        note = self._note(len(tasks)) if first_round else ""
        waiting = [task for task in tasks if task not in self.finished]
        for size in {stage for stage, _ in waiting} - set(self._experiments):
            self._experiments[size] = self._plan.stages.experiment(size)
        if waiting and self._client is not None:
            self._client = self._stack.enter_context(connected(self._client))
            if not self._client.nthreads():
                note = f"{note} The cluster has no workers yet; the study waits for one.".strip()
        with ExitStack() as stack:
            save = stack.enter_context(self._store.appending()) if self._store else None
            bar = progress_bar(len(tasks), len(self.finished), note, shown=self._progress)
            advance = stack.enter_context(bar)
            run = (
                run_on_cluster(self._experiments, waiting, self._client)
                if waiting and self._client is not None
                else self._cores.run(self._experiments, waiting)
            )
            for task, outcomes in stack.enter_context(closing(run)):
                if save:
                    save(task, outcomes)
                self.finished[task] = outcomes
                advance()
        return replicate_table(self._plan.design, self.finished)

    def _note(self, total: int) -> str:
        if self._saved and self._plan.design.power:
            return f"Carrying on: {len(self._saved):,} replicates were saved earlier."
        if self.finished:
            return (
                f"Carrying on: {len(self.finished):,} of {total:,} replicates were saved earlier."
            )
        if self._store and self._store.has_neighbours():
            return (
                "Starting afresh: the replicates saved here are for another model, data or options."
            )
        return ""
