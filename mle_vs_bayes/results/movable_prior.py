"""What a page needs to give one row's posterior under any prior, with no model."""

from dataclasses import dataclass

from mle_vs_bayes.results import Floats


@dataclass(frozen=True)
class MovablePrior:
    """A row's likelihood, with the other parameters integrated out under their own priors.

    Attributes
    ----------
    bounds
        The row's range.
    nodes, logs, slopes
        The log-likelihood as a cubic Hermite spline, with a peak of about 0. The nodes are on the
        log or logit scale where the range has ends.
    levels_off
        For each end of the nodes, whether the curve is level beyond it. If not, it is unknown.
    width
        About a standard error, on the nodes' scale.
    window
        The values worth showing: both fits' intervals, any `null`, and room on each side.
    likelihood, prior, posterior
        The mass in equal bins of the window. The prior is the one that was fitted. The
        likelihood's sum to 1, and are 0 where it is unknown.
    prior_interval
        The fitted prior's central 95%. It is the `bounds` if the prior is improper.
    null, prob_above
        The value that stands for no effect, and the share of the draws above it. NaN if none does.
    """

    row: str
    bounds: tuple[float, float]
    nodes: Floats
    logs: Floats
    slopes: Floats
    levels_off: tuple[bool, bool]
    width: float
    window: tuple[float, float]
    likelihood: Floats
    prior: Floats
    posterior: Floats
    prior_interval: tuple[float, float]
    null: float
    prob_above: float
