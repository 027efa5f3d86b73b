"""The points that a figure keeps."""

from typing import Any

import numpy as np

from mle_vs_bayes.results import Floats


def thinned(count: int, most: int) -> np.ndarray:
    """Choose at most this many rows at random, the same ones every time, and keep their order."""
    return np.sort(np.random.default_rng(0).choice(count, min(count, most), replace=False))


def floats(values: Any) -> Floats:
    return tuple(np.asarray(values, dtype=float).tolist())
