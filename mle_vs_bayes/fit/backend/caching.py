"""Caches for what is compiled once for a model, or computed once for a data set."""

from collections.abc import Callable, Hashable
from functools import wraps
from typing import Any

from mle_vs_bayes.fit.backend.functions import Data, shared_inputs


class ModelCache:
    """A base for objects whose shallow copies, for other data, share what is compiled."""

    def __init__(self) -> None:
        self.compiled: dict[Hashable, Any] = {}


def once_per_model[**P, T](compute: Callable[P, T]) -> Callable[P, T]:
    """Cache a function of a `ModelCache` and of hashable arguments, which must not read data."""

    @wraps(compute)
    def cached(owner: ModelCache, *arguments: Hashable) -> T:
        if (key := (compute.__module__, compute.__qualname__, *arguments)) not in owner.compiled:
            owner.compiled[key] = compute(owner, *arguments)  # type: ignore[arg-type, call-arg]
        return owner.compiled[key]

    return cached  # type: ignore[return-value]


def per_model[T](method: Callable[[Any], T]) -> Any:
    """The same, as a property."""
    return property(once_per_model(method))


def per_data[T](outputs: Any, compute: Callable[[Data], T]) -> Callable[[Data], T]:
    """Keep what `compute` last gave, for as long as the data that `outputs` read are the same."""
    read = shared_inputs(outputs)
    last: list[Any] = []

    def cached(data: Data) -> T:
        arrays = [data.get(shared) for shared in read]
        if not last or any(new is not old for new, old in zip(arrays, last[0], strict=True)):
            last[:] = arrays, compute(data)
        return last[1]

    return cached
