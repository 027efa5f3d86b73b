"""A log density whose Hessian-vector products are finite differences of its gradient.

The best step is a fixed share of a coordinate's width, 1 / sqrt(curvature), which is itself the
unknown. So a difference along one coordinate is repeated until the width that it implies agrees
with the width that it assumed, and the widths are kept for the next call.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from mle_vs_bayes.numerics.log_density import Array, LogDensity, memoised

# As a share of the peak's width: rounding and the third derivative then cost about 8 digits each.
STEP = 1e-4
# Within this many widths of the last point, differences are taken there, and so are cached.
SAME_POINT = 3e-5
# A first guess at a width is the coordinate's size plus this, so that it is not 0 at 0.
GUESS_OFFSET = 1e-2
# No width is taken to be under this share of the coordinate's size, or the step would be rounded.
MIN_RELATIVE_WIDTH = 1e-7
# A width that is right to within this factor costs few digits. A rough product allows far more.
WIDTH_FACTOR, ROUGH_WIDTH_FACTOR = 10, 300
# A difference at the wrong step can mislead, so each revision of a width is bounded.
MAX_REVISIONS, MIN_REVISION, MAX_REVISION = 4, 1e-6, 1e4


def by_differences(evaluate: Callable[[Array], tuple[float, Array]], max_step: Array) -> LogDensity:
    """Wrap a function that returns a value and its gradient, and cache its recent results."""
    widths, centre = np.full((2, max_step.size), np.nan)
    cached = memoised(evaluate, 8 * max_step.size + 256)

    def neg_hvp(x: Array, direction: Array, *, roughly: bool = False) -> Array:
        (moved,) = np.nonzero(direction)
        if not moved.size:
            return np.zeros(x.size)
        if not np.all(np.abs(x - centre) < SAME_POINT * widths):
            centre[:] = x
        x = centre.copy()
        widest = np.where(np.isfinite(max_step), 1.0, np.inf)
        # Forward differences take no step back, and central ones take one.
        back, allowed_misfit = (0, ROUGH_WIDTH_FACTOR) if roughly else (1, WIDTH_FACTOR)
        product = np.zeros(x.size)
        # The last guess and its product, if that guess proved too short.
        shorter: tuple[float, Array] | None = None
        for _ in range(MAX_REVISIONS):
            guess = np.where(np.isnan(widths), np.minimum(np.abs(x) + GUESS_OFFSET, widest), widths)
            resolvable = np.maximum(guess, MIN_RELATIVE_WIDTH * np.abs(x))
            step = STEP / np.max(np.abs(direction) / resolvable)
            (value_before, before), (value_after, after) = (
                cached(x + s * direction) for s in (-back * step, step)
            )
            # A width may overflow: a first guess for a slope on timestamps, or a plateau's.
            overflows = np.isinf([value_before, value_after]).sum() + np.isnan(widths[moved[0]])
            if overflows > 1 and moved.size == 1:
                widths[moved] = guess[moved] / MAX_REVISION
                continue
            if np.isinf(value_before) != np.isinf(
                value_after
            ):  # At the support's edge, use the side within it.
                here = cached(x)[1]
                if np.isinf(value_before):
                    return (here - after) / step
                return (cached(x - step * direction)[1] - here) / step
            product, index = (before - after) / ((1 + back) * step), moved[0]
            if moved.size > 1 or not product[index]:
                break

            # Along one coordinate, the product implies a width. Revise the guess by it.
            width = min(np.sqrt(abs(direction[index] / product[index])), widest[index])
            if shorter and width < guess[index] / WIDTH_FACTOR:
                # On an asymptote, a step that suits the width reaches a different curvature.
                widths[index], product = shorter
                break
            shorter = (guess[index], product) if width > guess[index] else None
            misfit = max(width / guess[index], guess[index] / width)
            revised = np.clip(width, MIN_REVISION * guess[index], MAX_REVISION * guess[index])
            widths[index] = guess[index] if misfit < WIDTH_FACTOR else revised
            if misfit < allowed_misfit:
                break
        return product

    return LogDensity(cached, neg_hvp, max_step, rough_hvp=partial(neg_hvp, roughly=True))
