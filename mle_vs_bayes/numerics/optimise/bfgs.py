"""BFGS for a costly log density that is maximised many times, from nearby starts.

SciPy's forgets what it has learnt of the Hessian between calls, and its line search stalls where
the gradient and the value disagree a little, as they do under numerical integration.
"""

from dataclasses import dataclass

import numpy as np

from mle_vs_bayes.numerics.log_density import Array, LogDensity

# An ascent that needs more evaluations than this began too far out.
MAX_EVALUATIONS = 80
# A step must realise this share of the gain that its slope promises (Armijo's condition),
SUFFICIENT_GAIN = 1e-3
# or else not pass the peak by far, as the slope tells, and lose no more than an integral's error
# could hide (after Hager and Zhang, 2005).
OVERSHOOT, HIDDEN_LOSS = 0.5, 0.02


@dataclass
class Bfgs:
    """`covariance` approximates the inverse of minus the Hessian, and each ascent improves it.

    `longest` limits a step in each coordinate, since along an asymptote the covariance has no end.
    """

    covariance: Array
    longest: Array

    def ascend(self, logp: LogDensity, x: Array, tolerance: float) -> tuple[Array, float, bool]:
        """Return the last point, its value, and whether its whitened gradient is small."""
        (value, gradient), share = logp.evaluate(x), 1.0
        for _ in range(MAX_EVALUATIONS if np.isfinite(value) else 0):
            direction = self.covariance @ gradient
            if gradient @ direction < tolerance**2:
                return x, value, True
            step = share * self._limited(direction)
            slope, (new_value, new_gradient) = gradient @ step, logp.evaluate(x + step)
            gain, new_slope = new_value - value, new_gradient @ step
            by_slope = gain > -HIDDEN_LOSS and new_slope > -OVERSHOOT * slope
            if gain > SUFFICIENT_GAIN * slope or by_slope:
                self._update(step, gradient - new_gradient)
                x, value, gradient, share = x + step, new_value, new_gradient, 1.0
            elif slope < tolerance**2 / 100:
                break
            else:  # Back to the peak of a parabola through what is known.
                share *= np.clip(slope / (slope - gain) / 2, 0.02, 0.5)
        return x, value, False

    def _limited(self, direction: Array) -> Array:
        """Damp the coordinates that would go too far, so that the others still take their step."""
        if (far := np.abs(direction) > self.longest).any():
            columns = self.covariance[:, far]
            damping = self.longest[far] * np.diag(columns[far]) / np.abs(direction[far])
            total = columns[far] + np.diag(
                damping / (1 - self.longest[far] / np.abs(direction[far]))
            )
            direction = direction - columns @ np.linalg.lstsq(total, direction[far])[0]
        return direction / np.max(np.abs(direction) / self.longest, initial=1)

    def _update(self, step: Array, change: Array) -> None:
        """Where the function is not concave along the step, take it as flatter than was thought."""
        if (bend := step @ change) > 0:
            projection = np.eye(step.size) - np.outer(step, change) / bend
            self.covariance = (
                projection @ self.covariance @ projection.T + np.outer(step, step) / bend
            )
        elif (promise := step @ np.linalg.lstsq(self.covariance, step)[0]) > 0:
            self.covariance = self.covariance + 2 * np.outer(step, step) / promise
