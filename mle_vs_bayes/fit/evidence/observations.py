"""Make sure that models are of the same observations, and put them on one scale."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np

from mle_vs_bayes.annotation import annotation_of
from mle_vs_bayes.errors import InputError
from mle_vs_bayes.fit.backend.functions import Values
from mle_vs_bayes.fit.backend.graphs import inputs_of
from mle_vs_bayes.fit.model.factors import FactoredModel
from mle_vs_bayes.fit.model.families import facts, family, parameters
from mle_vs_bayes.fit.model.ranges.probes import Probe
from mle_vs_bayes.fit.model.ranges.supports import ranges_of
from mle_vs_bayes.numerics.log_density import Array

_POINT_MASSES = (
    "one gives some values a probability, as censoring or a hurdle does, where the other gives "
    "them a density. The winner would depend on the units"
)


def common_scale(models: Mapping[str, FactoredModel]) -> Mapping[str, Array | float]:
    """Return each model's log Jacobian, by observation, to the response that they share.

    Raises `InputError` unless their likelihoods are densities, or probabilities, of the same thing.
    """
    (first, one), *rest = models.items()
    for second, other in rest:
        if reason := _mismatch(one, other):
            raise _refusal(first, second, reason)
    # What a Potential is about cannot be seen.
    seen = {name: model for name, model in models.items() if not model.has_likelihood_potential}
    same = all(_same(_values(model), _values(other)) for model, other in pairwise(seen.values()))
    jacobians = dict.fromkeys(models, 0.0) if same else _jacobians(models)
    masses = {name: _point_masses(model) for name, model in seen.items()}
    for name, second in pairwise(masses):
        if not np.array_equal(masses[name], masses[second]):
            raise _refusal(name, second, _POINT_MASSES)
    return jacobians


def count_observations(model: FactoredModel) -> int:
    """Count the terms of the likelihood, or the rows of a series that PyMC gives only one."""
    if model.frequencies is not None:
        return int(model.frequencies.sum())
    terms, data = (
        model.evaluate([*model.likelihood_terms.values()], model.start),
        model.observed_values,
    )
    rows = [len(np.atleast_1d(data.get(name, 0))) for name in model.likelihood_terms]
    return sum(max(term.size, count) for term, count in zip(terms, rows, strict=True))


def _jacobians(models: Mapping[str, FactoredModel]) -> Mapping[str, Array | float]:
    """Find a column of which each model's response is a known function."""
    (first, one), *rest = models.items()
    sources = {name: _sources(model) for name, model in models.items()}
    for values, _ in sources[first]:
        found = {
            name: next((logs for raw, logs in ways if _same(raw, values)), None)
            for name, ways in sources.items()
        }
        if all(logs is not None for logs in found.values()):
            return {name: logs for name, logs in found.items() if logs is not None}
    second, other = next((n, m) for n, m in rest if not _same(_values(one), _values(m)))
    if _same(np.sort(_values(one)), np.sort(_values(other))):
        raise _refusal(first, second, "they have the same values, but not in the same order")
    raise _refusal(
        first,
        second,
        "their observed values differ. A transformed response is allowed for only where a formula "
        "makes it, as in log(y) ~ x, and only if it rises or falls throughout",
    )


def _refusal(first: str, second: str, reason: str) -> InputError:
    return InputError(f"The models {first!r} and {second!r} cannot be compared: {reason}.")


def _mismatch(one: FactoredModel, other: FactoredModel) -> str:
    if one.observed and other.observed and _kinds(one) != _kinds(other):
        return (
            "one gives counts or classes a probability, and the other gives measurements a "
            "density. The two are not on one scale"
        )
    rows = [annotation_of(model.model).row_labels for model in (one, other)]
    hint = "If they leave out different incomplete rows, remove those from the data first"
    if one.observations != other.observations:
        if one.has_likelihood_potential or other.has_likelihood_potential:
            hint = "A likelihood Potential counts one for each element, so do not sum it"
        return f"they have {one.observations:,} and {other.observations:,} observations. {hint}"
    dropped = any(annotation_of(model.model).rows_dropped for model in (one, other))
    if dropped and rows[0] is not None and rows[1] is not None and not rows[0].equals(rows[1]):
        return f"they use different rows. {hint}"
    ours, theirs = count_trials(one), count_trials(other)
    if ours is not None and theirs is not None and not np.array_equal(ours, theirs):
        return "their counts are out of different numbers of trials"
    return ""


def _kinds(model: FactoredModel) -> set[bool]:
    return {y.dtype.kind == "f" for y in model.observed_values.values()}


def _values(model: FactoredModel) -> Array:
    return np.concatenate([np.zeros(0), *(y.ravel() for y in model.observed_values.values())])


def _point_masses(model: FactoredModel) -> Array:
    """Mark the measurements that are given a probability, and not a density."""
    # At the start a density may be exactly 1, as an exponential's is at 0.
    point = next(Probe(model, [], ranges_of(model).supports).scattered([0.1]))
    return np.concatenate([_masses_of(model, name, point).ravel() for name in model.observed])


def _masses_of(model: FactoredModel, name: str, point: Values) -> Array:
    y, term = model.observed_values[name], model.likelihood_terms[name]

    def logs(values: Array) -> Array:
        return model.with_data({name: values}).evaluate([term], point)[0]

    if y.dtype.kind != "f" or (here := logs(y)).shape != y.shape:
        return np.zeros(y.shape, dtype=bool)
    size = np.abs(y).max()
    nudge = 1e-10 * np.where(y == 0, size, np.abs(y))
    found = ~np.isclose([logs(y - nudge), logs(y + nudge)], here, rtol=1e-4, atol=1e-4).any(axis=0)
    if family(model.model[name]) == "CustomDist":
        # Censoring by a flag makes no jump. Its tail area tends to 1, or takes no notice of y.
        far = [logs(y + side * 1e13 * size) for side in (-1, 1)]
        found |= np.any(np.abs([*far, logs(1e-100 * y)]) < 1e-12, axis=0)
        found |= np.any(far == here, axis=0) & np.isfinite(here)
    return found


def _same(one: Array, other: Array) -> bool:
    return one.shape == other.shape and np.allclose(one, other, rtol=1e-12, atol=0)


def count_trials(model: FactoredModel) -> Array | None:
    """Return the number of trials behind each count, if they are all binomial and it is known."""
    observed = model.model.observed_RVs
    if not observed or not all(facts(rv).trials and facts(rv).integer_range for rv in observed):
        return None
    graphs = [model.rvs_to_values(parameters(rv)[0]) for rv in observed]
    if inputs_of(graphs, model.values):
        return None
    pairs = zip(model.evaluate(graphs, model.start), model.observed_values.values(), strict=True)
    return np.concatenate([np.broadcast_to(n, y.shape).ravel() for n, y in pairs])


def _sources(model: FactoredModel) -> list[tuple[Array, Array | float]]:
    """List what a model can be read as a model of, each with the log Jacobian from there."""
    columns = annotation_of(model.model).transformed if _kinds(model) == {True} else ()
    return [(column.values, column.log_jacobian) for column in columns] + [(_values(model), 0.0)]
