"""Swap priors by name: for a whole variable, or for exactly the quantity in one row."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pytensor.tensor as pt
from pymc.model.fgraph import model_deterministic
from pytensor.tensor.random.op import RandomVariable

from mle_vs_bayes.errors import InputError
from mle_vs_bayes.fit.backend.functions import Tensor, Values
from mle_vs_bayes.fit.backend.graphs import substitute
from mle_vs_bayes.fit.model.factors import FactoredModel
from mle_vs_bayes.fit.model.families import describe, parameters
from mle_vs_bayes.fit.model.priors.blocks import PriorBlock, kept_block, replaced_block
from mle_vs_bayes.fit.model.priors.text import Prior
from mle_vs_bayes.fit.model.quantities import named_rows
from mle_vs_bayes.fit.model.ranges.supports import ranges_of
from mle_vs_bayes.fit.model.surgery import Replacement, free_variable, replace_priors
from mle_vs_bayes.fit.model.transforms import is_tied


@dataclass(frozen=True)
class Priors:
    """The model under one set of priors, beside the `original` that has the likelihood."""

    original: FactoredModel
    factors: FactoredModel
    blocks: Mapping[str, PriorBlock] = field(default_factory=dict)
    chosen: Mapping[str, Prior] = field(default_factory=dict)
    # Whether the posterior has been found proper already, in spite of any flat priors.
    proper: bool = False
    # A variable that the posterior is to take on its own scale, with no transform.
    untransformed: str = ""

    @property
    def replaced(self) -> set[tuple[str, int]]:
        """The elements of the original parameters whose priors were replaced."""
        named = named_rows(self.original, self.chosen, "prior").values()
        return {(row.variable, row.index) for rows in named for row in rows}

    def rewrite_graph(self, tensor: Tensor) -> Tensor:
        """Rewrite a function of the original parameters as a function of this model's."""
        if self.factors is self.original:
            return tensor
        return substitute(
            tensor, {v: self.factors.expression(n) for n, v in self.original.values.items()}
        )

    def split_point(self, point: Values) -> dict[str, np.ndarray]:
        """Split values of the original parameters among this model's."""
        return {
            name: np.ravel(point[self.blocks[name].variable])[
                list(self.blocks[name].indices)
            ].reshape(self.factors.start[name].shape)
            if name in self.blocks
            else point[name]
            for name in self.factors.values
        }

    def locate(self, variable: str, index: int) -> tuple[str, int]:
        """Find the free variable, and the element of it, that stands for an original element."""
        for block in self.blocks.values():
            if block.variable == variable and index in block.indices:
                return block.name, block.indices.index(index)
        return variable, index

    def texts(self, variable: str) -> list[str]:
        """Write out the prior of each element of one of the original parameters."""
        model = self.original.model
        texts = describe(model[variable], model, self.original.start[variable].shape)
        for block in self.blocks.values():
            if block.variable == variable:
                for index, text in zip(block.indices, block.texts, strict=False):
                    texts[index] = text
        return texts


def with_priors(original: FactoredModel, priors: Mapping[str, Prior]) -> Priors:
    """Replace the named priors, and truncate each prior to the model's domain and stated bounds.

    `Flat()` is flat over the likelihood's range. The original model, and so the MLE, is unchanged.
    """
    chosen = _by_element(original, priors)
    blocks: dict[str, list[PriorBlock]] = {}
    for variable in original.values:
        names = chosen.get(variable, {})
        if not (names or ranges_of(original).cuts_prior(variable)):
            continue
        blocks[variable] = [
            replaced_block(
                original,
                variable,
                tuple(index for index in sorted(names) if names[index] == name),
                name,
                priors[name],
            )
            for name in dict.fromkeys(names.values())
        ]
        if rest := tuple(i for i in range(original.start[variable].size) if i not in names):
            blocks[variable].append(kept_block(original, variable, rest))
    if not blocks:
        return Priors(original, original)
    model = replace_priors(
        original.model,
        {name: _assemble(parts, original.start[name].shape) for name, parts in blocks.items()},
    )
    by_name = {block.name: block for parts in blocks.values() for block in parts}
    for rv in model.free_RVs:
        start = by_name[rv.name].start if rv.name in by_name else original.start[rv.name]
        model.set_initval(rv, start)
    return Priors(
        original, FactoredModel(model, original.roles, observed=original.observed), by_name, priors
    )


def _by_element(original: FactoredModel, priors: Mapping[str, Prior]) -> dict[str, dict[int, str]]:
    """For each variable, say under which name each of its elements has a new prior."""
    model = original.model
    chosen: dict[str, dict[int, str]] = {}
    for name, rows in named_rows(original, priors, "prior").items():
        variable, indices = rows[0].variable, [row.index for row in rows]
        # One component of a simplex cannot be flat alone.
        if priors[name].family == "Flat" and is_tied(model, model[variable]):
            indices = list(range(original.start[variable].size))
        chosen.setdefault(variable, {}).update(dict.fromkeys(indices, name))
    return chosen


def _assemble(blocks: list[PriorBlock], shape: tuple[int, ...]) -> Replacement:
    """Return the replacement that joins the pieces back into one variable with the old name."""

    def replacement(old: Tensor, dims: tuple[str, ...]) -> Tensor:
        first = blocks[0]
        if len(blocks) == 1:
            return free_variable(first.dist, first.variable, first.transform, dims)
        parts = [
            free_variable(
                _elements(old, shape, block) if block.dist is None else block.dist,
                block.name,
                block.transform,
            )
            for block in blocks
        ]
        order = np.argsort([index for block in blocks for index in block.indices])
        return model_deterministic(
            pt.concatenate(parts)[order].reshape(shape), first.variable, *dims
        )

    return replacement


def _elements(dist: Tensor, shape: tuple[int, ...], block: PriorBlock) -> Tensor:
    """Return the distribution of some elements of an elementwise distribution."""
    op, chosen = dist.owner.op, np.array(block.indices)
    try:
        arguments = [pt.broadcast_to(p, shape).ravel()[chosen] for p in parameters(dist)]
        if isinstance(op, RandomVariable):
            rng = pt.random.shared_rng(seed=None)
            return op.make_node(rng, (len(chosen),), *arguments).outputs[1]
        return op.rebuild_rv(*arguments, size=(len(chosen),))
    except (TypeError, ValueError, AttributeError, NotImplementedError) as error:
        raise InputError(
            f"The prior of {block.variable!r} cannot be split. Give one for all of its elements."
        ) from error
