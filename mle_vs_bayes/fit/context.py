"""The steps before any fit: check the options, take the model apart, and quieten the libraries."""

import gc
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from numbers import Integral, Real

import numpy as np
import pymc as pm
from numba import NumbaWarning
from threadpoolctl import ThreadpoolController

from mle_vs_bayes import defaults
from mle_vs_bayes.errors import InputError
from mle_vs_bayes.fit.likelihood.compiled import Likelihood
from mle_vs_bayes.fit.model.factors import FactoredModel
from mle_vs_bayes.fit.model.quantities import select_quantities
from mle_vs_bayes.fit.model.surgery import potential_roles, private_copy

DRAWS_RANGE = (100, 100_000)
CHAINS_RANGE = (2, 32)


def check_options(
    *, ci_prob: float, seed: int, draws: int = defaults.DRAWS, chains: int = defaults.CHAINS
) -> None:
    if not (isinstance(ci_prob, Real) and 0 < ci_prob < 1):
        raise InputError(f"ci_prob must lie between 0 and 1, such as 0.95, but it is {ci_prob!r}.")
    if not (isinstance(seed, Integral) and 0 <= seed < 2**63):
        raise InputError(f"seed must be a whole number, 0 or more, but it is {seed!r}.")
    for name, count, (least, most) in (
        ("draws", draws, DRAWS_RANGE),
        ("chains", chains, CHAINS_RANGE),
    ):
        if not (isinstance(count, Integral) and least <= count <= most):
            raise InputError(
                f"{name} must be a whole number from {least} to {most:,}, not {count!r}."
            )


def likelihood_of(
    model: pm.Model,
    var_names: Sequence[str] | None,
    potentials: Mapping[str, str] | None,
    *,
    repeated: bool = False,
) -> Likelihood:
    """Take apart a private copy of the model."""
    copy = private_copy(model)
    factors = FactoredModel(copy, potential_roles(copy, potentials))
    return Likelihood(factors, select_quantities(factors, var_names), repeated=repeated)


@cache
def _thread_pools() -> ThreadpoolController:
    """Finding the loaded libraries takes milliseconds, which a study would pay every replicate."""
    return ThreadpoolController()


@contextmanager
def _rarer_garbage_collection() -> Iterator[None]:
    """Graphs are many small objects, and each collection walks all that PyMC has imported."""
    usual = gc.get_threshold()
    gc.set_threshold(max(usual[0], 100_000))
    try:
        yield
    finally:
        gc.set_threshold(*usual)


@contextmanager
def fitting() -> Iterator[None]:
    """The conditions that the fits run under.

    Searches visit overflowing points on purpose and test for them. BLAS gets one thread, since its
    threads slow small products and compete with the chains. A caller's `with model:` is hidden.
    """
    with (
        np.errstate(all="ignore"),
        _thread_pools().limit(limits=1, user_api="blas"),
        _rarer_garbage_collection(),
        warnings.catch_warnings(),
        pm.Model(model=None),
    ):
        warnings.simplefilter("ignore", NumbaWarning)
        warnings.filterwarnings("ignore", "Numba will use object mode")
        # That is about PyTensor's C backend, which the fits do not use.
        warnings.filterwarnings("ignore", "PyTensor could not link to a BLAS")
        yield
