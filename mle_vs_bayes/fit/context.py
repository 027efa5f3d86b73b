"""The settings that the fits run under, which are put back afterwards."""

import gc
import logging
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np
import pymc as pm
import pytensor
from scipy.integrate import ODEintWarning
from threadpoolctl import ThreadpoolController

from mle_vs_bayes.fit.backend.functions import ignore_compiler_warnings

_TURN = threading.RLock()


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
def _silenced(name: str) -> Iterator[None]:
    logger = logging.getLogger(name)
    usual = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(usual)


@cache
def _reuse_freed_arrays() -> None:
    """Once glibc has freed a large block, it stops handing smaller ones back to the system.

    Until then every array of a megabyte costs more in page faults than in arithmetic.
    """
    np.empty(4_000_000)


@contextmanager
def fitting() -> Iterator[None]:
    """The conditions that the fits run under.

    Searches visit overflowing points on purpose and test for them. BLAS gets one thread, since its
    threads slow small products and compete with the chains. A caller's `with model:` is hidden.
    No C++ compiler is used, as `pm.find_MAP` would use one for a softmax or a simplex.
    These settings are the whole process's, so threads take turns.
    """
    _reuse_freed_arrays()
    with (
        _TURN,
        np.errstate(all="ignore"),
        _thread_pools().limit(limits=1, user_api="blas"),
        _rarer_garbage_collection(),
        warnings.catch_warnings(),
        _silenced("better_optimize"),  # It reports each point that stops `pm.find_MAP`.
        pm.Model(model=None),
        pytensor.config.change_flags(floatX="float64", traceback__limit=0, cxx=""),
    ):
        # A solver that gives up returns nonsense; as an error, that marks the point impossible.
        warnings.simplefilter("error", ODEintWarning)
        warnings.filterwarnings("ignore", "DifferentialEquation should implement `pullback`")
        ignore_compiler_warnings()
        yield
