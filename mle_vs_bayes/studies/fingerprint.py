"""A digest of everything that decides a study's replicates, the same in every process."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import astuple

import numpy as np
from pytensor.compile import SharedVariable
from pytensor.graph import Constant
from pytensor.graph.traversal import toposort
from pytensor.tensor import TensorType

from mle_vs_bayes.fit.backend.functions import Tensor
from mle_vs_bayes.studies.experiment import Experiment
from mle_vs_bayes.studies.source import Simulated


def fingerprint(experiment: Experiment, trials: Sequence[Simulated]) -> str:
    """Digest the model's graphs with their data, the truths, the options and some trial data.

    A graph does not show the Python inside a custom distribution or Op, but the trial data and
    their density do.
    """
    likelihood, density, job = experiment.likelihood, experiment.pipeline.density, experiment.job
    factors = likelihood.factors
    terms = list(factors.likelihood_terms.values())
    graphs = [
        *terms,
        *density.priors.factors.prior_terms.values(),
        likelihood.quantity_graph,
        density.space.log_jacobian,
    ]
    arrays = [
        *factors.start.values(),
        *(value for truth in job.truths for value in truth.values()),
        *(values for trial in trials for values in trial.data.values()),
        *factors.evaluate(terms, trials[0].point),
    ]
    names = [quantity.name for quantity in likelihood.quantities]
    truths, looks = [list(truth) for truth in job.truths], [look.size for look in job.looks]
    options = repr([*astuple(job.settings), names, truths, looks, job.drawn, job.stream])
    return digest([options, *_structure(graphs), *map(_content, arrays)])


def digest(parts: Iterable[str]) -> str:
    """Return one checksum for several texts."""
    return hashlib.sha256("\0".join(parts).encode(errors="backslashreplace")).hexdigest()


def _content(value: np.ndarray) -> str:
    array = np.asarray(value)
    return f"{array.dtype}{array.shape}{hashlib.sha256(array.tobytes()).hexdigest()}"


def _structure(outputs: Sequence[Tensor]) -> list[str]:
    """Digest each variable from its operation and the digests of its inputs."""
    known: dict[Tensor, str] = {}

    def of(variable: Tensor) -> str:
        if variable not in known:
            numeric = isinstance(variable.type, TensorType)
            if numeric and isinstance(variable, Constant):
                known[variable] = _content(variable.data)
            elif numeric and isinstance(variable, SharedVariable):
                known[variable] = _content(variable.get_value(borrow=True))
            else:
                known[variable] = f"{variable.name} {type(variable.type).__name__}"
        return known[variable]

    for node in toposort(outputs):
        inner = _structure(getattr(node.op, "inner_outputs", []))
        whole = digest([str(node.op), *inner, *map(of, node.inputs)])
        known |= {output: f"{whole}.{i}" for i, output in enumerate(node.outputs)}
    return [of(output) for output in outputs]
