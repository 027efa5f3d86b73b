"""Simulate data from a model, refit both ways, and count."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from mle_vs_bayes import defaults
from mle_vs_bayes.errors import InputError
from mle_vs_bayes.fit.model.adapters.bambi_models import AnyModel
from mle_vs_bayes.fit.model.adapters.prior_objects import PriorLike
from mle_vs_bayes.render.page.templating import fill
from mle_vs_bayes.render.study.naming import in_words
from mle_vs_bayes.render.study.tables import leading_table
from mle_vs_bayes.render.study.verdict import verdict_block
from mle_vs_bayes.render.study.view import View
from mle_vs_bayes.results.settings import Settings
from mle_vs_bayes.results.study import StudyDesign
from mle_vs_bayes.results.study_tables import at_the_stop, sizes_table, summary_table
from mle_vs_bayes.studies.execution.running import run_plan
from mle_vs_bayes.studies.options import Options
from mle_vs_bayes.studies.plan import make_plan


@dataclass(frozen=True, repr=False, eq=False)
class Study:
    """What each kind of interval and estimate delivered over repeated samples.

    Attributes
    ----------
    design
        The model, the truth and the options.
    replicates
        A row for each replicate, parameter and method, with the columns `truth`, `estimate`,
        `lower`, `upper`, `covered`, `status` and `problem`. A sweep adds `n` or `swept`, and a null
        adds `excludes`. With looks, each row is that of its stop, at `look` and the size `n_used`.

        The status is the MLE's or the sampler's, or else `no standard error`, `end not found`,
        `unsimulated` (a truth from the prior that gave no data) or `unsampled` (the search of the
        likelihood broke down first). `problem` says why a fit broke down.
    looks
        With looks, the same for every look, as if nothing had stopped.
    """

    design: StudyDesign
    replicates: pd.DataFrame
    looks: pd.DataFrame | None = None

    def summary(self) -> pd.DataFrame:
        """Return coverage, width, bias and RMSE, indexed by parameter and method.

        A sweep adds a last level: ``n`` for the sample size, or ``swept`` for the true value.

        Notes
        -----
        `coverage`, `coverage_mcse`
            The share of all `replicates` whose interval held the truth, and its standard error.
        `mean_width`
            The mean over intervals with two finite ends.
        `bias`, `bias_mcse`, `rmse`
            The mean of the finite estimates' errors, its standard error, and the root mean square.
        `too_low`, `too_high`
            Intervals that lay wholly below, or above, the truth.
        `no_interval`
            Replicates with no interval, such as a Wald interval at a boundary or a sampler that
            failed its checks. Each is a miss.
        `unbounded`, `no_estimate`
            Intervals with an infinite end, and estimates that are infinite or missing. The averages
            leave these out.
        `not_ok`
            Replicates whose status is neither `ok` nor `latent`.
        `power`, `power_mcse`
            With a null, the share of replicates whose interval excludes it, and its standard error.
        `mean_n`
            With looks, the average size at the stop. Every other column is then of the stop too.

        An `approximate` MLE counts like an ordinary one, and the report says that it is Laplace's
        approximation. A `latent` row is a group effect, which has no MLE: its `wald` and `profile`
        rows have a coverage of NaN and count as no miss. Its credible interval is left out of the
        verdict and the figures, unless the study has no other rows.
        """
        return summary_table(self.replicates)

    def sizes_needed(self) -> pd.DataFrame:
        """Return the size `n` that gives the `power` asked for, indexed by parameter and method.

        Notes
        -----
        `n_lb` and `n_ub` are its 95% Monte Carlo interval. The `status` is one of these:

        `ok`
            The size was found.
        `smallest`
            The least size that can be fitted is enough.
        `prior alone`
            The prior leaves no room for the null, as at the edge of a range, so `n` is 0.
        `at the null`
            The truth is the null, or the prior draws it too often. `n` is infinite, as below.
        `too large`
            It takes more than 100,000 rows, or 10 million trials.
        `no interval`
            The method too often gives no interval.
        """
        if not self.design.power:
            raise InputError("This study searched for no size. Run it with power=0.8 and null=.")
        return sizes_table(self.design)

    def verdict(self) -> list[str]:
        """Return the answer in plain sentences."""
        return verdict_block(in_words(self._view)).as_text()

    def save(self, out: str | Path) -> None:
        """Write the report, the summary and every replicate to a folder."""
        from mle_vs_bayes.render.study.report import save

        save(self._view, Path(out))

    @property
    def _view(self) -> View:
        return View.of_study(self.design, self.replicates, self.looks)

    def __repr__(self) -> str:
        table = self.sizes_needed() if self.design.power else self.summary().iloc[:, :6]
        return "\n\n".join([*self.verdict(), table.to_string()])

    def _repr_html_(self) -> str:
        view = in_words(self._view)
        return fill("notebook.html", verdict=verdict_block(view), table=leading_table(view))


def study(
    model: AnyModel | Callable[[int], AnyModel],
    *,
    truth: Mapping[str, Any] | str | None = None,
    replicates: int = defaults.REPLICATES,
    sizes: Sequence[int] | None = None,
    sweep: Mapping[str, Sequence[float]] | None = None,
    null: Mapping[str, float] | None = None,
    power: float | None = None,
    unit: str | None = None,
    looks: int = 1,
    priors: Mapping[str, PriorLike] | None = None,
    var_names: Sequence[str] | None = None,
    derived: Mapping[str, str] | None = None,
    potentials: Mapping[str, str] | None = None,
    bounds: Mapping[str, tuple[float, float]] | None = None,
    latent: Sequence[str] | None = None,
    start: Mapping[str, Any] | None = None,
    ci_prob: float = defaults.CI_PROB,
    seed: int = defaults.SEED,
    draws: int = defaults.STUDY_DRAWS,
    chains: int = defaults.STUDY_CHAINS,
    workers: int | None = None,
    client: Any = None,
    checkpoint: str | Path | None = None,
    progress: bool = True,
) -> Study:
    """Simulate data sets from a model, fit each as `compare` does, and count the hits.

    Predictors stay as they are, and so do priors that took their scale from the data. The model is
    not changed.

    Parameters
    ----------
    model
        Any PyMC or Bambi model whose observed variables can be drawn from. With `sizes` or `power`
        it may be a function that builds the model for n observations.
    truth
        True values by row or variable name, such as ``{"p": 0.05}``; a parameter left out takes
        the MLE of the model's data. ``"prior"``, as the whole truth or as the value of a variable
        or of a row in `priors`, draws it from the prior for each replicate. So are group effects
        that are left out.
    replicates
        The number of data sets, at each point of a sweep; in a search, near each answer.
    sizes
        Sample sizes to sweep: the trials of a single count, or else rows or groups.
    sweep
        One parameter and the true values to sweep, such as ``{"p": [0.1, 0.2, 0.3]}``.
    null
        Values by row, such as ``{"treated": 0}``. The summary gains their `power`: how often each
        interval excludes its value. With a truth drawn from the prior, that is assurance.
    power
        Search for the size at which each method has this power, such as 0.8.
    unit
        A grouping column, such as ``"subject"``, whose groups a size counts; or ``"rows"``.
    looks
        Analyse each replicate at this many evenly spaced sizes, and stop each method at its first
        interval that excludes the null.
    priors, var_names, derived, potentials, bounds, latent, start, ci_prob, draws, chains
        As in `compare`, for every replicate.
    seed
        Fixes every number, however many workers there are.
    workers
        The number of local processes. By default, as many cores as the work repays.
    client
        A Dask ``Client``, or a scheduler's address, to run on a cluster.
    checkpoint
        A folder that keeps each finished replicate. The same study carries on from them.
    progress
        Whether to show a progress bar in a terminal or notebook.

    Raises
    ------
    InputError
        Before any replicate, if the truth is out of range, data cannot be simulated from the
        model, or an option cannot be used.
    """
    names = [var_names] if isinstance(var_names, str) else var_names
    settings = Settings(
        priors=dict(priors or {}),
        var_names=None if names is None else list(names),
        potentials=dict(potentials or {}),
        start=dict(start or {}),
        ci_prob=ci_prob,
        seed=seed,
        draws=draws,
        chains=chains,
        bounds=bounds,
        latent=latent,
        derived=derived,
    )
    options = Options(truth, replicates, sizes, sweep, null, power, unit, looks)
    plan = make_plan(model, settings, options)
    folder = None if checkpoint is None else Path(checkpoint)
    design, table = run_plan(
        plan, workers=workers, client=client, checkpoint=folder, progress=progress
    )
    return Study(design, at_the_stop(design, table), table if design.looks > 1 else None)
