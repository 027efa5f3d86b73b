"""Which priors are not known to integrate to 1, as an evidence needs them to."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mle_vs_bayes.fit.backend.graphs import inputs_of
from mle_vs_bayes.fit.evidence import notes
from mle_vs_bayes.fit.model.factors import FactoredModel
from mle_vs_bayes.fit.model.families import CUT, facts, family
from mle_vs_bayes.fit.model.priors.replacement import Priors
from mle_vs_bayes.fit.model.quantities import quantities_of
from mle_vs_bayes.fit.model.transforms import is_elementwise, natural_transform, steps_of, support


@dataclass(frozen=True)
class Unnormalised:
    """A prior with an unknown normalising constant, its `variables`, and why as a clause."""

    clause: str
    variables: tuple[str, ...]
    improper: bool = False


def unnormalised(priors: Priors) -> Iterator[Unnormalised]:
    factors = priors.factors
    for name, term in factors.prior_terms.items():
        about = tuple(inputs_of([term], factors.values))
        if name not in factors.values:
            yield Unnormalised(notes.POTENTIAL.format(name), about)
        elif _is_flat(factors, name):
            yield Unnormalised(notes.IMPROPER.format(_label(priors, name)), about, improper=True)
        elif family(factors.model[name]) == "CustomDist":
            yield Unnormalised(notes.CUSTOM.format(_label(priors, name)), about)
        elif not facts(kind := family(factors.model[name])).normalised:
            yield Unnormalised(notes.NO_CONSTANT.format(kind), about)
        elif _is_confined(factors, name):
            yield Unnormalised(notes.CONFINED.format(_label(priors, name)), about)


def _label(priors: Priors, name: str) -> str:
    """Name a variable as the table does, where it stands for one row."""
    if (block := priors.blocks.get(name)) is None:
        return name
    rows = quantities_of(priors.original, block.variable)
    return rows[block.indices[0]].name if len(block.indices) == 1 else block.variable


def _is_flat(factors: FactoredModel, name: str) -> bool:
    """Is its distribution flat, or a part of it, as a random walk's first value may be?"""
    rv = factors.model[name]
    parts = [t for t in rv.owner.inputs if t.owner and t not in factors.model.basic_RVs]
    return any(facts(dist).improper for dist in (rv, *parts))


def _is_confined(factors: FactoredModel, name: str) -> bool:
    """Does a variable's transform keep it from some of its distribution's support?"""
    rv = factors.model[name]
    transform = factors.model.rvs_to_transforms[rv]
    if transform is None:
        return False
    cut = family(rv) == CUT
    natural = [] if cut else [step.name for step in steps_of(natural_transform(rv))]
    if not is_elementwise(transform):
        return [step.name for step in steps_of(transform)] != natural
    if cut:
        return False
    graphs = [factors.rvs_to_values(end) for end in (*support(rv), *support(rv, transform))]
    ends = factors.evaluate(graphs, factors.start)
    return not np.array_equal(ends[:2], ends[2:])
