"""Carry draws between a model's own parameters and the variables that replaced priors are on."""

from mle_vs_bayes.fit.backend.functions import Values
from mle_vs_bayes.fit.model.priors.replacement import Priors


def joined_draws(priors: Priors, draws: Values) -> Values:
    """Join draws of the variables that these priors are on into the original parameters."""
    values = priors.original.values
    names = list(dict.fromkeys(block.variable for block in priors.blocks.values()))
    graphs = [priors.rewrite_graph(values[name]) for name in names]
    joined = dict(
        zip(names, priors.factors.over_draws(graphs, draws) if names else (), strict=True)
    )
    return {name: joined[name] if name in joined else draws[name] for name in values}


def split_draws(priors: Priors, draws: Values) -> Values:
    """Split draws of the original parameters among the variables that these priors are on."""
    split = {}
    for name in priors.factors.values:
        block, shape = priors.blocks.get(name), priors.factors.start[name].shape
        whole = draws[block.variable if block else name]
        part = whole.reshape(len(whole), -1)[:, list(block.indices)] if block else whole
        split[name] = part.reshape(len(whole), *shape)
    return split
