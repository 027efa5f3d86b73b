"""Which priors are defaults for estimating, whose width would decide a Bayes factor."""

from mle_vs_bayes.annotation import annotation_of
from mle_vs_bayes.fit.model.families import family
from mle_vs_bayes.fit.model.quantities import Quantity, quantities_of
from mle_vs_bayes.fit.pipeline import Pipeline

# A default that is spread over the whole of a bounded range, as a coin's is, has no width to
# choose, and is the conventional prior for testing too.
_BOUNDED = ("Beta", "Categorical", "Dirichlet", "Uniform")


def wide_defaults(pipeline: Pipeline) -> list[Quantity]:
    """List the parameters whose prior is a wide default, ours or Bambi's."""
    model = pipeline.likelihood.factors.model
    return [row for row in _rows(pipeline, True) if family(model[row.variable]) not in _BOUNDED]


def bounded_defaults(pipeline: Pipeline) -> list[Quantity]:
    """List the parameters whose default prior serves for testing too."""
    model = pipeline.likelihood.factors.model
    return [row for row in _rows(pipeline, True) if family(model[row.variable]) in _BOUNDED]


def given_priors(pipeline: Pipeline) -> list[Quantity]:
    """List the parameters whose prior the user gave, in the model or in place of a default."""
    return _rows(pipeline, False)


def _rows(pipeline: Pipeline, default: bool) -> list[Quantity]:
    factors, chosen = pipeline.likelihood.factors, pipeline.priors.replaced
    about = annotation_of(factors.model)

    def is_default(row: Quantity) -> bool:
        automatic = about.default_priors or row.variable in about.default_variables
        return automatic and (row.variable, row.index) not in chosen

    names = pipeline.likelihood.parameters
    return [q for name in names for q in quantities_of(factors, name) if is_default(q) == default]
