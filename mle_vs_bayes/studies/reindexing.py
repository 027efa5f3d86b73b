"""A model's graph for another choice of its rows, and of the group effects that go with them."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cache

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.distributions.shape_utils import change_dist_size
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorType
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.subtensor import AdvancedSubtensor

from mle_vs_bayes.fit.backend.functions import Tensor, constant
from mle_vs_bayes.fit.backend.graphs import inputs_of
from mle_vs_bayes.fit.model.factors import FactoredModel
from mle_vs_bayes.fit.model.families import parameters

# How PyTensor and PyMC refuse a graph that they cannot rebuild at another shape.
CANNOT_REBUILD = (NotImplementedError, ValueError, TypeError, AssertionError, IndexError)

type Shapes = Callable[[Tensor], tuple[int, ...]]


def shapes() -> Shapes:
    """Return a function that finds each tensor's shape once."""
    return cache(lambda tensor: tuple(map(int, constant(tensor.shape))))


@dataclass(frozen=True, eq=False)
class Selection:
    """The `chosen` among `available` rows or groups, and the new unit that each belongs to."""

    available: int
    chosen: np.ndarray
    units: np.ndarray

    @classmethod
    def of_all(cls, count: int) -> "Selection":
        """Choose every row once, each as a unit of its own."""
        return cls(count, np.arange(count), np.arange(count))

    def of_groups(self, index: np.ndarray, count: int) -> tuple["Selection", np.ndarray]:
        """Give each new unit its own copies of its groups. Return those, and the new index."""
        pairs = self.units * count + index[self.chosen] % count
        distinct, positions = np.unique(pairs, return_inverse=True)
        return Selection(count, distinct % count, distinct // count), positions


class Reindexing:
    """Rewrites tensors that have an element for each row. The `growing` effects follow the rows.

    The choice is made as far down the graph as it can be, so that a link function stays next to
    its distribution, and one observed variable can follow the new rows of another.

    Attributes
    ----------
    effects
        For each growing variable that was reached, the new one, its selection and the axis of that.
    """

    def __init__(self, factors: FactoredModel, growing: Collection[str], shape: Shapes) -> None:
        self._model, self._shape = factors.model, shape
        self._observed = {rv.name: rv for rv in factors.model.observed_RVs}
        self._growing = {name: factors.model[name] for name in growing}
        self._taken: dict[tuple[Tensor, int, bytes], Tensor] = {}
        self._leaves: list[tuple[Tensor, Selection]] = []
        self.effects: dict[str, tuple[Tensor, Selection, int]] = {}

    def take(self, tensor: Tensor, selection: Selection, axis: int = 0) -> Tensor:
        """Return the chosen elements along an axis, or raise one of `CANNOT_REBUILD`."""
        key = tensor, axis, selection.chosen.tobytes()
        if key not in self._taken:
            self._taken[key] = self._rewritten(tensor, selection, axis)
        return self._taken[key]

    def columns(self) -> list[np.ndarray]:
        """Return the data behind what was taken, such as predictors, for the chosen elements."""
        found = {}
        for leaf, selection in self._leaves:
            for data in ancestors([leaf], blockers=self._model.free_RVs):
                if data.owner is None and isinstance(data.type, TensorType) and data.ndim:
                    values = data.data if hasattr(data, "data") else data.get_value()
                    if len(values) == selection.available:
                        found[data] = values[selection.chosen].reshape(len(selection.chosen), -1)
        return list(found.values())

    def _rewritten(self, tensor: Tensor, selection: Selection, axis: int) -> Tensor:
        node, grows = tensor.owner, bool(inputs_of([tensor], self._growing))
        if tensor in self._growing.values():
            new = self._distribution(tensor, selection, axis)
            self.effects[tensor.name] = new, selection, axis
            return new
        op = None if node is None or tensor in self._model.free_RVs else node.op
        if isinstance(op, RandomVariable | SymbolicRandomVariable):
            return self._distribution(tensor, selection, axis)
        follows = inputs_of([tensor], self._observed)
        if tensor.type.shape[axis] == 1 and not follows:
            return tensor
        if isinstance(op, Elemwise):
            return op(*(self.take(part, selection, axis) for part in node.inputs))
        if isinstance(op, DimShuffle) and op.new_order[axis] != "x":
            return op(self.take(node.inputs[0], selection, op.new_order[axis]))
        if not follows and not (grows and op):
            self._leaves.append((tensor, selection))
            return pt.take(tensor, selection.chosen, axis=axis)
        if isinstance(op, AdvancedSubtensor) and not inputs_of(node.inputs[:1], self._observed):
            return self._looked_up(tensor, selection)
        if follows:
            raise NotImplementedError("A row may depend on other rows.")
        # A product, a slice or a sum along another axis. The caller checks what comes of this.
        parts = [self._along_its_length(part, selection, axis) for part in node.inputs]
        return node.op.make_node(*parts).outputs[tensor.index]

    def _along_its_length(self, part: Tensor, selection: Selection, axis: int) -> Tensor:
        lengths = self._shape(part) if isinstance(part.type, TensorType) else ()
        axes = [i for i, length in enumerate(lengths) if length == selection.available]
        return self.take(part, selection, axis if axis in axes else axes[0]) if axes else part

    def _looked_up(self, tensor: Tensor, selection: Selection) -> Tensor:
        """Rewrite ``table[index]``. A table of growing effects gets the new units' groups."""
        op, (table, *indices) = tensor.owner.op, tensor.owner.inputs
        if not inputs_of([table], self._growing):
            return op(table, *(self.take(i, selection) if i.ndim else i for i in indices))
        (position,) = (i for i, index in enumerate(indices) if index.ndim)
        axis = op.idx_list.index(position)
        groups, index = selection.of_groups(constant(indices[position]), self._shape(table)[axis])
        indices[position] = pt.constant(index)
        return op(self.take(table, groups, axis), *indices)

    def _distribution(self, rv: Tensor, selection: Selection, axis: int) -> Tensor:
        op, given = rv.owner.op, parameters(rv)
        batch = rv.ndim - op.ndim_supp
        size = list(self._shape(rv)[:batch]) if batch > 1 else [0] * batch
        size[axis] = len(selection.chosen)
        cores = getattr(op, "ndims_params", None) or [0] * len(given)
        arguments = [
            self.take(tensor, selection, axis) if tensor.ndim - core == batch else tensor
            for tensor, core in zip(given, cores, strict=True)
        ]
        if all(new is old for new, old in zip(arguments, given, strict=True)):
            return change_dist_size(rv, size)
        if isinstance(op, RandomVariable):
            return op.make_node(rv.owner.inputs[0], size, *arguments).outputs[1]
        return op.rebuild_rv(*arguments, size=size)
