"""Decide how to sample next, from how the attempts so far have gone. Nothing here samples."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil
from typing import Literal

# Past this R-hat the chains are in different modes, and smaller steps cannot join them.
SEPARATED_R_HAT = 1.3
# Under this one they agree, and more draws would do.
AGREEING_R_HAT = 1.05
# From this attempt on there is no more care to take, and a rare divergence is not fatal.
MOST_CAREFUL = 3
# With about this many effective draws, R-hat seldom fails by chance.
AMPLE_ESS = 800


@dataclass(frozen=True)
class Attempt:
    """How carefully to sample. Each kept draw is the last of `thin`.

    Attributes
    ----------
    metropolis
        Whether a posterior that suits independence Metropolis may use that in place of NUTS.
    after_divergences
        Whether an earlier attempt diverged, as Metropolis cannot.
    stretch
        How strongly long tails are drawn in.
    rewhiten
        Whether to take the coordinates from the last attempt's draws, and not from the mode.
    """

    target_accept: float
    tune: int
    thin: int
    metropolis: bool = False
    after_divergences: bool = False
    stretch: float = 0.0
    rewhiten: bool = False


@dataclass(frozen=True)
class Outcome:
    """What the checks found in one attempt's draws."""

    attempt: Attempt
    passed: bool
    diverged: bool
    r_hat: float
    ess: float
    by_metropolis: bool = False


# What can be done for chains that mix slowly, yet never diverge.
type Remedy = Literal["stretch", "rewhiten", "none"]

# The coordinates are whitened already, so the first attempt has little more than a step to tune.
# The last is for chains that are sound but slow, as on a curved ridge.
USUAL = (
    Attempt(0.85, 150, 1, metropolis=True),
    Attempt(0.95, 1000, 2, metropolis=True),
    Attempt(0.995, 1500, 3, metropolis=True),
    Attempt(0.995, 1500, 12),
)
# Slow chains that never diverge most often have long tails, as under a Cauchy prior.
STRETCHED = (
    USUAL[0],
    Attempt(0.95, 300, 2, metropolis=True, stretch=0.25),
    Attempt(0.995, 1500, 3, stretch=0.5),
    Attempt(0.995, 1500, 12, stretch=0.1),  # So long a run would meet a strong one's divergences.
)


def next_attempt(
    history: Sequence[Outcome], ladder: Sequence[Attempt], remedy: Remedy
) -> Attempt | None:
    """Return the next of a `ladder` of ever more careful attempts, adjusted, or None to stop."""
    if not history:
        return ladder[0]
    done, last = len(history), history[-1]
    if last.passed or done == len(ladder):
        return None
    if done > 1 and last.by_metropolis and last.r_hat > AGREEING_R_HAT:
        # The proposal is at fault, and its chains say nothing of what a more careful NUTS can do.
        return replace(ladder[done], metropolis=False, after_divergences=True)
    if done > 1 and last.r_hat > SEPARATED_R_HAT:
        return None
    funnel = last.diverged and not last.attempt.stretch
    if done >= MOST_CAREFUL and (funnel or not last.r_hat < AGREEING_R_HAT):
        return None
    diverged = any(outcome.diverged for outcome in history)
    careful = replace(ladder[done], after_divergences=diverged, rewhiten=remedy == "rewhiten")
    if last.diverged:
        return careful
    if remedy == "stretch":
        return STRETCHED[done]
    if last.by_metropolis:
        return careful if diverged else replace(careful, target_accept=USUAL[1].target_accept)
    # Smaller steps would only cost more: these chains need to be longer.
    enough = ceil(last.attempt.thin * AMPLE_ESS / max(last.ess, 1))
    return replace(
        careful,
        target_accept=max(last.attempt.target_accept, USUAL[1].target_accept),
        thin=min(max(enough, careful.thin), 2 * careful.thin, ladder[-1].thin),
    )
