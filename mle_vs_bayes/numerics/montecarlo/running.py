"""Summarise draws that arrive in pieces, and are too many to hold together."""

from collections.abc import Iterable

import numpy as np

from mle_vs_bayes.numerics.log_density import Array


def summarised(pieces: Iterable[Array], count: int, ci_prob: float) -> list[Array]:
    """Return each column's mean, SD and equal-tailed interval, from `count` rows in all.

    Only the draws in the tails are kept, so the quantiles are exactly NumPy's.
    """
    place, share = divmod((1 - ci_prob) / 2 * (count - 1), 1)
    tail, seen, filled = min(int(place) + 2, count), 0, 0
    for piece in pieces:
        if not seen:
            origin, (total, squares) = piece[0].copy(), np.zeros((2, piece.shape[1]))
            kept = np.empty((piece.shape[1], min(3 * tail + len(piece), count)))
        if filled + len(piece) > kept.shape[1]:
            kept[:, :filled].sort()
            kept[:, tail : 2 * tail], filled = kept[:, filled - tail : filled], 2 * tail
        kept[:, filled : filled + len(piece)] = piece.T
        seen, filled, offsets = seen + len(piece), filled + len(piece), piece - origin
        total, squares = total + offsets.sum(axis=0), squares + np.sum(offsets**2, axis=0)
    ordered = kept[:, :filled]
    ordered.sort()
    lower, upper = (
        side[:, int(place)] + share * (side[:, tail - 1] - side[:, int(place)])
        for side in (ordered, ordered[:, ::-1])
    )
    return [
        origin + total / count,
        np.sqrt((squares - total**2 / count) / (count - 1)),
        lower,
        upper,
    ]
