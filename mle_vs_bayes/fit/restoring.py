"""Join a saved result to its model again: a built-in one from the recipe, or the user's own."""

from dataclasses import replace

import numpy as np
import pymc as pm
import xarray as xr

from mle_vs_bayes.annotation import annotate
from mle_vs_bayes.errors import InputError
from mle_vs_bayes.fit.evidence.fitted import Fitted
from mle_vs_bayes.fit.joining import Joined, predictions_of
from mle_vs_bayes.fit.likelihood.strata import strata_of
from mle_vs_bayes.fit.mle.fit import MLEFit
from mle_vs_bayes.fit.pipeline import Pipeline, prepare
from mle_vs_bayes.fit.posterior.given.reading import read_draws
from mle_vs_bayes.fit.posterior.given.records import check_records
from mle_vs_bayes.fit.sampling.draws import Draws
from mle_vs_bayes.inputs.files.options import AS_FOUND
from mle_vs_bayes.inputs.model_files.build import build_file
from mle_vs_bayes.inputs.model_files.naming import Naming
from mle_vs_bayes.inputs.model_files.rebuilding import parts_of
from mle_vs_bayes.results.comparison import Findings
from mle_vs_bayes.results.recipe import Recipe

# Two searches for one maximum agree to this much in the log-likelihood.
SAME_MAXIMUM = 1e-3


def rebuilt(findings: Findings, recipe: Recipe) -> pm.Model:
    """Build a built-in model on the saved columns, and tell it what their file had told it."""
    assert recipe.build is not None
    about, (file, table) = findings.description, parts_of(recipe.build)
    naming = Naming(reference=recipe.build.reference)
    return annotate(
        build_file(file, table, AS_FOUND, recipe.build.options, naming),
        title=about.title,
        rename=about.names,
        levels=about.levels,
        intro=about.intro,
        source=about.source,
        notes=about.notes,
        summary_rows=about.summary_rows,
        rows_dropped=about.rows_dropped - len(about.summary_rows),
        recipe=recipe.command,
        build=recipe.build,
    )


def restore(model: pm.Model, findings: Findings, tree: xr.DataTree, recipe: Recipe) -> Joined:
    """Find the maximum again, and raise `InputError` unless it and the draws are the saved ones."""
    settings = replace(recipe.settings, priors={}) if recipe.unsaved("priors") else recipe.settings
    pipeline, draws = prepare(model, settings), {}
    if "posterior" in tree:
        given = read_draws(tree, pipeline.likelihood.factors)
        check_records(given, pipeline.priors, {})
        draws = dict(given.parameters)
    sampling = findings.posterior.sampling
    fitted = Fitted(pipeline, _maximum(pipeline, findings, recipe), Draws(sampling))
    predictions = predictions_of(fitted, draws if sampling.status == "ok" else {})
    return Joined(model, recipe, findings, tree, fitted, predictions)


def _maximum(pipeline: Pipeline, findings: Findings, recipe: Recipe) -> MLEFit:
    """The intervals are most of the work, and they were saved."""
    saved = findings.mle

    def is_saved(mle: MLEFit) -> bool:
        found = mle.result
        rows = [e.name for e in found.estimates] == [e.name for e in saved.estimates]
        heights = found.log_likelihood, saved.log_likelihood
        return rows and bool(np.isclose(*heights, rtol=0, atol=SAME_MAXIMUM, equal_nan=True))

    mle = pipeline.maximise(intervals=False)
    if not is_saved(mle):  # It may have taken a profile to find the highest peak.
        if is_saved(mle := pipeline.maximise()):
            return mle
        raise InputError(
            "This is not the model that was saved: it has other rows, or another maximum of the "
            "likelihood. Give the same model on the same data, or run compare again."
        )
    bounded = mle.quadratic is not None and np.isfinite(saved.log_likelihood)
    strata = strata_of(pipeline.likelihood, mle.quadratic) if mle.quadratic and bounded else None
    return replace(mle, result=saved, strata=strata, ends=recipe.ends)
