"""The steps before any fit: check the options, take the model apart, and quieten the libraries."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from numbers import Integral, Real

import numpy as np
import pymc as pm
from numba import NumbaWarning
from threadpoolctl import threadpool_limits

from mle_vs_bayes.errors import InputError
from mle_vs_bayes.fit.anatomy import Anatomy
from mle_vs_bayes.fit.likelihood import Likelihood
from mle_vs_bayes.fit.rows import select_rows
from mle_vs_bayes.fit.surgery import potential_roles, private_copy

DRAWS_RANGE = (100, 100_000)


def check_options(*, ci_prob: float, seed: int, draws: int = DRAWS_RANGE[0]) -> None:
    if not (isinstance(ci_prob, Real) and 0 < ci_prob < 1):
        raise InputError(f"ci_prob must lie between 0 and 1, such as 0.95, but it is {ci_prob!r}.")
    if not (isinstance(seed, Integral) and 0 <= seed < 2**63):
        raise InputError(f"seed must be a whole number, 0 or more, but it is {seed!r}.")
    least, most = DRAWS_RANGE
    if not (isinstance(draws, Integral) and least <= draws <= most):
        raise InputError(f"draws must be a whole number from {least} to {most:,}, not {draws!r}.")


def likelihood_of(
    model: pm.Model,
    var_names: Sequence[str] | None,
    potentials: Mapping[str, str] | None,
    *,
    repeated: bool = False,
) -> Likelihood:
    """Take apart a private copy of the model."""
    copy = private_copy(model)
    anatomy = Anatomy(copy, potential_roles(copy, potentials))
    return Likelihood(anatomy, select_rows(anatomy, var_names), repeated=repeated)


@contextmanager
def fitting() -> Iterator[None]:
    """The conditions that the fits run under.

    Searches visit overflowing points on purpose and test for them. BLAS gets one thread, since its
    threads slow small products and compete with the chains. A caller's `with model:` is hidden.
    """
    with (
        np.errstate(all="ignore"),
        threadpool_limits(1, user_api="blas"),
        warnings.catch_warnings(),
        pm.Model(model=None),
    ):
        warnings.simplefilter("ignore", NumbaWarning)
        warnings.filterwarnings("ignore", "Numba will use object mode")
        # That is about PyTensor's C backend, which the fits do not use.
        warnings.filterwarnings("ignore", "PyTensor could not link to a BLAS")
        yield
